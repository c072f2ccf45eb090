//! Writes that are in flight or in doubt, so that doubt outlives the call that raised it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::recent::Recent;
use crate::{Fingerprint, Moment};

/// How many writes that a probe found applied are remembered after their callers were told.
const KEEP_VERIFIED: usize = 20_000;

/// An idempotency key, and when the provider may first have seen it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyUse {
    pub key: Fingerprint,
    pub since: Moment,
}

/// Why a write must not simply be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Doubt {
    /// The end of the last attempt that may have applied it.
    pub since: Moment,
    /// The key that this attempt carried. No other key protects a repeat.
    pub key: Option<KeyUse>,
}

#[derive(Debug)]
struct Entry {
    /// Calls that are working on this write.
    holders: u32,
    key: Option<Fingerprint>,
    doubt: Option<Doubt>,
    /// Another call asked for it meanwhile, so someone does not know how it ended.
    contested: bool,
}

pub(crate) enum Claim {
    /// The call holds the write, and inherits this doubt.
    Held(Option<Doubt>),
    /// Another call is sending it.
    Busy,
    /// There is no room to remember it.
    Full,
}

/// How a call left a write.
pub(crate) enum Parting {
    /// It was not applied, or the caller was told that it was not.
    Unapplied,
    /// Applied; the doubt is what a later repeat inherits if someone may not have heard.
    Applied {
        doubt: Doubt,
        heard: bool,
        verified: bool,
    },
    InDoubt(Doubt),
}

/// Keyed by operation and request. An entry in doubt is never dropped to make room: new writes are refused instead.
#[derive(Debug, Default)]
pub(crate) struct Writes {
    entries: BTreeMap<Fingerprint, Entry>,
    verified: Recent<Doubt, KEEP_VERIFIED>,
    in_doubt: usize,
}

impl Writes {
    pub fn in_doubt(&self) -> usize {
        self.in_doubt
    }

    /// `key` is the call's idempotency key, and `harmless` says that a duplicate would do no harm even without one.
    pub fn claim(&mut self, write: Fingerprint, key: Option<Fingerprint>, harmless: bool, room: usize) -> Claim {
        if let Some(entry) = self.entries.get_mut(&write) {
            if entry.holders > 0 && !harmless && (key.is_none() || key != entry.key) {
                entry.contested = true;
                return Claim::Busy;
            }
            entry.holders += 1;
            entry.key = key;
            return Claim::Held(entry.doubt);
        }
        if self.entries.len() >= room {
            return Claim::Full;
        }
        let doubt = self.verified.remove(&write);
        self.in_doubt += usize::from(doubt.is_some());
        self.entries.insert(write, Entry { holders: 1, key, doubt, contested: false });
        Claim::Held(doubt)
    }

    /// `inherited` is what [`claim`](Self::claim) gave: a call can only lift the doubt that it knew of.
    pub fn part(&mut self, write: Fingerprint, inherited: Option<Doubt>, parting: Parting) {
        let Some(entry) = self.entries.get_mut(&write) else { return };
        entry.holders -= 1;
        self.in_doubt -= usize::from(entry.doubt.is_some());
        entry.doubt = match parting {
            Parting::Unapplied => entry.doubt.filter(|doubt| Some(*doubt) != inherited),
            Parting::InDoubt(doubt) => Some(doubt),
            Parting::Applied { doubt, heard, .. } if !heard || entry.contested => Some(doubt),
            Parting::Applied { doubt, verified, .. } => {
                if verified {
                    self.verified.insert(write, doubt);
                }
                None
            }
        };
        self.in_doubt += usize::from(entry.doubt.is_some());
        if entry.holders == 0 && entry.doubt.is_none() {
            self.entries.remove(&write);
        }
    }
}
