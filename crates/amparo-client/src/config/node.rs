//! Reading TOML values with their place in the text, so that every error can point at it.

use std::cell::OnceCell;
use std::path::Path;
use std::time::Duration;

use amparo_core::units::{parse_duration, parse_size};
use http::HeaderName;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Files;
use super::error::{ConfigError, Flaw};

const MAX_DURATION: Duration = Duration::from_secs(3650 * 86_400);

pub(super) type Result<T> = std::result::Result<T, Flaw>;

/// What `${...}` and file names are resolved against.
pub(super) struct Context<'a> {
    pub folder: &'a Path,
    pub files: &'a Files,
    /// The names under `[dependencies]`, once they are known.
    pub dependencies: OnceCell<Vec<String>>,
}

impl<'a> Context<'a> {
    pub fn new(folder: &'a Path, files: &'a Files) -> Context<'a> {
        Context { folder, files, dependencies: OnceCell::new() }
    }
}

/// Parses `text` and hands its root to `read`.
pub(super) fn read_document<T>(
    file: &str,
    text: &str,
    context: &Context,
    read: impl FnOnce(Node) -> Result<T>,
) -> std::result::Result<T, ConfigError> {
    let text = text.trim_start_matches('\u{feff}');
    let table = DeTable::parse(text).map_err(|error| {
        Flaw::new(error.span().unwrap_or(0..0), format!("this is not valid TOML: {}", error.message()))
            .locate(file, text, None)
    })?;
    let root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
    read(Node { key: "the file", value: &root, context }).map_err(|flaw| flaw.locate(file, text, Some(&root)))
}

/// The candidate that `word` is most likely a slip for.
pub(super) fn nearest<'c>(word: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    let word = word.trim().to_lowercase().replace('-', "_");
    let distances = candidates.into_iter().map(|candidate| (strsim::osa_distance(&word, candidate), candidate));
    distances.min().filter(|(distance, _)| *distance <= word.len().div_ceil(3).min(3)).map(|(_, candidate)| candidate)
}

/// "Did you mean", or else all the choices.
pub(super) fn suggest(word: &str, choices: &[&str]) -> String {
    let all = choices.iter().map(|choice| format!("`{choice}`")).collect::<Vec<_>>().join(", ");
    nearest(word, choices.iter().copied()).map_or(format!("use one of {all}"), |near| format!("did you mean `{near}`?"))
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    /// The key that it stands under.
    pub key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
    pub context: &'a Context<'a>,
}

impl<'a> Node<'a> {
    pub fn flaw(&self, message: impl Into<String>) -> Flaw {
        Flaw::new(self.value.span(), message)
    }

    pub fn expected(&self, what: &str) -> Flaw {
        self.flaw(format!("`{}` must be {what}", self.key))
    }

    pub fn is_table(&self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn is_false(&self) -> bool {
        self.value.get_ref().as_bool() == Some(false)
    }

    /// A string as it is written, with any `${...}` left in.
    pub fn written(&self) -> &'a str {
        self.value.get_ref().as_str().unwrap_or_default()
    }

