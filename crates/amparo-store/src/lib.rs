//! What makes Amparo durable: jobs and their worker, the inbox, the outbox and the evidence, on SQLite or PostgreSQL.
//!
//! Opening a [`Store`] for a [`Client`](amparo_client::Client) lets that client accept jobs, and keeps its budgets, its
//! writes in doubt and its stale copies across restarts.
//!
//! ```no_run
//! use amparo_client::{Body, Client, Config};
//! use amparo_store::Store;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let config = Config::load("amparo.toml")?;
//! let client = Client::new(config.clone());
//! let store = Store::open(&config, &client).await?;
//!
//! let sale = http::Request::post("/").header("amparo-mode", "async").body(Body::from(r#"{"total":120}"#))?;
//! let response = client.call("erp", "/sales".into(), sale).await;
//! assert_eq!(response.status(), 202);
//!
//! store.close().await;
//! # Ok(())
//! # }
//! ```

mod db;
mod evidence;
mod hub;
mod inbox;
mod jobs;
mod keeper;
mod outbox;
mod stale;
mod store;
mod watch;
mod worker;

pub use evidence::{CallFilter, ReportFilter};
pub use inbox::{Act, Edit, JobFilter, Pick};
pub use outbox::{Dialect, outbox_schema};
pub use store::{OpenError, Store};
pub use watch::DrillOrder;
