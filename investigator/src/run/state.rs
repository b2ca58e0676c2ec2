//! A run's state, as a pure fold over its events.

use std::collections::BTreeSet;

use serde::Serialize;

use super::event::{Decision, Entry, Event};
use crate::{
    agents::planner::{Plan, StepId, Subtask},
    fix::operate::Operation,
    model::ModelUse,
    report::Outcome,
    request::{Request, Work},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Queued,
    Running,
    AwaitingDecision,
    Completed,
    Failed,
    Cancelled,
}

impl Status {
    pub const NAMES: [&str; 6] =
        ["queued", "running", "awaiting_decision", "completed", "failed", "cancelled"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// No worker has it, or will without a person's say.
    pub fn is_settled(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// The number of the last event.
    pub seq: u32,
    pub status: Status,
    pub request: Request,
    /// One for each round.
    pub plans: Vec<Plan>,
    pub running: BTreeSet<StepId>,
    pub finished: BTreeSet<StepId>,
    pub revision: u32,
    pub outcome: Option<Outcome>,
    /// The report's headline, or why there is none.
    pub summary: String,
    /// The round in which the latest revision was published.
    pub published_in: u32,
    pub model: Option<ModelUse>,
    pub operations: Vec<Operation>,
}

#[derive(Debug, thiserror::Error)]
#[error("event {0} cannot follow the ones before it")]
pub struct OutOfOrder(pub u32);

impl State {
    pub fn fold<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Result<Self, OutOfOrder> {
        let mut state = Self::default();
        entries.into_iter().try_for_each(|entry| state.apply(entry))?;
        Ok(state)
    }

    /// Leaves the state as it was if the event cannot happen in it.
    pub fn apply(&mut self, entry: &Entry) -> Result<(), OutOfOrder> {
        if entry.seq != self.seq + 1 {
            return Err(OutOfOrder(entry.seq));
        }
        match (self.status, &entry.event) {
            (_, Event::Queued { request }) if self.status == Status::Queued || self.may_be_retried() => {
                let summary =
                    if self.status == Status::Failed { self.summary.clone() } else { String::new() };
                *self = Self {
                    request: (**request).clone(),
                    revision: self.revision,
                    summary,
                    model: self.model.take().map(|used| ModelUse {
                        note: None,
                        out_of_budget: false,
                        ..used
                    }),
                    ..Self::default()
                };
            }
            (Status::Queued, Event::Started { request }) => {
                (self.status, self.request) = (Status::Running, (**request).clone());
                self.summary.clear();
            }
            (Status::Running | Status::Failed | Status::Cancelled, Event::Resumed) => {
                self.status = Status::Running;
                self.running.clear();
            }
            (Status::Running, Event::Planned { plan }) if plan.round as usize == self.plans.len() + 1 => {
                self.plans.push(plan.clone())
            }
            (Status::Running, Event::StepStarted { step }) if self.ready().any(|ready| ready.id == *step) => {
                self.running.insert(*step);
            }
            (Status::Running, Event::StepFinished { step, .. }) if self.running.remove(step) => {
                self.finished.insert(*step);
            }
            (Status::Running, Event::StepFailed { step, .. }) if self.running.remove(step) => {}
            (Status::Running, Event::Published { revision, outcome, headline })
                if *revision == self.revision + 1 =>
            {
                (self.revision, self.outcome, self.summary) = (*revision, Some(*outcome), headline.clone());
                self.published_in = self.plans.len() as u32;
            }
            (Status::Running, Event::Called { call, .. }) => self.model.get_or_insert_default().add(call),
            (Status::Running, Event::ModelStopped { reason, out_of_budget }) => {
                let used = self.model.get_or_insert_default();
                (used.note, used.out_of_budget) =
                    (used.note.take().or(Some(reason.clone())), used.out_of_budget || *out_of_budget);
            }
            (_, Event::Reopened { plan })
                if self.request.work == Work::Fix && plan.round as usize == self.plans.len() + 1 =>
            {
                self.end(Status::Running);
                self.plans.push(plan.clone());
                self.operations.clear();
            }
            (_, Event::Operated { operation }) if self.request.work == Work::Fix => {
                self.operations.push(*operation)
            }
            (Status::Running, Event::Completed) if self.revision > 0 => self.end(Status::Completed),
            (Status::Running, Event::DecisionAsked) if self.revision > 0 => {
                self.end(Status::AwaitingDecision)
            }
            (Status::AwaitingDecision, Event::Decided { decision, .. }) => self.end(match decision {
                Decision::Accept => Status::Completed,
                Decision::Retry => Status::Queued,
                Decision::Abort => Status::Cancelled,
            }),
            (Status::Queued | Status::Running | Status::Cancelled, Event::Failed { error }) => {
                self.summary = error.clone();
                self.end(Status::Failed);
            }
            (Status::Queued | Status::Running | Status::AwaitingDecision, Event::Cancelled { reason }) => {
                self.summary = reason.describe().into();
                self.end(Status::Cancelled);
            }
            _ => return Err(OutOfOrder(entry.seq)),
        }
        self.seq = entry.seq;
        Ok(())
    }

    /// It failed, was cancelled, or had to do without the model for want of budget.
    pub fn may_be_retried(&self) -> bool {
        matches!(self.status, Status::Failed | Status::Cancelled)
            || (self.status == Status::Completed
                && self.model.as_ref().is_some_and(|used| used.out_of_budget))
    }

    fn end(&mut self, status: Status) {
        self.status = status;
        self.running.clear();
    }

    /// The subtasks of the current round that have not begun, and wait for nothing.
    pub fn ready(&self) -> impl Iterator<Item = &Subtask> {
        let subtasks = self.plans.last().into_iter().flat_map(|plan| &plan.subtasks);
        let waiting = subtasks
            .filter(|subtask| !self.finished.contains(&subtask.id) && !self.running.contains(&subtask.id));
        waiting.filter(|subtask| subtask.needs.iter().all(|need| self.finished.contains(need)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::run::Interruption;

    fn event(choice: u8, state: &State) -> Event {
        let step = Plan::first(&Request::default()).subtasks[usize::from(choice / 15) % 6].id;
        match choice % 15 {
            12 => Event::Queued { request: Box::default() },
            13 => Event::DecisionAsked,
            14 => Event::Decided {
                decision: [Decision::Accept, Decision::Retry, Decision::Abort][usize::from(choice / 15) % 3],
                by: String::new(),
            },
            0 => Event::Started { request: Box::default() },
            1 => Event::Resumed,
            2 => Event::Planned { plan: Plan::first(&Request::default()) },
            3..=5 => Event::StepStarted { step },
            6..=8 => Event::StepFinished { step, note: String::new() },
            9 => Event::Published {
                revision: state.revision + 1,
                outcome: Outcome::Inconclusive,
                headline: String::new(),
            },
            10 => Event::Cancelled { reason: Interruption::TimedOut },
            _ => Event::Completed,
        }
    }

    proptest::proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]
        #[test]
        fn no_order_of_events_breaks_the_rules(choices in proptest::collection::vec(0u8..90, 0..300)) {
            let (mut state, mut accepted) = (State::default(), Vec::new());
            for choice in choices {
                let (before, entry) = (state.clone(), Entry { seq: state.seq + 1, time: 0, event: event(choice, &state), attachment: None });
                match state.apply(&entry) {
                    Ok(()) => accepted.push(entry),
                    Err(_) => assert_eq!(state, before),
                }
                assert!(before.finished.is_subset(&state.finished) || state.status == Status::Queued);
                assert!(state.running.is_disjoint(&state.finished) && state.revision >= before.revision);
                assert!(before.status != Status::Completed || state == before);
                for subtask in Plan::first(&Request::default()).subtasks.iter().filter(|subtask| state.finished.contains(&subtask.id)) {
                    assert!(subtask.needs.iter().all(|need| state.finished.contains(need)));
                }
            }
            assert_eq!(State::fold(&accepted).unwrap(), state);
        }
    }
}
