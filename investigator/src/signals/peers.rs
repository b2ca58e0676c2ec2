//! What the code says of dependencies that left no logs: which of them the broken routes call.

use coroner_tools::{measure::What, services};

use super::{Candidate, Case, Scales, Weight, naming::UNNAMED};
use crate::{
    evidence::Fact,
    report::Cause,
    say::{self, quote},
};

pub(super) fn weigh(case: &Case, scales: &mut Scales) {
    let is_logged = |peer: &String| case.measured.services.iter().any(|known| services::same(known, peer));
    let called = case
        .history
        .survey
        .peers
        .iter()
        .filter(|(peer, found)| found.reach.broken >= 0.99 && !is_logged(peer));
    let called: Vec<_> = called.collect();
    let is_slow = case
        .measured
        .symptoms
        .iter()
        .find(|symptom| symptom.is_felt())
        .is_some_and(|worst| worst.what == What::Slower);
    let is_explained = ["more_queries", "more_calls", "slow_statement", "bigger"]
        .iter()
        .any(|sign| case.signs.get(sign, |_| true).is_some());
    for (peer, found) in &called {
        let candidate = Candidate::Neighbour((*peer).clone());
        let routes = say::list(found.reach.routes.iter().map(|route| quote(route)));
        let fact = Fact::in_code(
            format!("the code of {routes} calls {peer}, whose logs were not given"),
            &found.excerpt,
        );
        // Errors that name no peer are about the only one that is called.
        let unnamed =
            (called.len() == 1).then(|| scales.0.remove(&Candidate::Neighbour(UNNAMED.into()))).flatten();
        if let Some(weights) = unnamed {
            weights
                .into_iter()
                .chain([Weight::of(0.1, fact)])
                .for_each(|weight| scales.add(candidate.clone(), weight));
        } else if is_slow && !is_explained {
            scales.add(
                candidate,
                Weight::showing(2.8 * (1.0 - found.reach.healthy), fact, Cause::Dependency, "may be slow"),
            );
        }
    }
}
