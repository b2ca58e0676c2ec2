//! Logs, metrics, changes and code from where they live.

mod changes;
pub mod forge;
mod host;
mod kubernetes;
mod paged;
mod setting_up;

use super::{chat::world::each, *};

/// One line of the demo's logs, as a shipper would send it.
#[derive(Clone)]
struct Shipped {
    nanos: i64,
    file: &'static str,
    line: String,
}

/// Oldest first. A shipper's clock here has only whole seconds, so that many lines tie.
fn shipped(bot: &Bot) -> Vec<Shipped> {
    let of_file = |file: &'static str| {
        let entry = |line: &str| {
            let time: jiff::Timestamp =
                line[line.find("2026-").unwrap()..=line.find('Z').unwrap()].parse().unwrap();
            Shipped { nanos: time.as_second() * 1_000_000_000, file, line: line.into() }
        };
        std::fs::read_to_string(bot.path("logs").join(file)).unwrap().lines().map(entry).collect::<Vec<_>>()
    };
    let mut all = [of_file("deploys.log"), of_file("checkout-service.log")].concat();
    all.sort_by_key(|entry| entry.nanos);
    all
}

/// Replaces the services with the demo's, read from these sources.
fn read_from(bot: &Bot, sources: &str) -> Value {
    std::fs::write(bot.path("coroner.toml"), format!("[services.{SERVICE}]\n{sources}")).unwrap();
    bot.json(&[
        "investigate", "slow", "--service", SERVICE, "--at", "2026-06-08T14:40Z", "--since",
        "2026-06-08T13:00Z",
    ])
    .1
}

/// What two readings of one incident must agree on.
fn gist(report: &Value) -> Value {
    let events: u64 = each(&report["sources"]).filter_map(|source| source["events"].as_u64()).sum();
    let lines: Vec<&Value> = each(&report["verdict"]).map(|line| &line["text"]).collect();
    json!([
        report["outcome"],
        report["onset"],
        report["hypotheses"][0]["commit"],
        events,
        lines,
        report["error"]
    ])
}

fn is_near_onset(report: &Value) -> bool {
    let time = |text: &str| text.parse::<jiff::Timestamp>().unwrap().as_second();
    (time(report["onset"].as_str().unwrap()) - time(ONSET)).abs() <= 5
}

/// Why the first source that is not whole is not.
fn shortfall(report: &Value) -> String {
    each(&report["sources"])
        .find(|source| source["complete"] == false)
        .map(|source| source["notes"].to_string())
        .unwrap_or_default()
}
