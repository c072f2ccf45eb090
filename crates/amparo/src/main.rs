//! The `amparo` binary: the gateway, its admin API and the command line.

mod cli;
mod commands;
mod demo;
mod logging;
mod patch;
mod server;

use std::process::ExitCode;

use clap::Parser;

use cli::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Cli { config, command } = Cli::parse();
    let result = match command {
        Command::Serve(args) => commands::serve::run(config, args),
        Command::Demo(args) => demo::run(args),
        Command::Init => commands::init::run(config.path()),
        Command::Check(args) => commands::check::run(config.path(), args),
        Command::Table(args) => commands::table::run(config.path(), args),
        Command::Classify(args) => commands::classify::run(config.path(), args),
        Command::Status(args) => commands::status::run(config, args),
        Command::Inbox(args) => commands::inbox::run(config, args),
        Command::Jobs(args) => commands::jobs::run(config, *args),
        Command::Calls(args) => commands::calls::run(config, *args),
        Command::Report(args) => commands::report::run(config, args),
        Command::Backtest(args) => commands::backtest::run(config, args),
        Command::Drill(args) => commands::drill::run(config, args),
        Command::Outbox(args) => commands::outbox::run(args),
        Command::Schema => commands::setup::schema(),
        Command::Completions { shell } => commands::setup::completions(shell),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(if error.is::<commands::api::NotDone>() { 1 } else { 2 })
    })
}
