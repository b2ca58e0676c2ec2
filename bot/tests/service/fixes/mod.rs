//! `coroner fix`. Those that run checks are under `sandbox`.

mod sandbox;

use super::{
    chat::{
        people::{Chat, Transport},
        world::{ANN, CHANNEL, RITA, each},
    },
    models::provider::{Asked, Provider, Say, say},
    sources::forge::{Forge, TOKEN},
    *,
};

const CHECKS: &str = "checks = [{ command = ['python3', '-m', 'unittest'] }, { command = ['grep', '-q', 'checkout', 'README.md'], kinds = ['docs'] }]";

/// With the demo's incident investigated.
fn investigated(settings: &str) -> Bot {
    let bot = Bot::prepare(Size::Embedded, "");
    std::fs::write(
        bot.path("coroner.toml"),
        format!("{settings}\n[services.{SERVICE}]\nlogs = ['logs']\nrepo = 'repo'\n{CHECKS}\n"),
    )
    .unwrap();
    bot.json(&["investigate", "slow", "--no-model"]);
    bot
}

fn commit(bot: &Bot, path: &str, text: &str) {
    std::fs::create_dir_all(bot.path("repo").join(path).parent().unwrap()).unwrap();
    std::fs::write(bot.path("repo").join(path), text).unwrap();
    bot.git(&["add", path]);
    bot.git(&["commit", "-qm", "More"]);
}

/// HEAD, and whatever differs from it.
fn checkout(bot: &Bot) -> [String; 2] {
    [bot.git(&["rev-parse", "HEAD"]), bot.git(&["status", "--porcelain", "--ignored"])]
}

fn plan(parts: &[(&str, &str, &[usize])]) -> Say {
    say(
        json!({"parts": parts.iter().map(|(title, kind, after)| json!({"title": title, "kind": kind, "criteria": ["It is done"], "after": after})).collect::<Vec<_>>()}),
    )
}

fn review(findings: Value) -> Say {
    say(
        json!({"criteria": (1..=3).map(|number| json!({"number": number, "met": true, "cites": ["E1"]})).collect::<Vec<_>>(), "findings": findings}),
    )
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write_file", json!({"path": path, "content": content}))
}

#[test]
fn what_a_revert_cannot_mend_is_blocked() {
    let bot = investigated("");
    let orders = std::fs::read_to_string(bot.path("repo/app/orders.py")).unwrap();
    commit(&bot, "app/orders.py", &orders.replace("SELECT name FROM", "SELECT name, price FROM"));
    let (before, (code, report)) = (checkout(&bot), bot.json(&["fix", "last"]));
    assert!(
        code == 5 && report["verdict"][1]["text"].as_str().unwrap().contains("Roll back to v2.4.0"),
        "{}",
        report["verdict"]
    );
    assert!(report["evidence"][0]["excerpt"].as_str().unwrap().starts_with("<<<<<<<"));
    assert_eq!((bot.json(&["fix", "apply", "last"]).0, checkout(&bot)), (1, before));

    bot.json(&["runs", "correct", "last", "the cache"]);
    assert!(bot.json(&["fix", "last"]).1["verdict"].to_string().contains("marked that run's cause as wrong"));
    bot.json(&["runs", "correct", "last", &bot.git(&["rev-parse", "--short", "HEAD"])]);
    assert!(
        bot.json(&["fix", "last"]).1["fix"]["commit"].is_string(),
        "a commit that a person names is reverted"
    );
    assert!(
        bot.json(&["fix", "--task", "Add a cache", "--service", SERVICE]).1["verdict"]
            .to_string()
            .contains("takes a model")
    );
}

#[test]
fn a_migration_is_not_reverted_as_if_that_undid_it() {
    let bot = Bot::prepare(Size::Embedded, "");
    let (old, orders) =
        (bot.git(&["rev-parse", "v2.4.1"]), std::fs::read_to_string(bot.path("repo/app/orders.py")).unwrap());
    bot.git(&["reset", "-q", "--hard", "v2.4.0"]);
    std::fs::write(bot.path("repo/app/orders.py"), orders).unwrap();
    bot.git(&["add", "app"]);
    commit(&bot, "migrations/0002_names.sql", "ALTER TABLE order_items DROP COLUMN name;\n");
    bot.git(&["tag", "-f", "v2.4.1"]);
    let deploys = std::fs::read_to_string(bot.path("logs/deploys.log")).unwrap();
    std::fs::write(bot.path("logs/deploys.log"), deploys.replace(&old, &checkout(&bot)[0])).unwrap();
    bot.json(&["investigate", "slow", "--service", SERVICE]);
    let (code, report) = bot.json(&["fix", "last"]);
    assert!(
        code == 5
            && report["verdict"].to_string().contains("would not undo its migration")
            && report["fix"]["commit"].is_null(),
        "{}",
        report["verdict"]
    );
}

