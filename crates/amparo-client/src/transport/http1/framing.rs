//! Where an answer's body ends (RFC 9112 sections 6.3 and 7.1).

use amparo_core::table::Transport;
use bytes::{Buf, Bytes, BytesMut};
use http::HeaderName;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};

use crate::transport::{Failure, MAX_HEAD};

/// The longest line that gives a chunk's size or a trailer.
const MAX_LINE: usize = 16 << 10;

/// What comes next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Framing {
    /// This many bytes, and then the end.
    Length(u64),
    UntilClose,
    ChunkSize,
    /// This many bytes, and then a line break.
    Chunk(u64),
    /// Lines that are dropped, of at most this many bytes, and then an empty one.
    Trailers(usize),
}

/// What an answer's headers say of its body.
#[derive(Default)]
pub(super) struct Declared {
    /// `None` within if it is no number, or given as two.
    length: Option<Option<u64>>,
    /// Whether the last transfer coding is `chunked`.
    chunked: Option<bool>,
}

/// The members of a header's list.
pub(super) fn items(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii)
}

fn number(digits: &[u8]) -> Option<u64> {
    let append = |number: u64, digit: &u8| number.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into());
    digits.iter().try_fold(0, append).filter(|number| !digits.is_empty() && i64::try_from(*number).is_ok())
}

impl Declared {
    pub fn note(&mut self, name: &HeaderName, value: &[u8]) {
        if name == CONTENT_LENGTH {
            for length in items(value).map(number) {
                self.length = Some(length.filter(|_| self.length.is_none_or(|earlier| earlier == length)));
            }
        } else if name == TRANSFER_ENCODING {
            self.chunked = items(value).last().map(|coding| coding.eq_ignore_ascii_case(b"chunked"));
        }
    }

    /// The flag says that what follows the body can be trusted to be another answer.
    pub fn framing(self, http10: bool) -> Result<(Framing, bool), &'static str> {
        match (self.chunked, self.length) {
            (Some(_), _) if http10 => Err("a transfer coding in HTTP/1.0"),
            (Some(true), length) => Ok((Framing::ChunkSize, length.is_none())),
            (Some(false), _) | (None, None) => Ok((Framing::UntilClose, false)),
            (None, Some(Some(length))) => Ok((Framing::Length(length), true)),
            (None, Some(None)) => Err("an unclear Content-Length"),
        }
    }
}

fn malformed() -> Failure {
    Failure::new(Transport::ConnectionLost, "the chunks of the answer are malformed")
}

/// A line with its CRLF, once all of it is there.
fn take_line(unread: &mut BytesMut) -> Result<Option<BytesMut>, Failure> {
    match unread.iter().take(MAX_LINE).position(|byte| *byte == b'\n') {
        Some(at) if unread[..at].ends_with(b"\r") => Ok(Some(unread.split_to(at + 1))),
        None if unread.len() < MAX_LINE => Ok(None),
        _ => Err(malformed()),
    }
}

impl Framing {
    pub fn remaining(self) -> Option<u64> {
        if let Framing::Length(left) = self { Some(left) } else { None }
    }

    /// Takes the next bytes of the body off `unread`. `None` if more must be read, or the body has ended.
    pub fn take(&mut self, unread: &mut BytesMut) -> Result<Option<Bytes>, Failure> {
        loop {
            *self = match self {
                _ if unread.is_empty() => return Ok(None),
                Framing::Length(0) => return Ok(None),
                Framing::UntilClose => return Ok(Some(unread.split().freeze())),
                Framing::Chunk(0) if unread[..] == *b"\r" => return Ok(None),
                Framing::Chunk(0) if unread.starts_with(b"\r\n") => {
                    unread.advance(2);
                    Framing::ChunkSize
                }
                Framing::Chunk(0) => return Err(malformed()),
                Framing::Length(left) | Framing::Chunk(left) => {
                    let length = (*left).min(unread.len() as u64);
                    *left -= length;
                    let whole = length == unread.len() as u64;
                    return Ok(Some(
                        if whole { std::mem::take(unread) } else { unread.split_to(length as usize) }.freeze(),
                    ));
                }
                // httparse reads a line without digits as the last chunk, which would end a cut body cleanly.
                Framing::ChunkSize if !unread[0].is_ascii_hexdigit() => return Err(malformed()),
                // And it takes no more than 16 digits.
                Framing::ChunkSize if unread.starts_with(b"00") => {
                    unread.advance(1);
                    Framing::ChunkSize
                }
                Framing::ChunkSize => match take_line(unread)?.map(|line| httparse::parse_chunk_size(&line)) {
                    None => return Ok(None),
                    Some(Ok(httparse::Status::Complete((_, 0)))) => Framing::Trailers(MAX_HEAD),
                    Some(Ok(httparse::Status::Complete((_, size)))) => Framing::Chunk(size),
                    Some(_) => return Err(malformed()),
                },
                Framing::Trailers(room) => match take_line(unread)?.map(|line| line.len()) {
                    None => return Ok(None),
                    Some(2) => Framing::Length(0),
                    Some(length) => Framing::Trailers(room.checked_sub(length).ok_or_else(malformed)?),
                },
            };
        }
    }
}
