//! W3C trace context: one trace id for a call, and a new parent id for each request that it sends.

use http::{HeaderMap, HeaderName, HeaderValue};

pub(crate) const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");
const SAMPLED: u8 = 1;

#[derive(Clone, Copy)]
pub(crate) struct Trace {
    id: [u64; 2],
    /// The caller's span, or 0.
    parent: u64,
    /// The call's own.
    pub span: u64,
    flags: u8,
}

pub(crate) fn span_id() -> u64 {
    fastrand::u64(1..)
}

/// Eight digits at a time: each is spread into a byte of its own, and those above 9 are moved up to the letters.
fn hex(number: u32) -> [u8; 8] {
    const ONES: u64 = u64::MAX / 0xff;
    let spread = [(16, 0x0000_ffff_0000_ffff), (8, 0x00ff_00ff_00ff_00ff), (4, 0x0f * ONES)];
    let digits = spread.iter().fold(u64::from(number), |bits, (shift, mask)| (bits | bits << shift) & mask);
    (digits + u64::from(b'0') * ONES + ((digits + 6 * ONES) >> 4 & ONES) * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}

fn read_hex(digits: &[u8]) -> Option<u64> {
    let value = |digit: &u8| char::from(*digit).to_digit(16).filter(|_| !digit.is_ascii_uppercase());
    digits.iter().try_fold(0, |number, digit| Some(number << 4 | u64::from(value(digit)?)))
}

impl Trace {
    fn new() -> Trace {
        Trace { id: [span_id(), span_id()], parent: 0, span: span_id(), flags: SAMPLED }
    }

    /// Takes the caller's trace out of its headers, or starts one. With `forward` false, the provider gets no trace state.
    pub fn take(headers: &mut HeaderMap, forward: bool) -> Trace {
        // A look at each name costs less than hashing these two.
        if !headers.keys().any(|name| name.as_str().starts_with("trace")) {
            return Trace::new();
        }
        let given = headers.remove(TRACEPARENT).and_then(|value| Trace::parse(value.as_bytes()));
        let given = given.filter(|trace| trace.parent != 0);
        if given.is_none() || !forward {
            headers.remove(TRACESTATE);
        }
        given.unwrap_or_else(Trace::new)
    }

    /// The trace that [`text`](Self::text) gave, or else a new one.
    pub fn resume(text: &str) -> Trace {
        Trace::parse(text.as_bytes()).unwrap_or_else(Trace::new)
    }

    /// For a job, whose deliveries lie below this call's span if it `had_span`, and otherwise below its caller's.
    pub fn text(&self, had_span: bool) -> String {
        String::from_utf8_lossy(self.child(if had_span { self.span } else { self.parent }).as_bytes()).into()
    }

    /// `00-<trace id>-<parent id>-<flags>`.
    fn parse(value: &[u8]) -> Option<Trace> {
        let (head, rest) = value.split_first_chunk::<55>()?;
        let (version, id) = (read_hex(&head[..2])?, [read_hex(&head[3..19])?, read_hex(&head[19..35])?]);
        let trace =
            Trace { id, parent: read_hex(&head[36..52])?, span: span_id(), flags: read_hex(&head[53..])? as u8 };
        // Later versions may add fields; version 00 has none, and ff is not a version.
        let version_fits = version != 0xff && (rest.is_empty() || (version != 0 && rest[0] == b'-'));
        (version_fits && id != [0; 2] && [2, 35, 52].iter().all(|at| head[*at] == b'-')).then_some(trace)
    }

    pub fn id(&self) -> String {
        format!("{:016x}{:016x}", self.id[0], self.id[1])
    }

    pub fn id_bytes(&self) -> Vec<u8> {
        self.id.map(u64::to_be_bytes).concat()
    }

    pub fn parent(&self) -> Option<u64> {
        Some(self.parent).filter(|parent| *parent != 0)
    }

    /// The share is taken by the id, so that every node and delivery decides alike.
    pub fn is_sampled(&self, share: f64) -> bool {
        const RANDOM: u64 = 1 << 52;
        self.flags & SAMPLED != 0 && ((self.id[1] % RANDOM) as f64) < share * RANDOM as f64
    }

    /// The `traceparent` of one outgoing request.
    pub fn child(&self, span: u64) -> HeaderValue {
        let mut text = *b"00-00000000000000000000000000000000-0000000000000000-00";
        for (at, number) in [(3, self.id[0]), (19, self.id[1]), (36, span)] {
            text[at..at + 8].copy_from_slice(&hex((number >> 32) as u32));
            text[at + 8..at + 16].copy_from_slice(&hex(number as u32));
        }
        text[53..].copy_from_slice(&hex(self.flags.into())[6..]);
        HeaderValue::from_bytes(&text).expect("hexadecimal digits and dashes")
    }
}
