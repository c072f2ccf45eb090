//! Reading one `[dependencies.NAME]`.

use std::net::SocketAddr;

use amparo_core::audit::{Remark, audit};
use amparo_core::policy::Policy;
use amparo_core::table::Origin;
use url::Url;

use super::node::{Node, Result};
use super::routes::{OwnGuards, Routes};
use super::server::Listeners;
use super::{ReceiverFormat, Rules, endpoint, policy, preset, routes, rows};
use crate::oauth2::Credentials;
use crate::transport::Endpoint;

/// A shorter segment of a URL is a word such as `payments`, not a secret.
const SHORTEST_IN_PATH: usize = 16;

/// One third-party API.
#[derive(Clone)]
pub struct DependencyConfig {
    pub name: String,
    /// The URL as the file has it, with any `${...}` left in and no path, so it is safe to show.
    pub shown_url: String,
    /// Its own port, on which paths have no prefix.
    pub listen: Option<SocketAddr>,
    pub preset: Option<String>,
    pub rules: Rules,
    /// One for each route that the user wrote.
    pub(crate) own_guards: Vec<OwnGuards>,
    /// Secrets that no policy holds: the long segments of `url` that have a digit or came from `${...}`.
    pub(crate) hidden: Vec<String>,
    /// For an alert receiver: its format, and the target below its URL.
    pub(crate) receiver: Option<(ReceiverFormat, String)>,
    pub(crate) endpoint: Endpoint,
    pub(crate) oauth2: Option<Credentials>,
}

impl DependencyConfig {
    pub fn url(&self) -> &Url {
        &self.endpoint.url
    }

    /// What is allowed here, yet likely to hurt. `heard` says that its alerts have a receiver.
    #[doc(hidden)]
    pub fn audit(&self, heard: bool) -> Vec<Remark> {
        let mut remarks = audit(&self.rules.routes, self.own_guards.len(), &self.rules.table);
        let message = "no alert receiver: nobody hears when it fails. Add `[[alert_receivers]]`.";
        remarks.extend((!heard).then(|| Remark { kind: "no-alert-receiver", message: message.into() }));
        remarks
    }
}

pub(super) fn read(node: &Node, defaults: &Policy, listeners: &mut Listeners) -> Result<DependencyConfig> {
    let name = node.parsed_key(rows::name)?;
    node.fields(|fields| {
        let (endpoint, oauth2) = endpoint::read(fields)?;
        let listen = fields.get("listen", |node| listeners.for_callers(node))?;
        let preset = fields.take("preset");
        let mut rules =
            preset.map_or_else(|| Ok(Rules::plain(defaults.clone())), |node| preset::load(&node, defaults))?;
        // What the user wrote is nearer than anything in a preset, its routes included.
        let unread = fields.clone();
        for route in &mut rules.routes {
            *fields = unread.clone();
            policy::overlay(fields, &mut route.policy)?;
        }
        let Routes { routes, own_guards } = routes::read(fields, &rules.routes)?;
        rules.routes.retain(|theirs| routes.iter().all(|own| own.name != theirs.name));
        rules.routes.splice(0..0, routes);
        rules.overlay(fields, Origin::Own)?;
        if let Some(node) = fields.peek("oauth2")
            && rules.routes.iter().any(|route| route.policy.headers.contains_key(http::header::AUTHORIZATION))
        {
            return Err(node.flaw("`oauth2` and `headers` both set Authorization").help("remove one"));
        }
        let written = fields.peek("url").map_or("", |node| node.written());
        let suspect = |segment: &&str| !written.contains(segment) || segment.contains(|c: char| c.is_ascii_digit());
        let long = endpoint.url.path().split('/').filter(|segment| segment.len() >= SHORTEST_IN_PATH);
        let hidden = long.filter(suspect).map(String::from).collect();
        Ok(DependencyConfig {
            name,
            shown_url: fields
                .peek("url")
                .map_or("", |node| node.written().trim())
                .split('/')
                .take(3)
                .collect::<Vec<_>>()
                .join("/"),
            listen,
            preset: preset.map(|node| node.written().trim().into()),
            rules,
            own_guards,
            hidden,
            receiver: None,
            endpoint,
            oauth2,
        })
    })
}
