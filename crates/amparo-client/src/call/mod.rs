//! One call, from a caller's request to its response: the loop that drives the engine and does the waiting.

mod attempt;
mod fallback;
mod intake;
mod relay;
mod respond;
mod seat;
mod upload;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use amparo_core::engine::{Admission, Call, Effect, Next, Probed, Refusal};
use amparo_core::parts::Gathering;
use amparo_core::{Fingerprint, Moment, Request};
use bytes::Bytes;
use http::Response;

use crate::dependency::Dependency;
use crate::transport::{Answer, Span};
use crate::{Body, Problem, clock};
use attempt::{Attempt, Sender};
use intake::Prepared;
use seat::{Seat, Writing};

/// What a call has come to so far.
#[derive(Default)]
struct Progress<'d> {
    last: Option<Attempt<'d>>,
    /// The provider's last answer, which need not be from the last attempt.
    answer: Option<Answer>,
    /// An answer came that could not be kept, or that a later attempt has made untrue.
    answer_dropped: bool,
    refusal: Option<(Refusal, Option<Duration>)>,
    parts: Option<Box<Gathering<'d>>>,
    /// The first answer that had results for the parts.
    envelope: Option<Box<Answer>>,
}

pub(crate) async fn make<B>(dependency: Arc<Dependency>, target: String, request: http::Request<B>) -> Response<Body>
where
    B: http_body::Body<Data = Bytes> + Unpin,
{
    let began = clock::now();
    let (route, prepared) = intake::take(&dependency, target, request, began).await;
    let prepared = match prepared {
        Ok(prepared) => prepared,
        Err(problem) => return respond::refuse(&dependency, route, problem, began),
    };
    let call = Call::new(
        &dependency.routes()[route].policy,
        &prepared.request.method,
        prepared.identity,
        prepared.timeout,
        began,
    );
    let mut seat = Seat {
        dependency: dependency.clone(),
        route,
        call,
        trace: prepared.trace,
        unanswered_since: Some(began),
        write: None,
    };
    if seat.call.is_read() {
        return run(&dependency, seat, prepared, began).await;
    }
    let (method, path) = (prepared.request.method.clone(), prepared.request.path().into());
    let writing = seat.write.insert(Arc::new(Writing { hung_up: false.into(), method, path })).clone();
    let own = dependency.clone();
    let mut write =
        Write { running: Some(Box::pin(async move { run(&own, seat, prepared, began).await })), writing, dependency };
    let response = write.running.as_mut().expect("just set").await;
    write.running = None;
    response
}

/// A write that outlives a caller who hangs up, so that its result is known and recorded.
struct Write {
    running: Option<Pin<Box<dyn Future<Output = Response<Body>> + Send>>>,
    writing: Arc<Writing>,
    dependency: Arc<Dependency>,
}

impl Drop for Write {
    fn drop(&mut self) {
        if let Some(running) = self.running.take().filter(|_| !std::thread::panicking()) {
            self.writing.hung_up.store(true, Relaxed);
            if let Ok(runtime) = tokio::runtime::Handle::try_current() {
                self.dependency.shared.orphans.spawn_on(async move { drop(running.await) }, &runtime);
            }
        }
    }
}

