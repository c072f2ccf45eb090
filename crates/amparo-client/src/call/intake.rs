//! From a caller's request to a call: its options, its body, its route, and what is added before it is sent.

use std::time::Duration;

use amparo_core::engine::Identity;
use amparo_core::policy::Policy;
use amparo_core::route::{self, Route};
use amparo_core::units::parse_duration;
use amparo_core::verify::Probe;
use amparo_core::{Fingerprint, Moment, Request, secrets};
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, EXPECT, HOST};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version};

use super::upload::{self, Room};
use crate::dependency::Dependency;
use crate::trace::Trace;
use crate::{Problem, headers};

const MAX_TARGET: usize = 32 << 10;
const MAX_OPERATION: usize = 256;

/// What a caller asks of Amparo itself.
#[derive(Default)]
struct Options {
    timeout: Option<Duration>,
    operation: Option<HeaderValue>,
}

/// A request that is ready to be sent.
pub(super) struct Prepared {
    pub request: Request,
    pub timeout: Option<Duration>,
    pub identity: Identity,
    pub trace: Trace,
    pub probe: Option<Box<Probe>>,
    pub room: Option<Room>,
}

/// The index of the request's route, and the request or why it is refused.
pub(super) async fn take<B>(
    dependency: &Dependency,
    target: String,
    request: http::Request<B>,
    now: Moment,
) -> (usize, Result<Prepared, Problem>)
where
    B: http_body::Body<Data = Bytes> + Unpin,
{
    let (head, body) = request.into_parts();
    let mut request = Request { method: head.method, target, headers: head.headers, body: Bytes::new() };
    let routes = dependency.routes();
    let mut index = routes.iter().position(|route| route.pattern.matches(&request.method, request.path())).unwrap_or(0);
    let prepared = async {
        check_line(&request)?;
        let options = options(&request.headers)?;
        let (has_body, mut room) = (!body.is_end_stream(), None);
        // A `when` may need the body to choose the route, so until then the widest limits hold.
        let candidates = if routes[index].when.is_some() { &routes[index..] } else { &routes[index..=index] };
        if has_body {
            let limits = candidates.iter().map(|route| route.policy.limits).max_by_key(|limits| limits.request_body);
            let total = candidates.iter().map(|route| route.policy.timeouts.total).max().unwrap_or_default();
            let deadline = now + options.timeout.map_or(total, |own| own.min(total));
            (request.body, room) =
                upload::read(body, limits.unwrap_or(routes[index].policy.limits), &dependency.uploads, deadline)
                    .await?;
        }
        if candidates.len() > 1 {
            index += route::select(candidates, &request);
        }
        headers::pass_on(&mut request.headers, head.version);
        request.headers.remove(HOST);
        if head.version == Version::HTTP_2 {
            headers::join_cookies(&mut request.headers);
        }
        if has_body {
            request.headers.remove(EXPECT);
            request.headers.insert(CONTENT_LENGTH, request.body.len().into());
        }
        prepare(request, options, room, &routes[index], dependency)
    };
    let prepared = prepared.await;
    (index, prepared)
}

fn check_line(request: &Request) -> Result<(), Problem> {
    if request.method == Method::CONNECT || request.method == Method::TRACE {
        // TRACE would echo the configured credentials back to the caller.
        return Err(Problem::bad_request(format!("{} is not forwarded.", request.method)));
    }
    if request.target.len() > MAX_TARGET {
        return Err(Problem::new(
            "request-too-large",
            StatusCode::URI_TOO_LONG,
            "The path and query are longer than 32KiB.",
        ));
    }
    if !request.target.is_empty() && !request.target.starts_with(['/', '?']) {
        return Err(Problem::bad_request("The path must start with a slash."));
    }
    if route::climbs(request.path()) {
        return Err(Problem::bad_request("The path has a `..` segment, which could leave the dependency's base path."));
    }
    Ok(())
}

