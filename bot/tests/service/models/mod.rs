//! Agents with a model, over real HTTP against scripted providers.

mod door;
mod honesty;
pub mod provider;
mod research;

use provider::{Asked, Provider, Say, say};

use super::*;

const PROTOCOLS: [&str; 2] = ["openai", "anthropic"];

fn investigate(bot: &Bot, service: &str) -> Value {
    bot.json(&["investigate", "it is slow and failing", "--service", service]).1
}

fn has_reading(report: &Value) -> bool {
    report["postmortem"].as_str().unwrap().contains("The model's reading")
}

/// A service `labels` whose failing requests all name a template that one of four commits brought in. Nothing that is
/// measured without a model ties the two. Returns the commits, the culprit first.
fn write_puzzle(bot: &Bot) -> Vec<String> {
    std::fs::create_dir_all(bot.path("puzzle/logs")).unwrap();
    let git = |arguments: &[&str]| bot.git(&[&["-C", "../puzzle"], arguments].concat());
    git(&["init", "-q"]);
    let commit = |(file, text): (&str, &str)| {
        std::fs::write(bot.path("puzzle").join(file), text).unwrap();
        git(&["add", file]);
        git(&["commit", "-qm", "Tidy"]);
        git(&["rev-parse", "HEAD"])
    };
    let base = commit(("carriers.yaml", "north: classic\nsouth: classic\n"));
    let changes = [
        ("carriers.yaml", "north: classic\nsouth: thermal4x6\n"),
        ("prices.py", "def price(weight):\n    return weight * 3\n"),
        ("zones.py", "def zone(code):\n    return code[:2]\n"),
        ("audit.py", "def audit(log):\n    log.info('thermal4x6 or edge-tracing')\n"),
    ];
    let commits: Vec<String> = changes.into_iter().map(commit).collect();
    let deploy = |time: &str, commit: &str| {
        format!("2026-06-08T{time}Z service=labels msg=\"deploy finished\" commit={commit}\n")
    };
    std::fs::write(
        bot.path("puzzle/logs/deploys.log"),
        deploy("09:00:00", &base) + &deploy("14:10:00", &commits[3]),
    )
    .unwrap();
    let line = |second: i32| {
        let (layout, status) =
            if second >= 600 && second % 4 == 0 { ("thermal4x6", 500) } else { ("classic", 200) };
        let time = format!("2026-06-08T14:{:02}:{:02}Z", second / 60, second % 60);
        format!(
            "{}\n",
            json!({"time": time, "method": "POST", "path": "/print", "status": status, "duration_ms": 20, "layout": layout, "password": "hunter2-secret"})
        )
    };
    std::fs::write(bot.path("puzzle/logs/labels.log"), (0..1200).map(line).collect::<String>()).unwrap();
    bot.configure("[services.labels]\nlogs = ['puzzle/logs']\nrepo = 'puzzle'");
    commits
}
