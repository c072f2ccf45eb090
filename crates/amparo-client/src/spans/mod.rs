//! Sending spans to an OTLP collector, in batches and off every call's path.

mod encode;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use amparo_core::Request;
use amparo_core::policy::Policy;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Method};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;

use crate::clock;
use crate::config::OtlpConfig;
use crate::transport::{Outgoing, Pool, Span, exchange};
pub(crate) use encode::Traced;

/// Calls that may wait for the collector. Past this their spans are dropped.
const QUEUE: usize = 8192;
const BATCH: usize = 512;
const EVERY: Duration = Duration::from_millis(250);

pub(crate) struct Exporter {
    pub config: OtlpConfig,
    pool: Arc<Pool>,
    waiting: Mutex<Vec<Traced>>,
    dropped: Counter,
    failing: AtomicBool,
    started: OnceLock<()>,
}

impl Exporter {
    pub fn new(config: OtlpConfig, dropped: Counter) -> Arc<Exporter> {
        let (pool, (waiting, failing, started)) = (Pool::new(config.endpoint.clone()), Default::default());
        Arc::new(Exporter { config, pool, waiting, dropped, failing, started })
    }

    pub fn push(self: &Arc<Self>, call: Traced) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.started.get_or_init(|| drop(runtime.spawn(run(Arc::downgrade(self)))));
        }
        let mut waiting = self.waiting.lock();
        if waiting.len() < QUEUE {
            waiting.push(call);
        } else {
            self.dropped.inc_by(call.spans());
        }
    }

    /// Sends what waits now. A batch that fails is not sent again, and takes the rest with it.
    pub async fn flush(&self) {
        let (calls, mut error) = (std::mem::take(&mut *self.waiting.lock()), None);
        for batch in calls.chunks(BATCH) {
            if error.is_none() {
                error = self.send(batch).await.err();
            }
            self.dropped.inc_by(error.as_ref().map_or(0, |_| batch.iter().map(Traced::spans).sum()));
        }
        if !calls.is_empty() && self.failing.swap(error.is_some(), Relaxed) != error.is_some() {
            match error {
                Some(error) => tracing::warn!(error, "the trace collector takes no spans; they are dropped"),
                None => tracing::info!("the trace collector takes spans again"),
            }
        }
    }

    async fn send(&self, batch: &[Traced]) -> Result<(), String> {
        let (body, mut headers) = (encode::request(&self.config.service, batch), self.config.headers.clone());
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        headers.insert(CONTENT_LENGTH, body.len().into());
        let request = Request { method: Method::POST, target: String::new(), headers, body: body.into() };
        let (now, policy) = (clock::now(), Policy::default());
        let (outgoing, span) = (
            Outgoing { request: &request, extra: [None, None], lease: None, carrier: None },
            Span { now, deadline: now + policy.timeouts.response },
        );
        match exchange(&self.pool, &outgoing, &policy, span, |_, _| false).await {
            Ok(answer) if answer.status.is_success() => Ok(()),
            Ok(answer) => Err(format!("it answered {}", answer.status)),
            Err(failure) => Err(failure.detail),
        }
    }
}

async fn run(exporter: Weak<Exporter>) {
    // It is held over each pause, so the last spans go out after a reload has replaced it.
    while let Some(exporter) = exporter.upgrade() {
        tokio::time::sleep(EVERY).await;
        exporter.flush().await;
    }
}
