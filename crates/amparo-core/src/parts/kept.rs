//! A job's parts between two deliveries.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Gathering, Standing};
use crate::Fingerprint;
use crate::table::Table;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept {
    parts: Vec<KeptPart>,
    /// The first answer that had results, before and after them.
    envelope: (String, String),
    status: u16,
    round: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct KeptPart {
    /// The item of the request, by which the part is known again after an edit.
    item: Fingerprint,
    /// `None` for a part that is ok.
    cause: Option<String>,
    result: Option<String>,
    doubtful: bool,
    unclassified: u32,
    /// The next attempt asks for it.
    asked: bool,
}

impl Kept {
    /// The status and text of the answer that the results go into, with none in it.
    pub fn envelope(&self) -> (u16, String) {
        (self.status, format!("{}[]{}", self.envelope.0, self.envelope.1))
    }

    /// Asks again for every part that is not ok. The caller has made sure that none of them is in doubt.
    pub(crate) fn reopen(&mut self) {
        for part in self.parts.iter_mut().filter(|part| part.cause.is_some()) {
            (part.asked, part.doubtful, part.unclassified) = (true, false, 0);
        }
    }
}

fn name(item: &str) -> Fingerprint {
    Fingerprint::of([item.as_bytes()])
}

impl<'t> Gathering<'t> {
    /// `None` until an answer has had results. `scrub` takes secrets out of the provider's text.
    pub fn keep(&self, scrub: impl Fn(&str) -> String) -> Option<Kept> {
        let (text, Range { start, end }) = self.envelope.as_ref()?;
        let parts = self.parts.iter().zip(&self.split.items).enumerate().map(|(index, (part, item))| KeptPart {
            item: name(item),
            cause: match part.standing {
                Standing::Ok => None,
                Standing::Failed(row) => Some(row.name.clone()),
                Standing::Unanswered => Some(String::new()),
            },
            result: part.result.as_deref().map(&scrub),
            doubtful: part.doubtful,
            unclassified: part.unclassified,
            asked: self.asked.binary_search(&index).is_ok(),
        });
        Some(Kept {
            parts: parts.collect(),
            envelope: (scrub(&text[..*start]), scrub(&text[*end..])),
            status: self.status,
            round: self.round,
        })
    }

    /// Goes on from `kept`. An item that it does not know, because the request was edited, is asked for.
    pub fn restore(&mut self, kept: &Kept, table: &'t Table) {
        let mut known = BTreeMap::<_, Vec<_>>::new();
        kept.parts.iter().rev().for_each(|part| known.entry(part.item).or_default().push(part));
        self.asked.clear();
        for (index, (part, item)) in self.parts.iter_mut().zip(&self.split.items).enumerate() {
            let old = known.get_mut(&name(item)).and_then(Vec::pop);
            self.asked.extend(old.is_none_or(|old| old.asked).then_some(index));
            let cause = old.map_or(Some(""), |old| old.cause.as_deref());
            part.standing = cause.map_or(Standing::Ok, |cause| Standing::Failed(table.row_or_unclassified(cause)));
            if let Some(old) = old {
                (part.result, part.doubtful, part.unclassified) = (old.result.clone(), old.doubtful, old.unclassified);
            }
        }
        let ((status, text), start) = (kept.envelope(), kept.envelope.0.len());
        (self.envelope, self.status, self.round) = (Some((text, start..start + 2)), status, kept.round);
    }

    /// Stands for the parts that the next attempt asks for.
    pub fn asked(&self) -> Fingerprint {
        Fingerprint::of(self.asked.iter().map(|index| self.split.items[*index].as_bytes()))
    }

    /// Whether no part is left to ask for.
    pub fn is_exhausted(&self) -> bool {
        self.round > 0 && self.asked.is_empty()
    }
}
