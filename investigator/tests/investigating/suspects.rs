//! Which commits are suspects, and which of them a stack trace points at.

use coroner_investigator::{agents::Agents, request::Request};

use crate::scene::*;

const BREAK: [(&str, &str); 1] = [("app/cart.py", CART_WITHOUT_GUARD)];

#[test]
fn a_commit_is_found_through_a_merge_and_its_author_is_never_named() {
    let (mut scene, first) = Scene::with_cart();
    let culprit = scene.commit_on(&[first], &BREAK);
    let trunk = scene.innocent();
    let merge = scene.commit_on(&[trunk, culprit], &BREAK);
    let report = scene.crashes_with(merge);
    assert_accuses(&report, culprit);
    assert!(!serde_json::to_string(&report).unwrap().contains("Ann"));
}

#[test]
fn a_commit_that_was_not_shipped_is_never_a_suspect() {
    let (mut scene, _) = Scene::with_cart();
    let shipped = scene.innocent();
    let unshipped = scene.commit(&BREAK).to_string();
    let report = scene.crashes_with(shipped);
    assert_accuses_no_commit(&report);
    assert!(!report.postmortem.contains(&unshipped[..7]));
}

#[test]
fn a_commit_that_was_reverted_before_the_release_is_not_accused() {
    let (mut scene, _) = Scene::with_cart();
    let reverted = scene.commit(&BREAK).to_string();
    let release = scene.commit(&[("app/cart.py", CART)]);
    assert!(
        scene
            .crashes_with(release)
            .hypotheses
            .iter()
            .all(|hypothesis| hypothesis.commit.as_ref() != Some(&reverted))
    );
}

#[test]
fn a_file_is_followed_through_a_later_rename() {
    let mut scene = Scene::new();
    let first = scene.commit(&[("app/basket.py", CART)]);
    scene.deploy(-3000, first);
    let culprit = scene.commit(&[("app/basket.py", CART_WITHOUT_GUARD)]);
    let release = scene.commit(&[("app/basket.py", ""), BREAK[0]]);
    assert_accuses(&scene.crashes_with(release), culprit);
}

#[test]
fn later_reformatting_renaming_and_logging_take_no_blame() {
    let original = CART.replace("items", "rows").replace(".rows", ".items");
    let unguarded = CART_WITHOUT_GUARD.replace("items", "rows").replace(".rows", ".items");
    for (before, broken, tidied) in [
        (CART.replace(" / ", "/"), CART_WITHOUT_GUARD.replace(" / ", "/"), CART_WITHOUT_GUARD.to_owned()),
        (original, unguarded, CART_WITHOUT_GUARD.to_owned()),
        (
            CART.to_owned(),
            CART_WITHOUT_GUARD.to_owned(),
            CART_WITHOUT_GUARD.replace("    return", "    log.info(\"adding up\")\n    return"),
        ),
    ] {
        let mut scene = Scene::new();
        let first = scene.commit(&[("app/cart.py", &before)]);
        scene.deploy(-3000, first);
        let culprit = scene.commit(&[("app/cart.py", &broken)]);
        let release = scene.commit(&[("app/cart.py", &tidied)]);
        assert_accuses(&scene.crashes_with(release), culprit);
    }
}

#[test]
fn a_commit_that_blame_ignores_takes_no_blame() {
    let mut scene = Scene::new();
    let old_style = |code: &str| code.replace("len(items)", "items.__len__()");
    let first = scene.commit(&[("app/cart.py", &old_style(CART))]);
    scene.deploy(-3000, first);
    let culprit = scene.commit(&[("app/cart.py", &old_style(CART_WITHOUT_GUARD))]);
    let sweep = scene.commit(&BREAK);
    let release = scene.commit(&[(".git-blame-ignore-revs", &format!("{sweep}\n"))]);
    assert_accuses(&scene.crashes_with(release), culprit);
}

#[test]
fn the_function_that_supplied_an_empty_value_outranks_changes_beside_the_crash() {
    let cart = "def total(cart):\n    rate = find_rate(cart)\n    cents = rate.cents\n    return cents\n";
    let mut scene = Scene::new();
    let first = scene.commit(&[
        ("app/cart.py", cart),
        ("app/rates.py", "def find_rate(cart):\n    return RATES.get(cart.zone) or FLAT\n"),
    ]);
    scene.deploy(-3000, first);
    let culprit =
        scene.commit(&[("app/rates.py", "def find_rate(cart):\n    return RATES.get(cart.zone)\n")]);
    let release = scene.commit(&[("app/cart.py", &cart.replace("return cents", "return round(cents)"))]);
    scene.deploy(0, release);
    scene.healthy(-30..0);
    let trace = "ERROR failed\nTraceback (most recent call last):\n  File \"/srv/app/cart.py\", line 3, in total\n    cents = rate.cents\n\
        AttributeError: 'NoneType' object has no attribute 'cents'";
    scene.failing(0..10, trace);
    assert_accuses(&scene.report(), culprit);
}

