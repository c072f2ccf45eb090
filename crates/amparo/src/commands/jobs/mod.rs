//! `amparo jobs`.

mod act;
mod view;

use std::process::ExitCode;

use serde_json::json;

use super::api::{Api, with_id, with_query};
use super::{Exit, print, print_json};
use crate::cli::{ConfigFile, Jobs, JobsCommand};

pub fn run(file: ConfigFile, Jobs { remote, command }: Jobs) -> Exit {
    let (api, json) = (Api::find(&file, &remote)?, remote.json);
    let (answer, describe): (_, fn(&_) -> _) = match command {
        JobsCommand::List(list) => {
            let filters = [
                ("state", list.state.as_deref()),
                ("cause", list.cause.as_deref()),
                ("dependency", list.dependency.as_deref()),
                ("limit", Some(list.limit.as_str())),
                ("after", list.after.as_deref()),
            ];
            (api.get(&with_query("/api/jobs", &filters), "jobs")?, view::list)
        }
        JobsCommand::Show { id } => (api.get(&with_id("/api/jobs", &id), "id")?, view::job),
        JobsCommand::Release { order, new_key } => {
            return act::run(&api, "release", order, json!({ "new_key": new_key }), json);
        }
        JobsCommand::Resolve { order, finding } => {
            return act::run(&api, "resolve", order, json!({ "as": finding }), json);
        }
        JobsCommand::Close { order } => return act::run(&api, "close", order, json!({}), json),
        JobsCommand::Edit(edit) => {
            let changes = act::changes(&edit)?;
            return act::run(&api, "edit", edit.order, changes, json);
        }
    };
    if json {
        return print_json(&answer);
    }
    print(&describe(&answer));
    Ok(ExitCode::SUCCESS)
}
