use coroner_tools::time::DateOrder;

use super::*;

/// The first time in the second of two files, where the machine's own zone must play no part.
fn first_time_beside(other: &str, own: &str) -> String {
    let (_folder, logs) =
        open(&[("a.log", other.as_bytes()), ("b.log", own.as_bytes())], FormatRule::default());
    first_and_last(&Profile::of(&logs, 1, None))[0].clone()
}

#[test]
fn a_configured_zone_applies_only_to_times_without_one() {
    let rule = FormatRule { zone: Some("+05:30".into()), ..FormatRule::default() };
    let profile = profile_under(rule, "2026-03-04 15:30:00 INFO a\n2026-03-04T10:00:02Z INFO b\n");
    assert_eq!(first_and_last(&profile), ["2026-03-04T10:00:00Z", "2026-03-04T10:00:02Z"]);
    assert!(profile.source.notes[0].contains("the configured zone"));
}

#[test]
fn other_evidence_proves_a_zone() {
    let each = |line: &dyn Fn(u32) -> String| (0..50).map(line).collect::<String>();
    let other = each(&|n| format!("ts=2026-03-04T10:{n:02}:00Z request_id=0b28201590ae32{n:02} msg=seen\n"));
    let same_requests = each(&|n| format!("2026-03-04 15:45:{n:02} INFO request_id=0b28201590ae3200 done\n"));
    let same_span =
        each(&|n| format!("2026-03-04 {}:{:02}:00 INFO tick\n", 15 + (45 + n) / 60, (45 + n) % 60));
    let own_lines = "2026-03-04 15:45:00 INFO a\n[2026-03-04 15:45:01 +0545] [1] [INFO] b\n";
    let restated = "2026-03-04 15:45:00 INFO Started job at 2026-03-04 15:45:00 +0545\n";
    for own in [&same_requests, &same_span, own_lines, restated] {
        assert_eq!(first_time_beside(&other, own), "2026-03-04T10:00:00Z", "{own}");
    }
}

#[test]
fn a_missing_year_is_the_one_nearest_the_incident() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("syslog"),
        "Dec 31 23:59:59 web shop[1]: a\nJan  1 00:00:01 web shop[1]: b\n",
    )
    .unwrap();
    let near = "2027-01-01T00:10:00Z".parse::<jiff::Timestamp>().unwrap().as_microsecond();
    let logs = Logs::open(
        &[folder.path().display().to_string()],
        &Options { rules: vec![in_utc()], near: Some(near), ..Options::default() },
    );
    assert_eq!(
        first_and_last(&Profile::of(&logs, 0, None)),
        ["2026-12-31T23:59:59Z", "2027-01-01T00:00:01Z"]
    );
}

#[test]
fn an_ambiguous_date_is_settled_by_the_file_or_the_settings_or_else_disclosed() {
    assert_eq!(
        first_and_last(&profile("03/04/2026 10:00:00 INFO a\n13/04/2026 10:00:00 INFO b\n"))[0],
        "2026-04-03T10:00:00Z"
    );
    let guessed = profile("03/04/2026 10:00:00 INFO a\n");
    assert_eq!(first_and_last(&guessed)[0], "2026-03-04T10:00:00Z");
    assert!(guessed.source.notes.iter().any(|note| note.contains("date_order")));
    let day_first = FormatRule { date_order: Some(DateOrder::Dmy), ..in_utc() };
    assert_eq!(
        first_and_last(&profile_under(day_first, "03/04/2026 10:00:00 INFO a\n"))[0],
        "2026-04-03T10:00:00Z"
    );
}

#[test]
fn a_quiet_file_is_in_the_zone_that_a_busy_one_was_proven_to_be_in() {
    let stated: String = (0..100).map(|second| request(second * 1000, "/", 1.0)).collect();
    let busy = stated.replace("T10:", "T04:").replace("Z ", " ");
    let files = [("a-deploy.log", "2026-03-04 04:01:00 deployed v2\n"), ("b.log", &busy), ("c.log", &stated)];
    let (_folder, logs) = open(&files.map(|(name, text)| (name, text.as_bytes())), FormatRule::default());
    assert_eq!(first_and_last(&Profile::of(&logs, 0, None))[0], "2026-03-04T10:01:00Z");
}
