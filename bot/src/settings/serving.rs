//! The settings of `coroner serve` and `coroner worker`. docs/operation.md explains each.

use std::{net::SocketAddr, num::NonZeroU32};

use coroner_tools::services::tidy;
use serde::Deserialize;

use super::{Matchers, Seconds, Secret};
use crate::store::Scope;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    pub listen: SocketAddr,
    pub requests_per_second: NonZeroU32,
    pub alerts_per_second: NonZeroU32,
    pub retention: Option<Seconds>,
    /// Where people reach the page, for links to it.
    pub public_url: Option<String>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8080).into(),
            requests_per_second: const { NonZeroU32::new(2_000).unwrap() },
            alerts_per_second: const { NonZeroU32::new(20_000).unwrap() },
            retention: None,
            public_url: None,
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DatabaseSettings {
    pub url: Option<Secret>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AmqpSettings {
    pub url: Option<Secret>,
    pub queue: String,
}

impl Default for AmqpSettings {
    fn default() -> Self {
        // A queue cannot be declared again with other arguments, so a change to them needs a new name.
        Self { url: None, queue: "coroner.jobs.v1".into() }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueueSettings {
    pub slots: NonZeroU32,
    pub attempts: NonZeroU32,
    pub lease: Seconds,
    pub poll: Seconds,
    pub drain: Seconds,
    pub depth: u32,
    pub depth_per_user: u32,
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self {
            slots: const { NonZeroU32::new(8).unwrap() },
            attempts: const { NonZeroU32::new(3).unwrap() },
            lease: Seconds::of(30),
            poll: Seconds::of(1),
            drain: Seconds::of(25),
            depth: 10_000,
            depth_per_user: 1_000,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlertSettings {
    pub storm: Seconds,
    pub flap: Seconds,
    pub rules: Vec<Rule>,
    pub grafana_secret: Option<Secret>,
    pub grafana_timestamp_header: Option<String>,
    pub pagerduty_secret: Option<Secret>,
}

impl Default for AlertSettings {
    fn default() -> Self {
        Self {
            storm: Seconds::of(15 * 60),
            flap: Seconds::of(5 * 60),
            rules: Vec::new(),
            grafana_secret: None,
            grafana_timestamp_header: None,
            pagerduty_secret: None,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default)]
    pub labels: Matchers,
    pub investigate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Alerts,
    Viewer,
    Responder,
    Admin,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeySettings {
    pub secret: Secret,
    pub role: Role,
    #[serde(default)]
    pub services: Services,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookSettings {
    pub url: Secret,
    pub secret: Secret,
    #[serde(default)]
    pub services: Services,
}

/// All of them, unless some are listed.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Services(pub Scope);

impl TryFrom<Vec<String>> for Services {
    type Error = &'static str;

    fn try_from(names: Vec<String>) -> Result<Self, Self::Error> {
        if names.is_empty() {
            return Err("list at least one service, or leave `services` out to allow all");
        }
        Ok(Self(Scope(Some(names.iter().map(|name| tidy(name)).collect()))))
    }
}
