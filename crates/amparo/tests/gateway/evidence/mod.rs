//! Evidence, and all that is made of it.

mod alerts;
mod calls;
mod console;
mod drills;
mod monitoring;
mod patch;
mod report;
mod traces;
