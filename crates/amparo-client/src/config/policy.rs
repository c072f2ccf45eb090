//! Reading policy keys. Each level lays its keys over the level above, field by field.

use std::time::Duration;

use amparo_core::policy::{Callback, Idempotency, Policy, RateLimit};
use amparo_core::route;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::conditions::{Subject, when};
use super::node::{Fields, Node, Result, header_name};
use super::{fallback, repeats};
use crate::headers;

const MANY: u32 = 1_000_000;

pub(super) fn overlay(fields: &mut Fields, policy: &mut Policy) -> Result<()> {
    time(fields, policy)?;
    guards(fields, policy)?;
    group(fields, "limits", |f| {
        f.set("request_body", &mut policy.limits.request_body, Node::size)?;
        f.set("uploads", &mut policy.limits.uploads, Node::size)?;
        f.set("inspect", &mut policy.limits.inspect, Node::size)?;
        f.set("doubts", &mut policy.limits.doubts, |n| Ok(n.integer(1, 10 * MANY)? as usize))?;
        f.set("backlog", &mut policy.limits.backlog, |n| Ok(n.integer(1, 1000 * MANY)? as usize))
    })?;
    jobs(fields, policy)?;
    group(fields, "alerts", |f| {
        let (alerts, rate) = (&mut policy.alerts, |rate| (0.0..1.0).contains(&rate));
        optional(f, "error_rate", &mut alerts.error_rate, |n, _| n.number("from 0 to under 1, such as 0.2", rate))?;
        optional(f, "p99", &mut alerts.p99, |n, _| n.positive_duration())?;
        optional(f, "job_age", &mut alerts.job_age, |n, _| n.positive_duration())?;
        f.set("for", &mut alerts.lasting, Node::duration)
    })?;
    fields.set("drills", &mut policy.drills, Node::boolean)?;
    fields.set(
        "fallback",
        &mut policy.fallback,
        |n| if n.is_false() { Ok(Vec::new()) } else { n.list(fallback::read) },
    )?;
    fields.set("read", &mut policy.read, |n| n.boolean().map(Some))?;
    fields.set("repeatable", &mut policy.repeatable, |n| n.boolean().map(Some))?;
    optional(fields, "idempotency", &mut policy.idempotency, idempotency)?;
    optional(fields, "expect", &mut policy.expect, |n, _| when(n, Subject::Answer))?;
    optional(fields, "verify", &mut policy.verify, repeats::verify)?;
    optional(fields, "parts", &mut policy.parts, repeats::parts)?;
    fields.set("stream", &mut policy.stream, Node::boolean)?;
    fields.set("trace", &mut policy.trace, Node::boolean)?;
    policy.headers.extend(fields.get("headers", header_map)?.unwrap_or_default());
    fields.set("ignore_headers", &mut policy.ignore_headers, |n| n.list(|item| item.header_name()))?;
    fields.set("secrets", &mut policy.secrets, |n| n.list(repeats::secret))?;
    contradictions(fields, policy)
}

fn group(fields: &mut Fields, key: &'static str, read: impl FnOnce(&mut Fields) -> Result<()>) -> Result<()> {
    fields.get(key, |node| node.fields(read)).map(drop)
}

/// A setting that `false` switches off.
fn optional<T>(
    fields: &mut Fields,
    key: &'static str,
    slot: &mut Option<T>,
    read: impl FnOnce(&Node, Option<T>) -> Result<T>,
) -> Result<()> {
    if let Some(node) = fields.take(key) {
        *slot = if node.is_false() { None } else { Some(read(&node, slot.take())?) };
    }
    Ok(())
}

