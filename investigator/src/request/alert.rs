//! An alert as Alertmanager, Grafana or PagerDuty sends it, or as plain text.

use coroner_tools::time::Micros;
use serde_json::Value;

#[derive(Debug, Default, PartialEq)]
pub struct Alert {
    pub description: String,
    pub service: Option<String>,
    pub at: Option<Micros>,
}

impl Alert {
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
        let time = |alert: &Value| {
            let times =
                ["/startsAt", "/activeAt", "/event/data/created_at", "/event/occurred_at"].into_iter();
            times
                .filter_map(|path| alert.pointer(path)?.as_str()?.parse::<jiff::Timestamp>().ok())
                .find(|time| time.as_second() > 0)
                .map(|time| time.as_microsecond())
        };
        // A group may list resolved alerts beside firing ones. The first to fire is the incident's.
        let listed = body["alerts"].as_array().or(body.as_array()).into_iter().flatten();
        let alert = listed.min_by_key(|alert| (alert["status"] == "resolved", time(alert))).unwrap_or(&body);
        let texts = |paths: &[&str]| -> Vec<&str> {
            paths
                .iter()
                .filter_map(|path| alert.pointer(path)?.as_str())
                .filter(|text| !text.is_empty())
                .collect()
        };
        let description = texts(&[
            "/labels/alertname", "/annotations/summary", "/annotations/description", "/event/data/title",
        ])
        .join(": ");
        if description.is_empty() {
            return Err("it names no alert; save the webhook body of Alertmanager, Grafana or PagerDuty, or write a sentence".into());
        }
        let service =
            texts(&["/labels/service", "/labels/app", "/labels/job", "/event/data/service/summary"])
                .first()
                .map(|name| (*name).to_owned());
        Ok(Self { description, service, at: time(alert) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_firing_alert_of_a_group_counts() {
        let body = r#"{"alerts": [
            {"status": "resolved", "labels": {"alertname": "Old"}, "startsAt": "2026-06-08T10:00:00Z"},
            {"status": "firing", "labels": {"alertname": "Slow", "service": "cart"},
             "annotations": {"summary": "p95 above 1s"}, "startsAt": "1970-01-01T00:00:05Z"}]}"#;
        let alert = Alert {
            description: "Slow: p95 above 1s".into(),
            service: Some("cart".into()),
            at: Some(5_000_000),
        };
        assert_eq!(Alert::read(body), Ok(alert));
        assert!(Alert::read("{}").unwrap_err().contains("names no alert"));
    }
}
