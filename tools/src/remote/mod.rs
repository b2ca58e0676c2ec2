//! Fetches logs, metrics and changes from where they live, read-only, into spools that are then read like files.

mod changes;
mod command;
mod elastic;
mod forge;
pub mod http;
mod kubernetes;
pub mod labels;
mod loki;
mod paging;
mod prometheus;
mod walk;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use serde::{Deserialize, de::Error};
use serde_json::{Map, Value};

pub use changes::Change;
pub use forge::Forge;
use http::Access;
use labels::Labels;

use crate::{
    input::Spool,
    redact::excerpt,
    scan::Cancel,
    time::{DAY, Micros, Window},
};

/// A deploy matters long after it was made.
pub const CHANGES_SINCE: Micros = 30 * DAY;
const USUAL_SECONDS: u64 = 60;
const USUAL_MIB: u64 = 512;

/// One entry of a service's `logs`, `metrics` or `changes`.
#[derive(Clone, Debug)]
pub struct Remote {
    pub name: String,
    kind: Kind,
    access: Access,
    patience: Duration,
    budget: u64,
}

#[derive(Clone, Debug)]
enum Kind {
    Loki(loki::Loki),
    Elastic(elastic::Elastic),
    Kubernetes(kubernetes::Kubernetes),
    Journald(command::Journald),
    Command(command::Program),
    Prometheus(prometheus::Prometheus),
    Dpkg(PathBuf),
    Forge(Forge),
}

/// What an investigation wants of every source.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub window: Window,
    /// Where the trouble is thought to begin. A budget is spent outwards from here.
    pub pivot: Micros,
    /// The alert's, and `service`.
    pub labels: Labels,
    /// The alert's PromQL.
    pub expression: Option<String>,
    pub cancel: Cancel,
}

/// The same, with one source's limits.
struct Fetch<'a> {
    wanted: &'a Wanted,
    name: &'a str,
    access: &'a Access,
    deadline: Instant,
    budget: u64,
}

/// What one source gave.
#[derive(Default)]
pub struct Fetched {
    pub name: String,
    pub spools: Vec<Spool>,
    /// What kept it from being read whole, in sentences.
    pub shortfalls: Vec<String>,
    /// Where it was cut short, the stretch that it does hold whole.
    pub whole: Option<Window>,
}

/// Side by side. A source that fails is named, and takes nothing from the others.
pub fn fetch_all(remotes: &[Remote], wanted: &Wanted) -> Vec<Fetched> {
    std::thread::scope(|scope| {
        let fetching: Vec<_> = remotes.iter().map(|remote| scope.spawn(|| remote.fetch(wanted))).collect();
        fetching.into_iter().map(|thread| thread.join().expect("a fetch never panics")).collect()
    })
}

impl Remote {
    pub fn fetch(&self, wanted: &Wanted) -> Fetched {
        let deadline = Instant::now() + self.patience;
        let fetch = Fetch { wanted, name: &self.name, access: &self.access, deadline, budget: self.budget };
        let fetched = match &self.kind {
            Kind::Loki(source) => source.fetch(&fetch),
            Kind::Elastic(source) => source.fetch(&fetch),
            Kind::Kubernetes(source) => source.fetch(&fetch),
            Kind::Journald(source) => source.program().fetch(&fetch),
            Kind::Command(source) => source.fetch(&fetch),
            Kind::Prometheus(source) => source.fetch(&fetch),
            Kind::Dpkg(path) => changes::upgrades(path, &fetch),
            Kind::Forge(forge) => forge.deploys(&fetch),
        };
        let mut fetched = fetched.unwrap_or_else(|error| Fetched {
            shortfalls: vec![format!("not read: {error}")],
            ..Fetched::default()
        });
        fetched.shortfalls.iter_mut().for_each(|text| *text = excerpt(text, 400).replace('`', "'"));
        fetched.spools.retain(|spool| spool.size() > 0);
        // No data is not the same as no errors.
        if !matches!(self.kind, Kind::Dpkg(_) | Kind::Forge(_))
            && fetched.spools.is_empty()
            && fetched.shortfalls.is_empty()
        {
            let advice = match self.kind {
                Kind::Prometheus(_) => {
                    "check its `selector`, or add `queries` if it has no container_* or process_* metrics"
                }
                Kind::Elastic(_) => "check its `query`, `time_field` and `line_field`",
                _ => "check its query",
            };
            fetched.shortfalls.push(format!("gave nothing for this stretch of time; {advice}"));
        }
        Fetched { name: self.name.clone(), ..fetched }
    }

