//! Writes that are in flight or in doubt, so that doubt outlives the call that raised it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::recent::Recent;
use crate::{Fingerprint, Moment};

/// How many writes are remembered only as a precaution: verified, partly applied or harmless ones.
const KEEP_RECENT: usize = 20_000;

/// An idempotency key, and when the provider may first have seen it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyUse {
    pub key: Fingerprint,
    pub since: Moment,
}

/// Why a write must not simply be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    /// The end of the last attempt that may have applied it.
    pub(crate) since: Moment,
    /// The key that this attempt carried. No other key protects a repeat.
    pub(crate) key: Option<KeyUse>,
}

#[derive(Debug, Default)]
struct Entry {
    /// Calls that are working on this write. There is only ever one, unless duplicates are harmless.
    holders: u32,
    /// Calls that wait for their turn at it.
    waiters: u32,
    key: Option<Fingerprint>,
    doubt: Option<Doubt>,
    /// A call left without its turn, so someone does not know how the write ended.
    unheard: bool,
    /// The doubt that came from `recent`, and goes back there if nothing adds to it.
    recalled: Option<Doubt>,
}

pub(crate) enum Claim {
    /// The call holds the write, and inherits this doubt.
    Held(Option<Doubt>),
    /// Another call is sending it under this key, and this one now counts as waiting.
    Busy { key: Option<Fingerprint> },
    /// There is no room to remember it.
    Full,
}

/// How a call left a write.
#[derive(Clone, Copy, Debug)]
pub enum Parting {
    /// It was not applied, or the caller was told that it was not.
    Unapplied,
    /// Applied; the doubt is what a later repeat inherits if someone may not have heard.
    Applied {
        doubt: Doubt,
        heard: bool,
        remember: bool,
    },
    InDoubt {
        doubt: Doubt,
        harmless: bool,
    },
}

/// Keyed by operation and request. An entry in doubt is never dropped to make room: new writes are refused instead.
#[derive(Debug, Default)]
pub(crate) struct Writes {
    entries: BTreeMap<Fingerprint, Entry>,
    recent: Recent<Doubt, KEEP_RECENT>,
    in_doubt: usize,
}

impl Writes {
    pub fn in_doubt(&self) -> usize {
        self.in_doubt
    }

    /// `harmless` says that a duplicate would do no harm, and `waiting` that this call was told `Busy` before.
    pub fn claim(
        &mut self,
        write: Fingerprint,
        key: Option<Fingerprint>,
        harmless: bool,
        waiting: bool,
        room: usize,
    ) -> Claim {
        if self.entries.len() >= room && !self.entries.contains_key(&write) {
            return Claim::Full;
        }
        let entry = self.entries.entry(write).or_insert_with(|| {
            let doubt = self.recent.remove(&write);
            self.in_doubt += usize::from(doubt.is_some());
            Entry { doubt, recalled: doubt, ..Entry::default() }
        });
        // One at a time, even under one key: a call that is refused while another succeeds would report `failed`.
        if entry.holders > 0 && !harmless {
            entry.waiters += u32::from(!waiting);
            return Claim::Busy { key: entry.key };
        }
        entry.waiters -= u32::from(waiting);
        entry.holders += 1;
        entry.key = key;
        Claim::Held(entry.doubt)
    }

    /// For a call that was told `Busy` and leaves without its turn.
    pub fn stop_waiting(&mut self, write: Fingerprint) {
        let Some(entry) = self.entries.get_mut(&write) else { return };
        entry.waiters -= 1;
        entry.unheard = true;
        self.drop_if_settled(write);
    }

    /// `inherited` is what [`claim`](Self::claim) gave: a call can only lift the doubt that it knew of.
    pub fn part(&mut self, write: Fingerprint, inherited: Option<Doubt>, parting: Parting) {
        let Some(entry) = self.entries.get_mut(&write) else { return };
        entry.holders -= 1;
        self.in_doubt -= usize::from(entry.doubt.is_some());
        entry.doubt = match parting {
            Parting::Unapplied => entry.doubt.filter(|doubt| Some(*doubt) != inherited),
            Parting::InDoubt { doubt, harmless } if harmless || entry.recalled == Some(doubt) => {
                self.recent.insert(write, doubt);
                Some(doubt).filter(|_| entry.waiters > 0)
            }
            Parting::InDoubt { doubt, .. } => Some(doubt),
            Parting::Applied { doubt, heard, .. } if !heard || entry.unheard || entry.waiters > 0 => Some(doubt),
            Parting::Applied { doubt, remember, .. } => {
                if remember {
                    self.recent.insert(write, doubt);
                }
                None
            }
        };
        self.in_doubt += usize::from(entry.doubt.is_some());
        self.drop_if_settled(write);
    }

    fn drop_if_settled(&mut self, write: Fingerprint) {
        if self
            .entries
            .get(&write)
            .is_some_and(|entry| entry.holders == 0 && entry.waiters == 0 && entry.doubt.is_none())
        {
            self.entries.remove(&write);
        }
    }
}
