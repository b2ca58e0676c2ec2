//! Prometheus and its compatibles: the alert's own expression, and the service's resources.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Fetch, Fetched,
    http::Client,
    labels::{self, Labels, Within},
    list,
};
use crate::{measure::Resource, time::SECOND};

const MOST_POINTS: i64 = 1000;
const MOST_SERIES: usize = 50;
/// Labels that say whose a series is.
const OWNERS: [&str; 7] = ["cluster", "namespace", "service", "app", "job", "deployment", "container"];
/// `$` stands for the selector. Each takes a container's metric where there is one, and else the process's.
const USUAL: [(&str, &str); 5] = [
    (
        "cpu_cores",
        r#"sum by (pod) (rate(container_cpu_usage_seconds_total{container!="",$}[2m])) or on (pod) rate(process_cpu_seconds_total{$}[2m])"#,
    ),
    (
        "memory_bytes",
        r#"sum by (pod) (container_memory_working_set_bytes{container!="",$}) or on (pod) process_resident_memory_bytes{$}"#,
    ),
    (
        "restarts",
        "sum by (pod) (increase(kube_pod_container_status_restarts_total{$}[5m])) or on (pod) changes(process_start_time_seconds{$}[5m])",
    ),
    (
        "cpu_throttled_share",
        "sum by (pod) (rate(container_cpu_cfs_throttled_periods_total{$}[2m])) / sum by (pod) (rate(container_cpu_cfs_periods_total{$}[2m]))",
    ),
    ("open_fds_share", "process_open_fds{$} / process_max_fds{$}"),
];
/// With its threshold, an expression has no points until it fires, and so no baseline.
static THRESHOLD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\s*(?:[<>]=?|[=!]=)\s*[-+]?[\d.]+(?:e[-+]?\d+)?\s*$").expect("a valid pattern")
});

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Prometheus {
    prometheus: String,
    /// The matchers, without braces, that pick the service's series.
    selector: Option<String>,
    /// Further expressions, by a name that says what each measures.
    #[serde(default)]
    queries: BTreeMap<String, String>,
    tenant: Option<String>,
}

impl Prometheus {
    pub fn fetch(&self, fetch: &Fetch) -> Result<Fetched, String> {
        let (client, labels) = (fetch.client(&self.prometheus)?, &fetch.wanted.labels);
        let selector = labels::fill(
            self.selector.as_deref().unwrap_or(r#"job="{{service}}""#),
            labels,
            Within::Matcher,
        )?;
        let selector = selector.trim().trim_start_matches('{').trim_end_matches('}');
        let mut queries: BTreeMap<String, String> =
            USUAL.map(|(name, query)| (name.into(), query.replace('$', selector))).into();
        for (name, query) in &self.queries {
            queries.insert(name.clone(), labels::fill(query, labels, Within::Matcher)?);
        }
        let mut alerting = None;
        if let Some(expression) = &fetch.wanted.expression {
            let rule = crate::services::tidy(labels.get("alertname").map_or("alert", String::as_str));
            let measures = Resource::named(&rule).is_none().then(|| Resource::named(expression)).flatten();
            let name = measures.map_or(rule.clone(), |resource| format!("{rule}_{resource:?}"));
            queries.insert(alerting.insert(name).clone(), THRESHOLD.replace(expression, "").into());
        }
        let (mut records, mut shortfalls) = (Vec::new(), Vec::new());
        for (name, query) in &queries {
            match self.range(&client, fetch, query) {
                Ok(reply) => {
                    let mut series: Vec<&Value> = list(&reply["data"]["result"]).iter().collect();
                    if alerting.as_ref() == Some(name) {
                        keep_own(&mut series, labels);
                    }
                    shortfalls.extend(
                        list(&reply["warnings"]).first().map(|warning| format!("{name} warned: {warning}")),
                    );
                    shortfalls.extend(
                        (series.len() > MOST_SERIES)
                            .then(|| format!("{name} has {} series; {MOST_SERIES} were read", series.len())),
                    );
                    records.extend(
                        series
                            .iter()
                            .take(MOST_SERIES)
                            .flat_map(|series| points(name, series, fetch.service())),
                    );
                }
                // A server that is down is so for every query.
                Err(error)
                    if records.is_empty()
                        && !error.contains("answered 400")
                        && !error.contains("answered 422") =>
                {
                    return Err(error);
                }
                Err(error) => shortfalls.push(format!("{name} was not read: {error}")),
            }
        }
        Ok(Fetched { spools: vec![fetch.records("metrics", records)?], shortfalls, ..Fetched::default() })
    }

    fn range(&self, client: &Client, fetch: &Fetch, query: &str) -> Result<Value, String> {
        let window = fetch.wanted.window;
        let step = (window.length() / SECOND / MOST_POINTS + 1).max(15);
        let [start, end, step] =
            [window.since / SECOND, window.until / SECOND, step].map(|seconds| seconds.to_string());
        let request = client.post(&["api", "v1", "query_range"]).form(&[
            ("query", query),
            ("start", &start),
            ("end", &end),
            ("step", &step),
        ]);
        client
            .json(self.tenant.iter().fold(request, |request, tenant| request.header("x-scope-orgid", tenant)))
    }
}

/// One rule often covers every service, and another's trouble at the same time says nothing of this one.
fn keep_own(series: &mut Vec<&Value>, alert: &Labels) {
    for (name, value) in OWNERS.iter().filter_map(|name| alert.get_key_value(*name)) {
        let agrees = |series: &&Value| series["metric"][name] == **value;
        if series.iter().any(agrees) {
            series.retain(agrees);
        }
    }
}

/// No traffic gives NaN, which is no reading.
fn points<'a>(name: &'a str, series: &'a Value, service: &'a str) -> impl Iterator<Item = Value> {
    let label = |name: &str| series["metric"][name].as_str();
    let (service, instance) = (label("service").unwrap_or(service), label("pod").or(label("instance")));
    list(&series["values"]).iter().filter_map(move |point| {
        let value = point[1].as_str()?.parse::<f64>().ok().filter(|value| value.is_finite())?;
        let time = crate::time::timestamp((point[0].as_f64()? * 1e6) as i64);
        Some(json!({"time": time, "metric": name, "value": value, "service": service, "instance": instance}))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_for_all_services_gives_only_the_alerting_ones_series() {
        let all = [("shop", "a"), ("shop", "b"), ("travel", "a")]
            .map(|(job, pod)| json!({"metric": {"job": job, "pod": pod}}));
        let alert = [("job", "shop"), ("pod", "a"), ("service", "the-shop")]
            .map(|(name, value)| (name.into(), value.into()));
        let mut kept: Vec<&Value> = all.iter().collect();
        keep_own(&mut kept, &alert.into());
        assert_eq!(kept, [&all[0], &all[1]]);
    }
}
