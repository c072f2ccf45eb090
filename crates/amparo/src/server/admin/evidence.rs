//! The admin routes for evidence, alerts and drills.

use std::sync::Arc;

use amparo_client::Problem;
use amparo_core::review::Proposal;
use amparo_store::{CallFilter, DrillOrder, ReportFilter};
use axum::extract::State;
use axum::routing::{delete, get};
use axum::{Json, Router};
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::Shared;
use super::input::{Answer, Filter, Given, Id};
use crate::patch::Patch;
use crate::server::Gateway;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Newer {
    #[serde(default)]
    after: u64,
}

pub fn routes() -> Router<Arc<Gateway>> {
    let series = async |State(gateway): Shared, Filter(Newer { after })| Json(gateway.store.series(after));
    let drills = async |State(gateway): Shared| Json(gateway.store.drills());
    Router::new()
        .route("/api/calls", get(calls))
        .route("/api/calls/{id}", get(call))
        .route("/api/report", get(report))
        .route("/api/tables/{dependency}", get(table))
        .route("/api/alerts", get(alerts))
        .route("/api/series", get(series))
        .route("/api/drills", get(drills).post(start_drill))
        .route("/api/drills/{dependency}", delete(stop_drill))
}

async fn calls(State(gateway): Shared, Filter(filter): Filter<CallFilter>) -> Answer {
    Ok(Json(gateway.store.calls(&filter).await?))
}

async fn call(State(gateway): Shared, Id(id): Id) -> Answer {
    let mut filter = CallFilter::default();
    filter.id = Some(id.clone());
    let found = gateway.store.calls(&filter).await?["calls"].get_mut(0).map(serde_json::Value::take);
    let detail = "No record has this id. Only calls with a failure are kept, within server.evidence.";
    let found = found.filter(|call| call["id"] == id.trim());
    Ok(Json(found.ok_or_else(|| Problem::new("unknown-call", StatusCode::NOT_FOUND, detail))?))
}

/// `patch` is null where there is no file, or where only `amparo report --patch` may show it.
async fn report(State(gateway): Shared, Filter(filter): Filter<ReportFilter>) -> Answer {
    let mut report = gateway.store.report(&filter).await?;
    let (proposals, file) =
        (Vec::<Proposal>::deserialize(&report["proposals"]).unwrap_or_default(), gateway.file.clone());
    let patch = tokio::task::spawn_blocking(move || {
        let file = file?;
        let patch = Patch::of(std::fs::read_to_string(&file).ok()?, &proposals)
            .ok()
            .filter(|patch| !patch.may_show_secrets())?;
        Some(patch.diff(&file.file_name()?.to_string_lossy(), 0))
    });
    report["patch"] = json!(patch.await.ok().flatten());
    Ok(Json(report))
}

async fn table(State(gateway): Shared, Id(dependency): Id) -> Answer {
    Ok(Json(gateway.store.table(&dependency).await?))
}

async fn alerts(State(gateway): Shared) -> Answer {
    Ok(Json(gateway.store.alerts().await?))
}

async fn start_drill(State(gateway): Shared, Given(order): Given<DrillOrder>) -> Answer {
    Ok(Json(gateway.store.start_drill(order).await?))
}

async fn stop_drill(State(gateway): Shared, Id(dependency): Id) -> Answer {
    Ok(Json(gateway.store.stop_drill(&dependency).await?))
}
