//! Reading `routes`.

use amparo_core::policy::{Fallback, Policy};
use amparo_core::route::{Pattern, Route};
use amparo_core::template::Template;

use super::conditions::{Subject, when};
use super::node::{Fields, Node, Result};
use super::policy;

/// The guards that a route sets for itself, and so does not share with its dependency.
#[derive(Clone, Copy)]
pub(crate) struct OwnGuards {
    pub breaker: bool,
    pub bulkhead: bool,
    pub rate_limit: bool,
}

#[derive(Default)]
pub(super) struct Routes {
    pub routes: Vec<Route>,
    pub own_guards: Vec<OwnGuards>,
}

/// Each route starts from the policy of the first of `wider` that takes all its requests, so that adding a
/// route never drops what a preset knows about them. The last of `wider` takes every request.
pub(super) fn read(fields: &mut Fields, wider: &[Route]) -> Result<Routes> {
    let mut all = Routes::default();
    for node in fields.take("routes").iter().flat_map(Node::items) {
        let taken = |name: &str| name == Route::DEFAULT || all.routes.iter().any(|route| route.name == name);
        let (route, own) = node.fields(|fields| route(fields, wider, &taken))?;
        all.routes.push(route);
        all.own_guards.push(own);
    }
    Ok(all)
}

fn route(fields: &mut Fields, wider: &[Route], taken: &dyn Fn(&str) -> bool) -> Result<(Route, OwnGuards)> {
    let (text, pattern) = fields.need("match", None, "\"GET /rates/{currency}\"", |node| {
        Ok((node.written().split_whitespace().collect::<Vec<_>>().join(" "), node.parsed(Pattern::parse)?))
    })?;
    let name = fields.get("name", |node| match node.string()?.trim() {
        name if name.is_empty() || name.len() > 100 || name.contains(char::is_control) => {
            Err(node.expected("1 to 100 printable characters"))
        }
        name if taken(name) => Err(node.flaw(format!("there is already a route named `{name}`"))),
        name => Ok(name.to_owned()),
    })?;
    let numbered = (2..).map(|number| format!("{text} #{number}"));
    let name =
        name.or_else(|| [text.clone()].into_iter().chain(numbered).find(|name| !taken(name))).unwrap_or_default();
    let when = fields.get("when", |node| when(node, Subject::Request))?;
    let parent = wider.iter().find(|route| route.when.is_none() && route.pattern.covers(&pattern));
    let mut policy = parent.expect("the last takes every request").policy.clone();
    policy::overlay(fields, &mut policy)?;
    check_fallback(fields, &pattern, &policy)?;
    check_captures(fields, &pattern, &policy)?;
    let mut alerts = fields.peek("alerts").into_iter().flat_map(|node| node.entries()).flatten();
    if let Some(node) = alerts.find(|entry| entry.key == "job_age") {
        return Err(node.flaw("a backlog's age is watched for a whole dependency").help("move `job_age` there"));
    }
    let sets = |key| fields.peek(key).is_some();
    let own = OwnGuards { breaker: sets("breaker"), bulkhead: sets("bulkhead"), rate_limit: sets("rate_limit") };
    Ok((Route { name, text, pattern, when, policy }, own))
}

fn check_fallback(fields: &Fields, pattern: &Pattern, policy: &Policy) -> Result<()> {
    let only_writes = pattern.method.as_ref().map_or(policy.read == Some(false), |method| !policy.is_read(method));
    let feigns_success = |fallback: &Fallback| match fallback {
        Fallback::Stale { .. } => true,
        Fallback::Static { status, .. } => status.is_success(),
        Fallback::Inform { .. } | Fallback::Defer => false,
    };
    match fields.peek("fallback") {
        Some(node) if only_writes && policy.fallback.iter().any(feigns_success) => Err(node
            .flaw("`stale` and a 2xx `static` serve reads only: this write would look done when it is not")
            .help("use `defer` or `inform`, or add `read = true` if the request changes nothing")),
        _ => Ok(()),
    }
}

fn check_captures(fields: &Fields, pattern: &Pattern, policy: &Policy) -> Result<()> {
    let (Some(node), Some(verify)) = (fields.peek("verify"), &policy.verify) else { return Ok(()) };
    let templates =
        [&verify.target].into_iter().chain(&verify.body).chain(verify.headers.iter().map(|(_, template)| template));
    match templates.flat_map(Template::path_names).find(|name| pattern.position(name).is_none()) {
        Some(name) => Err(node.flaw(format!("`{{path:{name}}}` needs a segment `{{{name}}}` in the route's `match`"))),
        None => Ok(()),
    }
}
