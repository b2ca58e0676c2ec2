//! Loki, Elasticsearch, OpenSearch, journald and commands.

use super::*;
use crate::receiver::{Receiver, ok, status};

const FILES: &str = "repo = 'repo'\nlogs = ['logs']";

/// Loki's `query_range` behind a proxy, with its defaults and limits.
fn loki(entries: Vec<Shipped>) -> Receiver {
    Receiver::serve(move |post, before| {
        let number = |name: &str| post.query.get(name).map(|text| text.parse::<i64>().unwrap());
        let (limit, start, end) =
            (number("limit").unwrap_or(100) as usize, number("start").unwrap(), number("end").unwrap());
        match () {
            () if post.path != "/proxy/loki/api/v1/query_range" => return status(404, "not found"),
            () if post.header("authorization") != "Bearer the-loki-token" => {
                return status(401, format!("expired: {}", post.header("authorization")));
            }
            () if post.header("x-scope-orgid") != "shop" => return status(401, "no org id"),
            () if limit > 5000 || end <= start => return status(400, "max entries limit per query exceeded"),
            () if before == 2 => {
                return status(429, ([("retry-after", "0")], "too many outstanding requests"));
            }
            () => {}
        }
        let mut page: Vec<&Shipped> = entries
            .iter()
            .filter(|entry| {
                (start..end).contains(&entry.nanos) && post.query["query"] == r#"{app="checkout-service"}"#
            })
            .collect();
        if post.query.get("direction").is_none_or(|direction| direction != "forward") {
            page.reverse();
        }
        let page = joined_as_loki_does(&page, limit);
        if page.iter().map(|entry| entry.line.len()).sum::<usize>() > 4 << 20 {
            std::thread::sleep(std::time::Duration::from_secs(90));
        }
        let stream = |(file, level): (&str, &str)| {
            let own = page.iter().filter(|entry| stream_of(entry) == (file, level));
            let values: Vec<Value> = own.map(|entry| json!([entry.nanos.to_string(), entry.line])).collect();
            (!values.is_empty()).then(|| json!({"stream": {"filename": format!("/var/log/{file}"), "detected_level": level}, "values": values}))
        };
        let streams =
            [("deploys.log", "info"), ("checkout-service.log", "info"), ("checkout-service.log", "error")]
                .map(stream);
        ok(
            json!({"status": "success", "data": {"resultType": "streams", "result": streams.into_iter().flatten().collect::<Vec<_>>()}}),
        )
    })
}

fn stream_of(entry: &Shipped) -> (&str, &str) {
    (entry.file, if entry.line.contains("\"error\"") { "error" } else { "info" })
}

/// This Loki answers each ten minutes apart. Before 3.7, it then cuts them to the limit by taking from streams in turns.
fn joined_as_loki_does<'a>(ordered: &[&'a Shipped], limit: usize) -> Vec<&'a Shipped> {
    let mut found = std::collections::VecDeque::new();
    for part in ordered.chunk_by(|one, next| one.nanos / 600_000_000_000 == next.nanos / 600_000_000_000) {
        if found.len() < limit {
            found.extend(part.iter().take(limit).map(|entry| (stream_of(entry), *entry)));
        }
    }
    let mut previous = None;
    let next = || {
        let (stream, entry) =
            found.remove(found.iter().position(|(stream, _)| Some(*stream) != previous).unwrap_or(0))?;
        previous = Some(stream);
        Some(entry)
    };
    std::iter::from_fn(next).take(limit).collect()
}

fn from_loki(server: &Receiver, more: &str) -> String {
    let token = if more.contains("token") { "" } else { ", token = 'the-loki-token'" };
    format!(
        "{{ loki = '{}/proxy', query = '{{app=\"{{{{service}}}}\"}}', tenant = 'shop'{token}{more} }}",
        server.url
    )
}

#[test]
fn loki_gives_what_the_files_give_however_its_pages_fall() {
    let bot = Bot::prepare(Size::Embedded, "");
    let (expected, server) = (gist(&read_from(&bot, FILES)), loki(shipped(&bot)));
    for page in [5000, 97] {
        assert_eq!(
            gist(&read_from(
                &bot,
                &format!("repo = 'repo'\nlogs = [{}]", from_loki(&server, &format!(", page = {page}")))
            )),
            expected
        );
    }
    let tied = |(file, second, number): (_, i64, _)| Shipped {
        nanos: (1_780_929_000 + second) * 1_000_000_000,
        file,
        line: format!("no time of its own, number {number}"),
    };
    let older = (-20..0).map(|second| ("checkout-service.log", second, 0));
    let nearly_crowded =
        loki(older.chain((0..9).map(|number| ("deploys.log", 0, number))).map(tied).collect());
    let report = read_from(&bot, &format!("logs = [{}]", from_loki(&nearly_crowded, ", page = 10")));
    assert_eq!((&gist(&report)[3], &*shortfall(&report)), (&json!(29), ""));

    let crowded = loki((0..30).map(|number| tied(("deploys.log", 0, number))).collect());
    let report = read_from(&bot, &format!("logs = ['logs', {}]", from_loki(&crowded, ", page = 10")));
    assert!(
        shortfall(&report).contains("share one timestamp")
            && each(&report["sources"]).any(|source| source["events"] == 10),
        "{}",
        report["sources"]
    );
}

