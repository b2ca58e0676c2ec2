//! Causes other than a line in a stack trace, each beside an innocent deploy.

use coroner_investigator::{
    agents::Agents,
    report::{Cause, Outcome},
    request::Request,
};

use crate::scene::*;

fn after_an_innocent_deploy() -> Scene {
    let (mut scene, _) = Scene::with_cart();
    let release = scene.innocent();
    scene.deploy(0, release);
    scene.healthy(-30..0);
    scene
}

#[test]
fn errors_name_the_dependency_or_the_resource() {
    for (error, cause, service) in [
        ("ERROR dial tcp: lookup rates.internal: no such host", Cause::Dependency, "rates"),
        ("ERROR Get \"https://tax.example.com/v1\": x509: certificate has expired", Cause::Dependency, "tax"),
        ("ERROR pq: terminating connection due to administrator command", Cause::Dependency, "postgresql"),
        ("ERROR pq: cannot execute UPDATE in a read-only transaction", Cause::Dependency, "postgresql"),
        ("ERROR write /data/receipts: no space left on device", Cause::Resource, "shop"),
    ] {
        let scene = after_an_innocent_deploy();
        scene.failing(0..10, error);
        assert_finds(&scene.report(), cause, service);
    }
}

#[test]
fn a_mistake_in_the_code_that_mentions_a_timeout_blames_no_dependency() {
    let scene = after_an_innocent_deploy();
    scene.failing(
        0..10,
        &CRASH.replace(
            "ZeroDivisionError: division by zero",
            "AttributeError: 'Cart' object has no attribute 'timeout'",
        ),
    );
    assert!(scene.report().hypotheses.iter().all(|hypothesis| hypothesis.cause != Cause::Dependency));
}

#[test]
fn a_host_that_a_commit_brought_in_is_that_commits_fault() {
    let (mut scene, _) = Scene::with_cart();
    let culprit = scene.commit(&[("config/app.toml", "rates = \"http://ratez.internal:8080\"\n")]);
    let release = scene.innocent();
    scene.deploy(0, release);
    scene.healthy(-30..0);
    scene.failing(0..10, "ERROR dial tcp: lookup ratez.internal: no such host");
    assert_accuses(&scene.report(), culprit);
}

#[test]
fn a_surge_names_its_client() {
    let scene = Scene::new();
    let from = |client: &str, took: &str| format!("INFO client={client} GET /cart 200 {took}");
    scene.repeat("shop.log", -30..0, &[&from("192.0.2.1", "20ms"), &from("192.0.2.2", "20ms")]);
    scene.repeat("shop.log", 0..10, &[&*from("198.51.100.7", "900ms"); 20]);
    let report = scene.report();
    assert_finds(&report, Cause::Traffic, "shop");
    assert!(report.hypotheses[0].summary.contains("198.51.100.7"));
}

#[test]
fn a_flag_is_blamed_only_if_the_code_reads_it() {
    for (flag, outcome) in [("new_totals", Outcome::CauseFound), ("dark_mode", Outcome::Inconclusive)] {
        let mut scene = Scene::new();
        let release = scene.commit(&[(
            "app/cart.py",
            "@app.get(\"/cart\")\ndef show():\n    return fresh() if flags.on(\"new_totals\") else old()\n",
        )]);
        scene.deploy(-3000, release);
        scene.log("flags.log", 0, &format!("flag {flag} enabled"));
        scene.healthy(-30..0);
        scene.failing(0..10, "ERROR totals do not add up");
        let report = scene.report();
        assert_eq!(
            (report.outcome, report.hypotheses[0].summary.contains(flag)),
            (outcome, true),
            "{}",
            report.postmortem
        );
    }
}

#[test]
fn a_leak_is_traced_past_a_later_innocent_deploy() {
    let (mut scene, _) = Scene::with_cart();
    let culprit = scene.commit(&[(
        "app/cart.py",
        &format!("SEEN = []\n{}", CART.replace("    items =", "    SEEN.append(cart)\n    items =")),
    )]);
    scene.deploy(-200, culprit);
    let innocent = scene.innocent();
    scene.deploy(-20, innocent);
    scene.healthy(-240..0);
    scene.failing(0..10, "ERROR MemoryError: cannot allocate memory");
    assert_accuses(&scene.report(), culprit);
}

#[test]
fn nothing_is_wrong_only_if_whole_logs_cover_the_alert() {
    let scene = after_an_innocent_deploy();
    scene.healthy(0..10);
    // A few slow requests are no incident.
    (0..3).for_each(|_| scene.log("shop.log", 5, "INFO GET /cart 200 4000ms"));
    let alert_at =
        |minute| report(Request { at: Some(at(minute)), ..scene.request() }, Agents::default()).outcome;
    assert_eq!([alert_at(8), alert_at(60)], [Outcome::NoIncident, Outcome::Inconclusive]);
    scene.append("core.log", "\0\u{1}\u{2}\u{3}");
    assert_eq!(alert_at(8), Outcome::Inconclusive);
}

