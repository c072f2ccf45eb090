//! What a call needs in order to live in a queue: it is stored between steps, and a crash or a person may step in.

use http::Method;

use super::Call;
use crate::guards::{Doubt, KeyUse, Spent};
use crate::policy::Policy;
use crate::{Fingerprint, Moment};

impl Call {
    /// The same call as a job's. Its doubt stays, and from now on the job itself is the record of it.
    pub fn queued(&self) -> Call {
        Call { queued: true, deadline: Moment::NEVER, hurried: false, write: None, probes: 0, ..self.clone() }
    }

    /// Picks a stored call up under the policy that holds now. `key` is the one that its next attempt would carry.
    pub fn resume(&mut self, policy: &Policy, method: &Method, key: Option<Fingerprint>, now: Moment) {
        (self.read, self.harmless) = (policy.is_read(method), policy.is_repeatable(method));
        let used = self.key.filter(|own| Some(own.key) == key && (self.attempts > 0 || self.doubt.is_some()));
        self.key = used.or(key.map(|key| KeyUse { key, since: now }));
        if policy.verify.is_none() || self.harmless {
            self.verifying = false;
        }
    }

    /// Whether what comes next is a probe.
    pub fn is_verifying(&self) -> bool {
        self.verifying
    }

    /// Whether the engine could get past this call's doubt by itself.
    pub(crate) fn can_clear_doubt(&self, policy: &Policy, now: Moment) -> bool {
        self.doubt.is_none() || self.safe_to_repeat(policy, now) || policy.verify.is_some()
    }

    pub(crate) fn doubt(&self) -> Option<Doubt> {
        self.doubt
    }

    pub(crate) fn key(&self) -> Option<Fingerprint> {
        self.key.map(|own| own.key)
    }

    pub(crate) fn set_doubt(&mut self, doubt: Doubt) {
        self.doubt = Some(doubt);
    }

    pub(crate) fn is_over_budget(&self) -> bool {
        self.held.over_budget
    }

    pub(crate) fn is_applied_in_part(&self) -> bool {
        self.partly
    }

    /// Takes in that a step began at `began` and nobody saw its end.
    pub(crate) fn interrupt(&mut self, began: Moment, now: Moment) {
        if self.verifying {
            return;
        }
        if self.attempts == 0 && self.doubt.is_none() {
            self.key = self.key.map(|own| KeyUse { since: began, ..own });
        }
        self.attempts += 1;
        self.spent = Some(Spent::after(self.spent, now));
        // It may have gone out under its own key or, earlier, under another, and no one key covers both.
        self.doubt =
            self.doubt.map(|doubt| Doubt { key: doubt.key.filter(|first| Some(first.key) == self.key()), ..doubt });
        self.raise_doubt(now);
    }

    /// A fresh start for all that counts against the call. Its doubt stays.
    pub(crate) fn renew(&mut self) {
        (self.spent, self.postponed, self.unclassified, self.renewals, self.probes) = (None, None, 0, 0, 0);
        (self.verifying, self.verified, self.applied) = (false, false, false);
    }

    /// A person has found out what became of the write.
    pub(crate) fn lift_doubt(&mut self) {
        (self.doubt, self.running, self.verifying) = (None, false, false);
    }

    /// It is another request from now on, under a key that nobody has seen.
    pub(crate) fn replace_key(&mut self, key: Fingerprint, edited: bool, now: Moment) {
        self.key = self.key.map(|_| KeyUse { key, since: now });
        self.partly &= !edited;
    }
}
