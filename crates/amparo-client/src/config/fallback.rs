//! Reading one entry of `fallback`.

use amparo_core::policy::Fallback;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};

use super::node::{Fields, Node, Result};
use super::policy::header_map;

type Reader = fn(&mut Fields) -> Result<Fallback>;

pub(super) fn read(node: Node) -> Result<Fallback> {
    let kinds: [(&str, Reader); 4] =
        [("stale", stale), ("static", fixed), ("inform", inform), ("defer", |_| Ok(Fallback::Defer))];
    node.fields(|fields| fields.need("use", None, "\"stale\"", |node| node.choice(&kinds))?(fields))
}

pub(super) fn status(node: &Node) -> Result<StatusCode> {
    Ok(StatusCode::from_u16(node.integer(200, 599)? as u16).expect("in range"))
}

fn stale(fields: &mut Fields) -> Result<Fallback> {
    Ok(Fallback::Stale {
        max_age: fields.need("max_age", None, "\"1h\"", Node::positive_duration)?,
        on_park: fields.get("on_park", Node::boolean)?.unwrap_or(false),
        force: fields.get("force", Node::boolean)?.unwrap_or(false),
    })
}

fn fixed(fields: &mut Fields) -> Result<Fallback> {
    let status = fields.get("status", status)?.unwrap_or(StatusCode::OK);
    let mut headers = fields.get("headers", header_map)?.unwrap_or_default();
    let body = fields.get("body", |node| match node.string()? {
        body if !body.is_empty() && matches!(status.as_u16(), 204 | 304) => {
            Err(node.flaw(format!("a {} has no body", status.as_u16())))
        }
        body => Ok(body),
    })?;
    let body = body.unwrap_or_default();
    if !body.is_empty() {
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&body).is_ok();
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(if is_json {
            "application/json"
        } else {
            "text/plain; charset=utf-8"
        }));
    }
    Ok(Fallback::Static { status, headers, body: body.into() })
}

fn inform(fields: &mut Fields) -> Result<Fallback> {
    Ok(Fallback::Inform {
        message: fields.need("message", None, "\"Please try again in a few minutes.\"", Node::string)?,
    })
}
