//! Alerts in, and the list of those kept.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{DefaultBodyLimit, FromRequest, Path, Query, Request, State, rejection::QueryRejection},
    http::StatusCode,
};
use coroner_investigator::request::Webhook;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{
    Api,
    access::{Known, unknown},
    problem::{Answer, Problem, parse},
};
use crate::{
    locating,
    service::{keys::Right, routing::route},
    store::{KeptAlert, Page, Receipt},
};

const LARGEST_BODY: usize = 4 << 20;

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Sender {
    Alertmanager,
    Grafana,
    Pagerduty,
}

/// Take a sender's own webhook body. A key may also come as the password of Basic authentication, and Grafana and
/// PagerDuty may sign instead.
#[utoipa::path(post, path = "/api/alerts/{sender}", operation_id = "post_alerts", params(("sender" = inline(Sender), Path)), request_body = Object,
    responses((status = 200, description = "Stored", body = Receipt), (status = 503, description = "Not stored; send it again")))]
pub async fn post(
    State(api): State<Arc<Api>>,
    Path(sender): Path<Sender>,
    mut request: Request,
) -> Answer<Json<Receipt>> {
    let (headers, settings) = (request.headers().clone(), &api.service.settings);
    let keyed = Known::sending_alerts(&api, &headers);
    if keyed.is_none() && api.signers.expects(sender).is_none() {
        return Err(unknown());
    }
    DefaultBodyLimit::max(LARGEST_BODY).apply(&mut request);
    let body = Bytes::from_request(request, &()).await?;
    let known = keyed.or_else(|| api.signers.verify(sender, &headers, &body)).ok_or_else(unknown)?;
    let caller = known.to(Right::PostAlerts).map_err(Problem::for_a_sender)?;

    let body: Value = parse(&body)?;
    let (source, webhook) = match sender {
        Sender::Alertmanager => ("alertmanager", Webhook::of_alertmanager(&body)),
        Sender::Grafana => ("grafana", Webhook::of_alertmanager(&body)),
        Sender::Pagerduty => ("pagerduty", Webhook::of_pagerduty(&body)),
    };
    let webhook =
        webhook.map_err(|problem| Problem::bad(format!("the body is not {source}'s: {problem}")))?;
    let arrivals: Vec<_> = webhook.alerts.iter().map(|alert| route(alert, settings)).collect();
    if !arrivals.iter().all(|alert| caller.scope.covers(alert.service.as_deref())) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "this key may not post alerts for one of these services",
        ));
    }
    let services = arrivals.iter().filter(|alert| alert.investigate).map(|alert| alert.service.as_deref());
    let notes = services
        .filter(|name| name.and_then(|name| settings.service(name)).is_none())
        .map(locating::what_to_configure)
        .collect();

    let stored =
        api.service.store.receive(source, &caller.name, arrivals, !webhook.is_truncated, settings).await?;
    let receipt = stored.map_err(|refusal| Problem::from(refusal).for_a_sender())?;
    metrics::counter!("coroner_alerts_total", "sender" => source).increment(webhook.alerts.len() as u64);
    receipt.runs.iter().for_each(|run| api.service.wake(run));
    Ok(Json(Receipt { notes, ..receipt }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OfIncident {
    incident: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Alerts {
    alerts: Vec<KeptAlert>,
    /// The `before` of the next page.
    next: Option<String>,
}

/// List the alerts received, newest first.
#[utoipa::path(get, path = "/api/alerts", operation_id = "list_alerts", params(OfIncident, Page), responses((status = 200, description = "One page", body = Alerts)))]
pub async fn list(
    State(api): State<Arc<Api>>,
    known: Known,
    filter: Result<Query<OfIncident>, QueryRejection>,
    page: Result<Query<Page>, QueryRejection>,
) -> Answer<Json<Alerts>> {
    let (caller, page) = (known.to(Right::Read)?, page?);
    let alerts = api.service.store.alerts(filter?.incident.as_deref(), &caller.scope, &page).await?;
    Ok(Json(Alerts { next: page.next(&alerts, |alert| &alert.id), alerts }))
}
