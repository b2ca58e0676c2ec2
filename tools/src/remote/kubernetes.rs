//! Kubernetes: the logs of a service's pods and of their crashed containers, its rollouts, OOM kills and warnings.

use std::io::{BufRead, BufReader, Read};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Change, Fetch, Fetched, cut_short, disk,
    http::{Access, Client, Failure},
    labels::{self, Within},
    list, time_of,
};
use crate::{
    input::Spool,
    secret::Secret,
    time::{MINUTE, Micros, SECOND, Window, timestamp},
};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const MOST_CONTAINERS: usize = 100;
const AT_ONCE: usize = 8;
/// A log that starts late after this much was rotated, and not merely quiet.
const ROTATED_AFTER: u64 = 256 << 10;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Kubernetes {
    /// The API server's address, or `in-cluster`.
    kubernetes: String,
    namespace: String,
    selector: String,
    /// Every container, unless one is named.
    container: Option<String>,
}

struct Cluster<'a> {
    client: Client,
    namespace: String,
    fetch: &'a Fetch<'a>,
}

/// One log that a pod has.
struct Log<'a> {
    pod: &'a str,
    container: &'a str,
    previous: bool,
    started: Option<Micros>,
}

impl Kubernetes {
    pub fn fetch(&self, fetch: &Fetch) -> Result<Fetched, String> {
        let fill = |template: &str| labels::fill(template, &fetch.wanted.labels, Within::Word);
        let cluster = Cluster { client: self.client(fetch)?, namespace: fill(&self.namespace)?, fetch };
        let (selector, only) = (fill(&self.selector)?, self.container.as_deref().map(fill).transpose()?);
        let pods = cluster.list(&["api", "v1"], "pods", ("labelSelector", &selector))?;
        if pods.is_empty() {
            return Err(format!(
                "no pod in {} matches {selector}; check `namespace` and `selector`",
                cluster.namespace
            ));
        }
        let mut fetched = cluster.logs(&pods, only.as_deref());
        let sets = cluster.list(&["apis", "apps", "v1"], "replicasets", ("labelSelector", &selector));
        let events = cluster.list(&["api", "v1"], "events", ("fieldSelector", "type=Warning"));
        let mut or_none = |what: &str, listed: Result<Vec<Value>, String>| {
            listed
                .map_err(|error| fetched.shortfalls.push(format!("its {what} were not read: {error}")))
                .unwrap_or_default()
        };
        let (sets, events) = (or_none("rollouts", sets), or_none("events", events));
        let changes =
            Fetched::of_changes(fetch.name, fetch.service(), rollouts(&sets, &pods, only.as_deref()))?;
        fetched.spools.extend(
            changes.spools.into_iter().chain([fetch.records("events", mishaps(&pods, &sets, &events))?]),
        );
        Ok(fetched)
    }

    fn client(&self, fetch: &Fetch) -> Result<Client, String> {
        if self.kubernetes != "in-cluster" {
            return fetch.client(&self.kubernetes);
        }
        let (token, ca_file) =
            (Secret::File { file: format!("{ACCOUNT}/token").into() }, format!("{ACCOUNT}/ca.crt").into());
        let access = Access { token: Some(token), ca_file: Some(ca_file), ..Access::default() };
        Client::new("https://kubernetes.default.svc", &access, fetch.deadline)
    }
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// With those that run first, such as a migration, and sidecars.
fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["containerStatuses", "initContainerStatuses"].into_iter().flat_map(|kind| list(&pod["status"][kind]))
}

