//! What looks guilty and is not, and why.

use coroner_tools::{
    code::{Alibi, Shipment},
    git::Deploy,
    measure::What,
};

use super::Analysis;
use crate::{
    agents::coder::{ends, precedes},
    evidence::{Fact, Ledger, Origin},
    facts,
    report::{Block, Cause},
    say::{self, number, several},
};

pub(super) fn write(analysis: &Analysis, ledger: &mut Ledger) -> Block {
    let (measured, onset) = (analysis.brief.measured, analysis.case.incident.onset);
    let mut items = Vec::new();
    let mut add = |text: String, facts: &[&Fact]| items.push(ledger.claim(text, facts.iter().copied()));

    let rivals = analysis
        .theories
        .ranked
        .iter()
        .skip(1)
        .filter(|rival| rival.confidence < 0.1 && rival.diagnosis_weight >= 1.0);
    for rival in rivals.take(3) {
        let Some(reason) = rival.support.first() else { continue };
        match rival.against.first() {
            Some(against) => {
                add(format!("{} is unlikely: {}", rival.name, against.brief), &[reason, against])
            }
            None if analysis.cause().is_some() => {
                add(format!("Weaker than the cause: {}", rival.summary), &[reason])
            }
            None => {}
        }
    }
    for (deploy, shipment) in analysis.brief.history.deploys.iter().rev().take(8) {
        if !precedes(deploy, analysis.case.incident, measured.resolution)
            && deploy.started < analysis.case.incident.until
            && !ends(deploy, analysis.case.incident)
        {
            let fact = facts::deploy(deploy, &facts::relation(deploy.started, onset));
            add(format!("Too late to be the cause: {}", fact.brief), &[&fact]);
        }
        if let Some(fact) = shipment.as_ref().and_then(|shipment| innocents(analysis, deploy, shipment)) {
            add(fact.brief.clone(), &[&fact]);
        }
    }
    let surged = measured.symptoms.iter().any(|symptom| symptom.what == What::Busier)
        || analysis.theories.ranked.iter().any(|theory| theory.cause == Cause::Traffic);
    if let Some(whole) = measured.overview.whole.as_ref().filter(|whole| !surged && whole.before.count > 0) {
        let (before, during) = (whole.before.per_minute(), whole.during.per_minute());
        if during < 1.5 * before {
            let text = format!(
                "A surge of traffic: requests went from {} to {} a minute",
                number(before),
                number(during)
            );
            add(text, &[&facts::comparison(whole, "all requests")]);
        }
    }
    for old in measured.background.iter().take(3) {
        if old.start < onset - analysis.case.incident.margin() {
            let fact = analysis.case.fact(old);
            add(
                format!("Older than the incident, from {}: {}", say::instant(old.start), fact.brief),
                &[&fact],
            );
        } else {
            let fact = facts::unchanged(old);
            add(format!("Not new: {}", fact.brief), &[&fact]);
        }
    }
    for blip in &measured.blips {
        let fact = analysis.case.fact(blip);
        add(
            format!("A restart's brief failures, from {}: {}", say::instant(blip.start), fact.brief),
            &[&fact],
        );
    }
    if items.is_empty() {
        Block::Paragraph(ledger.claim("The inputs rule nothing else out", []))
    } else {
        Block::List(items)
    }
}

/// The commits of a release that nothing ties to the incident.
fn innocents(analysis: &Analysis, deploy: &Deploy, shipment: &Shipment) -> Option<Fact> {
    let is_suspected = |commit: &String| {
        analysis
            .theories
            .ranked
            .iter()
            .any(|theory| theory.commit.as_ref() == Some(commit) && theory.diagnosis_weight >= 1.0)
    };
    let cleared: Vec<_> = shipment
        .suspects
        .iter()
        .filter(|suspect| {
            suspect.alibi.is_some() || (analysis.cause().is_some() && !is_suspected(&suspect.commit))
        })
        .collect();
    let reasons = [
        (Some(Alibi::Inert), "changed only tests, documents or formatting"),
        (Some(Alibi::OtherService), "changed only other services"),
        (Some(Alibi::Undone), "had been taken back before it"),
        (None, "showed no strong tie to the symptoms"),
    ];
    let counted = reasons.into_iter().filter_map(|(alibi, reason)| {
        let count = cleared.iter().filter(|suspect| suspect.alibi == alibi).count();
        (count > 0).then(|| format!("{} {reason}", say::count(count as u64)))
    });
    let counted: Vec<String> = counted.collect();
    let brief = format!(
        "of {} in {}, {}",
        several(shipment.suspects.len() as u64, "commit"),
        facts::release(deploy),
        counted.join("; ")
    );
    let excerpt: Vec<String> = cleared
        .iter()
        .take(12)
        .map(|suspect| format!("{} {}", say::short(&suspect.commit), suspect.subject))
        .collect();
    let range = Origin::Range { from: deploy.previous.clone()?, to: deploy.revision.clone()? };
    (!cleared.is_empty()).then(|| Fact { excerpt: excerpt.join("\n"), ..Fact::new(brief, range) })
}
