//! Submitting, reading and acting on runs.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{
        Path, Query, State,
        rejection::{BytesRejection, QueryRejection},
    },
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
};
use coroner_investigator::{
    report::Report,
    request::Hint,
    run::{Decision, Status},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Api,
    access::Known,
    problem::{Answer, Problem, parse},
};
use crate::{
    asking::{self, Ask},
    service::keys::{Caller, Right},
    store::{Action, AuditEntry, Filter, Listed, Page, Submission},
};

pub type Body = Result<Bytes, BytesRejection>;
type Paged = Result<Query<Page>, QueryRejection>;

impl Api {
    /// To a caller, a run outside its scope is one that does not exist.
    pub async fn run(&self, id: &str, caller: &Caller) -> Answer<Listed> {
        let found = self.service.store.run(id, &caller.scope).await?;
        found.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "there is no such run"))
    }

    pub async fn submit(&self, submission: Submission) -> Answer<(StatusCode, Json<Accepted>)> {
        let id = self.service.store.submit(submission, &self.service.settings.queue).await??;
        self.service.wake(&id);
        Ok((StatusCode::ACCEPTED, Json(Accepted { id })))
    }

    async fn act(&self, id: &str, caller: &Caller, action: Action) -> Answer<Json<Listed>> {
        let run = self.run(id, caller).await?;
        self.service.store.act(&run, action, &caller.name, &self.service.settings.queue).await??;
        self.service.wake(id);
        self.run(id, caller).await.map(Json)
    }
}

#[derive(Serialize, ToSchema)]
pub struct Accepted {
    id: String,
}

/// Queue an investigation.
#[utoipa::path(post, path = "/api/runs", request_body = Ask,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat with the same key answers with the same run")),
    responses((status = 202, description = "Stored", body = Accepted), (status = 429, description = "The queue is full")))]
pub async fn submit(
    State(api): State<Arc<Api>>,
    known: Known,
    headers: HeaderMap,
    body: Body,
) -> Answer<(StatusCode, Json<Accepted>)> {
    let (caller, ask, settings) = (known.to(Right::Act)?, parse::<Ask>(&body?)?, &api.service.settings);
    let key = headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()));
    let submission = Submission {
        request: ask.request(settings, &caller.scope, &jiff::tz::TimeZone::system()).map_err(Problem::bad)?,
        user: ask.lane(&caller.name).map_err(Problem::bad)?,
        idempotency: asking::name("Idempotency-Key", key.as_deref()).map_err(Problem::bad)?,
        incident: None,
        venue: None,
    };
    api.submit(submission).await
}

#[derive(Serialize, ToSchema)]
pub struct Runs {
    runs: Vec<Listed>,
    /// The `before` of the next page.
    next: Option<String>,
}

/// List runs, newest first.
#[utoipa::path(get, path = "/api/runs", params(Filter, Page), responses((status = 200, description = "One page", body = Runs)))]
pub async fn list(
    State(api): State<Arc<Api>>,
    known: Known,
    filter: Result<Query<Filter>, QueryRejection>,
    page: Paged,
) -> Answer<Json<Runs>> {
    let (caller, filter, page) = (known.to(Right::Read)?, filter?, page?);
    if filter.status.as_ref().is_some_and(|status| !Status::NAMES.contains(&&**status)) {
        return Err(Problem::bad(format!("status is one of: {}", Status::NAMES.join(", "))));
    }
    let runs = api.service.store.runs(&filter, &caller.scope, &page).await?;
    Ok(Json(Runs { next: page.next(&runs, |run| &run.id), runs }))
}

#[derive(Serialize, ToSchema)]
pub struct RunWithReport {
    #[serde(flatten)]
    run: Listed,
    /// What `coroner investigate --format json` prints.
    #[schema(value_type = Option<Object>)]
    report: Option<Report>,
}

/// Read a run, with its latest report.
#[utoipa::path(get, path = "/api/runs/{id}", responses((status = 200, description = "The run", body = RunWithReport)))]
pub async fn read(
    State(api): State<Arc<Api>>,
    known: Known,
    Path(id): Path<String>,
) -> Answer<Json<RunWithReport>> {
    let run = api.run(&id, known.to(Right::Read)?).await?;
    Ok(Json(RunWithReport { run, report: api.service.store.report(&id).await? }))
}

/// Export the postmortem.
#[utoipa::path(get, path = "/api/runs/{id}/postmortem.md",
    responses((status = 200, description = "Markdown", body = String, content_type = "text/markdown"), (status = 409, description = "It has no report")))]
pub async fn postmortem(
    State(api): State<Arc<Api>>,
    known: Known,
    Path(id): Path<String>,
) -> Answer<impl IntoResponse> {
    let run = api.run(&id, known.to(Right::Read)?).await?;
    let none = || Problem::new(StatusCode::CONFLICT, format!("the run is {}, and has no report", run.status));
    let report = api.service.store.report(&id).await?.ok_or_else(none)?;
    Ok(([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], report.postmortem))
}

/// Cancel a queued or running run.
#[utoipa::path(post, path = "/api/runs/{id}/cancel",
    responses((status = 200, description = "Cancelled", body = Listed), (status = 409, description = "It has ended")))]
pub async fn cancel(
    State(api): State<Arc<Api>>,
    known: Known,
    Path(id): Path<String>,
) -> Answer<Json<Listed>> {
    api.act(&id, known.to(Right::Act)?, Action::Cancel).await
}

/// Queue a failed or cancelled run again, at the back of its lane.
#[utoipa::path(post, path = "/api/runs/{id}/retry",
    responses((status = 200, description = "Queued", body = Listed), (status = 409, description = "It has not failed")))]
pub async fn retry(
    State(api): State<Arc<Api>>,
    known: Known,
    Path(id): Path<String>,
) -> Answer<Json<Listed>> {
    api.act(&id, known.to(Right::Act)?, Action::Retry(Hint::local(String::new()))).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Verdict {
    /// accept, retry or abort
    #[schema(value_type = String)]
    decision: Decision,
    /// For a retry: a time, a route or a release to look at.
    #[serde(default)]
    hint: String,
}

/// Decide on a draft that did not pass the critic.
#[utoipa::path(post, path = "/api/runs/{id}/decide", request_body = Verdict,
    responses((status = 200, description = "Decided", body = Listed), (status = 409, description = "It awaits no decision")))]
pub async fn decide(
    State(api): State<Arc<Api>>,
    known: Known,
    Path(id): Path<String>,
    body: Body,
) -> Answer<Json<Listed>> {
    let (caller, Verdict { decision, hint }) = (known.to(Right::Act)?, parse(&body?)?);
    api.act(&id, caller, Action::Decide(decision, Hint::local(hint))).await
}

#[derive(Serialize, ToSchema)]
pub struct AuditLog {
    entries: Vec<AuditEntry>,
    /// The `before` of the next page.
    next: Option<String>,
}

/// List who did what, newest first.
#[utoipa::path(get, path = "/api/audit", params(Page), responses((status = 200, description = "One page", body = AuditLog)))]
pub async fn audit(State(api): State<Arc<Api>>, known: Known, page: Paged) -> Answer<Json<AuditLog>> {
    let (caller, page) = (known.to(Right::Audit)?, page?);
    let entries = api.service.store.audit_log(&caller.scope, &page).await?;
    Ok(Json(AuditLog { next: page.next(&entries, |entry| &entry.id), entries }))
}
