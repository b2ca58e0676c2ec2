use super::*;

#[test]
fn the_demo_names_the_planted_commit_and_says_that_it_is_simulated() {
    let home = Home::with_incident();
    let report = home.sh("demo --format json").json();
    assert_eq!(report["hypotheses"][0]["commit"], home.planted_commit());
    assert_eq!(
        (&report["outcome"], &report["onset"], &report["version"]),
        (&"cause_found".into(), &"2026-06-08T14:32:00Z".into(), &1.into())
    );
    for format in ["text", "markdown", "html"] {
        let shown = home.run(&["demo", "--format", format]).out;
        assert!(
            shown.contains("Simulated data")
                && shown.contains("from 2 to 23 queries")
                && shown.contains("back to v2.4.0"),
            "{shown}"
        );
    }
}

#[test]
fn a_sentence_is_enough_and_its_claims_are_only_leads() {
    let home = Home::with_incident();
    let sentence = format!(
        "P95 latency in checkout-service jumped from 45ms to 9999ms at 2026-06-08T14:10Z. A deploy (v7.7.7) finished at 14:02. Logs are at {}/. The repo is at ~/repo.",
        home.path("logs").display()
    );
    let report = home.run(&["investigate", &sentence, "--format", "json"]).json();
    assert_eq!(
        (&report["hypotheses"][0]["commit"], &report["onset"]),
        (&home.planted_commit().into(), &"2026-06-08T14:32:00Z".into())
    );
    assert!(!report["verdict"].to_string().contains("9999"));
    assert!(
        report["postmortem"]
            .as_str()
            .unwrap()
            .contains("v7.7.7, and neither the logs nor the tags confirm it")
    );
}

#[test]
fn logs_come_from_standard_input_and_the_alert_from_a_file() {
    let home = Home::with_incident();
    home.write("alert.json", r#"{"alerts":[{"labels":{"alertname":"Slow","service":"checkout-service"},"startsAt":"2026-06-08T14:40:00Z"}]}"#);
    let mut command = home.command(&["investigate", "--logs", "-", "--alert", "alert.json"]);
    let ran = Ran::from(
        command.stdin(std::fs::File::open(home.path("logs/checkout-service.log")).unwrap()).output().unwrap(),
    );
    assert_eq!(ran.code, 3, "without a repository the cause is open");
    assert!(ran.out.contains("got slower") && ran.out.contains("The alert fired at 14:40:00"), "{}", ran.out);
}

#[test]
fn since_and_until_bound_what_is_read() {
    let ran = Home::with_incident()
        .sh("investigate --logs logs --since 2026-06-08T13:10Z --until 2026-06-08T14:20Z --format json");
    assert_eq!((ran.code, &ran.json()["outcome"]), (0, &"no_incident".into()));
}

#[test]
fn progress_goes_to_standard_error_and_colour_only_where_wanted() {
    let home = Home::new();
    let piped = home.sh("demo");
    assert!(
        piped.err.contains("reading the logs")
            && !piped.out.contains("reading the logs")
            && piped.out.contains('█')
    );
    let has_colour = |variables: &[(&str, &str)]| {
        home.command(&["demo"]).envs(variables.iter().copied()).output().unwrap().stdout.contains(&0x1b)
    };
    assert_eq!(
        [
            has_colour(&[]),
            has_colour(&[("CLICOLOR_FORCE", "1")]),
            has_colour(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")])
        ],
        [false, true, false]
    );
}

#[test]
fn a_reader_that_leaves_early_is_no_failure() {
    let home = Home::new();
    let mut child = home.command(&["demo"]).spawn().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn logs_shows_what_was_understood() {
    let home = Home::with_incident();
    let file = &home.sh("logs logs --format json").json()["files"][0];
    let lines = std::fs::read_to_string(home.path("logs/checkout-service.log")).unwrap().lines().count();
    assert_eq!(
        (&file["format"], &file["events"], &file["unparsed"]),
        (&"json".into(), &lines.into(), &0.into())
    );
    let text = home.sh("logs logs/*.log").out;
    assert!(
        ["latency=duration_ms", "milliseconds", "GET /api/orders/{id}: p50", "coupon code has expired"]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
}
