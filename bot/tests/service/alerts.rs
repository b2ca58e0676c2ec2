use super::*;

on_both!(
    copies_repeats_and_a_storm_make_one_run_and_the_resolve_another,
    flapping_stays_one_incident_and_a_new_outage_is_another,
    a_truncated_group_or_a_late_copy_changes_nothing,
    replicas_that_disagree_on_the_start_still_resolve,
    labels_and_rules_choose_what_is_investigated,
    grafana_and_pagerduty_may_sign,
    a_bad_body_is_refused_whole,
);

const POST: &str = "/api/alerts/alertmanager";

fn tiny(name: &str, starts: &str, ends: Option<&str>) -> Value {
    group(&[alert(name, json!({"service": "tiny"}), starts, ends)])
}

fn copies_repeats_and_a_storm_make_one_run_and_the_resolve_another(size: Size) {
    let bot = Bot::start(size, "");
    let slow =
        |pod: usize, ends| alert("Slow", json!({"service": SERVICE, "pod": pod.to_string()}), "14:35", ends);
    let errors = |ends| alert("Errors", json!({"team": "payments"}), "14:37", ends);
    std::thread::scope(|scope| {
        for copy in 0..12 {
            let (bot, body) = (&bot, group(&[slow(copy / 3, None)]));
            scope.spawn(move || bot.post(POST, body));
        }
    });
    assert_eq!(bot.post(POST, group(&[errors(None)]))["runs"], json!([]));
    let [first] = &bot.all("runs", "")[..] else { panic!("{:?}", bot.all("runs", "")) };
    assert_eq!(
        bot.reaches(&path_of(&first["id"]), "completed")["report"]["hypotheses"][0]["commit"],
        bot.planted_commit()
    );
    assert_eq!(bot.all("alerts", "").len(), 5);

    let mut ending: Vec<Value> = (0..4).map(|pod| slow(pod, Some("14:44"))).chain([errors(None)]).collect();
    assert_eq!(bot.post(POST, group(&ending))["runs"], json!([]));
    ending[4] = errors(Some("14:46"));
    let last = bot.reaches(&path_of(&bot.post(POST, group(&ending))["runs"][0]), "completed");
    assert_eq!(last["incident"], first["incident"]);
    assert!(last["report"]["postmortem"].as_str().unwrap().contains("resolved at 14:46"));
    assert_eq!(bot.post(POST, group(&ending))["runs"], json!([]));
}

fn flapping_stays_one_incident_and_a_new_outage_is_another(size: Size) {
    let bot = Bot::start(size, "");
    let incident = bot.post(POST, tiny("Slow", "14:00", None))["incidents"].clone();
    for minute in (0..40).step_by(4) {
        let (starts, ends) = (format!("14:{minute:02}"), format!("14:{:02}", minute + 2));
        assert_eq!(bot.post(POST, tiny("Slow", &starts, None))["incidents"], incident);
        assert_eq!(bot.post(POST, tiny("Slow", &starts, Some(&ends)))["incidents"], incident);
    }
    assert!((2..=3).contains(&bot.all("runs", "").len()));
    let next = bot.post(POST, tiny("Slow", "14:50", None));
    assert!(next["incidents"] != incident && next["runs"][0].is_string());
    // An alert that never ends must not swallow another outage.
    assert!(bot.post(POST, tiny("Errors", "16:00", None))["runs"][0].is_string());
}

fn a_truncated_group_or_a_late_copy_changes_nothing(size: Size) {
    let bot = Bot::start(size, "");
    bot.post(POST, tiny("Slow", "14:10", None));
    let mut cut = tiny("Slow", "14:10", Some("14:20"));
    cut["truncatedAlerts"] = 3.into();
    assert_eq!(bot.post(POST, cut)["runs"], json!([]));
    assert_eq!(bot.post(POST, tiny("Slow", "14:10", None))["runs"], json!([]));
    assert_eq!(bot.all("alerts", "")[0]["ended"], "2026-06-08T14:20:00Z");
    assert!(bot.post(POST, tiny("Slow", "14:10", Some("14:20")))["runs"][0].is_string());
}

fn replicas_that_disagree_on_the_start_still_resolve(size: Size) {
    let bot = Bot::start(size, "");
    let posts = [
        ("14:11", None),
        ("14:10", None),
        ("14:12", None),
        ("14:11", Some("14:30")),
        ("14:10", Some("14:31")),
    ];
    let started =
        posts.map(|(starts, ends)| bot.post(POST, tiny("Slow", starts, ends))["runs"][0].is_string());
    assert_eq!(started, [true, false, false, true, false]);
}

