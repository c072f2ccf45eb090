//! Reading `[server]`.

use std::net::SocketAddr;
use std::time::Duration;

use super::node::{Fields, Node, Result};
use super::{Database, store};

/// The settings of the gateway process.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct ServerConfig {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    /// SQLite or PostgreSQL.
    pub store: Database,
    /// `None` for one per core.
    pub threads: Option<usize>,
    pub token: Option<String>,
    pub admin_token: Option<String>,
    /// Names, besides `localhost` and addresses, that a listener on loopback answers to.
    pub hosts: Vec<String>,
    /// How long a caller may take over its request line and headers.
    pub header_timeout: Duration,
    /// How long calls in flight may go on after SIGTERM.
    pub drain: Duration,
    /// Bytes that stale copies may take in all.
    pub stale_cache: usize,
    /// How long evidence is kept, and the bytes that its records may take in the store.
    pub evidence_keep: Duration,
    pub evidence_size: usize,
}

impl Default for ServerConfig {
    fn default() -> ServerConfig {
        ServerConfig {
            listen: ([127, 0, 0, 1], 7070).into(),
            admin_listen: ([127, 0, 0, 1], 7071).into(),
            store: Database::Sqlite("amparo.db".into()),
            threads: None,
            token: None,
            admin_token: None,
            hosts: Vec::new(),
            header_timeout: Duration::from_secs(10),
            drain: Duration::from_secs(25),
            stale_cache: 32 << 20,
            evidence_keep: Duration::from_secs(30 * 86_400),
            evidence_size: 256 << 20,
        }
    }
}

/// The addresses given out so far.
pub(super) struct Listeners {
    taken: Vec<SocketAddr>,
    has_token: bool,
}

impl Listeners {
    /// An address on which calls are accepted.
    pub fn for_callers(&mut self, node: &Node) -> Result<SocketAddr> {
        self.claim(node, self.has_token, "token")
    }

    fn claim(&mut self, node: &Node, guarded: bool, token_key: &str) -> Result<SocketAddr> {
        let address: SocketAddr = (node.scalar()?.trim().to_lowercase().replace("localhost:", "127.0.0.1:").parse())
            .map_err(|_| node.expected("an address and a port, such as \"127.0.0.1:7070\""))?;
        if !address.ip().is_loopback() && !guarded {
            return Err(node
                .flaw(format!("{address} can be reached from other machines, so `{token_key}` is required"))
                .help(format!(
                    "add `{token_key} = \"${{AMPARO_{}}}\"` to [server], or listen on 127.0.0.1",
                    token_key.to_uppercase()
                )));
        }
        let overlaps = |other: &SocketAddr| {
            other.ip() == address.ip() || other.ip().is_unspecified() || address.ip().is_unspecified()
        };
        if address.port() != 0 && self.taken.iter().any(|other| other.port() == address.port() && overlaps(other)) {
            return Err(node
                .flaw(format!("another listener already has port {}", address.port()))
                .help("give each listener its own port"));
        }
        self.taken.push(address);
        Ok(address)
    }
}

pub(super) fn read(node: Option<Node>) -> Result<(ServerConfig, Listeners)> {
    let mut server = ServerConfig::default();
    let mut listeners = Listeners { taken: vec![server.listen, server.admin_listen], has_token: false };
    if let Some(node) = node {
        node.fields(|fields| overlay(fields, &mut server, &mut listeners))?;
    }
    Ok((server, listeners))
}

fn overlay(fields: &mut Fields, server: &mut ServerConfig, listeners: &mut Listeners) -> Result<()> {
    let token = |node: &Node| match node.string()?.trim() {
        token if !token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic()) => Ok(token.to_owned()),
        _ => Err(node.expected("printable ASCII without spaces, and not empty")),
    };
    server.token = fields.get("token", token)?;
    server.admin_token = fields.get("admin_token", token)?;
    listeners.has_token = server.token.is_some();
    let defaults = [("listen", server.listen), ("admin_listen", server.admin_listen)];
    listeners.taken =
        defaults.iter().filter(|(key, _)| fields.peek(key).is_none()).map(|(_, address)| *address).collect();
    fields.set("listen", &mut server.listen, |node| listeners.for_callers(node))?;
    let guarded = server.admin_token.is_some();
    fields.set("admin_listen", &mut server.admin_listen, |node| listeners.claim(node, guarded, "admin_token"))?;
    fields.set("store", &mut server.store, store::store)?;
    server.threads = fields.get("threads", |node| Ok(node.integer(1, 1024)? as usize))?;
    fields.set("hosts", &mut server.hosts, |node| node.list(|item| Ok(item.string()?.trim().to_lowercase())))?;
    fields.set("header_timeout", &mut server.header_timeout, Node::positive_duration)?;
    fields.set("drain", &mut server.drain, Node::duration)?;
    fields.get("evidence", |node| {
        node.fields(|f| {
            f.set("keep", &mut server.evidence_keep, Node::positive_duration)?;
            f.set("size", &mut server.evidence_size, Node::size)
        })
    })?;
    fields.set("stale_cache", &mut server.stale_cache, Node::size)
}
