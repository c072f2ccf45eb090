//! Acting on jobs, and following an act until it has ended.

use std::error::Error;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::cli::{Edit, Order};
use crate::commands::api::{Api, with_id};
use crate::commands::{Exit, each, print, print_json, text};

const POLL: Duration = Duration::from_millis(250);

pub fn changes(edit: &Edit) -> Result<Value, Box<dyn Error>> {
    let header = |line: &String| {
        let (name, value) =
            line.split_once(':').ok_or("write a header as \"Name: value\", or \"Name:\" to remove it")?;
        Ok::<_, &str>((name.to_owned(), json!(Some(value.trim()).filter(|value| !value.is_empty()))))
    };
    let headers: Map<_, _> = edit.header.iter().map(header).collect::<Result<_, _>>()?;
    let read = |path: &std::path::PathBuf| {
        let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Ok::<_, String>(text.trim_start_matches('\u{feff}').to_owned())
    };
    let body = edit.body_file.as_ref().map(read).transpose()?.or(edit.body.clone());
    Ok(json!({ "method": edit.method, "path": edit.path, "headers": headers, "body": body, "move_to": edit.move_to }))
}

pub fn run(api: &Api, verb: &str, order: Order, mut body: Value, json: bool) -> Exit {
    body["ids"] = json!(Some(order.ids).filter(|ids| !ids.is_empty()));
    (body["cause"], body["dependency"]) = (json!(order.cause), json!(order.dependency));
    (body["by"], body["note"]) = (json!(order.by), json!(order.note));
    let mut progress = api.post(&format!("/api/jobs/{verb}"), &body, "state")?;
    let (terminal, mut shown) = (std::io::stderr().is_terminal(), String::new());
    while progress["state"] == "scouting" || progress["state"] == "working" {
        let line = so_far(&progress);
        match terminal {
            true => eprint!("\r\x1b[K{line}"),
            false if line != shown => eprintln!("{line}"),
            false => {}
        }
        shown = line;
        std::thread::sleep(POLL);
        progress = api.get(&with_id("/api/sweeps", &text(&progress["id"])), "state")?;
    }
    if terminal && !shown.is_empty() {
        eprint!("\r\x1b[K");
    }
    if json {
        print_json(&progress)?;
    } else {
        print(&summary(verb, &progress));
    }
    let whole = progress["state"] == "done" && each(&progress["refused"]).next().is_none();
    Ok(if whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn so_far(progress: &Value) -> String {
    if progress["state"] == "scouting" {
        let news = progress["detail"].as_str().map_or("One job has gone first.".into(), |_| text(&progress["detail"]));
        return format!("{news} The rest follow it, even if you leave.");
    }
    let [done, total] = ["done", "total"].map(|member| progress[member].as_u64().unwrap_or(0));
    let cells = (done * 30).checked_div(total).unwrap_or(0).min(30) as usize;
    format!("{}{} {done} of {total}", "█".repeat(cells), "·".repeat(30 - cells))
}

fn summary(verb: &str, progress: &Value) -> String {
    if progress["state"] == "stopped" {
        return format!("{}\nSee why with `amparo jobs show {}`.", text(&progress["detail"]), text(&progress["scout"]));
    }
    if progress["total"] == 0 {
        return "Only waiting callers had met this cause, so there was no job.".into();
    }
    let past = match verb {
        "release" => "Released",
        "edit" => "Edited",
        "resolve" => "Resolved",
        _ => "Closed",
    };
    let jobs = if progress["total"] == 1 { "job" } else { "jobs" };
    let next = if verb == "edit" { " A parked or closed job goes out once it is released." } else { "" };
    let mut lines = vec![format!("{past} {} of {} {jobs}.{next}", progress["done"], progress["total"])];
    for refused in each(&progress["refused"]) {
        lines.push(format!("{} left: {}", refused["count"], text(&refused["reason"])));
        lines.extend(each(&refused["ids"]).take(5).map(|id| format!("  {}", text(id))));
    }
    lines.join("\n")
}
