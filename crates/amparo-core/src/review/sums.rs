//! The counts of one cause, and the finding that they bear out.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::evidence::Measure;
use crate::table::Verdict;

pub(super) const ENOUGH_FAILURES: u64 = 30;
/// Without a success among this many retries, the true share is under a fifth.
const ENOUGH_RETRIES: u64 = 16;
/// A finding that rests on successes needs this many.
const ENOUGH_SUCCESSES: u64 = 10;
const ALMOST_NEVER: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    Misplaced,
    ShortBudget,
    HealsItself,
    NeedsRow,
    Sound,
    TooFew,
}

impl Finding {
    pub fn needs_work(self) -> bool {
        !matches!(self, Finding::Sound | Finding::TooFew)
    }
}

#[derive(Serialize)]
pub struct Figures {
    pub finding: Finding,
    pub failures: u64,
    pub retries: u64,
    pub retry_success: Option<f64>,
    /// Wilson's, at 95%.
    pub retry_success_interval: Option<[f64; 2]>,
    pub successes_by_attempt: BTreeMap<u32, u64>,
    pub seen_again: u64,
    pub cleared_within_minute: Option<f64>,
}

#[derive(Default)]
pub(super) struct Sums {
    pub failures: u64,
    pub unsafe_failures: u64,
    pub routes: BTreeSet<String>,
    pub retries: u64,
    successes: BTreeMap<u32, u64>,
    /// By the attempts that were allowed: successes on the last, calls that gave up, and those that then cleared.
    late: BTreeMap<u32, [u64; 3]>,
    jobs_late: BTreeMap<u32, u64>,
    pub seen_again: u64,
    cleared: u64,
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| (part as f64 / whole as f64).min(1.0))
}

fn wilson(part: u64, whole: u64) -> Option<[f64; 2]> {
    let (p, n, z) = (share(part, whole)?, whole as f64, 1.96_f64);
    let (middle, half) = (p + z * z / (2.0 * n), z * (p * (1.0 - p) / n + z * z / (4.0 * n * n)).sqrt());
    Some([(middle - half) / (1.0 + z * z / n), (middle + half) / (1.0 + z * z / n)])
        .map(|[low, high]| [low.clamp(0.0, p), high.clamp(p, 1.0)])
}

impl Sums {
    pub fn add(&mut self, measure: &Measure, count: u64) {
        *match measure {
            Measure::Failed(route) => {
                self.routes.insert(route.clone());
                &mut self.failures
            }
            Measure::Unsafe => &mut self.unsafe_failures,
            Measure::Retried(_) => &mut self.retries,
            Measure::Succeeded(attempt) => self.successes.entry(*attempt).or_default(),
            Measure::SucceededLast(allowed) => &mut self.late.entry(*allowed).or_default()[0],
            Measure::JobSucceededLast(allowed) => self.jobs_late.entry(*allowed).or_default(),
            Measure::GaveUp(allowed) => &mut self.late.entry(*allowed).or_default()[1],
            Measure::ClearedAfter(allowed) => &mut self.late.entry(*allowed).or_default()[2],
            Measure::SeenAgain => &mut self.seen_again,
            Measure::Cleared => &mut self.cleared,
            Measure::Dropped | Measure::Answered(..) | Measure::Cut(..) => return,
        } += count;
    }

    pub fn successes(&self) -> u64 {
        self.successes.values().sum()
    }

    pub fn cleared(&self) -> u64 {
        self.cleared.min(self.seen_again)
    }

    pub fn never_clears(&self) -> bool {
        let rare = |part, whole| share(part, whole).is_none_or(|share| share < ALMOST_NEVER);
        self.retries >= ENOUGH_RETRIES && rare(self.successes(), self.retries) && rare(self.cleared, self.seen_again)
    }

    pub fn is_short_for_jobs(&self, allowed: u32) -> bool {
        let late: u64 = self.jobs_late.range(allowed.max(3)..).map(|(_, count)| count).sum();
        late >= ENOUGH_SUCCESSES && late * 2 > self.successes()
    }

    fn is_short(&self, allowed: u32) -> bool {
        let sum = |at: usize, least: u32| self.late.range(least..).map(|(_, counts)| counts[at]).sum::<u64>();
        // Where there is one retry, every success is on the last attempt, so that shows nothing.
        let (on_last, gave_up, just_after) = (sum(0, allowed.max(3)), sum(1, allowed), sum(2, allowed));
        // After a long outage, the last minute's calls clear too.
        let late = on_last + if just_after * 4 >= gave_up { just_after } else { 0 };
        late >= ENOUGH_SUCCESSES && late > self.successes().saturating_sub(on_last)
    }

    /// `allowed` is `retry.attempts` and `budget.attempts` now. What happened under less has been answered already.
    pub fn finding(&self, then: Verdict, allowed: (u32, u32)) -> Finding {
        let heals = self.cleared >= ENOUGH_SUCCESSES
            && wilson(self.cleared, self.seen_again).is_some_and(|[low, _]| low >= 0.25);
        match then {
            Verdict::Unclassified => Finding::NeedsRow,
            _ if self.failures < ENOUGH_FAILURES => Finding::TooFew,
            Verdict::Park | Verdict::Close if heals => Finding::HealsItself,
            Verdict::Park | Verdict::Close | Verdict::Ok => Finding::Sound,
            _ if self.is_short(allowed.0) || self.is_short_for_jobs(allowed.1) => Finding::ShortBudget,
            _ if self.never_clears() => Finding::Misplaced,
            _ if self.retries < ENOUGH_RETRIES => Finding::TooFew,
            _ => Finding::Sound,
        }
    }

    pub fn figures(&self, finding: Finding) -> Figures {
        Figures {
            finding,
            failures: self.failures,
            retries: self.retries,
            retry_success: share(self.successes(), self.retries),
            retry_success_interval: wilson(self.successes(), self.retries),
            successes_by_attempt: self.successes.clone(),
            seen_again: self.seen_again,
            cleared_within_minute: share(self.cleared, self.seen_again),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_wilsons() {
        let rounded = |part, whole| wilson(part, whole).unwrap().map(|end| (end * 1000.0).round() / 1000.0);
        assert_eq!([rounded(0, 20), rounded(50, 100), rounded(20, 20)], [[0.0, 0.161], [0.404, 0.596], [0.839, 1.0]]);
    }
}
