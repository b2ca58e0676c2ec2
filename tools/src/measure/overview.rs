//! The service as a whole: its routes before and after, the impact, and a chart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    describe::Describer,
    series::{Series, Stats},
    symptom::{Quote, Symptom, What},
};
use crate::{
    parse::Kind,
    summary::Row,
    time::{MINUTE, Micros, Window},
};

const CHART_COLUMNS: i64 = 40;
const MOST_ROUTES: usize = 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub service: String,
    /// A route or a version. Empty for all of a service's requests.
    pub subject: String,
    pub before: Stats,
    pub during: Stats,
    pub source: Quote,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    /// Every request to the service, as one of its logs counts them.
    pub whole: Option<Comparison>,
    /// How many of those during the incident were on routes with a symptom.
    pub affected: u64,
    /// The service's busiest routes.
    pub routes: Vec<Comparison>,
    /// The other services, each as a whole.
    pub neighbours: Vec<Comparison>,
    /// The worst route during the incident, for each version that served it.
    pub versions: Vec<Comparison>,
    pub chart: Option<Chart>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    pub subject: String,
    pub window: Window,
    /// One value a column; none where nothing was logged.
    pub p95_ms: Vec<Option<f64>>,
    pub failure_share: Vec<Option<f64>>,
    #[serde(default)]
    pub per_minute: Vec<Option<f64>>,
    /// When each release went out, and its name.
    #[serde(default)]
    pub deploys: Vec<(Micros, String)>,
}

impl Overview {
    /// `own` says whether a service is the one asked about, or its proxy.
    pub(super) fn of(
        describer: &Describer,
        all: &[Series],
        symptoms: &[Symptom],
        own: impl Fn(&str) -> bool,
        before: Window,
        during: Window,
    ) -> Self {
        let compare = |series: &[&Series], subject: &str| Comparison {
            service: series[0].key.service.to_string(),
            subject: subject.into(),
            before: describer.stats(series, before),
            during: describer.stats(series, during),
            source: Quote::place(series[0].first().file, 0, describer.logs),
        };
        let mut logs = BTreeMap::<(&str, &str), Vec<&Series>>::new();
        all.iter().filter(|series| series.key.kind == Kind::Request).for_each(|series| {
            logs.entry((&series.key.service, &series.key.stream)).or_default().push(series)
        });
        let wholes: Vec<(Comparison, &Vec<&Series>)> =
            logs.values().map(|routes| (compare(routes, ""), routes)).collect();
        let neighbours = wholes
            .iter()
            .filter(|(whole, _)| !own(&whole.service))
            .map(|(whole, _)| whole.clone())
            .take(MOST_ROUTES)
            .collect();
        // A proxy also sees the requests that its application never answered.
        let telling = |whole: &Comparison| {
            (whole.during.latency_ms.is_some(), whole.during.count + 4 * whole.during.failed)
        };
        let Some((whole, routes)) =
            wholes.iter().filter(|(whole, _)| own(&whole.service)).max_by_key(|(whole, _)| telling(whole))
        else {
            return Self { neighbours, ..Self::default() };
        };
        let felt: Vec<&Symptom> = symptoms
            .iter()
            .filter(|symptom| symptom.is_felt() && symptom.kind == Kind::Request && own(&symptom.service))
            .collect();
        let hit =
            routes.iter().filter(|series| felt.iter().any(|symptom| symptom.subject == series.key.text));
        let affected = hit
            .map(|series| series.within(during).iter().map(|cell| u64::from(cell.count)).sum::<u64>())
            .sum();
        let mut busiest = (*routes).clone();
        busiest.sort_by_key(|series| std::cmp::Reverse(series.count()));
        let worst = felt.iter().find(|symptom| !symptom.subject.is_empty()).map(|symptom| &symptom.subject);
        let broad = felt.first().is_none_or(|symptom| symptom.subject.is_empty())
            && felt.iter().filter(|other| Some(&other.subject) != worst).count() > 6;
        let charted: Vec<&Series> = routes
            .iter()
            .copied()
            .filter(|series| broad || worst.is_none_or(|worst| *worst == series.key.text))
            .collect();

        let mut by_version = BTreeMap::<&str, Vec<&Row>>::new();
        let rows = all
            .iter()
            .filter(|series| Some(&series.key.text) == worst && own(&series.key.service))
            .flat_map(|series| &series.rows);
        rows.filter(|row| !row.key.version.is_empty())
            .for_each(|row| by_version.entry(&row.key.version).or_default().push(row));
        let versions = by_version
            .into_iter()
            .take(10)
            .map(|(version, rows)| compare(&[&Series::of(rows, routes[0].width)], version));
        Self {
            whole: Some(whole.clone()),
            affected,
            routes: busiest
                .iter()
                .take(MOST_ROUTES)
                .map(|series| compare(&[series], &series.key.text))
                .collect(),
            neighbours,
            versions: versions.filter(|version| version.during.count > 0).collect(),
            chart: Chart::of(
                describer,
                &charted,
                during.since,
                felt.first().is_some_and(|symptom| symptom.what == What::Rejected),
            ),
        }
    }
}

impl Chart {
    fn of(describer: &Describer, series: &[&Series], onset: Micros, rejections_fail: bool) -> Option<Self> {
        let (whole, width) = (describer.activity.whole(), series.first()?.width);
        // Enough of the past to compare with, without squeezing the incident into one column.
        let since = whole.since.max(onset - 4 * (whole.until - onset).max(CHART_COLUMNS * width));
        let step = ((whole.until - since) / CHART_COLUMNS / width + 1) * width;
        let since = onset - (onset - since) / step * step;
        let columns: Vec<_> = (since..whole.until)
            .step_by(step as usize)
            .map(|start| describer.total(series, Window::new(start, start + step)))
            .collect();
        Some(Self {
            subject: if let [only] = series { only.key.text.clone() } else { String::new() },
            window: Window::new(since, since + columns.len() as i64 * step),
            p95_ms: columns.iter().map(|cell| Some(cell.spread.percentiles()?.p95)).collect(),
            // The last column is only partly filled.
            per_minute: (since..whole.until)
                .step_by(step as usize)
                .zip(&columns)
                .map(|(start, cell)| {
                    (start + step <= whole.until).then(|| f64::from(cell.count) * MINUTE as f64 / step as f64)
                })
                .collect(),
            deploys: Vec::new(),
            failure_share: columns
                .iter()
                .map(|cell| {
                    (cell.count > 0).then(|| {
                        f64::from(cell.failed + cell.rejected * u32::from(rejections_fail))
                            / f64::from(cell.count)
                    })
                })
                .collect(),
        })
    }
}