#[test]
fn a_log_that_begins_late_shows_nothing_new_by_beginning() {
    let scene = Scene::new();
    scene.log("deploys.log", -120, "deployed shop v1.0.0");
    scene.repeat(
        "shop.log",
        0..20,
        &[
            "INFO cart saved", "INFO cart loaded", "INFO cart sent", "INFO cart seen", "INFO cart kept",
            "ERROR coupon has expired",
        ],
    );
    assert_eq!(scene.report().onset, None);
}

#[test]
fn an_outage_older_than_the_logs_is_not_nothing() {
    let scene = Scene::new();
    scene.failing(0..10, "ERROR totals do not add up");
    let report = scene.report();
    assert_eq!((report.outcome, report.onset), (Outcome::Inconclusive, None));
}

#[test]
fn across_services_the_fault_lies_where_the_time_goes() {
    let scene = Scene::new();
    scene.append("spans.csv", "trace_id,span_id,parent_id,service,operation,start_time,duration_ms\n");
    for second in (-600..300).step_by(2) {
        let (time, lost) =
            (coroner_tools::time::timestamp(at(0) + second * 1_000_000), if second < 0 { 0 } else { 800 });
        for (depth, service) in ["shop", "prices", "rates"].iter().enumerate() {
            let took = 30 - 8 * depth + lost;
            scene.append(
                "spans.csv",
                &format!("trace{second},s{},s{depth},{service},work,{time},{took}\n", depth + 1),
            );
        }
    }
    assert_finds(&scene.report(), Cause::ServiceFault, "rates");
}

#[test]
fn a_dependency_with_no_logs_is_named_by_its_client() {
    let mut scene = Scene::new();
    let release = scene.commit(&[
        ("app/cart.py", "@app.get(\"/cart\")\ndef show():\n    return tax.fetch_rate()\n"),
        ("app/clients/tax.py", "def fetch_rate():\n    return get(URL)\n"),
    ]);
    scene.deploy(-3000, release);
    scene.healthy(-30..0);
    scene.failing(0..10, "ERROR call failed: unexpected status 503");
    assert_finds(&scene.report(), Cause::Dependency, "tax");
}

#[test]
fn a_shortage_is_named_as_the_cause_only_where_no_release_came_just_before() {
    for (deployed, outcome) in [(-1, Outcome::Inconclusive), (-25, Outcome::CauseFound)] {
        let (mut scene, _) = Scene::with_cart();
        let release = scene.innocent();
        scene.deploy(deployed, release);
        scene.healthy(-30..0);
        scene.failing(0..10, "ERROR OSError: [Errno 24] Too many open files");
        let report = scene.report();
        assert_eq!((report.outcome, report.hypotheses[0].cause), (outcome, Cause::Resource), "{deployed}");
    }
}

#[test]
fn a_proxy_of_any_name_is_no_dependency_but_a_backend_with_the_same_routes_is() {
    for (extra_ms, is_blamed) in [(4, false), (-8, true)] {
        let scene = after_an_innocent_deploy();
        let lines = |[cart, menu]: [i32; 2]| {
            [format!("INFO GET /cart 200 {cart}ms"), format!("INFO GET /menu 200 {menu}ms")]
        };
        let log =
            |file, minutes, times| scene.repeat(file, minutes, &lines(times).each_ref().map(String::as_str));
        log("shop.log", 0..10, [900, 10]);
        log("porch.log", -30..0, [20 + extra_ms, 10 + extra_ms]);
        log("porch.log", 0..10, [900 + extra_ms, 10 + extra_ms]);
        let report = scene.report();
        assert_eq!(
            report.hypotheses.iter().any(|it| it.service.as_deref() == Some("porch")),
            is_blamed,
            "{}",
            report.postmortem
        );
    }
}

#[test]
fn a_process_that_died_at_the_alert_is_not_nothing() {
    for (status, outcome) in [(0, Outcome::NoIncident), (-6, Outcome::Inconclusive)] {
        let scene = after_an_innocent_deploy();
        scene.healthy(0..10);
        scene.log("supervisor.log", 7, &format!("WARN shop exited (status {status}); restarting"));
        let report = report(Request { at: Some(at(8)), ..scene.request() }, Agents::default());
        assert_eq!(report.outcome, outcome, "{}", report.postmortem);
    }
}