impl Cluster<'_> {
    fn list(&self, group: &[&str], kind: &str, filter: (&str, &str)) -> Result<Vec<Value>, String> {
        let (mut items, mut next) = (Vec::new(), String::new());
        loop {
            let request = self.client.get(&[group, &["namespaces", &self.namespace, kind]].concat());
            let page = self.client.json(request.query(&[filter, ("limit", "500"), ("continue", &next)]))?;
            items.extend_from_slice(list(&page["items"]));
            next = page["metadata"]["continue"].as_str().unwrap_or_default().into();
            if next.is_empty() {
                return Ok(items);
            }
        }
    }

    fn logs(&self, pods: &[Value], only: Option<&str>) -> Fetched {
        let mut logs = Vec::new();
        for (pod, status) in
            pods.iter().flat_map(|pod| containers(pod).map(move |status| (name(pod), status)))
        {
            let container = status["name"].as_str().unwrap_or_default();
            let [state, last] = [&status["state"], &status["lastState"]["terminated"]];
            let current = state.get("running").or(state.get("terminated"));
            // A container that waits to be restarted has only its last instance's log.
            let instances = [(false, current), (true, last.is_object().then_some(last))];
            let wanted = instances.into_iter().filter(|_| only.is_none_or(|only| only == container));
            logs.extend(wanted.filter_map(|(previous, state)| {
                Some(Log { pod, container, previous, started: time_of(&state?["startedAt"]) })
            }));
        }
        let (mut fetched, mut whole) = (Fetched::default(), self.fetch.wanted.window);
        if logs.len() > MOST_CONTAINERS {
            fetched
                .shortfalls
                .push(format!("{MOST_CONTAINERS} of its {} container logs were read", logs.len()));
            logs.truncate(MOST_CONTAINERS);
        }
        let (share, mut reason) = (self.fetch.budget / logs.len().max(1) as u64, None);
        for batch in logs.chunks(AT_ONCE) {
            let read = std::thread::scope(|scope| {
                let reading: Vec<_> =
                    batch.iter().map(|log| scope.spawn(move || self.log(log, share))).collect();
                reading
                    .into_iter()
                    .map(|thread| thread.join().expect("a fetch never panics"))
                    .collect::<Vec<_>>()
            });
            for (log, read) in batch.iter().zip(read) {
                match read {
                    Ok((spool, held, why)) => {
                        whole = whole.within(held);
                        reason = reason.or(why);
                        fetched.spools.push(spool);
                    }
                    Err(error) => {
                        fetched.shortfalls.push(format!("the log of {} was not read: {error}", log.pod))
                    }
                }
            }
        }
        fetched.shortfalls.truncate(3);
        fetched.whole = reason.as_ref().map(|_| whole);
        fetched.shortfalls.extend(reason.map(|reason| cut_short(&reason, whole)));
        fetched
    }

    /// The API has no end time and no paging. A log that is over its share is asked for again, from nearer the pivot.
    fn log(&self, log: &Log, share: u64) -> Result<(Spool, Window, Option<String>), String> {
        let (asked, pivot) = (self.fetch.wanted.window, self.fetch.wanted.pivot);
        let (mut spool, mut read) = self.read(log, asked, share)?;
        let (mut held, mut reason) = (asked, None);
        if let Some((seen, true)) = read {
            held.since = asked.since.max(pivot - seen.length() * 2 / 3);
            if held.since > seen.since {
                (spool, read) = self.read(log, held, share)?;
            }
            held.until = read.filter(|(_, is_cut)| *is_cut).map_or(asked.until, |(seen, _)| seen.until);
            reason = Some(self.fetch.over_budget());
        } else if let Some((seen, _)) = read
            && seen.since > asked.since.max(log.started.unwrap_or(Micros::MAX / 2)) + 5 * MINUTE
            && spool.size() > ROTATED_AFTER
        {
            (held.since, reason) =
                (seen.since, Some(format!("Kubernetes no longer serves the older log of {}", log.pod)));
        }
        Ok((spool, held, reason))
    }

    /// With the stretch that its lines cover, and whether it was cut off.
    fn read(&self, log: &Log, window: Window, share: u64) -> Result<(Spool, Option<(Window, bool)>), String> {
        let request =
            self.client.get(&["api", "v1", "namespaces", &self.namespace, "pods", log.pod, "log"]).query(&[
                ("container", log.container),
                ("timestamps", "true"),
                ("previous", &log.previous.to_string()),
                ("sinceTime", &timestamp(window.since - window.since.rem_euclid(SECOND)).to_string()),
            ]);
        let mut lines = BufReader::with_capacity(256 << 10, self.client.send(request)?.take(share));
        let path =
            format!("{}/{}/{}", self.fetch.name, log.pod, if log.previous { "stdout.1" } else { "stdout" });
        let path =
            if crate::services::is_proxy(log.container) { format!("{path}-{}", log.container) } else { path };
        let (mut spool, mut seen) = (Spool::with_room(path, 0).map_err(disk)?, None::<Window>);
        let time = |line: &[u8]| {
            Some(
                std::str::from_utf8(line.split(|byte| *byte == b' ').next()?)
                    .ok()?
                    .parse::<jiff::Timestamp>()
                    .ok()?
                    .as_microsecond(),
            )
        };
        let mut block = Vec::new();
        while seen.is_none_or(|seen| seen.until < window.until) {
            block.clear();
            lines
                .by_ref()
                .take(256 << 10)
                .read_to_end(&mut block)
                .and_then(|_| lines.read_until(b'\n', &mut block))
                .map_err(Failure::unanswered)?;
            let is_cut = lines.get_ref().limit() == 0 && lines.buffer().is_empty();
            if is_cut {
                block.truncate(memchr::memrchr(b'\n', &block).map_or(0, |end| end + 1));
            }
            spool.append(&block).map_err(disk)?;
            let last = block.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().and_then(time);
            seen = seen
                .map(|seen| seen.since)
                .or(time(&block))
                .zip(last)
                .map(|(since, until)| Window::new(since, until))
                .or(seen);
            if is_cut || block.is_empty() {
                return Ok((spool, seen.map(|seen| (seen, is_cut && seen.until < window.until))));
            }
        }
        Ok((spool, seen.map(|seen| (seen, false))))
    }
}

