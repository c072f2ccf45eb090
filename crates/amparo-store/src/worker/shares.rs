//! The part of each bulkhead that jobs may fill, divided fairly among the lanes that use it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use amparo_core::Moment;
use amparo_core::guards::{LaneId, Room};
use parking_lot::Mutex;

/// A lane that has work asks at every poll, so one that has not asked for this long has none.
const HUNGER: Duration = Duration::from_millis(600);

/// By lane: how many jobs it has in the bulkhead, and when it last asked for more.
type Users = Arc<Mutex<BTreeMap<String, (u32, Moment)>>>;

#[derive(Default)]
pub struct Shares(Mutex<BTreeMap<(String, LaneId), Users>>);

/// One job's place in a bulkhead.
pub struct Slot(Users, Arc<str>);

impl Shares {
    /// Up to `most` places.
    pub fn take(&self, dependency: &str, lane: &Arc<str>, room: &Room, most: u32, now: Moment) -> Vec<Slot> {
        let users = self.0.lock().entry((dependency.into(), room.bulkhead)).or_default().clone();
        let mut lanes = users.lock();
        lanes.entry(lane.to_string()).or_default().1 = now;
        let busy: u32 = lanes.values().map(|(busy, _)| busy).sum();
        let hungry = lanes.values().filter(|(_, asked)| *asked + HUNGER > now).count() as u32;
        let Some((own, _)) = lanes.get_mut(&**lane) else { return Vec::new() };
        let taken = most.min(room.share.saturating_sub(busy)).min(room.share.div_ceil(hungry).saturating_sub(*own));
        *own += taken;
        (0..taken).map(|_| Slot(users.clone(), lane.clone())).collect()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.lock().get_mut(&*self.1).into_iter().for_each(|(busy, _)| *busy -= 1);
    }
}
