//! Runbooks, precedent, the web, questions, scripts and SQL.

use super::*;
use crate::receiver::Receiver;

on_both!(only_a_cause_that_a_person_stands_by_is_a_precedent);

fn write_runbooks(bot: &Bot) {
    std::fs::create_dir(bot.path("runbooks")).unwrap();
    let text = "# Checkout\n\n## Disk is full\n\nDelete old logs.\n\n## Orders are slow\n\nCheck queries a request, then warm the order cache.\n";
    std::fs::write(bot.path("runbooks/checkout.md"), text).unwrap();
    bot.configure("[research]\nrunbooks = ['runbooks']");
}

fn only_a_cause_that_a_person_stands_by_is_a_precedent(size: Size) {
    let mut bot = Bot::prepare(size, "");
    write_runbooks(&bot);
    bot.boot();
    let mut firing = alert("Slow", json!({"service": SERVICE}), "14:35", None);
    firing["annotations"]["runbook_url"] = "https://wiki.example.com/slow_(orders)".into();
    let first = path_of(&bot.post("/api/alerts/alertmanager", group(&[firing]))["runs"][0]);
    let postmortem = |run: &str| bot.reported(run)["report"]["postmortem"].as_str().unwrap().to_owned();
    let (text, next) = (postmortem(&first), || postmortem(&bot.submit(SERVICE, "ann")));
    assert!(text.contains("warm the order cache") && !text.contains("Delete old logs"), "{text}");
    assert!(text.contains("[Runbook on wiki.example.com](https://wiki.example.com/slow_%28orders%29)"));
    assert!(!next().contains("looks like"));

    bot.post(&format!("{first}/verdict"), json!({"right": true, "comment": "a rollback"}));
    assert!(
        next().contains("it looks like 8 June 2026, where the confirmed cause was `Commit")
            && next().contains("fixed by `a rollback`")
    );
    bot.post(&format!("{first}/verdict"), json!({"right": false}));
    assert!(!next().contains("looks like"));
    bot.post(&format!("{first}/verdict"), json!({"right": false, "comment": "a cold cache"}));
    assert!(next().contains("the confirmed cause was `a cold cache`"));
}

#[test]
fn a_question_is_answered_from_its_sources_or_not_at_all() {
    let bot = Bot::prepare(Size::Embedded, "");
    let repo = bot.path("repo").display().to_string();
    let (code, found) = bot.json(&["ask", "who calls load_order?", "--repo", &repo]);
    assert!(
        code == 3 && found["evidence"][0]["excerpt"].as_str().unwrap().contains("app/routes.py"),
        "{found}"
    );

    let web = Receiver::start(|_, _| {
        (200, json!({"results": [{"title": "N+1", "url": "https://blog.example/a", "content": "Batch the queries."}]}).to_string())
    });
    let provider = Provider::start("openai", |asked| match (asked.role, asked.turn) {
        ("gatherer", 0) if asked.tools.contains(&"web_search".into()) => {
            Say::Calls(vec![("web_search", json!({"query": "N+1 for ann@example.com"}))])
        }
        ("gatherer", 0) => Say::Calls(vec![("git_blame", json!({"path": "app/orders.py", "line": 6}))]),
        ("answerer", _) if asked.text.contains("How many") => {
            say(json!({"answer": [{"cites": [asked.id_of("history")], "text": "It has 4,000 callers"}]}))
        }
        ("answerer", _) if asked.text.contains("percentile") => {
            say(json!({"answer": [{"cites": [], "text": "It is the value that 95% lie under"}]}))
        }
        ("answerer", _) => say(
            json!({"answer": [{"cites": [asked.id_of("history"), asked.id_of("web page")], "text": "It queries in a loop, which a batch would avoid"}]}),
        ),
        _ => asked.usual(),
    });
    bot.configure(&format!(
        "{}[research]\ntavily_key = 'tavily-key'\ntavily_url = '{}'",
        provider.settings(""),
        web.url
    ));
    let (code, answer) = bot.json(&["ask", "Why is it slow?", "--repo", &repo]);
    assert_eq!(
        (code, &answer["outcome"], answer["evidence"].as_array().unwrap().len(), &answer["model"]["calls"]),
        (0, &json!("answered"), 2, &json!(6))
    );
    assert!(answer["evidence"][0]["excerpt"].as_str().unwrap().contains(&bot.planted_commit()[..7]));
    assert_eq!(web.posts("/search")[0].json()["query"], "N+1 for [redacted]");
    let (code, refused) = bot.json(&["ask", "How many callers?", "--repo", &repo]);
    assert!(code == 3 && !refused.to_string().contains("4,000"), "{refused}");
    assert_eq!(bot.json(&["ask", "What is a percentile?"]).1["verdict"][0]["label"], "Unsourced");
}

