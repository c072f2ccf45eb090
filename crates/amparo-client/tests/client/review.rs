//! Findings and proposals, each just at and just short of the evidence that it needs.

use amparo_core::evidence::Measure::{self, *};
use amparo_core::evidence::{ErrorKey, Kind, latency};
use amparo_core::review::{Change, Review, Subject};
use serde_json::json;

use crate::rules;

/// A cause, a status or 0, and an error key at `$.code` if there is a third word.
fn kind(text: &str) -> Kind {
    let words: Vec<_> = text.split(' ').collect();
    let key =
        words.get(2).map(|value| ErrorKey { value: (*value).into(), condition: "json".into(), place: "$.code".into() });
    Kind { cause: words[0].into(), status: words[1].parse().ok().filter(|status| *status > 0), key }
}

type Counts<'a> = &'a [(Measure, u64)];

/// Each group has its failures on the first route, and then its other counts.
fn review(keys: &str, groups: &[(&str, u64, Counts)]) -> Review {
    let (rules, mut review) = (rules(keys), Review::default());
    let counts = groups.iter().flat_map(|(text, failures, counts)| {
        let all = counts.iter().cloned().chain([(Failed(rules.routes[0].name.clone()), *failures)]);
        all.map(|(measure, count)| (kind(text), measure, count))
    });
    let subject = Subject { name: "p", table: &rules.table, routes: &rules.routes, own_routes: rules.routes.len() - 1 };
    review.add(subject, &counts.collect::<Vec<_>>());
    review.sort();
    review
}

/// The findings, then the proposals.
fn show(review: &Review) -> String {
    let findings = review.causes.iter().map(|cause| json!(cause.figures.finding).as_str().unwrap().to_owned());
    let changes = review.proposals.iter().map(|proposal| match &proposal.change {
        Change::Setting { route, key, field, value } => format!("{route:?} {key}.{field} = {value}"),
        Change::Row(row) => {
            let marks = [(row.when.is_none(), " whole"), (row.doubt, " doubt"), (row.spares_breaker, " spares")];
            format!("{} {}{}", row.name, row.then.name(), marks.map(|(on, mark)| if on { mark } else { "" }).concat())
        }
    });
    findings.chain(changes).collect::<Vec<_>>().join("; ")
}

const HOPELESS: Counts = &[(Retried(2), 40)];
const HELPED: Counts = &[(Retried(2), 40), (Succeeded(2), 30)];
const HEALS: Counts = &[(SeenAgain, 20), (Cleared, 10)];

#[test]
fn each_finding_needs_its_evidence() {
    let (misplaced, short) = ("misplaced; status-502 park doubt", "short-budget; None retry.attempts = 4");
    let late = |early, last| [(Retried(2), 99), (Succeeded(2), early), (Succeeded(3), last), (SucceededLast(3), last)];
    let after =
        |gave_up, cleared| [(Retried(2), 99), (Succeeded(2), 9), (GaveUp(3), gave_up), (ClearedAfter(3), cleared)];
    let jobs = |all, last| [(Retried(2), 99), (Succeeded(2), all), (JobSucceededLast(10), last)];
    for (failures, counts, expected) in [
        (29, HOPELESS, "too-few"),
        (30, &[(Retried(2), 15)], "too-few"),
        (30, &[(Retried(2), 16)], misplaced),
        (30, &[(Retried(2), 16), (Succeeded(2), 8)], "sound"),
        (30, &[(Retried(2), 100), (Succeeded(2), 4)], misplaced),
        (30, &[(Retried(2), 100), (Succeeded(2), 5)], "sound"),
        (30, &[(Retried(2), 100), (SeenAgain, 20), (Cleared, 1)], "sound"),
        (30, &late(9, 10), short),
        (30, &late(10, 10), "sound"),
        (30, &late(0, 9), "sound"),
        (30, &after(40, 10), short),
        (30, &after(41, 10), "sound"),
        (30, &jobs(19, 10), "short-budget; None budget.attempts = 15"),
        (30, &jobs(20, 10), "sound"),
        (30, &jobs(9, 9), "sound"),
    ] {
        assert_eq!(show(&review("", &[("unavailable 502", failures, counts)])), expected, "{counts:?}");
    }
    for (counts, expected) in [
        (HEALS, "heals-itself; status-403 verify spares"),
        (&[(SeenAgain, 9), (Cleared, 9)], "sound"),
        (&[(SeenAgain, 25), (Cleared, 10)], "sound"),
    ] {
        assert_eq!(show(&review("", &[("forbidden 403", 30, counts)])), expected, "{counts:?}");
    }
    for (keys, expected) in [
        ("retry.attempts = 4", "sound"),
        ("timeouts.total = '19s'", "short-budget; None retry.base = \"400ms\""),
        ("timeouts.total = '19s'\nretry.base = '0s'", short),
        ("timeouts.total = '9s'\nretry.attempts = 1", "short-budget; None retry.attempts = 2"),
        ("routes = [{ match = '/a' }, { match = '/b' }]", "short-budget; Some(0) retry.attempts = 4"),
    ] {
        assert_eq!(show(&review(keys, &[("unavailable 502", 30, &late(9, 10))])), expected, "{keys}");
    }
}

