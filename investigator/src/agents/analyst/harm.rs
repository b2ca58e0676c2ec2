//! What broke, since when, and for how many.

use coroner_tools::{
    measure::{Clarity, FAINT, Symptom, What},
    parse::{Kind, Level},
    services,
};

use crate::{
    evidence::{Fact, Origin},
    say::{self, count, percent, several},
    signals::Case,
};

pub(super) struct Harm {
    /// What users felt, worst first.
    pub felt: Vec<Fact>,
    /// The worst of it is about all requests, not one route.
    pub is_general: bool,
    /// The service's loudest new error.
    pub error: Option<Fact>,
    pub span: Fact,
    pub impact: Option<Fact>,
}

impl Harm {
    pub fn of(case: &Case) -> Self {
        let worst = worst(case);
        let is_general =
            worst.first().is_some_and(|symptom| symptom.subject.is_empty() || symptom.kind != Kind::Request);
        let felt: Vec<Fact> = worst.into_iter().map(|symptom| case.fact(symptom)).collect();
        let origin = felt.first().map_or(Origin::Inputs, |fact| fact.origin.clone());
        let is_own = |symptom: &&Symptom| {
            case.measured.is_own(&symptom.service) && !services::is_proxy(&symptom.service)
        };
        let error = case.measured.symptoms.iter().filter(is_own).find(|symptom| {
            symptom.what == What::Complaint && symptom.level >= Level::Error && symptom.strength >= FAINT
        });
        Self {
            span: span(case, origin),
            impact: impact(case),
            error: error.map(|symptom| case.fact(symptom)),
            felt,
            is_general,
        }
    }
}

fn worst<'a>(case: &Case<'a>) -> Vec<&'a Symptom> {
    let measured = case.measured;
    let mut symptoms: Vec<&Symptom> = measured.symptoms.iter().collect();
    let is_error = |symptom: &Symptom| {
        matches!(symptom.what, What::Complaint | What::Novelty) && symptom.level >= Level::Error
    };
    let tier = |symptom: &Symptom| match (symptom.is_felt(), measured.is_own(&symptom.service)) {
        (true, true) if symptom.kind != Kind::Metric => 0,
        // A metric is a few readings, each averaged over minutes, where the logs count every request.
        (true, true) => 1,
        (false, true) if is_error(symptom) => 2,
        (true, false) => 3,
        _ => 4,
    };
    symptoms.sort_by_key(|symptom| tier(symptom));
    let best = symptoms.first().map(|symptom| tier(symptom));
    symptoms.retain(|symptom| Some(tier(symptom)) == best);
    // A proxy and its application both log each route. And where few routes suffer, "as a whole" says less than they do.
    let mut seen = std::collections::BTreeSet::new();
    symptoms.retain(|symptom| seen.insert((symptom.what, &symptom.subject)));
    let routes =
        |what: What| symptoms.iter().filter(|other| other.what == what && !other.subject.is_empty()).count();
    let says_more =
        |symptom: &&Symptom| !symptom.subject.is_empty() || !(1..3).contains(&routes(symptom.what));
    symptoms.iter().copied().filter(says_more).take(6).collect()
}

fn span(case: &Case, origin: Origin) -> Fact {
    let incident = case.incident;
    let (onset, length) = (say::instant(incident.onset), say::duration(incident.until - incident.onset));
    let brief = match incident.clarity {
        Clarity::Standing => format!("unknown: it was already so when the logs begin, at {onset}"),
        _ if incident.recovered => {
            format!("{onset}; it recovered {length} later, at {}", say::clock(incident.until))
        }
        _ => format!("{onset}; still going {length} later, where the logs end"),
    };
    let more = match incident.clarity {
        Clarity::Standing => "no earlier record gives a baseline".into(),
        Clarity::Faint => "too few records to rule out chance".into(),
        Clarity::Clear => {
            format!("a change point; last seen normal at {}", say::clock(incident.normal_until))
        }
    };
    Fact::new(brief, origin).with(more)
}

fn impact(case: &Case) -> Option<Fact> {
    let overview = &case.measured.overview;
    let whole = overview.whole.as_ref().filter(|whole| whole.during.count > 0)?;
    let (all, failed) = (whole.during.count, whole.during.failed);
    let slowed = |symptom: &Symptom| {
        symptom.what != What::Failing && symptom.is_felt() && symptom.kind == Kind::Request
    };
    let failures = format!("{} failed ({})", count(failed), percent(whole.during.failure_share()));
    let brief = match overview.affected {
        _ if case
            .measured
            .symptoms
            .iter()
            .find(|symptom| symptom.is_felt())
            .is_some_and(|worst| worst.what == What::Rejected) =>
        {
            let rejected = whole.during.rejected;
            format!(
                "of {}, {} were answered 4xx ({}) and {failures}",
                several(all, "request"),
                count(rejected),
                percent(rejected as f64 / all as f64)
            )
        }
        affected if affected > 2 * failed && case.measured.symptoms.iter().any(slowed) => {
            let share = percent(affected as f64 / all as f64);
            let failures = if failed == 0 { "none failed".into() } else { failures };
            format!(
                "{} of {} ({share}) were on affected routes; {failures}",
                count(affected),
                several(all, "request")
            )
        }
        _ => format!("of {}, {failures}", several(all, "request")),
    };
    let usual =
        format!("before the onset, {} of {} failed", count(whole.before.failed), count(whole.before.count));
    let values = [("requests", all), ("affected", overview.affected), ("failed", failed)]
        .map(|(name, value)| (name.into(), value as f64));
    Some(Fact { values: values.into(), ..Fact::logged(brief, &whole.source).with(usual) })
}
