//! The admin API of a running gateway, for the commands that ask one.

use std::error::Error;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use amparo_client::config::ServerConfig;
use bytes::Bytes;
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::cli::{ConfigFile, Remote};

/// Longer than the slowest query that the store allows.
const PATIENCE: Duration = Duration::from_secs(70);

/// The command was sound, and the gateway did not carry it out.
#[derive(Debug)]
pub struct NotDone(pub String);

impl fmt::Display for NotDone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for NotDone {}

pub struct Api {
    address: SocketAddr,
    token: Option<String>,
    runtime: Runtime,
}

/// `path` with the parameters that have a value.
pub fn with_query(path: &str, parameters: &[(&str, Option<&str>)]) -> String {
    let given = parameters.iter().filter_map(|(name, value)| Some((name, (*value)?)));
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish())
}

/// `id` as one segment below `path`.
pub fn with_id(path: &str, id: &str) -> String {
    format!("{path}/{}", form_urlencoded::byte_serialize(id.trim().as_bytes()).collect::<String>())
}

impl Api {
    pub fn find(file: &ConfigFile, remote: &Remote) -> Result<Api, Box<dyn Error>> {
        let server = match ServerConfig::load(file.path()) {
            Err(_) if file.is_absent() || remote.admin.is_some() => ServerConfig::default(),
            server => server?,
        };
        let token = server.admin_token.or_else(|| std::env::var("AMPARO_ADMIN_TOKEN").ok());
        let mut address = remote.admin.unwrap_or(server.admin_listen);
        if address.port() == 0 {
            return Err(
                "admin_listen leaves the port to the system; give the one in the gateway's log with --admin".into()
            );
        }
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        Ok(Api { address, token, runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()? })
    }

    /// `member` is one that the answer must have, or else something other than Amparo is answering.
    pub fn get(&self, target: &str, member: &str) -> Result<Value, Box<dyn Error>> {
        self.ask(Method::GET, target, Bytes::new(), member)
    }

    pub fn post(&self, target: &str, body: &Value, member: &str) -> Result<Value, Box<dyn Error>> {
        self.ask(Method::POST, target, body.to_string().into(), member)
    }

    pub fn delete(&self, target: &str, member: &str) -> Result<Value, Box<dyn Error>> {
        self.ask(Method::DELETE, target, Bytes::new(), member)
    }

    fn ask(&self, method: Method, target: &str, body: Bytes, member: &str) -> Result<Value, Box<dyn Error>> {
        let silent = |why: &dyn fmt::Display| {
            let help = "is `amparo serve` running with this configuration?";
            NotDone(format!("no answer from the gateway at {}: {why}\n help: {help}", self.address))
        };
        let exchange = async { tokio::time::timeout(PATIENCE, self.exchange(method, target, body)).await? };
        let (status, answer) = self.runtime.block_on(exchange).map_err(|error| {
            silent(std::iter::successors(Some(&*error), |error| (*error).source()).last().unwrap_or(&*error))
        })?;
        match (status, answer["detail"].as_str().map(super::one_line)) {
            (StatusCode::UNAUTHORIZED, _) => {
                Err(NotDone("the gateway wants its admin token, from the configuration or AMPARO_ADMIN_TOKEN".into())
                    .into())
            }
            _ if status.is_success() && answer.get(member).is_some() => Ok(answer),
            (StatusCode::BAD_REQUEST, Some(detail)) => Err(detail.into()),
            (_, Some(detail)) => Err(NotDone(detail).into()),
            _ => Err(silent(&"what answers there is not Amparo's admin listener").into()),
        }
    }

    async fn exchange(&self, method: Method, target: &str, body: Bytes) -> Result<(StatusCode, Value), Box<dyn Error>> {
        let mut request = http::Request::builder().method(method).uri(format!("http://{}{target}", self.address));
        if let Some(token) = &self.token {
            request = request.header(http::header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let client = Client::builder(TokioExecutor::new()).build_http();
        let (head, body) = client.request(request.body(Full::new(body))?).await?.into_parts();
        Ok((head.status, serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default()))
    }
}
