//! One endpoint's connections.

use std::future::poll_fn;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::time::Duration;

use amparo_core::table::Transport;
use amparo_core::{Moment, Request};
use bytes::Bytes;
use http::header::HOST;
use http::{HeaderMap, HeaderName, HeaderValue, Response, Uri};
use http_body::Body;
use parking_lot::Mutex;

use super::carrier::{self, CarriedBody, Carrier};
use super::connect::Connector;
use super::failure::SendError;
use super::fence::Fence;
use super::{Endpoint, Failure, Protocol, Span, http1, http2};
use crate::clock;
use crate::queue::Lease;

const SWEEP_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct Pool {
    pub endpoint: Endpoint,
    connector: Connector,
    /// Idle, the most recently used last.
    #[expect(clippy::vec_box, reason = "a connection is large, and moves in and out on every call")]
    http1: Mutex<Vec<Box<http1::Connection>>>,
    http2: Mutex<Vec<Arc<http2::Connection>>>,
    expects_http2: AtomicBool,
    /// Held while opening a connection that all could share.
    opening: tokio::sync::Mutex<()>,
    sweeper: Once,
}

enum Channel {
    Http1(Box<http1::Connection>),
    Http2(http2::Stream),
}

/// A request, with the headers that differ from one attempt to the next.
pub(crate) struct Outgoing<'a> {
    pub request: &'a Request,
    pub extra: [Option<(HeaderName, HeaderValue)>; 2],
    /// The request must not leave once this has run out.
    pub lease: Option<&'a Lease>,
    pub carrier: Option<&'a dyn Carrier>,
}

/// The body of an answer. Dropping it before its end closes its connection or stream.
pub(crate) struct Download(Source);

enum Source {
    Http1(Box<http1::Connection>, Arc<Pool>),
    Http2 { body: h2::RecvStream, _stream: http2::Stream },
    Carried(CarriedBody),
    Ended,
}

impl Pool {
    pub fn new(endpoint: Endpoint) -> Arc<Pool> {
        let expects_http2 =
            endpoint.protocol == Protocol::Http2 || (endpoint.protocol == Protocol::Auto && endpoint.tls.is_some());
        Arc::new(Pool {
            endpoint,
            connector: Connector::default(),
            http1: Mutex::default(),
            http2: Mutex::default(),
            expects_http2: expects_http2.into(),
            opening: Default::default(),
            sweeper: Once::new(),
        })
    }

    /// Sends a request once. `sent` says at every moment whether the provider may have it, for a caller that gives up.
    ///
    /// Moving on from a connection that had ended is not a repeat, as nothing was processed. It cannot
    /// go on for ever: a connection that turns down its very first request is reported.
    pub async fn send(
        self: &Arc<Self>,
        outgoing: &Outgoing<'_>,
        connect: Duration,
        span: Span,
        sent: &AtomicBool,
    ) -> Result<Response<Download>, Failure> {
        if let Some(carrier) = outgoing.carrier {
            let request = self.head(outgoing)?.map(|()| outgoing.request.body.clone());
            return Ok(carrier.carry(request, sent).await?.map(|body| Download(Source::Carried(body))));
        }
        loop {
            let channel = match self.pooled(span.now) {
                Some(channel) => channel,
                None => {
                    let opened = Box::pin(tokio::time::timeout(connect, self.open())).await.ok();
                    // The connection and the deadline can arrive in the same turn.
                    opened.filter(|_| clock::now() < span.deadline).unwrap_or_else(|| Err(connect_timeout()))?
                }
            };
            if let Some(ends) = outgoing.lease.map(Lease::ends) {
                if clock::now() >= ends {
                    return Err(Failure::new(
                        Transport::NotProcessed,
                        "the lease on the request ran out before it was sent",
                    ));
                }
                match &channel {
                    Channel::Http1(connection) => connection.fence.set(ends),
                    Channel::Http2(stream) => stream.fence().set(ends),
                }
            }
            sent.store(true, Relaxed);
            let (error, first) = match channel {
                Channel::Http1(mut connection) => match connection.send(outgoing, &self.endpoint).await {
                    Ok(response) => return Ok(response.map(|()| Download(Source::Http1(connection, self.clone())))),
                    // One from the pool was looked at just now, so only a new one can have ended.
                    Err(error) => (error, true),
                },
                Channel::Http2(mut stream) => {
                    let send = async { Ok(stream.send(self.head(outgoing)?, outgoing.request.body.clone()).await) };
                    match Box::pin(send).await? {
                        Ok(response) => {
                            return Ok(response.map(|body| Download(Source::Http2 { body, _stream: stream })));
                        }
                        Err(error) => error,
                    }
                }
            };
            match error {
                SendError::Failed(failure) => return Err(failure),
                SendError::Ended if first => {
                    return Err(Failure::new(
                        Transport::NotProcessed,
                        "the provider ended the connection without taking the request",
                    ));
                }
                SendError::Ended => sent.store(false, Relaxed),
            }
        }
    }

