//! `amparo calls`.

use std::process::ExitCode;

use serde_json::Value;

use super::api::{Api, with_id, with_query};
use super::{Exit, age, columns, each, message, print, print_json, shorten, text};
use crate::cli::{Calls, ConfigFile};

pub fn run(file: ConfigFile, args: Calls) -> Exit {
    let api = Api::find(&file, &args.remote)?;
    let filter = [
        ("operation", args.operation.as_deref()),
        ("trace", args.trace.as_deref()),
        ("cause", args.cause.as_deref()),
        ("dependency", args.dependency.as_deref()),
        ("since", args.since.as_deref()),
        ("until", args.until.as_deref()),
        ("limit", Some(&args.limit)),
        ("after", args.after.as_deref()),
    ];
    let found = match &args.id {
        Some(id) => api.get(&with_id("/api/calls", id), "attempts")?,
        None => api.get(&with_query("/api/calls", &filter), "calls")?,
    };
    if args.remote.json {
        return print_json(&found);
    }
    print(&if args.id.is_some() { whole(&found) } else { list(&found) });
    Ok(ExitCode::SUCCESS)
}

fn request_line(call: &Value) -> String {
    format!("{} {}", text(&call["request"]["method"]), text(&call["request"]["path"]))
}

fn outcome(call: &Value) -> String {
    text(&call["outcome"]) + if call["drill"] == true { " (drill)" } else { "" }
}

fn list(page: &Value) -> String {
    let mut rows = vec![["ID", "AGE", "DEPENDENCY", "OUTCOME", "CAUSE", "TRIES", "REQUEST"].map(String::from)];
    rows.extend(each(&page["calls"]).map(|call| {
        let [id, dependency, cause] = ["id", "dependency", "cause"].map(|name| text(&call[name]));
        let tries = each(&call["attempts"]).last().map_or("0".into(), |last| text(&last["number"]));
        [id, age(&call["at"]), dependency, outcome(call), cause, tries, shorten(&request_line(call), 48)]
    }));
    match (rows.len(), page["next"].is_null()) {
        (1, _) => "No call matches. Only calls that had a failure are kept.".into(),
        (_, true) => columns(&rows),
        (_, false) => format!("{}\n\nThere are more: add `--after {}`.", columns(&rows), text(&page["next"])),
    }
}

fn step(step: &Value) -> String {
    let took = format!("{:.0} ms", step["duration_ms"].as_f64().unwrap_or_default());
    let wait = step["wait_ms"].as_u64().map(|wait| format!("\n  then a wait of {wait} ms")).unwrap_or_default();
    if step["result"].is_string() {
        return format!("Probe at {}: {} in {took}{wait}", text(&step["at"]), text(&step["result"]));
    }
    let [number, at, cause, verdict] = ["number", "at", "cause", "verdict"].map(|name| text(&step[name]));
    let met = if step["status"].is_null() { text(&step["detail"]) } else { text(&step["status"]) };
    message(&format!("Attempt {number} at {at}: {cause} ({verdict}), {met}, in {took}"), &step["response"]) + &wait
}

fn whole(call: &Value) -> String {
    let mut facts = vec![["call".into(), text(&call["id"])], ["outcome".into(), outcome(call)]];
    let more = ["cause", "dependency", "route", "operation", "trace"].map(|name| [name.into(), text(&call[name])]);
    facts.extend(more.into_iter().filter(|fact| !fact[1].is_empty()));
    let mut steps: Vec<_> = each(&call["attempts"]).chain(each(&call["probes"])).collect();
    steps.sort_by_key(|step| step["at"].as_str());
    let opening = [columns(&facts), message(&format!("Request: {}", request_line(call)), &call["request"])];
    opening.into_iter().chain(steps.into_iter().map(step)).collect::<Vec<_>>().join("\n\n")
}
