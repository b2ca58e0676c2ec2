//! `[slack]` and `[discord]`. docs/chat.md explains each setting.

use std::collections::BTreeMap;

use coroner_tools::secret::Secret;
use serde::Deserialize;

use super::{Matchers, Services};
use crate::store::Scope;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChatSettings {
    #[serde(alias = "servers")]
    pub workspaces: Vec<Id>,
    pub channels: Vec<Id>,
    /// Users, and Slack's user groups or Discord's roles.
    pub responders: Vec<Id>,
    /// The channels that are limited to some services.
    services: BTreeMap<String, Services>,
    pub alerts: Vec<AlertRoute>,
    /// For typed times, where the platform does not tell the user's.
    pub zone: Option<String>,
    pub bot_token: Option<Secret>,
    pub api_url: Option<String>,
    /// Slack's, for Socket Mode.
    pub app_token: Option<Secret>,
    /// Slack's, for signed HTTP.
    pub signing_secret: Option<Secret>,
    /// Discord's, for signed HTTP.
    pub public_key: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AlertRoute {
    #[serde(default)]
    pub labels: Matchers,
    pub channel: Id,
}

/// Discord's are numbers, which people write with and without quotes.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "toml::Value")]
pub struct Id(pub String);

impl From<toml::Value> for Id {
    fn from(value: toml::Value) -> Self {
        Self(value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into()))
    }
}

pub fn lists(ids: &[Id], id: &str) -> bool {
    ids.iter().any(|listed| listed.0 == id)
}

impl ChatSettings {
    pub fn scope(&self, channel: &str) -> Scope {
        self.services.get(channel).map(|services| services.0.clone()).unwrap_or_default()
    }

    /// The channel of the first route that fits, and that may see the service.
    pub fn channel_for(&self, labels: &BTreeMap<String, String>, service: Option<&str>) -> Option<&str> {
        let fits =
            |route: &&AlertRoute| route.labels.fit(labels) && self.scope(&route.channel.0).covers(service);
        self.alerts.iter().find(fits).map(|route| &*route.channel.0)
    }

    pub(super) fn check(&self, platform: &str) -> Result<(), String> {
        let named = self.alerts.iter().map(|route| &route.channel.0).chain(self.services.keys());
        let is_id = |id: &str| {
            id.starts_with(|first: char| first.is_ascii_uppercase() || ('1'..='9').contains(&first))
                && id.chars().all(|letter| letter.is_ascii_alphanumeric())
        };
        let misnamed =
            self.workspaces.iter().chain(&self.channels).chain(&self.responders).find(|id| !is_id(&id.0));
        let problem = match (misnamed, named.into_iter().find(|channel| !lists(&self.channels, channel))) {
            _ if self.bot_token.is_none() => "needs a bot_token".into(),
            _ if self.workspaces.is_empty() || self.channels.is_empty() => {
                "serves only the `workspaces` (or `servers`) and `channels` that it lists; list some".into()
            }
            _ if platform == "slack" && self.app_token.is_none() && self.signing_secret.is_none() => {
                "needs an app_token for Socket Mode, or a signing_secret for HTTP".into()
            }
            _ if self.zone.as_deref().is_some_and(|zone| coroner_tools::time::parse_zone(zone).is_none()) => {
                "has an unknown zone; write one like Europe/Berlin".into()
            }
            (Some(id), _) => format!("lists {:?}, which is no id; use ids and not names", id.0),
            (_, Some(channel)) => format!("names the channel {channel}, which is not among its `channels`"),
            _ => return Ok(()),
        };
        Err(format!("[{platform}] {problem}"))
    }
}
