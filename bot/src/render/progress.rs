//! What the agents are doing, live on standard error.

use std::{io::IsTerminal, time::Instant};

use coroner_investigator::{
    agents::Agent,
    run::{Entry, Event, Journal, State},
    say,
};

use super::{DIM, one_line, remark};
use crate::cli::ReportFormat;

pub struct Progress {
    began: Instant,
    is_shown: bool,
}

impl Progress {
    /// A program that asks for JSON and captures standard error has no use for it.
    pub fn for_format(format: ReportFormat) -> Self {
        Self {
            began: Instant::now(),
            is_shown: format != ReportFormat::Json || std::io::stderr().is_terminal(),
        }
    }
}

impl Journal for Progress {
    fn append(&mut self, entry: &Entry, _: &State) {
        if self.is_shown
            && matches!(
                entry.event,
                Event::Planned { .. } | Event::StepStarted { .. } | Event::StepFinished { .. }
            )
        {
            let (who, what) = describe_event(&entry.event);
            remark(&format!("{DIM}{:>6.2}s  {who:<10}  {what}{DIM:#}", self.began.elapsed().as_secs_f64()));
        }
    }
}

pub fn event_line(entry: &Entry) -> String {
    let (who, what) = describe_event(&entry.event);
    let lead = format!("{:>4}  {}  {who:<10}  ", entry.seq, say::clock(entry.time));
    format!("{lead}{}\n", what.replace('\n', &format!("\n{}", " ".repeat(lead.len()))))
}

/// Who did it, and what.
fn describe_event(event: &Event) -> (&'static str, String) {
    let (who, what) = match event {
        Event::Queued { .. } => ("run", "queued".into()),
        Event::DecisionAsked => ("run", "awaits a decision: accept, retry or abort".into()),
        Event::Decided { decision, by } => ("run", format!("{by} decided: {}", decision.name())),
        Event::Started { .. } => ("run", "started".into()),
        Event::Resumed => ("run", "resumed".into()),
        Event::Planned { plan } | Event::Reopened { plan } => {
            (Agent::Planner.name(), format!("round {}: {}", plan.round, plan.purpose))
        }
        Event::StepStarted { step } => (step.task.agent().name(), format!("{}…", step.task.describe())),
        Event::StepFinished { step, note } => (step.task.agent().name(), note.clone()),
        Event::StepFailed { step, error } => (step.task.agent().name(), format!("failed: {error}")),
        Event::Published { revision, headline, .. } => {
            ("run", format!("published revision {revision}: {headline}"))
        }
        Event::Called { step, call } => {
            let tokens = call.tokens.map_or("tokens unknown".into(), |(input, output)| {
                format!("{input} tokens in, {output} out")
            });
            (
                step.task.agent().name(),
                format!("asked {}: {}", call.model, call.error.as_ref().unwrap_or(&tokens)),
            )
        }
        Event::ModelStopped { reason, .. } => ("run", format!("went on without the model: {reason}")),
        Event::Operated { operation } => ("run", format!("{operation:?}")),
        Event::Completed => ("run", "completed".into()),
        Event::Failed { error } => ("run", format!("failed: {error}")),
        Event::Cancelled { reason } => ("run", format!("cancelled: {}", reason.describe())),
    };
    // A failure has a line for each of its problems.
    let is_failure = matches!(event, Event::StepFailed { .. } | Event::Failed { .. });
    (
        who,
        if is_failure { what.lines().map(one_line).collect::<Vec<_>>().join("\n") } else { one_line(&what) },
    )
}
