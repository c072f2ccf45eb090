//! Putting things on a terminal. What a provider or a caller wrote can neither drive it nor forge a line.

use std::io::Write;
use std::process::ExitCode;

use amparo_client::clock;
use amparo_core::Moment;
use serde_json::Value;

use super::Exit;

/// Control characters, and those that turn the direction of text.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn one_line(text: &str) -> String {
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().collect() } else { c.to_string() }).collect()
}

pub fn print(text: &str) {
    // A reader that has left, such as `head`, wants no more.
    let _ = writeln!(std::io::stdout(), "{}", text.split('\n').map(one_line).collect::<Vec<_>>().join("\n"));
}

pub fn print_json(value: &impl serde::Serialize) -> Exit {
    // JSON escapes only the controls below a space, and a terminal obeys others too.
    let escape = |c: char| if c > ' ' && is_unsafe(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    let _ =
        writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value)?.chars().map(escape).collect::<String>());
    Ok(ExitCode::SUCCESS)
}

/// Rows as left-aligned columns.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let pad = |(cell, width): (&String, usize)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count());
        row.iter().zip(widths).map(pad).collect::<String>()
    };
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

/// A JSON value on one line. Null is empty.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => one_line(text),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

pub fn each(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

pub fn shorten(text: &str, width: usize) -> String {
    if text.chars().count() > width { text.chars().take(width - 1).chain(['…']).collect() } else { text.into() }
}

/// Prose in lines of at most 100 characters, each after `indent`.
pub fn wrap(text: &str, indent: &str) -> String {
    let mut lines = Vec::<String>::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < 100) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("{indent}{word}")),
        }
    }
    lines.join("\n")
}

/// How long ago a time was, in its largest unit.
pub fn age(time: &Value) -> String {
    let Some(then) = time.as_str().and_then(Moment::parse) else { return String::new() };
    match clock::now().since(then).as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// A request's or a response's headers and body, indented below `heading`.
pub fn message(heading: &str, message: &Value) -> String {
    let headers = message["headers"].as_object().into_iter().flatten();
    let headers = headers.map(|(name, value)| format!("\n  {name}: {}", text(value)));
    let body = message["body"].as_str().unwrap_or_default().lines().map(|line| format!("\n  | {}", one_line(line)));
    let cut = (message["truncated"] == true).then(|| "\n  (the rest was not kept)".into());
    [heading.into()].into_iter().chain(headers).chain(body).chain(cut).collect()
}
