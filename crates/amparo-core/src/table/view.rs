//! A table as it is shown and compared.

use std::fmt;

use serde_json::{Value, json};

use super::{Row, Table};
use crate::Fingerprint;

fn shown(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

impl Row {
    /// Its conditions and settings, a line each.
    pub fn details(&self) -> Vec<String> {
        let alternative = |(at, when)| format!("{}{when}", if at > 0 { "or " } else { "" });
        let mut lines: Vec<String> = self.when.iter().enumerate().map(alternative).collect();
        lines.extend(lines.is_empty().then(|| "anything else".into()));
        lines.extend((!self.wait.is_empty()).then(|| format!("  wait: {}", shown(&self.wait).join(", "))));
        lines.extend(self.pause.then(|| "  pauses other calls".into()));
        lines.extend(self.running.then(|| "  an earlier copy is still running".into()));
        lines.extend(self.doubt.then(|| "  a write may have been applied".into()));
        lines.extend((!self.breaker).then(|| "  does not count for the breaker".into()));
        lines.extend(self.action.iter().map(|action| format!("  action: {action}")));
        lines.extend(self.note.iter().map(|note| format!("  note: {note}")));
        lines
    }
}

impl Table {
    /// What holds for all its rows, a line each.
    pub fn settings(&self) -> Vec<String> {
        let all = [
            ("Rows without a wait of their own look in", shown(&self.wait).join(", ")),
            ("The error key is in", shown(&self.error_key).join(", ")),
            ("A failed write is partial when", shown(&self.partial_when).join(", or ")),
        ];
        all.iter().filter(|(_, text)| !text.is_empty()).map(|(what, text)| format!("{what}: {text}")).collect()
    }

    pub fn json(&self) -> Value {
        let row = |row: &Row| {
            json!({
                "name": row.name,
                "then": row.then,
                "origin": row.origin.name(),
                "when": shown(&row.when),
                "wait": shown(&row.wait),
                "pause": row.pause,
                "running": row.running,
                "doubt": row.doubt,
                "breaker": row.breaker,
                "action": row.action,
                "note": row.note,
            })
        };
        json!({
            "version": self.version(),
            "rows": self.rows().map(row).collect::<Value>(),
            "wait": shown(&self.wait),
            "partial_when": shown(&self.partial_when),
        })
    }

    /// The same for tables that read the same.
    pub fn version(&self) -> String {
        String::from(Fingerprint::of([self.to_string().as_bytes()]))[..12].into()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for row in self.rows() {
            writeln!(f, "{}: {} ({})", row.name, row.then.name(), row.origin.name())?;
            row.details().iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        self.settings().iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}
