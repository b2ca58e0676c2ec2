use coroner_tools::{
    scan::Scan,
    time::{MINUTE, SECOND, Window},
};

use super::*;

#[test]
fn percentiles_are_within_one_percent_at_any_thread_count() {
    // Spread over five orders of magnitude, in no order, and over many blocks.
    let mut latencies: Vec<f64> = (0..60_000u64)
        .map(|n| (10f64.powf((n * 7919 % 60_000) as f64 / 12_000.0) * 100.0).round() / 100.0)
        .collect();
    let log: String = (0..).zip(&latencies).map(|(n, took)| request(n * 50, "/a", *took)).collect();
    let (_folder, logs) = open(&[("app.log", log.as_bytes())], in_utc());
    latencies.sort_by(f64::total_cmp);
    for threads in [1, 2, 3, 8] {
        let profile = Profile::of(&logs, 0, Some(threads));
        let found = profile.latency_ms.unwrap();
        assert_eq!(profile.source.events, 60_000);
        for (found, rank) in [(found.p50, 30_000), (found.p95, 57_000), (found.p99, 59_400)] {
            assert!((found / latencies[rank - 1] - 1.0).abs() <= 0.01, "{threads} threads: {found}");
        }
    }
}

#[test]
fn endless_distinct_paths_are_folded_and_still_counted() {
    let word =
        |n: i64| n.to_string().bytes().map(|digit| char::from(digit - b'0' + b'g')).collect::<String>();
    let log: String = (0..30_000)
        .map(|n| request(n, &format!("/{}/{}", word(n), word(n * 7)), 1.0) + &request(n, "/cart", 1.0))
        .collect();
    let (_folder, logs) = open(&[("app.log", log.as_bytes())], in_utc());
    let table = logs.scan(&Scan::of(Window::ALL)).requests;
    assert!(table.rows.len() <= 2000 && table.folded > 0);
    assert_eq!(table.rows.iter().map(|row| row.count).sum::<u64>(), 60_000);
    assert!(table.rows.iter().any(|row| row.key.text == "GET /cart" && row.count == 30_000));
}

#[test]
fn an_overlong_line_is_skipped_and_said_to_be() {
    let source =
        profile([request(0, "/", 1.0), "x".repeat(9 << 20), "\n".into(), request(1, "/", 1.0)].concat())
            .source;
    assert_eq!((source.events, source.shortfalls), (2, vec!["lines over 8 MiB skipped: 1".to_owned()]));
}

#[test]
fn deep_nesting_is_stepped_over() {
    let log = format!(
        "{{\"a\":{}1{},\"time\":\"2026-03-04T10:00:00Z\"}}\n",
        "{\"a\":".repeat(100_000),
        "}".repeat(100_000)
    );
    assert_eq!(profile(log).source.events, 1);
}

#[test]
fn a_damaged_archive_gives_what_it_can_and_is_incomplete() {
    let packed = gzip((0..20_000).map(|n| request(n, "/", n as f64)).collect::<String>().as_bytes());
    let source = profile(&packed[..packed.len() / 2]).source;
    assert!((5000..20_000).contains(&source.events) && !source.is_complete());
}

#[test]
fn an_archive_that_unpacks_without_end_is_refused() {
    let frame = |text: &[u8]| zstd::encode_all(text, 1).unwrap();
    let source =
        profile([frame(request(0, "/", 1.0).as_bytes()), frame(&vec![b'x'; 16 << 20]).repeat(4000)].concat())
            .source;
    assert!(source.shortfalls.iter().any(|text| text.contains("times its size")), "{source:?}");
}

#[test]
fn a_file_may_grow_shrink_or_rotate_after_it_was_found() {
    let log: String = (0..1000).map(|n| request(n, "/", 1.0)).collect();
    let after = |change: &dyn Fn(&std::path::Path)| {
        let (folder, logs) = open(&[("app.log", log.as_bytes())], in_utc());
        change(&folder.path().join("app.log"));
        let source = Profile::of(&logs, 0, None).source;
        (source.events, source.is_complete())
    };
    assert_eq!(after(&|path| std::fs::write(path, log.repeat(2)).unwrap()), (1000, true));
    assert_eq!(after(&|path| std::fs::write(path, request(0, "/", 1.0)).unwrap()), (1, false));
    assert_eq!(
        after(&|path| std::fs::rename(path, path.with_extension("old"))
            .and_then(|()| std::fs::write(path, ""))
            .unwrap()),
        (0, false)
    );
}

#[test]
fn a_narrow_window_is_sought_only_while_the_file_is_in_order() {
    let padding = "x".repeat(1000);
    let mut lines: Vec<String> =
        (0..80_000).map(|second| request(second * 1000, &format!("/?{padding}"), 1.0)).collect();
    let window = Window::new(TEN_O_CLOCK + 70_000 * SECOND, TEN_O_CLOCK + 70_000 * SECOND + 10 * MINUTE);
    let read = |lines: &[String]| {
        let (_folder, logs) = open(&[("app.log", lines.concat().as_bytes())], in_utc());
        let stats = logs.scan(&Scan::of(window)).files.remove(0);
        (stats.events, stats.notes.iter().any(|note| note.contains("only the part")))
    };
    assert_eq!(read(&lines), (600, true));
    // Two hosts' logs, one after the other.
    lines.sort_by_key(|line| line.as_bytes()[21] % 2);
    assert_eq!(read(&lines), (600, false));
}
