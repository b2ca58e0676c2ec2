//! Carries out a run's plans: each subtask as soon as what it needs is there, round after round.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use coroner_tools::{redact::redact, scan::Cancel};
use tokio::{sync::Semaphore, task::JoinSet};

use super::{Event, Interruption, Journal, Run};
use crate::{
    agents::{
        Agent, Assignment, Crew, Done, Fault,
        planner::{Plan, StepId, Task},
    },
    report::{Amendments, Report},
};

#[derive(Clone, Debug)]
pub struct Limits {
    pub step_deadline: Duration,
    /// How many agents of a kind work at once, across all runs.
    pub at_once: BTreeMap<Agent, usize>,
}

impl Default for Limits {
    fn default() -> Self {
        // As many as a worker has slots, so that no run waits for another user's.
        let at_once =
            [Agent::Researcher, Agent::Coder, Agent::Analyst, Agent::Critic].map(|agent| (agent, 8));
        Self { step_deadline: Duration::from_secs(600), at_once: at_once.into() }
    }
}

#[derive(Debug)]
pub enum Ending {
    Report(Box<Report>),
    Failed(Fault),
    Cancelled(Interruption),
}

/// One serves any number of runs.
pub struct Engine {
    step_deadline: Duration,
    seats: BTreeMap<Agent, Arc<Semaphore>>,
}

enum Setback {
    Failed(Fault),
    Interrupted(Interruption),
}

impl Setback {
    fn describe(&self) -> String {
        match self {
            Self::Failed(fault) => fault.message.clone(),
            Self::Interrupted(reason) => reason.describe().into(),
        }
    }
}

impl Engine {
    pub fn new(limits: &Limits) -> Self {
        let mut at_once = Limits::default().at_once;
        at_once.extend(&limits.at_once);
        let seats =
            at_once.into_iter().map(|(agent, count)| (agent, Arc::new(Semaphore::new(count.clamp(1, 1024)))));
        Self { step_deadline: limits.step_deadline, seats: seats.collect() }
    }

    /// Runs to the end, or until `interruption` comes. Either way, the last event says how it ended.
    pub async fn drive<J: Journal>(
        &self,
        run: &mut Run<J>,
        crew: Arc<dyn Crew>,
        interruption: impl Future<Output = Interruption>,
    ) -> Ending {
        let cancel = Cancel::default();
        let ended = tokio::select! {
            biased;
            reason = interruption => Err(Setback::Interrupted(reason)),
            ended = self.rounds(run, &crew, &cancel) => ended,
        };
        cancel.request();
        let ending = Self::conclude(run, ended.err());
        let last = match &ending {
            Ending::Report(report) if report.critic.passed || !run.state.request.asks_a_person => {
                Event::Completed
            }
            Ending::Report(_) => Event::DecisionAsked,
            Ending::Failed(fault) => Event::Failed { error: fault.message.clone() },
            Ending::Cancelled(reason) => Event::Cancelled { reason: *reason },
        };
        run.record(last, None);
        ending
    }

    async fn rounds<J: Journal>(
        &self,
        run: &mut Run<J>,
        crew: &Arc<dyn Crew>,
        cancel: &Cancel,
    ) -> Result<(), Setback> {
        if run.state.plans.is_empty() {
            run.record(Event::Planned { plan: Plan::first(&run.state.request) }, None);
        }
        loop {
            self.round(run, crew, cancel).await?;
            let Some(plan) = run.next_plan() else { return Ok(()) };
            // What was measured goes out before any model is asked.
            Self::publish(run, false);
            run.record(Event::Planned { plan }, None);
        }
    }

    /// Gives the report that stands, and publishes it if it is new.
    fn publish<J: Journal>(run: &mut Run<J>, is_over: bool) -> Option<Report> {
        let (round, report) = run.standing(is_over)?;
        if round > run.state.published_in {
            let published = Event::Published {
                revision: run.state.revision + 1,
                outcome: report.outcome,
                headline: report.headline() + if report.simulated { " (simulated)" } else { "" },
            };
            run.record(published, serde_json::to_value(&report).ok());
        }
        Some(report)
    }

