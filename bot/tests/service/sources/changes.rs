//! Where deploys, metrics and code come from.

use super::{
    forge::{Forge, TOKEN},
    *,
};

on_both!(a_pipeline_reports_deploys_and_flags);

const APP: &str = "logs = ['logs/checkout-service.log']";

#[test]
fn a_forge_tells_the_deploys_and_its_repository_is_mirrored() {
    for kind in ["github", "gitlab"] {
        let bot = Bot::prepare(Size::Embedded, "");
        let forge = Forge::start(&bot, kind);
        let (commit, refused) =
            (bot.planted_commit(), read_from(&bot, &format!("{APP}\n{}", forge.settings("an-expired-one"))));
        assert!(
            shortfall(&refused).contains("may have expired")
                && refused["verdict"].to_string().contains("cannot be fetched"),
            "{}",
            gist(&refused)
        );
        assert!(!refused.to_string().contains("an-expired-one"));

        let report = read_from(&bot, &format!("{APP}\n{}", forge.settings(TOKEN)));
        assert!(
            report["verdict"].to_string().contains("deployed at 14:02:00")
                && report["hypotheses"][0]["commit"] == commit,
            "{}",
            gist(&report)
        );
        let links: Vec<&str> = each(&report["links"])
            .map(|link| link["url"].as_str().unwrap().split_once("/checkout/").unwrap().1)
            .collect();
        assert_eq!(links, [&format!("commit/{commit}"), "pull/7"]);

        let filed = [0, 1].map(|_| bot.json(&["runs", "issues", "last"]).1["links"].clone());
        let opened = forge.opened.lock().unwrap().clone();
        assert!(
            opened.len() == each(&filed[0]).count() && opened.len() >= 2 && filed[0] == filed[1],
            "{filed:?}"
        );
        assert!(opened[0].1["title"].as_str().unwrap().starts_with("Fix the change"));

        let none =
            read_from(&bot, &format!("{APP}\n{}", forge.settings(TOKEN).replace("production", "staging")));
        assert!(
            shortfall(&none).is_empty()
                && none["postmortem"].as_str().unwrap().contains("log tells of a deploy")
        );
        let unsuffixed = read_from(&bot, &format!("{APP}\n{}", forge.settings(TOKEN).replace(".git'", "'")));
        assert!(!unsuffixed["verdict"].to_string().contains("cannot be fetched"), "{}", gist(&unsuffixed));
        std::fs::remove_dir_all(bot.path("served")).unwrap();
        let stale = read_from(&bot, &format!("{APP}\n{}", forge.settings(TOKEN)));
        assert!(
            stale["hypotheses"][0]["commit"] == commit
                && stale["verdict"].to_string().contains("an older copy"),
            "{}",
            gist(&stale)
        );
    }
}

#[test]
fn a_service_may_have_several_repositories_or_a_part_of_one() {
    let bot = Bot::prepare(Size::Embedded, "");
    bot.git(&["init", "-q", "../settings"]);
    bot.git(&["-C", "../settings", "commit", "-q", "--allow-empty", "-m", "Start"]);
    let first = |repos: &str| {
        read_from(&bot, &format!("logs = ['logs']\nrepos = [{repos}]"))["hypotheses"][0]["commit"]
            == bot.planted_commit()
    };
    assert!(first("{ path = 'settings' }, { path = 'repo', folders = ['app'] }"));
    assert!(!first("{ path = 'repo', folders = ['app/cart.py', 'app/catalog.py'] }"));
}

fn a_pipeline_reports_deploys_and_flags(size: Size) {
    let bot = Bot::start(size, "");
    std::fs::remove_file(bot.path("logs/deploys.log")).unwrap();
    for (revision, at) in
        [("v2.4.0", "2026-06-06T14:02:00Z"), ("registry/shop:v2.4.1", "2026-06-08T14:02:00Z")]
    {
        (0..2).for_each(|_| {
            drop(bot.post("/api/changes", json!({"service": SERVICE, "revision": revision, "at": at})))
        });
    }
    bot.post(
        "/api/changes",
        json!({"service": SERVICE, "flag": "new-banner", "value": true, "at": "2026-06-08T13:30:00Z"}),
    );
    assert_eq!(bot.call(KEY, "POST", "/api/changes", &json!({"service": "nobody", "revision": "v1"})).0, 400);
    let run = bot.post("/api/runs", json!({"service": SERVICE, "at": "2026-06-08T14:40Z"}));
    let report = &bot.reported(&path_of(&run["id"]))["report"];
    assert!(
        report["hypotheses"][0]["commit"] == bot.planted_commit()
            && report["postmortem"].as_str().unwrap().contains("`new-banner` was changed"),
        "{}",
        gist(report)
    );
    assert!(
        each(&report["sources"]).any(|source| source["name"] == "reported/changes" && source["events"] == 2),
        "{}",
        report["sources"]
    );
}