    /// The members of a table whose keys are the user's to choose, in the order written.
    pub fn entries(&self) -> Result<Vec<Node<'a>>> {
        let table =
            self.value.get_ref().as_table().ok_or_else(|| self.expected("a table, such as `{ key = value }`"))?;
        let mut entries: Vec<_> =
            table.iter().map(|(key, value)| Node { key: key.get_ref(), value, ..*self }).collect();
        entries.sort_by_key(|entry| entry.value.span().start);
        Ok(entries)
    }

    /// Reads a table of known keys. Any key that `read` did not ask for is an error.
    pub fn fields<T>(&self, read: impl FnOnce(&mut Fields<'a>) -> Result<T>) -> Result<T> {
        let mut fields = Fields { node: *self, left: self.entries()?, asked: Vec::new() };
        let value = read(&mut fields)?;
        match fields.left.first() {
            Some(extra) => Err(fields.unknown(extra.key, suggest(extra.key, &fields.asked))),
            None => Ok(value),
        }
    }

    /// The items of a list. A single value is a list of one.
    pub fn items(&self) -> Vec<Node<'a>> {
        match self.value.get_ref() {
            DeValue::Array(items) => items.iter().map(|value| Node { value, ..*self }).collect(),
            _ => vec![*self],
        }
    }

    pub fn list<T>(&self, read: impl FnMut(Node<'a>) -> Result<T>) -> Result<Vec<T>> {
        self.items().into_iter().map(read).collect()
    }

    pub fn nonempty_list<T>(&self, read: impl FnMut(Node<'a>) -> Result<T>) -> Result<Vec<T>> {
        Some(self.list(read)?)
            .filter(|items| !items.is_empty())
            .ok_or_else(|| self.expected("a list of at least one value"))
    }

    /// A string, with `${NAME}` and `${file:PATH}` filled in. `$${` is a plain `${`.
    pub fn string(&self) -> Result<String> {
        let mut rest = self.value.get_ref().as_str().ok_or_else(|| self.expected("a string in quotes"))?;
        let mut out = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            out.push_str(before);
            rest = after;
            if before.ends_with('$') {
                out.push('{');
                continue;
            }
            let unclosed = || self.flaw("`${` is never closed").help("write `$${` for a plain `${`");
            let (name, after) = rest.split_once('}').ok_or_else(unclosed)?;
            out.push_str(self.look_up(name.trim())?.trim());
            rest = after;
        }
        Ok(out + rest)
    }

    fn look_up(&self, name: &str) -> Result<String> {
        let (what, value) = match name.strip_prefix("file:") {
            Some(path) => ("file", self.read_file(path.trim())?),
            None => {
                let unset = |_| {
                    self.flaw(format!("the environment variable {name} is not set"))
                        .help("set it, or read a file with `${file:PATH}`")
                };
                ("environment variable", std::env::var(name).map_err(unset)?)
            }
        };
        // Half-written files are empty for a moment, and an empty credential is never what was meant.
        if value.trim().is_empty() {
            return Err(self.flaw(format!("the {what} {} is empty", name.trim_start_matches("file:"))));
        }
        Ok(value)
    }

    /// Reads a file named relative to the configuration.
    pub fn read_file(&self, path: &str) -> Result<String> {
        // A name that came out of `${...}` may be a secret put in the wrong place.
        let shown = if self.written().contains(path) { path } else { self.written() };
        self.context
            .files
            .read(&self.context.folder.join(path))
            .map_err(|error| self.flaw(format!("cannot read {shown}: {error}")))
    }

    /// A string, a number or a boolean, as text.
    pub fn scalar(&self) -> Result<String> {
        match self.value.get_ref() {
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .map(|number| number.to_string())
                .map_err(|_| self.expected("a smaller number")),
            DeValue::Float(number) => Ok(number.as_str().into()),
            DeValue::Boolean(truth) => Ok(truth.to_string()),
            DeValue::String(_) => self.string(),
            _ => Err(self.expected("a string, a number or a boolean")),
        }
    }

    /// Reads a string with a parser whose errors may quote it.
    pub fn parsed<T>(&self, parse: impl FnOnce(&str) -> std::result::Result<T, String>) -> Result<T> {
        let text = self.string()?;
        let quotable = text == self.written();
        parse(&text).map_err(|reason| {
            if quotable {
                self.flaw(reason)
            } else {
                self.flaw(format!("`{}` is not valid once it is filled in", self.key))
            }
        })
    }

    /// The value as trimmed, lower-case text, if it is a plain one.
    fn word(&self) -> Result<String> {
        let plain = !self.is_table() && !self.value.get_ref().is_array();
        Ok(if plain { self.scalar()?.trim().to_lowercase() } else { String::new() })
    }

    pub fn boolean(&self) -> Result<bool> {
        self.word()?.parse().map_err(|_| self.expected("true or false"))
    }

    pub fn integer(&self, least: u32, most: u32) -> Result<u32> {
        let number = self.word()?.parse().ok().filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| self.expected(&format!("a whole number from {least} to {most}")))
    }

    pub fn number(&self, what: &str, allowed: impl Fn(f64) -> bool) -> Result<f64> {
        self.word()?.parse().ok().filter(|number| allowed(*number)).ok_or_else(|| self.expected(what))
    }

    pub fn duration(&self) -> Result<Duration> {
        let text = self.word()?;
        match parse_duration(&text) {
            Some(duration) if duration <= MAX_DURATION => Ok(duration),
            Some(_) => Err(self.expected("at most 3650d")),
            None if text.parse::<f64>().is_ok_and(|amount| amount >= 0.0) && !self.written().contains("${") => {
                Err(self
                    .flaw(format!("the duration `{}` has no unit", self.key))
                    .help(format!("write \"{text}s\" or \"{text}ms\"")))
            }
            None => Err(self
                .expected("a duration such as \"250ms\", \"5s\" or \"1h30m\"")
                .help("the units are ms, s, m, h and d")),
        }
    }

    pub fn positive_duration(&self) -> Result<Duration> {
        Some(self.duration()?)
            .filter(|duration| *duration >= Duration::from_millis(1))
            .ok_or_else(|| self.expected("at least 1ms"))
    }

    pub fn size(&self) -> Result<usize> {
        let size = parse_size(&self.word()?).filter(|size| *size as u64 <= 1 << 32);
        size.ok_or_else(|| self.expected("a size with a unit, such as \"64KiB\" or \"10MiB\", of at most 4GiB"))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let word = self.word()?;
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        let found = choices.iter().find(|(name, _)| *name == word).map(|(_, value)| *value);
        found.ok_or_else(|| {
            self.flaw(format!("`{}` cannot be \"{}\"", self.key, self.written())).help(suggest(&word, &names))
        })
    }

    pub fn dependency_name(&self) -> Result<String> {
        let name = self.string()?.trim().to_owned();
        match self.context.dependencies.get().filter(|known| !known.contains(&name)) {
            Some(known) => Err(self
                .flaw(format!("no dependency is named `{}`", self.written()))
                .help(suggest(&name, &known.iter().map(String::as_str).collect::<Vec<_>>()))),
            None => Ok(name),
        }
    }

    pub fn header_name(&self) -> Result<HeaderName> {
        self.parsed(header_name)
    }

    /// Reads the key, where that is the user's to choose.
    pub fn parsed_key<T>(&self, parse: impl FnOnce(&str) -> std::result::Result<T, String>) -> Result<T> {
        parse(self.key).map_err(|reason| self.flaw(reason))
    }
}

