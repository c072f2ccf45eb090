//! One module for each command, and what they share.

pub mod api;
pub mod backtest;
pub mod calls;
pub mod check;
pub mod classify;
pub mod drill;
pub mod inbox;
pub mod init;
pub mod jobs;
pub mod outbox;
mod output;
pub mod report;
mod saved;
pub mod serve;
pub mod setup;
pub mod status;
pub mod table;

use std::path::Path;
use std::process::ExitCode;

use amparo_client::Config;
use amparo_client::config::DependencyConfig;

pub use output::{age, columns, each, message, one_line, print, print_json, shorten, text, wrap};

/// An error means a bad command or configuration.
pub type Exit = Result<ExitCode, Box<dyn std::error::Error>>;

fn load_dependency(path: &Path, name: &str) -> Result<DependencyConfig, Box<dyn std::error::Error>> {
    let mut all = Config::load(path)?.dependencies;
    let names = all.iter().map(|dependency| dependency.name.as_str()).collect::<Vec<_>>().join(", ");
    let at = all.iter().position(|dependency| dependency.name == name);
    Ok(all.swap_remove(at.ok_or_else(|| format!("{} has no dependency `{name}`; it has {names}", path.display()))?))
}
