//! Keeping an eye on a caller's connection without setting a timer for each request.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;

const JOINED: usize = 4 << 10;

/// When something began, in milliseconds from the connection's start, plus one. Zero is "not now".
#[derive(Default)]
struct Since(AtomicU64);

/// What the socket, the calls and the watchdog of one connection share.
pub struct Watch {
    opened: Instant,
    calls: AtomicUsize,
    served: AtomicUsize,
    /// From the start of a call until its response has been flushed.
    owes: AtomicBool,
    head: Since,
    stalled: Since,
    /// hyper tried to answer a request that it could not parse.
    muted: AtomicBool,
}

impl Watch {
    pub fn new() -> Arc<Watch> {
        let (calls, served, owes, head, stalled, muted) = Default::default();
        Arc::new(Watch { opened: Instant::now(), calls, served, owes, head, stalled, muted })
    }

    fn begin(&self, since: &Since) {
        if since.0.load(Relaxed) == 0 {
            since.0.store(self.opened.elapsed().as_millis() as u64 + 1, Relaxed);
        }
    }

    fn began(&self, since: &Since) -> Option<Instant> {
        since.0.load(Relaxed).checked_sub(1).map(|millis| self.opened + Duration::from_millis(millis))
    }

    /// When the first byte came of a request whose head is still incomplete.
    pub fn head_began(&self) -> Option<Instant> {
        self.began(&self.head)
    }

    /// Since when the caller has not been reading.
    pub fn stalled_since(&self) -> Option<Instant> {
        self.began(&self.stalled)
    }

    /// How many calls it has begun, or `None` while one is going on.
    pub fn idle_after(&self) -> Option<usize> {
        (self.calls.load(Relaxed) == 0).then(|| self.served.load(Relaxed))
    }

    pub fn muted(&self) -> bool {
        self.muted.load(Relaxed)
    }

    pub fn call(self: &Arc<Self>) -> Calling {
        self.calls.fetch_add(1, Relaxed);
        self.served.fetch_add(1, Relaxed);
        self.owes.store(true, Relaxed);
        self.head.0.store(0, Relaxed);
        Calling(self.clone())
    }
}

/// Lives as long as one call and its response's body.
pub struct Calling(Arc<Watch>);

impl Drop for Calling {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Relaxed);
    }
}

pub struct WatchedBody<B> {
    pub body: B,
    pub _calling: Calling,
}

impl<B: Body + Unpin> Body for WatchedBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pub struct WatchedSocket {
    pub stream: TcpStream,
    /// Bytes that were read to tell the protocol, and are read again.
    pub unread: Bytes,
    pub http1: bool,
    pub watch: Arc<Watch>,
}

impl WatchedSocket {
    fn between_calls(&self) -> bool {
        self.http1 && !self.watch.owes.load(Relaxed)
    }
}

impl AsyncRead for WatchedSocket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        if self.unread.is_empty() {
            ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        } else {
            let length = self.unread.len().min(buffer.remaining());
            buffer.put_slice(&self.unread.split_to(length));
        }
        // Some clients send a line break after a body; that starts no request.
        if self.between_calls() && !buffer.filled()[before..].trim_ascii_start().is_empty() {
            self.watch.begin(&self.watch.head);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for WatchedSocket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(mut self: Pin<&mut Self>, cx: &mut Context, slices: &[IoSlice]) -> Poll<io::Result<usize>> {
        // What hyper writes between calls is its bare 400 or 431. A problem document is sent in its place.
        if self.between_calls() {
            self.watch.muted.store(true, Relaxed);
            return Poll::Ready(Ok(slices.iter().map(|slice| slice.len()).sum()));
        }
        let stream = Pin::new(&mut self.stream);
        let written = match slices {
            // A short copy costs less than the system call for several slices.
            [head, body] if head.len() + body.len() <= JOINED => stream.poll_write(cx, &[&**head, &**body].concat()),
            _ => stream.poll_write_vectored(cx, slices),
        };
        if written.is_pending() {
            self.watch.begin(&self.watch.stalled)
        } else {
            self.watch.stalled.0.store(0, Relaxed)
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        if self.watch.calls.load(Relaxed) == 0 {
            self.watch.owes.store(false, Relaxed);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
