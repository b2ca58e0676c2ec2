//! Carries out a run's plans: each subtask as soon as what it needs is there, round after round.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use coroner_tools::{redact::redact, scan::Cancel};
use tokio::{sync::Semaphore, task::JoinSet};

use super::{Event, Interruption, Journal, Run};
use crate::{
    agents::{
        Agent, Assignment, Crew, Done,
        critic::Review,
        planner::{Plan, StepId, Task},
    },
    report::{Draft, Report},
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
    /// The cause and the fix.
    Failed(String),
    Cancelled(Interruption),
}

/// One serves any number of runs.
pub struct Engine {
    step_deadline: Duration,
    seats: BTreeMap<Agent, Arc<Semaphore>>,
}

enum Setback {
    Failed(String),
    Overdue,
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
        let ending = tokio::select! {
            biased;
            reason = interruption => Ending::Cancelled(reason),
            ending = self.rounds(run, &crew, &cancel) => ending,
        };
        cancel.request();
        let last = match &ending {
            Ending::Report(report) => {
                let published = Event::Published {
                    revision: run.state.revision + 1,
                    outcome: report.outcome,
                    headline: report.headline(),
                };
                run.record(published, serde_json::to_value(report).ok());
                if report.critic.passed || !run.state.request.asks_a_person {
                    Event::Completed
                } else {
                    Event::DecisionAsked
                }
            }
            Ending::Failed(error) => Event::Failed { error: error.clone() },
            Ending::Cancelled(reason) => Event::Cancelled { reason: *reason },
        };
        run.record(last, None);
        ending
    }

    async fn rounds<J: Journal>(&self, run: &mut Run<J>, crew: &Arc<dyn Crew>, cancel: &Cancel) -> Ending {
        if run.state.plans.is_empty() {
            run.record(Event::Planned { plan: Plan::first() }, None);
        }
        loop {
            let setback = self.round(run, crew, cancel).await.err();
            let drafts = reviewed_drafts(run);
            if let Some(plan) = next_plan(run, &drafts).filter(|_| setback.is_none()) {
                run.record(Event::Planned { plan }, None);
                continue;
            }
            // A later round that goes wrong does not take away an earlier one's draft.
            let rounds = drafts.len() as u32;
            return match (
                drafts.into_iter().max_by(|one, other| one.1.score.total_cmp(&other.1.score)),
                setback,
            ) {
                (Some((draft, review)), _) => Ending::Report(
                    Report::new(&run.id, draft, &review, rounds, run.state.request.simulated).into(),
                ),
                (None, Some(Setback::Overdue)) => Ending::Cancelled(Interruption::TimedOut),
                (None, Some(Setback::Failed(error))) => Ending::Failed(error),
                (None, None) => {
                    Ending::Failed("a stored step cannot be read; start a new investigation".into())
                }
            };
        }
    }

    async fn round<J: Journal>(
        &self,
        run: &mut Run<J>,
        crew: &Arc<dyn Crew>,
        cancel: &Cancel,
    ) -> Result<(), Setback> {
        let mut working = JoinSet::new();
        loop {
            for subtask in run.state.ready().cloned().collect::<Vec<_>>() {
                run.record(Event::StepStarted { step: subtask.id }, None);
                working.spawn(self.step(subtask.id, run.assignment(&subtask, cancel), crew.clone()));
            }
            let Some(joined) = working.join_next().await else { return Ok(()) };
            match joined.expect("a step's panic is caught where it blocks") {
                (step, Ok(Done { note, result })) => {
                    run.record(Event::StepFinished { step, note }, Some(result))
                }
                (step, Err(setback)) => {
                    let error = match &setback {
                        Setback::Failed(error) => error.clone(),
                        Setback::Overdue => "it passed its deadline".into(),
                    };
                    run.record(Event::StepFailed { step, error }, None);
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
        let deadline = self.step_deadline;
        let seats = self.seats[&step.task.agent()].clone();
        async move {
            // A step that hangs in a read gives up its seat at its deadline, or it would starve later runs.
            let _seat = seats.acquire_owned().await;
            let work = tokio::task::spawn_blocking(move || crew.perform(&assignment));
            let result = match tokio::time::timeout(deadline, work).await {
                Ok(Ok(result)) => result.map_err(|error| Setback::Failed(redact(&error))),
                Ok(Err(_)) => Err(Setback::Failed(format!(
                    "Coroner crashed while {}; please report it",
                    step.task.describe()
                ))),
                Err(_) => Err(Setback::Overdue),
            };
            (step, result)
        }
    }
}

fn reviewed_drafts<J: Journal>(run: &Run<J>) -> Vec<(Draft, Review)> {
    let reviewed =
        |plan: &Plan| Some((run.result(plan.step(Task::Analyse))?, run.result(plan.step(Task::Review))?));
    run.state.plans.iter().filter_map(reviewed).collect()
}

fn next_plan<J: Journal>(run: &Run<J>, drafts: &[(Draft, Review)]) -> Option<Plan> {
    let (settings, plan) = (run.state.request.review, run.state.plans.last()?);
    let ((draft, review), earlier) = drafts.split_last()?;
    let nothing_new =
        settings.stop_when_nothing_new && earlier.last().is_some_and(|(before, _)| before.agrees_with(draft));
    if review.passed || nothing_new || plan.round >= settings.max_rounds {
        None
    } else {
        plan.after(&review.gaps)
    }
}
