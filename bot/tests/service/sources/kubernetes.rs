//! Kubernetes, against a fake API server.

use super::*;
use crate::receiver::{Receiver, ok, status};

const PODS: [&str; 2] = ["checkout-service-7d4f5b99fd-ktwc6", "checkout-service-7d4f5b99fd-x2vqz"];
/// When the first pod's container was killed.
const KILLED: i64 = 1_780_929_600_000_000_000;

fn cluster(entries: Vec<Shipped>) -> Receiver {
    Receiver::serve(move |post, before| {
        let path = post.path.split_once("/namespaces/shop/").map_or("", |(_, path)| path);
        let started = json!({"running": {"startedAt": "2026-06-08T13:00:00Z"}});
        let pod = |name: &str, last: Value| json!({"metadata": {"name": name}, "status": {"containerStatuses": [{"name": "app", "state": started, "lastState": last}]}});
        let set = |tag: &str, time: &str| json!({"metadata": {"name": "checkout-service-7d4f5b99fd", "creationTimestamp": time}, "spec": {"template": {"spec": {"containers": [{"image": format!("registry:5000/shop/checkout:{tag}")}]}}}});
        match path {
            _ if post.header("authorization") != "Bearer the-cluster-token" => status(401, "Unauthorized"),
            "pods" if before == 0 => status(429, ([("retry-after", "0")], "Too many requests")),
            "pods" if post.query["labelSelector"] != "app=checkout-service" => ok(json!({"items": []})),
            "pods" if post.query["continue"].is_empty() => {
                let killed = json!({"terminated": {"reason": "OOMKilled", "startedAt": "2026-06-08T13:00:00Z", "finishedAt": "2026-06-08T14:40:00Z"}});
                ok(json!({"metadata": {"continue": "more"}, "items": [pod(PODS[0], killed)]}))
            }
            "pods" => ok(json!({"items": [pod(PODS[1], json!({}))]})),
            "replicasets" => ok(
                json!({"items": [set("v2.4.1", "2026-06-08T14:02:00Z"), set("v2.4.0", "2026-06-06T14:02:00Z")]}),
            ),
            "events" => {
                let event = |name: &str| json!({"involvedObject": {"name": name}, "reason": "Unhealthy", "message": "Readiness probe failed", "firstTimestamp": "2026-06-08T14:40:05Z"});
                ok(json!({"items": [event(PODS[0]), event("another-pod")]}))
            }
            _ => {
                let (place, is_previous) = (
                    PODS.iter().position(|pod| path == format!("pods/{pod}/log")).unwrap(),
                    post.query["previous"] == "true",
                );
                if is_previous && place == 1 || post.query["timestamps"] != "true" {
                    return status(400, "previous terminated container not found");
                }
                let since =
                    post.query["sinceTime"].parse::<jiff::Timestamp>().unwrap().as_nanosecond() as i64;
                let own = entries.iter().filter(|entry| entry.file != "deploys.log").skip(place).step_by(2);
                let own = own.filter(|entry| {
                    entry.nanos >= since && is_previous == (place == 0 && entry.nanos < KILLED)
                });
                status(
                    200,
                    own.map(|entry| {
                        format!(
                            "{:.9} {}\n",
                            jiff::Timestamp::from_nanosecond(entry.nanos.into()).unwrap(),
                            entry.line
                        )
                    })
                    .collect::<String>(),
                )
            }
        }
    })
}

#[test]
fn pods_give_their_logs_their_crashes_and_their_rollouts() {
    let bot = Bot::prepare(Size::Embedded, "");
    let (entries, server) = (shipped(&bot).len() as u64, cluster(shipped(&bot)));
    let source = format!(
        "{{ kubernetes = '{}', namespace = '{{{{namespace|shop}}}}', selector = 'app={{{{service}}}}', token = 'the-cluster-token' }}",
        server.url
    );
    let report = read_from(&bot, &format!("repo = 'repo'\nlogs = [{source}]"));
    let events = |part: &str| {
        each(&report["sources"])
            .filter(|source| source["name"].as_str().unwrap().contains(part))
            .map(|source| source["events"].as_u64().unwrap())
            .sum::<u64>()
    };
    assert_eq!(
        (events("stdout"), events("/events"), shortfall(&report)),
        (entries - 2, 2, String::new()),
        "{}",
        report["sources"]
    );
    assert!(
        report["hypotheses"][0]["commit"] == bot.planted_commit()
            && report["verdict"].to_string().contains("Roll back to v2.4.0"),
        "{}",
        gist(&report)
    );

    let cut =
        read_from(&bot, &format!("repo = 'repo'\nlogs = [{}]", source.replace(" }", ", max_mib = 1.5 }")));
    assert!(shortfall(&cut).contains("budget") && is_near_onset(&cut), "{}", gist(&cut));
    for (wrong, says) in [
        (source.replace("the-cluster", "an-expired"), "may have expired"),
        (source.replace("app=", "role="), "no pod in shop matches"),
    ] {
        assert!(shortfall(&read_from(&bot, &format!("logs = ['logs', {wrong}]"))).contains(says), "{says}");
    }
}