#[test]
fn with_no_sandbox_there_is_no_script_tool() {
    let provider = Provider::start("openai", Asked::usual);
    let mut bot = Bot::prepare(Size::Embedded, &provider.settings(""));
    bot.env.push(("PATH", "/nonexistent".into()));
    investigate(&bot, SERVICE);
    let tools = provider.asked().into_iter().find(|asked| asked.role == "coder").unwrap().tools;
    assert!(tools.contains(&"git_diff".into()) && !tools.contains(&"run_script".into()));
}

mod sandbox {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap and Python"]
    fn a_script_has_no_network_no_secret_and_one_writable_folder() {
        let (bot, listener) =
            (Bot::prepare(Size::Embedded, ""), Receiver::start(|_, _| (200, String::new())));
        write_puzzle(&bot);
        let (port, home) =
            (listener.url.rsplit(':').next().unwrap().to_owned(), bot.path("").display().to_string());
        let scripts = [
            "echo scratch > note && cat note && grep -c thermal4x6 /logs/*labels* | sed 's/^/count=/'"
                .to_owned(),
            format!(
                "python3 -c \"import socket; socket.create_connection(('127.0.0.1', {port}), 2); print('con' + 'nected')\""
            ),
            format!(
                "for place in /logs/x /usr/x /x /dev/x {home}/x; do echo x > $place && echo wrote-$place; done"
            ),
            format!(
                "cat /proc/*/environ {home}/coroner.toml /etc/passwd; env; grep -h -m1 password /logs/* | rev"
            ),
            "python3 -c \"bytearray(2 << 30); print('allo' + 'cated')\"".into(),
            "yes".into(),
        ];
        let provider = Provider::start("openai", move |asked| match (asked.role, asked.turn) {
            ("coder", 0) => {
                Say::Calls(scripts.iter().map(|script| ("run_script", json!({"script": script}))).collect())
            }
            _ => asked.usual(),
        });
        bot.configure(&provider.settings("context = 100000"));
        investigate(&bot, "labels");
        let seen = provider.asked().into_iter().rfind(|asked| asked.role == "coder").unwrap().text;
        for expected in [
            "scratch\ncount=150", "ConnectionRefusedError", "Read-only file system", "]detcader[",
            "MemoryError", "wrote too much",
        ] {
            assert!(seen.contains(expected), "{expected} in {seen}");
        }
        for forbidden in ["connected", "wrote-/", "CORONER_", "base_url", "root:", "2retnuh", "allocated"] {
            assert!(!seen.contains(forbidden), "{forbidden} in {seen}");
        }
        assert!(listener.posts("").is_empty() && !bot.path("x").exists());
    }
}

mod sql {
    pub mod cluster {
        use super::super::*;

        #[test]
        #[ignore = "needs scripts/services"]
        fn it_only_reads_within_limits() {
            let statements = [
                "SELECT n FROM stock",
                "DELETE FROM stock",
                "SELECT 1) AS x; DELETE FROM stock; SELECT * FROM (SELECT 1",
                "SELECT nextval('ids')",
                "SELECT pg_sleep(60)",
                "SELECT pg_terminate_backend(0)",
            ];
            let provider = Provider::start("openai", move |asked| match (asked.role, asked.turn) {
                ("analyst", 0) => Say::Calls(statements.map(|sql| ("sql", json!({"sql": sql}))).into()),
                _ => asked.usual(),
            });
            let bot = Bot::prepare(Size::Cluster, &provider.settings("context = 100000"));
            let url = &bot.env.iter().find(|(name, _)| *name == "CORONER_DATABASE_URL").unwrap().1;
            let role = url.rsplit('/').next().unwrap();
            let psql = |sql: &str| {
                String::from_utf8(
                    std::process::Command::new("psql")
                        .args(["-qXAt", url, "-c", sql])
                        .output()
                        .unwrap()
                        .stdout,
                )
                .unwrap()
            };
            psql(&format!(
                "CREATE ROLE {role} LOGIN; CREATE TABLE stock AS SELECT generate_series(1, 500) n; CREATE SEQUENCE ids; GRANT ALL ON stock, ids TO {role}"
            ));
            write_puzzle(&bot);
            bot.configure(&format!("database = '{}'", url.replace("coroner@", &format!("{role}@"))));
            investigate(&bot, "labels");
            let seen = provider.asked().into_iter().rfind(|asked| asked.role == "analyst").unwrap().text;
            assert!(
                seen.contains("gave 50 rows")
                    && seen.contains("statement timeout")
                    && seen.matches("Refused").count() == 5,
                "{seen}"
            );
            assert_eq!(psql("SELECT count(*) FROM stock").trim(), "500");
        }
    }
}
