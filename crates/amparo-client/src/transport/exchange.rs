//! The one function that sends a request, and reads as much of the answer as is needed to judge it.

use std::borrow::Cow;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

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

fn within<W: Future>(timer: Pin<&mut Sleep>, mut work: Pin<&mut W>) -> impl Future<Output = Option<W::Output>> {
    // A provider that never lets `work` rest uses up the task's budget, and a plain timer would then never fire.
    let mut timer = tokio::task::coop::unconstrained(timer);
    poll_fn(move |cx| match work.as_mut().poll(cx) {
        Poll::Ready(done) => Poll::Ready(Some(done)),
        Poll::Pending => Pin::new(&mut timer).poll(cx).map(|()| None),
    })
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
    if answer_by <= span.now {
        return Err(connect_timeout());
    }
    let mut timer = pin!(sleep_until(clock::instant(answer_by)));
    let sent = AtomicBool::new(false);
    let sending = Span { deadline: answer_by, ..span };
    let response = within(timer.as_mut(), pin!(pool.send(outgoing, timeouts.connect, sending, &sent))).await;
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
    // `response` ends once the answer is judged.
    let read_by = if judged { span.deadline } else { answer_by };
    let mut joined = BytesMut::new();
    loop {
        let chunk = match next_chunk(&mut download, timer.as_mut(), read_by, timeouts.idle).await {
            Ok(Some(chunk)) => chunk,
            Ok(None) => break,
            Err(failure) => return Err(Failure { head: Some(Box::new((answer.status, answer.headers))), ..failure }),
        };
        if joined.is_empty() && download.remaining() == Some(0) {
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

/// The timer is only touched if there is a wait, which for most answers there is not.
async fn next_chunk(
    download: &mut Download,
    mut timer: Pin<&mut Sleep>,
    by: Moment,
    idle: Duration,
) -> Result<Option<Bytes>, Failure> {
    let mut chunk = pin!(download.chunk());
    if let Poll::Ready(chunk) = poll_fn(|cx| Poll::Ready(chunk.as_mut().poll(cx))).await {
        return chunk;
    }
    let now = clock::now();
    timer.as_mut().reset(clock::instant(by.min(now + idle)));
    let in_time = if now < by { within(timer, chunk).await } else { None };
    in_time.unwrap_or_else(|| Err(response_timeout("finish its answer")))
}

fn has_opening(answer: &Answer, so_far: &[u8], latest: &[u8]) -> bool {
    let worth_a_look = latest.contains(&b'\n')
        || latest.contains(&b'}')
        || answer.headers.contains_key(http::header::CONTENT_ENCODING);
    worth_a_look
        && content::decode_prefix(&answer.headers, so_far, MAX_OPENING)
            .is_none_or(|text| opening(answer.shape, &text).is_some())
}

/// The first event; or the first JSON object, however many lines it takes; or else the first line.
fn opening(shape: Shape, text: &str) -> Option<&str> {
    if shape == Shape::Events {
        return content::first_event(text);
    }
    let text = text.trim_start();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    match text.starts_with('{').then(|| values.next()).flatten() {
        Some(Ok(_)) => Some(&text[..values.byte_offset()]),
        Some(Err(error)) if error.is_eof() => None,
        _ => text.split_once('\n').map(|(line, _)| line),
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
