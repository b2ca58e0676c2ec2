//! What people and pipelines tell Coroner: verdicts, notes, edits and changes.

use std::sync::Arc;

use axum::{
    extract::{Path, State},
    http::StatusCode,
};
use coroner_investigator::request::parse_time;
use coroner_tools::{redact::excerpt, remote::Change, services::tidy};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    Api,
    access::Known,
    problem::{Answer, Problem, parse},
    runs::Body,
};
use crate::{
    service::keys::Right,
    store::{LONGEST_EDIT, Refusal, new_id},
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Judgement {
    right: bool,
    /// The real cause or, for a right one, what fixed it.
    #[serde(default)]
    comment: String,
}

/// Confirm or correct a run's first cause.
#[utoipa::path(post, path = "/api/runs/{id}/verdict", request_body = Judgement, responses((status = 204, description = "Stored")))]
pub async fn judge(
    State(api): State<Arc<Api>>,
    known: Known,
    Path(id): Path<String>,
    body: Body,
) -> Answer<StatusCode> {
    let (caller, Judgement { right, comment }) = (known.to(Right::Act)?, parse(&body?)?);
    api.service.store.judge(&api.run(&id, caller).await?, &caller.name, right, &comment).await??;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Note {
    text: String,
}

/// Add a note to the incident's timeline.
#[utoipa::path(post, path = "/api/runs/{id}/notes", request_body = Note, responses((status = 204, description = "Stored")))]
pub async fn note(
    State(api): State<Arc<Api>>,
    known: Known,
    Path(id): Path<String>,
    body: Body,
) -> Answer<StatusCode> {
    let (caller, Note { text }) = (known.to(Right::Act)?, parse(&body?)?);
    if !(1..=2000).contains(&text.trim().chars().count()) {
        return Err(Problem::bad("a note must be 1 to 2,000 characters"));
    }
    api.service
        .store
        .note(
            &api.run(&id, caller).await?,
            &new_id(),
            &caller.name,
            caller.name.trim_start_matches("key:"),
            &text,
        )
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    title: String,
    /// Empty to have Coroner's own text again.
    text: String,
    /// How many edits of the section the editor has seen.
    #[serde(default)]
    version: i64,
}

/// Replace a section of the postmortem, in this and every later draft of the incident.
#[utoipa::path(post, path = "/api/runs/{id}/sections", request_body = Edit,
    responses((status = 204, description = "Stored"), (status = 409, description = "Someone else edited it; the error has `theirs` and `version`")))]
pub async fn edit(
    State(api): State<Arc<Api>>,
    known: Known,
    Path(id): Path<String>,
    body: Body,
) -> Answer<StatusCode> {
    let (caller, Edit { title, text, version }) = (known.to(Right::Act)?, parse(&body?)?);
    let run = api.run(&id, caller).await?;
    let report =
        api.service.store.report(&id).await?.filter(|_| run.is_investigation()).ok_or(Refusal::NoReport)?;
    if report.sections.iter().all(|section| section.title != title) || text.chars().count() > LONGEST_EDIT {
        return Err(Problem::bad(format!("give a section's title, and at most {LONGEST_EDIT} characters")));
    }
    api.service.store.edit(&run, &caller.name, &title, &text, version).await??;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reported {
    service: String,
    /// The commit, tag or version that went live.
    revision: Option<String>,
    /// Or the flag that was changed, and its new value.
    flag: Option<String>,
    #[schema(value_type = Option<String>)]
    value: Option<serde_json::Value>,
    /// Now, unless given.
    at: Option<String>,
}

/// Report a deploy or a changed flag. A key of the `alerts` role may.
#[utoipa::path(post, path = "/api/changes", request_body = Reported, responses((status = 204, description = "Stored")))]
pub async fn change(State(api): State<Arc<Api>>, known: Known, body: Body) -> Answer<StatusCode> {
    let (caller, Reported { service, revision, flag, value, at }) =
        (known.to(Right::PostAlerts)?, parse(&body?)?);
    let found = api.service.settings.service(&service).filter(|(name, _)| caller.scope.covers(Some(name)));
    let (service, _) =
        found.ok_or_else(|| Problem::bad(format!("there is no service {:?}", tidy(&service))))?;
    let value = value.map_or("a new value".into(), |value| {
        excerpt(&value.as_str().map_or(value.to_string(), String::from), 80)
    });
    let change = match (revision.as_deref().and_then(|name| name.rsplit([':', '/']).next()).map(tidy), flag) {
        (Some(revision), None) if !revision.is_empty() => Change::Deploy { revision },
        (None, Some(flag)) if !flag.is_empty() => Change::Flag { flag: excerpt(&flag, 80), value },
        _ => return Err(Problem::bad("give either a `revision` or a `flag`")),
    };
    let now = coroner_tools::time::now();
    let time = at.map_or(Some(now), |at| parse_time(&at, now, &jiff::tz::TimeZone::system()));
    api.service
        .store
        .report_change(
            service,
            time.ok_or_else(|| Problem::bad("`at` is no time; write one like 2026-06-08T14:32Z"))?,
            &change,
        )
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
