//! Evidence that looks strong, and does not warrant a verdict.

use coroner_investigator::{
    agents::Agents,
    report::{Outcome, Report},
    request::Request,
};

use crate::scene::*;

#[test]
fn an_old_commit_is_not_accused_for_want_of_the_previous_revision() {
    let mut scene = Scene::new();
    let mut release = scene.commit(&[("README", "A shop\n")]);
    scene.commit(&[("app/cart.py", CART_WITHOUT_GUARD)]);
    for _ in 0..25 {
        release = scene.innocent();
    }
    assert_accuses_no_commit(&scene.crashes_with(release));
}

#[test]
fn a_lock_that_comes_with_a_release_is_not_put_down_to_the_database() {
    for (minute, outcome) in [(0, Outcome::Inconclusive), (-20, Outcome::CauseFound)] {
        let (mut scene, _) = Scene::with_cart();
        let release = scene.innocent();
        scene.deploy(minute, release);
        scene.healthy(-30..0);
        scene.failing(0..10, "ERROR deadlock detected");
        scene.repeat("postgresql.log", 0..10, &["ERROR deadlock detected"]);
        assert_eq!(scene.report().outcome, outcome, "{minute}");
    }
}

#[test]
fn a_call_that_is_no_longer_awaited_outweighs_a_touch_to_the_line_that_throws() {
    let save = "async function saveReferral(code) {\n  await db.insert(code);\n}\n";
    let order = "async function order(req) {\n  await saveReferral(req.code);\n}\n";
    let mut scene = Scene::new();
    let first = scene.commit(&[("src/referrals.js", save), ("src/orders.js", order)]);
    scene.deploy(-3000, first);
    let culprit = scene.commit(&[("src/orders.js", &order.replace("await ", ""))]);
    let release = scene.commit(&[("src/referrals.js", &save.replace("insert(code", "insert(code.trim()"))]);
    scene.deploy(0, release);
    scene.healthy(-30..0);
    scene.failing(0..10, "ERROR Error: value too long\n    at saveReferral (/srv/src/referrals.js:2:9)");
    assert_eq!(scene.report().hypotheses[0].commit, Some(culprit.to_string()));
}

#[test]
fn a_change_that_only_resembles_a_cause_is_not_accused() {
    let report = |line: &str| format!("def report(row):\n    return {line}\n");
    for (file, before, after, error) in [
        (
            "report.py",
            report("row.id"),
            report("row.shipping_address"),
            "checkout failed: shipping_address: must be present",
        ),
        (
            "log.js",
            "level = env.LOG_LEVEL\n".into(),
            "level = env.APP_LOG_LEVEL\n".into(),
            "connect ECONNREFUSED 192.0.2.4:6379",
        ),
        (
            "app.yml",
            "port: 80\n".into(),
            "port: 80\nthumbnail_workers: 64\n".into(),
            "QueuePool limit of size 5 reached",
        ),
        (
            "migrations/002.sql",
            "-- Invoices\n".into(),
            "ALTER TABLE invoices ALTER COLUMN total DROP NOT NULL;\n".into(),
            "column carts.total does not exist",
        ),
    ] {
        let mut scene = Scene::new();
        let first = scene.commit(&[(file, &before)]);
        scene.deploy(-3000, first);
        let release = scene.commit(&[(file, &after)]);
        scene.deploy(0, release);
        scene.healthy(-30..0);
        scene.failing(0..10, &format!("ERROR {error}"));
        assert_accuses_no_commit(&scene.report());
    }
}

fn asked(scene: &Scene, sentence: &str) -> Report {
    let mut request = Request { description: sentence.into(), ..scene.request() };
    request.claims.about_latency = sentence.contains("slow");
    report(request, Agents::default())
}

#[test]
fn a_critical_line_before_the_first_request_is_no_crash() {
    let scene = Scene::new();
    scene.log("shop.log", -22, "INFO reading settings");
    scene.log("shop.log", -21, "CRITICAL running as root");
    scene.healthy(-20..0);
    assert_eq!(asked(&scene, "is it down?").outcome, Outcome::NoIncident);
    scene.log("shop.log", -2, "CRITICAL running as root");
    assert_eq!(asked(&scene, "is it down?").outcome, Outcome::Inconclusive);
}

#[test]
fn healthy_requests_do_not_clear_wrong_results() {
    let scene = Scene::new();
    scene.healthy(-30..10);
    assert_eq!(asked(&scene, "it is slow").outcome, Outcome::NoIncident);
    assert_eq!(asked(&scene, "people are charged twice").outcome, Outcome::Inconclusive);
}

#[test]
fn a_surge_may_queue_where_the_log_cannot_see() {
    let scene = Scene::new();
    scene.healthy(-30..10);
    scene.repeat("shop.log", -3..10, &["INFO GET /cart 200 20ms"; 9]);
    let report = asked(&scene, "it is slow");
    assert!(report.outcome == Outcome::Inconclusive && report.postmortem.contains("queue in front"));
}
