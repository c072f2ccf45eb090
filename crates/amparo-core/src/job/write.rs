//! The record of a waiting caller's write, by which its doubt outlives the process and reaches other nodes.
//!
//! It is `sending` while a call holds the write, `parked` while the write is in doubt, and `done` while a repeat of a
//! write that was applied must still be checked first.

use super::{Job, Origin, State, causes};
use crate::engine::{Call, Refusal};
use crate::guards::{Doubt, Parting};
use crate::{Fingerprint, Moment};

impl Job {
    /// What a call that takes this record over must inherit. `None` once a person has resolved it.
    pub fn bequest(&self) -> Option<Doubt> {
        self.precaution.or(self.call.doubt()).filter(|_| self.origin == Origin::Call)
    }

    /// The key under which its holder is sending it.
    pub fn holders_key(&self) -> Option<Fingerprint> {
        self.call.key()
    }

    /// Makes this the successor of `earlier`, a record of the same write.
    pub fn take_over(&mut self, earlier: &Job) {
        (self.id, self.created, self.acts) = (earlier.id.clone(), earlier.created, earlier.acts.clone());
        (self.standing.number, self.standing.token) = (earlier.standing.number, earlier.standing.token);
        if self.origin == Origin::Call {
            (self.cause, self.detail, self.precaution) =
                (earlier.cause.clone(), earlier.detail.clone(), earlier.precaution);
        }
        self.call.inherit(earlier.bequest());
    }

    /// Records how `call` left the write. Says whether the record is needed even if no other call asked for it.
    pub fn part(&mut self, call: &Call, heard: bool, cause: Option<&str>, now: Moment) -> bool {
        let was_kept = self.bequest().is_some();
        self.call = call.clone();
        match call.parting(heard, now) {
            Parting::InDoubt { doubt, .. } if self.precaution == Some(doubt) => self.enter(State::Done, None, now),
            Parting::InDoubt { doubt, .. } => {
                self.call.set_doubt(doubt);
                self.precaution = None;
                let detail = cause.map(|cause| format!("Its last attempt ended in `{cause}`.")).or(self.detail.take());
                self.park(Refusal::OutcomeUnknown.describe().0, detail, now);
            }
            Parting::Applied { doubt, heard, remember } => {
                (self.precaution, self.detail) = (Some(doubt), None);
                self.enter(State::Done, None, now);
                return was_kept || !heard || remember;
            }
            Parting::Unapplied => {
                (self.precaution, self.detail) = (None, None);
                self.enter(State::Closed, Some(causes::ABSENT), now);
                return was_kept;
            }
        }
        true
    }
}
