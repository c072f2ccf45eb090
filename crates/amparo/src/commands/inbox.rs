//! `amparo inbox`.

use std::process::ExitCode;

use serde_json::Value;

use super::api::Api;
use super::{Exit, age, columns, each, print, print_json, text};
use crate::cli::{ConfigFile, Remote};

pub fn run(file: ConfigFile, remote: Remote) -> Exit {
    let inbox = Api::find(&file, &remote)?.get("/api/inbox", "causes")?;
    if remote.json {
        return print_json(&inbox);
    }
    print(&describe(&inbox));
    Ok(ExitCode::SUCCESS)
}

fn describe(inbox: &Value) -> String {
    let groups: Vec<_> = each(&inbox["causes"]).collect();
    let Some(first) = groups.first() else { return "The inbox is empty: nothing waits for a person.".into() };
    let row = |group: &&Value| {
        let kinds =
            [("parked", "parked"), ("in_doubt", "of them in doubt"), ("closed", "closed"), ("calls", "refused calls")];
        let held =
            kinds.iter().filter(|(kind, _)| group[kind] != 0).map(|(kind, name)| format!("{} {name}", group[kind]));
        [text(&group["dependency"]), text(&group["cause"]), age(&group["oldest"]), held.collect::<Vec<_>>().join(", ")]
    };
    let heading = ["DEPENDENCY", "CAUSE", "OLDEST", "WHAT WAITS"].map(String::from);
    let table = columns(&[heading].into_iter().chain(groups.iter().map(row)).collect::<Vec<_>>());
    let actions = groups.iter().map(|group| format!("\n    {}\n", text(&group["action"])));
    let lines =
        table.lines().zip(["".into()].into_iter().chain(actions)).map(|(line, action)| line.to_owned() + &action);
    let cause = if first["in_doubt"] != 0 { "resolve ID --as applied|absent" } else { "release --cause CAUSE" };
    format!(
        "{}\nSee them with `amparo jobs list --cause CAUSE`, and act with `amparo jobs {cause}`.",
        lines.collect::<Vec<_>>().join("\n")
    )
}