/// Each replica set is a rollout of its image's tag. A rollback reuses an old set, so its pods tell the time.
fn rollouts(sets: &[Value], pods: &[Value], only: Option<&str>) -> Vec<(Micros, Change)> {
    let created = |object: &Value| time_of(&object["metadata"]["creationTimestamp"]);
    let mut changes = Vec::new();
    for set in sets {
        let containers = list(&set["spec"]["template"]["spec"]["containers"]);
        let container = containers.iter().find(|container| only.is_none_or(|only| container["name"] == only));
        let image = container.and_then(|container| container["image"].as_str()?.rsplit('/').next());
        // A tag, or else the start of a digest.
        let Some(tag) = image.and_then(|image| match image.split_once("@sha256:") {
            Some((named, digest)) => named.split_once(':').map(|(_, tag)| tag).or(digest.get(..12)),
            None => image.split_once(':').map(|(_, tag)| tag),
        }) else {
            continue;
        };
        let was_reused =
            set["metadata"]["annotations"]["deployment.kubernetes.io/revision-history"].is_string();
        let own = pods.iter().filter(|pod| pod["metadata"]["ownerReferences"][0]["name"] == name(set));
        let times = created(set).into_iter().chain(own.filter_map(created).min().filter(|_| was_reused));
        changes.extend(times.map(|time| (time, Change::Rollout { revision: tag.into() })));
    }
    changes
}

/// What happened to the pods that their own logs cannot tell.
fn mishaps(pods: &[Value], sets: &[Value], events: &[Value]) -> Vec<Value> {
    let record = |time: Option<Micros>, level: &str, text: String| {
        Some(json!({"time": timestamp(time?), "level": level, "service": "kubelet", "msg": text}))
    };
    let ends = pods.iter().flat_map(containers).flat_map(|status| {
        [&status["lastState"]["terminated"], &status["state"]["terminated"]].map(|end| (status, end))
    });
    let kills = ends.filter(|(_, end)| end["reason"] == "OOMKilled").filter_map(|(status, end)| {
        record(
            time_of(&end["finishedAt"]),
            "error",
            format!("container {} was OOMKilled: out of memory", status["name"].as_str()?),
        )
    });
    let is_ours = |event: &&Value| {
        let about = event["involvedObject"]["name"].as_str().unwrap_or_default();
        pods.iter().any(|pod| name(pod) == about) || sets.iter().any(|set| about.starts_with(name(set)))
    };
    let warnings = events.iter().filter(is_ours).flat_map(|event| {
        // One that recurs is a single event, with its first and last times.
        let first = time_of(&event["firstTimestamp"]).or(time_of(&event["eventTime"]));
        let last = time_of(&event["lastTimestamp"]).filter(|last| Some(*last) != first);
        [first, last].into_iter().filter_map(move |time| {
            record(time, "warn", format!("{}: {}", event["reason"].as_str()?, event["message"].as_str()?))
        })
    });
    kills.chain(warnings).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollout_is_named_by_its_tag_or_else_its_digest() {
        let digest = "0123456789abcdef".repeat(4);
        for (image, name) in [
            ("registry:5000/shop:v2".to_owned(), "v2"),
            (format!("shop:v2@sha256:{digest}"), "v2"),
            (format!("registry:5000/shop@sha256:{digest}"), "0123456789ab"),
        ] {
            let set = json!({"metadata": {"creationTimestamp": "2026-06-08T14:02:00Z"}, "spec": {"template": {"spec": {"containers": [{"image": image}]}}}});
            assert!(
                matches!(&rollouts(&[set], &[], None)[..], [(_, Change::Rollout { revision })] if revision == name),
                "{image}"
            );
        }
    }

    #[test]
    fn init_containers_and_recurring_warnings_count() {
        let killed = json!({"terminated": {"reason": "OOMKilled", "finishedAt": "2026-06-08T14:00:00Z"}});
        let pod = json!({"metadata": {"name": "shop-1"}, "status": {"initContainerStatuses": [{"name": "migrate", "state": killed}]}});
        let event = json!({"involvedObject": {"name": "shop-1"}, "reason": "BackOff", "message": "restarting",
            "firstTimestamp": "2026-06-01T10:00:00Z", "lastTimestamp": "2026-06-08T14:05:00Z"});
        let times: Vec<Value> =
            mishaps(&[pod], &[], &[event]).iter().map(|record| record["time"].clone()).collect();
        assert_eq!(times, ["2026-06-08T14:00:00Z", "2026-06-01T10:00:00Z", "2026-06-08T14:05:00Z"]);
    }
}