#[test]
fn another_services_folder_in_a_shared_repository_is_not_suspected() {
    let mut scene = Scene::new();
    let first = scene.commit(&[("services/shop/app/cart.py", CART), ("services/billing/app/cart.py", CART)]);
    scene.deploy(-3000, first);
    scene.repeat("billing.log", -30..10, &["INFO GET /bill 200 5ms"]);
    let culprit = scene.commit(&[("services/shop/app/cart.py", CART_WITHOUT_GUARD)]);
    let release = scene.commit(&[("services/billing/app/cart.py", CART_WITHOUT_GUARD)]);
    assert_accuses(&scene.crashes_with(release), culprit);
}

#[test]
fn the_advice_names_the_release_to_go_back_to_and_the_migration_that_it_crosses() {
    let (mut scene, first) = Scene::with_cart();
    scene.repo.tag_lightweight("v1.0.0", &scene.repo.find_object(first, None).unwrap(), false).unwrap();
    scene.commit(&BREAK);
    let release = scene.commit(&[("migrations/002_notes.sql", "ALTER TABLE orders ADD note text;\n")]);
    let report = scene.crashes_with(release);
    let advice = &report.verdict.iter().find(|line| line.label == "Do now").unwrap().claim.text;
    assert!(advice.contains("back to v1.0.0") && advice.contains("002_notes.sql"), "{advice}");
}

#[test]
fn with_no_record_of_deploys_the_report_says_that_it_went_by_commit_dates() {
    let mut scene = Scene::new();
    scene.commit(&[("app/cart.py", CART)]);
    let culprit = scene.commit(&BREAK);
    scene.innocent();
    scene.healthy(-30..0);
    scene.failing(0..10, CRASH);
    let report = scene.report();
    assert_eq!(report.hypotheses[0].commit, Some(culprit.to_string()));
    assert!(report.postmortem.contains("commit dates alone"));
}

#[test]
fn trouble_that_began_before_the_deploy_clears_it() {
    let (mut scene, _) = Scene::with_cart();
    let release = scene.commit(&BREAK);
    scene.deploy(10, release);
    scene.healthy(-30..0);
    scene.failing(0..20, CRASH);
    let report = scene.report();
    assert_accuses_no_commit(&report);
    assert!(report.postmortem.contains("Too late to be the cause"));
}

#[test]
fn a_crash_at_start_up_that_ends_the_log_is_an_incident() {
    let (mut scene, _) = Scene::with_cart();
    let culprit = scene.commit(&[("app/config.py", "import os\nDATABASE = os.environ[\"DATABASE_PATH\"]\n")]);
    let release = scene.innocent();
    scene.deploy(0, release);
    scene.healthy(-30..0);
    scene.log("shop.log", 0, "INFO stopping\nTraceback (most recent call last):\n  File \"/srv/app/config.py\", line 2, in <module>\nKeyError: 'DATABASE_PATH'");
    assert_accuses(&report(Request { at: Some(at(1)), ..scene.request() }, Agents::default()), culprit);
}

#[test]
fn a_commit_that_kept_the_failing_expression_and_first_served_well_is_not_accused() {
    let mut scene = Scene::new();
    let first = scene.commit(&[("app/cart.py", "def total(reply):\n    return reply.price.amount\n")]);
    scene.deploy(-3000, first);
    let release =
        scene.commit(&[("app/cart.py", "def total(reply):\n    return round(reply.price.amount)\n")]);
    scene.deploy(-5, release);
    scene.healthy(-30..0);
    scene.failing(0..10, "ERROR failed\nTraceback (most recent call last):\n  File \"/srv/app/cart.py\", line 2, in total\nAttributeError: no attribute 'amount'");
    assert_accuses_no_commit(&scene.report());
}

