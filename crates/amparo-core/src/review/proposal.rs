//! What a finding calls for, in words and as changes to the configuration.
//!
//! No proposal says `retry` or `ok`, and a row that left a write in doubt still does. So none can repeat an unsafe write.

use serde::{Deserialize, Serialize};

use super::sums::{ENOUGH_FAILURES, Sums};
use super::{Finding, Group, Subject};
use crate::Fingerprint;
use crate::evidence::{ErrorKey, Kind};
use crate::route::Route;
use crate::secrets::MASK;
use crate::table::{Condition, Origin, Row, Table, Verdict, When};
use crate::units::show_duration;

/// Rows for the groups of one cause.
const MOST_ROWS: usize = 10;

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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewRow {
    pub name: String,
    pub then: Verdict,
    pub doubt: bool,
    /// `None` keeps the conditions of the row of this name.
    pub when: Option<Kind>,
}

/// Whether a row of the user's, other than the one that judged it, now names this kind of failure.
pub fn has_own_row(table: &Table, kind: &Kind) -> bool {
    let holds = |condition: &Condition| match (condition, condition.test()) {
        (Condition::Status(all), _) => kind.status.is_some_and(|status| all.iter().any(|own| own.contains(&status))),
        (_, Some(test)) => kind.key.as_ref().is_some_and(|key| test.values().contains(&key.value)),
        _ => false,
    };
    let ahead = table.rows().take_while(|row| row.name != kind.cause);
    let mut own = ahead.filter(|row| row.origin == Origin::Own && row.then != Verdict::Unclassified);
    own.any(|row| row.when.iter().any(|when| when.conditions().iter().all(holds)))
}

