//! The list of incidents, and the operator's view.

use std::sync::Arc;

use askama::Template;
use axum::{
    extract::{Query, RawQuery, State},
    http::HeaderMap,
    response::Response,
};
use coroner_investigator::{request::Work, run::Status, say};
use coroner_tools::time::DAY;

use super::{
    super::{Api, access::Known, problem::Answer},
    respond,
};
use crate::{
    asking,
    service::keys::Right,
    store::{AuditEntry, Filter, Listed, Page},
};

const PAGE: u32 = 50;

#[derive(Template)]
#[template(path = "incidents.html")]
struct Incidents {
    runs: Vec<Listed>,
    filter: Filter,
    /// Each is a filter's name, its words for "any", what is chosen, and its choices.
    choices: Vec<(&'static str, &'static str, Option<String>, Vec<String>)>,
    is_filtered: bool,
    /// The next page's query.
    older: Option<String>,
    services: Vec<String>,
    has_services: bool,
    may_act: bool,
    may_demo: bool,
}

pub async fn incidents(
    State(api): State<Arc<Api>>,
    known: Answer<Known>,
    Query(filter): Query<Filter>,
    Query(page): Query<Page>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    let rendered = async {
        let (known, settings, query) = (known?, &api.service.settings, query.unwrap_or_default());
        let (caller, page) = (known.to(Right::Read)?, Page { limit: Some(PAGE), ..page });
        let filter = Filter { work: filter.work.or(Some(Work::Investigation.name().into())), ..filter };
        let runs = api.service.store.runs(&filter, &caller.scope, &page).await?;
        let services = asking::visible(settings, &caller.scope);
        let names = |names: &[&str]| names.iter().map(ToString::to_string).collect();
        let mut choices = vec![
            ("status", "Any status", filter.status.clone(), names(&Status::NAMES)),
            (
                "outcome",
                "Any outcome",
                filter.outcome.clone(),
                names(&["cause_found", "inconclusive", "no_incident"]),
            ),
        ];
        choices.extend(
            (services.len() > 1)
                .then(|| ("service", "Any service", filter.service.clone(), services.clone())),
        );
        let kept: String = query
            .split('&')
            .filter(|pair| !pair.is_empty() && !pair.starts_with("before="))
            .map(|pair| format!("{pair}&"))
            .collect();
        let list = Incidents {
            older: page.next(&runs, |run| &run.id).map(|id| format!("{kept}before={id}")),
            is_filtered: !query.is_empty(),
            has_services: !services.is_empty() || settings.has_any_service(),
            may_act: caller.may(Right::Act),
            may_demo: caller.may(Right::Act) && caller.scope.0.is_none(),
            runs,
            filter,
            choices,
            services,
        };
        Ok(list.render()?)
    };
    respond(&headers, rendered.await)
}

#[derive(Template)]
#[template(path = "operate.html")]
struct Operate {
    tiles: Vec<(String, String)>,
    /// Each is a title, what to say if it is empty, and its runs.
    lists: Vec<(&'static str, &'static str, Vec<Listed>)>,
    audit: Option<Vec<AuditEntry>>,
}

pub async fn operate(State(api): State<Arc<Api>>, known: Answer<Known>, headers: HeaderMap) -> Response {
    let rendered = async {
        let (known, store, page) = (known?, &api.service.store, Page::default());
        let caller = known.to(Right::Read)?;
        let with = async |status: Status| {
            store
                .runs(
                    &Filter { status: Some(status.name().into()), ..Filter::default() },
                    &caller.scope,
                    &page,
                )
                .await
        };
        let (load, confirmed, count) =
            (store.load().await?, store.confirmed(&caller.scope).await?, |count: i64| {
                say::count(count as u64)
            });
        let mut tiles = vec![
            (count(load.workers), "workers alive".into()),
            (
                format!("{} / {}", count(load.running), count(load.jobs - load.running)),
                "jobs running / queued".into(),
            ),
            (
                format!("{} of {}", count(confirmed.right), count(confirmed.judged)),
                "judged verdicts were confirmed".into(),
            ),
        ];
        // Spend is of all services together.
        for (days, label) in [(1, "a day"), (30, "30 days")].into_iter().filter(|_| caller.scope.0.is_none())
        {
            let spend = store.spend(coroner_tools::time::now() - days * DAY).await?;
            let dollars = if spend.unpriced > 0 {
                "Cost unknown".into()
            } else {
                format!("${:.2}", spend.microdollars as f64 / 1e6)
            };
            tiles.push((
                dollars,
                format!(
                    "in {label}: {}, {}",
                    say::several(spend.calls as u64, "model call"),
                    say::several(spend.tokens as u64, "token")
                ),
            ));
        }
        let lists = vec![
            (
                "The queue",
                "Nothing is running or queued.",
                [with(Status::Running).await?, with(Status::Queued).await?].concat(),
            ),
            ("Awaiting a decision", "Nothing waits for a person.", with(Status::AwaitingDecision).await?),
            ("Dead letters", "No run has failed.", with(Status::Failed).await?),
        ];
        let audit =
            if caller.may(Right::Audit) { Some(store.audit_log(&caller.scope, &page).await?) } else { None };
        Ok(Operate { tiles, lists, audit }.render()?)
    };
    respond(&headers, rendered.await)
}
