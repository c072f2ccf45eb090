//! Asking the provider whether a write was applied.

use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use http::{HeaderMap, Method};

use crate::Request;
use crate::content::json::JsonPath;
use crate::content::{Document, media_type};
use crate::engine::Probed;
use crate::policy::Policy;
use crate::route::{Pattern, climbs};
use crate::table::{Condition, Facts, Judgement, Verdict, When};
use crate::template::{Landing, Source, Template};

/// A route's `verify`.
#[derive(Clone, Debug)]
pub struct Verify {
    pub method: Method,
    pub target: Template,
    pub headers: Vec<(HeaderName, Template)>,
    pub body: Option<Template>,
    /// Longer than the provider can take to finish a write and show it.
    pub after: Duration,
    /// The values of these two may be templates.
    pub applied: When,
    pub absent: When,
    /// The part of the probe's answer that stands for the write's own.
    pub answer: Option<JsonPath>,
}

/// The probe for one write, with every template filled.
pub struct Probe {
    pub request: Request,
    applied: When,
    absent: When,
}

impl Verify {
    /// Done before the write is sent, so that a write which could not be verified never goes out.
    pub fn prepare(&self, write: &Request, pattern: &Pattern, policy: &Policy) -> Result<Probe, String> {
        let text = write.text(policy.limits.request_body);
        let body = text.as_deref().map(Document::new);
        let source = Source { request: write, pattern, body: body.as_ref() };
        let target = self.target.fill(&source, Landing::Url)?;
        let mut request =
            Request { method: self.method.clone(), target, headers: carried(write, policy), body: Default::default() };
        if climbs(request.path()) || request.path().split('/').any(|segment| segment == ".") {
            return Err("a value would put a dot segment in the probe's path".into());
        }
        for (name, template) in &self.headers {
            let value = HeaderValue::try_from(template.fill(&source, Landing::Header)?);
            request.headers.insert(name, value.map_err(|_| format!("the probe's {name} header would not be valid"))?);
        }
        if let Some(template) = &self.body {
            let (landing, media) = body_kind(template, &request.headers);
            // A SOAP 1.2 write names its action in its content type, so the probe takes the bare media type.
            let same_kind = Some(media_type(&write.headers)).filter(|own| landing_of(own) == Some(landing));
            let media =
                same_kind.and_then(|own| HeaderValue::try_from(own).ok()).unwrap_or(HeaderValue::from_static(media));
            request.headers.entry(CONTENT_TYPE).or_insert(media);
            request.set_body(template.fill(&source, landing)?);
        }
        let filled = |when: &When| {
            let mut when = when.clone();
            for value in when.tests_mut().flat_map(|test| test.values_mut()) {
                *value = Template::parse(value)?.fill(&source, Landing::Text)?;
            }
            Ok::<_, String>(when)
        };
        Ok(Probe { request, applied: filled(&self.applied)?, absent: filled(&self.absent)? })
    }
}

/// The write's headers, credentials among them, less those that speak of the write itself.
fn carried(write: &Request, policy: &Policy) -> HeaderMap {
    let of_the_write = |name: &HeaderName| {
        ["content-", "if-"].iter().any(|prefix| name.as_str().starts_with(prefix))
            || ["soapaction", "digest", "range", "x-http-method-override"].contains(&name.as_str())
            || name.as_str().ends_with("idempotency-key")
            || policy.idempotency.as_ref().is_some_and(|keys| keys.header == name)
    };
    write
        .headers
        .iter()
        .filter(|(name, _)| !of_the_write(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

fn landing_of(media: &str) -> Option<Landing> {
    let media = media.to_ascii_lowercase();
    [("json", Landing::Json), ("xml", Landing::Xml), ("urlencoded", Landing::Url), ("plain", Landing::Text)]
        .into_iter()
        .find_map(|(suffix, landing)| media.ends_with(suffix).then_some(landing))
}

/// How to escape a probe's body: by the content type it was given, else by how its template starts.
fn body_kind(template: &Template, headers: &HeaderMap) -> (Landing, &'static str) {
    let (by_start, media) = match template.literal().trim_start().chars().next() {
        Some('{' | '[') => (Landing::Json, "application/json"),
        Some('<') => (Landing::Xml, "text/xml; charset=utf-8"),
        _ => (Landing::Url, "application/x-www-form-urlencoded"),
    };
    (landing_of(media_type(headers)).unwrap_or(by_start), media)
}

impl Probe {
    /// Reads a probe's result, which the table has judged as it would any read. For `Applied` the
    /// verdict is `ok` until the answer has been through the table as the write's own.
    pub fn read(&self, facts: &Facts, judgement: Judgement) -> Probed {
        let verdict = judgement.row.then;
        let shows = |when: &When| facts.status.is_some() && when.matches(facts) && speaks_for(when, facts, verdict);
        match (shows(&self.applied), shows(&self.absent)) {
            (true, false) => Probed::Applied(Verdict::Ok),
            (false, true) => Probed::Absent,
            (true, true) => Probed::Hopeless,
            (false, false) if matches!(verdict, Verdict::Park | Verdict::Close) => Probed::Hopeless,
            (false, false) => Probed::Failed(judgement.hint),
        }
    }
}

/// Whether a match is evidence. An error lacks the payment too, so a failed probe counts only where the
/// conditions name that very failure, and never if the table says that it will pass.
fn speaks_for(when: &When, facts: &Facts, verdict: Verdict) -> bool {
    let names_it = |condition: &Condition| match condition {
        Condition::Status(_) => facts.status.is_some_and(|status| !status.is_success()),
        other => other.test().is_some_and(|test| !test.is_negative()),
    };
    // Nor does `{"message": "maintenance"}` show that `$.data[0]` is absent: it has no `$.data` at all.
    let has_its_place = |condition: &Condition| match (condition, facts.body.and_then(Document::json)) {
        (Condition::Json(path, _), Some(root)) => path.first_step().is_none_or(|step| !step.select(root).is_empty()),
        _ => true,
    };
    match verdict {
        Verdict::Ok if facts.status.is_some_and(|status| status.is_success()) => {
            when.conditions().iter().any(names_it) || when.conditions().iter().all(has_its_place)
        }
        Verdict::Retry | Verdict::Verify => false,
        _ => when.conditions().iter().any(names_it),
    }
}
