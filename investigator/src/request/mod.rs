//! What an investigation is asked, and the settings that it runs under.

mod alert;
mod sentence;

use std::path::PathBuf;

use coroner_tools::{rules::FormatRule, time::Micros};
use serde::{Deserialize, Serialize};

pub use alert::{Alert, Webhook};
pub use sentence::{Claims, Sentence, parse_time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// Redacted.
    pub description: String,
    /// Files, folders, globs or `-`.
    pub logs: Vec<String>,
    pub repo: Option<PathBuf>,
    /// The folder that relative paths start from.
    pub folder: Option<PathBuf>,
    /// Where any are given, no link may lead to a log outside these folders.
    pub roots: Vec<PathBuf>,
    pub service: Option<String>,
    /// When the alert fired.
    pub at: Option<Micros>,
    /// When the alert stopped firing.
    pub resolved: Option<Micros>,
    pub since: Option<Micros>,
    pub until: Option<Micros>,
    /// What the description says happened.
    pub claims: Claims,
    pub formats: Vec<FormatRule>,
    pub review: ReviewSettings,
    /// A draft that never passed the critic awaits a decision.
    pub asks_a_person: bool,
    /// The inputs were made up, and every report says so.
    pub simulated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewSettings {
    /// The score that a draft needs.
    pub threshold: f64,
    pub max_rounds: u32,
    /// Stop when a round finds nothing that the one before had not.
    pub stop_when_nothing_new: bool,
}

impl Default for ReviewSettings {
    fn default() -> Self {
        Self { threshold: 0.75, max_rounds: 3, stop_when_nothing_new: true }
    }
}

impl Request {
    /// Everything that a sentence gives. Relative times count from `now`, and those without a zone are in `zone`.
    pub fn from_sentence(text: &str, now: Micros, zone: &jiff::tz::TimeZone) -> Self {
        let Sentence { logs, repo, service, claims } = Sentence::read(text, now, zone);
        Self {
            description: coroner_tools::redact::excerpt(text, 2000),
            logs,
            repo: repo.map(PathBuf::from),
            service,
            claims,
            ..Self::default()
        }
    }
}
