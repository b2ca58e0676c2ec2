//! Tells who is calling, by a key, a session or a signature.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, request::Parts},
};
use headers::{
    Authorization, HeaderMapExt,
    authorization::{Basic, Bearer},
};

use super::{
    Api,
    alerts::Sender,
    problem::{Answer, Problem},
};
use crate::{
    service::{
        keys::{Caller, Right},
        signature,
    },
    settings::{Role, Secret, Settings},
    store::Scope,
};

/// A caller with a valid key. What it may do is still to be asked.
pub struct Known(pub Arc<Caller>);

impl FromRequestParts<Arc<Api>> for Known {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Answer<Self> {
        let bearer = parts.headers.typed_get::<Authorization<Bearer>>();
        let caller = match bearer {
            Some(given) => api.keys.find(given.token()),
            // Another site can make a browser send the cookie, but not this header.
            None if parts.method.is_safe() || parts.headers.contains_key("x-coroner-page") => {
                super::session::caller(api, &parts.headers).await?
            }
            None => None,
        };
        caller.map(Self).ok_or_else(unknown)
    }
}

impl Known {
    /// Only alerts may come with Basic credentials: a browser would resend those to any path, for any site.
    pub fn sending_alerts(api: &Api, headers: &HeaderMap) -> Option<Self> {
        let bearer =
            headers.typed_get::<Authorization<Bearer>>().and_then(|given| api.keys.find(given.token()));
        bearer.or_else(|| api.keys.find(headers.typed_get::<Authorization<Basic>>()?.password())).map(Self)
    }

    pub fn to(&self, right: Right) -> Answer<&Caller> {
        if !self.0.has_allowance(right) {
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "this key is past its rate; slow down"));
        }
        if !self.0.may(right) {
            tracing::warn!(caller = self.0.name, "refused a call outside its role");
            return Err(Problem::new(StatusCode::FORBIDDEN, "this key's role does not allow that"));
        }
        Ok(&self.0)
    }
}

pub fn unknown() -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "send a valid key in the Authorization header, as a bearer token")
}

/// The senders that may sign their alerts instead of sending a key, each with its secret.
pub struct Signers {
    grafana: Option<(String, Arc<Caller>)>,
    grafana_timestamp: Option<String>,
    pagerduty: Option<(String, Arc<Caller>)>,
}

impl Signers {
    pub fn load(settings: &Settings) -> anyhow::Result<Self> {
        let signer = |name: &str, secret: &Option<Secret>| {
            let caller = Caller::new(format!("signature:{name}"), Role::Alerts, Scope::default(), settings);
            secret.as_ref().map(|secret| anyhow::Ok((secret.read()?, caller))).transpose()
        };
        Ok(Self {
            grafana: signer("grafana", &settings.alerts.grafana_secret)?,
            grafana_timestamp: settings.alerts.grafana_timestamp_header.clone(),
            pagerduty: signer("pagerduty", &settings.alerts.pagerduty_secret)?,
        })
    }

    pub fn expects(&self, sender: Sender) -> Option<&(String, Arc<Caller>)> {
        match sender {
            Sender::Alertmanager => None,
            Sender::Grafana => self.grafana.as_ref(),
            Sender::Pagerduty => self.pagerduty.as_ref(),
        }
    }

    pub fn verify(&self, sender: Sender, headers: &HeaderMap, body: &[u8]) -> Option<Known> {
        let (secret, caller) = self.expects(sender)?;
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let is_right = match (sender, &self.grafana_timestamp) {
            // Several appear while a secret is being rotated.
            (Sender::Pagerduty, _) => {
                let given = header("x-pagerduty-signature")?
                    .split(',')
                    .filter_map(|each| each.trim().strip_prefix("v1="));
                signature::verify(secret, &[body], given)
            }
            (_, None) => signature::verify(secret, &[body], header("x-grafana-alerting-signature")),
            (_, Some(name)) => {
                let time = header(name)?;
                signature::is_fresh(time)
                    && signature::verify(
                        secret,
                        &[time.as_bytes(), b":", body],
                        header("x-grafana-alerting-signature"),
                    )
            }
        };
        is_right.then(|| Known(caller.clone()))
    }
}
