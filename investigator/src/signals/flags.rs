//! Weighs each changed flag by its timing and by whether the broken routes read it, and each package upgrade.

use coroner_tools::{
    code::words,
    measure::Act,
    time::{MINUTE, Micros, SECOND},
};

use super::{
    Candidate, Case, Scales, Weight,
    deploys::{coincidence, healthy_for},
};
use crate::{
    agents::coder::is_in_time,
    evidence::{Fact, Origin},
    facts,
    report::Cause,
    say::{self, quote},
};

/// A flag takes about this long to reach every instance.
const AT_ONCE: Micros = 12 * SECOND;

pub(super) fn weigh(case: &Case, scales: &mut Scales) {
    let mentions = case.measured.mentions.iter().enumerate();
    for (index, flag) in mentions.filter(|(_, mention)| {
        matches!(mention.act, Act::Flag | Act::Upgrade)
            && is_in_time(mention.time, case.incident, case.measured.resolution)
    }) {
        let value = match healthy_for(case, flag.time) {
            gap if gap <= AT_ONCE => 6.5,
            gap if gap <= 2 * MINUTE => 4.0,
            _ => coincidence(case, flag.time, AT_ONCE) - 1.0,
        };
        let fact = facts::mention(flag, &facts::relation(flag.time, case.incident.onset));
        if flag.act == Act::Upgrade {
            // Machines upgrade every day, so it takes an error that names the package to be sure.
            let stems: Vec<&str> = flag
                .text
                .split(", ")
                .map(|name| {
                    name.trim_start_matches("lib")
                        .split(|c: char| !c.is_ascii_alphabetic())
                        .next()
                        .unwrap_or(name)
                })
                .filter(|stem| stem.len() > 2)
                .collect();
            let named = case.signs.errors.iter().find(|(shown, _)| {
                words::split(&super::message_of(shown.symptom)).iter().any(|word| stems.contains(&&**word))
            });
            scales.add(
                Candidate::Flag(index),
                Weight::showing(value.min(2.4), fact, Cause::Change, "came just before the trouble"),
            );
            named.into_iter().for_each(|(shown, _)| {
                scales.add(
                    Candidate::Flag(index),
                    Weight::of(if value > 2.4 { 4.0 } else { 1.5 }, case.fact(shown.symptom)),
                )
            });
            continue;
        }
        scales.add(Candidate::Flag(index), Weight::showing(value, fact, Cause::Change, "was changed"));

        let name = quote(&flag.text);
        let weight = match case.history.survey.flags.get(&flag.text) {
            Some(None) => Weight::of(
                -4.0,
                Fact::new(format!("no code of the running release names flag {name}"), Origin::Inputs),
            ),
            Some(Some(found)) if found.reach.broken > 0.0 => {
                let routes = say::list(found.reach.routes.iter().map(|route| quote(route)));
                Weight::of(
                    2.5,
                    Fact::in_code(format!("the code of {routes} reads flag {name}"), &found.excerpt),
                )
            }
            _ => continue,
        };
        scales.add(Candidate::Flag(index), weight);
    }
}
