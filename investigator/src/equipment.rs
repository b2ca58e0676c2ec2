//! What a run may use besides its request. It holds credentials, so unlike the request it is never stored.

use std::{path::PathBuf, sync::Arc};

use coroner_tools::{
    remote::{Change, Forge, Remote},
    secret::Secret,
    time::{Micros, Window},
};
use serde::{Deserialize, Serialize};

use crate::{
    model::{ModelSettings, Purse},
    report::Report,
    run::Entry,
};

#[derive(Clone, Default)]
pub struct Equipment {
    /// The id of the run.
    pub run: String,
    pub remotes: Vec<Remote>,
    /// Besides the request's own.
    pub repos: Vec<RepoSettings>,
    pub forge: Option<Forge>,
    /// Where mirrors and worktrees go.
    pub data_dir: PathBuf,
    pub research: ResearchSettings,
    pub model: Option<(ModelSettings, Arc<dyn Purse>)>,
    pub memory: Option<Arc<dyn Memory>>,
    pub database: Option<Arc<dyn Database>>,
    /// The address of the web page, for links to it.
    pub public_url: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RepoSettings {
    pub path: Option<PathBuf>,
    pub url: Option<String>,
    pub token: Option<Secret>,
    /// Where any are given, a commit to other folders is not this service's.
    pub folders: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResearchSettings {
    /// Folders of Markdown.
    pub runbooks: Vec<PathBuf>,
    pub tavily_key: Option<Secret>,
    pub tavily_url: Option<String>,
}

/// What earlier runs and people have left. These may block.
pub trait Memory: Send + Sync {
    /// Incidents of the service whose cause a person confirmed or gave.
    fn precedents(&self, service: &str) -> Result<Vec<Precedent>, String>;
    /// What pipelines have reported.
    fn changes(&self, service: &str, window: Window) -> Result<Vec<(Micros, Change)>, String>;
    /// The names and texts of the log files that people gave to the run's incident.
    fn attachments(&self, run: &str) -> Result<Vec<(String, String)>, String>;
    fn incident_of(&self, run: &str) -> Result<String, String>;
    /// A run's events with their results, and its report.
    fn case(&self, run: &str) -> Result<(Vec<Entry>, Option<Report>), String>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Precedent {
    pub run: String,
    pub time: Micros,
    pub symptoms: Vec<String>,
    pub cause: String,
    pub remedy: Option<String>,
}

/// The service's own database.
pub trait Database: Send + Sync {
    /// One read-only statement, within a time-out and a limit on rows. Gives a line for each row.
    fn select(&self, sql: &str) -> Result<Vec<String>, String>;
}
