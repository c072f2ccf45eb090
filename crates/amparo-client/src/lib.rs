//! Calls to third-party APIs with Amparo's protections: the engine behind the gateway.
//!
//! ```no_run
//! use amparo_client::{Body, Client, Config};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new(Config::load("amparo.toml")?);
//! let response = client.call("rates", "/usd".into(), http::Request::new(Body::default())).await;
//! println!("{} {:?}", response.status(), response.headers()["amparo-outcome"]);
//! # Ok(())
//! # }
//! ```

mod body;
mod call;
mod client;
#[doc(hidden)]
pub mod clock;
pub mod config;
mod dependency;
mod drill;
mod explain;
mod headers;
mod metrics;
mod oauth2;
#[doc(hidden)]
pub mod observe;
mod problem;
#[doc(hidden)]
pub mod queue;
mod spans;
mod stale;
mod status;
mod trace;
mod transport;
mod witness;

pub use body::Body;
pub use client::Client;
pub use config::{Config, ConfigError};
pub use explain::{Explanation, PartExplanation};
pub use problem::Problem;
pub use status::{DependencyStatus, RouteStatus};