    /// With the whole URL, as HTTP/2 and a carrier take it.
    fn head(&self, outgoing: &Outgoing) -> Result<http::Request<()>, Failure> {
        let (request, url) = (outgoing.request, &self.endpoint.url);
        // With room for what is added, as a map that grows is hashed anew.
        let mut headers = HeaderMap::with_capacity(request.headers.len() + 3);
        for (name, value) in &request.headers {
            headers.append(name, value.clone());
        }
        for (name, value) in outgoing.extra.iter().flatten() {
            headers.insert(name, value.clone());
        }
        let host = headers.remove(HOST).unwrap_or_else(|| self.endpoint.authority.clone());
        let base = self.endpoint.base_for(&request.target);
        let uri = [url.scheme(), "://", host.to_str().unwrap_or_default(), base, &request.target].concat();
        let mut head = http::Request::new(());
        *head.uri_mut() = Uri::try_from(uri).map_err(|error| Failure::of(Transport::NotProcessed, &error))?;
        *head.method_mut() = request.method.clone();
        *head.headers_mut() = headers;
        Ok(head)
    }

    fn pooled(&self, now: Moment) -> Option<Channel> {
        loop {
            let Some(mut connection) = self.http1.lock().pop() else { break };
            if connection.is_usable(now) {
                return Some(Channel::Http1(connection));
            }
        }
        let mut shared = self.http2.lock();
        shared.retain(|connection| connection.is_usable(now));
        shared.iter().find(|connection| connection.has_room()).map(|connection| Channel::Http2(connection.stream()))
    }

    async fn open(self: &Arc<Self>) -> Result<Channel, Failure> {
        let mut turn = None;
        if self.expects_http2.load(Relaxed) {
            turn = Some(self.opening.lock().await).filter(|_| self.expects_http2.load(Relaxed));
            if let Some(channel) = self.pooled(clock::now()) {
                return Ok(channel);
            }
        }
        self.sweeper.call_once(|| self.start_sweeper());
        let fence = Fence::default();
        let (io, http2) = self.connector.connect(&self.endpoint, &fence).await?;
        self.expects_http2.store(http2, Relaxed);
        if !http2 {
            return Ok(Channel::Http1(http1::Connection::new(io, fence, &self.endpoint, clock::now())));
        }
        let connection = http2::Connection::handshake(io, fence, &self.endpoint, clock::now()).await?;
        let stream = connection.stream();
        self.http2.lock().push(connection);
        drop(turn);
        Ok(Channel::Http2(stream))
    }

    /// Closes idle connections that have expired or that the provider has closed.
    fn start_sweeper(self: &Arc<Self>) {
        let pool = Arc::downgrade(self);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(SWEEP_EVERY).await;
                let (Some(pool), now) = (pool.upgrade(), clock::now()) else { return };
                pool.http1.lock().retain_mut(|connection| connection.is_usable(now));
                pool.http2.lock().retain(|connection| connection.is_usable(now));
            }
        });
    }
}

pub(crate) fn connect_timeout() -> Failure {
    Failure::new(Transport::ConnectTimeout, "no connection to the provider in time")
}

impl Download {
    /// How many bytes are still to come, where the provider has said so.
    pub fn remaining(&self) -> Option<u64> {
        match &self.0 {
            Source::Http1(connection, _) => connection.remaining(),
            Source::Http2 { body, .. } => body.is_end_stream().then_some(0),
            Source::Carried(body) => body.size_hint().exact(),
            Source::Ended => Some(0),
        }
    }

    /// The next bytes, or `None` at a clean end, when the connection goes back to its pool.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        let chunk = poll_fn(|cx| match &mut self.0 {
            Source::Http1(connection, _) => connection.poll_chunk(cx),
            Source::Http2 { body, .. } => http2::poll_chunk(body, cx),
            Source::Carried(body) => carrier::poll_chunk(body, cx),
            Source::Ended => Ok(None).into(),
        })
        .await?;
        if chunk.is_none()
            && let Source::Http1(mut connection, pool) = std::mem::replace(&mut self.0, Source::Ended)
            && connection.rest(clock::now())
        {
            pool.http1.lock().push(connection);
        }
        Ok(chunk)
    }
}
