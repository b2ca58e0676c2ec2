//! A real Prometheus rule, through a real Alertmanager.

use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use jiff::{SignedDuration, Timestamp};

use super::{receiver::Receiver, *};

/// Moves the demo's logs so that they end now. Returns what the service would log if it then recovered.
fn bring_up_to_date(bot: &Bot) -> String {
    let shift = Timestamp::now().duration_since(ONSET.parse().unwrap()) - SignedDuration::from_mins(15);
    let moved = |text: &str, shift: SignedDuration| -> String {
        let line = |line: &str| {
            let start = line.find("2026-06-").unwrap();
            let time = &line[start..=start + line[start..].find('Z').unwrap()];
            line.replace(time, &(time.parse::<Timestamp>().unwrap() + shift).to_string()) + "\n"
        };
        text.lines().map(line).collect()
    };
    let texts = ["logs/deploys.log", "logs/checkout-service.log"].map(|name| {
        let text = std::fs::read_to_string(bot.path(name)).unwrap();
        std::fs::write(bot.path(name), moved(&text, shift)).unwrap();
        text
    });
    let healthy: Vec<&str> = texts[1].lines().take(600).collect();
    moved(&texts[1], shift) + &moved(&healthy.join("\n"), shift + SignedDuration::from_mins(105))
}

#[test]
#[ignore = "needs Prometheus and Alertmanager"]
fn a_rule_fires_repeats_and_resolves() {
    let (bot, is_slow) = (Bot::start(Size::Embedded, ""), Arc::new(AtomicBool::new(true)));
    let (recovered, slow) = (bring_up_to_date(&bot), is_slow.clone());
    let exporter = Receiver::start(move |_, _| {
        (200, format!("p95_seconds {}\n", if slow.load(Relaxed) { 0.385 } else { 0.045 }))
    });
    let alertmanager = free_address();
    let files = [
        (
            "alertmanager.yml",
            json!({
                "route": {"receiver": "coroner", "group_wait": "0s", "group_interval": "1s", "repeat_interval": "1s"},
                "receivers": [{"name": "coroner", "webhook_configs": [{
                    "url": format!("{}/api/alerts/alertmanager", bot.url), "http_config": {"authorization": {"credentials": KEY}},
                }]}],
            }),
        ),
        (
            "rules.yml",
            json!({"groups": [{"name": "shop", "rules": [
                {"alert": "HighLatency", "expr": "p95_seconds > 0.2", "labels": {"service": SERVICE}},
            ]}]}),
        ),
        (
            "prometheus.yml",
            json!({
                "global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": ["rules.yml"],
                "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
                "scrape_configs": [{"job_name": "shop", "static_configs": [{"targets": [exporter.url.trim_start_matches("http://")]}]}],
            }),
        ),
    ];
    files.iter().for_each(|(name, content)| std::fs::write(bot.path(name), content.to_string()).unwrap());
    let start = |program: &str, arguments: String| {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(bot.path(""));
        Process::start(command, bot.path(&format!("{program}.log")))
    };
    let debians = "prometheus-alertmanager";
    let program =
        if Command::new(debians).arg("--version").output().is_ok() { debians } else { "alertmanager" };
    let _running = [
        start(program, format!("--config.file=alertmanager.yml --storage.path=am --cluster.listen-address= --web.listen-address={alertmanager}")),
        start("prometheus", "--config.file=prometheus.yml --storage.tsdb.path=tsdb --rules.alert.resend-delay=1s --web.listen-address=127.0.0.1:0".into()),
    ];

    let first = bot.reaches(&path_of(&eventually(|| bot.all("runs", "").pop())["id"]), "completed");
    assert_eq!(first["report"]["hypotheses"][0]["commit"], bot.planted_commit());
    let heard = || {
        bot.get("/metrics").as_str()?.lines().find_map(|line| {
            line.strip_prefix("coroner_alerts_total{sender=\"alertmanager\"} ")?.parse::<u32>().ok()
        })
    };
    eventually(|| heard().filter(|count| *count >= 3));
    assert_eq!(bot.all("runs", "").len(), 1);

    std::fs::write(bot.path("logs/checkout-service.log"), recovered).unwrap();
    is_slow.store(false, Relaxed);
    let last = bot.reported(&path_of(&eventually(|| bot.all("runs", "").into_iter().rev().nth(1))["id"]));
    assert_eq!(
        (&last["incident"], &last["report"]["hypotheses"][0]["commit"]),
        (&first["incident"], &json!(bot.planted_commit()))
    );
    let has_recovery = |run: &Value| run["report"]["postmortem"].as_str().unwrap().contains("Recovered");
    assert!(!has_recovery(&first) && has_recovery(&last), "{}", last["report"]["postmortem"]);
}
