//! What needs the store. `on_both_stores!` marks the tests that SQLite and PostgreSQL must both pass.

mod crashes;
mod faults;
mod formats;
mod inbox;
mod jobs;
mod memory;
mod outbox;
mod secrets;
mod worker;