    /// A later round that goes wrong, or a model that is too slow, does not take away an earlier round's report.
    fn conclude<J: Journal>(run: &mut Run<J>, setback: Option<Setback>) -> Ending {
        let is_reasoning =
            run.state.plans.last().is_some_and(|plan| plan.has(Task::Reason)) && run.state.request.uses_model;
        match setback {
            Some(Setback::Interrupted(Interruption::TimedOut)) if is_reasoning => {}
            Some(Setback::Interrupted(reason)) => return Ending::Cancelled(reason),
            _ => {}
        }
        match (Self::publish(run, true), setback) {
            (Some(report), setback) => {
                let reason = setback
                    .map(|setback| setback.describe())
                    .or_else(|| run.rejection())
                    .filter(|_| is_reasoning);
                reason.into_iter().for_each(|reason| {
                    run.record(Event::ModelStopped { reason, out_of_budget: false }, None)
                });
                let model = run.state.model.clone();
                Ending::Report(
                    if model.is_some() {
                        report.amended(Amendments { model, ..Amendments::default() })
                    } else {
                        report
                    }
                    .into(),
                )
            }
            (None, Some(Setback::Interrupted(reason))) => Ending::Cancelled(reason),
            (None, Some(Setback::Failed(fault))) => Ending::Failed(fault),
            (None, None) => {
                Ending::Failed(Fault::lasting("a stored step cannot be read; start a new investigation"))
            }
        }
    }

    async fn round<J: Journal>(
        &self,
        run: &mut Run<J>,
        crew: &Arc<dyn Crew>,
        cancel: &Cancel,
    ) -> Result<(), Setback> {
        let (mut working, mut meters) = (JoinSet::new(), BTreeMap::new());
        loop {
            for subtask in run.state.ready().cloned().collect::<Vec<_>>() {
                run.record(Event::StepStarted { step: subtask.id }, None);
                let assignment = run.assignment(&subtask, cancel);
                meters.insert(subtask.id, assignment.meter.clone());
                working.spawn(self.step(subtask.id, assignment, crew.clone()));
            }
            let Some(joined) = working.join_next().await else { return Ok(()) };
            let (step, result) = joined.expect("a step's panic is caught where it blocks");
            let (calls, out_of_budget) = meters[&step].take();
            calls.into_iter().for_each(|call| run.record(Event::Called { step, call }, None));
            if out_of_budget {
                run.record(Event::ModelStopped { reason: "its budget is spent".into(), out_of_budget }, None);
            }
            match result {
                Ok(Done { note, result }) => run.record(Event::StepFinished { step, note }, Some(result)),
                Err(setback) => {
                    run.record(Event::StepFailed { step, error: setback.describe() }, None);
                    return Err(setback);
                }
            }
        }
    }

    fn step(
        &self,
        step: StepId,
        assignment: Assignment,
        crew: Arc<dyn Crew>,
    ) -> impl Future<Output = (StepId, Result<Done, Setback>)> + use<> {
        // Each check has a time-out of its own.
        let deadline =
            if step.task == Task::Validate { Duration::from_secs(7 * 86_400) } else { self.step_deadline };
        // Waiting for a model or a test suite must not keep another run from measuring.
        let seats = if step.task <= Task::Recall {
            self.seats[&step.task.agent()].clone()
        } else {
            Semaphore::new(1).into()
        };
        async move {
            // A step that hangs in a read gives up its seat at its deadline, or it would starve later runs.
            let _seat = seats.acquire_owned().await;
            let work = tokio::task::spawn_blocking(move || crew.perform(&assignment));
            let result = match tokio::time::timeout(deadline, work).await {
                Ok(Ok(result)) => result
                    .map_err(|fault| Setback::Failed(Fault { message: redact(&fault.message), ..fault })),
                Ok(Err(_)) => Err(Setback::Failed(
                    format!("Coroner crashed while {}; please report it", step.task.describe()).into(),
                )),
                Err(_) => Err(Setback::Interrupted(Interruption::TimedOut)),
            };
            (step, result)
        }
    }
}
