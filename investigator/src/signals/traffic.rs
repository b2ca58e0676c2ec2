//! A surge of requests, and from whom.

use coroner_tools::{
    measure::{CLEAR, Measurements, Resource, Symptom, What},
    parse::Kind,
};

use super::{Candidate, Case, Scales, Weight};
use crate::report::Cause;

/// Rises in the service's own traffic that began with the incident or just before it.
fn surges(measured: &Measurements) -> impl Iterator<Item = &Symptom> {
    let in_time = |symptom: &&Symptom| {
        measured.incident.is_some_and(|incident| symptom.start <= incident.onset + incident.margin())
    };
    // A log that keeps only failed, refused or slow requests grows with any incident.
    let is_substantial = |symptom: &Symptom| {
        let whole = measured.overview.whole.as_ref();
        let added = symptom.during.per_minute() - symptom.before.per_minute();
        symptom.during.count - symptom.during.failed >= 50
            && (symptom.during.count - symptom.during.failed >= 50 + symptom.during.rejected
                || whole
                    .is_none_or(|whole| whole.during.per_minute() - whole.before.per_minute() > added / 2.0))
    };
    let is_surge = move |symptom: &&Symptom| {
        (symptom.what == What::Busier
            && symptom.kind == Kind::Request
            && symptom.strength >= CLEAR
            && is_substantial(symptom))
            || symptom.what == What::Gauge(Resource::Traffic)
    };
    measured
        .symptoms
        .iter()
        .filter(is_surge)
        .filter(in_time)
        .filter(|symptom| measured.is_own(&symptom.service))
}

pub(super) fn has_surge(measured: &Measurements) -> bool {
    surges(measured).next().is_some()
}

pub(super) fn weigh(case: &Case, scales: &mut Scales) {
    let usual = case.measured.overview.whole.as_ref().map_or(0.0, |whole| whole.before.per_minute());
    let mut weights: Vec<Weight> = surges(case.measured)
        .map(|symptom| {
            let added = if symptom.kind == Kind::Metric {
                1.0
            } else {
                (symptom.during.per_minute() - symptom.before.per_minute()) / usual.max(1e-9)
            };
            let from_one = symptom.kind == Kind::Request && !symptom.other.is_empty();
            let value = if added >= 0.2 { 6.5 } else { 3.0 } + if from_one { 2.0 } else { 0.0 };
            let does = if from_one {
                format!("is overloaded by a surge of requests from {}", symptom.other)
            } else {
                "is overloaded by a surge of requests".into()
            };
            Weight::showing(value, case.fact(symptom), Cause::Traffic, does)
        })
        .collect();
    weights.sort_by(|one, other| other.value.total_cmp(&one.value));
    if let Some(surge) =
        weights.first().and_then(|weight| weight.fact.clone()).filter(|_| weights[0].value > 6.0)
    {
        scales.adjust(&Candidate::Own(Cause::Resource), Weight::of(-2.5, surge));
    }
    weights.into_iter().take(2).for_each(|weight| scales.add(Candidate::Own(Cause::Traffic), weight));
}
