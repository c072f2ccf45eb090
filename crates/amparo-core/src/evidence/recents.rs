//! Recent failures by their request, so that a later attempt can tell whether they cleared.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::{Kind, Measure};
use crate::{Fingerprint, Moment};

const MINUTE: Duration = Duration::from_secs(60);
const REMEMBER: Duration = Duration::from_secs(600);
/// Past this, a cause's further requests are not followed. Its shares then come from a sample, and no other's suffer.
const PER_CAUSE: usize = 2000;
/// Credentials and kinds of failure under one request.
const PER_REQUEST: usize = 8;

pub struct Failure {
    pub kind: Arc<Kind>,
    /// Its verdict was `park` or `close`.
    pub lasting: bool,
    /// The attempts that its call had used up, if that is why it was the last.
    pub gave_up: Option<u32>,
}

struct Open {
    credential: Fingerprint,
    kind: Arc<Kind>,
    lasting: bool,
    /// Failures that no later attempt has followed yet.
    unseen: u64,
    attempts: u32,
    /// The last minute's failures by second: when, how many, and how many of them ended a call.
    seconds: VecDeque<(Moment, u64, u64)>,
}

/// A request is named by any quick hash of it.
#[derive(Default)]
pub struct Recents {
    open: BTreeMap<u64, Vec<Open>>,
    per_cause: BTreeMap<String, usize>,
    lasting: bool,
}

impl Recents {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Whether a `park` or `close` has come since a person last acted.
    pub fn has_lasting(&self) -> bool {
        self.lasting
    }

    pub fn knows(&self, request: u64) -> bool {
        self.open.contains_key(&request)
    }

    /// Takes in an attempt, and gives `count` what that tells of earlier failures.
    pub fn see(
        &mut self,
        (request, credential): (u64, Fingerprint),
        failure: Option<Failure>,
        now: Moment,
        mut count: impl FnMut(&Arc<Kind>, Measure, u64),
    ) {
        let mut all = self.open.remove(&request).unwrap_or_default();
        all.retain_mut(|open| {
            if open.credential != credential {
                return true;
            }
            count(&open.kind, Measure::SeenAgain, std::mem::take(&mut open.unseen));
            while open.seconds.pop_front_if(|(at, ..)| *at + MINUTE < now).is_some() {}
            if failure.is_none() {
                count(&open.kind, Measure::Cleared, open.seconds.iter().map(|second| second.1).sum());
                count(
                    &open.kind,
                    Measure::ClearedAfter(open.attempts),
                    open.seconds.iter().map(|second| second.2).sum(),
                );
                self.per_cause.get_mut(&open.kind.cause).into_iter().for_each(|open| *open -= 1);
            }
            failure.is_some()
        });
        if let Some(failure) = failure {
            self.remember(&mut all, credential, failure, now);
        }
        if !all.is_empty() {
            self.open.insert(request, all);
        }
    }

    fn remember(&mut self, all: &mut Vec<Open>, credential: Fingerprint, failure: Failure, now: Moment) {
        let Failure { kind, lasting, gave_up } = failure;
        self.lasting |= lasting;
        let at = all.iter().position(|open| open.credential == credential && open.kind == kind).unwrap_or(all.len());
        if at == all.len() {
            let followed = self.per_cause.entry(kind.cause.clone()).or_default();
            if *followed >= PER_CAUSE || at >= PER_REQUEST {
                return;
            }
            *followed += 1;
            all.reserve_exact(1);
            all.push(Open { credential, kind, lasting, unseen: 0, attempts: 0, seconds: VecDeque::new() });
        }
        let (open, ended) = (&mut all[at], u64::from(gave_up.is_some()));
        (open.unseen, open.attempts) = (open.unseen + 1, gave_up.unwrap_or(open.attempts));
        match open.seconds.back_mut().filter(|second| now.since(second.0).as_secs() == 0) {
            Some(second) => (second.1, second.2) = (second.1 + 1, second.2 + ended),
            None => open.seconds.push_back((now, 1, ended)),
        }
    }

    /// Forgets what is old. With `acted`, a person has done something, so what lasted until now did not heal by itself.
    pub fn sweep(&mut self, acted: bool, now: Moment) {
        let fresh = |open: &Open| open.seconds.back().is_some_and(|second| second.0 + REMEMBER > now);
        self.lasting &= !acted;
        self.open.retain(|_, all| {
            for gone in all.extract_if(.., |open| !fresh(open) || (acted && open.lasting)) {
                self.per_cause.get_mut(&gone.kind.cause).into_iter().for_each(|open| *open -= 1);
            }
            !all.is_empty()
        });
    }
}
