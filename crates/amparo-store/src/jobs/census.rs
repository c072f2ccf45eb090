//! How many jobs there are, without counting them for every question.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use amparo_client::clock;
use amparo_client::queue::Tally;
use amparo_core::Moment;
use amparo_core::job::{Job, Origin, State};
use amparo_core::policy::Policy;
use parking_lot::Mutex;

use crate::db::{Result, Row, query};
use crate::hub::Hub;

/// After a count, the database is left alone for this many times as long as the count took.
const REST: u32 = 20;
/// A count that is quicker than this is made anew for every question.
const CHEAP: Duration = Duration::from_millis(50);
/// How long a question waits for a count before it gets the last one.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default)]
struct Load {
    open: i64,
    in_doubt: i64,
}

#[derive(Default)]
pub struct Census {
    /// By dependency: the last count, and what this node has changed since.
    loads: Mutex<HashMap<String, Load>>,
    /// What this node has changed since the count that is under way began.
    changes: Mutex<HashMap<String, Load>>,
    /// When the last count began, and by dependency when its oldest job that had not ended was made.
    oldest: Mutex<Option<(Moment, HashMap<String, Moment>)>>,
    tallies: Mutex<Vec<Tally>>,
    /// Until when `tallies` will do. It is held while they are counted.
    fresh_until: tokio::sync::Mutex<Option<Instant>>,
}

impl Census {
    fn add(&self, dependency: &str, change: Load) {
        for loads in [&self.loads, &self.changes] {
            let mut loads = loads.lock();
            let load = loads.entry(dependency.into()).or_default();
            (load.open, load.in_doubt) = (load.open + change.open, load.in_doubt + change.in_doubt);
        }
    }

    pub fn count(&self, job: &Job) {
        match (job.origin, job.state()) {
            (Origin::Call, State::Parked) => self.add(&job.dependency, Load { open: 0, in_doubt: 1 }),
            (Origin::Call, _) => {}
            _ => self.add(&job.dependency, Load { open: 1, in_doubt: 0 }),
        }
    }

    pub(super) fn leave(&self, dependency: &str) {
        self.add(dependency, Load { open: -1, in_doubt: 0 });
    }

    /// The jobs that have not ended.
    pub fn backlog(&self, dependency: &str) -> u64 {
        self.loads.lock().get(dependency).map_or(0, |load| load.open.max(0) as u64)
    }

    pub fn oldest(&self) -> Option<(Moment, HashMap<String, Moment>)> {
        self.oldest.lock().clone()
    }

    /// Whether a limit keeps `job` out. What was committed elsewhere already is always let in.
    pub fn is_full(&self, job: &Job, policy: &Policy) -> bool {
        let load = self.loads.lock().get(&job.dependency).copied().unwrap_or_default();
        match job.origin {
            Origin::Call => load.in_doubt >= policy.limits.doubts as i64,
            Origin::Async | Origin::Deferred => load.open >= policy.limits.backlog as i64,
            Origin::Outbox | Origin::Callback | Origin::Alert => false,
        }
    }
}

fn tally(row: &Row) -> Tally {
    Tally {
        dependency: row.text(0),
        state: State::parse(&row.text(1)).unwrap_or_default(),
        cause: row.text(2),
        count: row.count(3),
        in_doubt: row.count(4),
        oldest: row.moment(5),
    }
}

/// Counts the jobs that have not ended, which takes in the work of other nodes.
pub async fn recount(hub: Arc<Hub>) -> Result<()> {
    let (began, observed, mut oldest) = (Instant::now(), clock::now(), HashMap::new());
    hub.census.changes.lock().clear();
    let rows = hub.db.survey(query("tallies").set("open", true)).await?;
    let mut loads = hub.census.changes.lock().clone();
    for tally in rows.iter().map(tally) {
        let first = oldest.entry(tally.dependency.clone()).or_insert(tally.oldest);
        *first = tally.oldest.min(*first);
        let load = loads.entry(tally.dependency).or_default();
        (load.open, load.in_doubt) = (load.open + tally.count as i64, load.in_doubt + tally.in_doubt as i64);
    }
    *hub.census.loads.lock() = loads;
    *hub.census.oldest.lock() = Some((observed, oldest));
    tokio::time::sleep(began.elapsed() * REST).await;
    Ok(())
}

/// All jobs by dependency, state and cause: the last count, if a new one fails or is slow.
pub async fn tallies(hub: &Arc<Hub>) -> Vec<Tally> {
    let own = hub.clone();
    let count = tokio::spawn(async move {
        let Ok(mut fresh_until) = tokio::time::timeout(PATIENCE, own.census.fresh_until.lock()).await else { return };
        let began = Instant::now();
        if fresh_until.is_none_or(|until| until <= began)
            && let Ok(rows) = own.db.survey(query("tallies")).await
        {
            *own.census.tallies.lock() = rows.iter().map(tally).collect();
            *fresh_until = Some(began.elapsed()).filter(|took| *took > CHEAP).map(|took| began + took * REST);
        }
    });
    let _ = tokio::time::timeout(PATIENCE, count).await;
    hub.census.tallies.lock().clone()
}
