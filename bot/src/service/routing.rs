//! From an alert's labels to its service, its topic, and whether it starts a run.

use coroner_investigator::request::Alert;
use coroner_tools::{redact::excerpt, services::tidy};
use sha2::{Digest, Sha256};

use crate::{settings::Settings, store::Arrival};

/// These say that monitoring works or is broken, and nothing of a service.
const ABOUT_MONITORING: [&str; 5] =
    ["Watchdog", "DeadMansSwitch", "InfoInhibitor", "DatasourceNoData", "DatasourceError"];
const MOST_LABELS: usize = 64;

pub fn route(alert: &Alert, settings: &Settings) -> Arrival {
    let known = known_service(alert, settings);
    let service = known.map(tidy).or_else(|| alert.services().map(tidy).find(|name| !name.is_empty()));
    let group = known.and_then(|name| settings.services[name].group.as_ref());
    let name = excerpt(&alert.name, 200);
    let rule = settings.alerts.rules.iter().find(|rule| rule.labels.fit(&alert.labels));
    // A PagerDuty incident keeps its id while its title and urgency change.
    let identity = if alert.id.is_empty() { format!("{:?}", alert.labels) } else { alert.id.clone() };
    let labels =
        alert.labels.iter().take(MOST_LABELS).map(|(name, value)| excerpt(&format!("{name}={value}"), 300));
    Arrival {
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

/// The service whose `labels` fit most particularly, or else the one that the usual labels name.
fn known_service<'a>(alert: &Alert, settings: &'a Settings) -> Option<&'a str> {
    let matched = settings
        .services
        .iter()
        .filter(|(_, service)| service.labels.len() > 0 && service.labels.fit(&alert.labels));
    let by_labels =
        matched.rev().max_by_key(|(_, service)| service.labels.len()).map(|(name, _)| name.as_str());
    by_labels.or_else(|| alert.services().find_map(|name| settings.service(name)).map(|(name, _)| name))
}
