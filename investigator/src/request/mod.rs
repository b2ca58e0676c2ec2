//! What an investigation is asked, and the settings that it runs under.

mod alert;
mod derived;
mod follow_up;
mod sentence;

use std::path::PathBuf;

use coroner_tools::{remote::labels::Labels, rules::FormatRule, time::Micros};
use serde::{Deserialize, Serialize};

pub use alert::{Alert, Webhook};
pub use derived::Hint;
pub use follow_up::FollowUp;
pub use sentence::{Claims, Sentence, parse_time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub work: Work,
    /// The run that a question, a fix or a delivery is about.
    pub about: Option<String>,
    /// What is wrong, the question, or the change that is wanted. Redacted.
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
    /// The alert's labels, its PromQL and its `runbook_url`.
    pub labels: Labels,
    pub expression: Option<String>,
    pub runbook_url: Option<String>,
    /// The service's settings name its sources.
    pub configured: bool,
    /// Look further back, and at more deploys and services.
    pub deep: bool,
    pub uses_model: bool,
    /// Whoever asked may not query raw logs, so neither may the model on their behalf.
    pub hides_logs: bool,
    /// The chat thread in which a question was asked, and the only one that hears its answer.
    pub asked_in: Option<String>,
    /// How often a person has asked to retry. Each allows the model another budget.
    pub grants: u32,
    pub checks: Vec<crate::fix::Check>,
    /// Have the model write a fix, without first trying a revert.
    pub forward: bool,
    /// What a review compares HEAD with.
    pub base: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    #[default]
    Investigation,
    Question,
    Fix,
    Review,
    Issues,
    PullRequest,
}

impl Work {
    pub const NAMES: [&str; 6] = ["investigation", "question", "fix", "review", "issues", "pull_request"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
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
