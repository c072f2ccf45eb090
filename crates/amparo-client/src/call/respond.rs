//! The response that a call ends in, and its line in the log.

use std::time::Duration;

use amparo_core::ending::Outcome;
use amparo_core::engine::{Effect, Refusal};
use amparo_core::table::{Row, Transport, Verdict};
use amparo_core::{Moment, Request};
use http::{HeaderValue, Response, StatusCode};

use super::attempt::{Attempt, Miss, Sender};
use super::seat::{CALLER_GONE, Seat};
use super::{Progress, fallback, relay};
use crate::dependency::Dependency;
use crate::oauth2::NoToken;
use crate::problem::{call_id, label, label_failure, proxy_status};
use crate::transport::Answer;
use crate::{Body, Problem, clock, headers};

/// Why a call did not end `ok`.
pub(super) struct Reason<'a> {
    pub cause: &'a str,
    pub verdict: Verdict,
    pub retry_after: Option<Duration>,
}

/// Refuses a request to a known dependency before anything is sent.
pub(super) fn refuse(dependency: &Dependency, route: usize, problem: Problem, began: Moment) -> Response<Body> {
    dependency.meters.call((route, &dependency.routes()[route].name), Outcome::Failed, clock::now().since(began));
    tracing::warn_span!("call", dependency = dependency.config.name).in_scope(|| problem.refuse())
}

pub(super) fn respond(
    mut seat: Seat,
    sender: Sender,
    request: &Request,
    mut progress: Progress,
    began: Moment,
) -> Response<Body> {
    let Sender { dependency, route, .. } = sender;
    let (now, index) = (clock::now(), seat.route);
    seat.unanswered_since = None;
    let (attempts, verified) = (seat.call.attempts(), seat.call.verified());
    let pending = merge_parts(&mut seat, &mut progress, now);
    if progress.last.as_ref().is_some_and(|last| last.partial) {
        seat.call.applied_in_part();
    }
    let succeeded = pending.is_none()
        && !seat.call.in_doubt()
        && progress.last.as_ref().is_some_and(|last| last.finding.verdict == Verdict::Ok);
    let (outcome, mut response) = match progress.answer.take_if(|_| succeeded) {
        Some(answer) => {
            fallback::keep(sender, request, &answer, seat.call.is_read(), now);
            (Outcome::Ok, relay::relay(answer, seat))
        }
        None => fail(seat, sender, request, progress, pending, now.since(began)),
    };
    label(response.headers_mut(), outcome, attempts);
    if verified {
        response.headers_mut().insert(headers::VERIFIED, HeaderValue::from_static("applied"));
    }
    dependency.meters.call((index, &route.name), outcome, now.since(began));
    response
}

/// Makes the merged answer the call's own, and returns what is still pending in it.
fn merge_parts<'d>(seat: &mut Seat, progress: &mut Progress<'d>, now: Moment) -> Option<(&'d Row, HeaderValue)> {
    let merged = progress.parts.as_ref()?.merge()?;
    let answer = progress.answer.insert(*progress.envelope.take()?);
    if let Some(body) = merged.body {
        answer.rewrite(body);
    }
    answer.status = merged.status.unwrap_or(answer.status);
    if merged.doubtful || seat.call.in_doubt() {
        seat.call.doubt_parts(now);
    }
    if merged.pending.is_some() && merged.any_ok {
        seat.call.applied_in_part();
    }
    merged.pending
}

