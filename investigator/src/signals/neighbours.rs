//! Finds where across services the fault starts. The loudest service is often a victim.

use std::collections::BTreeMap;

use coroner_tools::{
    measure::{CLEAR, Resource, Symptom, What},
    parse::Kind,
    services,
};

use super::{Candidate, Case, Scales, Weight, messages::UNNAMED};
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
    let mut seen = std::collections::BTreeSet::new();
    for symptom in &case.measured.symptoms {
        let service = if symptom.kind == Kind::Call { &symptom.other } else { &symptom.service };
        let (value, cause, does) = match symptom.what {
            What::Skips => (
                (2.0 + symptom.strength / 2.0).min(6.5),
                Cause::ServiceFault,
                "skips a step that it used to take",
            ),
            _ if case.measured.is_own(service) => continue,
            // With spans, each service's own time says more than its total.
            What::Slower | What::Gauge(Resource::Latency) if has_spans => continue,
            What::Slower if symptom.kind != Kind::Message => (6.5, Cause::Dependency, "is slow"),
            What::Failing => (6.5, Cause::Dependency, "is failing"),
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
        let (clear, late) = (
            symptom.strength >= CLEAR || symptom.what == What::Skips,
            symptom.start > case.incident.onset + 3 * case.incident.margin(),
        );
        let has_errors = || case.signs.errors.iter().any(|(shown, _)| shown.symptom.service == *service);
        // Requests that fail skip their later steps too, which says nothing new.
        if (symptom.what == What::Skips
            && case.measured.is_own(service)
            && (has_errors() || case.measured.edges.len() < 3))
            || !seen.insert((service, does))
        {
            continue;
        }
        let value = value
            * if clear { 1.0 } else { 0.5 }
            * if late && symptom.what != What::Skips { 0.5 } else { 1.0 };
        scales.add(case.candidate(service, cause), Weight::showing(value, case.fact(symptom), cause, does));
    }
}

/// Shares out the time that requests lost, by where in the spans it went.
fn lost_time(case: &Case, scales: &mut Scales) {
    let lost = |symptom: &Symptom| {
        (symptom.during.mean.unwrap_or(0.0) - symptom.before.mean.unwrap_or(0.0))
            * symptom.during.count as f64
    };
    let timed = || {
        case.measured.symptoms.iter().filter(|symptom| matches!(symptom.what, What::OwnTime | What::Transit))
    };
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
    let felt = case
        .measured
        .symptoms
        .iter()
        .any(|symptom| symptom.what == What::Slower && case.measured.is_own(&symptom.service));
    for (service, (total, worst)) in by_service {
        let value =
            8.0 * (total / all).min(1.0).sqrt() * (strongest / CLEAR).min(1.0) * if felt { 1.0 } else { 0.5 };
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
            matches!(symptom.what, What::Skips | What::Complaint | What::Failing)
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
                    || matches!(symptom.what, What::OwnTime | What::Complaint | What::Skips))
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
