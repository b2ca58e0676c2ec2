//! Metrics: what their names say they measure, and how they moved around the onset.

use serde::{Deserialize, Serialize};

use super::{
    series::{Series, Stats},
    shift::{Point, Test},
    symptom::{Symptom, What},
    watch::Watch,
};
use crate::{
    parse::Kind,
    time::{Micros, Window},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Latency,
    Errors,
    Traffic,
    Cpu,
    Memory,
    Disk,
    Descriptors,
    Connections,
    Backlog,
    Restarts,
    Queries,
    /// Calls to another service.
    Calls,
    CacheMisses,
}

/// The first resource with a word that starts a word of the name. A space ends a whole word.
const WORDS: [(Resource, &[&str]); 13] = [
    (Resource::Restarts, &["restart", "oom"]),
    (Resource::Cpu, &["cpu", "steal", "throttl", "load1", "loadavg"]),
    (Resource::Memory, &["mem ", "memory", "heap", "rss"]),
    (Resource::Disk, &["disk", "filesystem", "fs ", "volume", "inode"]),
    (Resource::Descriptors, &["fd ", "fds", "descriptor", "open files", "handles", "sockets"]),
    (Resource::Latency, &["latency", "duration", "response time", "p50", "p9"]),
    (Resource::Errors, &["error", "5xx", "fail"]),
    (Resource::Connections, &["pool", "connections", "conns", "threads", "goroutines"]),
    (Resource::Backlog, &["queue", "lag ", "backlog", "waiting", "pending"]),
    (Resource::CacheMisses, &["cache miss", "cache hit", "hit rat"]),
    (Resource::Queries, &["queries"]),
    (Resource::Calls, &["calls"]),
    (Resource::Traffic, &["rps", "qps", "requests", "request rate", "req ", "throughput", "workload"]),
];

impl Resource {
    pub fn named(name: &str) -> Option<Self> {
        let spaced = format!(" {} ", crate::code::words::split(name).join(" "));
        WORDS
            .iter()
            .find(|(_, words)| words.iter().any(|word| spaced.contains(&format!(" {word}"))))
            .map(|(resource, _)| *resource)
    }

    pub fn is_felt(self) -> bool {
        matches!(self, Self::Latency | Self::Errors | Self::Backlog)
    }
}

/// Readings, with a counter turned into its increase a second.
fn readings(series: &Series) -> Vec<(Micros, f64)> {
    let values: Vec<(Micros, f64)> =
        series.cells.iter().filter_map(|cell| Some((cell.start, cell.mean()?))).collect();
    let name = series.key.text.split('{').next().unwrap_or_default();
    let falls = values.windows(2).filter(|pair| pair[1].1 < pair[0].1).count();
    if !(["_total", "_count", "_sum"].iter().any(|suffix| name.ends_with(suffix))
        && falls * 10 <= values.len())
    {
        return values;
    }
    values
        .windows(2)
        .map(|pair| (pair[1].0, (pair[1].1 - pair[0].1).max(0.0) * 1e6 / (pair[1].0 - pair[0].0) as f64))
        .collect()
}

fn resource_of(series: &Series) -> Option<Resource> {
    let name = &series.key.text;
    let counts_errors = ["=5", "=\"5"].iter().any(|mark| name.contains(mark))
        && (name.contains("status") || name.contains("code"));
    if counts_errors { Some(Resource::Errors) } else { Resource::named(name) }
}

pub fn watches<'a>(all: &'a [Series<'a>]) -> Vec<Watch<'a>> {
    let watch = |series: &'a Series<'a>| {
        let resource = resource_of(series).filter(|resource| resource.is_felt())?;
        let points = readings(series).into_iter().map(|(time, value)| Point::sample(time, value));
        let (factor, amount) = match resource {
            Resource::Latency => (1.4, 0.0),
            Resource::Backlog => (4.0, 20.0),
            _ => (4.0, 0.0),
        };
        Some(Watch::on(series, What::Gauge(resource), Test::Mean { factor, amount }, points))
    };
    all.iter().filter_map(watch).collect()
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

/// The resource's rise from its early level to its peak around the incident. Leaks start long before anyone feels them.
pub fn strain(series: &Series, incident: Window) -> Option<Symptom> {
    let resource = resource_of(series).filter(|resource| !resource.is_felt())?;
    let readings = readings(series);
    let onset = readings.partition_point(|(time, _)| *time < incident.since);
    let end = readings.partition_point(|(time, _)| *time < incident.until);
    let name = series.key.text.to_lowercase();
    let falls = ["free", "avail", "idle", "hit"].iter().any(|word| name.contains(word));
    let sign = if falls { -1.0 } else { 1.0 };
    // Traffic and CPU follow the time of day, so only their recent past is a fair baseline.
    let daily = matches!(resource, Resource::Traffic | Resource::Cpu);
    let baseline = if daily { onset.saturating_sub(20)..onset } else { 0..(onset / 4).max(onset.min(5)) };
    let early: Vec<f64> = readings[baseline].iter().map(|(_, value)| *value).collect();
    let usual = median(early.clone()).filter(|_| early.len() >= 2)?;
    let noise = 1.5 * median(early.iter().map(|value| (value - usual).abs()).collect())?;
    let around = readings
        .get(onset.saturating_sub(usize::from(!daily))..if daily { end.min(onset + 20) } else { end })?;
    let mut values: Vec<f64> = around.iter().map(|(_, value)| sign * value).collect();
    values.sort_by(f64::total_cmp);
    let peak = sign * values.get(values.len() * 3 / 4)?;
    let rise = sign * (peak - usual);
    let is_percent =
        ["%", "pct", "percent"].iter().any(|mark| name.contains(mark)) && resource != Resource::CacheMisses;
    let large = match () {
        () if falls => peak <= usual / 2.0,
        () if is_percent && name.contains("steal") => peak >= 15.0 && rise >= 10.0,
        () if is_percent => (peak >= 90.0 && rise >= 8.0) || (peak >= 50.0 && peak >= 1.6 * usual),
        () => peak >= if resource == Resource::Cpu { 2.5 } else { 1.7 } * usual,
    };
    // Small counts double by chance, and an idle service wakes now and then.
    let is_trifling = match resource {
        Resource::Connections | Resource::Descriptors => rise < 4.0 && peak.fract() == 0.0,
        Resource::Traffic => usual == 0.0,
        _ => false,
    };
    if !large || is_trifling || rise <= 5.0 * noise || rise <= 0.0 {
        return None;
    }
    let last_below = |share: f64| {
        readings[..end].iter().take(onset + 3).rposition(|(_, value)| sign * (value - usual) < share * rise)
    };
    let start = last_below(0.2).map_or(0, |index| (index + 1).min(readings.len() - 1));
    let mostly = last_below(0.7).filter(|index| *index >= start + 3);
    // A steady drift began before it showed: as long before a fifth of its rise as its pace implies.
    let lead_in = mostly.map_or(0, |index| (readings[index].0 - readings[start].0) * 2 / 5);
    let stats = |mean: f64, count: usize| Stats { count: count as u64, mean: Some(mean), ..Stats::default() };
    Some(Symptom {
        other: series.key.detail.clone(),
        start: (readings[start].0 - lead_in).max(readings[0].0),
        strength: (rise / noise.max(0.05 * usual.abs()).max(1e-9)).min(100.0),
        before: stats(usual, early.len()),
        during: stats(peak, around.len()),
        gradual: mostly.is_some(),
        ..Symptom::new(What::Gauge(resource), Kind::Metric, &series.key.service, &series.key.text)
    })
}