#[test]
fn a_package_upgrade_is_a_change() {
    let bot = Bot::prepare(Size::Embedded, "");
    let line = |second: i32| {
        let time = format!("2026-06-08T14:{:02}:{:02}Z", 20 + second / 60, second % 60);
        let error = format!(
            "ts={time} level=error msg=\"ssl handshake failed: unsafe legacy renegotiation disabled\"\n"
        );
        if second < 600 {
            format!("ts={time} method=GET path=/pay status=200 took=9ms\n")
        } else {
            format!("ts={time} method=GET path=/pay status=500 took=9ms\n{error}")
        }
    };
    std::fs::write(bot.path("app.log"), (0..1200).map(line).collect::<String>()).unwrap();
    let log = "2026-06-01 06:00:00 upgrade vim:amd64 1 2\n2026-06-08 14:29:55 upgrade libssl3:amd64 3.0.1 3.0.2\n2026-06-08 14:29:56 status installed libssl3:amd64 3.0.2\n";
    std::fs::write(bot.path("dpkg.log"), log).unwrap();
    let report = read_from(&bot, "logs = ['app.log']\nchanges = [{ dpkg = 'dpkg.log' }]");
    assert!(
        report["hypotheses"][0]["summary"].as_str().unwrap().contains("upgrade of `libssl3`"),
        "{}",
        report["hypotheses"]
    );
}

mod prometheus {
    use std::process::Command;

    use super::*;

    #[test]
    #[ignore = "needs Prometheus"]
    fn the_alerts_expression_and_the_services_resources_are_read() {
        let bot = Bot::prepare(Size::Embedded, "");
        // From 14:20 the CPU is saturated and latency follows. There is no traffic, and so no latency, at first.
        let series = |name: &str, value: &dyn Fn(i64) -> f64| -> String {
            (0..400)
                .map(|step| {
                    format!(
                        "{name}{{job=\"tiny\",instance=\"tiny-1\"}} {} {}\n",
                        value(step),
                        1_780_923_600 + step * 15
                    )
                })
                .collect()
        };
        let cpu = series("process_cpu_seconds_total", &|step| {
            step as f64 * 1.5 + (step - 320).max(0) as f64 * 13.0
        });
        let latency = series("p95_latency_seconds", &|step| {
            if step < 5 {
                f64::NAN
            } else {
                (if step < 320 { 0.05 } else { 0.9 }) + (step % 3) as f64 * 0.002
            }
        });
        std::fs::write(bot.path("metrics.txt"), cpu + &latency + "# EOF\n").unwrap();
        std::fs::write(bot.path("prometheus.yml"), "{}").unwrap();
        assert!(
            Command::new("promtool")
                .current_dir(bot.path(""))
                .args(["tsdb", "create-blocks-from", "openmetrics", "metrics.txt", "tsdb"])
                .output()
                .unwrap()
                .status
                .success()
        );
        let (address, mut command) = (free_address(), Command::new("prometheus"));
        command.current_dir(bot.path("")).args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            "--storage.tsdb.retention.time=100y",
            "--web.listen-address",
            &address,
        ]);
        let _server = Process::start(command, bot.path("prometheus.log"));
        eventually(|| {
            bot.client
                .get(format!("http://{address}/-/ready"))
                .send()
                .ok()
                .filter(|reply| reply.status().is_success())
        });

        let mut firing = alert("HighP95", json!({"service": "tiny"}), "14:25", None);
        firing["generatorURL"] =
            "http://elsewhere.invalid/graph?g0.expr=p95_latency_seconds+%3E+0.5&g0.tab=1".into();
        std::fs::write(bot.path("alert.json"), group(&[firing]).to_string()).unwrap();
        let settings = format!(
            "[services.tiny]\nlogs = ['tiny.log']\nmetrics = [{{ prometheus = 'http://{address}', queries = {{ wrong = 'sum(' }} }}]"
        );
        std::fs::write(bot.path("coroner.toml"), settings).unwrap();
        let report = bot.json(&["investigate", "--alert", bot.path("alert.json").to_str().unwrap()]).1;
        assert!(
            report["hypotheses"][0]["cause"] == "resource"
                && report["onset"].as_str().unwrap().starts_with("2026-06-08T14:20"),
            "{}",
            gist(&report)
        );
        assert!(
            report["verdict"].to_string().contains("HighP95")
                && shortfall(&report).contains("wrong was not read"),
            "{}",
            gist(&report)
        );
    }
}
