//! Posts each run's ending to the configured webhooks, signed, at least once.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use coroner_tools::time::{HOUR, MINUTE, SECOND};
use serde_json::Value;

use super::{Service, signature, telemetry::trouble};
use crate::{
    settings::Settings,
    store::{Delivery, Scope},
};

const PATIENCE: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// With pauses that double up to an hour, about a day.
const MOST_ATTEMPTS: i64 = 36;

pub struct Destination {
    name: String,
    url: reqwest::Url,
    secret: String,
    scope: Scope,
    client: reqwest::Client,
}

pub fn destinations(settings: &Settings) -> anyhow::Result<Vec<Destination>> {
    let each = settings.webhooks.iter().map(|(name, hook)| {
        let url = reqwest::Url::parse(&hook.url.read()?)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        Ok(Destination {
            name: format!("webhooks.{name}"),
            url: url.with_context(|| format!("webhooks.{name}.url must start with http:// or https://"))?,
            secret: hook.secret.read()?,
            scope: hook.services.0.clone(),
            // A redirect would take the report somewhere that the operator never named.
            client: reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .timeout(PATIENCE)
                .build()?,
        })
    });
    each.collect()
}

pub async fn announce(service: Arc<Service>, destinations: Vec<Destination>) {
    let scopes: Vec<_> = destinations.iter().map(|each| (each.name.clone(), each.scope.clone())).collect();
    if let Err(error) =
        service.store.forget_destinations_but(scopes.iter().map(|(name, _)| name.clone()).collect()).await
    {
        trouble("reading the outbox", &error);
    }
    for destination in destinations {
        let service = service.clone();
        tokio::spawn(async move {
            loop {
                let sent = destination
                    .send_next(&service)
                    .await
                    .inspect_err(|error| trouble("reading the outbox", error));
                if !sent.unwrap_or(false) && !service.pause(LOOK_EVERY).await {
                    return;
                }
            }
        });
    }
    while service.pause(LOOK_EVERY).await {
        if let Err(error) = service.store.deal_out(scopes.clone()).await {
            trouble("reading the outbox", &error);
        }
    }
}

impl Destination {
    /// Says whether there was anything to send.
    async fn send_next(&self, service: &Service) -> anyhow::Result<bool> {
        let Some(delivery) = service.store.next_delivery(&self.name, MINUTE).await? else { return Ok(false) };
        let posted = self.post(service, &delivery).await.context(self.name.clone());
        let (result, pause) = match posted.inspect_err(|error| trouble("posting a webhook", error)) {
            Ok(()) => ("delivered", None),
            Err(_) if delivery.attempts >= MOST_ATTEMPTS => ("given_up", None),
            Err(_) => ("failed", Some((SECOND << (delivery.attempts - 1)).min(HOUR))),
        };
        metrics::counter!("coroner_webhooks_total", "result" => result).increment(1);
        service.store.settle(delivery, pause).await.map(|()| true)
    }

    async fn post(&self, service: &Service, delivery: &Delivery) -> anyhow::Result<()> {
        let mut body: Value = serde_json::from_str(&delivery.body)?;
        body["id"] = format!("{}/{}", delivery.run, delivery.seq).into();
        body["run"]["report"] = serde_json::to_value(service.store.report(&delivery.run).await?)?;
        let (body, now) = (body.to_string(), jiff::Timestamp::now().as_second().to_string());
        let signature = signature::sign(&self.secret, &[now.as_bytes(), b":", body.as_bytes()]);
        let request = self.client.post(self.url.clone()).header("content-type", "application/json");
        let request = request
            .header("x-coroner-timestamp", now)
            .header("x-coroner-signature", format!("v1={signature}"));
        // The URL may itself be a secret.
        let status = request.body(body).send().await.map_err(reqwest::Error::without_url)?.status();
        ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }
}
