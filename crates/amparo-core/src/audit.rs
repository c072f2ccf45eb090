//! What is allowed in a dependency's configuration, yet likely to hurt.

use http::Method;

use crate::policy::Fallback;
use crate::route::Route;
use crate::table::{Condition, Origin, Row, Table, Test, Verdict, When};
use crate::units::show_duration;

/// One thing to look at.
#[derive(Debug, serde::Serialize)]
pub struct Remark {
    /// A stable name for the kind of remark.
    pub kind: &'static str,
    pub message: String,
}

/// The user wrote the first `own` of `routes`. A preset's follow, and last the route of all other requests.
pub fn audit(routes: &[Route], own: usize, table: &Table) -> Vec<Remark> {
    let Some((rest, listed)) = routes.split_last() else { return Vec::new() };
    let (own, presets) = listed.split_at(own);
    let mut remarks = Vec::new();
    let mut remark = |kind, message| remarks.push(Remark { kind, message });
    if own.iter().chain([rest]).all(|route| route.policy.fallback.is_empty() && !route.policy.queued) {
        remark(
            "no-fallback",
            "no fallback: when the provider fails, callers get its error. Add `stale`, `static`, `inform` or `defer`."
                .into(),
        );
    }
    let subject =
        |route: &Route| if route.name == rest.name { String::new() } else { format!("route `{}`: ", route.name) };
    // Where routes are listed, they are taken to name the writes.
    for route in own.iter().chain(own.is_empty().then_some(rest)).filter(|route| has_unprotected_writes(route)) {
        let mend = "Declare `idempotency` or `verify`, or say what holds with `read` or `repeatable`.";
        let risk = "writes have neither an idempotency key nor verify, so a lost answer leaves their outcome unknown.";
        remark("unprotected-write", format!("{}{risk} {mend}", subject(route)));
    }
    for route in own.iter().chain([rest]) {
        let mut from_inform =
            route.policy.fallback.iter().skip_while(|fallback| !matches!(fallback, Fallback::Inform { .. }));
        // A `defer` behind it still takes the calls that end `unknown`.
        if from_inform.nth(1).is_some_and(|next| !matches!(next, Fallback::Defer)) {
            remark(
                "shadowed-fallback",
                format!("{}`inform` always answers, so the fallbacks after it never do. Put it last.", subject(route)),
            );
        }
    }
    let inherited = misfit(rest);
    for route in own.iter().filter(|route| misfit(route) != inherited).chain([rest]) {
        if let Some(misfit) = misfit(route) {
            remark("attempts-do-not-fit", format!("{}{misfit}", subject(route)));
        }
    }
    for (index, route) in own.iter().enumerate() {
        if let Some(earlier) =
            own[..index].iter().find(|earlier| earlier.when.is_none() && earlier.pattern.covers(&route.pattern))
        {
            remark(
                "shadowed-route",
                format!("route `{}` is shadowed by `{}` and never matches. Move it up.", route.name, earlier.name),
            );
        }
    }
    for theirs in presets {
        let hides = |route: &&Route| route.pattern.covers(&theirs.pattern) && !theirs.pattern.covers(&route.pattern);
        if let Some(wider) = own.iter().filter(|route| route.when.is_none()).find(hides) {
            remark(
                "shadowed-route",
                format!(
                    "route `{}` hides the preset's route `{}` and what it sets. Narrow it.",
                    wider.name, theirs.name
                ),
            );
        }
    }
    let rows: Vec<&Row> = table.rows().collect();
    for (index, row) in rows.iter().enumerate().filter(|(_, row)| row.origin == Origin::Own) {
        let name = &row.name;
        let conditions = || row.when.iter().flat_map(When::conditions);
        if conditions().any(reads_human_text) {
            remark(
                "human-text",
                format!("row `{name}` matches human text, which providers reword. Prefer a code or a type."),
            );
        }
        let covering =
            |when: &When| rows[..index].iter().find(|earlier| earlier.when.iter().any(|wider| wider.covers(when)));
        if let Some([earlier, ..]) = row.when.iter().map(covering).collect::<Option<Vec<_>>>().as_deref() {
            remark(
                "shadowed-row",
                format!("row `{name}` is shadowed by `{}` and never matches. Move it up.", earlier.name),
            );
        }
        let hopeless = |condition: &Condition| matches!(condition, Condition::Status(all) if all.iter().any(|r| r.contains(&400) || r.contains(&401)));
        if row.then == Verdict::Retry && conditions().any(hopeless) {
            remark(
                "retry-on-client-error",
                format!("row `{name}` says `retry` on 400 or 401, which waiting seldom mends."),
            );
        }
        let sent = |condition: &Condition| matches!(condition, Condition::Transport(all) if all.iter().any(|kind| kind.possibly_sent()));
        if row.then == Verdict::Retry && conditions().any(sent) {
            remark(
                "retry-after-sending",
                format!("row `{name}` says `retry` for a request that may have arrived. It acts as `verify`."),
            );
        }
    }
    remarks
}

fn has_unprotected_writes(route: &Route) -> bool {
    let policy = &route.policy;
    !policy.is_repeatable(route.pattern.method.as_ref().unwrap_or(&Method::POST))
        && policy.repeatable.is_none()
        && policy.idempotency.is_none()
        && policy.verify.is_none()
}

fn misfit(route: &Route) -> Option<String> {
    let (timeouts, attempts) = (route.policy.timeouts, route.policy.retry.attempts);
    let (response, total) = (show_duration(timeouts.response), show_duration(timeouts.total));
    match &route.policy.verify {
        Some(verify) if timeouts.response + verify.after >= timeouts.total => Some(format!(
            "an attempt of {response} and `verify.after` of {} cannot fit the deadline of {total}, so a timeout is never verified. Raise `timeouts.total`.",
            show_duration(verify.after)
        )),
        _ => (timeouts.response.saturating_mul(attempts) > timeouts.total).then(|| {
            format!("{attempts} attempts of {response} cannot fit the deadline of {total}. Lower `timeouts.response` or `retry.attempts`, or raise `timeouts.total`.")
        }),
    }
}

/// Whether a condition matches prose, as far as its path and values tell.
pub fn reads_human_text(condition: &Condition) -> bool {
    let prose = |path: String, test: &Test| {
        let path = path.to_ascii_lowercase();
        let named =
            ["message", "msg", "detail", "description", "title", "faultstring"].iter().any(|word| path.ends_with(word));
        let loose = matches!(test, Test::Contains(_) | Test::Regex(_));
        (named && !path.ends_with("_detail") && !matches!(test, Test::Exists(_)))
            || (named && loose)
            || test.values().iter().any(|value| value.contains(' '))
    };
    match condition {
        Condition::Text(test) => !matches!(test, Test::Exists(_)),
        Condition::Json(path, test) | Condition::Part(path, test) => prose(path.to_string(), test),
        Condition::Xml(path, test) => prose(path.to_string(), test),
        _ => false,
    }
}