fn fail(
    seat: Seat,
    sender: Sender,
    request: &Request,
    mut progress: Progress,
    pending: Option<(&Row, HeaderValue)>,
    took: Duration,
) -> (Outcome, Response<Body>) {
    let Sender { dependency, route, trace } = sender;
    let (call, id) = (&seat.call, call_id());
    let (attempts, read, gone) = (call.attempts(), call.is_read(), seat.caller_is_gone());
    let last = progress.last.take();
    let mut outcome = match (pending.is_some() || last.as_ref().is_some_and(|last| last.partial), call.in_doubt()) {
        (true, _) => Outcome::Partial,
        (false, true) => Outcome::Unknown,
        (false, false) => Outcome::Failed,
    };
    let refusal = match outcome {
        Outcome::Unknown => Refusal::OutcomeUnknown,
        _ => progress.refusal.map_or(Refusal::DeadlinePassed, |(refusal, _)| refusal),
    };
    let refused_for = progress.refusal.and_then(|(_, retry_after)| retry_after);
    let reason = match (&pending, &last) {
        (Some((row, _)), _) => Reason { cause: &row.name, verdict: row.then.reported(read), retry_after: None },
        // A repeat that was refused here does not hide what the provider did.
        (None, Some(Attempt { judgement, finding, .. })) => {
            let harmless = call.safe_to_repeat(&route.policy, clock::now())
                || (!read && !call.in_doubt())
                || finding.effect == Effect::NotApplied;
            Reason {
                cause: &judgement.row.name,
                verdict: judgement.row.then.reported(harmless),
                retry_after: finding.hint.or(refused_for),
            }
        }
        (None, None) if gone && outcome == Outcome::Failed => {
            Reason { cause: CALLER_GONE, verdict: Verdict::Retry, retry_after: None }
        }
        (None, None) => Reason { cause: refusal.describe().0, verdict: refusal.describe().1, retry_after: refused_for },
    };
    let received = progress.answer.as_ref().map(|answer| answer.status);
    let shown = match progress.answer.take() {
        Some(answer) if outcome == Outcome::Partial || !misleads(&answer, outcome, &reason, last.as_ref()) => {
            Ok(answer)
        }
        answer => Err(problem(outcome, &reason, last.as_ref(), refusal, answer.as_ref(), progress.answer_dropped)),
    };
    let detail = shown.as_ref().err().map(|problem| problem.detail.clone());
    let (mut response, own) = match (fallback::find(sender, request, outcome, &reason, read), shown) {
        (Some((served, response)), _) => {
            outcome = served;
            (response.map(Body::from), (served != Outcome::Stale).then_some(reason.cause))
        }
        (None, Ok(answer)) => (relay::relay(answer, seat), None),
        (None, Err(problem)) => (problem.document().map(Body::from), Some(reason.cause)),
    };
    tracing::warn!(
        dependency = dependency.config.name,
        route = route.name,
        method = request.method.as_str(),
        path = request.path(),
        outcome = outcome.name(),
        cause = reason.cause,
        verdict = reason.verdict.name(),
        attempts,
        status = response.status().as_u16(),
        received = received.map(|status| status.as_u16()),
        ms = took.as_millis() as u64,
        call = id,
        trace = trace.id(),
        error_key = last.as_ref().and_then(|last| last.error_key.as_deref()),
        action = last.as_ref().and_then(|last| last.judgement.row.action.as_deref()),
        detail,
        "call failed"
    );
    let headers = response.headers_mut();
    label_failure(headers, reason.cause, reason.verdict, &id);
    proxy_status(headers, own, received);
    headers.extend(pending.map(|(_, list)| (headers::PENDING, list)));
    headers.extend(dependency.config.rules.do_not_retry.clone());
    (outcome, response)
}

/// Whether a caller who reads only the status would draw the wrong conclusion from the provider's answer.
fn misleads(answer: &Answer, outcome: Outcome, reason: &Reason, last: Option<&Attempt>) -> bool {
    // A 2xx is shown only where a row names the failure in it: then it is the provider's way of saying so.
    let explained = reason.verdict != Verdict::Unclassified && last.is_some_and(|last| last.miss.is_none());
    match outcome {
        Outcome::Unknown => !answer.status.is_server_error(),
        _ => answer.status.as_u16() < 400 && !explained,
    }
}

fn problem(
    outcome: Outcome,
    reason: &Reason,
    last: Option<&Attempt>,
    refusal: Refusal,
    answer: Option<&Answer>,
    answer_dropped: bool,
) -> Problem {
    let gateway =
        |kind: Transport| if kind.is_timeout() { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::BAD_GATEWAY };
    let miss = last.and_then(|last| last.miss.as_ref());
    if outcome == Outcome::Unknown {
        let warning = "The write may have been applied, so do not repeat it unchecked";
        return match (miss, answer) {
            (Some(Miss::Provider(failure)), None) if failure.kind.possibly_sent() && !answer_dropped => {
                Problem::new(reason.cause, gateway(failure.kind), format!("{warning}: {}.", failure.detail))
            }
            _ => Problem::new(Refusal::OutcomeUnknown.describe().0, StatusCode::GATEWAY_TIMEOUT, format!("{warning}.")),
        };
    }
    let (status, detail) = match (miss, answer) {
        (Some(Miss::Provider(failure)), _) => (gateway(failure.kind), format!("No answer: {}.", failure.detail)),
        (Some(Miss::Token(no_token)), _) => match &**no_token {
            NoToken::Unanswered(failure) => {
                (gateway(failure.kind), format!("No answer from the token server: {}.", failure.detail))
            }
            NoToken::Answered(status, ..) => {
                (StatusCode::BAD_GATEWAY, format!("The token server answered {status} and gave no token."))
            }
        },
        (None, Some(answer)) => {
            let why = if answer.rest.is_some() { "is too long to check (limits.inspect) or is" } else { "is" };
            (
                StatusCode::BAD_GATEWAY,
                format!("The provider answered {}, but the answer {why} not what this route expects.", answer.status),
            )
        }
        (None, None) if last.is_some() => {
            (StatusCode::BAD_GATEWAY, "The provider's answer was too long to keep (limits.inspect).".into())
        }
        (None, None) => (refusal.describe().2, explain(refusal).into()),
    };
    Problem { retry_after: reason.retry_after, ..Problem::new(reason.cause, status, detail) }
}

fn explain(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::BreakerOpen => "The provider has been failing, so the request was not sent.",
        Refusal::BulkheadFull => "Too many calls to this provider are in flight, so the request was not sent.",
        Refusal::RateLimitReached => {
            "The rate limit, or a pause that the provider asked for, left no turn in time. The request was not sent."
        }
        Refusal::BudgetSpent => {
            "This operation has failed as often or as long as its budget allows, so the request was not sent."
        }
        Refusal::DoubtLimitReached => {
            "Too many writes are in doubt to keep track of another (limits.doubts), so the request was not sent."
        }
        Refusal::DeadlinePassed | Refusal::OutcomeUnknown => "The deadline passed before the request could be sent.",
    }
}
