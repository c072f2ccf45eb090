//! The rows that are proposed.
//!
//! None says `retry` or `ok`, and a write that was left in doubt still is. So none can repeat an unsafe write.

use serde::{Deserialize, Serialize};

use super::proposal::{Case, Change, Proposal};
use super::sums::Sums;
use super::{Finding, Group};
use crate::Fingerprint;
use crate::engine::Refusal;
use crate::evidence::Kind;
use crate::secrets::MASK;
use crate::table::{Condition, Found, Origin, Row, Table, Verdict, When};

/// For the groups of one cause.
const MOST_ROWS: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewRow {
    pub name: String,
    pub then: Verdict,
    pub doubt: bool,
    /// These answers did not open the breaker before, and must not begin to.
    pub spares_breaker: bool,
    /// `None` keeps the conditions of the row of this name.
    pub when: Option<Kind>,
}

fn names_status(condition: &Condition, status: Option<u16>) -> bool {
    matches!((condition, status), (Condition::Status(all), Some(status)) if all.iter().any(|own| own.contains(&status)))
}

/// Whether a row of the user's, other than the one that judged it, now names this kind of failure.
pub fn has_own_row(table: &Table, kind: &Kind) -> bool {
    let holds = |condition: &Condition| match (condition.test(), &kind.key) {
        (Some(test), Some(key)) => {
            let subject = format!("{} {}", key.condition, key.place);
            condition.to_string() == format!("{} {test}", subject.trim_end()) && test.passes([Found::text(&key.value)])
        }
        _ => names_status(condition, kind.status),
    };
    let mut own = table.rows().take_while(|row| row.name != kind.cause).filter(|row| row.origin == Origin::Own);
    let first = own.find(|row| row.when.iter().any(|when| when.conditions().iter().all(holds)));
    first.is_some_and(|row| row.then != Verdict::Unclassified)
}

fn conditions(row: &Row) -> impl Iterator<Item = &Condition> {
    row.when.iter().flat_map(When::conditions)
}

impl Case<'_> {
    /// Whether a row for this status and key would take no answer that is good or that another row knows better.
    fn can_name(&self, kind: &Kind) -> bool {
        let is_error = kind.status >= Some(400);
        let Some(key) = &kind.key else {
            // A built-in row that says `verify` or `close` is no better informed than the new one.
            let matters = |row: &&Row| {
                row.origin == Origin::Preset || (row.origin == Origin::BuiltIn && row.then == Verdict::Retry)
            };
            let ahead = self.subject.table.rows().take_while(|row| row.name != self.row.name).filter(matters);
            return is_error
                && self.row.origin == Origin::BuiltIn
                && !ahead.flat_map(conditions).any(|condition| names_status(condition, kind.status));
        };
        // A 2xx that fails `expect` may carry the very code of the good answers.
        let checked = self.routes.iter().any(|route| route.policy.expect.is_some() || route.policy.parts.is_some());
        kind.status.is_some() && (is_error || !checked) && !key.condition.is_empty() && !key.value.contains(MASK)
    }

    /// Those with a key first, as a row for a status alone takes all its keys.
    fn nameable(&self, finding: Finding) -> Vec<&Group<'_>> {
        let keeps =
            |status| self.groups.iter().any(|other| other.kind.status == status && other.finding == Finding::Sound);
        let fit = |group: &&Group| self.can_name(group.kind) && (group.kind.key.is_some() || !keeps(group.kind.status));
        let mut groups: Vec<_> =
            self.groups.iter().filter(|group| group.finding == finding).filter(fit).take(MOST_ROWS).collect();
        groups.sort_by_key(|group| group.kind.key.is_none());
        groups
    }

    fn row_for(&self, kind: Option<&Kind>, sums: &Sums, then: Verdict, proposals: &mut Vec<Proposal>) {
        let name = kind.map_or_else(|| self.row.name.clone(), |kind| self.name(kind, proposals));
        let why = match then {
            Verdict::Park => format!("{name}: {} of {} retries succeeded.", sums.successes(), sums.retries),
            _ if sums.seen_again == 0 => format!("{name}: {} failures, and none was tried again.", sums.failures),
            _ => format!(
                "{name}: {} of {} that were tried again cleared within a minute.",
                sums.cleared(),
                sums.seen_again
            ),
        };
        // A new row lacks the old one's further conditions, so it may also take answers that said less.
        let same_reach = kind.is_none() || conditions(self.row).all(|own| matches!(own, Condition::Status(_)));
        let doubt = then == Verdict::Park && (self.row.then != Verdict::Retry || self.row.running || !same_reach);
        let row = NewRow { name, then, doubt, spares_breaker: !self.row.then.may_pass(), when: kind.cloned() };
        self.propose(proposals, why, Change::Row(row));
    }

    /// A row that the user did not write stands for more than was seen, so it is narrowed where that can be done.
    pub fn move_row(&self, finding: Finding, then: Verdict, throughout: bool, proposals: &mut Vec<Proposal>) {
        let narrow = self.nameable(finding);
        let unanimous = throughout && self.groups.iter().all(|group| group.finding != Finding::Sound);
        if unanimous && (self.row.origin == Origin::Own || narrow.is_empty()) {
            return self.row_for(None, self.whole, then, proposals);
        }
        narrow.into_iter().for_each(|group| self.row_for(Some(group.kind), &group.sums, then, proposals));
    }

    pub fn add_rows(&self, proposals: &mut Vec<Proposal>) {
        for group in self.nameable(Finding::NeedsRow) {
            let then = if group.sums.never_clears() { Verdict::Park } else { Verdict::Verify };
            self.row_for(Some(group.kind), &group.sums, then, proposals);
        }
    }

    fn name(&self, kind: &Kind, proposals: &[Proposal]) -> String {
        let key = kind.key.as_ref().and_then(|key| key.value.rsplit(['/', '#', ':']).find(|part| !part.is_empty()));
        let words = key.unwrap_or_default().split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        name.truncate(44);
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            name = format!("status-{}-{name}", kind.status.unwrap_or_default()).trim_end_matches('-').into();
        }
        let proposed = |proposal: &Proposal| {
            proposal.dependency == self.subject.name && matches!(&proposal.change, Change::Row(row) if row.name == name)
        };
        let reserved = Refusal::ALL.iter().any(|refusal| refusal.describe().0 == name);
        if reserved || self.subject.table.row(&name).is_some() || proposals.iter().any(proposed) {
            let mark = String::from(Fingerprint::of([format!("{kind:?}").as_bytes()]));
            name = format!("{name}-{}", &mark[..4]);
        }
        name
    }
}
