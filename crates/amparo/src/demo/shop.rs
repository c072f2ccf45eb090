//! A shop with a fixed pool of workers, and its visitors. Both shops run this code; only the base URL differs.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::script::{Script, key};

pub const WORKERS: usize = 16;
/// A visitor leaves after this long.
pub const PATIENCE: Duration = Duration::from_millis(1500);
/// The span of the figures shown as "now".
pub const RECENT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Page {
    Catalogue,
    Shipping,
    Rates,
    Payment,
    Sale,
}

impl Page {
    pub const ALL: [Page; 5] = [Page::Catalogue, Page::Shipping, Page::Rates, Page::Payment, Page::Sale];

    pub fn name(self) -> &'static str {
        ["catalogue", "shipping", "rates", "payment", "sale"][self as usize]
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub served: u64,
    /// Of those served, with a stale or static answer.
    pub by_fallback: u64,
    pub lost: u64,
    pub slowest_ms: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Served,
    ServedByFallback,
    Lost,
}

impl Tally {
    fn add(&mut self, visit: Visit, took: Duration) {
        self.served += u64::from(visit != Visit::Lost);
        self.by_fallback += u64::from(visit == Visit::ServedByFallback);
        self.lost += u64::from(visit == Visit::Lost);
        self.slowest_ms = self.slowest_ms.max(took.as_millis() as u64);
    }
}

#[derive(Default)]
struct Books {
    totals: [Tally; 5],
    recent: VecDeque<(Instant, Page, Visit, Duration)>,
}

pub struct Shop {
    base_url: String,
    script: Script,
    http: Client<HttpConnector, Full<Bytes>>,
    workers: Arc<Semaphore>,
    books: Mutex<Books>,
}

impl Shop {
    pub fn open(base_url: String, script: Script) -> Arc<Shop> {
        let http = Client::builder(TokioExecutor::new()).build_http();
        Arc::new(Shop { base_url, script, http, workers: Arc::new(Semaphore::new(WORKERS)), books: Mutex::default() })
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn busy_workers(&self) -> usize {
        WORKERS - self.workers.available_permits()
    }

    pub fn total(&self, page: Page) -> Tally {
        self.books().totals[page as usize]
    }

    pub fn recent(&self, page: Page) -> Tally {
        let mut tally = Tally::default();
        for (_, _, visit, took) in
            self.books().recent.iter().filter(|(ended, own, ..)| *own == page && ended.elapsed() < RECENT)
        {
            tally.add(*visit, *took);
        }
        tally
    }

    /// The worker stays on a page until the provider answers, whether or not its visitor is still there.
    pub async fn visit(self: Arc<Self>, page: Page, number: u64) {
        let arrived = Instant::now();
        let mut visit = Visit::Lost;
        if let Ok(Ok(worker)) = timeout(PATIENCE, self.workers.clone().acquire_owned()).await {
            let shop = self.clone();
            let rendering = tokio::spawn(async move { (shop.render(page, number).await, worker).0 });
            visit = timeout_at(arrived + PATIENCE, rendering).await.ok().and_then(Result::ok).unwrap_or(Visit::Lost);
        }
        let mut books = self.books();
        books.totals[page as usize].add(visit, arrived.elapsed());
        while books.recent.pop_front_if(|(ended, ..)| ended.elapsed() > RECENT).is_some() {}
        books.recent.push_back((Instant::now(), page, visit, arrived.elapsed()));
    }

    async fn render(&self, page: Page, number: u64) -> Visit {
        // Like much real code, it tries a payment again when the connection breaks.
        for _ in 0..if page == Page::Payment { 2 } else { 1 } {
            if let Ok(visit) = self.ask(page, number).await {
                return visit;
            }
        }
        Visit::Lost
    }

    async fn ask(&self, page: Page, number: u64) -> Result<Visit, Box<dyn std::error::Error + Send + Sync>> {
        let url = |path| format!("{}{path}", self.base_url);
        let request = match page {
            Page::Catalogue => Request::get(url("/catalogue/products")).body(Full::default()),
            Page::Shipping => Request::get(url("/shipping/price?zip=1425")).body(Full::default()),
            Page::Rates => Request::get(url("/rates/usd")).body(Full::default()),
            Page::Payment => {
                Request::post(url("/payments/charges")).body(format!(r#"{{"order": "order-{number}"}}"#).into())
            }
            Page::Sale => Request::post(url("/erp/sales"))
                .header("x-api-key", key(self.script.known_key()))
                .body(format!(r#"{{"sale": {number}}}"#).into()),
        };
        let (head, body) = self.http.request(request?).await?.into_parts();
        body.collect().await?;
        Ok(match head.headers.get("amparo-outcome") {
            _ if !head.status.is_success() => Visit::Lost,
            Some(outcome) if outcome != "ok" && outcome != "deferred" => Visit::ServedByFallback,
            _ => Visit::Served,
        })
    }
}
