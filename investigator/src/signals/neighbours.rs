//! Finds where across services the fault starts. The loudest service is often a victim.

use std::collections::BTreeMap;

use coroner_tools::{
    code::words,
    measure::{CLEAR, Resource, Symptom, What},
    parse::Kind,
    services,
};

use super::{
    Candidate, Case, Scales, Weight,
    naming::{self, UNNAMED},
};
use crate::{facts, report::Cause};

pub(super) fn weigh(case: &Case, scales: &mut Scales) {
    own_reports(case, scales);
    lost_time(case, scales);
    // Errors that name no peer are about the one that is in trouble, if just one is.
    let unnamed = Candidate::Neighbour(UNNAMED.into());
    let named: Vec<Candidate> = scales
        .0
        .iter()
        .filter(|(other, weights)| {
            matches!(other, Candidate::Neighbour(_))
                && **other != unnamed
                && weights.iter().any(|weight| weight.value >= 4.0)
        })
        .map(|(other, _)| other.clone())
        .collect();
    if let [only] = &named[..] {
        scales.0.remove(&unnamed).into_iter().flatten().for_each(|weight| scales.add(only.clone(), weight));
    }
    victims(case, scales);
}

/// What each other service's logs say of it, and what its callers' say of their calls to it.
fn own_reports(case: &Case, scales: &mut Scales) {
    let has_spans =
        case.measured.symptoms.iter().any(|symptom| matches!(symptom.what, What::OwnTime | What::Transit));
    let statements = case
        .measured
        .symptoms
        .iter()
        .filter(|symptom| symptom.what == What::SlowStatement && symptom.strength >= CLEAR)
        .count();
    // Slowness does not turn requests away.
    let worst = case.measured.symptoms.iter().find(|symptom| symptom.is_felt());
    let is_refusal =
        worst.is_some_and(|worst| worst.what == What::Rejected && ![408, 499].contains(&worst.status));
    let mut seen = std::collections::BTreeSet::new();
    for symptom in &case.measured.symptoms {
        let timed_peer = timed_peer(case, symptom);
        let service = if symptom.kind == Kind::Call {
            &symptom.other
        } else {
            timed_peer.as_ref().unwrap_or(&symptom.service)
        };
        // A step that was optional before, or that came back, is the workload's doing.
        let is_lasting = symptom.end.is_none() && symptom.before.mean.is_some_and(|share| share <= 0.4);
        let astray = (2.5 + symptom.strength / 3.0).min(6.5)
            * if is_lasting { 1.0 } else { 0.4 }
            * (1.0 - 0.5 * lost_share(case));
        let (value, cause, does) = match symptom.what {
            What::Skips => (astray, Cause::ServiceFault, "skips a step that it used to take"),
            What::Errs => (1.2 * astray, Cause::ServiceFault, "fails in a step that used to succeed"),
            _ if case.measured.is_own(service) => continue,
            // With spans, each service's own time says more than its total.
            What::Slower | What::Gauge(Resource::Latency) if has_spans => continue,
            What::Slower if symptom.kind != Kind::Message => {
                (if is_refusal { 1.5 } else { 6.5 }, Cause::Dependency, "is slow")
            }
            What::Failing => (6.5, Cause::Dependency, "is failing"),
            What::Rejected if symptom.status == 429 => {
                (6.5, Cause::Dependency, "turns calls away as too many")
            }
            What::Gauge(Resource::Latency) if case.measured.services.len() <= 8 => {
                (6.0, Cause::Dependency, "is slow")
            }
            What::Gauge(Resource::Errors) => (6.0, Cause::Dependency, "is failing"),
            // One slow statement is usually its caller's doing; many are the database's.
            What::SlowStatement => {
                (if statements >= 3 { 4.5 } else { 2.0 }, Cause::Dependency, "answers slowly")
            }
            _ => continue,
        };
        let is_astray = matches!(symptom.what, What::Skips | What::Errs);
        let (clear, late) = (
            symptom.strength >= CLEAR || is_astray,
            symptom.start > case.incident.onset + 3 * case.incident.margin(),
        );
        let has_errors = || case.signs.errors.iter().any(|(shown, _)| shown.symptom.service == *service);
        // Requests that fail skip their later steps too, which says nothing new.
        if (is_astray && case.measured.is_own(service) && (has_errors() || case.measured.edges.len() < 3))
            || !seen.insert((service.clone(), does))
        {
            continue;
        }
        let value = value * if clear { 1.0 } else { 0.5 } * if late && !is_astray { 0.5 } else { 1.0 };
        scales.add(case.candidate(service, cause), Weight::showing(value, case.fact(symptom), cause, does));
    }
}

