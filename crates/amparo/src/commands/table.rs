//! `amparo table`.

use std::path::Path;
use std::process::ExitCode;

use amparo_client::config::Rules;
use amparo_core::table::Row;
use serde_json::json;

use super::{Exit, columns, load_dependency, print, print_json};
use crate::cli::Table;

fn shown(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

pub fn run(path: &Path, args: Table) -> Exit {
    let rules = match &args.preset {
        Some(preset) => Rules::of_preset(preset)?,
        None => load_dependency(path, &args.dependency.unwrap_or_default())?.rules,
    };
    if args.json {
        let row = |row: &Row| {
            json!({
                "name": row.name, "then": row.then, "origin": row.origin.name(), "when": shown(&row.when), "wait": shown(&row.wait),
                "pause": row.pause, "running": row.running, "breaker": row.breaker, "action": row.action, "note": row.note,
            })
        };
        return print_json(
            &json!({ "rows": rules.table.rows().map(row).collect::<Vec<_>>(), "wait": shown(&rules.table.wait), "partial_when": shown(&rules.table.partial_when) }),
        );
    }
    let mut lines = vec![["CAUSE", "THEN", "FROM", "WHEN"].map(String::from)];
    for row in rules.table.rows() {
        let mut details = describe(row).into_iter();
        lines.push([
            row.name.clone(),
            row.then.name().into(),
            row.origin.name().into(),
            details.next().unwrap_or_default(),
        ]);
        lines.extend(details.map(|detail| [String::new(), String::new(), String::new(), detail]));
    }
    print(&columns(&lines));
    if !rules.table.wait.is_empty() {
        print(&format!("\nRows without a wait of their own look in: {}", shown(&rules.table.wait).join(", ")));
    }
    if !rules.table.partial_when.is_empty() {
        print(&format!("\nA failed write is partial when: {}", shown(&rules.table.partial_when).join(", or ")));
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(row: &Row) -> Vec<String> {
    let mut lines: Vec<String> =
        row.when.iter().enumerate().map(|(at, when)| format!("{}{when}", if at > 0 { "or " } else { "" })).collect();
    lines.extend(lines.is_empty().then(|| "anything else".into()));
    lines.extend((!row.wait.is_empty()).then(|| format!("  wait: {}", shown(&row.wait).join(", "))));
    lines.extend(row.pause.then(|| "  pauses other calls".into()));
    lines.extend(row.running.then(|| "  an earlier copy is still running".into()));
    lines.extend((!row.breaker).then(|| "  does not count for the breaker".into()));
    lines.extend(row.action.iter().map(|action| format!("  action: {action}")));
    lines.extend(row.note.iter().map(|note| format!("  note: {note}")));
    lines
}