fn labels_and_rules_choose_what_is_investigated(size: Size) {
    let mut bot = Bot::start(size, "[[alerts.rules]]\nlabels = { severity = \"info\" }\ninvestigate = false");
    let ignored = [
        alert("Slow", json!({"service": "tiny", "severity": "info"}), "14:30", None),
        alert("Watchdog", json!({}), "14:30", None),
    ];
    assert_eq!(bot.post(POST, group(&ignored)), json!({"incidents": [], "runs": [], "notes": []}));
    assert_eq!(bot.all("alerts", "").len(), 2);

    let receipt = bot
        .post(POST, group(&[alert("Slow", json!({"app": "cart", "api_token": "hunter2"}), "14:30", None)]));
    let run = path_of(&receipt["runs"][0]);
    assert!(receipt["notes"][0].as_str().unwrap().contains("[services.cart]"));
    assert_eq!(bot.reaches(&run, "failed")["summary"], receipt["notes"][0]);
    assert!(bot.all("alerts", "")[0]["labels"].as_str().unwrap().contains("api_token=[redacted]"));

    std::fs::write(bot.path("coroner.toml"), "[services.cart]\nlogs = [\"tiny.log\"]").unwrap();
    bot.boot();
    bot.post(&format!("{run}/retry"), Value::Null);
    bot.reported(&run);
}

#[test]
fn a_terminal_reads_an_alert_as_the_server_does() {
    let bot = Bot::prepare(Size::Embedded, "");
    let mut firing = alert("Slow", json!({"team": "payments", "api_token": "hunter2"}), "14:35", None);
    firing["annotations"]["runbook_url"] = "https://wiki.example.com/slow?token=hunter2".into();
    std::fs::write(bot.path("alert.json"), group(&[firing]).to_string()).unwrap();
    let report = bot.json(&["investigate", "--alert", bot.path("alert.json").to_str().unwrap()]).1;
    let events = bot.json(&["runs", "show", "last", "--events"]).1.to_string();
    assert!(report["service"] == SERVICE && events.contains("api_token"), "{events}");
    assert!(!events.contains("hunter2") && !report.to_string().contains("hunter2"));
}

fn grafana_and_pagerduty_may_sign(size: Size) {
    let bot = Bot::start(
        size,
        "[alerts]\ngrafana_secret = \"g\"\ngrafana_timestamp_header = \"X-Time\"\npagerduty_secret = \"p\"",
    );
    let grafana = |secret: &str, age: i64| {
        let (body, time) =
            (tiny("Slow", "14:10", None).to_string(), jiff::Timestamp::now().as_second() - age);
        let request = bot.request("POST", "/api/alerts/grafana").header("X-Time", time);
        answer(
            request
                .header("X-Grafana-Alerting-Signature", hmac(secret, &format!("{time}:{body}")))
                .body(body),
        )
        .0
    };
    assert_eq!([grafana("p", 0), grafana("g", 3600), grafana("g", 0)], [401, 401, 200]);

    let pagerduty = |secret: &str, kind: &str, title: &str| {
        let data = json!({"id": "Q1", "title": title, "created_at": ONSET, "service": {"summary": "Checkout-Service"}});
        let body = json!({"event": {"id": kind, "event_type": kind, "occurred_at": "2026-06-08T14:45:00Z", "data": data}}).to_string();
        let signatures = format!("v1={}, v1={}", hmac("old", &body), hmac(secret, &body));
        let (status, receipt) = answer(
            bot.request("POST", "/api/alerts/pagerduty")
                .header("X-PagerDuty-Signature", signatures)
                .body(body),
        );
        (status, receipt["runs"].as_array().map_or(0, Vec::len))
    };
    assert_eq!(pagerduty("g", "incident.triggered", "Slow"), (401, 0));
    assert_eq!(pagerduty("p", "pagey.ping", ""), (200, 0));
    assert_eq!([(); 2].map(|()| pagerduty("p", "incident.triggered", "Slow")), [(200, 1), (200, 0)]);
    assert_eq!(pagerduty("p", "incident.resolved", "Renamed"), (200, 1));
    let runs = bot.all("runs", &format!("service={SERVICE}"));
    assert!(runs.len() == 2 && runs[0]["incident"] == runs[1]["incident"]);
}

fn a_bad_body_is_refused_whole(size: Size) {
    let bot = Bot::start(size, "");
    let good = alert("Slow\0", json!({"service": "tiny\0"}), "14:10", None);
    for body in [json!({"text": "a template"}), group(&[good.clone(), json!(7)]), json!([])] {
        let (status, problem) = bot.call(KEY, "POST", POST, &body);
        assert!(
            status == 400 && problem["error"]["message"].as_str().unwrap().contains("default body"),
            "{problem}"
        );
    }
    assert_eq!(bot.call(KEY, "POST", POST, &json!("x".repeat(4 << 20))).0, 413);
    assert_eq!(bot.all("alerts", "").len(), 0);
    assert_eq!(bot.post(POST, group(&vec![good; 1000]))["runs"].as_array().unwrap().len(), 1);
}
