//! W3C trace context: one trace id for a call, and a new parent id for each request that it sends.

use http::{HeaderMap, HeaderName, HeaderValue};

pub(crate) const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

/// A `traceparent`: `00-<trace id>-<parent id>-<flags>`.
#[derive(Clone, Copy)]
pub(crate) struct Trace([u8; 55]);

const TRACE_ID: std::ops::Range<usize> = 3..35;
const PARENT_ID: std::ops::Range<usize> = 36..52;

fn randomise(digits: &mut [u8]) {
    for chunk in digits.chunks_mut(16) {
        let random = fastrand::u64(1..);
        for (place, digit) in chunk.iter_mut().enumerate() {
            *digit = b"0123456789abcdef"[(random >> (place * 4)) as usize & 0xf];
        }
    }
}

impl Trace {
    /// Takes the caller's trace out of its headers, or starts one. With `forward` false, the provider gets no trace state.
    pub fn take(headers: &mut HeaderMap, forward: bool) -> Trace {
        let given = headers.remove(TRACEPARENT).and_then(|value| Trace::parse(value.as_bytes()));
        if given.is_none() || !forward {
            headers.remove(TRACESTATE);
        }
        given.unwrap_or_else(|| {
            let mut text = *b"00-00000000000000000000000000000000-0000000000000000-01";
            randomise(&mut text[TRACE_ID]);
            Trace(text)
        })
    }

    /// The trace that [`text`](Self::text) gave, or else a new one.
    pub fn resume(text: &str) -> Trace {
        Trace::parse(text.as_bytes()).unwrap_or_else(|| Trace::take(&mut HeaderMap::new(), false))
    }

    pub fn text(&self) -> String {
        let value = if Trace::parse(&self.0).is_some() { self.0.to_vec() } else { self.child().as_bytes().to_vec() };
        String::from_utf8_lossy(&value).into()
    }

    fn parse(value: &[u8]) -> Option<Trace> {
        let (head, rest) = value.split_first_chunk::<55>()?;
        let shaped = head.iter().enumerate().all(|(at, byte)| match at {
            2 | 35 | 52 => *byte == b'-',
            _ => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
        });
        // Later versions may add fields; version 00 has none, and ff is not a version.
        let version_fits = &head[..2] != b"ff" && (rest.is_empty() || (&head[..2] != b"00" && rest[0] == b'-'));
        let ids_set = [TRACE_ID, PARENT_ID].into_iter().all(|id| head[id].iter().any(|digit| *digit != b'0'));
        let mut text = *head;
        text[..2].copy_from_slice(b"00");
        (shaped && version_fits && ids_set).then_some(Trace(text))
    }

    pub fn id(&self) -> &str {
        str::from_utf8(&self.0[TRACE_ID]).unwrap_or_default()
    }

    /// The `traceparent` of one outgoing request.
    pub fn child(&self) -> HeaderValue {
        let mut text = self.0;
        randomise(&mut text[PARENT_ID]);
        HeaderValue::from_bytes(&text).expect("hexadecimal digits and dashes")
    }
}
