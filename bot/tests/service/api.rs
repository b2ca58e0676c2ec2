use super::*;

on_both!(
    a_run_is_submitted_once_streamed_and_exported,
    lists_page_and_filter,
    an_unsatisfied_critic_leaves_the_decision_to_a_person,
    the_terminal_does_the_same,
    mistakes_are_named,
);

fn a_run_is_submitted_once_streamed_and_exported(size: Size) {
    let bot = Bot::start(size, "");
    let submit = |description: &str| {
        let request = bot.request("POST", "/api/runs").bearer_auth(KEY).header("Idempotency-Key", "once");
        answer(request.json(&json!({"description": description, "service": SERVICE, "at": ONSET})))
    };
    let first = submit("it is slow");
    assert_eq!((first.0, &submit("it is slow"), submit("it is down").0), (202, &first, 409));

    let run = path_of(&first.1["id"]);
    let replica = (size == Size::Cluster).then(|| bot.replica());
    let stream = |after: usize| {
        let request =
            bot.client.get(format!("{}{run}/events", replica.as_ref().map_or(&bot.url, |(_, url)| url)));
        answer(request.bearer_auth(KEY).header("Last-Event-ID", after))
    };
    let events = bot.events(&run);
    assert_eq!([&events[0]["type"], &events[events.len() - 1]["type"]], ["queued", "completed"]);
    let rest = stream(3).1;
    assert!(rest.as_str().unwrap().starts_with("id: 4\n"));
    assert_eq!((&events_in(rest.as_str().unwrap())[..], stream(events.len()).0), (&events[3..], 204));

    let report = &bot.get(&run)["report"];
    assert_eq!(report["hypotheses"][0]["commit"], bot.planted_commit());
    assert_eq!(bot.get(&format!("{run}/postmortem.md")), report["postmortem"]);
}

fn lists_page_and_filter(size: Size) {
    let bot = Bot::start(size, "");
    let mut runs: Vec<String> = (0..5).map(|_| bot.submit("stuck", "ann")).collect();
    runs.push(bot.submit("tiny", "bob"));
    bot.reaches(&runs[0], "running");
    bot.reported(&runs[5]);
    let first = bot.get("/api/runs?limit=4");
    let second = bot.get(&format!("/api/runs?limit=4&before={}", first["next"].as_str().unwrap()));
    let listed = [&first, &second]
        .into_iter()
        .flat_map(|page| page["runs"].as_array().unwrap())
        .map(|run| path_of(&run["id"]));
    assert_eq!((listed.rev().collect::<Vec<_>>(), &second["next"]), (runs, &Value::Null));
    let filters =
        ["status=queued", "service=tiny", "lane=key:admin/ann", "outcome=inconclusive", "lane=%00'--"];
    assert_eq!(filters.map(|filter| bot.all("runs", filter).len()), [4, 1, 5, 1, 0]);
}

fn an_unsatisfied_critic_leaves_the_decision_to_a_person(size: Size) {
    let bot = Bot::start(
        size,
        "[review]\nthreshold = 1.0\n[queue]\nslots = 1\n[services.unversioned]\nlogs = [\"logs\"]",
    );
    // One slot and one lane: each gets this far only if those before it hold neither.
    let runs = [(); 3].map(|()| bot.submit("unversioned", "ann"));
    for run in &runs {
        assert!(
            bot.reaches(run, "awaiting_decision")["report"]["postmortem"]
                .as_str()
                .unwrap()
                .contains("did not pass the critic")
        );
    }
    let decide = |run: &str, body| bot.call(KEY, "POST", &format!("{run}/decide"), &body);
    assert_eq!(decide(&runs[0], json!({"decision": "accept"})).1["status"], "completed");
    assert_eq!(decide(&runs[0], json!({"decision": "abort"})).0, 409);
    assert_eq!(decide(&runs[1], json!({"decision": "abort"})).1["status"], "cancelled");
    assert_eq!(decide(&runs[2], json!({"decision": "retry", "hint": "look at /api/orders"})).0, 200);
    assert_eq!(of_type(&bot.events(&runs[2]), &["published"])[1]["revision"], 2);
    assert!(bot.get(&runs[2])["report"]["postmortem"].as_str().unwrap().contains("look at /api/orders"));
}

fn the_terminal_does_the_same(size: Size) {
    let bot = Bot::start(size, "");
    let runs = |line: &str| {
        let output = bot
            .command(&format!("runs {line} --format json").split(' ').collect::<Vec<_>>())
            .output()
            .unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };
    let run = path_of(&runs("submit --service stuck")["id"]);
    bot.reaches(&run, "running");
    assert!(runs("resume last")["error"]["message"].as_str().unwrap().contains("in the queue"));
    assert!(runs("decide last accept")["error"]["message"].as_str().unwrap().contains("awaits no decision"));
    assert_eq!(runs("cancel last")["run"]["status"], "cancelled");
    assert_eq!(path_of(&runs("list --status cancelled")["runs"][0]["id"]), run);
    bot.open_gate();
    runs("retry last");
    assert_eq!(runs("follow last"), bot.reported(&run)["report"]);
    assert_eq!(bot.get("/api/audit")["entries"][0]["actor"], "terminal:sam");
}

fn mistakes_are_named(size: Size) {
    let bot = Bot::start(size, "");
    for (method, path, body, status, named) in [
        ("POST", "/api/runs", json!({"service": "cart"}), 400, "there are: checkout-service, stuck, tiny"),
        ("POST", "/api/runs", json!({"service": "tiny", "at": "soon"}), 400, "is no time"),
        ("POST", "/api/runs", json!({"service": "tiny", "logs": ["/"]}), 400, "unknown field `logs`"),
        ("POST", "/api/runs", json!({"service": "tiny", "user": "\0"}), 400, "control characters"),
        ("POST", "/api/runs", json!({"description": "x".repeat(70_000)}), 413, "64 KiB"),
        ("GET", "/api/runs?status=done", Value::Null, 400, "awaiting_decision"),
        ("GET", "/api/runs?limit=many", Value::Null, 400, "limit"),
        ("GET", "/api/runs/%00", Value::Null, 404, "no such run"),
    ] {
        let (got, problem) = bot.call(KEY, method, path, &body);
        assert!(
            got == status && problem["error"]["message"].as_str().unwrap().contains(named),
            "{got}: {problem}"
        );
    }
}
