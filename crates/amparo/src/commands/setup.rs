//! `amparo schema` and `amparo completions`.

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Exit, print};
use crate::cli::Cli;

pub fn schema() -> Exit {
    print(include_str!("../../amparo.schema.json").trim_end());
    Ok(ExitCode::SUCCESS)
}

pub fn completions(shell: Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "amparo", &mut script);
    // A reader that has left wants no more.
    let _ = std::io::stdout().write_all(&script);
    Ok(ExitCode::SUCCESS)
}
