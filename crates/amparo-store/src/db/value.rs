//! What goes into a statement, and what comes out.

use std::time::Duration;

use amparo_core::{Fingerprint, Moment};
use bytes::Bytes;

/// A null has a type too, which PostgreSQL needs.
#[derive(Clone)]
pub enum Value {
    Int(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Bytes>),
}

macro_rules! values {
    ($($type:ty => $variant:ident($convert:expr)),* $(,)?) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Value {
                Some(value).into()
            }
        }

        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Value {
                Value::$variant(value.map($convert))
            }
        }
    )*};
}

/// PostgreSQL's text cannot hold a NUL.
fn text(text: String) -> String {
    if text.as_bytes().contains(&0) { text.replace('\0', "\u{fffd}") } else { text }
}

values! {
    i64 => Int(i64::from),
    u32 => Int(i64::from),
    bool => Int(i64::from),
    usize => Int(|count| count as i64),
    Moment => Int(|moment| moment.min(Moment::NEVER).micros() as i64),
    Duration => Int(|span| (Moment::EPOCH + span).min(Moment::NEVER).micros() as i64),
    String => Text(text),
    &str => Text(|borrowed| text(borrowed.into())),
    Bytes => Bytes(Bytes::from),
    Fingerprint => Bytes(|name| Bytes::copy_from_slice(name.bytes())),
}

/// Text comes out as bytes, since an application's own table may hold text that is not UTF-8.
pub enum Cell {
    Null,
    Int(i64),
    Bytes(Bytes),
}

pub struct Row(pub Vec<Cell>);

impl Row {
    pub fn maybe_int(&self, column: usize) -> Option<i64> {
        if let Some(Cell::Int(number)) = self.0.get(column) { Some(*number) } else { None }
    }

    pub fn int(&self, column: usize) -> i64 {
        self.maybe_int(column).unwrap_or_default()
    }

    pub fn count(&self, column: usize) -> u64 {
        self.int(column).max(0) as u64
    }

    pub fn moment(&self, column: usize) -> Moment {
        Moment::from_micros(self.count(column))
    }

    pub fn bytes(&self, column: usize) -> Option<Bytes> {
        if let Some(Cell::Bytes(bytes)) = self.0.get(column) { Some(bytes.clone()) } else { None }
    }

    pub fn maybe_text(&self, column: usize) -> Option<String> {
        self.bytes(column).map(|bytes| String::from_utf8_lossy(&bytes).into())
    }

    pub fn text(&self, column: usize) -> String {
        self.maybe_text(column).unwrap_or_default()
    }

    pub fn name(&self, column: usize) -> Option<Fingerprint> {
        <[u8; 16]>::try_from(&self.bytes(column)?[..]).ok().map(Fingerprint::from)
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self, column: usize) -> serde_json::Result<T> {
        serde_json::from_slice(&self.bytes(column).unwrap_or_default())
    }
}

/// The result of one statement.
#[derive(Default)]
pub struct Output {
    pub rows: Vec<Row>,
    pub changed: u64,
}