/// The dependency whose calls one of the service's own metrics times, as `db_query_p95_ms` does.
fn timed_peer(case: &Case, symptom: &Symptom) -> Option<String> {
    let said = words::split(&symptom.subject);
    let others = || case.measured.services.iter().filter(|name| !case.measured.is_own(name));
    let of_database = said.iter().any(|word| services::is_datastore(word) || word == "sql");
    let named = others()
        .find(|name| said.contains(&services::stem(name)) || (of_database && services::is_datastore(name)));
    named
        .filter(|_| matches!(symptom.what, What::Gauge(_)) && case.measured.is_own(&symptom.service))
        .cloned()
}

/// Milliseconds.
fn lost(symptom: &Symptom) -> f64 {
    (symptom.during.mean.unwrap_or(0.0) - symptom.before.mean.unwrap_or(0.0)) * symptom.during.count as f64
}

fn timed<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Symptom> {
    case.measured
        .symptoms
        .iter()
        .filter(|symptom| matches!(symptom.what, What::OwnTime | What::Transit) && symptom.during.count >= 4)
}

/// How far the time lost in spans amounts to an incident, from 0 to 1. A tenth of all the time does.
fn lost_share(case: &Case) -> f64 {
    (10.0 * timed(case).map(lost).sum::<f64>() / case.measured.traced_ms.max(1.0)).min(1.0)
}

/// Shares out the time that requests lost, by where in the spans it went.
fn lost_time(case: &Case, scales: &mut Scales) {
    let timed = || timed(case);
    let mut by_service = BTreeMap::<&str, (f64, &Symptom)>::new();
    for symptom in timed() {
        // A slow link shows on calls both to and from a service. Where only one pair shows it, the callee is likelier.
        let parties = if symptom.what == What::Transit {
            vec![(&*symptom.other, 1.0), (&*symptom.service, 0.5)]
        } else {
            vec![(&*symptom.service, 1.0)]
        };
        for (service, share) in parties {
            let (total, worst) = by_service.entry(service).or_insert((0.0, symptom));
            *total += share * lost(symptom);
            if lost(symptom) > lost(worst) {
                *worst = symptom;
            }
        }
    }
    let (all, strongest) =
        (timed().map(lost).sum::<f64>(), timed().map(|symptom| symptom.strength).fold(0.0, f64::max));
    for (service, (total, worst)) in by_service {
        let value =
            8.0 * (total / all).min(1.0).sqrt() * (strongest / CLEAR).min(1.0) * lost_share(case).sqrt();
        let (cause, does) = if worst.what == What::Transit {
            (Cause::Dependency, "is slow to reach")
        } else {
            (Cause::ServiceFault, "spends longer in its own work")
        };
        let own = case.measured.is_own(service);
        let (cause, value) = if own { (Cause::ServiceFault, value.min(2.0)) } else { (cause, value) };
        scales.add(case.candidate(service, cause), Weight::showing(value, case.fact(worst), cause, does));
    }
}

