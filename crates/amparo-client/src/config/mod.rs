//! Loading `amparo.toml`.

mod builder;
mod conditions;
mod dependency;
mod endpoint;
mod error;
mod fallback;
mod files;
mod node;
mod policy;
mod preset;
mod repeats;
mod routes;
mod rows;
mod server;
mod store;
mod telemetry;

use std::path::Path;

use amparo_core::policy::Policy;

pub use builder::{Builder, Settings};
pub use dependency::DependencyConfig;
pub use error::ConfigError;
pub use files::Files;
use node::{Context, Node, read_document};
pub use preset::{Rules, preset_names};
pub use server::ServerConfig;
pub use store::{Database, OutboxConfig};
pub(crate) use telemetry::OtlpConfig;
#[doc(hidden)]
pub use telemetry::ReceiverFormat;

/// A whole, valid configuration. It has no `Debug`, as it holds credentials.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    #[doc(hidden)]
    pub server: ServerConfig,
    #[doc(hidden)]
    pub dependencies: Vec<DependencyConfig>,
    #[doc(hidden)]
    pub outboxes: Vec<OutboxConfig>,
    pub(crate) receivers: Vec<DependencyConfig>,
    pub(crate) otlp: Option<OtlpConfig>,
}

impl Config {
    #[doc(hidden)]
    pub fn has_alert_receiver(&self) -> bool {
        !self.receivers.is_empty()
    }

    /// Reads a file such as `amparo.toml`. The files that it names are relative to it.
    pub fn load(path: impl AsRef<Path>) -> Result<Config, ConfigError> {
        let files = Files::default();
        Config::parse(&Config::read_text(path.as_ref(), &files)?, path.as_ref(), &files)
    }

    /// The text of the file at `path`, which is noted in `files`.
    #[doc(hidden)]
    pub fn read_text(path: &Path, files: &Files) -> Result<String, ConfigError> {
        files.read(path).map_err(|error| {
            let help = match error.kind() {
                std::io::ErrorKind::NotFound => Some("write one with `amparo init`, or name another with -c"),
                std::io::ErrorKind::InvalidData => Some("save the file as UTF-8"),
                _ => None,
            };
            ConfigError::of_file(&path.display().to_string(), format!("cannot read it: {error}"), help)
        })
    }

    /// Reads `text` as if it were the file at `path`. Every file that it refers to is noted in `files`.
    #[doc(hidden)]
    pub fn parse(text: &str, path: &Path, files: &Files) -> Result<Config, ConfigError> {
        let config = document(text, path, files, read)?;
        if config.dependencies.is_empty() {
            let help = "add `[dependencies.NAME]` with a `url`";
            return Err(ConfigError::of_file(&path.display().to_string(), "it names no dependency".into(), Some(help)));
        }
        Ok(config)
    }
}

impl ServerConfig {
    /// Reads `[server]` alone, which takes none of the providers' credentials.
    pub fn load(path: &Path) -> Result<ServerConfig, ConfigError> {
        let files = Files::default();
        document(&Config::read_text(path, &files)?, path, &files, |root| {
            Ok(server::read(root.entries()?.into_iter().find(|entry| entry.key == "server"))?.0)
        })
    }
}

fn document<T>(
    text: &str,
    path: &Path,
    files: &Files,
    read: impl FnOnce(Node) -> node::Result<T>,
) -> Result<T, ConfigError> {
    let context = Context::new(path.parent().unwrap_or(Path::new("")), files);
    read_document(&path.display().to_string(), text, &context, read)
}

fn read(root: Node) -> node::Result<Config> {
    let keys = ["server", "defaults", "dependencies", "outbox", "alert_receivers", "otlp"];
    let [server, defaults, dependencies, outboxes, receivers, otlp] =
        root.fields(|f| Ok(keys.map(|key| f.take(key))))?;
    let (mut server, mut listeners) = server::read(server)?;
    server.store = server.store.below(root.context.folder);
    let entries = dependencies.as_ref().map(Node::entries).transpose()?.unwrap_or_default();
    root.context.dependencies.get_or_init(|| entries.iter().map(|entry| entry.key.trim().into()).collect());
    let mut policy = Policy::default();
    if let Some(defaults) = defaults {
        defaults.fields(|fields| {
            if let Some(fact) = ["read", "repeatable", "idempotency"].into_iter().find_map(|key| fields.peek(key)) {
                let message = format!("`{}` is a fact about one provider, so it cannot stand in [defaults]", fact.key);
                return Err(fact.flaw(message).help("move it to a dependency or a route"));
            }
            policy::overlay(fields, &mut policy)
        })?;
    }
    let dependencies =
        entries.iter().map(|node| dependency::read(node, &policy, &mut listeners)).collect::<node::Result<_>>()?;
    let outboxes = outboxes.map(|node| node.list(store::outbox)).transpose()?.unwrap_or_default();
    let (listed, mut receivers) = (receivers, Vec::new());
    for node in listed.iter().flat_map(Node::items) {
        receivers.push(telemetry::receiver(node, &receivers)?);
    }
    Ok(Config { server, dependencies, outboxes, receivers, otlp: telemetry::otlp(&root, otlp)? })
}
