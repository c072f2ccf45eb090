//! Reading `[[alert_receivers]]` and `[otlp]`.

use std::time::Duration;

use amparo_core::Fingerprint;
use amparo_core::policy::Policy;
use amparo_core::secrets::{Secret, SecretPlace};
use amparo_core::table::{Condition, Origin, Row, Transport, Verdict, When};
use http::HeaderMap;
use url::Url;

use super::node::{Fields, Node, Result};
use super::{DependencyConfig, Rules, endpoint, policy};
use crate::transport::{Endpoint, Protocol, Trust};

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReceiverFormat {
    Json,
    Slack,
}

#[derive(Clone)]
pub(crate) struct OtlpConfig {
    pub endpoint: Endpoint,
    pub headers: HeaderMap,
    pub service: String,
    pub sample: f64,
}

fn reach(node: &Node, url: Url, trust: &Trust) -> Result<Endpoint> {
    let endpoint = Endpoint::new(url, Protocol::Auto, trust, endpoint::MAX_AGE, endpoint::MAX_IDLE);
    endpoint.map_err(|reason| node.flaw(reason))
}

fn trust(fields: &mut Fields) -> Result<Trust> {
    Ok(fields.get("tls", endpoint::trust)?.unwrap_or_default())
}

/// A receiver is a dependency that only alerts can reach. Whatever goes wrong with it is tried again, for 30 days.
/// Its name outlasts a mended path or secret, so that its waiting alerts then arrive.
pub(super) fn receiver(node: Node, earlier: &[DependencyConfig]) -> Result<DependencyConfig> {
    node.fields(|fields| {
        let mut url = fields.need("url", None, "\"${ALERT_URL}\"", endpoint::url)?;
        let formats = [("json", ReceiverFormat::Json), ("slack", ReceiverFormat::Slack)];
        let format = fields.get("format", |node| node.choice(&formats))?.unwrap_or(ReceiverFormat::Json);
        let mut policy = Policy { repeatable: Some(true), trace: false, ..Policy::default() };
        fields.set("headers", &mut policy.headers, policy::header_map)?;
        // The path and the query are the credential of most receivers, so neither is stored with a job.
        let secret = |(name, value): (String, String)| Secret { place: SecretPlace::Query(name), value: Some(value) };
        policy.secrets = url.query_pairs().into_owned().map(secret).collect();
        url.set_query(None);
        (policy.breaker.enabled, policy.budget.attempts, policy.budget.time) = (false, u32::MAX, 30 * DAY);
        (policy.queue.base, policy.queue.factor) = (Duration::from_millis(250), 2.0);
        (policy.queue.cap, policy.queue.keep) = (Duration::from_secs(15), DAY);
        let mut rules = Rules::plain(policy);
        let failures = [Condition::Status(vec![300..=999]), Condition::Transport(vec![Transport::TlsCertificate])];
        let when = failures.map(|condition| When::new(vec![condition])).into();
        rules.table.overlay(vec![Row::new("receiver-failed", when, Verdict::Retry, Origin::BuiltIn)]);
        let shown_url = url.origin().ascii_serialization();
        let site = String::from(Fingerprint::of([shown_url.as_bytes(), &[format as u8]]));
        let site = format!("_alerts.{}.", &site[..6]);
        Ok(DependencyConfig {
            name: format!("{site}{}", 1 + earlier.iter().filter(|own| own.name.starts_with(&site)).count()),
            shown_url,
            listen: None,
            preset: None,
            rules,
            own_guards: Vec::new(),
            hidden: url.path().split('/').map(String::from).collect(),
            receiver: Some((format, if url.path().ends_with('/') { "/" } else { "" }.into())),
            endpoint: reach(&node, url, &trust(fields)?)?,
            oauth2: None,
        })
    })
}

fn variable(name: &str) -> Option<String> {
    std::env::var(format!("OTEL_{name}")).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn below(mut base: Url) -> Url {
    if !base.path().ends_with("/v1/traces") {
        base.set_path(&format!("{}/v1/traces", base.path().trim_end_matches('/')));
    }
    base
}

/// Without `[otlp]`, OpenTelemetry's own environment variables.
pub(super) fn otlp(root: &Node, node: Option<Node>) -> Result<Option<OtlpConfig>> {
    let service = variable("SERVICE_NAME").unwrap_or("amparo".into());
    let Some(node) = node else { return from_environment(root, service) };
    node.fields(|fields| {
        let url = fields.need("endpoint", None, "\"http://127.0.0.1:4318\"", endpoint::url)?;
        let share = |node: &Node| node.number("a share from 0 to 1", |share| (0.0..=1.0).contains(&share));
        Ok(Some(OtlpConfig {
            endpoint: reach(&node, below(url), &trust(fields)?)?,
            headers: fields.get("headers", policy::header_map)?.unwrap_or_default(),
            service: fields.get("service", Node::string)?.unwrap_or(service),
            sample: fields.get("sample", share)?.unwrap_or(1.0),
        }))
    })
}

fn from_environment(root: &Node, service: String) -> Result<Option<OtlpConfig>> {
    let wrong = |name: &str, what: &str| root.flaw(format!("the environment variable OTEL_{name} must be {what}"));
    let url = |name: &str| {
        let parse = |text: String| text.parse().ok().filter(|url: &Url| matches!(url.scheme(), "http" | "https"));
        variable(name).map(|text| parse(text).ok_or_else(|| wrong(name, "an http:// or https:// URL"))).transpose()
    };
    let Some(url) = url("EXPORTER_OTLP_TRACES_ENDPOINT")?.or(url("EXPORTER_OTLP_ENDPOINT")?.map(below)) else {
        return Ok(None);
    };
    let header = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value = percent_encoding::percent_decode_str(value.trim()).collect::<Vec<_>>();
        Some((name.trim().parse().ok()?, value.try_into().ok()?))
    };
    let headers =
        variable("EXPORTER_OTLP_HEADERS").iter().flat_map(|all| all.split(',')).map(header).collect::<Option<_>>();
    let headers = headers.ok_or_else(|| wrong("EXPORTER_OTLP_HEADERS", "pairs such as name=value,name=value"))?;
    Ok(Some(OtlpConfig { endpoint: reach(root, url, &Trust::default())?, headers, service, sample: 1.0 }))
}
