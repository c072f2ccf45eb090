//! A job as JSON.

use serde_json::{Value, json};

use super::{Job, State};
use crate::Moment;
use crate::policy::Policy;
use crate::redact::Redactor;

impl Job {
    /// What its caller sees.
    pub fn json(&self) -> Value {
        let standing = &self.standing;
        // An attempt is on record from its claim.
        let in_flight = self.state() == State::Sending && !self.call.is_verifying();
        let mut job = json!({
            "id": self.id,
            "dependency": self.dependency,
            "route": self.route,
            "state": self.state().name(),
            "cause": self.cause,
            "detail": self.detail,
            "attempts": self.call.attempts() + u32::from(in_flight),
            "in_doubt": self.in_doubt(),
            "verified": self.call.verified(),
            "pending": self.pending,
            "operation": self.operation,
            "sequence": self.sequence,
            "blocked_by": standing.blocked_by,
            "created_at": self.created.text(),
            "updated_at": standing.updated.text(),
            "due_at": (self.state() == State::Waiting).then(|| standing.due.text()),
            "expires_at": self.expires.map(Moment::text),
        });
        if let Some(response) = &self.response {
            job["response"] = response.json();
        }
        job
    }

    /// What an operator sees: the request and the acts too, with every credential masked. `whole` says that the
    /// bodies were loaded.
    pub fn json_for_operator(&self, policy: &Policy, whole: bool) -> Value {
        let (mut job, redactor) = (self.json(), Redactor::of(policy, &self.request, true));
        job["origin"] = json!(self.origin);
        job["trace"] = json!(self.trace.get(3..35));
        job["request"] = redactor.request(&self.request).json(whole);
        if let Some(response) = &self.response {
            job["response"] = redactor.response(response).json();
        }
        let acts =
            self.acts.iter().map(|act| json!({ "act": act.act, "by": act.by, "at": act.at.text(), "note": act.note }));
        job["acts"] = acts.collect();
        job
    }
}
