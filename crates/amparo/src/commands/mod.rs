//! One module for each command, and what they share.

pub mod check;
pub mod classify;
pub mod init;
mod saved;
pub mod serve;
pub mod status;
pub mod table;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use amparo_client::Config;
use amparo_client::config::DependencyConfig;

/// An error means a bad command or configuration.
pub type Exit = Result<ExitCode, Box<dyn std::error::Error>>;

/// Writes to standard output. Control characters, which could drive a terminal, are shown as escapes.
pub fn print(text: &str) {
    let tame = |c: char| if c.is_control() && c != '\n' { c.escape_default().collect() } else { c.to_string() };
    // A reader that has left, such as `head`, wants no more.
    let _ = writeln!(std::io::stdout(), "{}", text.chars().map(tame).collect::<String>());
}

pub fn print_json(value: &impl serde::Serialize) -> Exit {
    let _ = writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value)?);
    Ok(ExitCode::SUCCESS)
}

/// Rows as left-aligned columns.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line =
        |row: &[String; N]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

fn load_dependency(path: &Path, name: &str) -> Result<DependencyConfig, Box<dyn std::error::Error>> {
    let mut all = Config::load(path)?.dependencies;
    let names = all.iter().map(|dependency| dependency.name.as_str()).collect::<Vec<_>>().join(", ");
    let at = all.iter().position(|dependency| dependency.name == name);
    Ok(all.swap_remove(at.ok_or_else(|| format!("{} has no dependency `{name}`; it has {names}", path.display()))?))
}
