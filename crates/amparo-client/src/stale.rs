//! The last good answer to each request, for the `stale` fallback.

use std::time::Duration;

use amparo_core::{Fingerprint, Moment};
use bytes::Bytes;
use http::header::{AGE, CACHE_CONTROL, SET_COOKIE, VARY};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use lru::LruCache;
use parking_lot::Mutex;

use crate::headers::CACHE_STATUS;
use crate::transport::Answer;

/// What an entry and each of its headers cost beyond their bytes.
const ENTRY_OVERHEAD: usize = 320;
const HEADER_OVERHEAD: usize = 160;

struct Copy {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
    stored: Moment,
    /// The values of the request headers that the answer's Vary names.
    variant: Fingerprint,
    size: usize,
}

struct Shelf {
    copies: LruCache<Fingerprint, Copy>,
    size: usize,
    capacity: usize,
}

/// Bounded in bytes; the copy that was used longest ago goes first.
pub(crate) struct StaleCache(Mutex<Shelf>);

fn members<'a>(headers: &'a HeaderMap, name: &http::HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(','))
        .map(str::trim)
}

fn directs(headers: &HeaderMap, directives: &[&str]) -> bool {
    let name = |member: &str| member.split('=').next().unwrap_or("").trim().to_ascii_lowercase();
    members(headers, &CACHE_CONTROL).any(|member| directives.contains(&name(member).as_str()))
}

/// The key already holds most request headers, but Vary may name one that it leaves out.
fn variant(answer: &HeaderMap, request: &HeaderMap) -> Fingerprint {
    let values = members(answer, &VARY)
        .flat_map(|name| request.get_all(name).into_iter().map(HeaderValue::as_bytes).chain([&b"\n"[..]]));
    Fingerprint::of(values)
}

impl Shelf {
    fn remove(&mut self, key: &Fingerprint) {
        self.size -= self.copies.pop(key).map_or(0, |copy| copy.size);
    }

    fn shrink(&mut self) {
        while self.size > self.capacity
            && let Some((_, copy)) = self.copies.pop_lru()
        {
            self.size -= copy.size;
        }
    }
}

impl StaleCache {
    pub fn new() -> StaleCache {
        StaleCache(Mutex::new(Shelf { copies: LruCache::unbounded(), size: 0, capacity: 0 }))
    }

    pub fn resize(&self, capacity: usize) {
        let mut shelf = self.0.lock();
        shelf.capacity = capacity;
        shelf.shrink();
    }

    /// Takes note of an `ok` answer. If it forbids a copy, the older one goes too.
    pub fn keep(&self, key: Fingerprint, request: &HeaderMap, answer: &Answer, force: bool, now: Moment) {
        let forbidden = directs(&answer.headers, &["no-store", "no-cache", "must-revalidate", "proxy-revalidate"])
            || directs(request, &["no-store"]);
        if (forbidden && !force) || members(&answer.headers, &VARY).any(|name| name == "*") {
            return self.0.lock().remove(&key);
        }
        // Neither is known to be better than what we have: the one may yet be cut, the other may lead to a maintenance page.
        if answer.rest.is_some() || answer.status.is_redirection() {
            return;
        }
        // Copied, because the originals are slices that would keep a whole read buffer alive.
        let own = |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
        let headers: HeaderMap = answer
            .headers
            .iter()
            .filter(|(name, _)| *name != SET_COOKIE)
            .map(|(name, value)| (name.clone(), own(value)))
            .collect();
        let size = ENTRY_OVERHEAD
            + answer.body.len()
            + headers.values().map(|value| HEADER_OVERHEAD + value.len()).sum::<usize>();
        let variant = variant(&headers, request);
        let copy = Copy {
            status: answer.status,
            headers,
            body: Bytes::copy_from_slice(&answer.body),
            stored: now,
            variant,
            size,
        };
        let mut shelf = self.0.lock();
        shelf.remove(&key);
        if size <= shelf.capacity {
            shelf.size += size;
            shelf.copies.put(key, copy);
            shelf.shrink();
        }
    }

    pub fn find(
        &self,
        key: &Fingerprint,
        request: &HeaderMap,
        max_age: Duration,
        force: bool,
        now: Moment,
    ) -> Option<Response<Bytes>> {
        if !force && directs(request, &["no-cache", "no-store"]) {
            return None;
        }
        let mut shelf = self.0.lock();
        let copy = shelf.copies.get(key).filter(|copy| copy.variant == variant(&copy.headers, request))?;
        // RFC 9111 section 4.2.3: time spent in caches before this one counts too.
        let earlier: u32 = copy.headers.get(AGE).and_then(|age| age.to_str().ok()?.parse().ok()).unwrap_or(0);
        let age = Some(now.since(copy.stored) + Duration::from_secs(earlier.into())).filter(|age| *age <= max_age)?;
        let mut response = Response::new(copy.body.clone());
        *response.status_mut() = copy.status;
        *response.headers_mut() = copy.headers.clone();
        response.headers_mut().insert(AGE, age.as_secs().into());
        response.headers_mut().append(CACHE_STATUS, HeaderValue::from_static("amparo; hit; detail=stale-if-error"));
        Some(response)
    }
}
