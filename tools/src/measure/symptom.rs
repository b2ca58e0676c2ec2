//! What changed.

use serde::{Deserialize, Serialize};

use super::{gauges::Resource, series::Stats};
use crate::{
    frames::Trace,
    input::Logs,
    parse::{Kind, Level},
    redact::excerpt,
    summary::Sample,
    time::Micros,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum What {
    Slower,
    /// More 5xx.
    Failing,
    /// More 4xx.
    Rejected,
    MoreQueries,
    /// More calls to another service for each request.
    MoreCalls,
    /// Larger responses.
    Bigger,
    Busier,
    /// A warning or error that is new or surging.
    Complaint,
    /// An ordinary message that is new or surging.
    Chatter,
    /// A message first seen at the onset.
    Novelty,
    SlowStatement,
    Gauge(Resource),
    /// A span takes longer, not counting its children.
    OwnTime,
    /// More time passes between a caller and its callee.
    Transit,
    /// Requests skip a step that they used to take.
    Skips,
    /// A step now logs an error in a larger share of its requests.
    Errs,
}

/// A line from the logs, redacted, and where it stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    pub file: String,
    pub line: Option<u64>,
    pub text: String,
}

impl Quote {
    pub(super) fn of(sample: &Sample, logs: &Logs) -> Self {
        Self {
            text: excerpt(sample.raw().lines().next().unwrap_or_default(), 400),
            ..Self::place(sample.file, sample.line, logs)
        }
    }

    pub(crate) fn place(file: usize, line: u64, logs: &Logs) -> Self {
        Self {
            file: logs.files[file].name().to_owned(),
            line: Some(line).filter(|line| *line > 0),
            text: String::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symptom {
    pub what: What,
    pub kind: Kind,
    pub service: String,
    /// The route, template, statement, operation or metric. Empty for all of a service's requests.
    pub subject: String,
    /// The other party: the service called, the step skipped, the instance measured, or the client.
    pub other: String,
    pub level: Level,
    pub start: Micros,
    pub end: Option<Micros>,
    /// A log-likelihood ratio: 5 is suggestive, 12 is beyond chance.
    pub strength: f64,
    pub before: Stats,
    pub during: Stats,
    /// It built up over time, rather than at once.
    pub gradual: bool,
    pub quote: Quote,
    /// The quoted record's HTTP status, or 0.
    pub status: u16,
    /// The message with its stack trace, redacted.
    pub detail: String,
    pub trace: Trace,
    /// The routes whose requests logged it; for more calls, the route that is called.
    pub routes: Vec<String>,
    /// A value that the first and the latest occurrence share, such as the id of one message.
    pub recurring: Option<String>,
}

impl Symptom {
    pub(super) fn new(what: What, kind: Kind, service: &str, subject: &str) -> Self {
        Self {
            what,
            kind,
            service: service.into(),
            subject: subject.into(),
            other: String::new(),
            level: Level::Info,
            start: 0,
            end: None,
            strength: 0.0,
            before: Stats::default(),
            during: Stats::default(),
            gradual: false,
            quote: Quote::default(),
            status: 0,
            detail: String::new(),
            trace: Trace::default(),
            routes: Vec::new(),
            recurring: None,
        }
    }

    /// A small shift among many requests can be sure, and still move no percentile.
    pub(super) fn is_no_slower(&self) -> bool {
        let both = self
            .before
            .latency_ms
            .as_ref()
            .zip(self.during.latency_ms.as_ref())
            .filter(|_| self.what == What::Slower);
        both.is_some_and(|(old, new)| {
            [new.p50 / old.p50, new.p95 / old.p95, new.p99 / old.p99].iter().all(|ratio| *ratio < 1.15)
        })
    }

    /// Whether users feel it, as opposed to something that explains what they feel.
    pub fn is_felt(&self) -> bool {
        match self.what {
            What::Slower | What::Failing | What::Rejected => self.kind != Kind::Call,
            What::Gauge(resource) => resource.is_felt(),
            _ => false,
        }
    }
}
