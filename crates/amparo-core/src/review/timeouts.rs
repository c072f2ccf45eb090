//! A response timeout for each route, from how long its answers take.

use std::collections::BTreeMap;
use std::time::Duration;

use http::Method;
use serde::Serialize;

use super::{Change, Proposal, Review, Subject};
use crate::evidence::latency::{BINS, bin, quantile, upper};
use crate::evidence::{Kind, Measure};
use crate::route::Route;
use crate::units::show_duration;

/// A p99 of fewer attempts is only their slowest.
const ENOUGH: u64 = 100;
const MARGIN: u32 = 2;
/// Below this, a timeout would be set off by the network or a busy machine.
const FLOOR: Duration = Duration::from_millis(500);

#[derive(Serialize)]
pub struct RouteReview {
    pub dependency: String,
    pub route: String,
    /// Good answers, and attempts that the timeout cut short.
    pub attempts: u64,
    pub cut_short: u64,
    pub p50_ms: Option<u64>,
    /// `None` if it lies beyond the timeout.
    pub p99_ms: Option<u64>,
    pub timeout_ms: u64,
    pub proposed_ms: Option<u64>,
    pub advice: String,
}

fn millis(span: Duration) -> u64 {
    span.as_micros().div_ceil(1000) as u64
}

/// Up to a tenth of a second, and from 5 s up to a second.
fn round(span: Duration) -> Duration {
    Duration::from_millis(millis(span).next_multiple_of(if span.as_secs() < 5 { 100 } else { 1000 }))
}

pub(super) fn review(subject: Subject, counts: &[(Kind, Measure, u64)], into: &mut Review) {
    let mut by_route = BTreeMap::<&str, Vec<(bool, usize, u64)>>::new();
    for (_, measure, count) in counts {
        if let Measure::Answered(route, at) | Measure::Cut(route, at) = measure {
            by_route.entry(route).or_default().push((matches!(measure, Measure::Cut(..)), *at, *count));
        }
    }
    for (index, route) in subject.routes.iter().enumerate() {
        let Some(samples) = by_route.get(route.name.as_str()) else { continue };
        let (mut review, better) = judge(subject.name, route, samples);
        let place = Some(index).filter(|index| *index < subject.own_routes);
        match better {
            Some((timeout, why)) if place.is_some() || subject.routes.len() == 1 => {
                let (key, field, value) = ("timeouts".into(), "response".into(), show_duration(timeout).into());
                let change = Change::Setting { route: place, key, field, value };
                into.proposals.push(Proposal { dependency: subject.name.into(), why, change });
            }
            Some(_) => review.advice += " Other routes share this setting, so give these requests a route first.",
            None => {}
        }
        into.routes.push(review);
    }
}

/// With the timeout to set and why, if that differs enough from the present one.
fn judge(dependency: &str, route: &Route, samples: &[(bool, usize, u64)]) -> (RouteReview, Option<(Duration, String)>) {
    let (policy, present) = (&route.policy, route.policy.timeouts.response);
    // An attempt that was cut short would have taken longer than any answer, so it ranks above them all. One that a
    // shorter timeout cut, before that was raised, counts at the time it had taken.
    let mut bins = [0; BINS + 1];
    for (cut, at, count) in samples {
        bins[if *cut && *at >= bin(present) { BINS } else { (*at).min(BINS - 1) }] += count;
    }
    let (attempts, cut_short) = (bins.iter().sum(), bins[BINS]);
    let [p50, p99] = [0.5, 0.99].map(|share| quantile(&bins, share).filter(|at| *at < BINS).map(upper));
    let writes = !policy.is_repeatable(route.pattern.method.as_ref().unwrap_or(&Method::POST));
    // A write that is cut short is left in doubt, so none that was seen may be.
    let slowest = quantile(&bins[..BINS], 1.0).filter(|_| writes).map_or(Duration::ZERO, |at| upper(at) * 3 / 2);
    let wanted = p99.map_or(present * MARGIN, |p99| (p99 * MARGIN).max(slowest).max(FLOOR.min(present)));
    let proposed = (attempts >= ENOUGH).then(|| round(wanted).min(policy.timeouts.total));
    let better =
        proposed.filter(|proposed| !(0.75..1.25).contains(&proposed.div_duration_f64(present))).map(|proposed| {
            let why = match p99 {
                Some(p99) => format!("The p99 of {attempts} attempts is {} ms.", millis(p99)),
                None => format!("The timeout cut {cut_short} of {attempts} attempts short, so the p99 lies beyond it."),
            };
            (proposed, why)
        });
    let advice = match (&better, proposed, p99) {
        (_, None, _) => format!("Under {ENOUGH} attempts cannot tell."),
        (None, _, None) => "Over 1% run into the timeout, and `timeouts.total` leaves no room for more.".into(),
        (None, ..) => "The timeout fits.".into(),
        (Some((timeout, _)), _, Some(_)) => format!("Set `timeouts.response` to {}.", show_duration(*timeout)),
        (Some((timeout, _)), _, None) => {
            format!("Over 1% run into the timeout. Unless that was an outage, try {}.", show_duration(*timeout))
        }
    };
    let review = RouteReview {
        dependency: dependency.into(),
        route: route.name.clone(),
        attempts,
        cut_short,
        p50_ms: p50.map(millis),
        p99_ms: p99.map(millis),
        timeout_ms: millis(present),
        proposed_ms: proposed.map(millis),
        advice,
    };
    (review, better)
}
