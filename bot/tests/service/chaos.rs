//! `CORONER_TEST_JOBS=1000` gives the full size: 50 users.

use std::process::Command;

use super::{order::assert_in_order, *};

fn restart(service: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/services");
    assert!(
        Command::new(script)
            .args(["restart", &std::env::var("CORONER_TEST_SERVICES").unwrap(), service])
            .status()
            .unwrap()
            .success()
    );
}

/// How many jobs it has claimed and not finished.
fn busy(worker: &Process) -> usize {
    let said = worker.said();
    said.matches("\"claimed\"").count() - said.matches("\"finished\"").count()
}

/// Stops the oldest worker in the middle of a job.
fn freeze(bot: &Bot, keep_busy: &mut dyn FnMut(&Bot)) {
    eventually(|| {
        keep_busy(bot);
        bot.workers[0].signal("STOP");
        let is_busy = busy(&bot.workers[0]) > 0;
        if !is_busy {
            bot.workers[0].signal("CONT");
        }
        is_busy.then_some(())
    })
}

#[test]
#[ignore = "needs scripts/services"]
fn no_job_is_lost_doubled_or_reordered_while_everything_fails() {
    let jobs: usize = std::env::var("CORONER_TEST_JOBS").map_or(200, |jobs| jobs.parse().unwrap());
    let mut bot = Bot::start(Size::Cluster, "[queue]\nlease = \"4s\"\nattempts = 10\nslots = 4");
    (0..2).for_each(|_| bot.add_worker());
    let stuck = ["stuck", "tiny"].map(|service| bot.submit(service, "stuck"));
    let mut lanes = vec![Vec::new(); jobs / 20];
    let mut sent = 0;
    let mut submit = |bot: &Bot, count: usize| {
        for number in sent..sent + count {
            let user = number % lanes.len();
            let id = eventually(|| {
                let request =
                    bot.request("POST", "/api/runs").bearer_auth(KEY).header("Idempotency-Key", number);
                let service = if number % 19 == 0 { SERVICE } else { "tiny" };
                answer(request.json(&json!({"service": service, "user": user.to_string()})))
                    .1
                    .get("id")
                    .cloned()
            });
            lanes[user].push(path_of(&id));
        }
        sent += count;
    };

    for _ in 0..2 {
        submit(&bot, jobs / 5);
        freeze(&bot, &mut |bot| submit(bot, 1));
        bot.workers.remove(0);
        bot.add_worker();
    }
    submit(&bot, jobs / 5);
    freeze(&bot, &mut |bot| submit(bot, 1));
    std::thread::scope(|scope| {
        scope.spawn(|| restart("rabbitmq"));
        submit(&bot, jobs / 5);
        std::thread::sleep(std::time::Duration::from_secs(8));
    });
    bot.workers[0].signal("CONT");
    submit(&bot, jobs / 10);
    std::thread::scope(|scope| {
        scope.spawn(|| restart("postgresql"));
        submit(&bot, jobs / 10);
    });

    lanes.iter().for_each(|runs| assert_in_order(&bot, runs));
    assert_eq!(bot.all("runs", "").len(), sent + stuck.len());
    assert_eq!(stuck.each_ref().map(|run| bot.get(run)["status"].clone()), ["running", "queued"]);
    let resumed =
        lanes.iter().flatten().filter(|run| !of_type(&bot.events(run), &["resumed"]).is_empty()).count();
    println!("{sent} jobs of {} users; {resumed} were resumed by another attempt", lanes.len());
    bot.post(&format!("{}/cancel", stuck[0]), Value::Null);
    bot.reported(&stuck[1]);
    eventually(|| {
        bot.workers
            .iter()
            .all(|worker| worker.said().matches("\"message\":\"listening to RabbitMQ\"").count() >= 2)
            .then_some(())
    });
}
