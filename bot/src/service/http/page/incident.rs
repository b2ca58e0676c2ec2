//! One run: its report, what can be done about it, and the rest of its incident.

use std::sync::Arc;

use askama::Template;
use axum::{
    extract::{Path, Query, State},
    http::HeaderMap,
    response::Response,
};
use coroner_investigator::{
    report::{Block, Outcome, Report},
    request, run, say,
};
use serde::Deserialize;

use super::{
    super::{Api, access::Known, problem::Answer},
    agents::Work,
    respond,
};
use crate::{
    render::html::View,
    service::keys::Right,
    store::{Filter, Listed, Page},
};

const MOST_ANSWERS: usize = 5;

#[derive(Template)]
#[template(path = "run.html")]
struct Incident<'a> {
    run: &'a Listed,
    view: View<'a>,
    standing: Option<String>,
    newer: Option<String>,
    actions: Vec<Action>,
    may_ask: bool,
    answers: Vec<(Listed, Option<Report>)>,
    others: Vec<Listed>,
    work: Work,
}

struct Action {
    label: &'static str,
    path: &'static str,
    body: &'static str,
    /// What to ask first, and the field that the answer goes in.
    prompt: Option<(&'static str, &'static str)>,
    opens_a_run: bool,
}

#[derive(Deserialize)]
pub struct Replay {
    upto: Option<usize>,
}

pub async fn show(
    State(api): State<Arc<Api>>,
    known: Answer<Known>,
    Path(id): Path<String>,
    Query(replay): Query<Replay>,
    headers: HeaderMap,
) -> Response {
    let rendered = async {
        let (known, store) = (known?, &api.service.store);
        let caller = known.to(Right::Read)?;
        let (run, may_act) = (api.run(&id, caller).await?, caller.may(Right::Act));
        let (events, report) = (store.events(&id, 0).await?, store.report(&id).await?);
        let filter = Filter { incident: Some(run.incident.clone()), ..Filter::default() };
        let related = store.runs(&filter, &caller.scope, &Page { limit: Some(40), before: None }).await?;
        let (questions, others): (Vec<_>, Vec<_>) = related
            .into_iter()
            .filter(|other| other.id != id)
            .partition(|other| other.work == request::Work::Question.name());
        let mut answers = Vec::new();
        for asked in questions.into_iter().filter(|_| run.is_investigation()).take(MOST_ANSWERS) {
            let answer = store.report(&asked.id).await?;
            answers.push((asked, answer));
        }
        let (state, is_editable) =
            (run::State::fold(&events).map_err(anyhow::Error::from)?, may_act && run.is_investigation());
        let has_forge = api.service.settings.has_forge(run.service.as_deref());
        let standing = match &*run.status {
            "queued" => Some(format!(
                "Queued, with {} before it.",
                say::several(store.ahead_of(&id).await?.unwrap_or(0) as u64, "job")
            )),
            "running" => Some("The agents are working.".into()),
            "awaiting_decision" => {
                Some("This draft did not pass the critic. Accept it, retry with a hint, or abort.".into())
            }
            "completed" => None,
            status => Some(format!("{}: {}.", say::capitalised(status), run.summary)),
        };
        let page = Incident {
            view: View::new(
                report.as_ref(),
                if is_editable { Some(store.edits(&run.incident).await?) } else { None },
            )?,
            standing,
            newer: others
                .iter()
                .find(|other| other.is_investigation() && run.is_investigation() && other.id > id)
                .map(|other| other.id.clone()),
            actions: if may_act { actions(&run, &state, report.as_ref(), has_forge) } else { Vec::new() },
            may_ask: is_editable,
            answers,
            others,
            work: Work::of(&events, replay.upto)?,
            run: &run,
        };
        Ok(page.render()?)
    };
    respond(&headers, rendered.await)
}

fn actions(run: &Listed, state: &run::State, report: Option<&Report>, has_forge: bool) -> Vec<Action> {
    let action = |label, path, body| Action { label, path, body, prompt: None, opens_a_run: false };
    let asking = |label, path, body, prompt| Action { prompt: Some(prompt), ..action(label, path, body) };
    let opening = |label, path| Action { opens_a_run: true, ..action(label, path, "{}") };
    let (is_queued, is_asking) = (run.lane.is_some(), run.status == "awaiting_decision");
    let verdict = report.filter(|_| run.is_investigation());
    let is_right = verdict.and_then(|report| Some(report.feedback.as_ref()?.is_right));
    let has_suspect = verdict.is_some_and(Report::names_a_suspect);
    let is_fixable = verdict.is_some_and(|report| report.culprit().is_ok());
    let offered = [
        (is_queued && !run.is_settled(), action("Cancel", "cancel", "{}")),
        (is_asking, action("Accept", "decide", r#"{"decision": "accept"}"#)),
        (
            is_asking,
            asking(
                "Retry",
                "decide",
                r#"{"decision": "retry"}"#,
                ("Any hint? A time, a route or a release to look at.", "hint"),
            ),
        ),
        (is_asking, action("Abort", "decide", r#"{"decision": "abort"}"#)),
        (is_queued && state.may_be_retried(), action("Retry", "retry", "{}")),
        (has_suspect && is_right != Some(true), action("Right cause", "verdict", r#"{"right": true}"#)),
        (
            verdict.is_some() && is_right != Some(false),
            asking("Wrong cause", "verdict", r#"{"right": false}"#, ("What was the real cause?", "comment")),
        ),
        (verdict.is_some() && is_queued, opening("Dig deeper", "again")),
        (verdict.is_some(), asking("Add a note", "notes", "{}", ("A note for the timeline", "text"))),
        (is_fixable && is_queued, opening("Prepare a fix", "fix")),
        (verdict.is_some() && has_forge, opening("File the action items", "issues")),
        (
            state.outcome == Some(Outcome::Satisfied) && has_forge,
            opening("Approve a draft pull request", "pull-request"),
        ),
    ];
    offered.into_iter().filter(|(is_offered, _)| *is_offered).map(|(_, action)| action).collect()
}