fn time(fields: &mut Fields, policy: &mut Policy) -> Result<()> {
    let Policy { timeouts, retry, unclassified, budget, .. } = policy;
    group(fields, "timeouts", |f| {
        f.set("connect", &mut timeouts.connect, Node::positive_duration)?;
        f.set("response", &mut timeouts.response, Node::positive_duration)?;
        f.set("total", &mut timeouts.total, Node::positive_duration)?;
        f.set("idle", &mut timeouts.idle, Node::positive_duration)
    })?;
    group(fields, "retry", |f| {
        f.set("attempts", &mut retry.attempts, |n| {
            n.integer(1, 10_000).map_err(|flaw| flaw.help("the first attempt counts: 1 means no retries"))
        })?;
        f.set("base", &mut retry.base, Node::duration)?;
        f.set("cap", &mut retry.cap, Node::duration)?;
        f.set("ratio", &mut retry.ratio, |n| {
            n.number("a number from 0 to 1000, such as 0.2", |ratio| (0.0..=1000.0).contains(&ratio))
        })?;
        f.set("min_per_second", &mut retry.min_per_second, |n| n.integer(0, 1000 * MANY))?;
        f.set("max_pause", &mut retry.max_pause, Node::duration)
    })?;
    group(fields, "unclassified", |f| {
        f.set("retries", &mut unclassified.retries, |n| n.integer(0, 2))?;
        f.set("wait", &mut unclassified.wait, Node::duration)
    })?;
    group(fields, "budget", |f| {
        f.set("attempts", &mut budget.attempts, |n| n.integer(1, MANY))?;
        f.set("time", &mut budget.time, Node::positive_duration)?;
        f.set("renew_after", &mut budget.renew_after, Node::positive_duration)
    })
}

fn guards(fields: &mut Fields, policy: &mut Policy) -> Result<()> {
    let Policy { breaker, bulkhead, rate_limit, .. } = policy;
    match fields.take("breaker") {
        Some(node) if node.is_table() => node.fields(|f| {
            breaker.enabled = true;
            f.set("failure_rate", &mut breaker.failure_rate, |n| {
                n.number("above 0 and at most 1, such as 0.5", |rate| rate > 0.0 && rate <= 1.0)
            })?;
            f.set("min_calls", &mut breaker.min_calls, |n| n.integer(1, 1000 * MANY))?;
            f.set("window", &mut breaker.window, Node::positive_duration)?;
            f.set("open_for", &mut breaker.open_for, Node::positive_duration)?;
            f.set("probes", &mut breaker.probes, |n| n.integer(1, MANY))?;
            optional(f, "slow", &mut breaker.slow, |n, _| n.positive_duration())
        })?,
        Some(node) => breaker.enabled = node.boolean().map_err(|_| node.expected("a table, or false"))?,
        None => {}
    }
    group(fields, "bulkhead", |f| {
        f.set("concurrency", &mut bulkhead.concurrency, |n| n.integer(1, MANY))?;
        f.set("waiting", &mut bulkhead.waiting, |n| n.integer(0, MANY))?;
        f.set("wait", &mut bulkhead.wait, Node::duration)
    })?;
    optional(fields, "rate_limit", rate_limit, |node, old| {
        node.fields(|f| {
            Ok(RateLimit {
                calls: f.need("calls", old.map(|old| old.calls), "20", |n| n.integer(1, MANY))?,
                per: f.need("per", old.map(|old| old.per), "\"1s\"", Node::positive_duration)?,
                wait: f.get("wait", Node::duration)?.or(old.map(|old| old.wait)).unwrap_or(RateLimit::DEFAULT_WAIT),
            })
        })
    })
}

