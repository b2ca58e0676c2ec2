//! Takes a run to its end in this process, and prints its one final document.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use coroner_investigator::{
    agents::{Agents, planner::Task},
    report::Report,
    request::Request,
    run::{Ending, Engine, Event, Interruption, Journal, Run, State, Status},
};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    cli::Output,
    equipping::equip,
    failure::{Exit, Failure},
    render::{self, Progress},
    settings::{Seconds, Settings},
    store::{self, Lease, Listed, Opening, RunJournal, Store, Unwritten, new_id},
};

pub async fn start(request: Request, output: &Output, settings: &Settings) -> Result<Exit, Failure> {
    let (id, folder, (journal, events)) = (new_id(), settings.data_dir(), RunJournal::new());
    let _lease = folder.as_ref().ok().and_then(|folder| Lease::take(folder, &id).ok());
    let run = Run::start(id, request, (journal, Progress::for_format(output.format)));
    finish(run, events, store::opening(Store::open(settings)), output, settings).await
}

/// For a caller that has the terminal's streams for something else.
pub async fn quietly(request: Request, store: &Store, settings: &Settings) -> anyhow::Result<Report> {
    let (id, store, (journal, events)) = (new_id(), store.clone(), RunJournal::new());
    let _lease = Lease::take(&settings.data_dir()?, &id)?;
    match conduct(
        Run::start(id, request, journal),
        events,
        store::opening(async { Ok(store) }),
        settings,
        std::future::pending(),
    )
    .await
    .0
    {
        Ending::Report(report) => Ok(*report),
        Ending::Failed(fault) => bail!(fault.message),
        Ending::Cancelled(reason) => bail!(reason.describe()),
    }
}

pub async fn resume(name: &str, output: &Output, settings: &Settings) -> Result<Exit, Failure> {
    let folder = settings.data_dir()?;
    let store = Store::open(settings).await?;
    let Listed { id, lane, status, .. } = store.find(name, None).await?;
    if lane.is_some() && status != Status::Completed.name() {
        return Err(Failure::new(format!(
            "run {id} is {status} in the queue; workers resume their own, and `coroner runs retry` queues a failed one again"
        )));
    }
    let lease =
        Lease::take(&folder, &id).with_context(|| format!("{} cannot be written to", folder.display()))?;
    let _lease = lease.with_context(|| {
        format!("run {id} is still going in another process; wait for it, or stop that one")
    })?;
    let state = State::fold(&store.events(&id, 0).await?).with_context(|| damaged(&id))?;
    if let Some(report) = store.report(&id).await?.filter(|_| state.status == Status::Completed) {
        render::print_report(&report, output.format)?;
        return Ok(report.outcome.into());
    }
    let has_measured = state.finished.iter().any(|step| step.task == Task::Measure);
    if state.request.logs.iter().any(|place| place == "-") && !has_measured {
        return Err(Failure::new(format!(
            "run {id} read standard input, which is gone; start a new investigation"
        )));
    }
    take_up(&store, &id, Event::Resumed, output, settings).await
}

/// Goes on with a stored run, from the event that sets it running. The caller holds its lease.
pub async fn take_up(
    store: &Store,
    id: &str,
    event: Event,
    output: &Output,
    settings: &Settings,
) -> Result<Exit, Failure> {
    let (store, (journal, events)) = (store.clone(), RunJournal::new());
    let run = Run::load(id.into(), &store.entries(id).await?, (journal, Progress::for_format(output.format)));
    let run = run.and_then(|mut run| run.add(event).map(|()| run)).with_context(|| damaged(id))?;
    finish(run, events, store::opening(async { Ok(store) }), output, settings).await
}

fn damaged(id: &str) -> String {
    format!("run {id} is damaged; start a new one")
}

/// Events queue up while the store opens. Also gives whether they all reached it.
async fn conduct(
    mut run: Run<impl Journal>,
    events: Unwritten,
    store: Opening,
    settings: &Settings,
    interruption: impl Future<Output = Interruption>,
) -> (Ending, anyhow::Result<()>) {
    let (id, agents) =
        (run.id.clone(), Agents::new(equip(&run.id, &run.state().request, settings, store.clone())));
    let writer =
        tokio::spawn(async move { store.await.map_err(|error| anyhow!(error))?.keep(&id, events).await });
    let ending = Engine::new(&settings.engine_limits()).drive(&mut run, Arc::new(agents), interruption).await;
    drop(run);
    (ending, writer.await.unwrap_or_else(|error| Err(error.into())))
}

async fn finish(
    run: Run<(RunJournal, Progress)>,
    events: Unwritten,
    store: Opening,
    output: &Output,
    settings: &Settings,
) -> Result<Exit, Failure> {
    if let Some(folder) = &run.state().request.folder {
        // If the folder is gone, a step that needs a path in it says so.
        let _ = std::env::set_current_dir(folder);
    }
    let (id, interruption) = (
        run.id.clone(),
        interruption(output.timeout.or(settings.limits.timeout)).context("signals cannot be watched")?,
    );
    let (ending, stored) = conduct(run, events, store, settings, interruption).await;
    // A full disk is a likely time to need Coroner, so it must not cost the answer.
    let stored = stored
        .inspect_err(|error| render::complain("warning", &format!("this run was not saved: {error:#}")));
    let failure = match ending {
        Ending::Report(report) => {
            render::print_report(&report, output.format)?;
            return Ok(report.outcome.into());
        }
        Ending::Failed(fault) => Failure::new(fault.message),
        Ending::Cancelled(reason) => {
            let next = if stored.is_ok() {
                format!("; `coroner runs resume {id}` takes it up")
            } else {
                String::new()
            };
            Failure {
                exit: reason.into(),
                ..Failure::new(format!("the run was cancelled: {}{next}", reason.describe()))
            }
        }
    };
    Err(Failure { run: stored.ok().map(|()| id), ..failure })
}

fn interruption(timeout: Option<Seconds>) -> std::io::Result<impl Future<Output = Interruption>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => Interruption::Interrupted,
            _ = terminate.recv() => Interruption::Terminated,
            () = tokio::time::sleep(timeout.map_or(std::time::Duration::MAX, |length| length.0)) => Interruption::TimedOut,
        }
    })
}
