//! Finding values in JSON text, so that they can be read or replaced with every other byte left alone.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde_json::Value;
use serde_json::value::RawValue;
use serde_json_path::PathElement;

use super::Document;

/// An RFC 9535 query that remembers how it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct JsonPath {
    text: String,
    query: serde_json_path::JsonPath,
    /// Its steps, if it is as plain as `$.error.code`.
    names: Option<Vec<String>>,
}

impl JsonPath {
    const MAX_NESTING: usize = 6;

    pub fn parse(text: &str) -> Result<JsonPath, String> {
        // The parser backtracks, so its time doubles with every level of brackets.
        let depths = text.chars().scan(0usize, |depth, c| {
            *depth = (*depth + usize::from("[(".contains(c))).saturating_sub(usize::from("])".contains(c)));
            Some(*depth)
        });
        if depths.max().unwrap_or(0) > Self::MAX_NESTING {
            return Err(format!("a JSONPath may nest brackets {} deep", Self::MAX_NESTING));
        }
        let text = text.trim();
        let query = serde_json_path::JsonPath::parse(text)
            .map_err(|error| format!("`{text}` is not a JSONPath such as `$.error.code` ({error})"))?;
        let plain = |name: &str| {
            (!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')).then(|| name.into())
        };
        let names = text.strip_prefix("$.").and_then(|rest| rest.split('.').map(plain).collect());
        Ok(JsonPath { text: text.into(), query, names })
    }

    pub(super) fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    pub fn select<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        self.query.query(root).all()
    }

    /// The path's first step, if it has more than one: `$.data` of `$.data[0].id`.
    pub(crate) fn first_step(&self) -> Option<JsonPath> {
        self.text
            .match_indices(['.', '['])
            .filter(|(at, _)| *at > 1)
            .find_map(|(at, _)| JsonPath::parse(&self.text[..at]).ok())
    }

    /// Where in the document's text the selected values stand.
    pub fn spans(&self, document: &Document) -> Vec<Range<usize>> {
        let Some(root) = document.json() else { return Vec::new() };
        let nodes = self.query.query_located(root);
        let paths = nodes.locations().map(|path| path.iter().collect()).collect::<Vec<Vec<_>>>();
        let mut found = Vec::new();
        descend(document.text().trim(), paths.iter().map(Vec::as_slice).collect(), &mut found);
        found.into_iter().map(|raw| span(document.text(), raw)).collect()
    }

    /// The text of the one value selected, unless there are none or several.
    pub fn raw<'a>(&self, document: &Document<'a>) -> Option<&'a str> {
        match &self.spans(document)[..] {
            [only] => Some(&document.text()[only.clone()]),
            _ => None,
        }
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Follows all `paths` at once, so that each container is split once however many values it holds.
fn descend<'a>(raw: &'a str, paths: Vec<&[&PathElement]>, found: &mut Vec<&'a str>) {
    let (mut by_name, mut by_index) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for path in paths {
        match path.split_first() {
            None => found.push(raw),
            Some((PathElement::Name(name), rest)) => by_name.entry(*name).or_default().push(rest),
            Some((PathElement::Index(index), rest)) => by_index.entry(*index).or_default().push(rest),
        }
    }
    if !by_name.is_empty() {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(raw).unwrap_or_default();
        for (member, rest) in by_name.into_iter().filter_map(|(name, rest)| Some((members.get(name)?, rest))) {
            descend(member.get(), rest, found);
        }
    } else if !by_index.is_empty() {
        let items = items(raw).unwrap_or_default();
        for (item, rest) in by_index.into_iter().filter_map(|(index, rest)| Some((items.get(index)?, rest))) {
            descend(item, rest, found);
        }
    }
}

/// Where `inner`, a slice of `outer`, stands in it.
pub(crate) fn span(outer: &str, inner: &str) -> Range<usize> {
    let start = inner.as_ptr().addr() - outer.as_ptr().addr();
    start..start + inner.len()
}

/// The text of each item of a JSON array.
pub(crate) fn items(raw: &str) -> Option<Vec<&str>> {
    Some(serde_json::from_str::<Vec<&RawValue>>(raw).ok()?.into_iter().map(RawValue::get).collect())
}

/// A string's content, or a number or boolean exactly as written.
pub(crate) fn raw_scalar(raw: &str) -> Option<String> {
    match raw.as_bytes().first()? {
        b'"' => serde_json::from_str(raw).ok(),
        b'{' | b'[' | b'n' => None,
        _ => Some(raw.into()),
    }
}

pub(crate) fn scalar(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

/// `text` as a JSON string, quotes included.
pub fn quote(text: &str) -> String {
    Value::from(text).to_string()
}
