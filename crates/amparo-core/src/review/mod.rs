//! From a dependency's counts to findings, and to the changes that they call for.

mod proposal;
mod rows;
mod sums;
mod timeouts;

use std::collections::BTreeMap;

use serde::Serialize;

pub use proposal::{Change, Proposal};
pub use rows::{NewRow, has_own_row};
pub use sums::{Figures, Finding};
pub use timeouts::RouteReview;

use crate::evidence::{Kind, Measure};
use crate::policy::Policy;
use crate::route::Route;
use crate::table::{Table, Verdict};
use sums::Sums;

/// A dependency as it is configured now.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub name: &'a str,
    pub table: &'a Table,
    pub routes: &'a [Route],
    /// How many of the routes, from the first, the user wrote.
    pub own_routes: usize,
}

#[derive(Serialize)]
pub struct CauseReview {
    pub dependency: String,
    pub cause: String,
    /// `None` if the row has left the table.
    pub verdict: Option<Verdict>,
    #[serde(flatten)]
    pub figures: Figures,
    /// What to do, in words.
    pub advice: String,
    /// The largest first.
    pub groups: Vec<GroupReview>,
}

/// The failures of a cause that have the same status and error key.
#[derive(Serialize)]
pub struct GroupReview {
    pub status: Option<u16>,
    pub error_key: Option<String>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Default, Serialize)]
pub struct Review {
    pub causes: Vec<CauseReview>,
    pub routes: Vec<RouteReview>,
    pub proposals: Vec<Proposal>,
    /// Calls that are in the counts, and of which no record was kept.
    pub dropped: u64,
}

struct Group<'a> {
    kind: &'a Kind,
    sums: Sums,
    finding: Finding,
}

impl Review {
    pub fn add(&mut self, subject: Subject, counts: &[(Kind, Measure, u64)]) {
        let mut causes = BTreeMap::<&str, (Sums, BTreeMap<&Kind, Sums>)>::new();
        for (kind, measure, count) in counts.iter().filter(|(_, measure, _)| !measure.is_latency()) {
            if *measure == Measure::Dropped {
                self.dropped += count;
                continue;
            }
            let (whole, groups) = causes.entry(&kind.cause).or_default();
            [whole, groups.entry(kind).or_default()].into_iter().for_each(|sums| sums.add(measure, *count));
        }
        for (cause, (whole, groups)) in causes.into_iter().filter(|(_, (whole, _))| whole.failures > 0) {
            self.add_cause(subject, cause, whole, groups);
        }
        timeouts::review(subject, counts, self);
    }

    /// What needs a person first, then the most failures.
    pub fn sort(&mut self) {
        self.causes.sort_by_key(|cause| (!cause.figures.finding.needs_work(), u64::MAX - cause.figures.failures));
    }

    fn add_cause(&mut self, subject: Subject, cause: &str, whole: Sums, groups: BTreeMap<&Kind, Sums>) {
        let row = subject.table.row(cause).filter(|row| row.then != Verdict::Ok);
        let routes: Vec<_> = subject.routes.iter().filter(|route| whole.routes.contains(&route.name)).collect();
        let least = |of: fn(&Policy) -> u32| routes.iter().map(|route| of(&route.policy)).min().unwrap_or(u32::MAX);
        let allowed = (least(|policy| policy.retry.attempts), least(|policy| policy.budget.attempts));
        let judge = |sums: &Sums| row.map_or(Finding::Sound, |row| sums.finding(row.then, allowed));
        let group = |(kind, sums): (_, Sums)| {
            let mended = has_own_row(subject.table, kind);
            Group { kind, finding: if mended { Finding::Sound } else { judge(&sums) }, sums }
        };
        let mut groups: Vec<_> = groups.into_iter().filter(|(_, sums)| sums.failures > 0).map(group).collect();
        groups.sort_by_key(|group| u64::MAX - group.sums.failures);
        // One error key may be misplaced in a cause that is sound as a whole, and a new row may have mended them all.
        let wrong = |group: &&Group| group.finding.needs_work() && group.finding != Finding::ShortBudget;
        let finding = match (judge(&whole), groups.iter().find(wrong)) {
            (_, Some(group)) => group.finding,
            (whole, None) if whole.needs_work() && groups.iter().all(|own| own.finding == Finding::Sound) => {
                Finding::Sound
            }
            (whole, None) => whole,
        };
        let advice = match row {
            Some(row) => {
                let case = proposal::Case { subject, row, whole: &whole, groups: &groups, routes: &routes };
                case.advise(finding, judge(&whole) == finding, &mut self.proposals)
            }
            None => "The table no longer treats this as a failure.".into(),
        };
        let review = |Group { kind, sums, finding }: &Group| GroupReview {
            status: kind.status,
            error_key: kind.key.as_ref().map(|key| key.value.clone()),
            figures: sums.figures(*finding),
        };
        self.causes.push(CauseReview {
            dependency: subject.name.into(),
            cause: cause.into(),
            verdict: row.map(|row| row.then.reported(whole.unsafe_failures == 0)),
            figures: whole.figures(finding),
            advice,
            groups: groups.iter().map(review).collect(),
        });
    }
}
