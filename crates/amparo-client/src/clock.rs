//! The clock that the core does not have.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use amparo_core::Moment;

/// The wall clock is read once. From then on time is monotonic, so setting the clock moves no deadline.
static START: LazyLock<(Instant, Moment)> = LazyLock::new(|| {
    (Instant::now(), Moment::EPOCH + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
});

pub fn now() -> Moment {
    START.1 + START.0.elapsed()
}

pub fn instant(moment: Moment) -> tokio::time::Instant {
    (START.0 + moment.since(START.1)).into()
}
