//! The admin listener's routes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use amparo_client::Problem;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};

use super::{Gateway, access};

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn router(gateway: Arc<Gateway>) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/api/dependencies", get(dependencies))
        .fallback(not_found)
        .layer(middleware::from_fn_with_state(gateway.clone(), require_token))
        // Below the layer, so without the token: they tell nothing, and few health checkers can send one.
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .with_state(gateway)
}

fn answer(problem: Problem) -> Response {
    problem.document().map(Body::from)
}

async fn require_token(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let checked =
        gateway.settings.load().admin_token.as_deref().map(|token| access::check_admin_token(&request, token));
    match checked {
        Some(Err(problem)) => {
            ([(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))], answer(problem)).into_response()
        }
        _ => next.run(request).await,
    }
}

async fn metrics(State(gateway): State<Arc<Gateway>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, OPENMETRICS)], gateway.client.metrics())
}

async fn dependencies(State(gateway): State<Arc<Gateway>>) -> impl IntoResponse {
    Json(serde_json::json!({ "dependencies": gateway.client.status() }))
}

async fn ready(State(gateway): State<Arc<Gateway>>) -> impl IntoResponse {
    if gateway.draining.load(Relaxed) {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    } else {
        (StatusCode::OK, "ready\n")
    }
}

async fn not_found() -> Response {
    let detail = "This is the admin listener. It has /healthz, /readyz, /metrics and /api/dependencies.";
    answer(Problem::new("not-found", StatusCode::NOT_FOUND, detail))
}
