//! Jobs in the database: reading them, entering new ones and saving changes.

mod census;
mod enter;
mod rows;
mod save;

pub use census::{Census, recount, tallies};
pub use enter::{Entered, Entering, enter};
pub use rows::{Place, find, read, read_all, spent};
pub use save::{Before, Saving};
