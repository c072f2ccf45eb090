//! `amparo status`.

use std::process::ExitCode;

use serde_json::Value;

use super::api::Api;
use super::{Exit, columns, each, print, print_json, text};
use crate::cli::{ConfigFile, Remote};

pub fn run(file: ConfigFile, remote: Remote) -> Exit {
    let status = Api::find(&file, &remote)?.get("/api/dependencies", "dependencies")?;
    if remote.json {
        return print_json(&status);
    }
    print(&describe(&status));
    if status["store"]["available"] == false {
        print(&format!("\nThe store is unavailable: {}", text(&status["store"]["error"])));
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(status: &Value) -> String {
    let slots = |of: &Value| {
        if of["in_flight"].is_null() { String::new() } else { format!("{}/{}", of["in_flight"], of["concurrency"]) }
    };
    let mut lines = vec![
        [
            "DEPENDENCY",
            "BREAKER",
            "IN FLIGHT",
            "OK",
            "PARTIAL",
            "FALLBACK",
            "FAILED",
            "UNKNOWN",
            "QUEUED",
            "PARKED",
            "URL",
        ]
        .map(String::from),
    ];
    for own in each(&status["dependencies"]) {
        let calls = |outcomes: &[&str]| {
            outcomes.iter().filter_map(|outcome| own["calls"][outcome].as_u64()).sum::<u64>().to_string()
        };
        let [ok, partial, fallback, failed, unknown] =
            [&["ok"][..], &["partial"], &["stale", "static"], &["failed"], &["unknown"]].map(calls);
        lines.push([
            text(&own["name"]),
            text(&own["breaker"]),
            slots(own),
            ok,
            partial,
            fallback,
            failed,
            unknown,
            ["waiting", "sending"].iter().filter_map(|state| own["jobs"][state].as_u64()).sum::<u64>().to_string(),
            text(&own["jobs"]["parked"]),
            text(&own["url"]),
        ]);
        for route in each(&own["routes"]) {
            let cells = [format!("  {}", text(&route["name"])), text(&route["breaker"]), slots(route)];
            lines.push(std::array::from_fn(|at| cells.get(at).cloned().unwrap_or_default()));
        }
    }
    columns(&lines)
}
