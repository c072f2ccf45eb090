//! An HTTP/1.1 connection to a provider.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use amparo_core::Moment;
use amparo_core::table::Transport;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body::Body;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use super::connect::Io;
use super::failure::SendError;
use super::fence::Fence;
use super::socket::Socket;
use super::{Endpoint, Failure, MAX_HEAD};

type Driver = http1::Connection<TokioIo<Socket>, Full<Bytes>>;

/// It has no task of its own: the call that uses it drives it. So dropping it closes the socket
/// there and then, before the call's slot is handed on, and nothing can be written after a deadline.
pub(super) struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    driver: Option<Driver>,
    pub fence: Fence,
    retires: Moment,
    max_idle: Duration,
    idle_until: Moment,
    /// Whether it has carried a request before.
    pub used: bool,
}

impl Connection {
    pub async fn handshake(
        io: Box<dyn Io>,
        fence: Fence,
        endpoint: &Endpoint,
        now: Moment,
    ) -> Result<Box<Connection>, Failure> {
        let handshake = http1::Builder::new().max_header_size(MAX_HEAD).handshake(TokioIo::new(Socket::new(io))).await;
        let (sender, driver) = handshake.map_err(|error| Failure::of(Transport::ConnectFailure, &error))?;
        let (retires, max_idle) = (now + endpoint.max_age, endpoint.max_idle);
        Ok(Box::new(Connection {
            sender,
            driver: Some(driver),
            fence,
            retires,
            max_idle,
            idle_until: now,
            used: false,
        }))
    }

    fn drive(&mut self, cx: &mut Context) {
        if self.driver.as_mut().is_some_and(|driver| Pin::new(driver).poll(cx).is_ready()) {
            self.driver = None;
        }
    }

    /// Notes that it has no request now.
    pub fn rest(&mut self, now: Moment) {
        self.idle_until = self.retires.min(now + self.max_idle);
    }

    /// Whether an idle connection can take a request. This is where a close by the provider is noticed.
    pub fn is_usable(&mut self, now: Moment) -> bool {
        self.drive(&mut Context::from_waker(Waker::noop()));
        now < self.idle_until && self.sender.is_ready()
    }

    pub async fn send(&mut self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, SendError> {
        let mut answer = pin!(self.sender.try_send_request(request));
        let result = poll_fn(|cx| {
            self.drive(cx);
            answer.as_mut().poll(cx)
        });
        match result.await {
            Ok(response) => {
                if !std::mem::replace(&mut self.used, true) {
                    self.heed_keep_alive(response.headers());
                }
                Ok(response)
            }
            // Only a request that comes back is unsent. Any other error may follow a complete write.
            Err(error) if error.message().is_some() => match Failure::of(Transport::NotProcessed, error.error()) {
                failure if failure.kind == Transport::TlsCertificate => Err(SendError::Failed(failure)),
                _ => Err(SendError::Ended),
            },
            Err(error) if error.error().is_parse() => {
                let detail =
                    format!("what came back is not HTTP/1.1, or its head is past the limits ({})", error.error());
                Err(SendError::Failed(Failure::new(Transport::InvalidResponse, detail)))
            }
            Err(error) => Err(SendError::Failed(Failure::of(Transport::ConnectionLost, error.error()))),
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

    pub fn poll_chunk(&mut self, body: &mut Incoming, cx: &mut Context) -> Poll<Result<Option<Bytes>, Failure>> {
        let mut driven = false;
        loop {
            match Pin::new(&mut *body).poll_frame(cx) {
                Poll::Ready(Some(Ok(frame))) => match frame.into_data() {
                    Ok(data) => return Poll::Ready(Ok(Some(data))),
                    Err(_trailers) => {}
                },
                Poll::Ready(Some(Err(error))) => {
                    return Poll::Ready(Err(Failure::of(Transport::ConnectionLost, &error)));
                }
                Poll::Ready(None) => return Poll::Ready(Ok(None)),
                Poll::Pending if std::mem::replace(&mut driven, true) => return Poll::Pending,
                Poll::Pending => self.drive(cx),
            }
        }
    }
}