#[test]
fn a_changed_definition_outranks_a_change_beside_the_crash() {
    let cart = "def total(cart):\n    rate = find_rate(cart)\n    cents = rate[\"cents\"] + rate.extra.fee\n    return cents\n";
    let rates = "def find_rate(cart):\n    return {\"cents\": 1}\n\ndef reset(self):\n    pass\n";
    let (call, read) = (
        "line 2, in total\n    rate = find_rate(cart)",
        "line 3, in total\n    cents = rate[\"cents\"] + rate.extra.fee",
    );
    for (old, new, frame, error) in [
        (
            "(cart)",
            "(cart, zone)",
            call,
            "TypeError: find_rate() missing 1 required positional argument: 'zone'",
        ),
        ("\"cents\"", "\"amount\"", read, "KeyError: 'cents'"),
        ("pass", "self.extra = None", read, "AttributeError: 'NoneType' object has no attribute 'fee'"),
    ] {
        let mut scene = Scene::new();
        let first = scene.commit(&[("app/cart.py", cart), ("app/rates.py", rates)]);
        scene.deploy(-3000, first);
        let culprit = scene.commit(&[("app/rates.py", &rates.replace(old, new))]);
        let release = scene.commit(&[("app/cart.py", &cart.replace("return cents", "return max(0, cents)"))]);
        scene.deploy(0, release);
        scene.healthy(-30..0);
        scene.failing(0..10, &format!("ERROR failed\nTraceback (most recent call last):\n  File \"/srv/app/cart.py\", {frame}\n{error}"));
        assert_eq!(scene.report().hypotheses[0].commit, Some(culprit.to_string()), "{error}");
    }
}

#[test]
fn the_release_that_served_well_is_not_accused_of_having_written_the_line() {
    let mut scene = Scene::new();
    scene.innocent();
    let old = scene.commit(&BREAK);
    let new = scene.innocent();
    scene.log("shop.log", -3, &format!("INFO starting shop version={old}"));
    scene.healthy(-3..0);
    scene.log("shop.log", 0, &format!("INFO starting shop version={new}"));
    scene.failing(0..3, CRASH);
    assert_accuses_no_commit(&scene.report());
}

#[test]
fn a_wrapper_that_every_request_passes_through_is_not_accused() {
    let (mut scene, _) = Scene::with_cart();
    let wrapper = |line: &str| format!("def timed(func, request):\n    {line}\n");
    let first = scene.commit(&[BREAK[0], ("app/timing.py", &wrapper("return func(request)"))]);
    scene.deploy(-2000, first);
    let release = scene.commit(&[("app/timing.py", &wrapper("return stamp(func(request))"))]);
    scene.deploy(0, release);
    scene.healthy(-30..0);
    let frame =
        "last):\n  File \"/srv/shop/app/timing.py\", line 2, in timed\n    return stamp(func(request))";
    scene.failing(0..10, &CRASH.replace("last):", frame));
    assert_accuses_no_commit(&scene.report());
}

#[test]
fn neither_a_rollback_nor_moved_lines_single_a_commit_out() {
    let (mut scene, first) = Scene::with_cart();
    let added = scene.commit(&[("app/tax.py", "a = 1\nb = 2\n")]);
    let edited = scene.commit(&[("app/tax.py", "a = 1\nb = 3\n")]);
    let other = scene.innocent();
    let moved = scene.commit(&[("app/tax.py", ""), ("app/vat.py", "if on:\n    a = 1\n    b = 3\n")]);
    let repo = coroner_tools::git::Repo::open(scene.repo.path()).unwrap();
    let [first, added, edited, other, moved] = [first, added, edited, other, moved].map(|id| id.to_string());
    let taken_back = |to| repo.taken_back(&other, to, &[&added, &edited, &other]);
    assert_eq!([taken_back(&first), taken_back(&moved)], [None, Some(Vec::new())]);
}

#[test]
fn a_revert_that_ends_the_incident_points_at_what_it_took_back() {
    let (mut scene, _) = Scene::with_cart();
    let price = |value: &str| format!("def price():\n    return {value}\n");
    let first = scene.commit(&[("app/price.py", &price("near()"))]);
    scene.deploy(-2000, first);
    let culprit = scene.commit(&[("app/price.py", &price("far()"))]);
    let release = scene.innocent();
    let revert = scene.commit(&[("app/price.py", &price("near()"))]);
    scene.deploy(0, release);
    scene.deploy(10, revert);
    scene.healthy(-30..0);
    scene.repeat("shop.log", 0..10, &["INFO GET /basket 200 20ms", "INFO GET /cart 200 900ms"]);
    scene.healthy(10..20);
    let report = scene.report();
    let first = &report.hypotheses[0];
    assert!(
        first.commit == Some(culprit.to_string()) && first.summary.contains("taken back"),
        "{}",
        report.postmortem
    );
    assert!(report.critic.passed && !report.postmortem.contains("Too late"), "{}", report.postmortem);
}

#[test]
fn a_revert_that_ends_the_incident_settles_a_lead() {
    let (mut scene, _) = Scene::with_cart();
    let culprit = scene.commit(&BREAK);
    let release = scene.innocent();
    let revert = scene.commit(&[("app/cart.py", CART)]);
    scene.deploy(0, release);
    scene.deploy(10, revert);
    scene.healthy(-30..0);
    scene.failing(0..10, "ERROR the sum went wrong");
    scene.healthy(10..20);
    assert_accuses(&scene.report(), culprit);
}
