//! The admin routes for jobs and the inbox.

use std::collections::BTreeMap;
use std::sync::Arc;

use amparo_store::{Act, Edit, JobFilter, Pick};
use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Shared;
use super::input::{Answer, Filter, Given, Id, Refusal, bad};
use crate::server::Gateway;

pub fn routes() -> Router<Arc<Gateway>> {
    let mut router = Router::new()
        .route("/api/inbox", get(async |State(gateway): Shared| -> Answer { Ok(Json(gateway.store.inbox().await?)) }))
        .route("/api/jobs", get(list))
        .route("/api/jobs/{id}", get(show).patch(|gateway, id, order| on_one(gateway, id, Verb::Edit, order)))
        .route("/api/jobs/{id}/resolve", post(|gateway, id, order| on_one(gateway, id, Verb::Resolve, order)))
        .route("/api/sweeps/{id}", get(sweep));
    for (name, verb) in
        [("release", Verb::Release), ("edit", Verb::Edit), ("resolve", Verb::Resolve), ("close", Verb::Close)]
    {
        router = router.route(&format!("/api/jobs/{name}"), post(move |gateway, order| on_many(gateway, verb, order)));
    }
    router
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Release,
    Edit,
    Resolve,
    Close,
}

/// The body of every act. Each takes the members that it needs, and any that are left over are refused.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    ids: Option<Vec<String>>,
    dependency: Option<String>,
    cause: Option<String>,
    by: Option<String>,
    note: Option<String>,
    new_key: Option<bool>,
    r#as: Option<String>,
    move_to: Option<String>,
    method: Option<String>,
    path: Option<String>,
    headers: Option<BTreeMap<String, Option<String>>>,
    /// A string is the body's text. Any other JSON is the body as it was written.
    body: Option<Box<RawValue>>,
}

impl Order {
    fn take_act(&mut self, verb: Verb) -> Result<Act, Refusal> {
        Ok(match verb {
            Verb::Release => Act::Release { new_key: self.new_key.take().unwrap_or(false) },
            Verb::Close => Act::Close,
            Verb::Resolve => match self.r#as.take().map(|text| text.trim().to_lowercase()).as_deref() {
                Some("applied") => Act::Resolve { applied: true },
                Some("absent") => Act::Resolve { applied: false },
                _ => return Err(bad(r#"Send {"as": "applied"} or {"as": "absent"}."#)),
            },
            Verb::Edit => {
                let mut edit = Edit::default();
                (edit.dependency, edit.method, edit.path) = (self.move_to.take(), self.method.take(), self.path.take());
                edit.headers = self.headers.take().unwrap_or_default();
                edit.body =
                    self.body.take().map(|raw| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().into()));
                Act::Edit(edit)
            }
        })
    }

    fn take_pick(&mut self) -> Result<Pick, Refusal> {
        match (self.ids.take(), self.dependency.take(), self.cause.take()) {
            (Some(ids), None, None) => Ok(Pick::Ids(ids)),
            (None, dependency, Some(cause)) => Ok(Pick::Cause { dependency, cause }),
            _ => Err(bad("Name the jobs with `ids`, or with `dependency` and `cause`.")),
        }
    }

    /// Who acts, and their note.
    fn finish(&self) -> Result<(&str, Option<&str>), Refusal> {
        let texts = [
            ("dependency", &self.dependency),
            ("cause", &self.cause),
            ("as", &self.r#as),
            ("move_to", &self.move_to),
            ("method", &self.method),
            ("path", &self.path),
        ];
        let others = [
            ("ids", self.ids.is_some()),
            ("new_key", self.new_key.is_some()),
            ("headers", self.headers.is_some()),
            ("body", self.body.is_some()),
        ];
        match texts.map(|(name, text)| (name, text.is_some())).into_iter().chain(others).find(|(_, left)| *left) {
            Some((name, _)) => Err(bad(format!("`{name}` does not go with this act."))),
            None => Ok((self.by.as_deref().unwrap_or("api"), self.note.as_deref())),
        }
    }
}

async fn list(State(gateway): Shared, Filter(filter): Filter<JobFilter>) -> Answer {
    Ok(Json(gateway.store.jobs(&filter).await?))
}

async fn show(State(gateway): Shared, Id(id): Id) -> Answer {
    Ok(Json(gateway.store.inspect(&id).await?))
}

async fn sweep(State(gateway): Shared, Id(id): Id) -> Answer {
    Ok(Json(gateway.store.sweep(&id).await?))
}

async fn on_one(State(gateway): Shared, Id(id): Id, verb: Verb, Given(mut order): Given<Order>) -> Answer {
    let act = order.take_act(verb)?;
    let (by, note) = order.finish()?;
    Ok(Json(gateway.store.act_on(&id, &act, by, note).await?))
}

async fn on_many(State(gateway): Shared, verb: Verb, Given(mut order): Given<Order>) -> Answer {
    let (pick, act) = (order.take_pick()?, order.take_act(verb)?);
    let (by, note) = order.finish()?;
    gateway.catch_up().await;
    Ok(Json(gateway.store.act(pick, act, by, note).await?))
}
