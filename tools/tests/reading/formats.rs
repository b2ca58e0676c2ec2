use coroner_tools::{
    parse::{Level, Role, Unit},
    scan::Scan,
    time::Window,
};

use super::*;

/// What the samples in requests.txt must all come to.
const TWO_REQUESTS: &str =
    "GET /orders/{id} 12 ms 0 failed; POST /cart 1500 ms 1 failed; until 2026-03-04T10:00:02Z; 0 unparsed";

fn gist(profile: &Profile) -> String {
    let two_digits = |ms: f64| if ms < 100.0 { ms.round() } else { (ms / 100.0).round() * 100.0 };
    let route = |(name, stats): &(String, coroner_tools::measure::Stats)| {
        format!(
            "{name} {} ms {} failed; ",
            stats.latency_ms.map_or(0.0, |seen| two_digits(seen.p50)),
            stats.failed
        )
    };
    let mut routes: Vec<String> = profile.routes.iter().map(route).collect();
    routes.sort();
    format!("{}until {}; {} unparsed", routes.concat(), first_and_last(profile)[1], profile.source.unparsed)
}

#[test]
fn every_request_format_gives_the_same_two_requests() {
    let read = samples(include_str!("requests.txt")).map(|(name, sample)| (name, gist(&profile(sample))));
    assert_eq!(read.filter(|(_, gist)| gist != TWO_REQUESTS).collect::<Vec<_>>(), []);
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let mut misread = Vec::new();
    for (name, sample) in samples(include_str!("requests.txt")) {
        let utf16 = |order: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{sample}").encode_utf16().flat_map(order).collect::<Vec<u8>>()
        };
        for (way, saved) in [
            ("CRLF", sample.replace('\n', "\r\n").into_bytes()),
            ("CR", sample.replace('\n', "\r").into_bytes()),
            ("a byte-order mark", format!("\u{feff}{sample}").into_bytes()),
            ("UTF-16 LE", utf16(u16::to_le_bytes)),
            ("UTF-16 BE", utf16(u16::to_be_bytes)),
            ("empty lines", sample.replace('\n', "\n\n").into_bytes()),
            ("no last newline", sample.trim_end().into()),
            ("gzip", gzip(sample.as_bytes())),
            ("zstd", zstd::encode_all(sample.as_bytes(), 1).unwrap()),
        ] {
            misread
                .extend(Some((name, way, gist(&profile(saved)))).filter(|(.., gist)| gist != TWO_REQUESTS));
        }
    }
    assert_eq!(misread, []);
}

#[test]
fn every_message_format_gives_the_same_time_level_and_words() {
    let mut misread = Vec::new();
    for (name, sample) in samples(include_str!("messages.txt")) {
        let profile = profile(sample);
        let errors: Vec<_> = profile
            .templates
            .iter()
            .filter(|(_, level, _)| *level == Level::Error)
            .map(|(text, ..)| text.clone())
            .collect();
        let span = first_and_last(&profile);
        if span != ["2026-03-04T10:00:00Z", "2026-03-04T10:00:02Z"]
            || errors != ["no route to cache"]
            || profile.source.events != 2
        {
            misread.push((name, span, errors));
        }
    }
    assert_eq!(misread, []);
}

#[test]
fn databases_give_their_statements_and_durations() {
    let postgresql = "2026-03-04 10:00:00.000 UTC [7] LOG:  duration: 1500.000 ms  statement: SELECT a FROM t\n\tWHERE id = 81\n";
    let mysql = "# Time: 2026-03-04T10:00:01.500000Z\n# User@Host: app[app] @  [10.0.0.1]  Id: 9\n\
        # Query_time: 1.500000  Lock_time: 0.000100 Rows_sent: 1  Rows_examined: 9\nSET timestamp=1772618400;\nSELECT a FROM t\nWHERE id = 81;\n";
    for profile in [postgresql, mysql].map(profile) {
        assert_eq!(profile.templates[0].0, "SELECT a FROM t WHERE id = ?");
        assert_eq!(
            (profile.source.events, profile.source.unparsed, profile.latency_ms.unwrap().max),
            (1, 0, 1500.0)
        );
    }
}

#[test]
fn a_unit_comes_from_the_value_then_the_name_then_the_settings() {
    let seconds = FormatRule { unit: Some(Unit::S), ..in_utc() };
    for (rule, field, expected) in [
        (in_utc(), "duration_ms=2s", 2000.0),
        (in_utc(), "duration_us=2500", 2.5),
        (in_utc(), "took=1m2.5s", 62_500.0),
        (seconds, "took=3", 3000.0),
    ] {
        let profile = profile_under(rule, format!("ts=2026-03-04T10:00:00Z path=/ {field}\n"));
        assert_eq!(profile.latency_ms.unwrap().max, expected, "{field}");
    }
    assert!(profile("ts=2026-03-04T10:00:00Z path=/ took=30\n").source.notes[0].contains("state no unit"));
}

