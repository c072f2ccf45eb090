//! The command line of the inbox, jobs and the outbox.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

use super::Remote;

#[derive(Args)]
pub struct Jobs {
    #[command(flatten)]
    pub remote: Remote,
    #[command(subcommand)]
    pub command: JobsCommand,
}

#[derive(Subcommand)]
pub enum JobsCommand {
    /// List jobs, oldest first
    List(List),
    /// Show one job, with its request, its last answer and who did what to it
    Show {
        /// The job's id
        id: String,
    },
    /// Send jobs again; by cause, one goes first and the rest follow only if it gets past that cause
    Release {
        #[command(flatten)]
        order: Order,
        /// Give each a new idempotency key, for a provider that has stored its failure under the old one
        #[arg(long)]
        new_key: bool,
    },
    /// Change the request of jobs; release them afterwards
    Edit(Edit),
    /// Say what became of writes in doubt
    Resolve {
        #[command(flatten)]
        order: Order,
        /// What the provider's own records show
        #[arg(long = "as", value_name = "FINDING", value_enum, ignore_case = true)]
        finding: Finding,
    },
    /// End jobs unsent, or dismiss those that the provider closed
    Close {
        #[command(flatten)]
        order: Order,
    },
}

#[derive(Clone, Copy, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    /// The provider has it, so the job is done
    Applied,
    /// The provider does not have it, so the job goes out again
    Absent,
}

#[derive(Args)]
pub struct List {
    /// Only jobs that are waiting, sending, parked, done or closed
    #[arg(long)]
    pub state: Option<String>,
    /// Only jobs with this cause
    #[arg(long)]
    pub cause: Option<String>,
    /// Only jobs of this dependency
    #[arg(long, value_name = "DEP")]
    pub dependency: Option<String>,
    /// How many, up to 1000
    #[arg(long, value_name = "N", default_value = "50")]
    pub limit: String,
    /// Go on where an earlier page ended
    #[arg(long, value_name = "CURSOR")]
    pub after: Option<String>,
}

/// Which jobs, and in whose name.
#[derive(Args)]
pub struct Order {
    /// Jobs by id
    #[arg(value_name = "ID", required_unless_present = "cause", conflicts_with_all = ["cause", "dependency"])]
    pub ids: Vec<String>,
    /// All that the inbox has under this cause
    #[arg(long)]
    pub cause: Option<String>,
    /// With --cause, where several dependencies have it
    #[arg(long, value_name = "DEP", requires = "cause")]
    pub dependency: Option<String>,
    /// Who is recorded as having done it
    #[arg(long, value_name = "NAME", env = "USER", hide_env_values = true, default_value = "cli")]
    pub by: String,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

#[derive(Args)]
pub struct Edit {
    #[command(flatten)]
    pub order: Order,
    /// The new method
    #[arg(long)]
    pub method: Option<String>,
    /// The new path, with its query
    #[arg(long)]
    pub path: Option<String>,
    /// Set a header, or remove it by giving no value; may be repeated
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    pub header: Vec<String>,
    /// The new body
    #[arg(long, value_name = "TEXT")]
    pub body: Option<String>,
    /// The new body, from a UTF-8 file
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    pub body_file: Option<PathBuf>,
    /// Move it to another dependency
    #[arg(long, value_name = "DEP")]
    pub move_to: Option<String>,
}

#[derive(Subcommand)]
pub enum Outbox {
    /// Print the SQL that creates the outbox table
    Schema {
        /// The application's database
        #[arg(value_enum, ignore_case = true)]
        database: Dialect,
        /// The table's name
        #[arg(long, default_value = amparo_client::config::OutboxConfig::TABLE)]
        table: String,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Dialect {
    #[value(alias = "postgresql")]
    Postgres,
    /// MariaDB too
    #[value(alias = "mariadb")]
    Mysql,
    Sqlite,
}
