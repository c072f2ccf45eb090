//! Answers of Amparo's own: RFC 9457 problem documents.

use std::fmt;
use std::time::Duration;

use amparo_core::ending::Outcome;
use amparo_core::table::Verdict;
use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{Body, headers};

/// Why Amparo refuses something.
#[derive(Debug)]
pub struct Problem {
    pub(crate) cause: String,
    pub(crate) status: StatusCode,
    pub(crate) detail: String,
    pub(crate) retry_after: Option<Duration>,
    /// The data that was sent, for `inform`.
    pub(crate) request: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct Document<'a> {
    r#type: String,
    title: String,
    status: u16,
    detail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<&'a RawValue>,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.cause, self.detail)
    }
}

impl std::error::Error for Problem {}

impl Problem {
    /// Its stable name, such as `unknown-job`.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

#[doc(hidden)]
impl Problem {
    /// A problem of type `urn:amparo:problem:<cause>`.
    pub fn new(cause: &str, status: StatusCode, detail: impl Into<String>) -> Problem {
        Problem { cause: cause.into(), status, detail: detail.into(), retry_after: None, request: None }
    }

    /// Makes it ask the caller to come back after `wait`.
    pub fn retry_after(self, wait: Duration) -> Problem {
        Problem { retry_after: Some(wait), ..self }
    }

    pub fn bad_request(detail: impl Into<String>) -> Problem {
        Problem::new("bad-request", StatusCode::BAD_REQUEST, detail)
    }

    /// The document alone.
    pub fn document(&self) -> Response<Bytes> {
        let mut title = self.cause.replace(['-', '_'], " ");
        title.get_mut(..1).map(str::make_ascii_uppercase);
        let r#type = format!("urn:amparo:problem:{}", self.cause);
        let document = Document {
            r#type,
            title,
            status: self.status.as_u16(),
            detail: &self.detail,
            request: self.request.as_deref(),
        };
        let mut response = Response::new(Bytes::from(serde_json::to_string(&document).expect("plain data") + "\n"));
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        if let Some(wait) = self.retry_after {
            headers.insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u32).max(1).into());
        }
        response
    }

    /// Refuses a request that never became a call to a dependency, and logs it.
    pub fn refuse(self) -> Response<Body> {
        self.refusal().map(Body::from)
    }

    /// The same, with the body as bytes.
    pub fn refusal(self) -> Response<Bytes> {
        let (mut response, call) = (self.document(), call_id());
        let outcome = Outcome::Failed.name();
        tracing::warn!(
            outcome,
            cause = self.cause,
            status = self.status.as_u16(),
            call,
            detail = self.detail,
            "request refused"
        );
        let headers = response.headers_mut();
        label(headers, Outcome::Failed, 0);
        let verdict = if self.status.is_server_error() { Verdict::Retry } else { Verdict::Close };
        label_failure(headers, &self.cause, verdict, &call);
        proxy_status(headers, Some(&self.cause), None);
        response
    }
}

pub(crate) fn call_id() -> String {
    format!("call_{:024x}", fastrand::u128(..) >> 32)
}

pub(crate) fn label(headers: &mut HeaderMap, outcome: Outcome, attempts: u32) {
    headers.insert(headers::OUTCOME, HeaderValue::from_static(outcome.name()));
    headers.insert(headers::ATTEMPTS, headers::number(attempts));
}

pub(crate) fn label_failure(headers: &mut HeaderMap, cause: &str, verdict: Verdict, call: &str) {
    headers.insert(headers::VERDICT, HeaderValue::from_static(verdict.name()));
    for (name, value) in [(headers::CAUSE, cause), (headers::CALL, call)] {
        if let Ok(value) = HeaderValue::try_from(value) {
            headers.insert(name, value);
        }
    }
}

/// RFC 9209. `cause` is given where the response is Amparo's own.
pub(crate) fn proxy_status(headers: &mut HeaderMap, cause: Option<&str>, received: Option<StatusCode>) {
    let error = cause.map(|cause| match cause {
        "dns-failure" => "dns_error",
        "connect-failure" => "connection_refused",
        "connect-timeout" => "connection_timeout",
        "tls-certificate" => "tls_certificate_error",
        "response-timeout" => "http_response_timeout",
        "connection-lost" | "not-processed" => "connection_terminated",
        "invalid-response" => "http_protocol_error",
        "breaker-open" => "destination_unavailable",
        "bulkhead-full" => "connection_limit_reached",
        "unknown-dependency" => "destination_not_found",
        "bad-request" | "key-reused" | "request-too-large" | "request-timeout" | "rate-limit-reached"
        | "unauthorized" => "http_request_error",
        "cross-origin" => "http_request_denied",
        _ => "proxy_internal_response",
    });
    let error = error.map(|error| format!("; error={error}")).unwrap_or_default();
    let received = received.map(|status| format!("; received-status={}", status.as_u16())).unwrap_or_default();
    headers.append(headers::PROXY_STATUS, format!("amparo{error}{received}").try_into().expect("tokens and digits"));
}
