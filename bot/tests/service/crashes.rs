use std::sync::Mutex;

use super::*;

on_both!(
    a_killed_workers_run_resumes_from_its_last_event,
    sigterm_drains_and_hands_back_what_is_left,
    a_job_that_kills_its_workers_is_a_dead_letter
);

/// The embedded server must not wait for its own leases.
fn lease(size: Size) -> &'static str {
    if size == Size::Embedded { "[queue]\nlease = \"1h\"" } else { "[queue]\nlease = \"3s\"" }
}

fn a_killed_workers_run_resumes_from_its_last_event(size: Size) {
    let mut bot = Bot::start(size, lease(size));
    // Reading this pipe holds the coder at the repository, after it has measured the logs.
    std::fs::rename(bot.path("gate"), bot.path("repo/.git/packed-refs")).unwrap();
    let run = bot.submit(SERVICE, "ann");
    let stream = bot.request("GET", &format!("{run}/events")).bearer_auth(KEY).send().unwrap();
    assert!(
        std::io::BufRead::lines(std::io::BufReader::new(stream))
            .any(|line| line.unwrap().contains("\"step\":{\"round\":1,\"task\":\"history\"}"))
    );
    bot.worker().signal("KILL");
    std::fs::remove_file(bot.path("repo/.git/packed-refs")).unwrap();
    std::fs::remove_dir_all(bot.path("logs")).unwrap();
    bot.boot();
    assert_eq!(bot.reaches(&run, "completed")["report"]["hypotheses"][0]["commit"], bot.planted_commit());
}

fn sigterm_drains_and_hands_back_what_is_left(size: Size) {
    let mut bot = Bot::start(size, "[queue]\nlease = \"1h\"\nattempts = 1\ndrain = \"1h\"");
    let finished = bot.submit("stuck", "ann");
    bot.reaches(&finished, "running");
    bot.worker().signal("TERM");
    bot.worker().says("draining");
    bot.open_gate();
    assert!(bot.worker().child.wait().unwrap().success());

    std::fs::remove_file(bot.path("gate")).unwrap();
    bot.close_gate();
    bot.env.push(("CORONER_QUEUE_DRAIN", "100ms".into()));
    bot.boot();
    assert!(of_type(&bot.events(&finished), &["resumed", "failed"]).is_empty());
    let handed_back = bot.submit("stuck", "ann");
    bot.reaches(&handed_back, "running");
    bot.worker().signal("TERM");
    assert!(bot.worker().child.wait().unwrap().success());
    bot.open_gate();
    bot.boot();
    bot.reported(&handed_back);
}

fn a_job_that_kills_its_workers_is_a_dead_letter(size: Size) {
    let mut bot = Bot::start(size, &format!("{}\nattempts = 1", lease(size)));
    let [fatal, next] = ["stuck", "tiny"].map(|service| bot.submit(service, "ann"));
    bot.reaches(&fatal, "running");
    bot.boot();
    assert!(bot.reaches(&fatal, "failed")["summary"].as_str().unwrap().contains("worker died"));
    bot.reported(&next);
}

#[test]
fn every_alert_acknowledged_before_a_sigkill_is_investigated() {
    let (mut bot, acknowledged) = (Bot::start(Size::Embedded, ""), Mutex::new(Vec::new()));
    let hourly = (-12..4000).map(|hour| {
        format!(
            "{} INFO up\n",
            ONSET.parse::<jiff::Timestamp>().unwrap() + jiff::SignedDuration::from_hours(hour * 3)
        )
    });
    std::fs::write(bot.path("tiny.log"), hourly.collect::<String>()).unwrap();
    std::thread::scope(|scope| {
        for sender in 0..8 {
            let (bot, acknowledged) = (&bot, &acknowledged);
            scope.spawn(move || {
                for number in 0.. {
                    // Hours apart and under other names, so that each is an incident of its own.
                    let mut one =
                        alert(&format!("A{sender}-{number}"), json!({"service": "tiny"}), "14:30", None);
                    one["startsAt"] = json!(
                        ONSET.parse::<jiff::Timestamp>().unwrap()
                            + jiff::SignedDuration::from_hours(number * 8 + sender)
                    );
                    let sent = bot
                        .request("POST", "/api/alerts/alertmanager")
                        .bearer_auth(KEY)
                        .json(&group(&[one]))
                        .send();
                    let Ok(receipt) = sent.and_then(|response| response.json::<Value>()) else { return };
                    acknowledged.lock().unwrap().push(path_of(&receipt["runs"][0]));
                }
            });
        }
        eventually(|| (acknowledged.lock().unwrap().len() >= 100).then_some(()));
        bot.server.as_ref().unwrap().signal("KILL");
    });
    bot.boot();
    let acknowledged = acknowledged.into_inner().unwrap();
    assert!(bot.all("alerts", "").len() >= acknowledged.len());
    acknowledged.iter().for_each(|run| drop(bot.reported(run)));
}

#[test]
fn one_server_has_a_data_folder() {
    let bot = Bot::start(Size::Embedded, "");
    let second = bot.command(&["serve", "--listen", "127.0.0.1:0"]).output().unwrap();
    assert!(
        !second.status.success()
            && String::from_utf8_lossy(&second.stderr).contains("another `coroner serve`")
    );
}
