//! `coroner fix`. Those that run checks are under `sandbox`.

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

mod sandbox {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap and Python"]
    fn the_demo_is_reverted_checked_and_applied() {
        let bot = Bot::prepare(Size::Embedded, "");
        bot.json(&["demo"]);
        let demo =
            std::fs::read_dir(bot.path("data/demo")).unwrap().next().unwrap().unwrap().path().join("repo");
        std::fs::remove_dir_all(bot.path("repo")).unwrap();
        std::os::unix::fs::symlink(&demo, bot.path("repo")).unwrap();
        let before = checkout(&bot);
        let (code, report) = bot.json(&["fix", "last"]);
        assert!(
            code == 0
                && report["verdict"][1]["text"]
                    .as_str()
                    .unwrap()
                    .contains("failed before the change, and passes now"),
            "{report}"
        );
        assert!(
            report["simulated"] == true
                && report["evidence"][1]["excerpt"].as_str().unwrap().contains("23 != 2")
        );
        assert_eq!(checkout(&bot), before);

        let refuses = |says: &str| {
            let (before, (code, error)) = (checkout(&bot), bot.json(&["fix", "apply", "last"]));
            assert!(
                code == 1
                    && error["error"]["message"].as_str().unwrap().contains(says)
                    && checkout(&bot) == before,
                "{error}"
            );
        };
        std::fs::write(demo.join("README.md"), "mine").unwrap();
        refuses("uncommitted changes");
        bot.git(&["commit", "-qam", "Mine"]);
        refuses("has moved");
        bot.git(&["reset", "-q", "--hard", &before[0]]);
        assert_eq!(bot.json(&["fix", "retry", "last", "--from", "validate"]).0, 0);
        let attempts = bot.json(&["fix", "inspect", "last"]).1["attempts"].clone();
        assert_eq!(
            ["implement", "validate"]
                .map(|step| each(&attempts).filter(|attempt| attempt["step"] == step).count()),
            [1, 2]
        );

        assert_eq!([0, 1].map(|_| bot.json(&["fix", "apply", "last"]).0), [0, 0]);
        assert_eq!(checkout(&bot), [report["fix"]["commit"].as_str().unwrap(), ""]);
        assert_eq!(
            (
                bot.git(&["rev-parse", "HEAD~"]),
                bot.git(&["branch"]).lines().count(),
                bot.git(&["worktree", "list"]).lines().count()
            ),
            (before[0].clone(), 1, 1)
        );
    }

    const JOINED: &str = "from app import db\n\n\ndef load_order(order_id):\n    order = db.query_one('SELECT 1')\n    order['items'] = db.query('SELECT 2')\n    return order\n";

    #[test]
    #[ignore = "needs bubblewrap and Python"]
    fn a_forward_fix_gets_one_correction_and_no_second() {
        for (correction, code) in [(JOINED, 0), ("still broken(", 4)] {
            let provider = Provider::start("anthropic", move |asked| match (asked.role, asked.turn) {
                ("planner", _) => plan(&[("Load the names in one query", "code", &[])]),
                ("implementer", 0) if asked.text.contains("SyntaxError") => {
                    Say::Calls(vec![write("app/orders.py", correction)])
                }
                ("implementer", 0) => Say::Calls(vec![(
                    "replace_text",
                    json!({"path": "app/orders.py", "old": "return order", "new": "return order("}),
                )]),
                // It approves of anything, which a failing check overrules.
                ("reviewer", _) => review(json!([])),
                _ => asked.usual(),
            });
            let bot = investigated(&provider.settings(""));
            let (found, report) = bot.json(&["fix", "last", "--forward"]);
            assert_eq!(
                (found, provider.asked().iter().filter(|asked| asked.role == "reviewer").count()),
                (code, 2),
                "{}",
                report["verdict"]
            );
            assert_eq!(
                report["verdict"].to_string().contains("as it already did before the change"),
                code == 4
            );
        }
    }

    #[test]
    #[ignore = "needs bubblewrap and Python"]
    fn a_task_runs_its_independent_parts_together_and_a_grave_finding_blocks_it() {
        for (severity, code) in [(None, 0), (Some("critical"), 5)] {
            let together = std::sync::Barrier::new(2);
            let provider = Provider::start("openai", move |asked: &Asked| {
                match (asked.role, asked.turn) {
                ("planner", _) => plan(&[("Join", "code", &[]), ("Describe", "docs", &[]), ("Test", "tests", &[0])]),
                ("implementer", 0) if asked.text.contains("part: Test") => Say::Calls(vec![("read_file", json!({"path": "app/orders.py"})), write("test_more.py", "")]),
                ("implementer", 0) => {
                    together.wait();
                    Say::Calls(vec![if asked.text.contains("part: Join") { write("app/orders.py", JOINED) } else { write("README.md", "# checkout\n") }])
                }
                ("reviewer", _) => review(severity.iter().map(|severity| json!({"severity": severity, "path": "app/orders.py", "line": 5, "text": "It loads the wrong order"})).collect()),
                _ => asked.usual(),
            }
            });
            let bot = investigated(&provider.settings(""));
            let (found, report) = bot.json(&[
                "fix",
                "--task",
                "Load orders in two queries",
                "--repo",
                bot.path("repo").to_str().unwrap(),
            ]);
            assert_eq!(
                (found, each(&report["verdict"]).filter(|line| line["label"] == "Check").count()),
                (code, 2),
                "{}",
                report["verdict"]
            );
            assert_eq!(
                bot.git(&["log", "--format=%s", &format!("..{}", report["fix"]["branch"].as_str().unwrap())]),
                "Test\nDescribe\nJoin"
            );
            let asked = provider.asked();
            assert!(
                asked
                    .iter()
                    .any(|asked| asked.text.contains("part: Test") && asked.text.contains("SELECT 2")),
                "a part sees what it builds on"
            );
            assert!(asked.iter().all(|asked| !asked.text.contains("Correct the change")
                && (asked.role != "reviewer" || asked.turn == 0)));
        }
    }