fn options(headers: &HeaderMap) -> Result<Options, Problem> {
    let mut options = Options::default();
    for (name, value) in headers {
        let Some(option) = name.as_str().strip_prefix("amparo-") else { continue };
        let text = value.to_str().unwrap_or_default().trim();
        let repeated = match option {
            "timeout" => {
                let timeout = parse_duration(text).filter(|timeout| !timeout.is_zero());
                let wrong = || {
                    Problem::bad_request(
                        "Amparo-Timeout must be a duration above zero with a unit, such as 800ms or 2s.",
                    )
                };
                options.timeout.replace(timeout.ok_or_else(wrong)?).is_some()
            }
            "operation" if (1..=MAX_OPERATION).contains(&value.len()) => {
                options.operation.replace(value.clone()).is_some()
            }
            "operation" => {
                return Err(Problem::bad_request(format!("Amparo-Operation must be 1 to {MAX_OPERATION} bytes long.")));
            }
            "mode" if text.eq_ignore_ascii_case("sync") => false,
            // Ignoring these would let a caller believe that its request is safely queued.
            "mode" | "sequence" | "expires" => {
                return Err(Problem::bad_request(format!("The header {name} is not supported: Amparo has no queue.")));
            }
            _ => false,
        };
        if repeated {
            return Err(Problem::bad_request(format!("The header {name} is given twice.")));
        }
    }
    Ok(options)
}

fn prepare(
    mut request: Request,
    options: Options,
    room: Option<Room>,
    route: &Route,
    dependency: &Dependency,
) -> Result<Prepared, Problem> {
    let policy = &route.policy;
    if request.body.len() > policy.limits.request_body {
        return Err(upload::too_large(policy.limits.request_body));
    }
    let trace = Trace::take(&mut request.headers, policy.trace);
    // Before secrets are filled in, so that renewing one does not make this another request.
    let identity = identify(&mut request, options.operation, policy, &dependency.config.name);
    complete(&mut request, policy);
    let mut probe = None;
    if let Some(verify) =
        policy.verify.as_ref().filter(|_| !policy.is_repeatable(&request.method) && !policy.is_read(&request.method))
    {
        let unfit = |reason| {
            Problem::bad_request(format!("The write was not sent, because it could not be verified: {reason}."))
        };
        let prepared = probe.insert(Box::new(verify.prepare(&request, &route.pattern, policy).map_err(unfit)?));
        secrets::fill(&policy.secrets, &mut prepared.request, policy.limits.request_body);
    }
    Ok(Prepared { request, timeout: options.timeout, identity, trace, probe, room })
}

/// Adds the configured headers and secrets.
fn complete(request: &mut Request, policy: &Policy) {
    for (name, value) in &policy.headers {
        request.headers.insert(name, value.clone());
    }
    secrets::fill(&policy.secrets, request, policy.limits.request_body);
}

/// Names the call's operation, and gives a write its idempotency key.
fn identify(request: &mut Request, operation: Option<HeaderValue>, policy: &Policy, dependency: &str) -> Identity {
    let given = |name: &http::HeaderName| request.headers.get(name).filter(|key| !key.is_empty()).cloned();
    let callers_key =
        policy.idempotency.as_ref().and_then(|keys| given(&keys.header)).or_else(|| given(&headers::IDEMPOTENCY_KEY));
    let name =
        |kind: &str, value: &HeaderValue| Fingerprint::of([dependency.as_bytes(), kind.as_bytes(), value.as_bytes()]);
    let operation =
        operation.map(|value| name("operation", &value)).or_else(|| callers_key.as_ref().map(|key| name("key", key)));
    if policy.is_read(&request.method) {
        return Identity { operation, write: None, key: None };
    }
    let write = operation.map(|operation| operation.and(request.fingerprint().bytes()));
    let key = policy.idempotency.as_ref().map(|keys| {
        let key = callers_key.unwrap_or_else(|| make_key(write));
        let fingerprint = name("key", &key);
        request.headers.insert(&keys.header, key);
        fingerprint
    });
    Identity { operation, write, key }
}

/// A key in the shape of a UUID, which every provider accepts: derived from `seed`, else random.
pub(super) fn make_key(seed: Option<Fingerprint>) -> HeaderValue {
    let id = seed.map_or_else(uuid::Uuid::new_v4, |seed| uuid::Builder::from_random_bytes(*seed.bytes()).into_uuid());
    id.to_string().try_into().expect("a UUID is a header value")
}
