//! Presets: a provider's rows, routes and settings as a data file.

use std::path::Path;

use amparo_core::policy::Policy;
use amparo_core::route::Route;
use amparo_core::table::{Origin, Table};
use http::HeaderMap;

use super::node::{Context, Fields, Node, Result, nearest, read_document};
use super::routes::{self, Routes};
use super::{ConfigError, Files, policy, rows};

const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/presets.rs"));

/// The names of the presets that ship with Amparo.
pub fn preset_names() -> Vec<&'static str> {
    BUILT_IN.iter().map(|(name, _)| *name).collect()
}

/// What a dependency is, apart from where it is: how its requests are treated and its answers judged.
#[derive(Clone)]
pub struct Rules {
    /// The user's routes, the preset's, and last the route of all other requests.
    pub routes: Vec<Route>,
    pub table: Table,
    /// Set on failures that reach the caller, so that its SDK does not retry on top of Amparo.
    pub(crate) do_not_retry: HeaderMap,
}

impl Rules {
    /// A preset by itself. `name` is that of a built-in preset, or the path of a `.toml` file.
    pub fn of_preset(name: &str) -> std::result::Result<Rules, ConfigError> {
        let files = Files::default();
        let context = Context::new(Path::new(""), &files);
        let text = source(name, &context).map_err(|reason| ConfigError::of_file("--preset", reason, None))?;
        read(name, &text, &context, &Policy::default())
    }

    pub(super) fn plain(policy: Policy) -> Rules {
        Rules { routes: vec![Route::rest(policy)], table: Table::default(), do_not_retry: HeaderMap::new() }
    }

    /// Reads the keys that a preset and a dependency have in common, apart from policy and routes.
    pub(super) fn overlay(&mut self, fields: &mut Fields, origin: Origin) -> Result<()> {
        fields.set("do_not_retry", &mut self.do_not_retry, |node| {
            if node.is_false() { Ok(HeaderMap::new()) } else { policy::header_map(node) }
        })?;
        rows::overlay(fields, &mut self.table, origin, &self.routes)
    }
}

fn source(name: &str, context: &Context) -> std::result::Result<String, String> {
    let name = name.trim();
    if name.ends_with(".toml") {
        return context
            .files
            .read(&context.folder.join(name))
            .map_err(|error| format!("cannot read the preset {name}: {error}"));
    }
    let found = BUILT_IN.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, text)| (*text).to_owned());
    found.ok_or_else(|| {
        let near = nearest(name, preset_names()).map(|near| format!(" (did you mean `{near}`?)")).unwrap_or_default();
        format!("there is no preset `{name}`{near}; the presets are {}", preset_names().join(", "))
    })
}

/// Loads the preset that `node` names.
pub(super) fn load(node: &Node, defaults: &Policy) -> Result<Rules> {
    let name = node.string()?;
    let text = source(&name, node.context).map_err(|reason| node.flaw(reason))?;
    read(&name, &text, node.context, defaults).map_err(|error| node.flaw(format!("the preset is not valid:\n{error}")))
}

fn read(name: &str, text: &str, context: &Context, defaults: &Policy) -> std::result::Result<Rules, ConfigError> {
    read_document(name, text, context, |root| {
        root.fields(|fields| {
            let mut policy = defaults.clone();
            policy::overlay(fields, &mut policy)?;
            let mut rules = Rules::plain(policy);
            let Routes { routes, .. } = routes::read(fields, &rules.routes)?;
            rules.routes.splice(0..0, routes);
            rules.overlay(fields, Origin::Preset)?;
            Ok(rules)
        })
    })
}
