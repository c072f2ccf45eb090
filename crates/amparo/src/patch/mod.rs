//! The report's proposals as a diff of the configuration.

mod edit;

use amparo_core::review::Proposal;
use similar::{ChangeTag, TextDiff};

const BOM: char = '\u{feff}';

/// Keys whose lines hold no credential.
const PLAIN: [&str; 27] = [
    "causes",
    "routes",
    "name",
    "when",
    "then",
    "action",
    "note",
    "wait",
    "doubt",
    "pause",
    "running",
    "breaker",
    "match",
    "read",
    "repeatable",
    "timeouts",
    "retry",
    "response",
    "total",
    "connect",
    "attempts",
    "base",
    "bulkhead",
    "budget",
    "mode",
    "preset",
    "error_key",
];

/// Keys whose values may, wherever they stand in a line.
const RISKY: [&str; 7] = ["headers", "secrets", "url", "oauth2", "tls", "body", "request"];

pub struct Patch {
    old: String,
    pub new: String,
}

fn is_plain(line: &str) -> bool {
    let line = line.trim_start_matches(BOM).trim();
    match line.split_once('=') {
        _ if RISKY.iter().any(|key| line.contains(key)) && line.contains('=') => false,
        // It may be a credential that was commented out.
        _ if line.starts_with('#') => !line.contains(['=', '/']),
        None => line.is_empty() || line.starts_with(['[', ']']),
        Some((key, _)) => {
            PLAIN.contains(&key.trim_start_matches(['{', ' ']).split('.').next().unwrap_or_default().trim())
        }
    }
}

impl Patch {
    /// `old` is the file as it is on disk. An error says why it cannot take the proposals.
    pub fn of(old: String, proposals: &[Proposal]) -> Result<Patch, String> {
        let edited = edit::apply(&old.trim_start_matches(BOM).replace("\r\n", "\n"), proposals)?;
        let edited = if old.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited };
        let new =
            if proposals.is_empty() { old.clone() } else { old.matches(BOM).take(1).collect::<String>() + &edited };
        Ok(Patch { old, new })
    }

    /// Whether a line that it changes may hold a credential, as when a whole dependency stands on one.
    pub fn may_show_secrets(&self) -> bool {
        let diff = TextDiff::from_lines(&self.old, &self.new);
        diff.iter_all_changes().any(|change| change.tag() == ChangeTag::Delete && !is_plain(change.value()))
    }

    /// With up to `context` lines around each change, but fewer where those may hold a credential.
    pub fn diff(&self, file: &str, context: usize) -> String {
        let diff = TextDiff::from_lines(&self.old, &self.new);
        let is_safe = |radius: &usize| {
            let shown = diff.grouped_ops(*radius).concat();
            shown
                .iter()
                .flat_map(|op| diff.iter_changes(op))
                .all(|line| line.tag() != ChangeTag::Equal || is_plain(line.value()))
        };
        let radius = (0..=context).rev().find(is_safe).unwrap_or(0);
        // `patch` takes a name with spaces only if a tab ends it.
        let file = format!("{file}{}", if file.contains(' ') { "\t" } else { "" });
        diff.unified_diff().context_radius(radius).header(&file, &file).to_string()
    }
}