#[test]
fn loki_is_asked_for_no_more_than_it_can_send() {
    let bot = Bot::prepare(Size::Embedded, "");
    // Long lines before the alert, and after it short ones that give no warning of the long ones that follow.
    let entry = |place: i64| Shipped {
        nanos: 1_780_929_600_000_000_000 + place * 10_000_000,
        file: "checkout-service.log",
        line: "word ".repeat(if (0..600).contains(&place) { 4 } else { 400 }),
    };
    let server = loki((-3000..3600).map(entry).collect());
    let report = read_from(&bot, &format!("logs = [{}]", from_loki(&server, "")));
    assert_eq!((&gist(&report)[3], &*shortfall(&report)), (&json!(6600), ""));
    let too_many =
        server.posts("").into_iter().filter(|post| post.query["limit"].parse::<u32>().unwrap() > 2000);
    assert!(too_many.map(|post| post.query["direction"].clone()).all(|direction| direction == "forward"));
}

#[test]
fn a_budget_is_spent_around_the_onset_and_is_not_taken_for_traffic() {
    let bot = Bot::prepare(Size::Embedded, "");
    let server = loki(shipped(&bot));
    let report = read_from(
        &bot,
        &format!(
            "repo = 'repo'\nlogs = ['logs/deploys.log', {}]",
            from_loki(&server, ", page = 200, max_mib = 1")
        ),
    );
    assert!(
        shortfall(&report).contains("budget") && report["verdict"].to_string().contains("cut short"),
        "{}",
        report["sources"]
    );
    assert!(
        is_near_onset(&report) && report["hypotheses"][0]["commit"] == bot.planted_commit(),
        "{}",
        gist(&report)
    );
    assert!(each(&report["hypotheses"]).all(|hypothesis| hypothesis["cause"] != "traffic"));
}

#[test]
fn a_source_that_is_down_or_empty_is_named_and_the_run_goes_on() {
    let bot = Bot::prepare(Size::Embedded, "");
    let server = loki(Vec::new());
    for (source, says) in [
        (from_loki(&server, ", token = 'expired-letters'"), "may have expired"),
        (from_loki(&server, ""), "gave nothing"),
        ("{ command = ['sleep', '60'], timeout_seconds = 1 }".into(), "out of time"),
        ("{ command = ['ls', '/nonexistent'] }".into(), "exited with 2"),
    ] {
        let report = read_from(&bot, &format!("repo = 'repo'\nlogs = ['logs', {source}]"));
        assert!(
            shortfall(&report).contains(says) && report["outcome"] == "cause_found",
            "{says}: {}",
            report["sources"]
        );
        let events = bot.json(&["runs", "show", "last", "--events"]).1;
        assert!(!format!("{report}{events}").contains("expired-letters"));
    }
}

