//! Attempts that go through a program's own HTTP stack, in place of a dependency's connections.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::task::{Context, Poll, ready};

use amparo_core::table::Transport;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Method, Request, Response};
use http_body::Body;
use http_body_util::BodyExt;
use http_body_util::combinators::BoxBody;

use super::Failure;

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;
pub(crate) type CarriedBody = BoxBody<Bytes, BoxError>;
pub(crate) type Carried = Result<Response<CarriedBody>, Failure>;

pub(crate) trait Carrier: Send + Sync {
    /// It sets `sent` before the request can leave.
    fn carry<'a>(&'a self, request: Request<Bytes>, sent: &'a AtomicBool) -> BoxFuture<'a, Carried>;
}

pub(crate) fn carried<B>(response: Response<B>) -> Response<CarriedBody>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    response.map(|body| body.map_err(Into::into).boxed())
}

/// A stack that follows redirects may fail to connect after a write was applied, so that counts as never sent only for a
/// safe method, or where it is `direct`.
pub(crate) fn failure_of(error: &(dyn Error + 'static), unconnected: bool, method: &Method, direct: bool) -> Failure {
    let chain = || std::iter::successors(Some(error), |error| (*error).source());
    let refused = chain()
        .any(|error| error.downcast_ref().is_some_and(|io: &io::Error| io.kind() == ErrorKind::ConnectionRefused));
    let unsent = (unconnected || refused) && (direct || method.is_safe());
    // The outer errors tend to quote the URL, which may hold a secret.
    Failure::of(
        if unsent { Transport::ConnectFailure } else { Transport::ConnectionLost },
        chain().last().unwrap_or(error),
    )
}

pub(super) fn poll_chunk(body: &mut CarriedBody, cx: &mut Context) -> Poll<Result<Option<Bytes>, Failure>> {
    loop {
        match ready!(Pin::new(&mut *body).poll_frame(cx)).map(|frame| frame.map(|frame| frame.into_data())) {
            None => return Poll::Ready(Ok(None)),
            Some(Ok(Ok(data))) => return Poll::Ready(Ok(Some(data))),
            Some(Ok(Err(_trailers))) => {}
            Some(Err(error)) => return Poll::Ready(Err(failure_of(&*error, false, &Method::POST, false))),
        }
    }
}
