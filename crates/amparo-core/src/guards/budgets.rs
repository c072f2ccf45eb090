//! One budget for each business operation.

use super::recent::Recent;
use crate::{Fingerprint, Moment, policy};

/// Forgetting a budget allows more retries of its operation, never an unsafe one.
const KEEP: usize = 100_000;

/// Only operations that have failed take any room.
#[derive(Debug, Default)]
pub(crate) struct Budgets(Recent<Spent, KEEP>);

#[derive(Clone, Copy, Debug)]
struct Spent {
    attempts: u32,
    first: Moment,
    last: Moment,
}

impl Spent {
    /// When the budget renews, if it is used up at `now`.
    fn renews(&self, policy: &policy::Budget, now: Moment) -> Option<Moment> {
        (self.attempts >= policy.attempts || now >= self.first + policy.time).then(|| self.last + policy.renew_after)
    }
}

impl Budgets {
    /// `Err` holds the moment at which a spent budget renews.
    pub fn check(&self, operation: &Fingerprint, policy: &policy::Budget, now: Moment) -> Result<(), Moment> {
        self.0.get(operation).and_then(|spent| spent.renews(policy, now)).filter(|at| now < *at).map_or(Ok(()), Err)
    }

    /// Counts an attempt that began at `began` and failed at `now`.
    pub fn charge(&mut self, operation: Fingerprint, policy: &policy::Budget, began: Moment, now: Moment) {
        let standing = self.0.get(&operation).filter(|spent| spent.renews(policy, began).is_none_or(|at| began < at));
        let (attempts, first) = standing.map_or((0, now), |spent| (spent.attempts, spent.first));
        self.0.insert(operation, Spent { attempts: attempts.saturating_add(1), first, last: now });
    }
}
