//! `coroner runs list` and `coroner runs show`.

use std::{fmt::Write, path::Path};

use coroner_investigator::{report::VERSION, run::Status, say};
use coroner_tools::redact::clip;
use serde_json::json;

use crate::{
    cli::{ListFormat, ReportFormat},
    failure::{Exit, Failure},
    render::{self, describe_event},
    settings::Settings,
    store::{Lease, Listed, Store},
};

pub async fn list(limit: u32, format: ListFormat, settings: &Settings) -> Result<Exit, Failure> {
    let folder = settings.data_dir()?;
    let mut runs = Store::open(&folder).await?.runs("", limit).await?;
    runs.iter_mut().for_each(|run| explain_if_abandoned(run, &folder));
    match format {
        ListFormat::Json => render::print_json(&json!({"version": VERSION, "runs": runs}))?,
        ListFormat::Text if runs.is_empty() => render::print("No runs yet. Try `coroner demo`.\n")?,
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
    let store = Store::open(&folder).await?;
    let mut run = store.find(name).await?;
    if let Some(report) = store.report(&run.id).await?.filter(|_| !events) {
        render::print_report(&report, format)?;
        return Ok(Exit::Success);
    }
    explain_if_abandoned(&mut run, &folder);
    let entries = store.entries(&run.id).await?;
    if format == ReportFormat::Json {
        render::print_json(
            &json!({"version": VERSION, "run": run.id, "status": run.status, "summary": run.summary, "events": entries}),
        )?;
    } else {
        let mut text = line(&run);
        for entry in &entries {
            let (who, what) = describe_event(&entry.event);
            let _ = writeln!(text, "{:>4}  {}  {who:<10}  {what}", entry.seq, say::clock(entry.time));
        }
        render::print(&text)?;
    }
    Ok(Exit::Success)
}

/// A process that was killed had no chance to record it.
fn explain_if_abandoned(run: &mut Listed, data_dir: &Path) {
    if run.status == Status::Running.name() && !Lease::is_held(data_dir, &run.id) {
        run.summary = "its process died; `coroner runs resume` takes it up".into();
    }
}

fn line(run: &Listed) -> String {
    let about =
        if run.description.is_empty() { String::new() } else { format!(" ({})", clip(&run.description, 40)) };
    let created = say::instant(run.created.as_microsecond());
    format!(
        "{}  {created}  {:<9}  {}\n",
        run.id,
        run.status,
        render::one_line(&(clip(&run.summary, 80) + &about))
    )
}
