//! `amparo backtest`: the stored attempts, judged anew by the table in the given file.

use std::collections::BTreeMap;
use std::process::ExitCode;

use amparo_client::Config;
use amparo_client::config::DependencyConfig;
use amparo_client::observe::Replay;
use amparo_core::Request;
use amparo_core::table::Transport;
use base64::Engine;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use serde::Serialize;
use serde_json::Value;

use super::api::{Api, with_query};
use super::{Exit, columns, each, load_dependency, print, print_json, text};
use crate::cli::{ConfigFile, Scope};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Ruling {
    cause: String,
    verdict: String,
}

#[derive(Serialize)]
struct Difference {
    dependency: String,
    was: Ruling,
    now: Ruling,
    attempts: u64,
    /// Of those, the ones whose call went on to succeed.
    then_succeeded: u64,
    example: String,
}

#[derive(Default, Serialize)]
struct Outcome {
    attempts: u64,
    changed: u64,
    /// Attempts that cannot be judged anew: their body was cut, they were a token server's, or their dependency is gone.
    skipped: u64,
    changes: Vec<Difference>,
}

fn content(message: &Value) -> (HeaderMap, Bytes) {
    let headers = message["headers"].as_object().into_iter().flatten();
    let header = |(name, value): (&String, &Value)| {
        Some((name.parse().ok()?, HeaderValue::from_bytes(value.as_str()?.as_bytes()).ok()?))
    };
    let bytes =
        message["body_base64"].as_str().and_then(|text| base64::engine::general_purpose::STANDARD.decode(text).ok());
    (
        headers.filter_map(header).collect(),
        bytes.unwrap_or_else(|| message["body"].as_str().unwrap_or_default().into()).into(),
    )
}

fn judge(dependency: &DependencyConfig, call: &Value, attempt: &Value) -> Option<Ruling> {
    let (sent, (headers, body)) = (&call["request"], content(&call["request"]));
    let request = Request {
        method: sent["method"].as_str()?.parse().ok()?,
        target: sent["path"].as_str()?.into(),
        headers,
        body,
    };
    let transport = Transport::ALL.into_iter().find(|kind| attempt["transport"] == kind.name());
    let (headers, body) = content(&attempt["response"]);
    let mut response = http::Response::new(body);
    if transport.is_none() {
        let status = attempt["status"].as_u64().filter(|_| attempt["response"]["truncated"] != true)?;
        (*response.status_mut(), *response.headers_mut()) = ((status as u16).try_into().ok()?, headers);
    }
    let replay = Replay {
        route: call["route"].as_str(),
        keyed: attempt["keyed"] == true,
        queued: attempt["queued"] == true,
        transport,
    };
    let cause = dependency.rules.replay(dependency.url(), &request, &replay, response).cause;
    Some(Ruling { verdict: dependency.rules.table.row_or_unclassified(&cause).then.name().into(), cause })
}

pub fn run(file: ConfigFile, scope: Scope) -> Exit {
    let (config, api) = (Config::load(file.path())?, Api::find(&file, &scope.remote)?);
    if let Some(name) = &scope.dependency {
        load_dependency(file.path(), name)?;
    }
    let (mut outcome, mut changes, mut after) = (Outcome::default(), BTreeMap::new(), Some(String::new()));
    while let Some(cursor) = after {
        let filter = [
            ("since", Some(&*scope.since)),
            ("dependency", scope.dependency.as_deref()),
            ("limit", Some("1000")),
            ("after", Some(&cursor)),
        ];
        let page = api.get(&with_query("/api/calls", &filter), "calls")?;
        for call in each(&page["calls"]) {
            let dependency = config.dependencies.iter().find(|own| call["dependency"] == own.name);
            for attempt in each(&call["attempts"]).filter(|attempt| attempt["then"] != "ok" && attempt["drill"] != true)
            {
                outcome.attempts += 1;
                let was = Ruling { cause: text(&attempt["cause"]), verdict: text(&attempt["then"]) };
                let now = dependency.and_then(|dependency| judge(dependency, call, attempt));
                outcome.skipped += u64::from(now.is_none());
                let Some(now) = now.filter(|now| *now != was) else { continue };
                let (dependency, example) = (text(&call["dependency"]), text(&call["id"]));
                let key = (dependency.clone(), was.clone(), now.clone());
                let change = changes.entry(key).or_insert(Difference {
                    dependency,
                    was,
                    now,
                    attempts: 0,
                    then_succeeded: 0,
                    example,
                });
                change.attempts += 1;
                change.then_succeeded += u64::from(call["outcome"] == "ok");
                outcome.changed += 1;
            }
        }
        after = page["next"].as_str().map(String::from);
    }
    outcome.changes = changes.into_values().collect();
    if scope.remote.json {
        return print_json(&outcome);
    }
    print(&describe(&outcome));
    Ok(ExitCode::SUCCESS)
}

fn describe(Outcome { attempts, changed, skipped, changes }: &Outcome) -> String {
    let mut rows = vec![["DEPENDENCY", "WAS", "WOULD BE", "ATTEMPTS", "THEN SUCCEEDED", "EXAMPLE"].map(String::from)];
    rows.extend(changes.iter().map(|change| {
        let [was, now] = [&change.was, &change.now].map(|ruling| format!("{} ({})", ruling.cause, ruling.verdict));
        [
            change.dependency.clone(),
            was,
            now,
            change.attempts.to_string(),
            change.then_succeeded.to_string(),
            change.example.clone(),
        ]
    }));
    let table = if changes.is_empty() { String::new() } else { columns(&rows) + "\n\n" };
    let skipped = if *skipped > 0 { format!(" {skipped} could not be judged anew.") } else { String::new() };
    format!("{table}{changed} of {attempts} stored failures would be classified differently.{skipped}")
}