#[test]
fn a_proposed_row_takes_no_answer_that_is_good_or_better_known() {
    let own = "causes = [{ name = 'busy', when = { status = 418 }, then = 'retry' }]";
    let coded = |then| format!("causes = [{{ name = 'own', when = {{ json.'$.code' = 'E1' }}, then = '{then}' }}]");
    let (known, unknown, expects) = (coded("park"), coded("unclassified"), "expect = { json.'$.ok' = true }");
    for (keys, groups, expected) in [
        ("", &[("unclassified 500", 1, &[][..])][..], "needs-row; status-500 verify"),
        ("", &[("unclassified 500 https://x/Over_Quota/", 1, HOPELESS)], "needs-row; over-quota park doubt"),
        (
            "",
            &[("unclassified 500", 2, &[]), ("unclassified 500 42", 1, &[])],
            "needs-row; status-500-42 verify; status-500 verify",
        ),
        ("", &[("unclassified 200 E1", 1, &[]), ("unclassified 200", 1, &[])], "needs-row; e1 verify"),
        ("", &[("unclassified 500 a***", 1, &[]), ("unclassified 0 E1", 1, &[])], "needs-row"),
        (expects, &[("unclassified 200 E1", 1, &[]), ("unclassified 500 E2", 1, &[])], "needs-row; e2 verify"),
        (&known, &[("unclassified 500 E1", 1, &[])], "sound"),
        (&known, &[("unclassified 500 E1", 9, &[]), ("unclassified 500", 1, &[])], "needs-row"),
        (&known, &[("unclassified 500 E2", 1, &[])], "needs-row; e2 verify"),
        (&unknown, &[("unclassified 500 E1", 1, &[])], "needs-row; e1 verify"),
        (own, &[("unclassified 418", 1, &[])], "sound"),
        (own, &[("busy 418 E1", 30, HOPELESS)], "misplaced; busy park whole"),
        (own, &[("busy 418 E1", 30, HOPELESS), ("busy 418 E2", 99, HELPED)], "misplaced; e1 park"),
        (own, &[("busy 418", 30, HOPELESS), ("busy 418 E2", 99, HELPED)], "misplaced"),
        ("", &[("unavailable 502", 30, HOPELESS), ("unavailable 504", 99, HELPED)], "misplaced; status-502 park doubt"),
        ("", &[("unavailable 503", 30, HOPELESS)], "misplaced; unavailable park whole doubt"),
        ("", &[("overloaded 503 E1", 30, HOPELESS)], "misplaced; e1 park doubt"),
        ("", &[("rejected 409", 30, HEALS)], "heals-itself; status-409 verify spares"),
        ("preset = 'stripe'", &[("rejected 409", 30, HEALS)], "heals-itself; rejected verify whole spares"),
        ("", &[("connect-failure 0", 30, HOPELESS)], "misplaced"),
        ("", &[("gone-from-the-table 500", 30, HOPELESS)], "sound"),
    ] {
        assert_eq!(show(&review(keys, groups)), expected, "{keys} {groups:?}");
    }
}

#[test]
fn a_proposed_name_is_never_one_that_is_taken() {
    let texts =
        ["500 breaker-open", "500 forbidden", "500 twice", "501 twice"].map(|text| format!("unclassified {text}"));
    let review = review("", &texts.each_ref().map(|text| (text.as_str(), 1, &[][..])));
    let lengths: Vec<_> = show(&review).split("; ").skip(1).map(|row| row.find(' ').unwrap()).collect();
    assert_eq!(lengths, ["breaker-open-abcd", "forbidden-abcd", "twice", "twice-abcd"].map(str::len));
}

