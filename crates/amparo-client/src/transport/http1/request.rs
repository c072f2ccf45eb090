//! The head of a request, as bytes.

use std::io::Write;

use amparo_core::table::Transport;
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::{HeaderName, HeaderValue};

use crate::transport::{Endpoint, Failure, Outgoing};

/// The length is always the body's own, whatever the headers say.
pub(super) fn head_of(outgoing: &Outgoing, endpoint: &Endpoint) -> Result<Bytes, Failure> {
    let (request, mut out) = (outgoing.request, Vec::with_capacity(512));
    if request.target.bytes().any(|byte| byte <= b' ' || byte == 0x7f) {
        return Err(Failure::new(Transport::NotProcessed, "the path has a space or a control character"));
    }
    for piece in [request.method.as_str(), " ", endpoint.base_for(&request.target), &request.target, " HTTP/1.1\r\n"] {
        out.extend_from_slice(piece.as_bytes());
    }
    let mut line = |name: &HeaderName, value: &HeaderValue| {
        out.extend_from_slice(name.as_ref());
        out.extend_from_slice(b": ");
        out.extend_from_slice(value.as_bytes());
        out.extend_from_slice(b"\r\n");
    };
    line(&HOST, request.headers.iter().find(|(name, _)| *name == HOST).map_or(&endpoint.authority, |(_, own)| own));
    let (extra, mut has_length) = (outgoing.extra.iter().flatten(), !request.body.is_empty());
    for (name, value) in &request.headers {
        if name == CONTENT_LENGTH {
            has_length = true;
        } else if name != HOST && name != TRANSFER_ENCODING && extra.clone().all(|(other, _)| other != name) {
            line(name, value);
        }
    }
    extra.for_each(|(name, value)| line(name, value));
    if has_length {
        write!(out, "content-length: {}\r\n", request.body.len()).expect("writing to memory");
    }
    out.extend_from_slice(b"\r\n");
    Ok(out.into())
}
