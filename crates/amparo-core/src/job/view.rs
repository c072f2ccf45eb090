//! A job as JSON.

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Job, Origin, State};
use crate::policy::Policy;
use crate::redact::Redactor;
use crate::secrets::MASK;
use crate::{Moment, Request};

/// What a job's caller sees.
#[derive(Serialize)]
struct View<'a> {
    id: &'a str,
    dependency: &'a str,
    route: &'a str,
    state: &'a str,
    cause: &'a Option<String>,
    detail: &'a Option<String>,
    attempts: u32,
    in_doubt: bool,
    verified: bool,
    pending: &'a Option<String>,
    operation: &'a Option<String>,
    sequence: &'a Option<String>,
    blocked_by: &'a Option<String>,
    created_at: String,
    updated_at: String,
    due_at: Option<String>,
    expires_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response: Option<Value>,
}

impl Job {
    pub fn view(&self) -> impl Serialize {
        let standing = &self.standing;
        // An attempt is on record from its claim.
        let in_flight = self.state() == State::Sending && !self.call.is_verifying();
        View {
            id: &self.id,
            dependency: &self.dependency,
            route: &self.route,
            state: self.state().name(),
            cause: &self.cause,
            detail: &self.detail,
            attempts: self.call.attempts() + u32::from(in_flight),
            in_doubt: self.in_doubt(),
            verified: self.call.verified(),
            pending: &self.pending,
            operation: &self.operation,
            sequence: &self.sequence,
            blocked_by: &standing.blocked_by,
            created_at: self.created.text(),
            updated_at: standing.updated.text(),
            due_at: (self.state() == State::Waiting).then(|| standing.due.text()),
            expires_at: self.expires.map(Moment::text),
            response: self.response.as_ref().map(crate::Response::json),
        }
    }

    pub fn json(&self) -> Value {
        json!(self.view())
    }

    /// A callback's body without the answer in it, whose secrets only the job that it reports on can find.
    pub fn shown_body(&self) -> Option<Bytes> {
        let body = Some(&self.request.body).filter(|_| self.origin == Origin::Callback)?;
        let mut report: Value = serde_json::from_slice(body).ok()?;
        *report.get_mut("response")? = MASK.into();
        Some(report.to_string().into())
    }

    /// What an operator sees: the request and the acts too, with every credential masked. `whole` says that the
    /// bodies were loaded.
    pub fn json_for_operator(&self, policy: &Policy, whole: bool) -> Value {
        let (mut job, redactor) = (self.json(), Redactor::of(policy, &self.request, true));
        job["origin"] = json!(self.origin);
        job["trace"] = json!(self.trace.get(3..35));
        let body = self.shown_body().unwrap_or_else(|| self.request.body.clone());
        job["request"] = redactor.request(&Request { body, ..self.request.clone() }).json(whole);
        if let Some(response) = &self.response {
            job["response"] = redactor.response(response).json();
        }
        let acts =
            self.acts.iter().map(|act| json!({ "act": act.act, "by": act.by, "at": act.at.text(), "note": act.note }));
        job["acts"] = acts.collect();
        job
    }
}
