//! From an alert's labels to its service, its topic, and whether it starts a run.

use coroner_investigator::request::{Alert, Request};
use coroner_tools::{
    redact::{excerpt, redact},
    services::tidy,
};
use sha2::{Digest, Sha256};

use crate::{
    settings::{ChatSettings, Service, Settings},
    store::{Arrival, Venue},
};

/// These say that monitoring works or is broken, and nothing of a service.
const ABOUT_MONITORING: [&str; 5] =
    ["Watchdog", "DeadMansSwitch", "InfoInhibitor", "DatasourceNoData", "DatasourceError"];
const MOST_LABELS: usize = 64;

pub fn route(alert: &Alert, settings: &Settings) -> Arrival {
    let known = known_service(alert, settings);
    let group = known.as_ref().and_then(|(_, service)| service.group.as_ref());
    let service = known
        .as_ref()
        .map(|(name, _)| name.clone())
        .or_else(|| alert.services().map(tidy).find(|name| !name.is_empty()));
    let name = excerpt(&alert.name, 200);
    let rule = settings.alerts.rules.iter().find(|rule| rule.labels.fit(&alert.labels));
    // A PagerDuty incident keeps its id while its title and urgency change.
    let identity = if alert.id.is_empty() { format!("{:?}", alert.labels) } else { alert.id.clone() };
    let labels =
        alert.labels.iter().take(MOST_LABELS).map(|(name, value)| excerpt(&format!("{name}={value}"), 300));
    let venue = |(platform, chat): (_, &ChatSettings)| {
        Some(Venue {
            platform,
            channel: chat.channel_for(&alert.labels, service.as_deref())?.into(),
            ..Venue::default()
        })
    };
    Arrival {
        venues: settings.chats().filter_map(venue).collect(),
        particulars: Request {
            labels: alert
                .labels
                .iter()
                .take(MOST_LABELS)
                .map(|(name, value)| (excerpt(name, 100), kept_value(name, value)))
                .collect(),
            expression: alert.expression.as_deref().map(redact),
            runbook_url: alert.runbook_url.as_deref().map(|url| excerpt(url, 600)),
            ..Request::default()
        },
        fingerprint: hex::encode(&Sha256::digest(identity)[..16]),
        topic: match (group, &service) {
            (Some(group), _) => format!("group:{group}"),
            (None, Some(service)) => format!("service:{service}"),
            (None, None) => format!("alert:{name}"),
        },
        service,
        investigate: rule.map_or(!ABOUT_MONITORING.contains(&&*name), |rule| rule.investigate),
        name,
        description: excerpt(&alert.description, 2000),
        labels: labels.collect::<Vec<_>>().join("\n"),
        started: alert.at,
        ended: alert.is_resolved.then(|| alert.ended.unwrap_or(jiff::Timestamp::now().as_microsecond())),
    }
}

/// A label's name can be what shows its value to be a secret.
fn kept_value(name: &str, value: &str) -> String {
    excerpt(&format!("{name}={value}"), 400).strip_prefix(&format!("{name}=")).unwrap_or_default().into()
}

/// The service whose `labels` fit most particularly, or else the one that the usual labels name.
fn known_service<'a>(alert: &Alert, settings: &'a Settings) -> Option<(String, &'a Service)> {
    let matched = settings
        .named_services()
        .filter(|(_, service)| service.labels.len() > 0 && service.labels.fit(&alert.labels));
    matched
        .rev()
        .max_by_key(|(_, service)| service.labels.len())
        .or_else(|| alert.services().find_map(|name| settings.named_service(name)))
}
