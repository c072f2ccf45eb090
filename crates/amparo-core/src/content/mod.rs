//! Reading a body: content codings, JSON, XML and server-sent events, all within fixed limits.

mod coding;
mod event;
pub mod json;
mod scan;
pub mod xml;

use std::cell::OnceCell;

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use serde_json::Value;

pub use coding::{decode, decode_bytes, decode_prefix};
pub use event::first_event;

/// The media type without its parameters. Compare it ignoring case.
pub fn media_type(headers: &HeaderMap) -> &str {
    let value = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("");
    value.split(';').next().unwrap_or("").trim()
}

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    // Every answer is asked this, and few get past the first letter.
    let may_be = |value: &http::HeaderValue| matches!(value.as_bytes().trim_ascii_start(), [b't' | b'T', ..]);
    headers.get(CONTENT_TYPE).is_some_and(may_be) && media_type(headers).eq_ignore_ascii_case("text/event-stream")
}

/// A body's text, parsed as JSON or XML at most once and only when a condition asks.
///
/// The media type is not consulted: providers label error bodies carelessly.
pub struct Document<'a> {
    text: &'a str,
    json: OnceCell<Option<Value>>,
    xml: OnceCell<Option<roxmltree::Document<'a>>>,
}

impl<'a> Document<'a> {
    pub fn new(text: &'a str) -> Document<'a> {
        Document { text: text.trim_start_matches('\u{feff}'), json: OnceCell::new(), xml: OnceCell::new() }
    }

    /// An event, whose text is the whole event and whose JSON is its `data`.
    pub fn of_event(text: &'a str) -> Document<'a> {
        Document { text, json: OnceCell::from(serde_json::from_str(&event::data(text)).ok()), xml: OnceCell::new() }
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// `None` if the text is not JSON, or nests 128 levels deep.
    pub fn json(&self) -> Option<&Value> {
        self.json.get_or_init(|| serde_json::from_str(self.text).ok()).as_ref()
    }

    /// What `path` selects, found without parsing the rest, with an empty array for any container. `None` if that is
    /// not the quicker way.
    pub(crate) fn scan(&self, path: &json::JsonPath) -> Option<Value> {
        let names = path.names().filter(|_| self.json.get().is_none())?;
        Some(match scan::find(self.text, names) {
            Some(raw) if raw.starts_with(['{', '[']) => Value::Array(Vec::new()),
            raw => raw.and_then(|raw| serde_json::from_str(raw).ok()).unwrap_or_default(),
        })
    }

    pub(crate) fn xml(&self) -> Option<&roxmltree::Document<'a>> {
        self.xml.get_or_init(|| xml::parse(self.text)).as_ref()
    }
}

/// `text` with each range replaced. A range inside an earlier one is skipped.
pub(crate) fn splice(text: &str, mut edits: Vec<(std::ops::Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut out, mut done) = (String::with_capacity(text.len()), 0);
    for (range, replacement) in edits {
        if range.start >= done {
            out.push_str(&text[done..range.start]);
            out.push_str(&replacement);
            done = range.end;
        }
    }
    out + &text[done..]
}
