//! A shortage, or an error about a peer, that follows a release closely may well be that release's doing, by a
//! change that nothing here recognises. So the symptom is not named as the cause.

use coroner_tools::{
    git::Basis,
    time::{MINUTE, Micros},
};

use super::{Candidate, Case, Scales, Weight, deploys, score};
use crate::report::Cause;

/// How long a leak may take, and still be more likely than chance to come from the last release.
const BUILD_UP: Micros = 10 * MINUTE;

/// A change seldom brings these about, except in ways that are recognised.
const SELDOM_BY_CODE: [&str; 4] = ["certificate", "dns", "database_restart", "disk_full"];

pub(super) fn weigh(case: &Case, scales: &mut Scales) {
    let scored = scales.0.iter().map(|(candidate, weights)| (score(weights).1, candidate));
    let Some((best, candidate)) = scored.max_by(|one, other| one.0.total_cmp(&other.0)) else { return };
    let latest = case.history.deploys.iter().enumerate().rfind(|(index, (deploy, _))| {
        deploy.service == case.measured.service
            && deploy.quote.is_some()
            && deploy.basis != Basis::AlreadyRunning
            && scales.0.contains_key(&Candidate::Release { deploy: *index })
    });
    let Some((index, (deploy, _))) = latest else { return };
    let has_own_word = |peer: &String| {
        case.measured
            .symptoms
            .iter()
            .any(|symptom| symptom.service == *peer && (symptom.is_felt() || symptom.before.count == 0))
    };
    let is_outside =
        |weight: &Weight| weight.pattern.is_some_and(|pattern| SELDOM_BY_CODE.contains(&pattern.id));
    let value = match candidate {
        _ if scales.0[candidate].iter().any(is_outside) => return,
        Candidate::Own(Cause::Resource) if !deploys::is_delayed(case, deploy) => best - 1.5,
        // The wait counts against the release elsewhere, but is what a leak would do.
        Candidate::Own(Cause::Resource) if deploys::healthy_for(case, deploy.finished) < BUILD_UP => {
            best + 0.5
        }
        Candidate::Neighbour(peer) if !deploys::is_delayed(case, deploy) && !has_own_word(peer) => best - 2.5,
        _ => return,
    };
    scales.add(Candidate::Release { deploy: index }, Weight::prior(value.max(0.0)));
}
