//! What one file holds, for a person checking that it is read right.

use super::{
    series::{Series, Stats},
    sources::Source,
};
use crate::{
    input::Logs,
    parse::{Kind, Level},
    scan::Scan,
    summary::{Percentiles, Spread},
    time::Window,
};

const SHOWN: usize = 12;

pub struct Profile {
    pub source: Source,
    pub latency_ms: Option<Percentiles>,
    /// The busiest routes, calls and spans.
    pub routes: Vec<(String, Stats)>,
    /// The commonest messages and statements.
    pub templates: Vec<(String, Level, u64)>,
    pub metrics: Vec<String>,
}

impl Profile {
    pub fn of(logs: &Logs, index: usize, threads: Option<usize>) -> Self {
        let summary = logs.scan(&Scan { only: Some(index), threads, ..Scan::of(Window::ALL) });
        let [routes, templates, metrics] =
            [&summary.requests, &summary.messages, &summary.metrics].map(|table| {
                let mut all = Series::all(table);
                all.sort_by_key(|series| std::cmp::Reverse(series.count()));
                all
            });
        let mut spread = Spread::default();
        let rows = || summary.requests.rows.iter().chain(&summary.messages.rows);
        rows().flat_map(|row| &row.cells).for_each(|cell| spread.merge(&cell.spread));
        // The slowest record is kept whole, so the maximum is exact.
        let max = rows().map(|row| row.notable.latency).max().unwrap_or(0) as f64 / 1000.0;
        let exact = |found: Percentiles| Percentiles {
            p50: found.p50.min(max),
            p95: found.p95.min(max),
            p99: found.p99.min(max),
            max,
        };
        let label = |series: &Series| match series.key.kind {
            Kind::Span => format!("{}: {}", series.key.service, series.key.text),
            Kind::Call => format!("to {}: {}", series.key.detail, series.key.text),
            _ => series.key.text.clone(),
        };
        let mut source = Source::of(logs, &summary, index);
        source
            .notes
            .extend(super::sources::economies(&summary).into_iter().filter(|note| !note.contains("joined")));
        let mut metrics: Vec<String> = metrics.iter().map(label).collect();
        metrics.sort();
        metrics.dedup();
        Self {
            source,
            latency_ms: spread.percentiles().map(exact),
            routes: routes
                .iter()
                .take(SHOWN)
                .map(|series| (label(series), Stats::of(&series.total(Window::ALL), 0.0)))
                .collect(),
            templates: templates
                .iter()
                .take(SHOWN)
                .map(|series| (label(series), series.key.level, series.count()))
                .collect(),
            metrics,
        }
    }
}
