//! `coroner runs list|show|follow`.

use std::{path::Path, pin::pin};

use coroner_investigator::{report::VERSION, run::Status, say};
use coroner_tools::redact::clip;
use futures_util::TryStreamExt;
use serde_json::json;

use crate::{
    cli::{ListFormat, ReportFormat},
    failure::{Exit, Failure},
    render::{self, event_line},
    settings::Settings,
    store::{Filter, Lease, Listed, Page, Scope, Store},
};

pub async fn list(
    filter: &Filter,
    page: &Page,
    format: ListFormat,
    settings: &Settings,
) -> Result<Exit, Failure> {
    let folder = settings.data_dir()?;
    let mut runs = Store::open(settings).await?.runs(filter, &Scope::default(), page).await?;
    runs.iter_mut().for_each(|run| explain_if_abandoned(run, &folder));
    match format {
        ListFormat::Json => render::print_json(
            &json!({"version": VERSION, "next": page.next(&runs, |run| &run.id), "runs": runs}),
        )?,
        ListFormat::Text if runs.is_empty() => render::print("No runs to list. Try `coroner demo`.\n")?,
        ListFormat::Text => render::print(&runs.iter().map(line).collect::<String>())?,
    }
    Ok(Exit::Success)
}

pub async fn show(
    name: &str,
    events: bool,
    format: ReportFormat,
    settings: &Settings,
) -> Result<Exit, Failure> {
    let folder = settings.data_dir()?;
    let store = Store::open(settings).await?;
    let mut run = store.find(name, None).await?;
    if let Some(report) = store.report(&run.id).await?.filter(|_| !events) {
        render::print_report(&report, format)?;
        return Ok(Exit::Success);
    }
    explain_if_abandoned(&mut run, &folder);
    let entries = store.events(&run.id, 0).await?;
    if format == ReportFormat::Json {
        render::print_json(
            &json!({"version": VERSION, "run": run.id, "status": run.status, "summary": run.summary, "events": entries}),
        )?;
    } else {
        render::print(&(line(&run) + &entries.iter().map(event_line).collect::<String>()))?;
    }
    Ok(Exit::Success)
}

/// Its events on standard error as they happen, and then what `show` prints.
pub async fn follow(name: &str, format: ReportFormat, settings: &Settings) -> Result<Exit, Failure> {
    let store = Store::open(settings).await?;
    let run = store.find(name, None).await?;
    if !is_abandoned(&run, &settings.data_dir()?) {
        let mut events = pin!(store.follow(run.id.clone(), 0));
        while let Some(entry) = events.try_next().await? {
            render::remark(event_line(&entry).trim_end());
        }
    }
    show(&run.id, false, format, settings).await
}

fn is_abandoned(run: &Listed, data_dir: &Path) -> bool {
    run.lane.is_none() && run.status == Status::Running.name() && !Lease::is_held(data_dir, &run.id)
}

/// A process that was killed had no chance to record it.
fn explain_if_abandoned(run: &mut Listed, data_dir: &Path) {
    if is_abandoned(run, data_dir) {
        run.summary = "its process died; `coroner runs resume` takes it up".into();
    }
}

pub fn line(run: &Listed) -> String {
    let about =
        if run.description.is_empty() { String::new() } else { format!(" ({})", clip(&run.description, 40)) };
    let created = say::instant(run.created);
    format!(
        "{}  {created}  {:<9}  {}\n",
        run.id,
        run.status,
        render::one_line(&(clip(run.summary.lines().next().unwrap_or_default(), 80) + &about))
    )
}
