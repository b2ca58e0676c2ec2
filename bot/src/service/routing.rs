//! From an alert's labels to its service, its topic, and whether it starts a run.

use coroner_investigator::request::Alert;
use coroner_tools::redact::excerpt;
use sha2::{Digest, Sha256};

use crate::{
    settings::{ChatSettings, Settings},
    store::{Arrival, Venue},
};

/// These say that monitoring works or is broken, and nothing of a service.
const ABOUT_MONITORING: [&str; 5] =
    ["Watchdog", "DeadMansSwitch", "InfoInhibitor", "DatasourceNoData", "DatasourceError"];

pub fn route(alert: &Alert, settings: &Settings) -> Arrival {
    let service = settings.service_of(alert);
    let group = service.as_deref().and_then(|name| settings.named_service(name)?.1.group.as_ref());
    let name = excerpt(&alert.name, 200);
    let rule = settings.alerts.rules.iter().find(|rule| rule.labels.fit(&alert.labels));
    // A PagerDuty incident keeps its id while its title and urgency change.
    let identity = if alert.id.is_empty() { format!("{:?}", alert.labels) } else { alert.id.clone() };
    let particulars = alert.particulars();
    let labels: Vec<String> =
        particulars.labels.iter().map(|(name, value)| excerpt(&format!("{name}={value}"), 300)).collect();
    let venue = |(platform, chat): (_, &ChatSettings)| {
        let channel = chat.channel_for(&alert.labels, service.as_deref())?;
        Some((Venue { platform, channel: channel.into(), ..Venue::default() }, chat.scope(channel)))
    };
    Arrival {
        venues: settings.chats().filter_map(venue).collect(),
        particulars,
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
        labels: labels.join("\n"),
        started: alert.at,
        ended: alert.is_resolved.then(|| alert.ended.unwrap_or(coroner_tools::time::now())),
    }
}
