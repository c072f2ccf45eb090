//! An alert as the request that a receiver gets.

use amparo_client::config::ReceiverFormat;
use amparo_client::observe::Receiver;
use amparo_client::queue::Draft;
use amparo_core::Request;
use amparo_core::job::Origin;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use serde_json::{Value, json};

use super::alerts::Alert;

/// Slack reads `<…>` as a link or a mention even where `mrkdwn` is off.
fn slack(alert: &Alert, shown: &Value) -> Value {
    let [state, topic, detail] = ["state", "alert", "detail"].map(|member| shown[member].as_str().unwrap_or_default());
    let route = alert.route.as_ref().map(|route| format!(" ({route})")).unwrap_or_default();
    let drill = if alert.drill { ", DRILL" } else { "" };
    let text = format!("[{}{drill}] {topic} at {}{route}\n{detail}", state.to_uppercase(), alert.dependency);
    json!({ "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false })
}

pub fn draft(receiver: Receiver, alert: &Alert, shown: &Value) -> Draft {
    let mut request = Request { method: Method::POST, target: receiver.target, ..Request::default() };
    request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    // So that `resolved` never overtakes `firing`.
    request.headers.insert("amparo-sequence", String::from(alert.name()).try_into().expect("hexadecimal digits"));
    request.set_body(if receiver.format == ReceiverFormat::Slack {
        slack(alert, shown).to_string()
    } else {
        shown.to_string()
    });
    Draft { dependency: receiver.dependency, origin: Origin::Alert, request, flaw: None }
}
