//! `amparo check`.

use std::path::Path;
use std::process::ExitCode;

use amparo_client::Config;
use serde_json::json;

use super::{Exit, print, print_json};
use crate::cli::Check;

pub fn run(path: &Path, args: Check) -> Exit {
    let config = match Config::load(path) {
        Err(error) if args.json => {
            return print_json(&json!({ "valid": false, "error": error.to_string(), "findings": [] }))
                .and(Err(error.into()));
        }
        config => config?,
    };
    let audits: Vec<_> = config
        .dependencies
        .iter()
        .map(|dependency| (&dependency.name, dependency.audit(config.has_alert_receiver())))
        .collect();
    let count: usize = audits.iter().map(|(_, remarks)| remarks.len()).sum();
    if args.json {
        let findings = audits.iter().flat_map(|(name, remarks)| {
            remarks
                .iter()
                .map(move |remark| json!({ "dependency": name, "kind": remark.kind, "message": remark.message }))
        });
        print_json(&json!({ "valid": true, "findings": findings.collect::<Vec<_>>() }))?;
    } else {
        for (name, remarks) in &audits {
            print(&format!("{name}{}", if remarks.is_empty() { ": nothing to mend" } else { "" }));
            remarks.iter().for_each(|remark| print(&format!("  - {} [{}]", remark.message, remark.kind)));
        }
        print(&format!("{} is valid, with {count} finding{}.", path.display(), if count == 1 { "" } else { "s" }));
    }
    Ok(if args.strict && count > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
