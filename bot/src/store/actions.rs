//! What people do to runs: submit, cancel, decide and retry. The API and the terminal share all of it.

use coroner_investigator::{
    fix::operate::Operation,
    request::{Hint, Request, Work},
    run::{Decision, Event, Interruption, Run, State, Status},
};
use coroner_tools::time::Micros;

use super::{Listed, RunJournal, Store, Venue, Written, new_id, runs, transaction::Tx};
use crate::settings::QueueSettings;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the queue is full; try again later")]
    QueueFull,
    #[error("this user has too many runs waiting; cancel some, or try again later")]
    LaneFull,
    #[error("that idempotency key was used for another request; use a new one")]
    KeyReused,
    #[error("the run is {0}, and {1}")]
    WrongStatus(&'static str, &'static str),
    #[error("that run belongs to a terminal, not the queue; stop its process, or use `coroner runs resume`")]
    NotQueued,
    #[error("several runs end like that; give more of the id")]
    Ambiguous,
    #[error("that takes an investigation that has a report")]
    NoReport,
    #[error("that verdict names no cause or lead to confirm; mark it as wrong, and give the real cause")]
    NoSuspect,
    #[error("only a satisfied fix can be proposed")]
    NotSatisfied,
    #[error("{author} changed this section meanwhile; read their text, and save again to replace it")]
    Overtaken { author: String, theirs: String, version: i64 },
    #[error("an incident may have {0} attached files")]
    TooManyFiles(i64),
}

pub struct Submission {
    pub request: Request,
    /// Who asks. Each has a lane.
    pub user: String,
    pub idempotency: Option<String>,
    /// The incident that it joins, if it opens none.
    pub incident: Option<String>,
    pub venue: Option<Venue>,
}

#[derive(Clone)]
pub enum Action {
    Cancel,
    Decide(Decision, Hint),
    Retry(Hint),
}

impl Store {
    /// The run's id, which is an earlier run's if the idempotency key is.
    pub async fn submit(
        &self,
        submission: Submission,
        limits: &QueueSettings,
    ) -> anyhow::Result<Result<String, Refusal>> {
        let (Submission { request, user, idempotency, incident, venue }, limits) =
            (submission, limits.clone());
        self.write(move |tx| {
            Box::pin(async move {
                // Two people's requests to the forge must not pass each other, or both would find nothing there yet.
                let is_delivery = matches!(request.work, Work::Issues | Work::PullRequest);
                let lane = incident
                    .as_ref()
                    .filter(|_| is_delivery)
                    .map_or(user.clone(), |incident| format!("forge:{incident}"));
                tx.lock(&lane).await?;
                let key = idempotency.map(|key| format!("{user}\n{key}"));
                let earlier = sqlx::query_as::<_, Listed>("SELECT * FROM runs WHERE idempotency = $1");
                if let Some(run) = earlier.bind(&key).fetch_optional(tx.db()).await? {
                    let is_same =
                        (&run.description, &run.service) == (&request.description, &request.service);
                    return Ok(if is_same { Ok(run.id) } else { Err(Refusal::KeyReused) });
                }
                if let Err(refusal) = tx.find_room(&lane, &limits).await? {
                    return Ok(Err(refusal));
                }
                let id = new_id();
                let action = if request.work == Work::Investigation { "submit" } else { request.work.name() };
                if incident.is_none() {
                    tx.insert_incident(&id, &request).await?;
                }
                if let Some(venue) = venue {
                    tx.open_thread(&id, &venue).await?;
                }
                // It takes neither a terminal's paths into the queue, nor the budget that an earlier run was granted.
                let request = Request { grants: 0, ..request.portable() };
                tx.queue_run(&id, incident.as_ref().unwrap_or(&id), &lane, request, tx.now).await?;
                if key.is_some() {
                    sqlx::query("UPDATE runs SET idempotency = $2 WHERE id = $1")
                        .bind(&id)
                        .bind(key)
                        .execute(tx.db())
                        .await?;
                }
                tx.audit(&user, action, &id).await?;
                Ok(Ok(id))
            })
        })
        .await
    }

    /// Records what was done with a prepared fix.
    pub async fn operate(&self, run: &str, operation: Operation, actor: &str) -> anyhow::Result<()> {
        let (run, actor) = (run.to_owned(), actor.to_owned());
        self.write(move |tx| {
            Box::pin(async move {
                tx.add_events(&run, vec![Event::Operated { operation }]).await?;
                Ok(tx.audit(&actor, &format!("fix: {operation:?}"), &run).await?)
            })
        })
        .await
    }

