//! The log, on standard error.

use std::io::IsTerminal;

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

use crate::cli::LogFormat;

/// Lines that may wait for a slow reader. Beyond that they are dropped, as a log must not hold up a call.
const BACKLOG: usize = 8192;

/// Dropping the guard writes what is still waiting.
pub fn start(format: LogFormat) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(BACKLOG).finish(std::io::stderr());
    let log = tracing_subscriber::fmt().with_writer(writer).with_target(false).with_max_level(tracing::Level::INFO);
    match format {
        LogFormat::Text => {
            log.with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).init()
        }
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
    guard
}
