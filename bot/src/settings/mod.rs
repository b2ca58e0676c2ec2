//! `coroner.toml`, with `CORONER_*` variables laid over it.

mod chat;
mod file;
mod service;
mod serving;
mod values;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use coroner_investigator::{
    agents::Agent, equipment::ResearchSettings, model::ModelSettings, request::Alert,
    request::ReviewSettings, run::Limits,
};
pub use coroner_tools::secret::{Secret, read_text};
use coroner_tools::{
    remote::labels::is_word,
    rules::FormatRule,
    services::{same, tidy},
};
use serde::Deserialize;

pub use chat::{ChatSettings, lists};
pub use file::nearest;
pub use service::{Place, Service};
pub use serving::*;
pub use values::{Matchers, Seconds};

/// The name of the settings for every service that has none of its own.
const ANY_SERVICE: &str = "*";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    data_dir: Option<PathBuf>,
    pub services: BTreeMap<String, Service>,
    pub formats: Vec<FormatRule>,
    pub review: ReviewSettings,
    pub limits: LimitSettings,
    pub server: ServerSettings,
    pub database: DatabaseSettings,
    pub amqp: AmqpSettings,
    pub queue: QueueSettings,
    pub alerts: AlertSettings,
    pub keys: BTreeMap<String, KeySettings>,
    pub webhooks: BTreeMap<String, WebhookSettings>,
    pub model: Option<ModelSettings>,
    pub research: ResearchSettings,
    pub slack: Option<ChatSettings>,
    pub discord: Option<ChatSettings>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitSettings {
    pub timeout: Option<Seconds>,
    step_deadline: Option<Seconds>,
    at_once: BTreeMap<Agent, usize>,
}

impl Settings {
    /// Settings can name commands, so a file is never loaded just because it is in the current folder.
    pub fn load(named: Option<&Path>) -> anyhow::Result<Self> {
        let usual = || {
            dirs::config_dir().map(|folder| folder.join("coroner/coroner.toml")).filter(|path| path.exists())
        };
        let path = named.map(PathBuf::from).or_else(usual);
        let text = path.as_deref().map(read_text).transpose()?.unwrap_or_default();
        let source = path.as_ref().map_or("the settings".into(), |path| path.display().to_string());
        let invalid = |error| anyhow!("{source} is not valid: {}", file::explain(&error, &text));
        let mut table: toml::Table = text.parse().map_err(invalid)?;
        if let Some(path) = path {
            file::anchor(&mut table, std::path::absolute(path)?.parent().unwrap_or(Path::new("/")), false);
        }
        file::lay_variables_over(&mut table);
        // Only the file's own text can tell the line.
        let settings: Self = table.try_into().map_err(|error| match toml::from_str::<Self>(&text) {
            Err(in_file) => invalid(in_file),
            Ok(_) => {
                anyhow!("a CORONER_* variable is not valid: {}", error.to_string().trim().replace('\n', " "))
            }
        })?;
        settings
            .check()
            .map_err(|problem| anyhow!("{source} or a CORONER_* variable is not valid: {problem}"))?;
        Ok(settings)
    }

    fn check(&self) -> Result<(), String> {
        if !(0.0..=1.0).contains(&self.review.threshold) {
            return Err("review.threshold must be from 0 to 1".into());
        } else if self.review.max_rounds == 0 {
            return Err("review.max_rounds must be at least 1".into());
        }
        self.formats
            .iter()
            .try_for_each(FormatRule::check)
            .map_err(|problem| format!("in [[formats]]: {problem}"))?;
        self.services.iter().try_for_each(|(name, service)| {
            service.check().map_err(|problem| format!("in [services.{name}]: {problem}"))
        })?;
        self.chats().try_for_each(|(platform, chat)| chat.check(platform))?;
        self.model.iter().try_for_each(ModelSettings::check)
    }

    pub fn chats(&self) -> impl Iterator<Item = (&'static str, &ChatSettings)> {
        [("slack", &self.slack), ("discord", &self.discord)]
            .into_iter()
            .filter_map(|(name, chat)| Some((name, chat.as_ref()?)))
    }

    /// The services that have settings of their own.
    pub fn named_services(&self) -> impl DoubleEndedIterator<Item = (String, &Service)> {
        self.services
            .iter()
            .filter(|(name, _)| *name != ANY_SERVICE)
            .map(|(name, service)| (tidy(name), service))
    }

    pub fn has_forge(&self, service: Option<&str>) -> bool {
        service.and_then(|name| self.service(name)).is_some_and(|(_, service)| service.forge.is_some())
    }

    pub fn has_any_service(&self) -> bool {
        self.services.contains_key(ANY_SERVICE)
    }

    /// A service with settings of its own, whatever case or punctuation it is asked for in.
    pub fn named_service(&self, name: &str) -> Option<(String, &Service)> {
        let name = tidy(name);
        let exact = self.services.get(&name).map(|service| (name.clone(), service));
        exact.or_else(|| self.named_services().find(|(known, _)| known.eq_ignore_ascii_case(&name)))
    }

    /// The same or, failing that, the settings for any service.
    pub fn service(&self, name: &str) -> Option<(String, &Service)> {
        self.named_service(name)
            .or_else(|| Some((tidy(name), self.services.get(ANY_SERVICE).filter(|_| is_word(name))?)))
    }

    /// The service whose `labels` fit most particularly, else a known one that the usual labels name, else any that they do.
    pub fn service_of(&self, alert: &Alert) -> Option<String> {
        let matched = self
            .named_services()
            .filter(|(_, service)| service.labels.len() > 0 && service.labels.fit(&alert.labels));
        let matched = matched.rev().max_by_key(|(_, service)| service.labels.len());
        let known = matched.or_else(|| alert.services().find_map(|name| self.named_service(name)));
        known.map(|(name, _)| name).or_else(|| alert.services().map(tidy).find(|name| !name.is_empty()))
    }

    /// The services that a description names, in its order, and then those that it names without "-service" or the like.
    pub fn mentioned<'a>(&'a self, description: &'a str) -> impl Iterator<Item = &'a str> {
        let named = move |fits: fn(&str, &str) -> bool| {
            words(description).filter_map(move |word| {
                self.services.keys().find(|name| *name != ANY_SERVICE && fits(name, word))
            })
        };
        named(str::eq_ignore_ascii_case).chain(named(same)).map(String::as_str)
    }

    pub fn data_dir(&self) -> anyhow::Result<PathBuf> {
        let named =
            std::env::var_os("CORONER_DATA_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let folder = named.or(self.data_dir.clone()).or_else(|| Some(dirs::data_dir()?.join("coroner")));
        Ok(std::path::absolute(folder.context("this user has no data folder; set CORONER_DATA_DIR")?)?)
    }

    pub fn engine_limits(&self) -> Limits {
        let step_deadline =
            self.limits.step_deadline.map_or(Limits::default().step_deadline, |length| length.0);
        Limits { step_deadline, at_once: self.limits.at_once.clone() }
    }
}

/// The words of a description that could be a service's name. Those in a path are not.
pub fn words(description: &str) -> impl Iterator<Item = &str> {
    let outside_paths = description.split_whitespace().filter(|word| !word.starts_with('/'));
    outside_paths
        .flat_map(|word| word.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter)))
        .filter(|word| !word.is_empty())
}

/// A path from a sentence or a file, which no shell has seen.
pub fn with_home(path: &str) -> String {
    path.strip_prefix("~/")
        .zip(dirs::home_dir())
        .map_or(path.into(), |(rest, home)| home.join(rest).display().to_string())
}
