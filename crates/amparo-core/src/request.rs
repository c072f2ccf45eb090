//! A request as the core sees it.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, HeaderName, Method};
use serde::{Deserialize, Serialize};

use crate::policy::Policy;
use crate::{Fingerprint, content};

/// Headers that differ from call to call and never say who the caller is.
pub(crate) const NOT_CREDENTIALS: [&str; 15] = [
    "traceparent",
    "tracestate",
    "baggage",
    "b3",
    "sentry-trace",
    "uber-trace-id",
    "x-amzn-trace-id",
    "x-cloud-trace-context",
    "request-id",
    "x-request-id",
    "x-correlation-id",
    "idempotency-key",
    "x-idempotency-key",
    "content-length",
    "via",
];

/// A whole request to one dependency. It has no `Debug`, as any part of it may be a secret.
///
/// Its serialised form leaves the body out, which is stored as bytes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Request {
    #[serde(with = "crate::wire::method")]
    pub method: Method,
    /// Path and query below the dependency's URL, byte for byte as the caller wrote them.
    pub target: String,
    #[serde(with = "crate::wire::headers")]
    pub headers: HeaderMap,
    #[serde(skip)]
    pub body: Bytes,
}

impl Request {
    pub fn path(&self) -> &str {
        // Byte by byte, which for text this short is quicker than a search.
        &self.target[..self.target.bytes().position(|byte| byte == b'?').unwrap_or(self.target.len())]
    }

    pub fn query(&self) -> &str {
        self.target.get(self.path().len() + 1..).unwrap_or_default()
    }

    /// The body as text, unless it is corrupt or inflates past `limit`.
    pub fn text(&self, limit: usize) -> Option<Cow<'_, str>> {
        content::decode(&self.headers, &self.body, limit)
    }

    /// Replaces the body, with the headers that describe it.
    pub fn set_body(&mut self, text: String) {
        self.headers.remove(CONTENT_ENCODING);
        self.headers.insert(CONTENT_LENGTH, text.len().into());
        self.body = text.into();
    }

    /// Stands for "the same request": headers are left out, as SDKs change them between their own repeats.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of([self.method.as_str().as_bytes(), self.target.as_bytes(), &self.body])
    }

    /// Stands for who is calling. Any header may name the caller, so all count but those known not to.
    pub fn credential(&self, policy: &Policy) -> Fingerprint {
        let counts = |name: &HeaderName| {
            !NOT_CREDENTIALS.contains(&name.as_str())
                && !name.as_str().starts_with("x-b3-")
                && !policy.ignore_headers.contains(name)
                && policy.idempotency.as_ref().is_none_or(|keys| keys.header != name)
        };
        let mut headers: Vec<_> = self.headers.iter().filter(|(name, _)| counts(name)).collect();
        headers.sort_by_key(|(name, _)| name.as_str());
        Fingerprint::of(headers.iter().flat_map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()]))
    }
}