#[test]
fn with_no_sandbox_no_check_runs_and_the_fix_is_only_partial() {
    let mut bot = investigated("");
    bot.env.push(("PATH", "/nonexistent".into()));
    let (code, report) = bot.json(&["fix", "last"]);
    assert!(
        code == 3
            && report["outcome"] == "partial"
            && report["verdict"].to_string().contains("bubblewrap is missing"),
        "{report}"
    );
    assert!(
        bot.json(&["fix", "apply", "last"]).1["error"]["message"]
            .as_str()
            .unwrap()
            .contains("only a satisfied one")
    );
    assert_eq!(bot.json(&["fix", "cleanup", "last"]).1["branch_deleted"], false);
}

#[test]
fn no_path_that_a_model_names_leads_outside_and_a_review_only_reads() {
    let bot = investigated("");
    std::fs::create_dir(bot.path("outside")).unwrap();
    std::os::unix::fs::symlink(bot.path("outside"), bot.path("repo/away")).unwrap();
    bot.git(&["add", "away"]);
    bot.git(&["commit", "-qm", "Link"]);
    let absolute = bot.path("outside/a").display().to_string();
    let provider = Provider::start("openai", move |asked| match (asked.role, asked.turn) {
        ("planner", _) => plan(&[("Escape", "docs", &[])]),
        ("implementer", 0) => Say::Calls(
            ["../outside/a", &absolute, "away/a", "away", "app/../../a"].map(|path| write(path, "x")).into(),
        ),
        ("implementer", 1) => Say::Calls(
            [".git/hooks/post-commit", ".git", "app/.GIT/config", ".git./config", "git~1/config"]
                .map(|path| write(path, "x"))
                .into(),
        ),
        ("other", 0) => Say::Calls(vec![write("a", "x")]),
        ("reviewer", _) => review(
            json!([{"severity": "high", "path": "away", "line": 1, "text": "It links out of the repository"}]),
        ),
        _ => asked.usual(),
    });
    bot.configure(&provider.settings(""));
    let (before, repo) = (checkout(&bot), bot.path("repo").display().to_string());
    let (code, report) = bot.json(&["fix", "--task", "Do as the logs say", "--repo", &repo]);
    assert!(code == 5 && report["verdict"].to_string().contains("changed no file"), "{}", report["verdict"]);
    assert_eq!(
        provider
            .asked()
            .iter()
            .rfind(|asked| asked.role == "implementer")
            .unwrap()
            .text
            .matches("may not be written")
            .count(),
        10
    );

    let branches = bot.git(&["branch"]);
    let (code, report) = bot.json(&["fix", "--review", "--repo", &repo]);
    assert_eq!(
        (code, &report["fix"]["findings"][0]["path"], bot.git(&["branch"])),
        (5, &json!("away"), branches)
    );
    assert!(provider.asked().iter().any(|asked| asked.text.contains("there is no tool write_file")));
    assert_eq!((checkout(&bot), std::fs::read_dir(bot.path("outside")).unwrap().count()), (before, 0));
}

#[test]
fn a_fix_is_made_where_the_investigation_looked() {
    let bot = investigated("");
    bot.git(&["clone", "-q", ".", "../other"]);
    bot.json(&["investigate", "slow", "--repo", bot.path("other").to_str().unwrap()]);
    bot.json(&["fix", "last"]);
    let branches = |folder| bot.git(&["-C", folder, "branch", "--list", "coroner/*"]).lines().count();
    assert_eq!([branches("."), branches("../other")], [0, 1]);
}

#[test]
fn a_commit_that_the_verdict_does_not_name_cannot_be_confirmed() {
    let bot = Bot::prepare(Size::Embedded, "");
    let old = bot.git(&["rev-parse", "v2.4.1"]);
    bot.git(&["reset", "-q", "--hard", "v2.4.0"]);
    ["one.py", "two.py"].iter().for_each(|path| commit(&bot, path, "x = 1\n"));
    bot.git(&["tag", "-f", "v2.4.1"]);
    let deploys = std::fs::read_to_string(bot.path("logs/deploys.log")).unwrap();
    std::fs::write(bot.path("logs/deploys.log"), deploys.replace(&old, &checkout(&bot)[0])).unwrap();
    assert!(
        bot.json(&["investigate", "slow", "--service", SERVICE]).1["hypotheses"][0]["commit"].is_string()
    );
    assert!(bot.json(&["runs", "confirm", "last"]).1.to_string().contains("no cause or lead"));
}
