//! Changing a job's request.

use std::collections::BTreeMap;

use amparo_core::Request;
use amparo_core::route::parse_method;
use amparo_core::secrets::MASK;
use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

/// What to change in a job. What is absent stays. It has no `Debug`, as it may hold a credential.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Edit {
    pub dependency: Option<String>,
    pub method: Option<String>,
    /// With its query.
    pub path: Option<String>,
    /// `None` removes a header.
    #[serde(default)]
    pub headers: BTreeMap<String, Option<String>>,
    pub body: Option<String>,
}

impl Edit {
    pub(super) fn check(&self) -> Result<(), String> {
        let texts = [&self.dependency, &self.method, &self.path, &self.body];
        if texts.iter().all(|text| text.is_none()) && self.headers.is_empty() {
            return Err("An edit needs a dependency, method, path, headers or body.".into());
        }
        self.apply(&Request::default()).map(drop)
    }

    /// Whether it would put a mask that was copied from a shown job in the place of the real value.
    pub(super) fn copies_mask(&self, request: &Request) -> bool {
        let masked = |text: &str| text.contains(MASK) || text.to_ascii_uppercase().contains("%2A%2A%2A");
        let is_new = |text: &Option<String>, old: &[u8]| {
            text.as_deref().is_some_and(masked) && !masked(&String::from_utf8_lossy(old))
        };
        is_new(&self.path, request.target.as_bytes())
            || is_new(&self.body, &request.body)
            || self.headers.values().any(|value| is_new(value, b""))
    }

    pub(super) fn apply(&self, request: &Request) -> Result<Request, String> {
        let mut request = request.clone();
        if let Some(method) = &self.method {
            request.method = parse_method(method).map_err(|error| format!("`method` is wrong: {error}."))?;
        }
        if let Some(path) = &self.path {
            request.target = format!("/{}", path.trim().trim_start_matches('/'));
        }
        if let Some(body) = &self.body {
            request.set_body(body.clone());
        }
        for (name, value) in &self.headers {
            let name = HeaderName::try_from(name.trim()).map_err(|_| format!("{name:?} cannot be a header's name."))?;
            let wrong = |_| format!("The header `{name}` has a control character.");
            match value.as_ref().map(|value| HeaderValue::from_bytes(value.trim().as_bytes()).map_err(wrong)) {
                Some(value) => request.headers.insert(&name, value?),
                None => request.headers.remove(&name),
            };
        }
        Ok(request)
    }
}
