//! The worker: it finds the jobs that are due and takes each through the engine.

mod lane;
mod leases;
mod shares;
mod upkeep;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use amparo_core::Moment;
use parking_lot::Mutex;

use crate::db::{Result, query};
use crate::hub::Hub;
use lane::Lane;
pub use leases::Leases;
use shares::Shares;

/// How soon the work of other nodes is noticed.
const POLL: Duration = Duration::from_millis(250);
const SECOND: Duration = Duration::from_secs(1);

/// Each lane has a task of its own, so no backlog delays another.
#[derive(Default)]
pub struct Lanes {
    by_name: Mutex<HashMap<String, Arc<Lane>>>,
    shares: Shares,
}

impl Lanes {
    /// Tells a lane that it has a job that is due at `due`.
    pub fn wake(&self, hub: &Arc<Hub>, name: &str, due: Moment) {
        self.tell(hub, name, due, Lane::wake);
    }

    /// The same for a new job, which frees no room.
    pub fn expect(&self, hub: &Arc<Hub>, name: &str, due: Moment) {
        self.tell(hub, name, due, Lane::expect);
    }

    fn tell(&self, hub: &Arc<Hub>, name: &str, due: Moment, tell: fn(&Lane, Moment)) {
        let mut lanes = self.by_name.lock();
        match lanes.get(name) {
            Some(lane) => tell(lane, due),
            None => drop(lanes.insert(name.into(), Lane::start(hub, name, due))),
        }
    }
}

pub fn start(hub: &Arc<Hub>) {
    hub.every(POLL, &hub.stopping, poll);
    hub.every(POLL, &hub.closed, leases::renew);
    hub.every(POLL, &hub.stopping, upkeep::recover);
    hub.every(POLL, &hub.stopping, upkeep::expire);
    hub.every(SECOND, &hub.stopping, upkeep::purge);
    hub.every(2 * SECOND, &hub.stopping, upkeep::scrub);
}

async fn poll(hub: Arc<Hub>) -> Result<()> {
    for row in hub.db.read(query("lanes")).await? {
        hub.lanes.wake(&hub, &row.text(0), row.moment(1));
    }
    Ok(())
}