    /// As against metrics and changes, which are cheap to fetch from far back.
    pub fn holds_logs(&self) -> bool {
        !matches!(self.kind, Kind::Prometheus(_) | Kind::Dpkg(_) | Kind::Forge(_))
    }

    fn from_table(mut table: Map<String, Value>) -> Result<Self, String> {
        const KINDS: [&str; 8] = [
            "loki", "elasticsearch", "opensearch", "kubernetes", "journald", "command", "prometheus", "dpkg",
        ];
        let key = KINDS.into_iter().find(|kind| table.contains_key(*kind)).ok_or_else(|| {
            let first = table.keys().next().map_or("", String::as_str);
            format!("unknown field `{first}`, expected one of `{}`", KINDS.join("`, `"))
        })?;
        let name =
            take::<String>(&mut table, "name")?.map_or(key.into(), |name| crate::services::tidy(&name));
        let patience =
            Duration::from_secs(take(&mut table, "timeout_seconds")?.unwrap_or(USUAL_SECONDS).min(3600));
        let budget = take::<f64>(&mut table, "max_mib")?
            .map_or(USUAL_MIB << 20, |mib| (mib.min(16_384.0) * 1_048_576.0) as u64);
        let access = Access::take(&mut table)?;
        let kind = match key {
            "loki" => Kind::Loki(typed(table)?),
            "elasticsearch" | "opensearch" => Kind::Elastic(typed(table)?),
            "kubernetes" => Kind::Kubernetes(typed(table)?),
            "journald" => Kind::Journald(typed(table)?),
            "command" => Kind::Command(typed::<command::Program>(table)?.checked()?),
            "prometheus" => Kind::Prometheus(typed(table)?),
            _ => Kind::Dpkg(take(&mut table, key)?.unwrap_or_default()),
        };
        Ok(Self { name, kind, access, patience, budget })
    }
}

impl From<Forge> for Remote {
    fn from(forge: Forge) -> Self {
        let (name, patience) = (forge.name().to_lowercase(), Duration::from_secs(USUAL_SECONDS));
        Self { name, kind: Kind::Forge(forge), access: Access::default(), patience, budget: USUAL_MIB << 20 }
    }
}

impl<'de> Deserialize<'de> for Remote {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::from_table(Map::deserialize(from)?).map_err(D::Error::custom)
    }
}

fn take<T: serde::de::DeserializeOwned>(
    table: &mut Map<String, Value>,
    key: &str,
) -> Result<Option<T>, String> {
    table.remove(key).map(serde_json::from_value).transpose().map_err(|error| format!("{key}: {error}"))
}

fn typed<T: serde::de::DeserializeOwned>(table: Map<String, Value>) -> Result<T, String> {
    serde_json::from_value(table.into()).map_err(|error| error.to_string())
}

impl Fetch<'_> {
    fn is_overdue(&self) -> bool {
        Instant::now() >= self.deadline || self.wanted.cancel.is_requested()
    }

    fn service(&self) -> &str {
        self.wanted.labels.get("service").map_or("", String::as_str)
    }

    fn client(&self, url: &str) -> Result<http::Client, String> {
        http::Client::new(url, self.access, self.deadline)
    }

    /// Records as a spool of JSON lines.
    fn records(&self, stream: &str, records: impl IntoIterator<Item = Value>) -> Result<Spool, String> {
        changes::spool(&format!("{}/{stream}", self.name), records)
    }

    fn over_budget(&self) -> String {
        format!("it holds more than its budget of {:.1} MiB (max_mib)", self.budget as f64 / 1_048_576.0)
    }
}

/// Why a source is cut short, and where.
fn cut_short(reason: &str, whole: Window) -> String {
    let [since, until] =
        [whole.since, whole.until].map(|time| crate::time::timestamp(time).strftime("%H:%M:%S"));
    format!("cut short, so every source is judged only from {since} to {until} UTC: {reason}")
}

fn disk(error: std::io::Error) -> String {
    format!("it cannot be kept in the temporary folder: {error}")
}

fn time_of(value: &Value) -> Option<Micros> {
    Some(value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_microsecond())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
