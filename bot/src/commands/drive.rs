//! Takes a run to its end in this process, and prints its one final document.

use std::sync::Arc;

use anyhow::Context;
use coroner_investigator::{
    agents::{Agents, planner::Task},
    request::Request,
    run::{Ending, Engine, Interruption, Run, State, Status},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinHandle,
};

use crate::{
    cli::Output,
    failure::{Exit, Failure},
    render::{self, Progress},
    settings::{Seconds, Settings},
    store::{Lease, Listed, RunJournal, Store, new_id},
};

pub async fn start(request: Request, output: &Output, settings: &Settings) -> Result<Exit, Failure> {
    let (id, folder) = (new_id(), settings.data_dir());
    let _lease = folder.as_ref().ok().and_then(|folder| Lease::take(folder, &id).ok());
    let (journal, writer) = start_writing(&id, Store::open(settings));
    let journal = (journal, Progress::for_format(output.format));
    finish(Run::start(id, request, journal), writer, output, settings).await
}

pub async fn resume(name: &str, output: &Output, settings: &Settings) -> Result<Exit, Failure> {
    let folder = settings.data_dir()?;
    let store = Store::open(settings).await?;
    let Listed { id, lane, status, .. } = store.find(name).await?;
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
    let entries = store.entries(&id).await?;
    let damaged = || format!("run {id} is damaged; start a new investigation");
    let state = State::fold(&entries).with_context(damaged)?;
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
    let (journal, writer) = start_writing(&id, async { Ok(store) });
    let journal = (journal, Progress::for_format(output.format));
    finish(Run::resume(id.clone(), &entries, journal).with_context(damaged)?, writer, output, settings).await
}

/// Ends once the journal is dropped and all its events are on disk.
type Writer = JoinHandle<anyhow::Result<()>>;

/// Events queue up while the store opens.
fn start_writing(
    run: &str,
    store: impl Future<Output = anyhow::Result<Store>> + Send + 'static,
) -> (RunJournal, Writer) {
    let (run, (journal, events)) = (run.to_owned(), RunJournal::new());
    (journal, tokio::spawn(async move { store.await?.keep(&run, events).await }))
}

async fn finish(
    mut run: Run<(RunJournal, Progress)>,
    writer: Writer,
    output: &Output,
    settings: &Settings,
) -> Result<Exit, Failure> {
    if let Some(folder) = &run.state().request.folder {
        // If the folder is gone, a step that needs a path in it says so.
        let _ = std::env::set_current_dir(folder);
    }
    let interruption =
        interruption(output.timeout.or(settings.limits.timeout)).context("signals cannot be watched")?;
    let ending = Engine::new(&settings.engine_limits())
        .drive(&mut run, Arc::new(Agents::default()), interruption)
        .await;
    let id = run.id.clone();
    drop(run);
    // A full disk is a likely time to need Coroner, so it must not cost the answer.
    let stored = writer
        .await
        .unwrap_or_else(|error| Err(error.into()))
        .inspect_err(|error| render::complain("warning", &format!("this run was not saved: {error:#}")));
    let failure = match ending {
        Ending::Report(report) => {
            render::print_report(&report, output.format)?;
            return Ok(report.outcome.into());
        }
        Ending::Failed(error) => Failure::new(error),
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
