//! `coroner.toml`, with `CORONER_*` variables laid over it.

mod serving;
mod values;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use coroner_investigator::{agents::Agent, request::ReviewSettings, run::Limits};
use coroner_tools::{rules::FormatRule, services::tidy};
use serde::Deserialize;

pub use serving::*;
pub use values::{Matchers, Seconds, Secret};

/// The tables whose keys a variable can set, as in `CORONER_REVIEW_MAX_ROUNDS`.
const TABLES: [&str; 7] = ["review", "limits", "server", "database", "amqp", "queue", "alerts"];
const LARGEST_FILE: u64 = 4 << 20;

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
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    pub logs: Vec<String>,
    pub repo: Option<PathBuf>,
    /// Further folders that links among its logs may lead to.
    pub roots: Vec<PathBuf>,
    /// Alerts with these labels are this service's.
    pub labels: Matchers,
    /// Alerts of services in one group may share an incident.
    pub group: Option<String>,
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
        // Parsed on its own first, for errors that show the line.
        toml::from_str::<Self>(&text).with_context(|| format!("{source} is not valid"))?;
        let mut table: toml::Table = text.parse()?;
        lay_variables_over(&mut table);
        let mut settings: Self = table.try_into().context("a CORONER_* variable is not valid")?;
        settings.check().with_context(|| format!("{source} or a CORONER_* variable is not valid"))?;
        if let Some(path) = path {
            settings.anchor(std::path::absolute(path)?.parent().unwrap_or(Path::new("/")));
        }
        Ok(settings)
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!((0.0..=1.0).contains(&self.review.threshold), "review.threshold must be from 0 to 1");
        ensure!(self.review.max_rounds >= 1, "review.max_rounds must be at least 1");
        self.formats
            .iter()
            .try_for_each(FormatRule::check)
            .or_else(|problem| bail!("in [[formats]]: {problem}"))
    }

    /// A path in the file starts from the file's folder, wherever Coroner is run.
    fn anchor(&mut self, folder: &Path) {
        let anchored = |path: &Path| folder.join(with_home(&path.to_string_lossy()));
        self.data_dir = self.data_dir.as_deref().map(anchored);
        for service in self.services.values_mut() {
            service.repo = service.repo.as_deref().map(anchored);
            service.logs.iter_mut().for_each(|place| *place = anchored(place.as_ref()).display().to_string());
            service.roots.iter_mut().for_each(|root| *root = anchored(root));
        }
        let named = [
            &mut self.database.url,
            &mut self.amqp.url,
            &mut self.alerts.grafana_secret,
            &mut self.alerts.pagerduty_secret,
        ];
        let hooks = self.webhooks.values_mut().flat_map(|hook| [&mut hook.url, &mut hook.secret]);
        let keys = self.keys.values_mut().map(|key| &mut key.secret);
        named.into_iter().flatten().chain(hooks).chain(keys).for_each(|secret| secret.anchor(anchored));
    }

    /// A service and its name here, whatever case or punctuation it is asked for in.
    pub fn service(&self, name: &str) -> Option<(&str, &Service)> {
        let name = tidy(name);
        let found = self.services.get_key_value(&name);
        let found =
            found.or_else(|| self.services.iter().find(|(known, _)| tidy(known).eq_ignore_ascii_case(&name)));
        found.map(|(known, service)| (known.as_str(), service))
    }

    /// The services that a description names, in its order.
    pub fn mentioned<'a>(&'a self, description: &'a str) -> impl Iterator<Item = &'a str> {
        let words = description.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter));
        words
            .filter_map(|word| self.services.keys().find(|name| name.eq_ignore_ascii_case(word)))
            .map(String::as_str)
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

fn lay_variables_over(settings: &mut toml::Table) {
    for (name, text) in std::env::vars_os()
        .filter_map(|(name, text)| Some((name.into_string().ok()?, text.into_string().ok()?)))
    {
        let name = name.strip_prefix("CORONER_").unwrap_or_default().to_lowercase();
        let Some((table, key)) =
            name.split_once('_').filter(|(table, _)| TABLES.contains(table) && !text.is_empty())
        else {
            continue;
        };
        if let toml::Value::Table(table) = settings.entry(table).or_insert_with(|| toml::Table::new().into())
        {
            // A secret that looks like a number is still text.
            let typed = text.parse().ok().filter(|_| !key.ends_with("secret"));
            table.insert(key.into(), typed.unwrap_or(toml::Value::String(text)));
        }
    }
}

/// A path from a sentence or a file, which no shell has seen.
pub fn with_home(path: &str) -> String {
    path.strip_prefix("~/")
        .zip(dirs::home_dir())
        .map_or(path.into(), |(rest, home)| home.join(rest).display().to_string())
}

/// A small file that a person wrote or saved.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    use std::io::Read;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("{} cannot be read; check the path", path.display()))?;
    ensure!(
        size as u64 <= LARGEST_FILE,
        "{} is over {} MiB; check the path",
        path.display(),
        LARGEST_FILE >> 20
    );
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_garbled, "{} is not UTF-8 text; save it as UTF-8", path.display());
    Ok(text.into())
}