pub(super) fn header_name(text: &str) -> std::result::Result<HeaderName, String> {
    text.trim().parse().map_err(|_| format!("`{text}` is not a header name"))
}

/// The keys of a table that have not been read yet.
#[derive(Clone)]
pub(super) struct Fields<'a> {
    pub node: Node<'a>,
    left: Vec<Node<'a>>,
    asked: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn take(&mut self, key: &'static str) -> Option<Node<'a>> {
        self.asked.push(key);
        self.left.iter().position(|entry| entry.key == key).map(|at| self.left.remove(at))
    }

    /// Looks at a key, whether or not it has been read.
    pub fn peek(&self, key: &str) -> Option<Node<'a>> {
        self.node.entries().ok()?.into_iter().find(|entry| entry.key == key)
    }

    pub fn get<T>(&mut self, key: &'static str, read: impl FnOnce(&Node<'a>) -> Result<T>) -> Result<Option<T>> {
        self.take(key).as_ref().map(read).transpose()
    }

    /// Overwrites `slot` if the key is there.
    pub fn set<T>(&mut self, key: &'static str, slot: &mut T, read: impl FnOnce(&Node<'a>) -> Result<T>) -> Result<()> {
        if let Some(value) = self.get(key, read)? {
            *slot = value;
        }
        Ok(())
    }

    /// The key's value, else the one inherited, else an error that shows `example`.
    pub fn need<T>(
        &mut self,
        key: &'static str,
        inherited: Option<T>,
        example: &str,
        read: impl FnOnce(&Node<'a>) -> Result<T>,
    ) -> Result<T> {
        // The keys that are left may be good ones, such as `then` beside a missing `when`.
        let is_slip = |entry: &&Node| {
            entry.key != "then" && strsim::osa_distance(&entry.key.to_lowercase(), key) <= 1 + key.len() / 8
        };
        self.get(key, read)?.or(inherited).ok_or_else(|| match self.left.iter().find(is_slip) {
            Some(slip) => self.unknown(slip.key, format!("did you mean `{key}`?")),
            None => {
                self.node.flaw(format!("`{}` needs `{key}`", self.node.key)).help(format!("add `{key} = {example}`"))
            }
        })
    }

    fn unknown(&self, key: &str, help: String) -> Flaw {
        let keys = self.node.value.get_ref().as_table().into_iter().flat_map(|table| table.keys());
        let span = keys.filter(|own| own.get_ref() == key).map(Spanned::span).next().unwrap_or(self.node.value.span());
        Flaw { at_key: true, ..Flaw::new(span, format!("unknown key `{key}`")).help(help) }
    }
}
