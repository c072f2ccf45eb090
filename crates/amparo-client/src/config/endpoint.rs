//! Reading how to reach a provider: `url`, `tls`, `protocol`, `pool` and `oauth2`.

use std::time::Duration;

use amparo_core::Fingerprint;
use url::Url;

use super::node::{Fields, Node, Result};
use crate::oauth2::Credentials;
use crate::transport::{Endpoint, Protocol, Trust};

pub(super) const MAX_AGE: Duration = Duration::from_secs(60);
pub(super) const MAX_IDLE: Duration = Duration::from_secs(30);

/// The provider's endpoint, and its token server's credentials.
pub(super) fn read(fields: &mut Fields) -> Result<(Endpoint, Option<Credentials>)> {
    let (url_node, url) = fields.need("url", None, "\"https://api.example.com/v1\"", |node| Ok((*node, url(node)?)))?;
    if url.query().is_some() {
        return Err(url_node
            .flaw("`url` cannot have a query")
            .help("add a parameter with `secrets = [{ query = \"name\", value = \"...\" }]`"));
    }
    let trust = match fields.take("tls") {
        Some(node) if url.scheme() == "http" => {
            return Err(node.flaw("`tls` has no effect on an http:// URL").help("use https://"));
        }
        Some(node) => trust(&node)?,
        None => Trust::default(),
    };
    let protocols = [("auto", Protocol::Auto), ("http1", Protocol::Http1), ("http2", Protocol::Http2)];
    let protocol = fields.get("protocol", |node| node.choice(&protocols))?.unwrap_or(Protocol::Auto);
    let (mut max_age, mut max_idle) = (MAX_AGE, MAX_IDLE);
    fields.get("pool", |node| {
        node.fields(|f| {
            f.set("max_age", &mut max_age, Node::duration)?;
            f.set("max_idle", &mut max_idle, Node::duration)
        })
    })?;
    let at_fault = fields.peek("tls").unwrap_or(url_node);
    let endpoint = |url, protocol, trust: &Trust| {
        Endpoint::new(url, protocol, trust, max_age, max_idle).map_err(|reason| at_fault.flaw(reason))
    };
    let oauth2 = fields.get("oauth2", |node| {
        node.fields(|f| {
            let token_url = f.need("token_url", None, "\"https://auth.example.com/token\"", self::url)?;
            let own_trust = f.get("tls", self::trust)?;
            let server = endpoint(token_url, Protocol::Auto, own_trust.as_ref().unwrap_or(&trust))?;
            let id = f.need("client_id", None, "\"...\"", Node::scalar)?;
            let secret = f.need("client_secret", None, "\"${CLIENT_SECRET}\"", Node::scalar)?;
            let scopes = f.get("scopes", |n| n.list(|item| item.string()))?.unwrap_or_default().join(" ");
            let in_body = f.get("auth", |n| n.choice(&[("basic", false), ("body", true)]))?.unwrap_or(false);
            let account = Fingerprint::of([server.url.as_str().as_bytes(), id.as_bytes(), scopes.as_bytes()]);
            Ok(Credentials::new(server, account, &id, &secret, &scopes, in_body))
        })
    })?;
    Ok((endpoint(url, protocol, &trust)?, oauth2))
}

/// Never quotes the URL, which may hold a secret.
pub(super) fn url(node: &Node) -> Result<Url> {
    let wrong = |reason: &str| {
        node.flaw(format!("`{}` {reason}", node.key)).help("write it like \"https://api.example.com/v1\"")
    };
    let url = Url::parse(node.string()?.trim()).map_err(|error| wrong(&format!("is not a URL: {error}")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(wrong("must start with http:// or https://"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(node
            .flaw(format!("`{}` cannot hold a user or a password", node.key))
            .help("send them with `headers = { Authorization = \"Basic ...\" }`"));
    }
    if url.fragment().is_some() {
        return Err(wrong("cannot have a fragment"));
    }
    Ok(url)
}

pub(super) fn trust(node: &Node) -> Result<Trust> {
    let pem = |node: &Node| match node.string()? {
        text if text.contains("-----BEGIN") => Ok(text),
        path => node.read_file(path.trim()),
    };
    node.fields(|f| {
        let ca = f.get("ca", pem)?;
        match (f.get("cert", pem)?, f.get("key", pem)?) {
            (Some(cert), Some(key)) => Ok(Trust { ca, identity: Some((cert, key)) }),
            (None, None) => Ok(Trust { ca, identity: None }),
            _ => Err(node.flaw("a client certificate needs both `cert` and `key`")),
        }
    })
}
