use super::{receiver::Receiver, *};

on_both!(
    endings_are_announced_signed_and_retried,
    jobs_and_steps_are_spans_and_metrics,
    retention_deletes_only_what_has_ended
);

fn endings_are_announced_signed_and_retried(size: Size) {
    let receiver = Receiver::start(|path, before| {
        (if path == "/dead" || before == 0 { 500 } else { 200 }, String::new())
    });
    let hook = |name: &str, more: &str| {
        format!("[webhooks.{name}]\nurl = \"{}/{name}\"\nsecret = \"s\"\n{more}\n", receiver.url)
    };
    let bot = Bot::start(
        size,
        &[hook("dead", ""), hook("flaky", ""), hook("other", "services = [\"tiny\"]")].concat(),
    );
    let run = bot.submit(SERVICE, "ann");
    let post = eventually(|| receiver.posts("/flaky").get(1).cloned());
    let time = post.headers["x-coroner-timestamp"].to_str().unwrap();
    assert_eq!(
        post.headers["x-coroner-signature"],
        format!("v1={}", hmac("s", &format!("{time}:{}", post.body)))
    );
    let body: Value = serde_json::from_str(&post.body).unwrap();
    assert_eq!((&body["event"], &body["run"]), (&json!("run.completed"), &bot.get(&run)));
    eventually(|| {
        bot.get("/metrics").as_str().unwrap().contains("coroner_webhooks_waiting 1\n").then_some(())
    });
    assert!(receiver.posts("/other").is_empty());
}

fn jobs_and_steps_are_spans_and_metrics(size: Size) {
    let (collector, mut bot) = (Receiver::start(|_, _| (200, String::new())), Bot::prepare(size, ""));
    bot.env.push(("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.clone()));
    bot.boot();
    let run = bot.reported(&bot.submit("tiny", "ann"));
    let metrics = bot.get("/metrics");
    assert!(
        metrics
            .as_str()
            .unwrap()
            .contains(r#"coroner_http_request_duration_seconds_count{route="/api/runs",status="202"} 1"#)
    );
    assert_eq!(bot.worker().says("finished")["run"], run["id"]);
    bot.worker().signal("TERM");
    bot.worker().child.wait().unwrap();
    let exported: String = collector.posts("/v1/traces").into_iter().map(|post| post.body).collect();
    assert!(
        ["job", "reading the logs", "checking the draft", run["id"].as_str().unwrap()]
            .iter()
            .all(|text| exported.contains(text))
    );
    assert_eq!(run["trace_id"].as_str().unwrap().len(), 32);
}

fn retention_deletes_only_what_has_ended(size: Size) {
    let bot = Bot::start(size, "[server]\nretention = \"1s\"");
    let kept = bot.submit("stuck", "ann");
    bot.post("/api/alerts/alertmanager", group(&[alert("Slow", json!({"service": "tiny"}), "14:30", None)]));
    eventually(|| (bot.all("runs", "").len() == 1 && bot.all("alerts", "").is_empty()).then_some(()));
    bot.reaches(&kept, "running");
}

#[test]
fn retention_spares_an_incident_that_people_still_write_in() {
    let bot = Bot::start(Size::Embedded, "[server]\nretention = \"5s\"");
    let [written, left] = ["ann", "bob"].map(|user| bot.submit("tiny", user));
    bot.reported(&written);
    eventually(|| {
        bot.post(&format!("{written}/notes"), json!({"text": "still looking"}));
        std::thread::sleep(std::time::Duration::from_millis(500));
        (bot.call(KEY, "GET", &left, &Value::Null).0 == 404).then_some(())
    });
    bot.get(&written);
}

mod needing_a_cluster {
    use super::*;

    #[test]
    #[ignore = "needs scripts/services"]
    fn readiness_needs_a_live_worker_and_the_database() {
        let mut bot = Bot::prepare(Size::Cluster, "[queue]\nlease = \"3s\"");
        bot.serve();
        let becomes = |bot: &Bot, path, status| {
            eventually(|| Some(answer(bot.request("GET", path))).filter(|got| got.0 == status)).1.to_string()
        };
        assert!(becomes(&bot, "/readyz", 503).contains("no worker"));
        bot.add_worker();
        becomes(&bot, "/readyz", 200);
        bot.workers.clear();
        becomes(&bot, "/readyz", 503);

        let (server, name) = bot
            .env
            .iter()
            .find(|(name, _)| *name == "CORONER_DATABASE_URL")
            .unwrap()
            .1
            .rsplit_once('/')
            .unwrap();
        let drop =
            ["-qX", &format!("{server}/postgres"), "-c", &format!("DROP DATABASE {name} WITH (FORCE)")];
        assert!(std::process::Command::new("psql").args(drop).status().unwrap().success());
        assert!(becomes(&bot, "/readyz", 503).contains("database"));
        assert_eq!(
            bot.call(KEY, "POST", "/api/alerts/grafana", &group(&[alert("Slow", json!({}), "14:30", None)]))
                .0,
            503
        );
        becomes(&bot, "/healthz", 200);
    }

    #[test]
    #[ignore = "needs scripts/services"]
    fn a_worker_that_wakes_after_its_lease_changes_nothing() {
        let mut bot = Bot::start(Size::Cluster, "[queue]\nlease = \"3s\"");
        let run = bot.submit("stuck", "ann");
        bot.reaches(&run, "running");
        bot.workers[0].signal("STOP");
        bot.open_gate();
        bot.add_worker();
        let events = bot.events(&run);
        bot.workers[0].signal("CONT");
        // Frozen inside a transaction, it finds that ended by the database, and never gets as far as the fence.
        let ending = &bot.workers[0].says("finished")["ending"];
        assert!(ending == "lost" || ending == "abandoned", "{ending}");
        assert_eq!((of_type(&events, &["resumed"]).len(), &bot.events(&run)), (1, &events));
    }
}
