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
    /// Ask about a run, a repository, a service, or anything else
    Ask {
        /// Free text takes a model. About a run, these need none: why not COMMIT, logs TEXT, compare ROUTE
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        question: String,
        /// A run's id, its last characters, or "last"
        #[arg(long)]
        run: Option<String>,
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        output: Output,
    },
    /// Prepare, check and review the change that ends an incident
    #[command(after_help = "Exit codes: 0 satisfied, 3 partial, 4 not satisfied, 5 blocked, 6 unknown.")]
    Fix(Fix),
    /// Look at a folder, and write a commented coroner.toml there
    Init {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Try every configured source, chat platform, model, database and broker
    Doctor {
        /// Try only this service's sources
        #[arg(long, value_name = "NAME")]
        service: Option<String>,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ListFormat,
    },
    /// Serve a coding assistant over standard input and output (Model Context Protocol)
    Mcp,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Investigate a simulated incident
    Demo {
        #[command(flatten)]
        output: Output,
    },
    /// Take alerts, chat commands and API calls, and serve the page. Without PostgreSQL, it also investigates them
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

/// What a question or a change is about, where it is not a run.
#[derive(Args, Default)]
pub struct Subject {
    /// A git repository
    #[arg(long, value_name = "PATH")]
    pub repo: Option<PathBuf>,
    /// A configured service
    #[arg(long, value_name = "NAME")]
    pub service: Option<String>,
    /// Use no language model
    #[arg(long)]
    pub no_model: bool,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Fix {
    #[command(subcommand)]
    pub command: Option<FixCommand>,
    /// The investigation: its id, its last characters, or "last"
    pub run: Option<String>,
    /// Make this change instead. It takes a model
    #[arg(long, value_name = "TEXT")]
    pub task: Option<String>,
    /// Change nothing: check and review the last commit, or those since --base
    #[arg(long)]
    pub review: bool,
    #[arg(long, value_name = "REVISION", requires = "review")]
    pub base: Option<String>,
    /// Have the model write a fix, without first trying a revert
    #[arg(long, conflicts_with = "review")]
    pub forward: bool,
    /// A shell command to run in the sandbox, besides the service's checks
    #[arg(long, value_name = "COMMAND")]
    pub check: Vec<String>,
    #[command(flatten)]
    pub subject: Subject,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Subcommand)]
pub enum FixCommand {
    /// Fast-forward the checkout to a satisfied fix
    Apply(Target),
    /// Push a satisfied fix's branch, and open a draft pull request
    Pr(Target),
    /// Show a fix's branch, and every attempt at each step
    Inspect(Target),
    /// Prepare a fix again, keeping the steps before the one named
    Retry {
        #[command(flatten)]
        target: Target,
        #[arg(long, value_enum, value_name = "STEP")]
        from: FixStep,
    },
    /// Say whether the record agrees with git and the disk
    #[command(after_help = "Exit codes: 0 consistent, 10 recoverable, 11 diverged, 12 missing.")]
    Reconcile {
        #[command(flatten)]
        target: Target,
        /// Mend what is recoverable
        #[arg(long)]
        repair: bool,
        /// Confirm the repair
        #[arg(long, requires = "repair")]
        yes: bool,
    },
    /// Remove a fix's worktree, and its branch if that is merged
    Cleanup(Target),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FixStep {
    Preflight,
    Worktree,
    Implement,
    Validate,
    Review,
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
    /// Say that a run's first cause was the right one, so that it can be a precedent
    Confirm {
        #[command(flatten)]
        target: Target,
        /// What ended the incident
        #[arg(long, value_name = "TEXT")]
        fixed_by: Option<String>,
    },
    /// Say that it was wrong
    Correct {
        #[command(flatten)]
        target: Target,
        /// The real cause
        cause: Option<String>,
    },
    /// File the postmortem's action items on GitHub or GitLab, once each
    Issues {
        /// A run's id, its last characters, or "last"
        run: String,
        #[command(flatten)]
        output: Output,
    },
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
