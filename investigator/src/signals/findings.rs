//! Weighs what a model found and measuring confirmed, on the same scale as everything else.

use super::{Candidate, Case, Scales, Weight};
use crate::report::Cause;

const COMMIT: f64 = 6.0;
/// Enough to be listed first, and not to be named as the cause.
const DEPENDENCY: f64 = 2.2;

pub(super) fn weigh(case: &Case, scales: &mut Scales) {
    for finding in case.findings {
        let Some((first, others)) = finding.facts.split_first() else { continue };
        let value = if finding.cause == Cause::Change { COMMIT } else { DEPENDENCY };
        let shown = Weight::showing(value, first.clone(), finding.cause, &finding.does);
        for weight in [shown].into_iter().chain(others.iter().map(|fact| Weight::of(0.01, fact.clone()))) {
            if finding.cause != Cause::Change {
                scales.add(Candidate::Neighbour(finding.culprit.clone()), weight);
                continue;
            }
            for (deploy, (_, shipment)) in case.history.deploys.iter().enumerate() {
                let place = shipment
                    .iter()
                    .flat_map(|shipment| &shipment.suspects)
                    .position(|suspect| suspect.commit == finding.culprit);
                place.into_iter().for_each(|suspect| {
                    scales.adjust(&Candidate::Commit { deploy, suspect }, weight.clone())
                });
            }
        }
    }
}
