//! Probes and metrics. They need no key, and so name no service, user or run.

use std::sync::Arc;

use axum::{extract::State, http::StatusCode};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::problem::{Answer, Problem};
use crate::service::Service;

pub fn routes(service: &Arc<Service>) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(health))
        .routes(routes!(readiness))
        .routes(routes!(scrape))
        .with_state(service.clone())
}

/// Whether the process is up.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "It is")))]
async fn health() -> &'static str {
    "ok\n"
}

/// Whether an alert would be stored and investigated.
#[utoipa::path(get, path = "/readyz", security(()),
    responses((status = 200, description = "It would"), (status = 503, description = "There is no database, or no live worker")))]
async fn readiness(State(service): State<Arc<Service>>) -> Answer<&'static str> {
    match service.store.load().await?.workers {
        0 => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "no worker is alive; start `coroner worker`")),
        _ => Ok("ready\n"),
    }
}

/// Prometheus metrics.
#[utoipa::path(get, path = "/metrics", security(()), responses((status = 200, description = "The text format", body = String)))]
async fn scrape(State(service): State<Arc<Service>>) -> String {
    let load = service.store.load().await;
    metrics::gauge!("coroner_database_up").set(u8::from(load.is_ok()));
    if let Ok(load) = load {
        metrics::gauge!("coroner_workers").set(load.workers as f64);
        metrics::gauge!("coroner_jobs", "state" => "running").set(load.running as f64);
        metrics::gauge!("coroner_jobs", "state" => "queued").set((load.jobs - load.running) as f64);
        metrics::gauge!("coroner_webhooks_waiting").set(load.undelivered as f64);
    }
    service.telemetry.metrics.render()
}