    pub async fn act(
        &self,
        run: &Listed,
        action: Action,
        actor: &str,
        limits: &QueueSettings,
    ) -> anyhow::Result<Result<(), Refusal>> {
        let Some(lane) = run.lane.clone() else { return Ok(Err(Refusal::NotQueued)) };
        let (id, actor, limits) = (run.id.clone(), actor.to_owned(), limits.clone());
        self.write(move |tx| {
            Box::pin(async move {
                tx.lock(&lane).await?;
                // Touching the job's row waits for a worker's write, so the events read next are the latest.
                sqlx::query("UPDATE jobs SET due = due WHERE run = $1").bind(&id).execute(tx.db()).await?;
                let state = State::fold(&runs::events(tx.db(), &id, 0).await?)?;
                let events = match action.events(&state, &actor) {
                    Ok(events) => events,
                    Err(refusal) => return Ok(Err(refusal)),
                };
                let is_queued = matches!(events.last(), Some(Event::Queued { .. }));
                if is_queued && let Err(refusal) = tx.find_room(&lane, &limits).await? {
                    return Ok(Err(refusal));
                }
                let written = tx.add_events(&id, events).await?;
                if is_queued {
                    tx.enqueue(&id, &lane, tx.now).await?;
                } else if let Some(last) = written.last() {
                    tx.dequeue(&id, &lane).await?;
                    tx.announce(&id, last).await?;
                }
                tx.audit(&actor, &action.name(), &id).await?;
                Ok(Ok(()))
            })
        })
        .await
    }
}

impl Action {
    fn name(&self) -> String {
        match self {
            Self::Cancel => "cancel".into(),
            Self::Decide(decision, _) => format!("decide: {}", decision.name()),
            Self::Retry(_) => "retry".into(),
        }
    }

    fn events(&self, state: &State, actor: &str) -> Result<Vec<Event>, Refusal> {
        let again = |hint: &Hint| Event::Queued {
            request: Request { grants: state.request.grants + 1, ..state.request.hinted(hint) }.into(),
        };
        let refuse = |why| Err(Refusal::WrongStatus(state.status.name(), why));
        match (self, state.status) {
            (Self::Cancel, Status::Queued | Status::Running | Status::AwaitingDecision) => {
                Ok(vec![Event::Cancelled { reason: Interruption::Withdrawn }])
            }
            (Self::Cancel, _) => refuse("there is nothing left to cancel"),
            (Self::Decide(decision, hint), Status::AwaitingDecision) => {
                let decided = Event::Decided { decision: *decision, by: actor.into() };
                Ok([decided].into_iter().chain((*decision == Decision::Retry).then(|| again(hint))).collect())
            }
            (Self::Decide(..), _) => refuse("awaits no decision"),
            (Self::Retry(hint), _) if state.may_be_retried() => Ok(vec![again(hint)]),
            (Self::Retry(_), _) => refuse("only a failed or cancelled one can be retried"),
        }
    }
}

impl Tx {
    /// The caller holds the lane's lock.
    pub async fn queue_run(
        &mut self,
        id: &str,
        incident: &str,
        lane: &str,
        request: Request,
        earliest: Micros,
    ) -> anyhow::Result<()> {
        self.insert_run(id, incident, Some(lane), &request).await?;
        self.add_events(id, vec![Event::Queued { request: request.into() }]).await?;
        Ok(self.enqueue(id, lane, earliest).await?)
    }

    pub async fn add_events(&mut self, id: &str, events: Vec<Event>) -> anyhow::Result<Vec<Written>> {
        let (journal, mut heard) = RunJournal::new();
        let mut run = Run::load(id.into(), &runs::events(self.db(), id, 0).await?, journal)?;
        events.into_iter().try_for_each(|event| run.add(event))?;
        let written: Vec<Written> = std::iter::from_fn(|| heard.try_recv().ok()).collect();
        self.append(id, &written).await?;
        Ok(written)
    }

    async fn find_room(&mut self, lane: &str, limits: &QueueSettings) -> sqlx::Result<Result<(), Refusal>> {
        Ok(match self.depth(lane).await? {
            (all, _) if all >= i64::from(limits.depth) => Err(Refusal::QueueFull),
            (_, own) if own >= i64::from(limits.depth_per_user) => Err(Refusal::LaneFull),
            _ => Ok(()),
        })
    }
}