fn usable(kind: &Kind) -> Option<&ErrorKey> {
    kind.key.as_ref().filter(|key| !key.condition.is_empty() && !key.value.contains(MASK) && kind.status.is_some())
}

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
        let Case { whole, row, .. } = self;
        let only = if throughout { "" } else { "That holds for some of its error keys only. " };
        match finding {
            Finding::Misplaced if row.when.iter().any(When::is_for_transport) => {
                "Retries almost never succeed, so these outages outlast a call. Give it a fallback, or `defer`.".into()
            }
            Finding::Misplaced => {
                self.move_row(finding, Verdict::Park, throughout, proposals);
                format!(
                    "Retries almost never succeed. {only}Unless this was one long outage, park it and tell someone."
                )
            }
            Finding::HealsItself => {
                self.move_row(finding, Verdict::Verify, throughout, proposals);
                format!(
                    "The same request often succeeds within a minute. {only}Make it `verify`, which is safe for writes too."
                )
            }
            Finding::ShortBudget => {
                self.lengthen(proposals);
                "It mostly clears on the last attempt or just after. Allow more attempts, or longer waits.".into()
            }
            Finding::NeedsRow => self.add_rows(proposals),
            Finding::TooFew if whole.failures < ENOUGH_FAILURES => {
                format!("Under {ENOUGH_FAILURES} failures cannot tell.")
            }
            Finding::TooFew => "Too few of these were repeated to tell.".into(),
            Finding::Sound if self.groups.iter().all(|group| has_own_row(self.subject.table, group.kind)) => {
                "These have a row of their own now.".into()
            }
            Finding::Sound if row.then.may_pass() => "Retrying helps. Keep the row.".into(),
            Finding::Sound => "Nothing shows that waiting would help. Keep the row.".into(),
        }
    }

    fn propose(&self, proposals: &mut Vec<Proposal>, why: String, change: Change) {
        proposals.push(Proposal { dependency: self.subject.name.into(), why, change });
    }

    fn row_for(&self, kind: Option<&Kind>, sums: &Sums, then: Verdict, proposals: &mut Vec<Proposal>) {
        let name = kind.map_or_else(|| self.row.name.clone(), |kind| self.name(kind, proposals));
        let why = match then {
            Verdict::Park => format!("{name}: {} of {} retries succeeded.", sums.successes(), sums.retries),
            _ if sums.seen_again == 0 => format!("{name}: {} failures, and none was tried again.", sums.failures),
            _ => format!("{name}: {} of {} failures cleared within a minute.", sums.cleared(), sums.seen_again),
        };
        let doubt = then == Verdict::Park && (self.row.then != Verdict::Retry || self.row.running);
        self.propose(proposals, why, Change::Row(NewRow { name, then, doubt, when: kind.cloned() }));
    }

    /// A row that the user did not write stands for more than was seen, so it is narrowed by error key where possible.
    fn move_row(&self, finding: Finding, then: Verdict, throughout: bool, proposals: &mut Vec<Proposal>) {
        let wrong: Vec<_> = self.groups.iter().filter(|group| group.finding == finding).collect();
        let all_keyed = !wrong.is_empty() && wrong.iter().all(|group| usable(group.kind).is_some());
        let unanimous = throughout && self.groups.iter().all(|group| group.finding != Finding::Sound);
        if unanimous && (self.row.origin == Origin::Own || !all_keyed) {
            return self.row_for(None, self.whole, then, proposals);
        }
        for group in wrong.into_iter().filter(|group| usable(group.kind).is_some()).take(MOST_ROWS) {
            self.row_for(Some(group.kind), &group.sums, then, proposals);
        }
    }

    fn add_rows(&self, proposals: &mut Vec<Proposal>) -> String {
        let open = || self.groups.iter().filter(|group| group.finding == Finding::NeedsRow);
        // A row for a 2xx alone would take the good answers too, and one for a status alone takes all its error keys.
        let keyed = open().filter(|group| usable(group.kind).is_some());
        let bare = open().filter(|group| group.kind.key.is_none());
        let bare =
            bare.filter(|group| group.kind.status.is_some_and(|status| status >= 400 && !self.preset_names(status)));
        let ready: Vec<_> = keyed.take(MOST_ROWS).chain(bare.take(MOST_ROWS)).collect();
        for group in &ready {
            let then = if group.sums.never_clears() { Verdict::Park } else { Verdict::Verify };
            self.row_for(Some(group.kind), &group.sums, then, proposals);
        }
        let rest = "For the others, read their answers with `amparo calls`, and set `error_key` or write a row.";
        match (ready.len(), open().count()) {
            (0, _) => {
                "No row knows these. Read their answers with `amparo calls`, and set `error_key` or write a row.".into()
            }
            (ready, all) if ready == all => {
                "No row knows these. The patch has one for each; give it a good name.".into()
            }
            (ready, _) => format!("No row knows these. The patch has rows for {ready} groups. {rest}"),
        }
    }

    /// Whether a row of the user's for this status alone would hide one of the preset's.
    fn preset_names(&self, status: u16) -> bool {
        let names = |condition: &Condition| matches!(condition, Condition::Status(all) if all.iter().any(|own| own.contains(&status)));
        let rows = self.subject.table.rows().filter(|row| row.origin == Origin::Preset);
        rows.flat_map(|row| &row.when).flat_map(When::conditions).any(names)
    }

    fn name(&self, kind: &Kind, proposals: &[Proposal]) -> String {
        let key = kind.key.as_ref().and_then(|key| key.value.rsplit(['/', '#', ':']).find(|part| !part.is_empty()));
        let words = key.unwrap_or_default().split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        name.truncate(48);
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            name = format!("status-{}-{name}", kind.status.unwrap_or_default()).trim_end_matches('-').into();
        }
        let proposed = |proposal: &Proposal| {
            proposal.dependency == self.subject.name && matches!(&proposal.change, Change::Row(row) if row.name == name)
        };
        let reserved = crate::engine::Refusal::ALL.iter().any(|refusal| refusal.describe().0 == name);
        if reserved || self.subject.table.row(&name).is_some() || proposals.iter().any(proposed) {
            let mark = String::from(Fingerprint::of([format!("{kind:?}").as_bytes()]));
            name = format!("{name}-{}", &mark[..4]);
        }
        name
    }

    /// One more attempt where that fits the deadline, and otherwise waits twice as long.
    fn lengthen(&self, proposals: &mut Vec<Proposal>) {
        let (own, rest) = (&self.subject.routes[..self.subject.own_routes], self.subject.routes.last());
        for route in self.routes {
            let at = own.iter().position(|own| own.name == route.name);
            let Some(policy) = at.map(|_| *route).or(rest).map(|route| &route.policy) else { continue };
            let (retry, timeouts) = (policy.retry, policy.timeouts);
            let (field, value) = match timeouts.response.saturating_mul(retry.attempts + 1) <= timeouts.total {
                false if !retry.base.is_zero() && retry.attempts > 1 => ("base", show_duration(retry.base * 2).into()),
                _ => ("attempts", (retry.attempts + 1).min(10_000).into()),
            };
            let why = format!("{} mostly clears on the last attempt or just after.", self.row.name);
            self.propose(
                proposals,
                why,
                Change::Setting { route: at, key: "retry".into(), field: field.into(), value },
            );
        }
    }
}
