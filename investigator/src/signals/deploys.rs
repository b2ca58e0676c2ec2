//! What timing says about deploys. Being recent makes a suspect, never a culprit.

use coroner_tools::{
    git::{Basis, Deploy},
    measure::{Clarity, Comparison, Symptom, What},
    time::{MINUTE, Micros, SECOND},
};

use super::{Candidate, Case, Scales, Weight};
use crate::{
    agents::coder::{ends, precedes},
    evidence::Fact,
    facts, say,
};

/// How long the old code may serve on after a deploy is logged.
fn handover(deploy: &Deploy) -> Micros {
    if deploy.seen_live { 6 * SECOND } else { 30 * SECOND }
}

/// How long the service is known to have been well after a change.
pub fn healthy_for(case: &Case, time: Micros) -> Micros {
    case.incident.normal_until - time - case.measured.resolution
}

/// Whether the release demonstrably served well before the trouble.
pub fn is_delayed(case: &Case, deploy: &Deploy) -> bool {
    let timed = (deploy.quote.is_some() || successors(case, deploy).next().is_some())
        && case.incident.clarity != Clarity::Standing;
    timed && healthy_for(case, deploy.finished) > handover(deploy)
}

/// Whether it did so for longer than a seldom-run line takes to be reached.
pub fn is_cleared_by_time(case: &Case, deploy: &Deploy) -> bool {
    is_delayed(case, deploy) && (deploy.seen_live || healthy_for(case, deploy.finished) > 2 * MINUTE)
}

/// How much it says that the release first answered requests of the kind that now fail. A bug would have failed them too.
pub fn spared(case: &Case, deploy: &Deploy) -> f64 {
    let failing = case
        .measured
        .symptoms
        .iter()
        .filter(|symptom| symptom.what == What::Failing && case.measured.is_own(&symptom.service));
    let minutes = healthy_for(case, deploy.finished) as f64 / MINUTE as f64;
    let expected_failures = failing
        .map(|symptom| symptom.before.per_minute() * minutes * symptom.during.failure_share())
        .fold(0.0, f64::max);
    (0.4 * expected_failures).min(2.3)
}

/// Whether the trouble began far sooner after a later release of the same service.
pub fn is_superseded(case: &Case, deploy: &Deploy) -> bool {
    successors(case, deploy)
        .any(|later| 10 * healthy_for(case, later.finished) < healthy_for(case, deploy.finished))
}

/// A leak starts again with each process. One that ran well for longer than the next took to fail had none.
pub fn outlasted_its_successor(case: &Case, deploy: &Deploy) -> bool {
    let restarted = |next: &&Deploy| next.seen_live || deploy.widened;
    let Some(next) = successors(case, deploy).next().filter(restarted) else { return false };
    let builds_up = |symptom: &Symptom| symptom.gradual && symptom.start < next.started;
    let is_kept_on_restart = case.signs.flood.is_some() || case.measured.symptoms.iter().any(builds_up);
    !is_kept_on_restart && next.started - deploy.finished > 2 * (case.incident.onset - next.finished)
}

/// The same service's later releases, up to the onset.
fn successors<'a>(case: &'a Case, deploy: &'a Deploy) -> impl Iterator<Item = &'a Deploy> {
    case.history.deploys.iter().map(|(later, _)| later).filter(|later| {
        later.service == deploy.service
            && later.started > deploy.finished
            && later.quote.is_some()
            && !later.rollback
            && precedes(later, case.incident, case.measured.resolution)
    })
}

/// How unlikely it is that the onset fell this close to the change by chance.
pub fn coincidence(case: &Case, time: Micros, at_once: Micros) -> f64 {
    let observed = case.measured.covered.map_or(0, |covered| covered.length()) as f64;
    let gap = healthy_for(case, time);
    let vague = case.incident.onset - case.incident.normal_until > 10 * MINUTE
        || case.incident.clarity == Clarity::Standing;
    match () {
        () if gap <= at_once && !vague => 3.2,
        () => ((observed / gap.max(2 * at_once) as f64).ln() - 0.7)
            .clamp(0.3, if gap < 2 * MINUTE { 2.4 } else { 1.8 }),
    }
}

