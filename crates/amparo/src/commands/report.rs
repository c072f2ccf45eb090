//! `amparo report`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use amparo_client::Config;
use amparo_client::config::Files;
use amparo_core::review::Proposal;
use serde_json::Value;

use super::api::{Api, with_query};
use super::{Exit, columns, each, print, print_json, shorten, text, wrap};
use crate::cli::{ConfigFile, Report};
use crate::patch::Patch;

/// Groups that are listed under one cause.
const MOST_GROUPS: usize = 5;

pub fn run(file: ConfigFile, Report { patch, scope }: Report) -> Exit {
    let filter = [("since", Some(&*scope.since)), ("dependency", scope.dependency.as_deref())];
    let mut report = Api::find(&file, &scope.remote)?.get(&with_query("/api/report", &filter), "causes")?;
    if patch {
        return print_patch(file.path(), &serde_json::from_value::<Vec<Proposal>>(report["proposals"].take())?);
    }
    if scope.remote.json {
        return print_json(&report);
    }
    print(&describe(&report));
    Ok(ExitCode::SUCCESS)
}

fn print_patch(path: &Path, proposals: &[Proposal]) -> Exit {
    let unfit = |why: &dyn std::fmt::Display| format!("cannot make a patch for {}: {why}", path.display());
    let patch = Patch::of(std::fs::read_to_string(path).map_err(|error| unfit(&error))?, proposals)
        .map_err(|why| unfit(&why))?;
    // This shell may lack the variables that the file needs, and then neither version loads.
    if let (Ok(_), Err(error)) = (Config::load(path), Config::parse(&patch.new, path, &Files::default())) {
        return Err(unfit(&error).into());
    }
    if proposals.is_empty() {
        eprintln!("The evidence proposes no change.");
    }
    // `patch` refuses a name that is absolute or climbs.
    let inside = path.components().all(|part| matches!(part, std::path::Component::Normal(_)));
    let name = if inside { path.as_os_str() } else { path.file_name().unwrap_or_default() };
    let _ = std::io::stdout().write_all(patch.diff(&name.to_string_lossy(), 3).as_bytes());
    Ok(ExitCode::SUCCESS)
}

fn percent(share: &Value) -> String {
    share.as_f64().map_or("-".into(), |share| format!("{:.0}%", share * 100.0))
}

fn figures(name: String, verdict: String, of: &Value) -> [String; 7] {
    let interval = &of["retry_success_interval"];
    let success = match interval.is_null() {
        true => "-".into(),
        false => format!(
            "{} ({}-{})",
            percent(&of["retry_success"]),
            percent(&interval[0]).replace('%', ""),
            percent(&interval[1])
        ),
    };
    [
        name,
        verdict,
        text(&of["failures"]),
        text(&of["retries"]),
        success,
        percent(&of["cleared_within_minute"]),
        text(&of["finding"]),
    ]
}

fn causes(report: &Value) -> String {
    let heading = ["CAUSE", "VERDICT", "FAILURES", "RETRIES", "SUCCEEDED", "CLEARED IN 1m", "FINDING"];
    let mut rows = vec![heading.map(String::from)];
    for cause in each(&report["causes"]) {
        rows.push(figures(
            format!("{}: {}", text(&cause["dependency"]), text(&cause["cause"])),
            text(&cause["verdict"]),
            cause,
        ));
        let telling = each(&cause["groups"]).count() > 1 || cause["finding"] == "needs-row";
        for group in each(&cause["groups"]).take(if telling { MOST_GROUPS } else { 0 }) {
            let name = format!("  {} {}", text(&group["status"]), shorten(&text(&group["error_key"]), 32));
            rows.push(figures(name, String::new(), group));
        }
    }
    columns(&rows)
}

fn advice(cause: &Value) -> String {
    let successes = cause["successes_by_attempt"].as_object().into_iter().flatten();
    let successes: Vec<_> = successes.map(|(attempt, count)| format!("{count} on attempt {attempt}")).collect();
    let successes = if successes.is_empty() { String::new() } else { format!(" Successes: {}.", successes.join(", ")) };
    let [dependency, name, finding, advice] =
        ["dependency", "cause", "finding", "advice"].map(|name| text(&cause[name]));
    format!("{dependency}: {name} ({finding})\n{}", wrap(&(advice + &successes), "    "))
}

fn routes(report: &Value) -> Option<String> {
    let mut rows = vec![["ROUTE", "ATTEMPTS", "CUT SHORT", "P99", "TIMEOUT", "ADVICE"].map(String::from)];
    rows.extend(each(&report["routes"]).map(|route| {
        let millis = |name| route[name].as_u64().map_or("beyond".into(), |millis| format!("{millis} ms"));
        let [attempts, cut, advice] = ["attempts", "cut_short", "advice"].map(|name| text(&route[name]));
        [
            format!("{}: {}", text(&route["dependency"]), text(&route["route"])),
            attempts,
            cut,
            millis("p99_ms"),
            millis("timeout_ms"),
            advice,
        ]
    }));
    (rows.len() > 1).then(|| columns(&rows))
}

fn describe(report: &Value) -> String {
    let since = text(&report["since"]).get(..16).unwrap_or_default().replace('T', " ");
    let mut sections = vec![match each(&report["causes"]).next() {
        Some(_) => format!("Failures since {since} UTC\n\n{}", causes(report)),
        None => format!("No attempt has failed since {since} UTC."),
    }];
    sections.extend(
        each(&report["causes"])
            .filter(|cause| cause["finding"] != "sound" && cause["finding"] != "too-few")
            .map(advice),
    );
    sections.extend(routes(report));
    let dropped = &report["dropped"];
    sections.extend(
        (dropped != 0).then(|| format!("The counts are whole, though the records of {dropped} calls were not kept.")),
    );
    sections.push(match each(&report["proposals"]).count() {
        0 => "The evidence proposes no change.".into(),
        count => format!(
            "`amparo report --patch` prints {count} proposed change{} as a diff.",
            if count == 1 { "" } else { "s" }
        ),
    });
    sections.join("\n\n")
}
