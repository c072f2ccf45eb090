//! Getting a request to a provider. The transport reports facts (never sent, possibly sent, answered) and judges nothing.

mod carrier;
mod connect;
mod endpoint;
mod exchange;
mod failure;
mod fence;
mod http1;
mod http2;
mod pool;

pub(crate) use carrier::{BoxError, Carried, Carrier, carried, failure_of};
pub(crate) use endpoint::{Endpoint, Protocol, Trust};
pub(crate) use exchange::{Answer, Shape, Span, exchange};
pub(crate) use failure::Failure;
pub(crate) use pool::{Download, Outgoing, Pool};

/// The most bytes that a provider's status line and headers may take.
const MAX_HEAD: usize = 64 << 10;