#[test]
fn a_request_with_no_latency_leaves_the_others_alone() {
    let log = "ts=2026-03-04T10:00:00Z path=/ status=200 took=30ms\nts=2026-03-04T10:00:05Z path=/ status=200 took=-\n";
    assert_eq!(profile(log).latency_ms.unwrap().max, 30.0);
}

#[test]
fn settings_describe_what_cannot_be_guessed() {
    let fields = [
        (Role::Time, "wann"),
        (Role::Method, "wie"),
        (Role::Path, "wo"),
        (Role::Status, "ok"),
        (Role::Latency, "dauer"),
    ];
    let fields = FormatRule {
        fields: fields.map(|(role, name)| (role, name.into())).into(),
        unit: Some(Unit::S),
        ..in_utc()
    };
    let regex = FormatRule {
        regex: Some(r"^(?P<duration_ms>\d+)\|(?P<status>\d+)\|(?P<request>[^|]+)\|(?P<time>.+)".into()),
        ..in_utc()
    };
    let log_format =
        FormatRule { log_format: Some("$request_time $status <$request> $time_iso8601".into()), ..in_utc() };
    for (rule, log) in [
        (
            fields,
            "wann=2026-03-04T10:00:00 wie=GET wo=/orders/81 ok=200 dauer=0.012\nwann=2026-03-04T10:00:02 wie=POST wo=/cart ok=500 dauer=1.5",
        ),
        (regex, "12|200|GET /orders/81|2026-03-04 10:00:00\n1500|500|POST /cart|2026-03-04 10:00:02"),
        (
            log_format,
            "0.012 200 <GET /orders/81 HTTP/1.1> 2026-03-04T10:00:00+00:00\n1.500 500 <POST /cart HTTP/1.1> 2026-03-04T10:00:02+00:00",
        ),
    ] {
        assert_eq!(gist(&profile_under(rule, log)), TWO_REQUESTS);
    }
}

#[test]
fn a_rotated_set_counts_each_line_once() {
    let lines = |seconds: std::ops::Range<i64>| {
        seconds.map(|second| request(second * 1000, "/", 1.0)).collect::<String>().into_bytes()
    };
    let (oldest, copy) = (gzip(&lines(0..100)), lines(100..220));
    let files = [
        ("app.log.2.gz", &oldest[..]),
        ("app.log.1", &copy),
        ("app.log.1.gz", &gzip(&copy)),
        ("app.log", &lines(200..300)),
    ];
    let (_folder, logs) = open(&files, in_utc());
    assert_eq!(logs.scan(&Scan::of(Window::ALL)).files.iter().map(|file| file.events).sum::<u64>(), 300);
}

#[test]
fn lines_that_make_no_sense_are_counted_and_shown() {
    let log =
        [request(0, "/", 1.0).as_bytes(), b"\xff\xfe?!\n{\"ts\": broken\n", request(1, "/", 1.0).as_bytes()]
            .concat();
    let source = profile(log).source;
    assert_eq!(
        (source.events, source.unparsed, source.unparsed_samples[1].clone()),
        (2, 2, (3, "{\"ts\": broken".into()))
    );
}

#[test]
fn a_status_deep_in_an_error_is_not_the_requests_own() {
    let log = "2026-03-04T10:00:00Z ERROR GET /cart broke: no prices: 503 from upstream\n2026-03-04T10:00:00Z INFO GET /cart -> 500 (2ms)\n";
    assert_eq!(profile(log).routes[0].1.count, 1);
}

#[test]
fn milliseconds_are_not_taken_for_seconds_because_most_requests_are_quick() {
    let line = |took| format!("ts=2026-03-04T10:00:00Z path=/ duration={took}\n");
    let log = |slowest| ["0.5", "0.7", "0.9", slowest].map(line).concat();
    assert_eq!(
        ["800.0", "1.5"].map(|slowest| profile(log(slowest)).latency_ms.unwrap().max),
        [800.0, 1500.0]
    );
}

#[test]
fn an_error_counts_though_it_has_no_level_or_no_time() {
    let request =
        r#"{"level":30,"time":1772618400000,"req":{"method":"GET","url":"/"},"res":{"statusCode":500}"#;
    for (log, words) in [
        (format!(r#"{request},"err":{{"message":"no price"}},"msg":"request errored"}}"#), "no price"),
        (format!("{request}}}\n\n<--- GC --->\nFATAL ERROR: heap out of memory\n"), "out of memory"),
    ] {
        let templates = profile(log).templates;
        assert!(
            templates.iter().any(|(text, level, _)| text.contains(words) && *level >= Level::Error),
            "{templates:?}"
        );
    }
    assert_eq!(profile(format!("{request}}}\nsearched for: don't panic\n")).source.unparsed, 1);
}
