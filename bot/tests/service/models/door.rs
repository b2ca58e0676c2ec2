//! Failures, budgets and costs.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use super::*;
use crate::receiver::{Receiver, ok, status};

on_both!(a_spent_budget_is_said_and_a_retry_grants_more, a_resumed_run_pays_for_no_call_twice);

#[test]
fn a_model_revises_the_report_on_either_protocol() {
    for protocol in PROTOCOLS {
        let provider = Provider::start(protocol, |asked| match (asked.role, asked.turn) {
            ("coder", 0) => {
                Say::Calls(vec![("git_log", json!({})), ("query_events", json!({"group_by": "route"}))])
            }
            ("writer", 0) => Say::Text("I think it is the loop.".into()),
            ("writer", _) => Say::Text(format!(
                "Sure! ```json\n{}\n```",
                json!({"analysis": [{"cites": [asked.id_of("2 to 23")], "text": "Orders went from 2 to 23 queries"}]})
            )),
            _ => asked.usual(),
        });
        let bot = Bot::prepare(Size::Embedded, &provider.settings("prices = { standard = [2.0, 10.0] }"));
        let (report, calls) = (investigate(&bot, SERVICE), provider.asked().len() as f64);
        assert!(has_reading(&report), "{}", report["model"]);
        assert_eq!(
            (report["hypotheses"][0]["commit"].as_str(), report["model"]["tokens"].as_f64()),
            (Some(&*bot.planted_commit()), Some(1100.0 * calls))
        );
        assert!((report["model"]["cost"].as_f64().unwrap() - 0.003 * calls).abs() < 1e-9);
        let events = bot.json(&["runs", "show", "last", "--events"]).1["events"].as_array().unwrap().clone();
        let order: Vec<_> = of_type(&events, &["published", "called"])
            .iter()
            .map(|event| event["revision"].as_u64())
            .collect();
        assert_eq!(
            (order[0], order[order.len() - 1]),
            (Some(1), Some(2)),
            "the measured report goes out before any call"
        );

        bot.json(&["investigate", "slow", "--service", SERVICE, "--no-model"]);
        assert_eq!(provider.asked().len() as f64, calls);
    }
}

#[test]
fn a_stumbling_provider_is_waited_for_and_a_tier_is_fallen_back_from() {
    for protocol in PROTOCOLS {
        let times = Arc::new(Mutex::new(Vec::new()));
        let noted = times.clone();
        let provider = Provider::start(protocol, move |asked| {
            let mut times = noted.lock().unwrap();
            times.extend((asked.role == "critic").then(std::time::Instant::now));
            match (asked.role, &*asked.model) {
                ("writer", "standard") => {
                    Say::Raw(ok(json!({"error": {"code": 502, "message": "the model failed"}})))
                }
                ("writer", _) if asked.room == 300 => Say::Nothing,
                ("critic", _) if times.len() == 1 => {
                    Say::Raw(status(429, ([("retry-after", "1")], "slow down")))
                }
                ("critic", _) if times.len() == 2 => Say::Raw(status(529, "overloaded")),
                _ => asked.usual(),
            }
        });
        let report = investigate(
            &Bot::prepare(Size::Embedded, &provider.settings("fast = 'small'\nmax_tokens = 300")),
            SERVICE,
        );
        assert!(has_reading(&report) && report["model"]["cost"].is_null(), "{}", report["model"]);
        assert!(report["postmortem"].as_str().unwrap().contains("cost unknown"));
        let writers: Vec<_> = provider
            .asked()
            .into_iter()
            .filter(|asked| asked.role == "writer")
            .map(|asked| (asked.model, asked.room))
            .collect();
        assert_eq!(writers, [("standard".into(), 300), ("small".into(), 300), ("small".into(), 600)]);
        let times = times.lock().unwrap();
        assert!(times[1] - times[0] >= Duration::from_secs(1), "Retry-After is a promise to the provider");
    }
}

#[test]
fn a_dead_or_hanging_model_costs_only_the_polish() {
    let scripts: [fn(&Asked) -> Say; 4] = [
        |_| Say::Raw(status(401, "the-providers-key is not valid")),
        |_| Say::Raw(status(200, "<html>a proxy's page</html>")),
        |_| Say::Text("no JSON, ever".into()),
        |_| {
            std::thread::sleep(Duration::from_secs(30));
            Say::Nothing
        },
    ];
    for (script, protocol) in scripts.into_iter().zip(PROTOCOLS.into_iter().cycle()) {
        let provider = Provider::start(protocol, script);
        let bot = Bot::prepare(Size::Embedded, &provider.settings("timeout_seconds = 1"));
        let (code, report) = bot.json(&["investigate", "slow", "--service", SERVICE]);
        assert_eq!((code, report["hypotheses"][0]["commit"].as_str()), (0, Some(&*bot.planted_commit())));
        assert!(
            !has_reading(&report)
                && report["model"]["note"].is_string()
                && !report.to_string().contains("the-providers-key"),
            "{}",
            report["model"]
        );
    }
}

