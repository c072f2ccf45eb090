//! What goes wrong, and when.

use std::time::Duration;

use tokio::time::Instant;

const FULL_CYCLE: Duration = Duration::from_secs(24);

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Healthy,
    ShippingHangs,
    RatesDown,
}

impl Phase {
    pub fn describe(self) -> &'static str {
        match self {
            Phase::Healthy => "every provider is up",
            Phase::ShippingHangs => "shipping hangs",
            Phase::RatesDown => "rates answers 503",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Script {
    pub began: Instant,
    cycle: Duration,
}

impl Script {
    /// A short run goes through the same cycle faster.
    pub fn starting_now(length: Option<Duration>) -> Script {
        Script { began: Instant::now(), cycle: length.map_or(FULL_CYCLE, |length| length.min(FULL_CYCLE)) }
    }

    pub fn phase(&self) -> Phase {
        match (self.began.elapsed().as_secs_f64() / self.cycle.as_secs_f64()).fract() {
            0.125..0.625 => Phase::ShippingHangs,
            0.79..0.92 => Phase::RatesDown,
            _ => Phase::Healthy,
        }
    }
}
