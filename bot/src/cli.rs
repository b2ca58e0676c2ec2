//! The command line.

use std::{ffi::OsString, net::SocketAddr, path::PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};

use coroner_investigator::run::Decision;

use crate::{
    asking::Ask,
    settings::Seconds,
    store::{Filter, Page},
};

/// What broke, which commit did it, and how we know.
#[derive(Parser)]
#[command(name = "coroner", version)]
#[command(
    after_help = "Exit codes: 0 cause found or no incident, 1 failure, 2 usage, 3 inconclusive, 124 time-out, 130 and 143 signals."
)]
pub struct Cli {
    /// The settings file [default: coroner/coroner.toml in your configuration folder]
    #[arg(long, global = true, env = "CORONER_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Find the cause of an incident, and draft its postmortem
    Investigate(Investigate),
    /// Show what log files hold, as Coroner reads them
    Logs {
        /// Files, folders, globs, or - for standard input
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<String>,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ListFormat,
    },
    /// Investigate a simulated incident
    Demo {
        #[command(flatten)]
        output: Output,
    },
    /// Take alerts and API calls. Without PostgreSQL, it also investigates them
    Serve {
        /// [default: 127.0.0.1:8080]
        #[arg(long, value_name = "ADDRESS")]
        listen: Option<SocketAddr>,
    },
    /// Investigate what is queued in PostgreSQL
    Worker {
        /// Where to answer /healthz, /readyz and /metrics [default: nowhere]
        #[arg(long, value_name = "ADDRESS")]
        listen: Option<SocketAddr>,
    },
    /// List, show, queue and act on investigations
    #[command(subcommand)]
    Runs(Runs),
}

#[derive(Args)]
pub struct Investigate {
    /// What is wrong, in a sentence. It may also name the service, the time, the logs and the repository
    pub description: Option<String>,
    /// A file, folder, glob, or - for standard input: logs, spans, metrics, deploy records
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub logs: Vec<String>,
    /// The service's git repository
    #[arg(long, value_name = "PATH")]
    pub repo: Option<PathBuf>,
    /// The service in trouble
    #[arg(long, value_name = "NAME")]
    pub service: Option<String>,
    /// When the alert fired: 2026-06-08T14:32Z, 14:32, "20 minutes ago" [default: a time in the description, else the end of the data]
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// Read nothing older [default: six hours before the alert, further if needed]
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
    /// Read nothing newer [default: an hour after --at]
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
    /// An alert: the webhook body of Alertmanager, Grafana or PagerDuty, or plain text
    #[arg(long, value_name = "FILE")]
    pub alert: Option<PathBuf>,
    /// Use measurements alone, and no language model
    #[arg(long)]
    pub no_model: bool,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Output {
    /// Give up after this long, as in 30s or 5m
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Seconds>,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: ReportFormat,
}

#[derive(Subcommand)]
pub enum Runs {
    /// The latest runs, newest first
    List {
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        page: Page,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ListFormat,
    },
    /// A run's report or, where it has none, how far it got
    Show {
        /// A run's id, its last characters, or "last"
        run: String,
        /// Show the run's events instead of its report
        #[arg(long)]
        events: bool,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ReportFormat,
    },
    /// Take up a run that was stopped, without redoing its finished steps
    Resume {
        /// A run's id, its last characters, or "last"
        run: String,
        #[command(flatten)]
        output: Output,
    },
    /// Queue an investigation for the server, and print its id
    Submit {
        #[command(flatten)]
        ask: Ask,
        /// A repeat with the same key gives the same run
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ListFormat,
    },
    /// Watch a run until it ends, and show its report
    Follow {
        /// A run's id, its last characters, or "last"
        run: String,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ReportFormat,
    },
    /// Cancel a run that is queued, or that a worker has
    Cancel(Target),
    /// Queue a failed or cancelled run again
    Retry(Target),
    /// Decide on a draft that did not pass the critic
    Decide {
        #[command(flatten)]
        target: Target,
        /// accept, retry or abort
        #[arg(value_parser = |text: &str| serde_json::from_value::<Decision>(text.to_lowercase().into()))]
        decision: Decision,
        /// For a retry: a time, a route or a release to look at
        #[arg(long)]
        hint: Option<String>,
    },
}

#[derive(Args)]
pub struct Target {
    /// A run's id, its last characters, or "last"
    pub run: String,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: ListFormat,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum ReportFormat {
    #[default]
    Text,
    Markdown,
    Json,
    Html,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum ListFormat {
    #[default]
    Text,
    Json,
}

/// Works on arguments that do not parse too, since their error must be JSON as well.
pub fn asks_for_json(arguments: impl Iterator<Item = OsString>) -> bool {
    let words: Vec<OsString> = arguments.map(|word| word.to_ascii_lowercase()).collect();
    words.iter().any(|word| word == "--format=json")
        || words.windows(2).any(|pair| pair == ["--format", "json"])
}
