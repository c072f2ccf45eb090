//! `amparo drill`.

use std::process::ExitCode;

use serde_json::{Map, Value, json};

use super::api::{Api, with_id};
use super::{Exit, each, print, print_json, text};
use crate::cli::{ConfigFile, Drill};

pub fn run(file: ConfigFile, args: Drill) -> Exit {
    let api = Api::find(&file, &args.remote)?;
    let drills = match &args.dependency {
        None => api.get("/api/drills", "drills")?,
        Some(name) if args.stop => api.delete(&with_id("/api/drills", name), "drills")?,
        Some(name) => {
            let header =
                |line: &String| line.split_once(':').map(|(name, value)| (name.trim().into(), value.trim().into()));
            let headers = args
                .headers
                .iter()
                .map(header)
                .collect::<Option<Map<_, _>>>()
                .ok_or("write a header as `Name: value`")?;
            let order = json!({
                "dependency": name,
                "slow": args.slow,
                "refuse": args.refuse,
                "status": args.status,
                "headers": headers,
                "body": args.body.unwrap_or_default(),
                "share": args.share,
                "for": args.r#for,
                "by": args.by,
            });
            json!({ "drills": [api.post("/api/drills", &order, "effect")?] })
        }
    };
    if args.remote.json {
        return print_json(&drills);
    }
    let lines: Vec<_> = each(&drills["drills"]).map(describe).collect();
    print(&if lines.is_empty() { "No drill is under way.".into() } else { lines.join("\n") });
    Ok(ExitCode::SUCCESS)
}

fn describe(drill: &Value) -> String {
    let [dependency, effect, until, by] = ["dependency", "effect", "until", "by"].map(|name| text(&drill[name]));
    let share = drill["share"].as_f64().unwrap_or_default() * 100.0;
    format!(
        "{share:.0}% of the calls to {dependency} are {effect} until {until}, by {by}. `amparo drill {dependency} --stop` ends it."
    )
}