#[test]
fn the_report_leads_with_what_needs_work_and_says_why() {
    let review = review(
        "",
        &[
            ("forbidden 403", 31, &[(SeenAgain, 20), (Cleared, 12), (Dropped, 3)]),
            ("malformed 400", 50, &[]),
            ("malformed 422", 60, &[(Dropped, 4)]),
            ("malformed 499", 0, &[(SeenAgain, 1)]),
            ("not-found 404", 0, &[(SeenAgain, 1)]),
            ("overloaded 503", 30, &[]),
            ("rejected 405", 29, &[]),
            ("response-timeout 0", 90, &[(Retried(2), 40), (Succeeded(2), 20), (Succeeded(3), 10), (Unsafe, 1)]),
            ("unavailable 502", 32, &[(Retried(2), 50), (Succeeded(2), 2)]),
            ("unclassified 200", 2, &[]),
            ("unclassified 500", 1, &[]),
        ],
    );
    let causes =
        review.causes.iter().map(|own| format!("{} {} {}", own.cause, own.verdict.unwrap().name(), &own.advice[..15]));
    assert_eq!(
        causes.collect::<Vec<_>>(),
        [
            "unavailable retry Retries almost ",
            "forbidden park The same reques",
            "unclassified unclassified No row knows th",
            "malformed close Nothing shows t",
            "response-timeout verify Retrying helps.",
            "overloaded retry Too few of thes",
            "rejected close Under 30 failur",
        ]
    );
    assert!(review.causes.iter().all(|own| !own.advice.contains("patch") && !own.advice.contains("groups only")));
    assert_eq!(Vec::from_iter(review.causes[3].groups.iter().map(|group| group.status)), [Some(422), Some(400)]);
    let figures = &review.causes[4].figures;
    assert_eq!((figures.retry_success, figures.cleared_within_minute, review.dropped), (Some(0.75), None, 7));
    assert_eq!(
        Vec::from_iter(review.proposals.iter().map(|proposal| &proposal.why)),
        [
            "status-403: 12 of 20 that were tried again cleared within a minute.",
            "status-502: 2 of 50 retries succeeded.",
            "status-500: 1 failures, and none was tried again.",
        ]
    );
}

#[test]
fn a_timeout_is_proposed_at_twice_the_p99_and_never_cuts_a_write_that_was_seen() {
    let (reads, writes) = ("routes = [{ name = 'r', match = 'GET /a' }]", "routes = [{ name = 'r', match = '/a' }]");
    let bin = |millis| latency::bin(std::time::Duration::from_millis(millis));
    let answered = |millis, count| (Answered("r".into(), bin(millis)), count);
    let cut = |millis, count| (Cut("r".into(), bin(millis)), count);
    for (keys, counts, figures, seconds) in [
        (reads, &[answered(1024, 99)][..], (Some(1024), None, 0), None),
        (reads, &[answered(1024, 99), answered(2048, 1)], (Some(1024), Some(2100), 0), Some("2.1s")),
        (writes, &[answered(1024, 99), answered(2048, 1)], (Some(1024), Some(3100), 0), Some("3.1s")),
        (writes, &[answered(1, 99), answered(8192, 1)], (Some(1), Some(13_000), 0), Some("13s")),
        (reads, &[answered(1, 100)], (Some(1), Some(500), 0), Some("500ms")),
        (reads, &[answered(2048, 100)], (Some(2048), Some(4100), 0), None),
        (reads, &[answered(4096, 100)], (Some(4096), Some(9000), 0), Some("9s")),
        (reads, &[answered(1, 98), cut(5000, 2)], (None, Some(10_000), 2), Some("10s")),
        (reads, &[answered(1, 98), cut(1024, 2)], (Some(1024), Some(2100), 0), Some("2.1s")),
    ] {
        let review = review(keys, &[("x 0", 0, counts)]);
        let route = &review.routes[0];
        assert_eq!((route.p99_ms, route.proposed_ms, route.cut_short), figures, "{counts:?}");
        assert_eq!(
            show(&review),
            seconds.map_or(String::new(), |text| format!("Some(0) timeouts.response = \"{text}\""))
        );
    }
    // The setting of the dependency is its routes' too.
    let rest = [("x 0", 0, &[(Answered("default".into(), 0), 100)][..])];
    assert_eq!(["", reads].map(|keys| show(&review(keys, &rest))), ["None timeouts.response = \"500ms\"", ""]);
}
