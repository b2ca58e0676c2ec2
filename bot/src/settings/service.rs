//! `[services.NAME]`: where a service's data is.

use std::path::PathBuf;

use coroner_investigator::{equipment::RepoSettings, fix::Check};
use coroner_tools::{
    git::is_url,
    remote::{Forge, Remote},
    secret::Secret,
};
use serde::{Deserialize, de::Error};

use super::Matchers;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    pub logs: Vec<Place>,
    pub metrics: Vec<Remote>,
    pub changes: Vec<Remote>,
    /// A path or a URL.
    pub repo: Option<String>,
    pub repos: Vec<RepoSettings>,
    pub forge: Option<Forge>,
    pub runbooks: Vec<PathBuf>,
    /// For the model's read-only SQL.
    pub database: Option<Secret>,
    pub checks: Vec<Check>,
    /// Further folders that links among its logs may lead to.
    pub roots: Vec<PathBuf>,
    /// Alerts with these labels are this service's.
    pub labels: Matchers,
    /// Alerts of services in one group may share an incident.
    pub group: Option<String>,
}

#[derive(Debug)]
pub enum Place {
    Path(String),
    Remote(Box<Remote>),
}

/// An untagged enum would hide why a table is wrong.
impl<'de> Deserialize<'de> for Place {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(from)? {
            serde_json::Value::String(path) => Ok(Self::Path(path)),
            table => serde_json::from_value(table).map(Self::Remote).map_err(D::Error::custom),
        }
    }
}

impl Service {
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.logs.iter().filter_map(|place| if let Place::Path(path) = place { Some(path) } else { None })
    }

    /// `repo`, and then `repos`.
    pub fn repositories(&self) -> Vec<RepoSettings> {
        let first = self.repo.clone().map(|place| {
            let (url, path) = if is_url(&place) { (Some(place), None) } else { (None, Some(place.into())) };
            RepoSettings { url, path, ..RepoSettings::default() }
        });
        first.into_iter().chain(self.repos.iter().cloned()).collect()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let labelled_host = |url: &String| {
            let rest =
                url.split_once("://").map_or(url.split(':').next(), |(_, rest)| rest.split('/').next());
            rest.is_some_and(|host| host.contains("{{"))
        };
        match self.repositories().iter().filter_map(|repo| repo.url.as_ref()).any(labelled_host) {
            true => Err("a label may not choose a repository's host".into()),
            false if self.checks.iter().any(|check| check.command.is_empty()) => {
                Err("a check needs a `command`".into())
            }
            false => Ok(()),
        }
    }
}
