//! A point in time that can be stored.

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Microseconds since the Unix epoch. Arithmetic saturates, so no provider's hint can overflow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(u64);

impl Moment {
    pub const EPOCH: Moment = Moment(0);

    /// The time from `earlier` to `self`, or zero if `earlier` is later.
    pub fn since(self, earlier: Moment) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn micros(self) -> u64 {
        self.0
    }
}

impl Add<Duration> for Moment {
    type Output = Moment;

    /// Rounds up: a wait is never shorter than what was asked.
    fn add(self, wait: Duration) -> Moment {
        let whole = wait.as_secs().saturating_mul(1_000_000);
        let part = u64::from(wait.subsec_nanos().div_ceil(1000));
        Moment(self.0.saturating_add(whole).saturating_add(part))
    }
}
