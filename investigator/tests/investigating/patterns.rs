//! Holds each failure pattern to the example in its file.

use coroner_investigator::catalogue;
use coroner_tools::{
    code::{Leads, examine},
    git::{Basis, Deploy, Repo},
    scan::Cancel,
};

use crate::scene::Scene;

fn effects(file: &str, before: &str, after: &str) -> Vec<String> {
    let mut scene = Scene::new();
    let previous = scene.commit(&[(if before.is_empty() { "README" } else { file }, &format!("{before}\n"))]);
    let revision = scene.commit(&[(file, &format!("{after}\n"))]);
    let deploy = Deploy {
        repo: 0,
        service: "shop".into(),
        name: String::new(),
        revision: Some(revision.to_string()),
        previous_name: None,
        previous: Some(previous.to_string()),
        widened: false,
        rollback: false,
        started: 0,
        finished: 0,
        start_unknown: false,
        from_shutdown: false,
        seen_live: false,
        basis: Basis::DeployLog,
        quote: None,
    };
    let repo = Repo::open(scene.repo.path()).unwrap();
    let shipment = examine(
        &repo,
        &deploy,
        &Leads { broken_routes: vec!["GET /cart".into()], ..Leads::default() },
        &catalogue::recognisers(|_| true),
        &Cancel::default(),
    )
    .unwrap();
    shipment.suspects[0].links.iter().map(|link| link.effect.clone()).collect()
}

#[test]
fn every_file_is_in_the_catalogue() {
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/patterns")).unwrap() {
        let path = file.unwrap().path();
        assert!(catalogue::get(path.file_stem().unwrap().to_str().unwrap()).is_some(), "{path:?}");
    }
}

#[test]
fn each_example_shows_its_pattern() {
    for pattern in catalogue::all() {
        let example = &pattern.example;
        if pattern.diff.is_some() {
            assert!(
                effects(&example.file, &example.before, &example.after).contains(&pattern.id.into()),
                "{}",
                pattern.id
            );
        } else {
            assert_eq!(catalogue::shown_by(&example.log, |_| true).map(|shown| shown.id), Some(pattern.id));
        }
    }
}

#[test]
fn undoing_an_example_does_not_show_its_pattern() {
    for pattern in catalogue::all()
        .iter()
        .filter(|pattern| pattern.id != "variable_renamed")
        .filter(|pattern| pattern.diff.as_ref().is_some_and(|diff| diff.rewrites.is_empty()))
    {
        let example = &pattern.example;
        assert!(
            !effects(&example.file, &example.after, &example.before).contains(&pattern.id.into()),
            "{}",
            pattern.id
        );
    }
}

#[test]
fn advice_holds_nothing_that_the_critic_would_want_evidence_for() {
    for pattern in catalogue::all() {
        let unquoted: String = pattern.check.split('`').step_by(2).collect();
        let advice = [&*pattern.mitigation, &pattern.action, &unquoted].concat();
        assert!(!advice.contains(|letter: char| letter.is_numeric() || letter == '`'), "{}", pattern.id);
    }
}

#[test]
fn a_phrase_inside_another_word_shows_nothing() {
    assert!(catalogue::shown_by("FileNotFoundError: settings.ini", |_| true).is_none());
}

#[test]
fn lookalikes_do_not_show_a_pattern() {
    let fetch = |lines: &str| format!("async def load(conn):\n    {lines}");
    for (file, before, after, pattern) in [
        (
            "a.js",
            "const timeout = 5000".into(),
            "const timeout = parseInt(process.env.TIMEOUT, 10)".into(),
            "timeout_shrunk",
        ),
        (
            "a.py",
            fetch("pass"),
            fetch("return await conn.fetch(\n        'SELECT id FROM t',\n    )"),
            "event_loop_blocked",
        ),
        ("app.yml", "port: 80\nread_timeout: 1".into(), "port: 80".into(), "timeout_shrunk"),
        ("c.js", "a = env.DB_URL".into(), "a = env.DB_URL || env.PG_URL".into(), "variable_renamed"),
        ("b.py", "x = 1".into(), "x = pay.transaction_id + row['beginning']".into(), "transaction_added"),
    ] {
        assert!(!effects(file, &before, &after).contains(&pattern.into()), "{file}");
    }
}

#[test]
fn other_spellings_show_their_patterns() {
    let total = |line: &str| format!("def total(days):\n    return {line}");
    for (file, before, after, pattern) in [
        ("limits.yml", "max_body: 1mb".into(), "max_body: 16kb".into(), "validation_tightened"),
        (
            "site.conf",
            "client_max_body_size 2m;".into(),
            "client_max_body_size 64k;".into(),
            "validation_tightened",
        ),
        ("app.yml", "port: 80".into(), "port: 80\nread_timeout: 1".into(), "timeout_shrunk"),
        ("app.yml", "port: 80\nthreads: 8".into(), "port: 80".into(), "pool_shrunk"),
        ("db/007_tidy.sql", String::new(), "DROP INDEX by_user;".into(), "index_dropped"),
        (
            "bill.py",
            total("db.query(q) * sum(n for n in days)"),
            total("sum(db.query(n) for n in days)"),
            "io_in_loop",
        ),
        (
            "index.php",
            "<?php\n$all = $ids;".into(),
            "<?php\n$all = array_map(fn ($id) => $db->query($id), $ids);".into(),
            "io_in_loop",
        ),
    ] {
        assert!(effects(file, &before, &after).contains(&pattern.into()), "{file}");
    }
}
