//! *Settle*: done, again at a time, verify first, or give up.

use std::time::Duration;

use super::{Call, Effect, Finding, Probed, Scene, backoff};
use crate::Moment;
use crate::guards::Spent;
use crate::table::Verdict;

/// The least time between probes, which no attempt count bounds.
const PROBE_GAP: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Done,
    /// Release the slot, and come back to *admit* at this moment.
    Again(Moment),
    /// The same, but what will be admitted is a probe.
    Verify(Moment),
    GiveUp,
}

impl Call {
    /// Takes in what an attempt found. The call keeps its slot, as the answer's body may still be arriving.
    pub fn settle(&mut self, finding: Finding, scene: &mut Scene) -> Next {
        let now = scene.now;
        let began = self.held.sending_since.take().unwrap_or(now);
        self.tell_guards(&finding, began, scene);
        match finding.effect {
            Effect::NotApplied => {}
            Effect::Running => self.running = !self.read,
            Effect::Doubtful => self.raise_doubt(now),
            Effect::Known => {
                (self.doubt, self.running) = (None, false);
                self.applied = true;
            }
        }
        if finding.verdict == Verdict::Ok {
            return Next::Done;
        }
        if finding.stale_token && self.renewals == 0 {
            self.renewals += 1;
            return Next::Again(now);
        }
        if self.queued && !finding.stale_token {
            // A job outlives many tokens.
            self.renewals = 0;
        }
        self.after_failure(&finding, scene)
    }

    /// What follows an attempt that failed. A call that has just been deferred asks this again, as a job.
    pub fn after_failure(&mut self, finding: &Finding, scene: &mut Scene) -> Next {
        let Scene { policy, now, .. } = *scene;
        let mut least = finding.hint.unwrap_or_default();
        if finding.verdict == Verdict::Unclassified {
            least = least.max(policy.unclassified.wait);
        }
        // A read is never in doubt, yet one that is billed each time must not be repeated blindly either.
        let exposed = self.doubt.is_some() || (self.read && finding.effect == Effect::Doubtful);
        if (!exposed || self.safe_to_repeat(policy, now))
            && let Some(at) = self.repeat(finding.verdict, least, scene)
        {
            return Next::Again(at);
        }
        let (Some(doubt), Some(verify)) = (self.doubt.filter(|_| !self.harmless), &policy.verify) else {
            return Next::GiveUp;
        };
        self.verifying = true;
        self.postponed = Some((finding.verdict, now + least));
        let at = (doubt.since + verify.after).max(now + finding.hint.unwrap_or_default());
        if at < self.deadline { Next::Verify(at) } else { Next::GiveUp }
    }

    /// Takes in what a probe found.
    pub fn settle_probe(&mut self, probed: Probed, scene: &mut Scene) -> Next {
        let Scene { policy, now, luck, .. } = *scene;
        self.held.sending_since = None;
        match probed {
            Probed::Applied(verdict) => {
                self.verified = true;
                // It is there, but if the table cannot say how it went, neither can we.
                if verdict.may_pass() {
                    return Next::GiveUp;
                }
                (self.doubt, self.running) = (None, false);
                self.applied = true;
                if verdict == Verdict::Ok { Next::Done } else { Next::GiveUp }
            }
            Probed::Absent => {
                self.doubt = None;
                (self.verifying, self.probes) = (false, 0);
                match self.postponed.take() {
                    Some((verdict, not_before)) => {
                        self.repeat(verdict, not_before.since(now), scene).map_or(Next::GiveUp, Next::Again)
                    }
                    // The doubt did not come from a settled attempt of this call, so nothing is left to decide.
                    None => Next::Again(now),
                }
            }
            Probed::Failed(hint) if self.queued => {
                let wait = backoff::queued(&policy.queue, self.probes, hint.unwrap_or_default().max(PROBE_GAP), luck);
                let helps = self.probes < policy.budget.attempts && hint.is_none_or(|hint| hint < policy.budget.time);
                if helps { Next::Verify(now + wait) } else { Next::GiveUp }
            }
            Probed::Failed(hint) => {
                let least = hint.unwrap_or_default().max(PROBE_GAP);
                let wait = backoff::wait(&policy.retry, self.probes, least, self.deadline.since(now), luck);
                wait.map_or(Next::GiveUp, |wait| Next::Verify(now + wait))
            }
            Probed::Hopeless => Next::GiveUp,
        }
    }

    fn tell_guards(&mut self, finding: &Finding, began: Moment, scene: &mut Scene) {
        let Scene { policy, now, .. } = *scene;
        if let Some(pass) = self.held.pass.take() {
            let lasting = matches!(finding.verdict, Verdict::Park | Verdict::Close);
            let slow = !lasting && policy.breaker.slow.is_some_and(|slow| now.since(began) > slow);
            let failed = finding.failed.filter(|_| !(finding.out_of_time && self.hurried)).map(|failed| failed || slow);
            scene.guards.lane(policy.lanes.breaker).breaker.record(pass, failed, &policy.breaker, now);
        }
        let lane = scene.guards.lane(policy.lanes.breaker);
        let healthy = finding.verdict == Verdict::Ok || (lane.healthy && finding.failed != Some(true));
        lane.recoveries += u64::from(healthy && !lane.healthy);
        lane.healthy = healthy;
        if self.queued && finding.verdict.may_pass() {
            self.spent = Some(Spent::after(self.spent, now));
        }
        if let Some(hint) = finding.hint.filter(|_| finding.pause) {
            scene.guards.pause((scene.audience)(), now + hint.min(policy.retry.max_pause));
        }
        if let Some(operation) = self.operation.filter(|_| finding.verdict.may_pass()) {
            scene.guards.budgets.charge(operation, &policy.budget, began, now);
        }
    }

    /// When to repeat a request that may safely be repeated, if that can help and every allowance permits it.
    fn repeat(&mut self, verdict: Verdict, least: Duration, scene: &mut Scene) -> Option<Moment> {
        let Scene { policy, now, luck, .. } = *scene;
        let unclassified = verdict == Verdict::Unclassified;
        if !verdict.may_pass() || (unclassified && self.unclassified >= policy.unclassified.retries) {
            return None;
        }
        self.held.over_budget = self.spent.is_some_and(|spent| spent.is_used_up(&policy.budget, now))
            || self.operation.is_some_and(|name| scene.guards.budgets.check(&name, &policy.budget, now).is_err());
        if self.held.over_budget {
            return None;
        }
        let at = if self.queued {
            // The budget is a job's only bound: its time stands in for the deadline.
            let (made, first) = self.spent.map_or((1, now), |spent| (spent.attempts, spent.first));
            let ends = first + policy.budget.time;
            self.held.over_budget = now + least >= ends;
            (!self.held.over_budget).then(|| ends.min(now + backoff::queued(&policy.queue, made, least, luck)))?
        } else {
            let made = Some(self.attempts - self.renewals).filter(|made| *made < policy.retry.attempts)?;
            let at = now + backoff::wait(&policy.retry, made, least, self.deadline.since(now), luck)?;
            // Sleeping only to be refused on waking would hold the caller for nothing.
            let open_until = scene.guards.lane(policy.lanes.breaker).breaker.open_until();
            let fits = at < self.deadline && open_until.is_none_or(|until| at >= until);
            (fits && scene.guards.take_retry(&policy.retry, now)).then_some(at)?
        };
        self.unclassified += u32::from(unclassified);
        Some(at)
    }
}
