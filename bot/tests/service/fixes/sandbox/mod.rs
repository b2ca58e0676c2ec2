//! Fixes whose checks run.

mod proposing;

use super::*;

#[test]
#[ignore = "needs bubblewrap and Python"]
fn the_demo_is_reverted_checked_and_applied() {
    let bot = Bot::prepare(Size::Embedded, "");
    bot.json(&["demo"]);
    let demo = std::fs::read_dir(bot.path("data/demo")).unwrap().next().unwrap().unwrap().path().join("repo");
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
        report["simulated"] == true && report["evidence"][1]["excerpt"].as_str().unwrap().contains("23 != 2")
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

#[test]
#[ignore = "needs bubblewrap and Python"]
fn a_review_runs_the_checks_before_and_after() {
    let bot = investigated("");
    commit(&bot, "README.md", "Nothing\n");
    let (code, report) = bot.json(&["fix", "--review", "--service", SERVICE]);
    let verdict = report["verdict"].to_string();
    assert!(code == 4 && verdict.contains("README.md` fails now, and passed before"), "{verdict}");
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
        assert_eq!(report["verdict"].to_string().contains("as it already did before the change"), code == 4);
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
            asked.iter().any(|asked| asked.text.contains("part: Test") && asked.text.contains("SELECT 2")),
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
        "settling what", "making a branch", "making the change", "running the checks", "reviewing the change",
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
                eventually(
                    || Some(bot.json(&["fix", "cleanup", "last"]).1).filter(|said| said["error"].is_object())
                )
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
