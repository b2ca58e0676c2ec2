//! Faults that start in another service, or in one that runs as several instances.

use coroner_investigator::report::Cause;
use coroner_tools::time::{SECOND, timestamp};
use git2::Oid;

use crate::scene::*;

/// Each hop is a service, when it answered and how long it took in milliseconds, and its further fields.
fn calls(scene: &Scene, minutes: std::ops::Range<i64>, hops: &[(&str, i64, i64, &str)]) {
    for time in (at(minutes.start)..at(minutes.end)).step_by(5 * SECOND as usize) {
        for (service, end, took, fields) in hops {
            let line = format!(
                "time={} request_id=r{time} method=GET path=/{service} duration_ms={took} {fields}\n",
                timestamp(time + end * 1000)
            );
            scene.append(&format!("{service}.log"), &line);
        }
    }
}

fn tag(scene: &Scene, name: &str, commit: Oid) {
    scene.repo.reference(&format!("refs/tags/{name}"), commit, false, "").unwrap();
}

/// Billing, whose code is in that folder, is released and crashes.
fn billing_crashes(folder: &str) -> (Scene, Oid) {
    let (mut scene, path) = (Scene::new(), format!("{folder}/app/cart.py"));
    let first = scene.commit(&[(&path, CART), ("services/shop/main.py", "run()\n")]);
    let culprit = scene.commit(&[(&path, CART_WITHOUT_GUARD)]);
    let release = scene.commit(&[("services/shop/main.py", "run(2)\n")]);
    tag(&scene, "v1.0.0", first);
    tag(&scene, "v1.1.0", release);
    let old = "status=200 version=v1.0.0";
    calls(&scene, -30..0, &[("billing", 40, 30, old), ("shop", 50, 50, old)]);
    let failing =
        [("billing", 40, 30, "status=500 version=v1.1.0"), ("shop", 50, 50, "status=502 version=v1.0.0")];
    calls(&scene, 0..10, &failing);
    scene.repeat("billing-errors.log", 0..10, &[&CRASH.replace("/shop/", "/billing/")]);
    (scene, culprit)
}

#[test]
fn a_peers_commit_is_found_where_the_repository_holds_both() {
    let (scene, culprit) = billing_crashes("services/billing");
    assert_accuses(&scene.report(), culprit);
}

#[test]
fn a_peers_version_is_not_taken_for_a_tag_of_a_repository_without_its_code() {
    let (scene, _) = billing_crashes("clients/billing");
    assert_accuses_no_commit(&scene.report());
}

#[test]
fn without_spans_the_last_of_a_chain_is_blamed() {
    let scene = Scene::new();
    for (minutes, status) in [(-30..0, "status=200"), (0..10, "status=500")] {
        calls(
            &scene,
            minutes,
            &[("tax", 30, 10, status), ("billing", 40, 30, status), ("shop", 50, 50, status)],
        );
    }
    assert_finds(&scene.report(), Cause::Dependency, "tax");
}

#[test]
fn a_peers_flag_counts_when_its_reported_value_changes() {
    let scene = Scene::new();
    for (minutes, status, value) in [(-30..0, "status=200", false), (0..10, "status=500", true)] {
        let time = timestamp(at(minutes.start));
        scene.append("billing.log", &format!("time={time} msg=flag_loaded flag=new_rates value={value}\n"));
        calls(&scene, minutes, &[("billing", 40, 30, status), ("shop", 50, 50, status)]);
    }
    assert_finds(&scene.report(), Cause::Change, "billing");
}

#[test]
fn instances_that_are_named_after_the_service_are_the_service() {
    let (mut scene, _) = Scene::with_cart();
    let culprit = scene.commit(&[("app/cart.py", CART_WITHOUT_GUARD)]);
    scene.deploy(0, culprit);
    for file in ["shop-blue.log", "shop-green.log"] {
        scene.repeat(file, -30..0, &["INFO GET /cart 200 20ms"]);
        scene.repeat(file, 0..10, &["INFO GET /cart 500 20ms", CRASH]);
    }
    assert_accuses(&scene.report(), culprit);
}

#[test]
fn what_answers_the_proxys_routes_is_the_service_whatever_its_name() {
    let (mut scene, _) = Scene::with_cart();
    let culprit = scene.commit(&[("app/cart.py", CART_WITHOUT_GUARD)]);
    scene.deploy(0, culprit);
    scene.repeat("billing.log", -30..10, &["INFO GET /rates 200 5ms"]);
    for (file, menu) in
        [("nginx.log", "INFO GET /menu 200 11ms"), ("boutique.log", "INFO GET /menu 200 10ms")]
    {
        scene.repeat(file, -30..0, &["INFO GET /cart 200 20ms", menu]);
        scene.repeat(file, 0..10, &["INFO GET /cart 500 20ms", menu]);
    }
    scene.repeat("boutique-errors.log", 0..10, &[CRASH]);
    assert_accuses(&scene.report(), culprit);
}

#[test]
fn a_deploy_begins_with_the_old_processs_shutdown() {
    let (mut scene, _) = Scene::with_cart();
    let culprit =
        scene.commit(&[("migrations/002_tidy.sql", "ALTER TABLE carts RENAME COLUMN total TO amount;\n")]);
    scene.healthy(-30..0);
    scene.log("shop.log", 0, "INFO shutting down");
    scene.failing(0..10, "ERROR Unknown column 'total' in 'SELECT'");
    scene.append("shop.log", &format!("{} INFO starting shop {culprit}\n", timestamp(at(0) + 45 * SECOND)));
    assert_accuses(&scene.report(), culprit);
}

#[test]
fn a_peer_without_logs_is_named_by_a_field_or_a_sentence() {
    for error in ["ERROR cover check failed: insurer answered 503", "ERROR call timed out upstream=insurer"] {
        let scene = Scene::new();
        scene.healthy(-30..0);
        scene.failing(0..10, error);
        assert_finds(&scene.report(), Cause::Dependency, "insurer");
    }
}