/// The weights that every suspect of a deploy shares, or nothing if it came too late to be the cause.
pub fn timing(case: &Case, deploy: &Deploy) -> Option<Vec<Weight>> {
    let (incident, measured) = (case.incident, case.measured);
    if !precedes(deploy, incident, measured.resolution) {
        return None;
    }
    let value = match deploy.basis {
        Basis::AlreadyRunning => -0.5,
        _ if deploy.quote.is_none() => coincidence(case, deploy.finished, handover(deploy)).clamp(1.0, 2.4),
        _ => coincidence(case, deploy.finished, handover(deploy)),
    };
    let mut weights = vec![
        Weight::of(value.max(0.01), facts::deploy(deploy, &facts::relation(deploy.started, incident.onset))),
        Weight::prior(value.min(0.0)),
    ];
    let involved = |service: &str| {
        service == measured.service
            || measured.below(&measured.service).contains(service)
            || measured.symptoms.iter().any(|symptom| symptom.service == service)
    };
    if !involved(&deploy.service) {
        weights.push(Weight::prior(-2.0));
    }
    let later = case
        .history
        .deploys
        .iter()
        .map(|(later, _)| later)
        .filter(|later| later.service == deploy.service && later.started > deploy.finished);
    for later in later {
        if later.rollback
            && later.started < incident.normal_until
            && later.revision.is_some()
            && later.revision == deploy.previous
        {
            weights.push(Weight::of(-5.0, facts::deploy(later, ", taking it back before the onset")));
        } else if ends(later, incident) {
            weights.push(Weight::of(1.0, facts::deploy(later, ", and the incident ended with it")));
        }
    }
    if let Some(drift) = measured.symptoms.iter().find(|symptom| {
        symptom.gradual && matches!(symptom.what, What::Gauge(_)) && symptom.service == deploy.service
    }) {
        // A restart resets a leak, so a drift that starts again after a deploy does not clear the earlier ones.
        let began_before =
            drift.start < deploy.started - ((incident.onset - drift.start) / 4).max(5 * MINUTE);
        weights.extend(began_before.then(|| Weight::of(-1.5, case.fact(drift))));
        let slack = ((incident.onset - drift.start) / 6).max(2 * MINUTE);
        weights.extend(
            ((drift.start - deploy.started).abs() <= slack).then(|| Weight::of(2.0, case.fact(drift))),
        );
    }
    weights.extend(canary(case, deploy));
    Some(weights)
}

/// Where two versions served side by side, whether only the new one suffered.
fn canary(case: &Case, deploy: &Deploy) -> Option<Weight> {
    let versions = &case.measured.overview.versions;
    let named = |name: &str| {
        versions.iter().find(|version| {
            version.during.count >= 15
                && (name.trim_start_matches('v') == version.subject.trim_start_matches('v')
                    || (version.subject.len() >= 7 && name.starts_with(&version.subject)))
        })
    };
    let find = |name: Option<&String>, hash: &Option<String>| {
        name.into_iter().chain(hash).find_map(|name| named(name))
    };
    let (new, old) =
        (find(Some(&deploy.name), &deploy.revision)?, find(deploy.previous_name.as_ref(), &deploy.previous)?);
    let median = |version: &Comparison| version.during.latency_ms.map_or(0.0, |seen| seen.p50);
    let worse = new.during.failure_share() > 3.0 * old.during.failure_share() + 0.02
        || median(new) > 1.6 * median(old);
    let old_suffers = old.during.failure_share() > 3.0 * old.before.failure_share() + 0.05
        || old.before.latency_ms.is_some_and(|usual| median(old) > 1.6 * usual.p50);
    let figures = |version: &Comparison| {
        format!(
            "{} failed {} with p50 {}",
            version.subject,
            say::percent(version.during.failure_share()),
            say::millis(median(version))
        )
    };
    let fact = Fact::logged(
        format!("during the incident, version {}, and version {}", figures(new), figures(old)),
        &new.source,
    );
    (worse || old_suffers).then(|| Weight::of(if worse { 2.0 } else { -4.0 }, fact))
}

pub(super) fn weigh(case: &Case, scales: &mut Scales) {
    let is_replaced = |deploy: &Deploy| {
        case.history.deploys.iter().any(|(later, _)| {
            later.service == deploy.service
                && (deploy.finished + 1..case.incident.onset).contains(&later.started)
        })
    };
    for (index, (deploy, shipment)) in case.history.deploys.iter().enumerate() {
        let Some(mut weights) = timing(case, deploy) else { continue };
        // With its commits examined, the release stands for whatever the examination could not see.
        weights.push(Weight::prior(
            if shipment.is_some() || is_replaced(deploy) { -0.8 } else { 0.6 }
                - f64::from(is_delayed(case, deploy))
                - 2.0 * f64::from(is_superseded(case, deploy)),
        ));
        weights.into_iter().for_each(|weight| scales.add(Candidate::Release { deploy: index }, weight));
    }
}