async fn run(dependency: &Dependency, mut seat: Seat, prepared: Prepared, began: Moment) -> Response<Body> {
    let Prepared { request, trace, probe, identity, room: _room, .. } = prepared;
    let route = &dependency.routes()[seat.route];
    let (sender, policy) = (Sender { dependency, route, trace }, &route.policy);
    let mut progress = Progress::default();
    if let Some(parts) = &policy.parts {
        match Gathering::new(parts, policy, &request) {
            Ok(gathering) => progress.parts = Some(Box::new(gathering)),
            Err(reason) => {
                let problem = Problem::bad_request(format!(
                    "The request was not sent, because its parts cannot be told apart: {reason}."
                ));
                seat.unanswered_since = None;
                return respond::refuse(dependency, seat.route, problem, began);
            }
        }
    }
    while !seat.caller_is_gone() {
        let span = Span { now: clock::now(), deadline: seat.call.deadline() };
        let next = match seat.step(&request, span.now, Call::admit) {
            Admission::Go(permit) if permit.probe => {
                let probe = probe.as_deref().expect("prepared for every write that the engine may verify");
                let (probed, found) = Box::pin(sender.probe(probe, &request, span)).await;
                progress.take_probe(dependency, probed, found);
                seat.step(&request, clock::now(), |call, scene| call.settle_probe(probed, scene))
            }
            Admission::Go(_) => {
                let narrowed = progress.parts.as_ref().and_then(|parts| narrow(parts, &request, &sender));
                let keyed = identity.key.is_some() && seat.call.safe_to_repeat(policy, span.now);
                let sent = narrowed.as_deref().unwrap_or(&request);
                let (attempt, answer) = sender.attempt(sent, keyed, progress.parts.as_deref_mut(), span).await;
                let (finding, now) = (attempt.finding, clock::now());
                let verdict = attempt
                    .judgement
                    .row
                    .then
                    .reported(seat.call.safe_to_repeat(policy, now) || finding.effect == Effect::NotApplied);
                let before = progress.last.as_ref().map(|last| last.judgement.row);
                dependency.meters.attempt(attempt.judgement.row, verdict, before, now.since(span.now));
                progress.take_attempt(attempt, answer, seat.call.is_read());
                seat.settle(&request, now, finding)
            }
            Admission::NotBefore(moment) => Next::Again(moment),
            Admission::AwaitSlot(moment) => {
                Box::pin(seat.wait(moment, true)).await;
                continue;
            }
            Admission::Stop(refusal, retry_after) => {
                progress.refusal = Some((refusal, retry_after));
                break;
            }
        };
        let (Next::Again(moment) | Next::Verify(moment)) = next else { break };
        // An answer that is still arriving would hold a connection through the wait, with no slot to count it.
        progress.answer_dropped |= progress.answer.take_if(|answer| answer.rest.is_some()).is_some();
        seat.release_slot();
        Box::pin(seat.wait(moment, false)).await;
    }
    respond::respond(seat, sender, &request, progress, began)
}

/// The request for the parts that are still wanted. It is another request, so it takes another key.
fn narrow(parts: &Gathering, original: &Request, sender: &Sender) -> Option<Box<Request>> {
    let keys = sender.route.policy.idempotency.as_ref();
    let key = keys.and_then(|keys| Some((&keys.header, original.headers.get(&keys.header)?)));
    let mut request = Box::new(parts.narrowed(original)?);
    if let Some((header, key)) = key {
        let seed = Fingerprint::of([key.as_bytes(), request.fingerprint().bytes(), &parts.round().to_le_bytes()]);
        request.headers.insert(header, intake::make_key(Some(seed)));
    }
    Some(request)
}

impl<'d> Progress<'d> {
    fn take_attempt(&mut self, attempt: Attempt<'d>, answer: Option<Answer>, read: bool) {
        if self.envelope.is_none() && self.parts.as_ref().is_some_and(|parts| parts.round() > 0) {
            self.envelope = answer.map(Box::new);
        } else if answer.is_some() {
            self.answer = answer;
        } else if attempt.finding.effect == Effect::Doubtful && !read {
            // "Busy, try again" from an earlier attempt would now invite a second charge.
            self.answer_dropped |= self.answer.take().is_some();
        }
        self.last = Some(attempt);
    }

    fn take_probe(&mut self, dependency: &Dependency, probed: Probed, found: Option<(Attempt<'d>, Answer)>) {
        dependency.meters.probe(match probed {
            Probed::Applied(_) => "applied",
            Probed::Absent => "absent",
            Probed::Failed(_) | Probed::Hopeless => "unclear",
        });
        if let Some((attempt, answer)) = found {
            (self.last, self.answer) = (Some(attempt), Some(answer));
        }
    }
}
