//! A shortage, or trouble in a peer, that follows a change closely may well be that change's doing, in a way that
//! nothing here recognises. So the symptom is not named as the cause.

use coroner_tools::{
    git::{Basis, Deploy},
    time::{MINUTE, Micros},
};

use super::{Candidate, Case, Scales, Weight, deploys, score};
use crate::report::Cause;

/// How long a leak may take, and still be more likely than chance to come from the last release.
const BUILD_UP: Micros = 10 * MINUTE;

/// A change seldom brings these about, except in ways that are recognised.
const SELDOM_BY_CODE: [&str; 5] =
    ["certificate", "dns", "database_restart", "database_read_only", "disk_full"];

pub(super) fn weigh(case: &Case, scales: &mut Scales) {
    let scored = scales.0.iter().map(|(candidate, weights)| (score(weights).1, candidate.clone()));
    let Some((best, symptom)) = scored.max_by(|one, other| one.0.total_cmp(&other.0)) else { return };
    let patterns = || scales.0[&symptom].iter().filter_map(|weight| weight.pattern);
    if patterns().any(|pattern| SELDOM_BY_CODE.contains(&pattern.id)) {
        return;
    }
    let by_clients = patterns().any(|pattern| pattern.by_clients);
    if let Candidate::Neighbour(peer) = &symptom {
        within_peer(case, scales, peer, best);
    }
    let Some((index, deploy)) = latest(case, scales, &case.measured.service) else { return };
    let has_own_word = |peer: &String| {
        case.measured
            .symptoms
            .iter()
            .any(|symptom| symptom.service == *peer && (symptom.is_felt() || symptom.before.count == 0))
    };
    let at_once = !deploys::is_delayed(case, deploy);
    let value = match &symptom {
        Candidate::Neighbour(_) if at_once && by_clients => return share(scales, index, best - 3.0),
        Candidate::Own(Cause::Resource) if at_once => best - 1.5,
        // The wait counts against the release elsewhere, but is what a leak would do.
        Candidate::Own(Cause::Resource) if deploys::healthy_for(case, deploy.finished) < BUILD_UP => {
            best + 1.0
        }
        Candidate::Neighbour(peer) if at_once && !has_own_word(peer) => best - 2.5,
        _ => return,
    };
    scales.add(Candidate::Release { deploy: index }, Weight::prior(value.max(0.0)));
}

/// What places the fault in a peer speaks for that peer's own changes as well, and for a release of what it calls.
fn within_peer(case: &Case, scales: &mut Scales, peer: &str, evidence: f64) {
    for service in case.measured.below(peer).into_iter().chain([peer]) {
        match latest(case, scales, service).filter(|(index, _)| case.history.deploys[*index].1.is_some()) {
            Some((index, deploy)) if !deploys::is_delayed(case, deploy) => {
                share(scales, index, evidence - 2.0)
            }
            Some((index, deploy))
                if service == peer && deploys::healthy_for(case, deploy.finished) < BUILD_UP =>
            {
                scales.add(Candidate::Release { deploy: index }, Weight::prior(evidence));
            }
            _ => {}
        }
    }
    for (index, _) in case.measured.mentions.iter().enumerate().filter(|(_, flag)| flag.service == peer) {
        scales.adjust(&Candidate::Flag(index), Weight::prior((evidence - 4.0).max(0.0)));
    }
}

/// The service's last logged deploy before the onset.
fn latest<'a>(case: &Case<'a>, scales: &Scales, service: &str) -> Option<(usize, &'a Deploy)> {
    case.history.deploys.iter().map(|(deploy, _)| deploy).enumerate().rfind(|(index, deploy)| {
        deploy.service == service
            && deploy.quote.is_some()
            && deploy.basis != Basis::AlreadyRunning
            && scales.0.contains_key(&Candidate::Release { deploy: *index })
    })
}

/// Adds to a release and to each of its commits.
fn share(scales: &mut Scales, deploy: usize, value: f64) {
    let shipped = scales.0.iter_mut().filter(|(candidate, _)| candidate.deploy() == Some(deploy));
    shipped.for_each(|(_, weights)| weights.push(Weight::prior(value.max(0.0))));
}