/// One of the service's main errors that blames a named peer, of which there are no logs.
fn about_unlogged_peer<'a>(case: &Case<'a>, service: &str) -> Option<&'a Symptom> {
    let mut errors =
        case.signs.errors.iter().filter(|(shown, _)| shown.symptom.service == service && shown.degree > 0.9);
    errors.find_map(|(shown, pattern)| {
        let pattern = pattern.filter(|pattern| pattern.cause == Some(Cause::Dependency))?;
        let peer = naming::peer(case, shown.symptom, pattern);
        (peer != UNNAMED && !case.measured.services.contains(&peer)).then_some(shown.symptom)
    })
}

/// Evidence that a suspected service only suffers from another, or is not suffering at all.
fn victims(case: &Case, scales: &mut Scales) {
    let measured = case.measured;
    let suspects: Vec<(String, f64)> = scales
        .0
        .iter()
        .filter_map(|(candidate, weights)| match candidate {
            Candidate::Neighbour(name) => {
                Some((name.clone(), weights.iter().map(|weight| weight.value).fold(0.0, f64::max)))
            }
            _ => None,
        })
        .collect();
    for (name, _) in &suspects {
        let candidate = Candidate::Neighbour(name.clone());
        let of = |wanted: &dyn Fn(&Symptom) -> bool| measured.symptoms.iter().find(|symptom| wanted(symptom));
        let passes_on = |symptom: &Symptom| {
            matches!(symptom.what, What::Skips | What::Errs | What::Complaint | What::Failing)
                || (symptom.what == What::Slower && symptom.kind == Kind::Request)
        };
        let below = measured.below(name);
        let source = suspects
            .iter()
            .filter(|(other, weight)| below.contains(&**other) && *weight >= 3.5)
            .find_map(|(other, _)| of(&|symptom| symptom.service == *other && passes_on(symptom)));
        let has_own_cause = of(&|symptom| {
            symptom.service == *name
                && matches!(symptom.what, What::OwnTime | What::Transit)
                && symptom.strength >= CLEAR
        })
        .is_some();
        if let Some(source) = source.filter(|_| !has_own_cause) {
            scales.adjust(&candidate, Weight::of(-3.0, case.fact(source)));
        }
        if let Some(error) = about_unlogged_peer(case, name) {
            scales.adjust(&candidate, Weight::of(-5.0, case.fact(error)));
        }
        let flooded = of(&|symptom| match symptom.what {
            What::MoreCalls => symptom.other == *name,
            What::MoreQueries => services::is_datastore(name),
            What::Busier => symptom.service == *name && symptom.strength >= CLEAR,
            _ => false,
        });
        // Retries multiply calls to a peer that is failing, and then say nothing for it.
        let failing = of(&|symptom| {
            symptom.what == What::Failing && (symptom.service == *name || symptom.other == *name)
        })
        .is_some();
        if let Some(flooded) = flooded.filter(|_| !failing) {
            scales.adjust(&candidate, Weight::of(-3.5, case.fact(flooded)));
        }
        let troubled = of(&|symptom| {
            symptom.service == *name
                && (symptom.is_felt()
                    || matches!(symptom.what, What::OwnTime | What::Complaint | What::Skips | What::Errs))
                || (symptom.what == What::Transit && symptom.other == *name)
        })
        .is_some();
        let serving = |whole: &&coroner_tools::measure::Comparison| {
            whole.service == *name
                && whole.during.count >= 10
                && whole.during.per_minute() >= 0.5 * whole.before.per_minute()
        };
        let only_times_out = scales.0[&candidate]
            .iter()
            .all(|weight| weight.pattern.is_none_or(|pattern| pattern.id == "upstream_timeout"));
        if let Some(whole) =
            measured.overview.neighbours.iter().find(serving).filter(|_| !troubled && only_times_out)
        {
            scales.adjust(
                &candidate,
                Weight::of(-3.5, facts::comparison(whole, &format!("{name} is steady by its own log"))),
            );
        }
    }
}
