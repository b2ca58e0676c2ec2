//! Runs that follow another: a question, a deeper look, a fix, and what is sent to the forge.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use coroner_investigator::request::{self, Request, Work};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    Api,
    access::Known,
    problem::{Answer, Problem, parse},
    runs::{Accepted, Body},
};
use crate::{
    asking, demo,
    service::keys::{Caller, Right},
    store::{Refusal, Submission},
};

type Queued = Answer<(StatusCode, Json<Accepted>)>;

impl Api {
    async fn queue(&self, caller: &Caller, request: Request, incident: Option<String>) -> Queued {
        self.submit(Submission {
            request,
            user: caller.name.clone(),
            idempotency: None,
            incident,
            venue: None,
        })
        .await
    }

    async fn follow(&self, known: &Known, id: &str, work: Work, text: &str) -> Queued {
        let caller = known.to(Right::Act)?;
        let run = self.run(id, caller).await?;
        self.queue(caller, self.service.store.following(&run, work, text).await??, Some(run.incident)).await
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    question: String,
    /// Whose logs and repository may be read, for a question that is not about a run.
    service: Option<String>,
}

fn question(body: Body) -> Answer<Question> {
    Some(parse::<Question>(&body?)?)
        .filter(|asked| !asked.question.trim().is_empty())
        .ok_or_else(|| Problem::bad("the question is empty"))
}

/// Ask about a run. The answer is the new run's report.
#[utoipa::path(post, path = "/api/runs/{id}/ask", request_body = Question, responses((status = 202, description = "Queued", body = Accepted)))]
pub async fn ask_about(
    State(api): State<Arc<Api>>,
    known: Known,
    Path(id): Path<String>,
    body: Body,
) -> Queued {
    known.to(Right::Act)?;
    api.follow(&known, &id, Work::Question, &question(body)?.question).await
}

/// Ask about a service, or in general.
#[utoipa::path(post, path = "/api/ask", request_body = Question, responses((status = 202, description = "Queued", body = Accepted)))]
pub async fn ask(State(api): State<Arc<Api>>, known: Known, body: Body) -> Queued {
    let (caller, Question { question, service }) = (known.to(Right::Act)?, question(body)?);
    let named = (service.is_some() || caller.scope.0.is_some())
        .then(|| asking::service(service, &question, &api.service.settings, &caller.scope));
    api.queue(
        caller,
        Request {
            service: named.transpose().map_err(Problem::bad)?,
            ..Request::task(Work::Question, &question)
        },
        None,
    )
    .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Hint {
    /// A time, a route or a release to look at.
    #[serde(default)]
    hint: String,
}

/// Investigate the same incident again: further back, and at more deploys and services.
#[utoipa::path(post, path = "/api/runs/{id}/again", request_body = Hint, responses((status = 202, description = "Queued", body = Accepted)))]
pub async fn again(State(api): State<Arc<Api>>, known: Known, Path(id): Path<String>, body: Body) -> Queued {
    let (caller, Hint { hint }) = (known.to(Right::Act)?, parse(&body?)?);
    let run =
        Some(api.run(&id, caller).await?).filter(|run| run.is_investigation()).ok_or(Refusal::NoReport)?;
    api.queue(
        caller,
        api.service.store.request(&id).await?.hinted(&request::Hint::local(hint)).deeper(),
        Some(run.incident),
    )
    .await
}

/// Prepare a fix for an investigation's cause. Nothing is pushed.
#[utoipa::path(post, path = "/api/runs/{id}/fix", responses((status = 202, description = "Queued", body = Accepted)))]
pub async fn fix(State(api): State<Arc<Api>>, known: Known, Path(id): Path<String>) -> Queued {
    api.follow(&known, &id, Work::Fix, "").await
}

/// Push a satisfied fix's branch, and open a draft pull request for it, once.
#[utoipa::path(post, path = "/api/runs/{id}/pull-request", responses((status = 202, description = "Queued", body = Accepted)))]
pub async fn propose(State(api): State<Arc<Api>>, known: Known, Path(id): Path<String>) -> Queued {
    api.follow(&known, &id, Work::PullRequest, "").await
}

/// File the postmortem's action items as issues, once each.
#[utoipa::path(post, path = "/api/runs/{id}/issues", responses((status = 202, description = "Queued", body = Accepted)))]
pub async fn issues(State(api): State<Arc<Api>>, known: Known, Path(id): Path<String>) -> Queued {
    api.follow(&known, &id, Work::Issues, "").await
}

/// Investigate the simulated incident.
#[utoipa::path(post, path = "/api/demo", responses((status = 202, description = "Queued", body = Accepted)))]
pub async fn demo(State(api): State<Arc<Api>>, known: Known) -> Queued {
    let caller = known.to(Right::Act)?;
    if caller.scope.0.is_some() {
        return Err(Problem::new(StatusCode::FORBIDDEN, "this key is limited to some services"));
    }
    api.queue(caller, demo::request(), None).await
}
