//! The one function that sends a request, and reads as much of the answer as is needed to judge it.

use std::borrow::Cow;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use amparo_core::Moment;
use amparo_core::content::{self, Document};
use amparo_core::policy::Policy;
use amparo_core::table::Transport;
use bytes::{Bytes, BytesMut};
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, StatusCode};
use tokio::time::{Sleep, sleep_until};

use super::pool::connect_timeout;
use super::{Download, Failure, Outgoing, Pool};
use crate::{clock, headers};

/// An opening event that is longer than this is not waited for.
const MAX_OPENING: usize = 64 << 10;

/// A provider's answer, with its end-to-end headers.
pub(crate) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The whole body, or the start of it if there is a `rest`.
    pub body: Bytes,
    pub rest: Option<Download>,
    pub shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// One body with an end, which must come within `total`.
    Whole,
    /// Server-sent events.
    Events,
    /// A success on a route with `stream = true`.
    Stream,
}

impl Shape {
    pub fn of(status: StatusCode, headers: &HeaderMap, policy: &Policy) -> Shape {
        match status.is_success() {
            true if content::is_event_stream(headers) => Shape::Events,
            true if policy.stream => Shape::Stream,
            _ => Shape::Whole,
        }
    }
}

/// When an exchange began, and the deadline of its call.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub now: Moment,
    pub deadline: Moment,
}

async fn within<T>(timer: Pin<&mut Sleep>, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        done = work => Some(done),
        () = timer => None,
    }
}

fn response_timeout(what: &str) -> Failure {
    Failure::new(Transport::ResponseTimeout, format!("the provider did not {what} in time"))
}

/// `judged` says whether the status and headers are enough to know that the answer is `ok`.
pub(crate) async fn exchange(
    pool: &Arc<Pool>,
    outgoing: &Outgoing<'_>,
    policy: &Policy,
    span: Span,
    judged: impl FnOnce(StatusCode, &HeaderMap) -> bool,
) -> Result<Answer, Failure> {
    let (timeouts, limit) = (&policy.timeouts, policy.limits.inspect);
    let answer_by = span.deadline.min(span.now + timeouts.response);
    let mut timer = pin!(sleep_until(clock::instant(answer_by)));
    let sent = AtomicBool::new(false);
    let response = within(timer.as_mut(), pool.send(outgoing, timeouts.connect, span.now, &sent)).await;
    let timed_out = || if sent.load(Relaxed) { response_timeout("answer") } else { connect_timeout() };
    let (mut head, mut download) = response.ok_or_else(timed_out)??.into_parts();
    if head.status.is_informational() {
        return Err(Failure::new(Transport::InvalidResponse, "the provider switched protocols unasked"));
    }
    if download.remaining().is_none() && head.headers.contains_key(http::header::TRANSFER_ENCODING) {
        // RFC 9112 section 6.3: the coding overrides a length, which must then not be passed on.
        head.headers.remove(CONTENT_LENGTH);
    }
    headers::pass_on(&mut head.headers, head.version);

    let shape = Shape::of(head.status, &head.headers, policy);
    let judged = judged(head.status, &head.headers);
    let length = download.remaining().or_else(|| head.headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok());
    let too_long = shape != Shape::Events && length.is_some_and(|length| length > limit as u64);
    let mut answer = Answer { status: head.status, headers: head.headers, body: Bytes::new(), rest: None, shape };
    if length != Some(0) && (too_long || (judged && shape != Shape::Whole)) {
        answer.rest = Some(download);
        return Ok(answer);
    }

    // A body that fits is read before the caller gets any of it, so that a cut can still be mended.
    let opening_only = shape == Shape::Events || (shape == Shape::Stream && length.is_none());
    let (mut joined, mut heard) = (BytesMut::new(), span.now);
    loop {
        let chunk = match within(timer.as_mut(), download.chunk()).await {
            Some(chunk) => chunk?,
            None => {
                // `response` ends once the answer is judged; from then on `total` and `idle` hold.
                let until = span.deadline.min(heard + timeouts.idle);
                if !judged || clock::now() >= until {
                    return Err(response_timeout("finish its answer"));
                }
                timer.as_mut().reset(clock::instant(until));
                continue;
            }
        };
        let Some(chunk) = chunk else { break };
        if download.remaining() != Some(0) {
            heard = clock::now();
            let until = if judged { span.deadline } else { answer_by }.min(heard + timeouts.idle);
            timer.as_mut().reset(clock::instant(until));
        } else if joined.is_empty() {
            answer.body = chunk;
            continue;
        }
        joined.extend_from_slice(&chunk);
        if joined.len() > limit
            || (opening_only && (joined.len() > MAX_OPENING || has_opening(&answer, &joined, &chunk)))
        {
            answer.rest = Some(download);
            break;
        }
    }
    if !joined.is_empty() {
        answer.body = joined.freeze();
    }
    Ok(answer)
}

fn has_opening(answer: &Answer, so_far: &[u8], latest: &[u8]) -> bool {
    let worth_a_look = latest.contains(&b'\n') || answer.headers.contains_key(http::header::CONTENT_ENCODING);
    worth_a_look
        && content::decode_prefix(&answer.headers, so_far, MAX_OPENING)
            .is_none_or(|text| opening(answer.shape, &text).is_some())
}

/// The first event, or the first line.
fn opening(shape: Shape, text: &str) -> Option<&str> {
    if shape == Shape::Events {
        content::first_event(text)
    } else {
        text.trim_start().split_once('\n').map(|(line, _)| line)
    }
}

impl Answer {
    /// The text that rows see: the whole body, or the opening of a stream. `None` if it cannot be read within `limit`.
    pub fn text(&self, limit: usize) -> Option<Cow<'_, str>> {
        match (self.shape, &self.rest) {
            (Shape::Whole | Shape::Stream, None) => content::decode(&self.headers, &self.body, limit),
            (Shape::Whole, Some(_)) => None,
            _ => {
                Some(opening(self.shape, &content::decode_prefix(&self.headers, &self.body, limit)?)?.to_owned().into())
            }
        }
    }

    pub fn document<'t>(&self, text: &'t str) -> Document<'t> {
        if self.shape == Shape::Events { Document::of_event(text) } else { Document::new(text) }
    }

    /// Puts text of Amparo's making in place of the body.
    pub fn rewrite(&mut self, body: String) {
        headers::forget_representation(&mut self.headers);
        (self.body, self.rest) = (body.into(), None);
    }
}