#[test]
fn a_model_that_keeps_failing_is_left_alone_and_each_call_has_a_span() {
    let (provider, collector) = (
        Provider::start("openai", |_| Say::Raw(status(503, ([("retry-after", "0")], "down")))),
        Receiver::start(|_, _| (200, String::new())),
    );
    let mut bot = Bot::prepare(Size::Embedded, &provider.settings(""));
    bot.env.extend([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.clone()),
        ("OTEL_BSP_SCHEDULE_DELAY", "50".into()),
    ]);
    bot.boot();
    bot.reaches(&bot.submit(SERVICE, "ann"), "completed");
    let before = provider.asked().len();
    let second = bot.reaches(&bot.submit(SERVICE, "ann"), "completed");
    assert!(second["report"]["model"]["note"].as_str().unwrap().contains("left alone"));
    assert_eq!(provider.asked().len(), before);
    eventually(|| {
        collector
            .posts("/v1/traces")
            .into_iter()
            .find(|post| post.body.contains("chat standard") && post.body.contains("gen_ai.provider.name"))
    });
}

#[test]
fn prompts_are_redacted_and_fit_the_smallest_context() {
    let provider = Provider::start("openai", |asked| match asked.role {
        "coder" | "analyst" => Say::Calls(vec![
            ("query_events", json!({"contains": &"password"[asked.turn..]})),
            ("query_events", json!({"group_by": "minute", "route": &"/print"[asked.turn.min(4)..]})),
        ]),
        _ => asked.usual(),
    });
    let bot = Bot::prepare(Size::Embedded, &provider.settings("context = 4000"));
    write_puzzle(&bot);
    investigate(&bot, "labels");
    let asked = provider.asked();
    assert!(
        asked.iter().any(|asked| asked.text.contains("[redacted]"))
            && asked.iter().all(|asked| !asked.text.contains("hunter2"))
    );
    assert!(
        provider.largest_request() / 3 + asked[0].room as usize <= 4000 + 400,
        "{}",
        provider.largest_request()
    );
    // It would call tools for ever.
    let turns: Vec<&Asked> = asked.iter().filter(|asked| asked.role == "coder").collect();
    assert!(
        turns.len() == 6
            && turns[1].text.contains("5 turns left")
            && turns[5].text.contains("last turn")
            && turns[5].tools.is_empty()
    );
}

fn a_spent_budget_is_said_and_a_retry_grants_more(size: Size) {
    let provider = Provider::start("openai", Asked::usual);
    let bot = Bot::start(
        size,
        &provider.settings("max_tokens = 100\ntokens_per_run = 20000\ntokens_per_day = 500"),
    );
    let run = bot.submit(SERVICE, "ann");
    let report = bot.reaches(&run, "completed")["report"].clone();
    assert!(
        report["outcome"] == "cause_found"
            && report["postmortem"].as_str().unwrap().contains("budget ran out")
    );
    assert!(provider.asked().iter().all(|asked| asked.role == "researcher"));
    bot.post(&format!("{run}/retry"), json!({}));
    let report = bot.reaches(&run, "completed")["report"].clone();
    assert!(has_reading(&report) && report["model"]["out_of_budget"] == false, "{}", report["model"]);
    assert_eq!(bot.call(KEY, "POST", &format!("{run}/retry"), &json!({})).0, 409);
    assert_eq!(
        bot.reaches(&bot.submit(SERVICE, "bob"), "completed")["report"]["model"]["calls"],
        0,
        "the day's budget is everyone's"
    );
    let deeper = path_of(&bot.post(&format!("{run}/again"), json!({}))["id"]);
    assert_eq!(bot.reported(&deeper)["report"]["model"]["calls"], 0, "a grant is for one run only");
}

fn a_resumed_run_pays_for_no_call_twice(size: Size) {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = Mutex::new(released);
    let provider = Provider::start("anthropic", move |asked| match (asked.role, asked.turn) {
        ("coder", 0) => Say::Calls(vec![("git_log", json!({}))]),
        ("coder", _) => {
            let _ = released.lock().unwrap().recv();
            asked.usual()
        }
        _ => asked.usual(),
    });
    let mut bot = Bot::start(size, &(provider.settings("") + "[queue]\nlease = '3s'"));
    let (run, coder) = (bot.submit(SERVICE, "ann"), |turn| {
        provider.asked().iter().filter(|asked| (asked.role, asked.turn) == ("coder", turn)).count()
    });
    eventually(|| (coder(1) == 1).then_some(()));
    eventually(|| Some(bot.get(&run)).filter(|run| run["report"].is_object() && run["status"] == "running"));
    bot.boot();
    drop(release);
    assert!(has_reading(&bot.reaches(&run, "completed")["report"]));
    assert_eq!((coder(0), coder(1)), (1, 2));
}

#[test]
fn a_reply_that_a_provider_reports_as_an_error_is_asked_for_again() {
    let provider = Provider::start("groq", |asked| match asked.role {
        "writer" if asked.room == 300 => Say::Raw(status(
            400,
            json!({"error": {"code": "json_validate_failed",
            "failed_generation": "max completion tokens reached before generating a valid document"}})
            .to_string(),
        )),
        "coder" if asked.effort != "none" => {
            Say::Raw(status(400, "Function tools with reasoning_effort are not supported"))
        }
        _ => asked.usual(),
    });
    let report = investigate(&Bot::prepare(Size::Embedded, &provider.settings("max_tokens = 300")), SERVICE);
    assert!(has_reading(&report), "{}", report["model"]);
    assert!(provider.asked().iter().any(|asked| asked.role == "coder" && asked.effort == "none"));
}
