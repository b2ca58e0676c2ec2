//! What new errors say by their wording: a peer is down, a limit is reached, one message keeps failing.

use coroner_tools::{
    measure::{Act, What},
    services,
};

use super::{
    Candidate, Case, Scales, Weight, deploys,
    naming::{UNNAMED, address_in, peer},
    signs::message_of,
};
use crate::{evidence::Fact, facts, report::Cause, say};

pub(super) fn weigh(case: &Case, scales: &mut Scales) {
    let began_with_deploy = case
        .history
        .deploys
        .iter()
        .any(|(deploy, shipment)| shipment.is_some() && !deploys::is_cleared_by_time(case, deploy));
    let unexplained = if began_with_deploy { 0.8 } else { 1.8 };
    for (shown, pattern) in &case.signs.errors {
        let symptom = shown.symptom;
        let (own, fact) = (case.measured.is_own(&symptom.service), case.fact(symptom));
        // A peer that often failed before, and does so a few times as often now, may only be asked more often.
        let is_asked_more =
            symptom.before.count >= 20 && symptom.during.per_minute() < 8.0 * symptom.before.per_minute();
        // Nor do a few errors explain why many more requests are slow.
        let is_outnumbered =
            case.measured.symptoms.iter().find(|symptom| symptom.is_felt()).is_some_and(|worst| {
                worst.what == What::Slower
                    && symptom.before.count > 0
                    && 4 * symptom.during.count < worst.during.count
            });
        let novelty = if is_asked_more || is_outnumbered { 0.6 } else { 1.0 };
        match pattern.and_then(|pattern| Some((pattern, pattern.cause?))) {
            Some((pattern, cause)) => {
                let candidate = if cause == Cause::Dependency || pattern.datastore {
                    Candidate::Neighbour(peer(case, symptom, pattern))
                } else {
                    case.candidate(&symptom.service, cause)
                };
                // A service that turns its own clients away logs the same words.
                if candidate == Candidate::Neighbour(UNNAMED.into()) && pattern.id == "rate_limited" && case.signs.get("throttled", |_| true).is_some() {
                    continue;
                }
                let address = address_in(&message_of(symptom)).filter(|_| candidate == Candidate::Neighbour(UNNAMED.into()));
                let does = address.map_or(pattern.title.clone(), |address| format!("at {} {}", say::quote(&address), pattern.title));
                scales.add(
                    candidate,
                    Weight {
                        pattern: Some(pattern),
                        ..Weight::showing(
                            pattern.weight * shown.degree * novelty,
                            fact,
                            cause,
                            does,
                        )
                    },
                );
            }
            None if own => scales.add(
                Candidate::Own(Cause::ServiceFault),
                Weight {
                    pattern: *pattern,
                    ..Weight::showing(
                        unexplained * shown.degree,
                        fact,
                        Cause::ServiceFault,
                        "throws a new error that no commit explains; its data, or a dependency's replies, may have changed",
                    )
                },
            ),
            // A database complains of its callers' mistakes.
            None if services::is_datastore(&symptom.service) => {}
            None => {
                let value = (2.0 + symptom.strength / 3.0).min(5.0) * shown.degree.max(0.5);
                scales.add(
                    Candidate::Neighbour(symptom.service.clone()),
                    Weight::showing(value, fact, Cause::Dependency, "throws a new error"),
                );
            }
        }
        if let Some(id) = symptom
            .recurring
            .as_ref()
            .filter(|_| symptom.during.count >= 3 && pattern.is_none_or(|pattern| pattern.cause.is_none()))
        {
            let fact = Fact::logged(
                format!(
                    "the first and the latest {} both name {}",
                    say::quote(&facts::wording(symptom)),
                    say::quote(id)
                ),
                &symptom.quote,
            );
            scales.add(
                case.candidate(&symptom.service, Cause::ServiceFault),
                Weight::showing(
                    if id.contains(' ') { 7.5 } else { 5.0 } * shown.degree,
                    fact,
                    Cause::ServiceFault,
                    "fails on one message over and over",
                ),
            );
        }
    }
    // A job that starts with a database's trouble is the likely holder of its locks.
    let onset = case.incident.onset;
    let just_before = case.incident.normal_until - case.incident.margin() / 2..=onset;
    let job = case
        .measured
        .mentions
        .iter()
        .rfind(|mention| mention.act == Act::Job && just_before.contains(&mention.time));
    for (job, store) in job.iter().flat_map(|job| {
        case.measured
            .services
            .iter()
            .filter(|name| services::is_datastore(name))
            .map(move |store| (job, store))
    }) {
        scales.adjust(
            &Candidate::Neighbour(store.clone()),
            Weight::of(1.0, facts::mention(job, &facts::relation(job.time, onset))),
        );
    }
}