#[test]
fn a_metric_of_few_readings_says_so_and_yields_to_the_logs() {
    let scene = Scene::new();
    for minute in -30..6 {
        let (time, value) =
            (coroner_tools::time::timestamp(at(minute)), if minute < 0 { 0.02 } else { 0.19 });
        scene.append(
            "metrics.log",
            &format!(
                "{{\"time\":\"{time}\",\"metric\":\"p95_seconds\",\"value\":{value},\"service\":\"shop\"}}\n"
            ),
        );
    }
    let broke = || scene.report().verdict.remove(0).claim.text;
    assert!(broke().contains("roughly, from only 6 readings"), "{}", broke());
    scene.healthy(-30..0);
    scene.repeat("shop.log", 0..6, &["INFO GET /cart 200 400ms", "INFO GET /menu 200 10ms"]);
    assert!(broke().contains("400 ms") && !broke().contains("p95_seconds"), "{}", broke());
}

#[test]
fn an_address_is_the_service_that_listens_there() {
    let scene = Scene::new();
    scene.healthy(-30..0);
    scene.log("rates.log", -30, "INFO listening on port 9107");
    scene.log("stock.log", -30, "INFO worker[9107] listening on port 19107");
    scene.failing(0..10, "ERROR dial tcp 127.0.0.1:9107: connect: connection refused");
    assert_finds(&scene.report(), Cause::Dependency, "rates");
}

#[test]
fn a_database_is_not_named_after_its_clients() {
    let scene = after_an_innocent_deploy();
    scene.log("postgresql.log", -30, "[7] LOG:  connection authorized: application_name=psql");
    scene.repeat("postgresql.log", -30..0, &["[7] LOG:  connection authorized: user=shop"]);
    scene.log("postgresql.log", 0, "[7] LOG:  received fast shutdown request");
    scene.failing(
        0..10,
        "ERROR Connection refused. Is the server running on that host and accepting connections?",
    );
    let report = scene.report();
    assert_finds(&report, Cause::Dependency, "postgresql");
    assert!(report.hypotheses.iter().all(|other| other.service.as_deref() != Some("and")));
}

#[test]
fn a_deploy_tools_line_is_about_the_service() {
    let (mut scene, _) = Scene::with_cart();
    let culprit = scene.commit(&[("app/cart.py", CART_WITHOUT_GUARD)]);
    let line = format!("{} box deployer[7]: deployed {culprit}\n", coroner_tools::time::timestamp(at(0)));
    scene.append("deploy-runs.log", &line);
    scene.healthy(-30..0);
    scene.failing(0..10, CRASH);
    let report = scene.report();
    assert_accuses(&report, culprit);
    assert_eq!(report.hypotheses[0].service.as_deref(), Some("shop"));
}

#[test]
fn a_time_out_is_compared_with_the_default_of_the_variable_that_replaces_it() {
    for (default, is_shorter) in [(150, true), (2500, false)] {
        let (mut scene, _) = Scene::with_cart();
        let first = scene.commit(&[("app/limits.py", "TAX_TIMEOUT = 2.5\n")]);
        scene.deploy(-2000, first);
        let read = format!("TAX_TIMEOUT = int(os.getenv('BUDGET_MS', '{default}')) / 1000\n");
        let release = scene.commit(&[("app/limits.py", &read)]);
        scene.deploy(0, release);
        scene.healthy(-30..0);
        scene.failing(0..10, "ERROR the call timed out");
        assert_eq!(scene.report().postmortem.contains("shortens a time-out"), is_shorter);
    }
}

#[test]
fn work_that_silently_stops_is_not_called_no_incident() {
    for (until, outcome) in [(0, Outcome::Inconclusive), (10, Outcome::NoIncident)] {
        let scene = Scene::new();
        scene.healthy(-30..10);
        scene.repeat("mailer.log", -30..until, &["INFO receipt mailed"]);
        let report = scene.report();
        assert_eq!((report.outcome, report.critic.passed), (outcome, true), "{}", report.postmortem);
    }
}

#[test]
fn a_surge_explains_a_collapse_that_comes_minutes_later() {
    let scene = Scene::new();
    scene.healthy(-30..3);
    scene.repeat("shop.log", 0..3, &["INFO GET /cart 200 20ms"; 12]);
    scene.repeat("shop.log", 3..8, &["INFO GET /cart 504 20ms"; 14]);
    assert_finds(&scene.report(), Cause::Traffic, "shop");
}

#[test]
fn a_verdict_says_when_it_is_not_about_the_time_that_was_asked_about() {
    let scene = after_an_innocent_deploy();
    scene.failing(0..10, CRASH);
    let claims = Request::of_words("it fails at 2020-03-01T10:00Z", &jiff::tz::TimeZone::UTC).claims;
    let report = report(Request { claims, ..scene.request() }, Agents::default());
    assert!(
        report.verdict.last().unwrap().claim.text.contains("nothing near 2020-03-01"),
        "{}",
        report.postmortem
    );
}
