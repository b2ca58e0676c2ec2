//! What was read, and what could not be.

use serde::{Deserialize, Serialize};

use crate::{input::Logs, summary::Summary, time::Window};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    /// Empty for a source that gave nothing.
    pub format: String,
    pub events: u64,
    pub unparsed: u64,
    pub unparsed_samples: Vec<(u64, String)>,
    pub covered: Option<Window>,
    /// What kept it from being read whole, in sentences.
    pub shortfalls: Vec<String>,
    /// What was assumed, in sentences.
    pub notes: Vec<String>,
}

impl Source {
    pub fn all(logs: &Logs, summary: &Summary) -> Vec<Self> {
        let read = (0..logs.files.len()).map(|index| Self::of(logs, summary, index));
        let unusable = logs.unusable.iter().map(|problem| {
            let source = Self { name: problem.name().into(), ..Self::default() };
            // An empty file hides nothing.
            match problem {
                crate::input::Unusable::Empty(_) => Self { notes: vec!["it is empty".into()], ..source },
                _ => Self {
                    shortfalls: vec![problem.to_string()[problem.name().len()..].trim().to_owned()],
                    ..source
                },
            }
        });
        read.chain(unusable).collect()
    }

    pub fn of(logs: &Logs, summary: &Summary, index: usize) -> Self {
        let (file, stats) = (&logs.files[index], &summary.files[index]);
        Self {
            name: file.name().into(),
            format: file.format.name.clone(),
            events: stats.events,
            unparsed: stats.unparsed,
            unparsed_samples: stats.unparsed_samples.clone(),
            covered: stats.covered(),
            shortfalls: stats.shortfalls.clone(),
            notes: file.notes.iter().chain(&stats.notes).cloned().collect(),
        }
    }

    /// A source with over a fifth of its lines unparsed may be hiding the incident in them.
    pub fn is_complete(&self) -> bool {
        self.shortfalls.is_empty() && (self.unparsed < 20 || self.unparsed * 4 <= self.events)
    }
}

/// What the summary had to fold or drop to stay within its memory, in sentences.
pub fn economies(summary: &Summary) -> Vec<String> {
    let tables = [
        (&summary.requests, "requests on rare routes"),
        (&summary.messages, "rare messages"),
        (&summary.metrics, "readings of rare metrics"),
    ];
    let folded = tables.into_iter().filter(|(table, _)| table.folded > 0);
    let mut notes: Vec<String> = folded
        .map(|(table, what)| format!("{} {what} were counted together, not one by one", table.folded))
        .collect();
    if summary.journeys.one_in() > 1 && summary.journeys.any_joined() {
        notes.push(format!(
            "lines were joined by request id for one request in {}; all other figures count every line",
            summary.journeys.one_in()
        ));
    }
    notes
}
