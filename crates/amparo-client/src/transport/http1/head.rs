//! The head of an answer, from bytes.

use std::mem::MaybeUninit;

use amparo_core::table::Transport;
use bytes::{Buf, Bytes, BytesMut};
use http::header::CONNECTION;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Version};

use super::framing::{Declared, Framing, items};
use crate::transport::{Failure, MAX_HEAD};

const MAX_HEADERS: usize = 100;
/// `Via` and the two labels of a clean call. A map that grows is hashed anew.
const ADDED_HEADERS: usize = 3;

pub(super) struct Head {
    pub response: Response<()>,
    pub framing: Framing,
    /// The provider will take another request on this connection.
    pub lasts: bool,
}

pub(super) struct Parser {
    /// The answer is to a HEAD request.
    bodiless: bool,
    /// How many bytes are known not to be a whole head.
    searched: usize,
}

fn invalid(why: impl std::fmt::Display) -> Failure {
    let detail = format!("what came back is not HTTP/1.1, or its head is past the limits ({why})");
    Failure::new(Transport::InvalidResponse, detail)
}

impl Parser {
    pub fn new(method: &Method) -> Parser {
        Parser { bodiless: method == Method::HEAD, searched: 0 }
    }

    /// Takes the head of the final answer off `unread`, once all of it is there. Interim answers are dropped.
    pub fn take(&mut self, unread: &mut BytesMut) -> Result<Option<Head>, Failure> {
        // A head that drips in is parsed again only when an empty line has come.
        let may_end = |fresh: &[u8]| fresh.windows(2).any(|pair| pair == b"\n\r" || pair == b"\n\n");
        while self.searched == 0 || may_end(&unread[self.searched.saturating_sub(2)..]) {
            unread.advance(unread.iter().take_while(|byte| b"\r\n".contains(byte)).count());
            let (mut room, mut parsed) =
                ([const { MaybeUninit::uninit() }; MAX_HEADERS], httparse::Response::new(&mut []));
            let within = &unread[..unread.len().min(MAX_HEAD)];
            let status =
                httparse::ParserConfig::default().parse_response_with_uninit_headers(&mut parsed, within, &mut room);
            let httparse::Status::Complete(length) = status.map_err(invalid)? else { break };
            let head = self.read(&parsed, &within[..length])?;
            unread.advance(length);
            if head.is_some() {
                return Ok(head);
            }
            self.searched = 0;
        }
        self.searched = unread.len();
        if unread.len() < MAX_HEAD { Ok(None) } else { Err(invalid("too long")) }
    }

    fn read(&self, parsed: &httparse::Response, text: &[u8]) -> Result<Option<Head>, Failure> {
        let status = StatusCode::from_u16(parsed.code.unwrap_or_default()).map_err(invalid)?;
        if status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS {
            return Ok(None);
        }
        // A copy, so that a header that is kept does not keep the read buffer.
        let (copy, start) = (Bytes::copy_from_slice(text), text.as_ptr().addr());
        let (mut headers, mut declared) =
            (HeaderMap::with_capacity(parsed.headers.len() + ADDED_HEADERS), Declared::default());
        let (old, mut closes, mut keeps) = (parsed.version == Some(0), false, false);
        for header in &*parsed.headers {
            let name = HeaderName::from_bytes(header.name.as_bytes()).map_err(invalid)?;
            declared.note(&name, header.value);
            if name == CONNECTION {
                if header.value.eq_ignore_ascii_case(b"keep-alive") {
                    keeps = true;
                    continue;
                }
                closes |= items(header.value).any(|option| option.eq_ignore_ascii_case(b"close"));
            }
            let at = header.value.as_ptr().addr() - start;
            let value = HeaderValue::from_maybe_shared(copy.slice(at..at + header.value.len()));
            headers.append(name, value.map_err(invalid)?);
        }
        let bodiless = self.bodiless || matches!(status.as_u16(), 101 | 204 | 304);
        let (framing, sound) =
            if bodiless { (Framing::Length(0), true) } else { declared.framing(old).map_err(invalid)? };
        let mut response = Response::new(());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        *response.version_mut() = if old { Version::HTTP_10 } else { Version::HTTP_11 };
        Ok(Some(Head { response, framing, lasts: sound && !closes && (keeps || !old) }))
    }
}
