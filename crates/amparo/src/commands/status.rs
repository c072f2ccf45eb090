//! `amparo status`.

use std::error::Error;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use amparo_client::config::ServerConfig;
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;

use super::{Exit, columns, print, print_json};
use crate::cli::{ConfigFile, Status};

const PATIENCE: Duration = Duration::from_secs(5);

pub fn run(file: ConfigFile, args: Status) -> Exit {
    let server = match ServerConfig::load(file.path()) {
        Err(_) if file.is_absent() || args.admin.is_some() => ServerConfig::default(),
        server => server?,
    };
    let token = server.admin_token.or_else(|| std::env::var("AMPARO_ADMIN_TOKEN").ok());
    let mut address = args.admin.unwrap_or(server.admin_listen);
    if address.port() == 0 {
        return Err("admin_listen leaves the port to the system; give the one in the gateway's log with --admin".into());
    }
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let status = match runtime.block_on(async { tokio::time::timeout(PATIENCE, fetch(address, token)).await? }) {
        Ok(status) => status,
        Err(error) => {
            let root = std::iter::successors(Some(&*error), |error| (*error).source()).last().unwrap_or(&*error);
            eprintln!(
                "error: no status from the gateway at {address}: {root}\n help: is `amparo serve` running with this configuration?"
            );
            return Ok(ExitCode::FAILURE);
        }
    };
    if args.json {
        return print_json(&status);
    }
    print(&describe(&status));
    Ok(ExitCode::SUCCESS)
}

async fn fetch(address: SocketAddr, token: Option<String>) -> Result<Value, Box<dyn Error>> {
    let mut request = http::Request::get(format!("http://{address}/api/dependencies"));
    if let Some(token) = token {
        request = request.header(http::header::AUTHORIZATION, format!("Bearer {token}"));
    }
    let response =
        Client::builder(TokioExecutor::new()).build_http().request(request.body(Empty::<Bytes>::new())?).await?;
    if response.status() == http::StatusCode::UNAUTHORIZED {
        return Err("it wants its admin token, from the configuration or AMPARO_ADMIN_TOKEN".into());
    }
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()).into());
    }
    let status: Value = serde_json::from_slice(&response.into_body().collect().await?.to_bytes()).unwrap_or_default();
    if status["dependencies"].is_array() {
        Ok(status)
    } else {
        Err("what answers there is not Amparo's admin listener".into())
    }
}

fn describe(status: &Value) -> String {
    let text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    let slots = |of: &Value| {
        if of["in_flight"].is_null() { String::new() } else { format!("{}/{}", of["in_flight"], of["concurrency"]) }
    };
    let mut lines = vec![
        ["DEPENDENCY", "BREAKER", "IN FLIGHT", "OK", "PARTIAL", "FALLBACK", "FAILED", "UNKNOWN", "URL"]
            .map(String::from),
    ];
    for own in status["dependencies"].as_array().into_iter().flatten() {
        let calls = |outcomes: &[&str]| {
            outcomes.iter().filter_map(|outcome| own["calls"][outcome].as_u64()).sum::<u64>().to_string()
        };
        let [ok, partial, fallback, failed, unknown] =
            [&["ok"][..], &["partial"], &["stale", "static"], &["failed"], &["unknown"]].map(calls);
        lines.push([
            text(&own["name"]),
            text(&own["breaker"]),
            slots(own),
            ok,
            partial,
            fallback,
            failed,
            unknown,
            text(&own["url"]),
        ]);
        for route in own["routes"].as_array().into_iter().flatten() {
            let cells = [format!("  {}", text(&route["name"])), text(&route["breaker"]), slots(route)];
            lines.push(std::array::from_fn(|at| cells.get(at).cloned().unwrap_or_default()));
        }
    }
    columns(&lines)
}
