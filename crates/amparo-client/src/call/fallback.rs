//! What stands in for a failed call.

use std::sync::Arc;

use amparo_core::content::{Document, media_type};
use amparo_core::ending::Outcome;
use amparo_core::policy::{Fallback, Policy};
use amparo_core::secrets::{self, MASK};
use amparo_core::{Fingerprint, Moment, Request};
use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::attempt::Sender;
use super::respond::Reason;
use super::seat::Seat;
use crate::stale::Source;
use crate::transport::Answer;
use crate::{Problem, clock};

/// The same request, from the same caller, to the same account.
fn stale_key(sender: Sender, request: &Request) -> Fingerprint {
    sender.dependency.account.and(request.fingerprint().bytes()).and(request.credential(&sender.route.policy).bytes())
}

/// Keeps an `ok` answer, on a route that may want it later.
pub(super) fn keep(sender: Sender, request: &Request, answer: &Answer, seat: &Seat, now: Moment) {
    let wishes = sender.route.policy.fallback.iter().filter_map(|fallback| match fallback {
        Fallback::Stale { max_age, force, .. } if seat.call.is_read() => Some((*max_age, *force)),
        _ => None,
    });
    if let Some((max_age, force)) = wishes.reduce(|one, other| (one.0.max(other.0), one.1 || other.1)) {
        let source = Source { dependency: Arc::downgrade(&seat.dependency), route: seat.route, until: now + max_age };
        sender.dependency.shared.stale.keep(stale_key(sender, request), &request.headers, answer, force, source, now);
    }
}

/// Whether `defer` is the first fallback that has something to offer.
pub(super) fn defers(sender: Sender, request: &Request, outcome: Outcome, reason: &Reason, read: bool) -> bool {
    let applying =
        || sender.route.policy.fallback.iter().filter(|fallback| fallback.applies(outcome, reason.verdict, read));
    let Some(ahead) = applying().position(|fallback| matches!(fallback, Fallback::Defer)) else { return false };
    applying().take(ahead).all(|fallback| answer(fallback, sender, request, reason).is_none())
}

/// The answer of the first fallback that has one at hand.
pub(super) fn find(
    sender: Sender,
    request: &Request,
    outcome: Outcome,
    reason: &Reason,
    read: bool,
) -> Option<(Outcome, Response<Bytes>)> {
    let mut applying =
        sender.route.policy.fallback.iter().filter(|fallback| fallback.applies(outcome, reason.verdict, read));
    applying.find_map(|fallback| answer(fallback, sender, request, reason))
}

fn answer(
    fallback: &Fallback,
    sender: Sender,
    request: &Request,
    reason: &Reason,
) -> Option<(Outcome, Response<Bytes>)> {
    let policy = &sender.route.policy;
    match fallback {
        Fallback::Defer => None,
        Fallback::Stale { max_age, force, .. } => {
            let copy = sender.dependency.shared.stale.find(
                &stale_key(sender, request),
                &request.headers,
                *max_age,
                *force,
                clock::now(),
            );
            Some((Outcome::Stale, copy?))
        }
        Fallback::Static { status, headers, body } => {
            let mut response = Response::new(body.clone());
            *response.status_mut() = *status;
            *response.headers_mut() = headers.clone();
            Some((Outcome::Static, response))
        }
        Fallback::Inform { message } => {
            let problem = Problem::new(reason.cause, StatusCode::SERVICE_UNAVAILABLE, message);
            Some((
                Outcome::Failed,
                Problem { retry_after: reason.retry_after, request: data(request, policy), ..problem }.document(),
            ))
        }
    }
}

/// The JSON or form data of a request with its secrets masked, so that a shop can refill its form.
fn data(request: &Request, policy: &Policy) -> Option<Box<RawValue>> {
    let text = request.text(policy.limits.inspect).filter(|text| !text.is_empty())?;
    // JSON first: curl and others label it as a form unless they are told not to.
    if Document::new(&text).json().is_some() {
        return RawValue::from_string(secrets::mask_body(&policy.secrets, &text)).ok();
    }
    if !media_type(&request.headers).eq_ignore_ascii_case("application/x-www-form-urlencoded")
        || text.trim_start().starts_with(['<', '{', '['])
    {
        return None;
    }
    let mut fields = Map::new();
    for (name, value) in form_urlencoded::parse(text.as_bytes()) {
        let value = Value::from(if secrets::is_secret_field(&policy.secrets, &name) { MASK } else { &value });
        match fields.entry(name).or_insert(Value::Null) {
            first @ Value::Null => *first = value,
            Value::Array(values) => values.push(value),
            only => *only = Value::Array(vec![only.take(), value]),
        }
    }
    serde_json::value::to_raw_value(&fields).ok()
}