    #[test]
    #[ignore = "needs bubblewrap and Python"]
    fn a_kill_at_any_step_is_recovered_from() {
        use std::io::BufRead;
        let bot = investigated("");
        let base = checkout(&bot);
        for step in [
            "settling what", "making a branch", "making the change", "running the checks",
            "reviewing the change",
        ] {
            let (before, mut fix) = (
                bot.json(&["runs", "list"]).1["runs"].as_array().unwrap().len(),
                bot.command(&["fix", "last", "--check", "sleep 0.3"]),
            );
            let mut child =
                fix.stderr(std::process::Stdio::piped()).stdout(std::process::Stdio::null()).spawn().unwrap();
            assert!(
                std::io::BufReader::new(child.stderr.as_mut().unwrap())
                    .lines()
                    .any(|line| line.unwrap().contains(step))
            );
            if step == "running the checks" {
                assert!(
                    eventually(|| Some(bot.json(&["fix", "cleanup", "last"]).1)
                        .filter(|said| said["error"].is_object()))
                    .to_string()
                    .contains("another operation holds")
                );
            }
            child.kill().and_then(|()| child.wait()).unwrap();
            // Killed before its first event was stored, it has done nothing that needs a record.
            if bot.json(&["runs", "list"]).1["runs"].as_array().unwrap().len() > before {
                assert!([0, 10].contains(&bot.json(&["fix", "reconcile", "last"]).0), "{step}");
                assert_eq!(bot.json(&["runs", "resume", "last"]).1["outcome"], "satisfied", "{step}");
                assert_eq!(bot.json(&["fix", "reconcile", "last"]).0, 0, "{step}");
            }
            assert_eq!(checkout(&bot), base);
        }

        let (fix, reconcile) = (bot.json(&["fix", "last"]).1["fix"].clone(), |flags: &[&str]| {
            bot.json(&[&["fix", "reconcile", "last"], flags].concat()).0
        });
        let worktree = std::path::Path::new(fix["worktree"].as_str().unwrap());
        std::fs::write(worktree.join("mine.txt"), "").unwrap();
        assert_eq!(
            [
                reconcile(&["--repair", "--yes"]),
                bot.json(&["fix", "cleanup", "last"]).0,
                bot.json(&["fix", "retry", "last", "--from", "implement"]).0
            ],
            [11, 1, 1]
        );
        std::fs::remove_file(worktree.join("mine.txt")).unwrap();
        assert_eq!(bot.json(&["runs", "resume", "last"]).0, 0);
        std::fs::remove_dir_all(worktree).unwrap();
        assert_eq!(
            [reconcile(&[]), reconcile(&["--repair"]), reconcile(&["--repair", "--yes"]), reconcile(&[])],
            [10, 2, 0, 0]
        );

        // A branch that cannot be moved stops `apply` where a kill would do most harm: after the files, before the branch.
        let lock = bot.path("repo/.git").join(bot.git(&["symbolic-ref", "HEAD"]) + ".lock");
        std::fs::write(&lock, "").unwrap();
        assert_eq!(
            (bot.json(&["fix", "apply", "last"]).0, &checkout(&bot)[1]),
            (1, &"M  app/orders.py".to_owned())
        );
        std::fs::remove_file(lock).unwrap();
        assert_eq!(reconcile(&[]), 10);
        for millis in (0..120).step_by(6) {
            let mut child =
                bot.command(&["fix", "apply", "last"]).stdout(std::process::Stdio::null()).spawn().unwrap();
            std::thread::sleep(std::time::Duration::from_millis(millis));
            child.kill().and_then(|()| child.wait()).unwrap();
            // Git's own locks are for a person to remove, since they may be another program's.
            ["index.lock", "HEAD.lock", "refs/heads/master.lock", "refs/heads/main.lock", "packed-refs.lock"]
                .iter()
                .for_each(|name| drop(std::fs::remove_file(bot.path("repo/.git").join(name))));
        }
        assert_eq!([reconcile(&["--repair", "--yes"]), reconcile(&[])], [0, 0]);
        assert_eq!(checkout(&bot), [bot.json(&["fix", "inspect", "last"]).1["commit"].as_str().unwrap(), ""]);
        std::fs::remove_dir_all(bot.path("repo")).unwrap();
        assert_eq!(reconcile(&[]), 12);
    }

