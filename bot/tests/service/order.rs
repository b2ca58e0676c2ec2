use super::*;

on_both!(
    a_users_runs_go_in_order_and_delay_nobody_else,
    a_cancel_frees_the_lane,
    a_failing_job_keeps_its_place_until_it_is_a_dead_letter,
);

/// Each run ends once, and before the next begins.
#[track_caller]
pub fn assert_in_order(bot: &Bot, runs: &[String]) {
    let mut free_since = 0;
    for run in runs {
        let events = bot.events(run);
        let [ending] = of_type(&events, &["completed", "decision_asked"])[..] else {
            panic!("{run}: {events:?}")
        };
        assert!(
            of_type(&events, &["started"])[0]["time"].as_i64().unwrap() >= free_since,
            "{run} began early"
        );
        free_since = ending["time"].as_i64().unwrap();
    }
}

fn a_users_runs_go_in_order_and_delay_nobody_else(size: Size) {
    // So rarely that only being woken can start a job.
    let bot = Bot::start(size, "[queue]\npoll = \"1h\"");
    let runs = ["stuck", "tiny", "tiny", "tiny"].map(|service| bot.submit(service, "ann"));
    bot.reaches(&runs[0], "running");
    assert_in_order(&bot, &[(); 3].map(|()| bot.submit("tiny", "bob")));
    assert_eq!(bot.all("runs", "status=queued").len(), 3);
    bot.open_gate();
    assert_in_order(&bot, &runs);
}

fn a_cancel_frees_the_lane(size: Size) {
    let bot = Bot::start(size, "[queue]\nslots = 1");
    let [running, queued, last] = ["stuck", "stuck", "tiny"].map(|service| bot.submit(service, "ann"));
    bot.reaches(&running, "running");
    assert_eq!(bot.post(&format!("{queued}/cancel"), Value::Null)["status"], "cancelled");
    assert_eq!(bot.get(&last)["status"], "queued");
    assert_eq!(bot.post(&format!("{running}/cancel"), Value::Null)["status"], "cancelled");
    bot.reported(&last);
    assert_eq!(
        (bot.events(&queued).len(), &bot.events(&running).pop().unwrap()["reason"]),
        (2, &json!("withdrawn"))
    );
    assert_eq!(bot.call(KEY, "POST", &format!("{last}/retry"), &Value::Null).0, 409);
}

fn a_failing_job_keeps_its_place_until_it_is_a_dead_letter(size: Size) {
    let bot = Bot::start(size, "[queue]\nattempts = 2\n[services.gone]\nlogs = [\"gone.log\"]");
    let [failing, next] = ["gone", "tiny"].map(|service| bot.submit(service, "ann"));
    let events = bot.events(&failing);
    let failures = of_type(&events, &["failed"]);
    assert!(failures.len() == 2 && failures[1]["time"].as_i64() <= bot.events(&next)[1]["time"].as_i64());
    assert!(
        bot.all("runs", "status=failed")[0]["summary"].as_str().unwrap().contains("gone.log does not exist")
    );

    std::fs::copy(bot.path("tiny.log"), bot.path("gone.log")).unwrap();
    bot.post(&format!("{failing}/retry"), Value::Null);
    bot.reported(&failing);
}

#[test]
fn what_cannot_pass_is_tried_once() {
    let bot = Bot::start(Size::Embedded, "");
    std::fs::write(bot.path("logs/error.log"), "").unwrap();
    let long_before = json!({"service": SERVICE, "at": "2020-01-01T00:00Z"});
    let outside = path_of(&bot.post("/api/runs", long_before)["id"]);
    assert_eq!(of_type(&bot.events(&outside), &["failed"]).len(), 1);
    assert!(bot.get(&outside)["summary"].as_str().unwrap().contains("the logs hold"));
    let on_its_way =
        path_of(&bot.post("/api/runs", json!({"service": "tiny", "since": "1 minute ago"}))["id"]);
    assert_eq!(of_type(&bot.events(&on_its_way), &["failed"]).len(), 3);
}
