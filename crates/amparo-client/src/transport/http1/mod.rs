//! An HTTP/1.1 connection to a provider.
//!
//! It uses httparse without hyper, whose client keeps a channel and two buffers for each connection and costs a sixth of
//! a call's time. This one holds no buffer while it waits.

mod framing;
mod head;
mod request;
#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use amparo_core::Moment;
use amparo_core::table::Transport;
use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, Response};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::coop;
use tokio_util::io::poll_read_buf;

use super::connect::Io;
use super::failure::SendError;
use super::fence::Fence;
use super::{Endpoint, Failure, Outgoing};
use framing::Framing;
use head::Parser;

/// Small, so that endless interim answers use up a task's turn quickly.
const HEAD_READ: usize = 4 << 10;
const BODY_READ: usize = 64 << 10;

/// It has no task of its own: the call that uses it drives it. So dropping it closes the socket
/// there and then, before the call's slot is handed on, and nothing can be written after a deadline.
pub(super) struct Connection {
    io: Box<dyn Io>,
    /// What is left of the request's head and body, until they are flushed.
    unsent: Option<[Bytes; 2]>,
    unread: BytesMut,
    framing: Framing,
    /// The provider will take another request.
    lasts: bool,
    /// A write has met a reset, after which reading ends as if all were well.
    reset: bool,
    pub fence: Fence,
    retires: Moment,
    max_idle: Duration,
    idle_until: Moment,
    /// Whether it has carried a request before.
    used: bool,
}

fn lost(error: io::Error) -> Failure {
    Failure::of(Transport::ConnectionLost, &error)
}

fn cut() -> Failure {
    Failure::new(Transport::ConnectionLost, "the provider closed the connection before its answer was complete")
}

impl Connection {
    pub fn new(io: Box<dyn Io>, fence: Fence, endpoint: &Endpoint, now: Moment) -> Box<Connection> {
        Box::new(Connection {
            io,
            unsent: None,
            unread: BytesMut::new(),
            framing: Framing::Length(0),
            lasts: true,
            reset: false,
            fence,
            retires: now + endpoint.max_age,
            max_idle: endpoint.max_idle,
            idle_until: now,
            used: false,
        })
    }

    /// Notes that its answer has been read, and says whether it can take another request.
    pub fn rest(&mut self, now: Moment) -> bool {
        self.idle_until = self.retires.min(now + self.max_idle);
        self.lasts && !self.reset && self.unsent.is_none() && std::mem::take(&mut self.unread).is_empty()
    }

    /// Whether an idle connection can take a request. This is where a close by the provider is noticed.
    pub fn is_usable(&mut self, now: Moment) -> bool {
        now < self.idle_until && self.listen().is_pending()
    }

    /// Anything that a provider does unasked ends the connection.
    fn listen(&mut self) -> Poll<io::Result<()>> {
        let read = poll_fn(|cx| Pin::new(&mut self.io).poll_read(cx, &mut ReadBuf::new(&mut [0])));
        // A task that has used up its turn would otherwise find every socket quiet.
        pin!(coop::unconstrained(read)).poll(&mut Context::from_waker(Waker::noop()))
    }

    /// Gives the head of the final answer. Once a byte may have been written, no error says that it was not.
    pub async fn send(&mut self, outgoing: &Outgoing<'_>, endpoint: &Endpoint) -> Result<Response<()>, SendError> {
        if !self.used
            && let Poll::Ready(heard) = self.listen()
        {
            let refusal = heard.err().map(lost).filter(|failure| failure.kind == Transport::TlsCertificate);
            return Err(refusal.map_or(SendError::Ended, SendError::Failed));
        }
        let request = outgoing.request;
        self.unsent = Some([request::head_of(outgoing, endpoint).map_err(SendError::Failed)?, request.body.clone()]);
        let mut parser = Parser::new(&request.method);
        poll_fn(|cx| self.poll_head(&mut parser, cx)).await.map_err(SendError::Failed)
    }

    fn poll_head(&mut self, parser: &mut Parser, cx: &mut Context) -> Poll<Result<Response<()>, Failure>> {
        loop {
            if ready!(self.poll_more(HEAD_READ, cx)).map_err(lost)? == 0 {
                return Poll::Ready(Err(cut()));
            }
            if let Some(head) = parser.take(&mut self.unread)? {
                (self.framing, self.lasts) = (head.framing, head.lasts);
                if !std::mem::replace(&mut self.used, true) {
                    self.heed_keep_alive(head.response.headers());
                }
                return Poll::Ready(Ok(head.response));
            }
        }
    }

    /// A write sent as the provider closes the connection ends in doubt, so we leave well before it says it will.
    fn heed_keep_alive(&mut self, headers: &HeaderMap) {
        let parameters = headers.get("keep-alive").and_then(|value| value.to_str().ok()).unwrap_or("");
        if let Some(seconds) =
            parameters.split(',').find_map(|pair| pair.trim().strip_prefix("timeout=")?.parse::<u32>().ok())
        {
            self.max_idle = self.max_idle.min(Duration::from_secs(seconds.into()) * 3 / 4);
        }
    }

    pub fn remaining(&self) -> Option<u64> {
        self.framing.remaining()
    }

    pub fn poll_chunk(&mut self, cx: &mut Context) -> Poll<Result<Option<Bytes>, Failure>> {
        while self.remaining() != Some(0) {
            // One read may hold thousands of tiny chunks, and other calls must get their turn.
            let turn = ready!(coop::poll_proceed(cx));
            let data = self.framing.take(&mut self.unread)?;
            if data.is_some() || self.remaining() == Some(0) {
                turn.made_progress();
                return Poll::Ready(Ok(data));
            }
            drop(turn);
            let room = self.remaining().map_or(BODY_READ, |left| left.min(BODY_READ as u64) as usize);
            if ready!(self.poll_more(room, cx)).map_err(lost)? == 0 {
                let whole = self.framing == Framing::UntilClose && !self.reset;
                return Poll::Ready(if whole { Ok(None) } else { Err(cut()) });
            }
        }
        Poll::Ready(Ok(None))
    }

    /// Reads more, and says how much. The request goes on meanwhile, as its answer may begin early.
    fn poll_more(&mut self, room: usize, cx: &mut Context) -> Poll<io::Result<usize>> {
        match self.poll_send(cx) {
            // A provider may refuse a long upload at its head and close (RFC 9112 section 9.5). Reading will tell.
            Poll::Ready(Err(error)) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
                (self.unsent, self.reset) = (None, true);
            }
            Poll::Ready(Err(error)) => return Poll::Ready(Err(error)),
            _ => {}
        }
        self.unread.reserve(room);
        let read = poll_read_buf(Pin::new(&mut self.io), cx, &mut self.unread);
        if self.unread.is_empty() {
            self.unread = BytesMut::new();
        }
        read
    }

    fn poll_send(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        let Some([head, body]) = &mut self.unsent else { return Poll::Ready(Ok(())) };
        while !head.is_empty() || !body.is_empty() {
            let slices = [IoSlice::new(head), IoSlice::new(body)];
            let slices = &slices[usize::from(head.is_empty())..=usize::from(!body.is_empty())];
            match ready!(Pin::new(&mut self.io).poll_write_vectored(cx, slices))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                written => Buf::chain(&mut *head, &mut *body).advance(written),
            }
        }
        ready!(Pin::new(&mut self.io).poll_flush(cx))?;
        self.unsent = None;
        Poll::Ready(Ok(()))
    }
}
