//! The built-in failure patterns, one small file each under `patterns/`.

use std::{collections::BTreeMap, sync::LazyLock};

use coroner_tools::code::Recogniser;
use serde::Deserialize;

use crate::report::Cause;

macro_rules! patterns {
    ($($id:literal),* $(,)?) => { &[$(($id, include_str!(concat!("../patterns/", $id, ".toml")))),*] };
}

/// A log line shows the first pattern that it matches, so the specific ones come first.
const FILES: &[(&str, &str)] = patterns![
    "certificate", "dns", "database_restart", "database_read_only", "database_lock", "database_full",
    "datastore_memory", "disk_full", "descriptors", "out_of_memory", "pool_exhausted", "workers_exhausted",
    "slow_query_cancelled", "rate_limited", "unreachable", "upstream_error", "call_refused",
    "upstream_timeout", "missing_field", "missing_value", "io_in_loop", "batch_removed", "io_added",
    "index_dropped", "index_defeated", "limit_removed", "pool_shrunk", "timeout_shrunk", "ttl_shrunk",
    "cache_bypassed", "retries_raised", "made_serial", "release_missed", "lock_widened", "unbounded_growth",
    "guard_removed", "schema_changed", "logs_raised", "cost_raised", "blocking_added", "regex_backtracks",
    "loops_nested", "await_removed", "route_removed", "auth_changed", "validation_tightened", "call_changed",
    "event_loop_blocked", "transaction_added", "client_key_changed", "major_upgrade", "variable_renamed",
];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    #[serde(skip)]
    pub id: &'static str,
    /// What the culprit does, to follow its name in a sentence.
    pub title: String,
    /// Words in an alert that bring the pattern to mind.
    pub alert: Vec<String>,
    /// Lower-case phrases in a log message that show it. Its id then counts as a sign.
    #[serde(default)]
    pub logs: Vec<String>,
    /// What such a message points to, and how strongly. Its stack trace then shows only where the fault surfaced.
    pub cause: Option<Cause>,
    #[serde(default)]
    pub weight: f64,
    /// The dependency is a database, even where the message does not say which.
    #[serde(default)]
    pub datastore: bool,
    /// The dependency's own clients bring it about, so a release of theirs may have.
    #[serde(default)]
    pub by_clients: bool,
    /// How to see it in a diff, and how much each sign then speaks for that commit.
    pub diff: Option<Recogniser>,
    #[serde(default)]
    pub explains: BTreeMap<String, f64>,
    /// It may take hours to show.
    #[serde(default)]
    pub slow: bool,
    /// It hurts routes that never run the changed code.
    #[serde(default)]
    pub everywhere: bool,
    pub check: String,
    pub mitigation: String,
    pub action: String,
    pub example: Example,
}

/// A log line or a change that shows the pattern. The tests hold each pattern to its example.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Example {
    pub log: String,
    pub file: String,
    pub before: String,
    pub after: String,
}

static ALL: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    let parse = |(id, text): &(&'static str, &str)| Pattern {
        id,
        ..toml::from_str(text).unwrap_or_else(|error| panic!("pattern {id}: {error}"))
    };
    FILES.iter().map(parse).collect()
});

pub fn all() -> &'static [Pattern] {
    &ALL
}

pub fn get(id: &str) -> Option<&'static Pattern> {
    ALL.iter().find(|pattern| pattern.id == id)
}

/// The first of the `eligible` patterns that a log message shows.
pub fn shown_by(message: &str, eligible: impl Fn(&Pattern) -> bool) -> Option<&'static Pattern> {
    let (lower, letters) = (message.to_ascii_lowercase(), message.as_bytes());
    // `ReadTimeout` shows a time-out, but `FileNotFound` is no `ENOTFOUND`.
    let starts_word =
        |at: usize| at == 0 || !letters[at - 1].is_ascii_alphabetic() || letters[at].is_ascii_uppercase();
    let says = |phrase: &String| lower.match_indices(phrase).any(|(at, _)| starts_word(at));
    ALL.iter().find(|pattern| pattern.logs.iter().any(says) && eligible(pattern))
}

/// Of the patterns that would explain a sign that is shown.
pub fn recognisers(is_shown: impl Fn(&str) -> bool) -> Vec<(String, Recogniser)> {
    ALL.iter()
        .filter(|pattern| pattern.explains.keys().any(|sign| is_shown(sign)))
        .filter_map(|pattern| Some((pattern.id.to_owned(), pattern.diff.clone()?)))
        .collect()
}