fn jobs(fields: &mut Fields, policy: &mut Policy) -> Result<()> {
    let Policy { queue, queued, expires, callback, .. } = policy;
    group(fields, "queue", |f| {
        f.set("base", &mut queue.base, Node::positive_duration)?;
        f.set("factor", &mut queue.factor, |n| n.number("a number from 1 to 1000", |by| (1.0..=1000.0).contains(&by)))?;
        f.set("cap", &mut queue.cap, Node::positive_duration)?;
        f.set("share", &mut queue.share, |n| {
            n.number("above 0 and at most 1, such as 0.5", |share| share > 0.0 && share <= 1.0)
        })?;
        // A shorter one could run out between two renewals on a busy machine.
        f.set("lease", &mut queue.lease, |n| Ok(n.positive_duration()?.max(Duration::from_secs(1))))?;
        f.set("keep", &mut queue.keep, Node::positive_duration)
    })?;
    fields.set("mode", queued, |n| n.choice(&[("sync", false), ("async", true)]))?;
    optional(fields, "expires", expires, |n, _| n.positive_duration())?;
    optional(fields, "callback", callback, |node, old| {
        let (dependency, path) = old.map(|old| (old.dependency, old.path)).unzip();
        node.fields(|f| {
            Ok(Callback {
                dependency: f.need("dependency", dependency, "\"shop\"", Node::dependency_name)?,
                path: f.need("path", path, "\"/jobs/ended\"", |n| n.parsed(callback_path))?,
            })
        })
    })
}

fn callback_path(text: &str) -> std::result::Result<String, String> {
    let path = text.trim();
    let fit = path.starts_with('/') && path.parse::<PathAndQuery>().is_ok_and(|own| !route::climbs(own.path()));
    fit.then(|| path.into())
        .ok_or_else(|| format!("`{path}` is not a path below the dependency's URL, such as \"/jobs/ended\""))
}

fn idempotency(node: &Node, old: Option<Idempotency>) -> Result<Idempotency> {
    let old = old.as_ref();
    node.fields(|f| {
        Ok(Idempotency {
            header: f
                .need("header", old.map(|old| old.header.clone()), "\"Idempotency-Key\"", |n| n.parsed(settable))?,
            lifetime: f.need("lifetime", old.map(|old| old.lifetime), "\"24h\"", Node::positive_duration)?,
            replayed: f.get("replayed", Node::header_name)?.or(old.and_then(|old| old.replayed.clone())),
        })
    })
}

/// The name of a header that a configuration may set.
pub(super) fn settable(text: &str) -> std::result::Result<HeaderName, String> {
    let name = header_name(text)?;
    if headers::is_ours(&name) || name == http::header::CONTENT_LENGTH {
        return Err(format!("Amparo manages the header `{name}`, so it cannot be set here"));
    }
    Ok(name)
}

/// Never quotes the value.
pub(super) fn header_value(node: &Node) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(node.scalar()?.trim())
        .map_err(|_| node.flaw(format!("the value of `{}` holds a line break or a control character", node.key)))?;
    value.set_sensitive(true);
    Ok(value)
}

pub(super) fn header_map(node: &Node) -> Result<HeaderMap> {
    let mut map = HeaderMap::new();
    for entry in node.entries()? {
        if map
            .try_insert(entry.parsed_key(settable)?, header_value(&entry)?)
            .map_err(|_| node.flaw("too many headers"))?
            .is_some()
        {
            return Err(entry.flaw(format!("the header `{}` is set twice; names ignore letter case", entry.key)));
        }
    }
    Ok(map)
}

/// Keys that cannot both hold, where this level set at least one of them.
fn contradictions(fields: &Fields, policy: &Policy) -> Result<()> {
    let verify_here = policy.verify.is_some() && fields.peek("verify").is_some();
    let clashes = [
        (
            "verify",
            "read",
            verify_here && policy.read == Some(true),
            "a read changes nothing, so there is nothing to verify",
        ),
        (
            "verify",
            "repeatable",
            verify_here && policy.repeatable == Some(true),
            "a repeatable request is repeated, never verified",
        ),
        ("parts", "verify", policy.parts.is_some() && policy.verify.is_some(), "one probe cannot speak for each part"),
        ("parts", "stream", policy.parts.is_some() && policy.stream, "parts are merged before the answer starts"),
    ];
    for (one, other, clash, why) in clashes {
        if clash && let Some(node) = fields.peek(one).or_else(|| fields.peek(other)) {
            return Err(node
                .flaw(format!("`{one}` contradicts `{other}`: {why}"))
                .help("remove one, or set it to false here"));
        }
    }
    Ok(())
}