    #[test]
    #[ignore = "needs bubblewrap and Python"]
    fn a_pull_request_is_opened_once_and_the_repositorys_hooks_run_nothing() {
        for kind in ["github", "gitlab"] {
            let bot = investigated("[server]\npublic_url = 'https://coroner.example.com'");
            let (forge, ran) = (Forge::start(&bot, kind), format!("touch {}", bot.path("ran").display()));
            bot.configure(forge.settings(TOKEN).lines().nth(1).unwrap());
            bot.git(&["remote", "add", "origin", &format!("{}/shop/checkout.git", forge.server.url)]);
            for hook in ["pre-push", "post-checkout", "pre-commit", "reference-transaction"] {
                std::fs::write(bot.path("repo/.git/hooks").join(hook), format!("#!/bin/sh\n{ran}")).unwrap();
                std::fs::set_permissions(
                    bot.path("repo/.git/hooks").join(hook),
                    std::os::unix::fs::PermissionsExt::from_mode(0o755),
                )
                .unwrap();
            }
            std::fs::write(bot.path("repo/.git/info/attributes"), "* filter=x").unwrap();
            for (key, value) in [
                ("filter.x.smudge", &ran),
                ("core.fsmonitor", &ran),
                ("credential.helper", &format!("!{ran}")),
            ] {
                bot.git(&["config", key, value]);
            }
            let fix = bot.json(&["fix", "last"]).1["fix"].clone();
            let served = || {
                bot.git(&[
                    "-C", "../served/shop/checkout.git", "branch", "--list", "coroner/*",
                    "--format=%(objectname)",
                ])
            };
            assert_eq!(served(), "", "nothing is pushed unasked");
            assert_eq!([0, 1, 2].map(|_| bot.json(&["fix", "pr", "last"]).0), [1, 0, 0]);
            let opened = forge.opened.lock().unwrap().clone();
            assert_eq!(
                (opened.len(), json!(served()), bot.path("ran").exists()),
                (1, fix["commit"].clone(), false)
            );
            let sent = opened[0].1.to_string();
            assert!(
                sent.contains("https://coroner.example.com/runs/")
                    && sent.contains(if kind == "github" { "\"draft\":true" } else { "Draft: Revert" }),
                "{sent}"
            );
        }
    }

    #[test]
    #[ignore = "needs bubblewrap and Python"]
    fn a_pull_request_never_publishes_private_commits() {
        let bot = investigated("");
        let forge = Forge::start(&bot, "github");
        bot.configure(forge.settings(TOKEN).lines().nth(1).unwrap());
        bot.git(&["remote", "add", "origin", &format!("{}/shop/checkout.git", forge.server.url)]);
        let (served, branch) =
            ("--git-dir=../served/shop/checkout.git", bot.git(&["branch", "--show-current"]));
        bot.git(&["update-ref", &format!("refs/remotes/origin/{branch}"), "HEAD"]);
        let theirs = bot.git(&[served, "commit-tree", "-p", "HEAD", "-m", "Theirs", "HEAD^{tree}"]);
        bot.git(&[served, "update-ref", "HEAD", &theirs]);
        commit(&bot, "notes.md", "private");
        bot.json(&["fix", "last"]);
        let (code, refusal) = bot.json(&["fix", "pr", "last"]);
        assert!(code == 1 && refusal.to_string().contains("push those first"), "{refusal}");
        assert_eq!(bot.git(&[served, "branch", "--list", "coroner/*"]), "");
    }

    #[test]
    #[ignore = "needs bubblewrap and Python"]
    fn a_responder_prepares_and_approves_a_fix_from_chat() {
        let mut chat = Chat::start(Transport::SlackHttp, Size::Embedded, "");
        let forge = Forge::start(&chat.bot, "github");
        chat.bot.configure(&format!(
            "[services.mirrored]\nlogs = ['logs']\n{CHECKS}\n{}",
            forge.settings(TOKEN).replace(", environment = 'production'", "")
        ));
        chat.bot.serve();
        chat.command(ANN, CHANNEL, "investigate mirrored is slow");
        let root = chat.root(0, "Prepare a fix");
        assert!(chat.click(ANN, &root, "Prepare a fix", None).contains("takes a responder"));
        chat.click(RITA, &root, "Prepare a fix", None);
        let prepared = chat.reply(&root, "fix satisfied");
        assert!(
            prepared.text.contains("-    for item in")
                && prepared.text.contains("passes now")
                && forge.opened.lock().unwrap().is_empty()
        );
        // The fix outlives the copy that it was made in.
        ["data/mirrors", "data/worktrees"]
            .iter()
            .for_each(|folder| std::fs::remove_dir_all(chat.bot.path(folder)).unwrap());
        chat.click(RITA, &prepared, "Approve a draft pull request", None);
        assert!(chat.reply(&root, "pull request opened").text.contains("/pulls/1"));
        assert_eq!(forge.opened.lock().unwrap().len(), 1);
    }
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
