//! The before-and-after chart as rows of bars, for any renderer to draw.

use coroner_investigator::{report::Report, say};

pub struct Plot {
    pub title: String,
    pub rows: Vec<Row>,
    pub since: String,
    pub until: String,
    /// The first column of the incident.
    pub onset: Option<usize>,
}

pub struct Row {
    pub label: &'static str,
    pub peak: String,
    /// From 0 to 1; none where nothing was logged.
    pub heights: Vec<Option<f64>>,
}

impl Plot {
    pub fn of(report: &Report) -> Option<Self> {
        let chart = report.chart.as_ref()?;
        let row = |label, values: &[Option<f64>], least_scale: f64, say: fn(f64) -> String| {
            let peak = values.iter().flatten().copied().reduce(f64::max).filter(|peak| *peak > 0.0)?;
            Some(Row {
                label,
                peak: say(peak),
                heights: values.iter().map(|value| Some((*value)? / peak.max(least_scale))).collect(),
            })
        };
        // A stray failure must not fill the chart's height.
        let rows = [
            row("p95", &chart.p95_ms, 0.0, say::millis),
            row("failed", &chart.failure_share, 0.1, say::percent),
            row("traffic", &chart.per_minute, 0.0, |rate| format!("{} a minute", say::number(rate))),
        ];
        let column = |time: jiff::Timestamp| {
            (time.as_microsecond() - chart.window.since) * chart.p95_ms.len() as i64
                / chart.window.length().max(1)
        };
        let plot = Self {
            title: if chart.subject.is_empty() {
                "all requests".into()
            } else {
                super::one_line(&chart.subject)
            },
            rows: rows.into_iter().flatten().collect(),
            since: say::clock(chart.window.since),
            until: say::clock(chart.window.until),
            onset: report.onset.and_then(|onset| usize::try_from(column(onset)).ok()),
        };
        (!plot.rows.is_empty()).then_some(plot)
    }

    pub fn is_during(&self, column: &usize) -> bool {
        self.onset.is_some_and(|onset| *column >= onset)
    }
}
