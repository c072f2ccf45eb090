//! Jobs as text.

use serde_json::Value;

use crate::commands::{age, columns, each, message, shorten, text};

fn state(job: &Value) -> String {
    match (job["in_doubt"] == true, job["blocked_by"].is_string()) {
        (true, _) => format!("{}, in doubt", text(&job["state"])),
        (_, true) => format!("{}, blocked", text(&job["state"])),
        _ => text(&job["state"]),
    }
}

fn request_line(job: &Value) -> String {
    format!("{} {}", text(&job["request"]["method"]), text(&job["request"]["path"]))
}

pub fn list(page: &Value) -> String {
    let mut rows = vec![["ID", "DEPENDENCY", "STATE", "CAUSE", "TRIES", "AGE", "REQUEST"].map(String::from)];
    rows.extend(each(&page["jobs"]).map(|job| {
        let [id, dependency, cause, attempts] = ["id", "dependency", "cause", "attempts"].map(|name| text(&job[name]));
        [id, dependency, state(job), cause, attempts, age(&job["created_at"]), shorten(&request_line(job), 48)]
    }));
    match (rows.len(), page["next"].is_null()) {
        (1, _) => "No job matches.".into(),
        (_, true) => columns(&rows),
        (_, false) => format!("{}\n\nThere are more: add `--after {}`.", columns(&rows), text(&page["next"])),
    }
}

pub fn job(job: &Value) -> String {
    let facts = [
        ("cause", "cause"),
        ("detail", "detail"),
        ("dependency", "dependency"),
        ("route", "route"),
        ("origin", "origin"),
        ("attempts", "attempts"),
        ("parts left", "pending"),
        ("operation", "operation"),
        ("sequence", "sequence"),
        ("blocked by", "blocked_by"),
        ("created", "created_at"),
        ("changed", "updated_at"),
        ("due", "due_at"),
        ("expires", "expires_at"),
        ("trace", "trace"),
    ];
    let mut rows = vec![["job".into(), text(&job["id"])], ["state".into(), state(job)]];
    rows.extend(
        facts.map(|(label, name)| [label.into(), text(&job[name])]).into_iter().filter(|row| !row[1].is_empty()),
    );
    let mut sections = vec![columns(&rows), message(&format!("Request: {}", request_line(job)), &job["request"])];
    sections.extend(job.get("response").map(|answer| message(&format!("Last answer: {}", answer["status"]), answer)));
    let act =
        |act: &Value| [format!("  {}", text(&act["at"])), text(&act["act"]), text(&act["by"]), text(&act["note"])];
    let acts: Vec<_> = each(&job["acts"]).map(act).collect();
    sections.extend((!acts.is_empty()).then(|| format!("Acts:\n{}", columns(&acts))));
    sections.join("\n\n")
}
