//! The agents at work, up to any event. Watching and replaying are the same thing.

use std::collections::BTreeMap;

use coroner_investigator::{
    model::ModelUse,
    run::{Entry, Event, State},
    say,
};

use crate::render::event_line;

const MOST_STEPS: usize = 80;
const MOST_EVENTS: usize = 100;

pub struct Work {
    pub events: usize,
    pub upto: usize,
    pub status: String,
    pub model: Option<String>,
    pub steps: Vec<Step>,
    pub log: String,
}

pub struct Step {
    /// The round that it opens.
    pub round: Option<String>,
    pub agent: String,
    pub doing: &'static str,
    pub class: &'static str,
    /// What it was handed, and what it handed on.
    pub read: String,
    pub note: String,
    pub took: String,
    pub model: Option<ModelUse>,
}

impl Work {
    pub fn of(all: &[Entry], upto: Option<usize>) -> anyhow::Result<Self> {
        let entries = &all[..upto.unwrap_or(all.len()).min(all.len())];
        let (mut state, mut steps, mut open, mut round) =
            (State::default(), Vec::<Step>::new(), BTreeMap::new(), None);
        for entry in entries {
            state.apply(entry)?;
            match &entry.event {
                Event::Planned { plan } | Event::Reopened { plan } => {
                    round = Some(format!("Round {}: {}", plan.round, plan.purpose))
                }
                Event::StepStarted { step } => {
                    let subtask = state
                        .plans
                        .last()
                        .and_then(|plan| plan.subtasks.iter().find(|subtask| subtask.id == *step));
                    let mut read: Vec<&str> = subtask
                        .iter()
                        .flat_map(|subtask| &subtask.needs)
                        .map(|need| need.task.agent().name())
                        .collect();
                    read.sort_unstable();
                    read.dedup();
                    let read = if read.is_empty() {
                        String::new()
                    } else {
                        format!("the {} results", say::list(read.iter().map(|name| format!("{name}'s"))))
                    };
                    let (agent, doing) = (say::capitalised(step.task.agent().name()), step.task.describe());
                    open.insert(*step, (steps.len(), entry.time));
                    steps.push(Step {
                        round: round.take(),
                        agent,
                        doing,
                        class: "broken",
                        read,
                        note: String::new(),
                        took: "stopped".into(),
                        model: None,
                    });
                }
                Event::Called { step, call } => open
                    .get(step)
                    .into_iter()
                    .for_each(|(place, _)| steps[*place].model.get_or_insert_default().add(call)),
                Event::StepFinished { step, note } | Event::StepFailed { step, error: note } => {
                    let Some((place, began)) = open.remove(step) else { continue };
                    let class = if matches!(entry.event, Event::StepFailed { .. }) { "broken" } else { "" };
                    (steps[place].class, steps[place].note, steps[place].took) =
                        (class, note.clone(), say::millis((entry.time - began) as f64 / 1000.0));
                }
                _ => {}
            }
        }
        for (place, _) in state.running.iter().filter_map(|step| open.get(step)) {
            (steps[*place].class, steps[*place].took) = ("active", "working…".into());
        }
        Ok(Self {
            events: all.len(),
            upto: entries.len(),
            status: state.status.name().replace('_', " "),
            model: state.model.as_ref().map(ModelUse::describe),
            steps: steps.split_off(steps.len().saturating_sub(MOST_STEPS)),
            log: entries[entries.len().saturating_sub(MOST_EVENTS)..].iter().map(event_line).collect(),
        })
    }
}