#[test]
fn one_rule_serves_any_service_and_a_label_stays_a_value() {
    let mut bot = Bot::prepare(Size::Embedded, "");
    let server = loki(shipped(&bot));
    let command =
        format!("{{ command = ['cat', '{}/{{{{file|deploys}}}}.log'] }}", bot.path("logs").display());
    let query = from_loki(&server, "").replace("{{service}}", "{{app}}");
    std::fs::write(
        bot.path("coroner.toml"),
        format!("[services.'*']\nrepo = 'repo'\nlogs = [{query}, {command}]"),
    )
    .unwrap();
    bot.boot();
    let report = |labels: Value| {
        bot.reported(&path_of(
            &bot.post("/api/alerts/alertmanager", group(&[alert("Slow", labels, "14:40", None)]))["runs"][0],
        ))["report"]
            .clone()
    };
    assert_eq!(report(json!({"app": SERVICE}))["hypotheses"][0]["commit"], bot.planted_commit());
    let first = server.posts("").iter().map(|post| post.query["start"].clone()).min().unwrap();
    assert_eq!(first, "1780926000000000000", "an hour before the alert");

    bot.post(
        "/api/alerts/alertmanager",
        group(&[alert(
            "Odd",
            json!({"service": "other", "app": "x\"} or {a=\"", "file": "../tiny"}),
            "14:40",
            None,
        )]),
    );
    let failed = eventually(|| bot.all("runs", "service=other").pop().filter(|run| run["summary"] != ""));
    assert!(failed["summary"].as_str().unwrap().contains("the label file may hold only"), "{failed}");
    assert_eq!(server.posts("").last().unwrap().query["query"], r#"{app="x\"} or {a=\""}"#);
}

#[test]
fn journald_is_asked_for_the_window_and_a_narrower_one_if_that_is_too_much() {
    let mut bot = Bot::prepare(Size::Embedded, "");
    let entry = |entry: Shipped| {
        format!(
            "{} {}\n",
            entry.nanos / 1_000_000_000,
            json!({"__CURSOR": "s=1", "PRIORITY": "6", "__REALTIME_TIMESTAMP": (entry.nanos / 1000).to_string(), "_SYSTEMD_UNIT": "checkout-service.service", "MESSAGE": entry.line})
        )
    };
    std::fs::write(bot.path("journal"), shipped(&bot).into_iter().map(entry).collect::<String>()).unwrap();
    let script = format!(
        "#!/bin/sh\n[ \"$6\" = --unit=checkout-service ] && awk -v from=${{4#*@}} -v to=${{5#*@}} '$1 >= from && $1 <= to {{ print substr($0, 12) }}' {}",
        bot.path("journal").display()
    );
    std::fs::write(bot.path("script"), script).unwrap();
    // Copied by another process, since a file that this one has open for writing cannot be run.
    assert!(
        std::process::Command::new("install")
            .arg(bot.path("script"))
            .arg(bot.path("journalctl"))
            .status()
            .unwrap()
            .success()
    );
    bot.env.push(("PATH", format!("{}:/usr/bin:/bin", bot.path("").display())));
    for (budget, says) in [(100, ""), (4, "judged only from 14:06:40")] {
        let report = read_from(
            &bot,
            &format!(
                "repo = 'repo'\nlogs = ['logs/deploys.log', {{ journald = '{{{{service}}}}', max_mib = {budget} }}]"
            ),
        );
        assert!(
            report["hypotheses"][0]["commit"] == bot.planted_commit() && shortfall(&report).contains(says),
            "{}",
            gist(&report)
        );
    }
}

#[test]
fn elasticsearch_is_paged_inside_a_point_in_time() {
    let bot = Bot::prepare(Size::Embedded, "");
    let (expected, entries) = (gist(&read_from(&bot, FILES)), shipped(&bot));
    let server = Receiver::serve(move |post, before| {
        let body = post.json();
        match (&*post.path, post.header("authorization")) {
            (_, key) if key != "ApiKey the-elastic-key" => return status(401, "security_exception"),
            ("/logs-*/_pit" | "/_pit", _) => return ok(json!({"id": "point-0"})),
            _ if body["pit"]["id"] != format!("point-{before}") && before < 5
                || body["size"].as_u64() > Some(10_000) =>
            {
                return status(404, "search_context_missing_exception");
            }
            _ => {}
        }
        let bound = |name: &str| {
            body["query"]["bool"]["filter"][0]["range"]["@timestamp"][name]
                .as_str()
                .unwrap()
                .parse::<jiff::Timestamp>()
                .unwrap()
                .as_nanosecond() as i64
        };
        let (sign, window) =
            (if body["sort"][2]["_shard_doc"] == "asc" { 1 } else { -1 }, bound("gte")..bound("lt"));
        let after = body["search_after"][2].as_i64().map_or(i64::MIN, |place| place * sign);
        let mut hits: Vec<(i64, &Shipped)> = (0..)
            .zip(&entries)
            .filter(|(place, entry)| window.contains(&entry.nanos) && place * sign > after)
            .collect();
        hits.sort_by_key(|(place, _)| place * sign);
        let hit = |(place, entry): &(i64, &Shipped)| json!({"_source": {"message": entry.line, "log": {"file.path": entry.file}}, "sort": [entry.nanos, i64::MAX, place]});
        let hits: Vec<Value> = hits.iter().take(5000).map(hit).collect();
        ok(
            json!({"pit_id": format!("point-{}", before + 1), "timed_out": false, "_shards": {"failed": usize::from(before >= 7)}, "hits": {"hits": hits}}),
        )
    });
    let source = format!(
        "{{ elasticsearch = '{}', index = 'logs-*', api_key = 'the-elastic-key', line_field = 'message', stream_field = 'log.file.path' }}",
        server.url
    );
    assert_eq!(gist(&read_from(&bot, &format!("repo = 'repo'\nlogs = [{source}]"))), expected);
    assert_eq!(server.posts("/_pit").last().unwrap().method, "DELETE");
    assert!(
        shortfall(&read_from(&bot, &format!("repo = 'repo'\nlogs = [{source}]"))).contains("shards failed")
    );
}

#[test]
#[ignore = "needs OpenSearch"]
fn opensearch_gives_what_the_files_give() {
    let bot = Bot::prepare(Size::Embedded, "");
    let ([address, transport], folder) = ([free_address(), free_address()], bot.path("opensearch"));
    let mut command =
        std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/opensearch"));
    command.arg(&folder).args([&address, &transport].map(|address| address.rsplit(':').next().unwrap()));
    let (_server, url) = (Process::start(command, bot.path("opensearch.log")), format!("http://{address}"));
    eventually(|| {
        bot.client
            .get(format!("{url}/_cluster/health?wait_for_status=green"))
            .send()
            .ok()
            .filter(|reply| reply.status().is_success())
    });
    // Two indices of two shards, so that a document's number alone orders nothing.
    for index in ["logs-0", "logs-1"] {
        assert_eq!(
            answer(
                bot.client
                    .put(format!("{url}/{index}"))
                    .json(&json!({"settings": {"number_of_shards": 2, "number_of_replicas": 0}}))
            )
            .0,
            200
        );
    }
    let document = |(place, entry): (usize, Shipped)| {
        let time = jiff::Timestamp::from_nanosecond(entry.nanos.into()).unwrap();
        format!(
            "{}\n{}\n",
            json!({"index": {"_index": format!("logs-{}", place % 2)}}),
            json!({"@timestamp": time, "app": SERVICE, "message": entry.line, "log": {"file": {"path": entry.file}}})
        )
    };
    let without_a_line =
        [json!({}), json!({"message": null, "log": {"file": {"path": "metrics.log"}}})].map(|mut other| {
            (other["@timestamp"], other["app"]) = (json!("2026-06-08T14:20:00Z"), json!(SERVICE));
            format!("{}\n{other}\n", json!({"index": {"_index": "logs-0"}}))
        });
    let trace = ["2026-06-08T14:20:00Z ERROR failed", "java.lang.Error: no price"]
        .into_iter()
        .chain(["\tat a.B.c(B.java:1)"; 9]);
    let trace = trace.enumerate().map(|(offset, line)| {
        let document = json!({"@timestamp": "2026-06-08T14:20:00Z", "app": "traced", "message": line, "log": {"offset": offset}});
        format!("{}\n{document}\n", json!({"index": {"_index": format!("logs-{}", offset % 2)}}))
    });
    let documents = shipped(&bot).into_iter().enumerate().map(document).chain(without_a_line).chain(trace);
    let bulk =
        bot.client.post(format!("{url}/_bulk?refresh=true")).header("content-type", "application/x-ndjson");
    assert_eq!(answer(bulk.body(documents.collect::<String>())).1["errors"], false);

    let source = format!(
        "{{ opensearch = '{url}', index = 'logs-*', query = 'app:{{{{service}}}}', line_field = 'message', stream_field = 'log.file.path' }}"
    );
    assert_eq!(
        gist(&read_from(&bot, &format!("repo = 'repo'\nlogs = [{source}]"))),
        gist(&read_from(&bot, FILES))
    );
    assert!(
        each(&answer(bot.client.get(format!("{url}/_search/point_in_time/_all"))).1["pits"]).next().is_none()
    );
    let traced = read_from(&bot, &format!("logs = [{}]", source.replace("{{service}}", "traced")));
    assert_eq!((&traced["sources"][0]["events"], &traced["sources"][0]["unparsed"]), (&json!(1), &json!(0)));
    for mistaken in [source.replace("app:", "none:"), source.replace("'message'", "'msg'")] {
        assert!(
            shortfall(&read_from(&bot, &format!("logs = ['logs', {mistaken}]"))).contains("gave nothing")
        );
    }
    let prefixed = |prefix: &str| {
        let source = source.replace("app:{{service}}", &format!("app.keyword:{prefix}{{{{service}}}}*"));
        read_from(&bot, &format!("logs = ['tiny.log', {source}]"))
    };
    let is_read =
        |prefix| each(&prefixed(prefix)["sources"]).any(|source| source["events"].as_u64() > Some(1000));
    assert_eq!(["", "other-"].map(is_read), [true, false]);
}
