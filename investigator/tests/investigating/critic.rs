use coroner_investigator::{
    agents::{Agents, Assignment, Crew, Done, Fault, planner::Task},
    report::{Draft, Outcome, Report},
};

use crate::scene::*;

/// The real agents, but for an analyst that alters its draft.
struct Inventive(Agents, fn(&mut Draft));

impl Crew for Inventive {
    fn perform(&self, assignment: &Assignment) -> Result<Done, Fault> {
        let mut done = self.0.perform(assignment)?;
        if assignment.task == Task::Analyse {
            let mut draft = serde_json::from_value(done.result).unwrap();
            self.1(&mut draft);
            done.result = serde_json::to_value(draft).unwrap();
        }
        Ok(done)
    }
}

fn reviewed(alter: fn(&mut Draft)) -> Report {
    let (mut scene, _) = Scene::with_cart();
    let culprit = scene.commit(&[("app/cart.py", CART_WITHOUT_GUARD)]);
    assert_accuses(&scene.crashes_with(culprit), culprit);
    report(scene.request(), Inventive(Agents::default(), alter))
}

#[track_caller]
fn assert_vetoed(alter: fn(&mut Draft), objection: &str) {
    let report = reviewed(alter);
    assert_eq!(
        (report.outcome, report.critic.passed, report.critic.score),
        (Outcome::Inconclusive, false, 0.0)
    );
    assert!(report.critic.objections[0].contains(objection), "{:?}", report.critic.objections);
}

#[test]
fn an_invented_number_is_vetoed() {
    assert_vetoed(|draft| draft.verdict[0].claim.text += " That is 4,096 users.", "4,096");
}

#[test]
fn a_true_number_with_another_unit_is_vetoed() {
    assert_vetoed(|draft| draft.verdict[0].claim.text += " It took 120 ms.", "120 ms");
}

#[test]
fn an_invented_hash_is_vetoed() {
    assert_vetoed(|draft| draft.verdict[0].claim.text += " See deadbeef.", "deadbeef");
    assert_vetoed(
        |draft| draft.hypotheses[0].commit = Some("0123456789abcdef0123456789abcdef01234567".into()),
        "0123456789",
    );
}

#[test]
fn an_invented_quote_or_citation_is_vetoed() {
    assert_vetoed(|draft| draft.verdict[0].claim.text += " It logged `disk on fire`.", "disk on fire");
    assert_vetoed(|draft| draft.verdict[0].claim.cites.push("E999".into()), "E999");
}

#[test]
fn missing_sections_lower_the_score() {
    assert!(reviewed(|draft| draft.sections.truncate(1)).critic.score < 0.75);
}

#[test]
fn the_suspect_of_a_draft_that_failed_is_not_reverted() {
    let (mut scene, _) = Scene::with_cart();
    let culprit = scene.commit(&[("app/cart.py", CART_WITHOUT_GUARD)]);
    let mut report = scene.crashes_with(culprit);
    assert_eq!(report.culprit(), Ok(culprit.to_string()));
    report.critic.passed = false;
    assert!(report.culprit().is_err());
}
