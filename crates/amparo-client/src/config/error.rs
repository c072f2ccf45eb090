//! Errors that point at their line, and show no secret that stands on it.

use std::fmt;
use std::ops::Range;

use toml::Spanned;
use toml::de::DeValue;

/// Keys whose values may be secrets.
const SENSITIVE: [&str; 8] = ["store", "headers", "token", "admin_token", "secrets", "oauth2", "url", "key"];

/// What is wrong, and where in the text.
#[derive(Debug)]
pub(super) struct Flaw {
    pub span: Range<usize>,
    pub message: String,
    pub help: Option<String>,
    /// The key is not known, so nothing is known about its value either, and it is not shown.
    pub at_key: bool,
}

impl Flaw {
    pub fn new(span: Range<usize>, message: impl Into<String>) -> Flaw {
        Flaw { span, message: message.into(), help: None, at_key: false }
    }

    pub fn help(self, help: impl Into<String>) -> Flaw {
        Flaw { help: Some(help.into()), ..self }
    }

    /// `tree` is `None` where the text is not TOML; then nobody can tell a secret from the rest, and no line is quoted.
    pub fn locate(self, file: &str, text: &str, tree: Option<&Spanned<DeValue>>) -> ConfigError {
        let at = text.floor_char_boundary(self.span.start);
        let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        let end = text[at..].find(['\r', '\n']).map_or(text.len(), |length| at + length);
        let (line, column) = (text[..at].matches('\n').count() + 1, text[start..at].chars().count() + 1);
        let quote = tree.map(|tree| {
            let (mut hidden, mut last_value_end) = (Vec::new(), self.span.end.min(end));
            visit(tree, false, &mut |span, sensitive| {
                if span.end > start && span.start < end {
                    last_value_end = last_value_end.max(span.end.min(end));
                    hidden.extend(sensitive.then_some(span.start + 1..span.end - 1));
                }
            });
            let comment = text[last_value_end..end].find('#').map_or(end, |length| last_value_end + length);
            let stop = if self.at_key { self.span.end.min(end) } else { comment };
            let show = |(offset, c): (usize, char)| match c {
                _ if hidden.iter().any(|range| range.contains(&(start + offset))) => '*',
                _ if c.is_control() => ' ',
                _ => c,
            };
            let shown: String = text[start..stop].char_indices().map(show).collect();
            (shown.trim_end().to_owned(), text[at..self.span.end.min(end)].chars().count().max(1))
        });
        ConfigError(Box::new(Detail {
            file: file.into(),
            position: Some((line, column)),
            message: self.message,
            help: self.help,
            quote,
        }))
    }
}

/// Calls `found` with each plain value, and whether it may be a secret.
fn visit(node: &Spanned<DeValue>, sensitive: bool, found: &mut impl FnMut(Range<usize>, bool)) {
    match node.get_ref() {
        DeValue::Table(table) => {
            for (key, value) in table {
                visit(value, sensitive || SENSITIVE.contains(&key.get_ref().as_ref()), found);
            }
        }
        DeValue::Array(items) => items.iter().for_each(|item| visit(item, sensitive, found)),
        _ => found(node.span(), sensitive),
    }
}

/// Why a configuration was refused. It prints as `file:line:column: reason`, the line, and a mend;
/// with `{:#}`, on one line and without the quote.
#[derive(Debug)]
pub struct ConfigError(Box<Detail>);

#[derive(Debug)]
struct Detail {
    file: String,
    position: Option<(usize, usize)>,
    message: String,
    help: Option<String>,
    /// The line, and how many of its characters are at fault.
    quote: Option<(String, usize)>,
}

impl ConfigError {
    pub(super) fn of_file(file: &str, message: String, help: Option<&str>) -> ConfigError {
        ConfigError(Box::new(Detail {
            file: file.into(),
            position: None,
            message,
            help: help.map(String::from),
            quote: None,
        }))
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Detail { file, position, message, help, quote } = &*self.0;
        let message: String = message.chars().map(|c| if c.is_control() && c != '\n' { ' ' } else { c }).collect();
        match position {
            Some((line, column)) => write!(f, "{file}:{line}:{column}: {message}")?,
            None => write!(f, "{file}: {message}")?,
        }
        if f.alternate() {
            return help.iter().try_for_each(|help| write!(f, " ({help})"));
        }
        if let (Some((line, column)), Some((text, width))) = (position, quote) {
            write!(f, "\n{line:>5} | {text}\n      | {}{}", " ".repeat(column - 1), "^".repeat(*width))?;
        }
        help.iter().try_for_each(|help| write!(f, "\n help: {help}"))
    }
}

impl std::error::Error for ConfigError {}
