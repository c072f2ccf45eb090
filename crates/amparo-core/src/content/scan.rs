//! Finding one member in JSON text without building a tree of the rest.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

/// Reads a name as whether it is this one, and an object as its last member of this name.
#[derive(Clone, Copy)]
struct Name<'n>(&'n str);

struct Member<'n>(Name<'n>);

impl Visitor<'_> for Name<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<bool, E> {
        Ok(name == self.0)
    }
}

impl<'t> DeserializeSeed<'t> for Name<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'t>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'t> Visitor<'t> for Member<'_> {
    type Value = Option<&'t RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'t>>(self, mut members: M) -> Result<Self::Value, M::Error> {
        let mut found = None;
        while let Some(wanted) = members.next_key_seed(self.0)? {
            if wanted {
                found = Some(members.next_value()?);
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}

/// The text of the value that `names` lead to. `None` if there is none, or `text` is not JSON.
pub(super) fn find<'t>(text: &'t str, names: &[String]) -> Option<&'t str> {
    // Most answers lack the member that a row asks about, and a name can hide only behind a `\u`.
    if !text.contains(names.last()?.as_str()) && !text.contains("\\u") {
        return None;
    }
    names.iter().try_fold(text, |text, name| {
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let found = deserializer.deserialize_map(Member(Name(name))).ok()??;
        deserializer.end().ok().map(|()| found.get())
    })
}
