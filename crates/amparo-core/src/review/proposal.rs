//! What a finding calls for, in words and as changes to the configuration.

use serde::{Deserialize, Serialize};

use super::sums::{ENOUGH_FAILURES, Sums};
use super::{Finding, Group, NewRow, Subject, has_own_row};
use crate::route::Route;
use crate::table::{Row, Verdict, When};
use crate::units::show_duration;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub dependency: String,
    /// The evidence, on one line of Amparo's own words.
    pub why: String,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "lowercase")]
pub enum Change {
    Row(NewRow),
    /// One field of a policy key. `route` counts the user's own routes from 0; `None` is the dependency.
    Setting {
        route: Option<usize>,
        key: String,
        field: String,
        value: serde_json::Value,
    },
}

/// One cause, with all that is known of it.
pub(super) struct Case<'a> {
    pub subject: Subject<'a>,
    pub row: &'a Row,
    pub whole: &'a Sums,
    pub groups: &'a [Group<'a>],
    pub routes: &'a [&'a Route],
}

impl Case<'_> {
    /// `throughout` says that the finding holds for the cause as a whole, and not only for some of its groups.
    pub fn advise(&self, finding: Finding, throughout: bool, proposals: &mut Vec<Proposal>) -> String {
        let (Case { whole, row, .. }, before) = (self, proposals.len());
        let only = if throughout { "" } else { " That holds for some of its groups only." };
        let advice = match finding {
            Finding::Misplaced if row.when.iter().any(When::is_for_transport) => {
                return "Retries almost never succeed, so these outages outlast a call. Give it a fallback, or `defer`.".into();
            }
            Finding::Misplaced => {
                self.move_row(finding, Verdict::Park, throughout, proposals);
                format!(
                    "Retries almost never succeed.{only} Unless this was one long outage, park it and tell someone."
                )
            }
            Finding::HealsItself => {
                self.move_row(finding, Verdict::Verify, throughout, proposals);
                format!(
                    "The same request often succeeds within a minute.{only} Make it `verify`, which is safe for writes too."
                )
            }
            Finding::ShortBudget => {
                self.lengthen(proposals);
                "It mostly clears on the last attempt or just after. Allow more attempts, or longer waits.".into()
            }
            Finding::NeedsRow => {
                self.add_rows(proposals);
                "No row knows these. Read their answers with `amparo calls`, and give each a row.".into()
            }
            Finding::TooFew if whole.failures < ENOUGH_FAILURES => {
                format!("Under {ENOUGH_FAILURES} failures cannot tell.")
            }
            Finding::TooFew => "Too few of these were repeated to tell.".into(),
            Finding::Sound if self.groups.iter().all(|group| has_own_row(self.subject.table, group.kind)) => {
                "These have a row of their own now.".into()
            }
            Finding::Sound if row.then.may_pass() => "Retrying helps. Keep the row.".into(),
            Finding::Sound => "Nothing shows that waiting would help. Keep the row.".into(),
        };
        let none = " The patch has no row for it, as status and `error_key` do not tell these from other answers.";
        advice + if finding.needs_work() && proposals.len() == before { none } else { "" }
    }

    pub fn propose(&self, proposals: &mut Vec<Proposal>, why: String, change: Change) {
        proposals.push(Proposal { dependency: self.subject.name.into(), why, change });
    }

    /// One more attempt where that fits the deadline, and otherwise waits twice as long. Jobs get half as many again.
    fn lengthen(&self, proposals: &mut Vec<Proposal>) {
        let (own, rest) = (&self.subject.routes[..self.subject.own_routes], self.subject.routes.last());
        for route in self.routes {
            let at = own.iter().position(|own| own.name == route.name);
            let Some(policy) = at.map(|_| *route).or(rest).map(|route| &route.policy) else { continue };
            let (retry, timeouts, budget) = (policy.retry, policy.timeouts, policy.budget.attempts);
            let (key, field, value) = match timeouts.response.saturating_mul(retry.attempts + 1) <= timeouts.total {
                _ if self.whole.is_short_for_jobs(budget) => {
                    ("budget", "attempts", (budget + budget.div_ceil(2)).into())
                }
                false if !retry.base.is_zero() && retry.attempts > 1 => {
                    ("retry", "base", show_duration(retry.base * 2).into())
                }
                _ => ("retry", "attempts", (retry.attempts + 1).into()),
            };
            let why = format!("{} mostly clears on the last attempt or just after.", self.row.name);
            self.propose(proposals, why, Change::Setting { route: at, key: key.into(), field: field.into(), value });
        }
    }
}
