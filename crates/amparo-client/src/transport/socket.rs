//! The socket of an HTTP/1.1 connection, made safe against a provider that stops reading or never stops writing.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::connect::Io;

/// hyper skips interim answers for as long as they keep coming. After this many bytes it is made to give
/// other calls, and its own deadline, a turn.
const LONGEST_STREAK: usize = 256 << 10;

/// A provider may refuse a long upload at its head and close (RFC 9112 section 9.5). hyper would report
/// the failed write and never read the refusal, so such writes pass as done, and reading tells what happened.
pub(super) struct Socket {
    io: Box<dyn Io>,
    /// Bytes read since it last had to wait.
    streak: usize,
}

impl Socket {
    pub fn new(io: Box<dyn Io>) -> Socket {
        Socket { io, streak: 0 }
    }
}

fn tolerate<T>(result: Poll<io::Result<T>>, instead: impl FnOnce() -> T) -> Poll<io::Result<T>> {
    match result {
        Poll::Ready(Err(error)) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
            Poll::Ready(Ok(instead()))
        }
        other => other,
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.streak > LONGEST_STREAK {
            self.streak = 0;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.io).poll_read(cx, buffer);
        self.streak = if read.is_ready() { self.streak + buffer.filled().len() - before } else { 0 };
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(mut self: Pin<&mut Self>, cx: &mut Context, slices: &[IoSlice]) -> Poll<io::Result<usize>> {
        tolerate(Pin::new(&mut self.io).poll_write_vectored(cx, slices), || {
            slices.iter().map(|slice| slice.len()).sum()
        })
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        tolerate(Pin::new(&mut self.io).poll_flush(cx), || ())
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
