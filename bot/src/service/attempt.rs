//! One attempt at one job: from its last stored event to its end, under a lease.

use std::{sync::Arc, time::Duration};

use coroner_investigator::{
    agents::{Agents, Assignment, Crew, Done, Fault, planner::Task},
    run::{Ending, Engine, Event, Interruption, Journal, Run, Status},
};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Service, system, telemetry::trouble};
use crate::{
    equipping::equip,
    locating,
    store::{self, Claim, RunJournal, Written},
};

/// A renewal is also how a worker learns that its job was cancelled.
const RENEW_WITHIN: Duration = Duration::from_secs(1);

/// A run's own threads, so that one that is long or hangs in a read holds up no other.
struct Apart(rayon::ThreadPool, Agents);

impl Crew for Apart {
    fn perform(&self, assignment: &Assignment) -> Result<Done, Fault> {
        // The other steps mostly wait, and would keep these threads from each other.
        match assignment.task {
            Task::Measure | Task::History => self.0.install(|| self.1.perform(assignment)),
            _ => self.1.perform(assignment),
        }
    }
}

/// Once `evicted`, it hands the job back for another worker to resume.
pub async fn run(service: Arc<Service>, engine: Arc<Engine>, claim: Claim, evicted: CancellationToken) {
    tracing::info!(run = claim.run, attempt = claim.attempts, "claimed");
    let began = Instant::now();
    let ending = match evicted.run_until_cancelled(attempt(&service, &engine, &claim)).await {
        Some(Ok(Some(Status::Queued))) => Ok("retrying"),
        Some(Ok(Some(status))) => Ok(status.name()),
        Some(Ok(None)) => Ok("lost"),
        Some(Err(error)) => Err(error),
        None => service.store.release(claim.clone()).await.map(|()| "released"),
    };
    // After an error the lease runs out, and the job is claimed again.
    let ending = ending.inspect_err(|error| trouble("running a job", error)).unwrap_or("abandoned");
    metrics::counter!("coroner_attempts_total", "ending" => ending).increment(1);
    metrics::histogram!("coroner_attempt_duration_seconds").record(began.elapsed());
    tracing::info!(run = claim.run, ending, seconds = began.elapsed().as_secs_f64(), "finished");
}

/// How the run stands afterwards, or nothing if the job was taken away.
async fn attempt(service: &Service, engine: &Engine, claim: &Claim) -> anyhow::Result<Option<Status>> {
    let ((journal, events), spans) = (RunJournal::new(), service.telemetry.spans(claim));
    let (trace, lost) = (spans.trace_id(), CancellationToken::new());
    let run = Run::load(claim.run.clone(), &service.store.entries(&claim.run).await?, (journal, spans))?;
    let keeping = async {
        let _stops_the_run = lost.drop_guard_ref();
        keep(service, claim, trace, events).await
    };
    // One task, so that the events that end an attempt are all queued before any is stored, and commit together.
    let (driven, kept) = tokio::join!(drive(service, engine, claim, run, &lost), keeping);
    driven.and(kept)
}

async fn drive(
    service: &Service,
    engine: &Engine,
    claim: &Claim,
    mut run: Run<impl Journal>,
    lost: &CancellationToken,
) -> anyhow::Result<()> {
    let (settings, most) = (&service.settings, i64::from(service.settings.queue.attempts.get()));
    let start = match run.state().status {
        _ if claim.attempts > most => {
            Err(format!("its worker died or lost the database in each of {most} attempts"))
        }
        Status::Queued => locating::locate(&run.state().request, settings)
            .map(|request| Event::Started { request: request.into() }),
        _ => Ok(Event::Resumed),
    };
    match start {
        Ok(event) => run.add(event)?,
        Err(error) => return Ok(run.add(Event::Failed { error })?),
    }
    let (began, limit) = (Instant::now(), settings.limits.timeout.map_or(Duration::MAX, |length| length.0));
    let interruption = async {
        let in_time = timeout(limit, lost.cancelled());
        in_time.await.map_or(Interruption::TimedOut, |()| Interruption::Terminated)
    };
    let crew = Apart(
        rayon::ThreadPoolBuilder::new().start_handler(|_| system::lower_priority()).build()?,
        Agents::new(equip(
            &claim.run,
            &run.state().request,
            settings,
            store::opening(std::future::ready(Ok(service.store.clone()))),
        )),
    );
    let again = Event::Queued { request: run.state().request.portable().into() };
    match engine.drive(&mut run, Arc::new(crew), interruption).await {
        Ending::Report(_) | Ending::Failed(Fault { is_lasting: true, .. }) => {}
        _ if claim.attempts < most && began.elapsed() < limit => run.add(again)?,
        Ending::Failed(_) => {}
        Ending::Cancelled(reason) => run.add(Event::Failed { error: reason.describe().into() })?,
    }
    Ok(())
}

/// Stores events as they come, and renews the lease between them.
async fn keep(
    service: &Service,
    claim: &Claim,
    trace: Option<String>,
    mut events: UnboundedReceiver<Written>,
) -> anyhow::Result<Option<Status>> {
    let lease = service.settings.queue.lease;
    let (mut batch, mut renewed, pause) = (Vec::new(), Instant::now(), RENEW_WITHIN.min(lease.0 / 4));
    loop {
        if timeout(pause, events.recv_many(&mut batch, usize::MAX)).await == Ok(0) && batch.is_empty() {
            return Ok(None);
        }
        match service.store.record(claim, lease.micros(), trace.clone(), batch.clone()).await {
            Ok(false) => return Ok(None),
            Ok(true) => match batch
                .drain(..)
                .next_back()
                .inspect(|_| service.couriers.notify_waiters())
                .map(|last| last.status)
            {
                Some(Status::Running) | None => renewed = Instant::now(),
                ending => return Ok(ending),
            },
            Err(error) if renewed.elapsed() > lease.0 => return Err(error),
            Err(error) => {
                trouble("storing events", &error);
                sleep(pause).await;
            }
        }
    }
}
