//! The breaker. It has no timer: it changes state when it is asked or told something.

use super::window::Window;
use crate::{Moment, policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BreakerState {
    Closed,
    Open,
    HalfOpen,
}

impl BreakerState {
    pub fn name(self) -> &'static str {
        match self {
            BreakerState::Closed => "closed",
            BreakerState::Open => "open",
            BreakerState::HalfOpen => "half-open",
        }
    }
}

/// Leave to send one attempt. It counts only in the period that issued it, so a slow attempt from
/// before the breaker opened can neither close it nor keep it open.
#[derive(Debug)]
pub(crate) struct Pass {
    period: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Breaker {
    window: Window,
    /// Set while open; half-open once it has passed.
    open_until: Option<Moment>,
    /// Attempts that are trying the provider while half-open.
    trying: u32,
    period: u64,
    pub opens: u64,
    pub closings: u64,
}

impl Breaker {
    pub fn state(&self, now: Moment) -> BreakerState {
        match self.open_until {
            None => BreakerState::Closed,
            Some(until) if now < until => BreakerState::Open,
            Some(_) => BreakerState::HalfOpen,
        }
    }

    pub fn open_until(&self) -> Option<Moment> {
        self.open_until
    }

    /// `Err` holds the earliest moment at which an attempt may pass.
    pub fn check(&self, policy: &policy::Breaker, now: Moment) -> Result<(), Moment> {
        match self.open_until {
            Some(until) if policy.enabled && (now < until || self.trying >= policy.probes) => Err(until.max(now)),
            _ => Ok(()),
        }
    }

    /// How many attempts may pass now, or when the next one may.
    pub fn turns(&self, policy: &policy::Breaker, now: Moment) -> Result<u32, Moment> {
        let half_open = policy.enabled && self.open_until.is_some();
        self.check(policy, now).map(|()| if half_open { policy.probes - self.trying } else { u32::MAX })
    }

    /// Call only after [`check`](Self::check), and give the pass back through [`record`](Self::record).
    pub fn pass(&mut self, policy: &policy::Breaker) -> Option<Pass> {
        if !policy.enabled {
            // A reload may have switched it off while it was open.
            if self.open_until.is_some() {
                self.begin_period(None);
            }
            return None;
        }
        self.trying += u32::from(self.open_until.is_some());
        Some(Pass { period: self.period })
    }

    /// `failed` is `None` for an attempt that says nothing about the provider's health.
    pub fn record(&mut self, pass: Pass, failed: Option<bool>, policy: &policy::Breaker, now: Moment) {
        if pass.period != self.period {
            return;
        }
        let open = match (self.open_until, failed) {
            (None, None) => return,
            (Some(_), None) => return self.trying -= 1,
            (Some(_), Some(false)) => return self.begin_period(None),
            (Some(_), Some(true)) => true,
            (None, Some(failed)) => {
                let counts = self.window.add(failed, policy.window, now);
                let all = counts.plain + counts.marked;
                all >= u64::from(policy.min_calls) && counts.marked as f64 / all as f64 >= policy.failure_rate
            }
        };
        if open {
            self.opens += 1;
            self.begin_period(Some(now + policy.open_for));
        }
    }

    fn begin_period(&mut self, open_until: Option<Moment>) {
        let closings = self.closings + u64::from(open_until.is_none());
        *self = Breaker { open_until, period: self.period + 1, opens: self.opens, closings, ..Breaker::default() };
    }
}
