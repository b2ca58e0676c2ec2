//! Alerts as Alertmanager, Grafana or PagerDuty sends them, or as plain text.

use std::collections::BTreeMap;

use coroner_tools::{
    redact::{excerpt, redact},
    time::Micros,
};
use serde_json::Value;

use super::Request;

const MOST_LABELS: usize = 64;
/// The labels that usually name a service, best first.
const SERVICE_LABELS: [&str; 5] = ["service", "service_name", "app", "application", "job"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alert {
    /// The rule that fired.
    pub name: String,
    pub description: String,
    pub labels: BTreeMap<String, String>,
    /// The sender's own id, where its labels do not tell it from others.
    pub id: String,
    pub at: Option<Micros>,
    pub is_resolved: bool,
    pub ended: Option<Micros>,
    /// The rule's PromQL.
    pub expression: Option<String>,
    pub runbook_url: Option<String>,
}

/// One post of an alerting system.
#[derive(Debug, Default, PartialEq)]
pub struct Webhook {
    pub alerts: Vec<Alert>,
    /// Some of the group was left out, so nothing in it proves a recovery.
    pub is_truncated: bool,
}

impl Webhook {
    /// Alertmanager's body, which Grafana shares.
    pub fn of_alertmanager(body: &Value) -> Result<Self, String> {
        let listed = body["alerts"]
            .as_array()
            .ok_or("it has no list of `alerts`; send the default body, not a template")?;
        Ok(Self {
            alerts: listed.iter().map(Alert::labelled).collect::<Result<_, _>>()?,
            is_truncated: body["truncatedAlerts"].as_u64() > Some(0),
        })
    }

    /// Events that neither start nor end an incident hold no alert.
    pub fn of_pagerduty(body: &Value) -> Result<Self, String> {
        let kind = body["event"]["event_type"]
            .as_str()
            .ok_or("it has no `event`; subscribe with version 3 webhooks")?;
        let is_alert = matches!(kind, "incident.triggered" | "incident.reopened" | "incident.resolved");
        Ok(Self {
            alerts: is_alert.then(|| Alert::paged(&body["event"])).into_iter().collect(),
            is_truncated: false,
        })
    }
}

impl Alert {
    /// The one alert that a saved body or a sentence is about.
    pub fn read(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if !text.starts_with('{')
            && !text.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'))
        {
            return if text.is_empty() {
                Err("it is empty".into())
            } else {
                Ok(Self { description: text.into(), ..Self::default() })
            };
        }
        let body: Value =
            serde_json::from_str(text).map_err(|error| format!("it is not valid JSON: {error}"))?;
        let listed =
            body["alerts"].as_array().or(body.as_array()).map_or(std::slice::from_ref(&body), |list| list);
        let alerts =
            listed.iter().filter_map(|alert| Self::labelled(alert).ok()).chain([Self::paged(&body["event"])]);
        // A group may list resolved alerts beside firing ones. The first to fire is the incident's.
        alerts.filter(|alert| !alert.description.is_empty()).min_by_key(|alert| (alert.is_resolved, alert.at)).ok_or(
            "it names no alert; save the webhook body of Alertmanager, Grafana or PagerDuty, or write a sentence".into(),
        )
    }

    /// What its labels call the service, best first.
    pub fn services(&self) -> impl Iterator<Item = &str> {
        SERVICE_LABELS.iter().filter_map(|label| self.labels.get(*label)).map(String::as_str)
    }

    /// Its labels, expression and runbook, redacted.
    pub fn particulars(&self) -> Request {
        // A label's name can be what shows its value to be a secret.
        let kept = |(name, value): (&String, &String)| {
            let pair = excerpt(&format!("{name}={value}"), 400);
            (excerpt(name, 100), pair.strip_prefix(&format!("{name}=")).unwrap_or_default().into())
        };
        Request {
            labels: self.labels.iter().take(MOST_LABELS).map(kept).collect(),
            expression: self.expression.as_deref().map(redact),
            runbook_url: self.runbook_url.as_deref().map(|url| excerpt(url, 600)),
            ..Request::default()
        }
    }

    fn labelled(alert: &Value) -> Result<Self, String> {
        let labels = alert["labels"]
            .as_object()
            .ok_or("an alert has no `labels`; send the default body, not a template")?;
        let parts = ["/labels/alertname", "/annotations/summary", "/annotations/description"];
        Ok(Self {
            name: text(alert, parts[0]).unwrap_or_default(),
            description: parts.iter().filter_map(|path| text(alert, path)).collect::<Vec<_>>().join(": "),
            labels: labels
                .iter()
                .filter_map(|(name, value)| Some((name.clone(), text(value, "")?)))
                .collect(),
            id: String::new(),
            at: time(&alert["startsAt"]).or(time(&alert["activeAt"])),
            is_resolved: alert["status"] == "resolved",
            ended: time(&alert["endsAt"]).filter(|_| alert["status"] == "resolved"),
            expression: text(alert, "/generatorURL").and_then(|url| {
                url::Url::parse(&url)
                    .ok()?
                    .query_pairs()
                    .find(|(name, value)| name == "g0.expr" && value.len() <= 4000)
                    .map(|(_, value)| value.into())
            }),
            runbook_url: text(alert, "/annotations/runbook_url"),
        })
    }

    fn paged(event: &Value) -> Self {
        let (data, occurred) = (&event["data"], time(&event["occurred_at"]));
        let is_resolved = event["event_type"] == "incident.resolved";
        let labels = [
            ("alertname", "/title"),
            ("service", "/service/summary"),
            ("urgency", "/urgency"),
            ("priority", "/priority/summary"),
        ];
        let title = text(data, "/title").unwrap_or_default();
        Self {
            name: title.clone(),
            description: title,
            labels: labels
                .iter()
                .filter_map(|(name, path)| Some(((*name).into(), text(data, path)?)))
                .collect(),
            id: text(data, "/id").unwrap_or_default(),
            at: time(&data["created_at"]).filter(|_| event["event_type"] != "incident.reopened").or(occurred),
            is_resolved,
            ended: occurred.filter(|_| is_resolved),
            ..Self::default()
        }
    }
}

fn text(value: &Value, path: &str) -> Option<String> {
    value.pointer(path)?.as_str().filter(|text| !text.is_empty()).map(String::from)
}

/// Alertmanager writes the year 1 for "never".
fn time(value: &Value) -> Option<Micros> {
    Some(value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_microsecond()).filter(|time| *time > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_firing_alert_of_a_group_counts() {
        let body = r#"{"alerts": [
            {"status": "resolved", "labels": {"alertname": "Old"}, "startsAt": "2026-06-08T10:00:00Z"},
            {"status": "firing", "labels": {"alertname": "Slow", "service": "cart"}, "endsAt": "0001-01-01T00:00:00Z",
             "annotations": {"summary": "p95 above 1s"}, "startsAt": "1970-01-01T00:00:05Z"}]}"#;
        let alert = Alert::read(body).unwrap();
        assert_eq!(
            (&*alert.description, alert.at, alert.ended),
            ("Slow: p95 above 1s", Some(5_000_000), None)
        );
        assert_eq!(alert.services().next(), Some("cart"));
        assert!(Alert::read("{}").unwrap_err().contains("names no alert"));
    }
}
