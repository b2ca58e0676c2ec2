//! `coroner runs submit|cancel|decide|retry|confirm|correct`: the API's actions, straight on the store that the server uses.

use anyhow::Context;
use coroner_investigator::{report::VERSION, request::Work};
use serde_json::json;

use crate::{
    asking::{self, Ask},
    cli::{ListFormat, Target},
    failure::{Exit, Failure},
    render,
    settings::Settings,
    store::{Action, Listed, Scope, Store, Submission},
};

pub async fn submit(
    ask: &Ask,
    key: Option<&str>,
    format: ListFormat,
    settings: &Settings,
) -> Result<Exit, Failure> {
    let submission = Submission {
        request: ask
            .request(settings, &Scope::default(), &jiff::tz::TimeZone::system())
            .map_err(Failure::usage)?,
        user: ask.lane(&actor()).map_err(Failure::usage)?,
        idempotency: asking::name("--idempotency-key", key).map_err(Failure::usage)?,
        incident: None,
        venue: None,
    };
    let store = Store::open(settings).await?;
    let id = store.submit(submission, &settings.queue).await?.map_err(anyhow::Error::from)?;
    if store.load().await?.workers == 0 {
        render::complain(
            "warning",
            "no worker is alive, so the run waits until `coroner serve` or `coroner worker` starts",
        );
    }
    match format {
        ListFormat::Json => render::print_json(&json!({"version": VERSION, "id": id}))?,
        ListFormat::Text => render::print(&(id + "\n"))?,
    }
    Ok(Exit::Success)
}

pub async fn act(
    name: &str,
    action: Action,
    format: ListFormat,
    settings: &Settings,
) -> Result<Exit, Failure> {
    let store = Store::open(settings).await?;
    let run = store.find(name, None).await?;
    store.act(&run, action, &actor(), &settings.queue).await?.map_err(anyhow::Error::from)?;
    show(&store.find(&run.id, None).await?, format)
}

pub async fn judge(
    target: &Target,
    is_right: bool,
    comment: Option<String>,
    settings: &Settings,
) -> Result<Exit, Failure> {
    let store = Store::open(settings).await?;
    let run = store.find(&target.run, Some(Work::Investigation)).await?;
    store
        .judge(&run, &actor(), is_right, &comment.unwrap_or_default())
        .await?
        .map_err(anyhow::Error::from)?;
    let judged = store.report(&run.id).await?.context("its report is gone")?;
    show(&Listed { summary: judged.headline(), ..run }, target.format)
}

fn show(run: &Listed, format: ListFormat) -> Result<Exit, Failure> {
    match format {
        ListFormat::Json => render::print_json(&json!({"version": VERSION, "run": run}))?,
        ListFormat::Text => render::print(&super::runs::line(run))?,
    }
    Ok(Exit::Success)
}

pub fn actor() -> String {
    format!("terminal:{}", render::one_line(&std::env::var("USER").unwrap_or_default()))
}
