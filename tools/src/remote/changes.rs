//! Deploys, flags and package upgrades from any source, written as the one kind of change log that the scan reads.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{CHANGES_SINCE, Fetch, Fetched, disk};
use crate::{
    input::Spool,
    time::{MINUTE, Micros, timestamp},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    /// A commit's hash, a tag or a version went live.
    Deploy {
        revision: String,
    },
    /// It began to.
    Rollout {
        revision: String,
    },
    Flag {
        flag: String,
        value: String,
    },
    Upgrade {
        packages: String,
    },
}

impl Change {
    fn record(&self, time: Micros, service: &str) -> Value {
        let mut record = match self {
            Self::Deploy { revision } => json!({"msg": "deploy finished", "version": revision}),
            Self::Rollout { revision } => json!({"msg": "deploy started", "version": revision}),
            Self::Flag { flag, value } => json!({"msg": format!("flag {flag} set to {value}"), "flag": flag}),
            Self::Upgrade { packages } => json!({"msg": format!("packages upgraded: {packages}")}),
        };
        (record["time"], record["service"]) = (json!(timestamp(time)), json!(service));
        record
    }
}

impl Fetched {
    pub fn of_changes(name: &str, service: &str, mut changes: Vec<(Micros, Change)>) -> Result<Self, String> {
        changes.sort_by_key(|(time, _)| *time);
        let records = changes.iter().map(|(time, change)| change.record(*time, service));
        Ok(Self {
            name: name.into(),
            spools: vec![spool(&format!("{name}/changes"), records)?],
            ..Self::default()
        })
    }
}

pub(super) fn spool(name: &str, records: impl IntoIterator<Item = Value>) -> Result<Spool, String> {
    let text: String = records.into_iter().map(|record| format!("{record}\n")).collect();
    Spool::of_text(name.into(), text.as_bytes()).map_err(disk)
}

/// From dpkg's log and the one before it. Upgrades that follow each other closely are one change.
pub(super) fn upgrades(path: &Path, fetch: &Fetch) -> Result<Fetched, String> {
    let read = |path: &Path| std::fs::read(path).map(|bytes| crate::bytes::text(&bytes));
    let current = read(path).map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
    let text = read(&path.with_added_extension("1")).unwrap_or_default() + &current;
    let zone = jiff::tz::TimeZone::system();
    let upgrade = |line: &str| {
        let (time, rest) = line.split_once(" upgrade ")?;
        let time = zone.to_timestamp(time.parse().ok()?).ok()?.as_microsecond();
        Some((time, rest.split([':', ' ']).next()?.to_owned()))
    };
    let wanted = fetch.wanted.window.since - CHANGES_SINCE..fetch.wanted.window.until;
    let all: Vec<(Micros, String)> =
        text.lines().filter_map(upgrade).filter(|(time, _)| wanted.contains(time)).collect();
    let together = all.chunk_by(|one, next| next.0 - one.0 < 2 * MINUTE).map(|group| {
        let names: Vec<&str> = group.iter().take(5).map(|(_, name)| &**name).collect();
        let others = if group.len() > names.len() { " and others" } else { "" };
        (group[0].0, Change::Upgrade { packages: names.join(", ") + others })
    });
    Fetched::of_changes(fetch.name, fetch.service(), together.collect())
}
