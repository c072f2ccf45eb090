//! A call's hold on its dependency's guards.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use amparo_core::ending::Outcome;
use amparo_core::engine::{Call, Scene};
use amparo_core::policy::Policy;
use amparo_core::{Moment, Request};

use crate::clock;
use crate::dependency::Dependency;
use crate::trace::Trace;

pub(super) const CALLER_GONE: &str = "caller-gone";

/// However the call ends, dropping this gives back its slot and records what became of its write.
pub(super) struct Seat {
    pub dependency: Arc<Dependency>,
    pub route: usize,
    pub call: Call,
    pub trace: Trace,
    /// When the call began, until it has a response.
    pub unanswered_since: Option<Moment>,
    /// Set when the caller of a write hangs up. A read is simply dropped.
    pub hung_up: Option<Arc<AtomicBool>>,
}

impl Seat {
    pub fn policy(&self) -> &Policy {
        &self.dependency.routes()[self.route].policy
    }

    pub fn caller_is_gone(&self) -> bool {
        self.hung_up.as_ref().is_some_and(|flag| flag.load(Relaxed))
    }

    /// Runs one step of the engine under the dependency's lock.
    pub fn step<T>(&mut self, request: &Request, now: Moment, step: impl FnOnce(&mut Call, &mut Scene) -> T) -> T {
        let route = &self.dependency.routes()[self.route];
        let audience = || request.credential(&route.policy).and(route.name.as_bytes());
        let guards = &mut self.dependency.guards.lock();
        step(
            &mut self.call,
            &mut Scene { policy: &route.policy, guards, audience: &audience, now, luck: fastrand::f64() },
        )
    }

    pub fn release_slot(&mut self) {
        self.call.release_slot(&self.dependency.routes()[self.route].policy, &mut self.dependency.guards.lock());
    }

    /// Waits until `moment`, or less if the caller hangs up or, with `for_slot`, a slot comes free.
    pub async fn wait(&mut self, moment: Moment, for_slot: bool) {
        let mut timer = pin!(tokio::time::sleep_until(clock::instant(moment)));
        poll_fn(|cx| {
            let seated = for_slot && self.call.has_slot(self.policy(), &mut self.dependency.guards.lock(), cx.waker());
            if seated || self.caller_is_gone() { Poll::Ready(()) } else { timer.as_mut().poll(cx) }
        })
        .await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let (heard, now) = (!self.caller_is_gone(), clock::now());
        self.call.leave(&self.dependency.routes()[self.route].policy, &mut self.dependency.guards.lock(), heard, now);
        // A shop whose own timeout is the shorter one would otherwise see no sign of a provider that hangs.
        if let Some(took) = self.unanswered_since.map(|began| now.since(began)) {
            let (dependency, route) = (&self.dependency.config.name, &self.dependency.routes()[self.route].name);
            self.dependency.meters.call((self.route, route), Outcome::Failed, took);
            let (outcome, attempts, ms) = (Outcome::Failed.name(), self.call.attempts(), took.as_millis() as u64);
            tracing::warn!(
                dependency,
                route,
                outcome,
                cause = CALLER_GONE,
                attempts,
                ms,
                trace = self.trace.id(),
                "call failed"
            );
        }
    }
}
