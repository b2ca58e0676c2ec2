//! The few lines that are read on a phone.

use coroner_tools::{
    git::{Basis, Deploy},
    time::{MINUTE, Micros},
};

use super::{Analysis, blind_spots, remedy, theory::Theory};
use crate::{
    evidence::{Fact, Ledger},
    facts,
    report::{Claim, VerdictLine},
};

/// An unproven theory is mentioned in the verdict from this confidence up.
const WORTH_MENTIONING: f64 = 0.2;
const CLOSE_BEFORE: Micros = 5 * MINUTE;

pub(super) fn line(label: &str, claim: Claim) -> VerdictLine {
    VerdictLine { label: label.into(), claim }
}

pub(super) fn write(analysis: &Analysis, ledger: &mut Ledger) -> Vec<VerdictLine> {
    let harm = &analysis.harm;
    let mut lines = Vec::new();
    lines.extend(harm.felt.first().map(|worst| {
        let others = if harm.felt.len() > 2 && !harm.is_general { "; other routes suffered too" } else { "" };
        let shown = &harm.felt[..if harm.felt.len() == 2 { 2 } else { 1 }];
        line(
            "Broke",
            ledger.claim(
                shown.iter().skip(1).fold(worst.brief.clone(), |text, next| text + "; " + &next.brief)
                    + others,
                shown,
            ),
        )
    }));
    let is_told = |error: &&Fact| harm.felt.iter().take(2).any(|felt| felt == *error);
    lines.extend(
        harm.error.as_ref().filter(|error| !is_told(error)).map(|error| line("Error", ledger.state(error))),
    );
    lines.push(line("Since", ledger.state(&harm.span)));
    lines.extend(harm.impact.as_ref().map(|impact| line("Impact", ledger.state(impact))));
    if let Some(cause) = analysis.cause() {
        lines.push(line("Cause", ledger.claim(&cause.summary, cause.support.first())));
        lines.extend(why(analysis, cause, ledger).map(|why| line("Why", why)));
    } else {
        lines.push(line("Cause", undecided(analysis, ledger)));
        lines.extend(lead(analysis).map(|lead| {
            line("Lead", ledger.claim(format!("Unconfirmed: {}", uncapitalised(lead)), lead.support.first()))
        }));
    }
    lines.push(line("Do now", remedy::do_now(analysis, ledger)));
    lines.extend(blind_spots::worst(analysis.brief).map(|missing| line("Missing", ledger.state(&missing))));
    lines
}

/// The best theory that falls short of being named, if it is worth checking.
pub(super) fn lead<'a>(analysis: &'a Analysis) -> Option<&'a Theory> {
    analysis
        .theories
        .ranked
        .first()
        .filter(|top| top.confidence >= WORTH_MENTIONING && top.diagnosis_weight >= 1.0)
}

fn uncapitalised(theory: &Theory) -> String {
    format!("{}{}", theory.name, &theory.summary[theory.name.len()..])
}

/// The measurements behind the cause, without what the other lines have said.
fn why(analysis: &Analysis, cause: &Theory, ledger: &mut Ledger) -> Option<Claim> {
    let said = |fact: &&Fact| {
        analysis.harm.felt.first() == Some(fact)
            || analysis.harm.error.as_ref() == Some(fact)
            || fact.origin.is_commit()
    };
    let mut reasons: Vec<&Fact> = cause.support.iter().filter(|fact| !said(fact)).take(2).collect();
    // A service and its database often log one error alike.
    reasons.dedup_by_key(|fact| fact.brief.split('`').nth(1).unwrap_or(&fact.brief).to_owned());
    // What was seen comes before when it was shipped.
    reasons.sort_by_key(|fact| fact.values.is_empty());
    let text = reasons.iter().map(|fact| &*fact.brief).collect::<Vec<_>>().join("; ");
    (!reasons.is_empty()).then(|| ledger.claim(text, reasons))
}

pub(super) fn undecided(analysis: &Analysis, ledger: &mut Ledger) -> Claim {
    let (deploys, onset) = (&analysis.brief.history.deploys, analysis.case.incident.onset);
    let told = |deploy: &Deploy| facts::deploy(deploy, &facts::relation(deploy.started, onset));
    let Some((deploy, shipment)) = analysis.theories.trigger.map(|deploy| &deploys[deploy]) else {
        // Whoever is on call will ask about a release this close, whatever else is suspected.
        let is_close = |deploy: &&Deploy| {
            deploy.service == analysis.brief.measured.service
                && deploy.basis <= Basis::Tag
                && (onset - CLOSE_BEFORE..=onset).contains(&deploy.started)
        };
        return match deploys.iter().map(|(deploy, _)| deploy).rfind(is_close).map(told) {
            Some(fact) => ledger
                .claim(format!("Not established. The release is not ruled out: {}", fact.brief), [&fact]),
            None => ledger.claim("Not established", [&analysis.harm.span]),
        };
    };
    let fact = told(deploy);
    let doubt =
        if shipment.is_some() { "no commit in it is proven" } else { "its commits could not be examined" };
    ledger.claim(format!("Not established. Probably the release, but {doubt}: {}", fact.brief), [&fact])
}
