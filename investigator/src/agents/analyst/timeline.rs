//! What was done and what was seen, in order.

use coroner_tools::{
    git::Basis,
    measure::{Act, Clarity},
    time::{DAY, Micros},
};

use super::{Analysis, Brief, postmortem};
use crate::{
    evidence::{Fact, Ledger, Origin},
    facts,
    report::Block,
    say,
};

const MOST_OF_A_KIND: usize = 6;

/// An entry's time, its words, and its evidence.
type Entry = (Micros, String, Fact);

fn entry(time: Micros, fact: Fact) -> Entry {
    (time, fact.brief.replacen(&format!(" at {}", say::clock(time)), "", 1), fact)
}

/// The entries that lie nearest a time.
fn nearest(mut entries: Vec<Entry>, time: Micros) -> Vec<Entry> {
    entries.sort_by_key(|entry| (entry.0 - time).abs());
    entries.truncate(MOST_OF_A_KIND);
    entries
}

/// Deploys, flags, migrations and the alert.
pub(super) fn acts(brief: Brief) -> Vec<Entry> {
    let measured = brief.measured;
    let centre = measured.incident.map_or(measured.at, |incident| incident.onset);
    let relation =
        |time| measured.incident.map_or(String::new(), |incident| facts::relation(time, incident.onset));
    let deploys = brief.history.deploys.iter().filter(|(deploy, shipment)| {
        shipment.is_some() || (deploy.basis != Basis::AlreadyRunning && deploy.started > centre - DAY)
    });
    let mut entries = nearest(
        deploys
            .map(|(deploy, _)| entry(deploy.started, facts::deploy(deploy, &relation(deploy.started))))
            .collect(),
        centre,
    );
    let mentions = measured.mentions.iter().filter(|mention| {
        matches!(mention.act, Act::Flag | Act::Upgrade | Act::Migration) && mention.time > centre - DAY
    });
    entries.extend(nearest(
        mentions
            .map(|mention| entry(mention.time, facts::mention(mention, &relation(mention.time))))
            .collect(),
        centre,
    ));
    entries.extend(brief.request.at.zip(postmortem::alert(brief)).map(|(at, alert)| entry(at, alert)));
    entries.extend(brief.request.resolved.map(|time| {
        entry(
            time,
            Fact::new(format!("the alert was resolved at {}", say::clock(time)), Origin::Alert)
                .with(say::instant(time)),
        )
    }));
    entries
}

pub(super) fn of_incident(analysis: &Analysis, ledger: &mut Ledger) -> Block {
    let (incident, harm) = (analysis.case.incident, &analysis.harm);
    let mut entries = acts(analysis.brief);
    let opening =
        if incident.clarity == Clarity::Standing { "The logs begin, already in trouble" } else { "Onset" };
    entries.push(match harm.felt.first() {
        Some(worst) => (incident.onset, format!("{opening}: {}", worst.brief), worst.clone()),
        None => (incident.onset, opening.into(), harm.span.clone()),
    });
    let support = analysis.cause().map_or(&[][..], |cause| &cause.support);
    for symptom in &analysis.brief.measured.symptoms {
        let fact = analysis.case.fact(symptom);
        if support.contains(&fact) && harm.felt.first() != Some(&fact) {
            entries.push(entry(symptom.start, fact));
        }
    }
    let ending = if incident.recovered { "Recovered" } else { "The logs end, with no recovery" };
    entries.push((incident.until, ending.into(), harm.span.clone()));
    write(entries, ledger)
}

pub(super) fn write(mut entries: Vec<Entry>, ledger: &mut Ledger) -> Block {
    entries.sort_by_key(|entry| entry.0);
    Block::Timeline(entries.iter().map(|(time, text, fact)| (*time, ledger.claim(text, [fact]))).collect())
}
