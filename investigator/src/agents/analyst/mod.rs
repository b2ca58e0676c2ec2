//! Ranks the causes, decides how far to commit to the first, and drafts the postmortem.

mod blind_spots;
mod calm;
mod harm;
mod pointers;
mod postmortem;
mod remedy;
mod ruled_out;
mod theory;
mod timeline;
mod verdict;

use coroner_tools::measure::{Clarity, Measurements};

use super::{
    coder::History,
    researcher::{Recalled, Research},
};
use crate::{
    evidence::Ledger,
    report::{Draft, Outcome},
    request::Request,
    signals::{self, Case},
};
use harm::Harm;
use theory::{Theories, Theory};

/// What the other agents handed on.
#[derive(Clone, Copy)]
struct Brief<'a> {
    request: &'a Request,
    measured: &'a Measurements,
    history: &'a History,
    research: &'a Research,
}

impl Brief<'_> {
    fn has_repo(self) -> bool {
        self.request.repo.is_some() || !self.history.pages.is_empty() || !self.history.problems.is_empty()
    }
}

/// An incident, and what the analyst makes of it.
struct Analysis<'a> {
    brief: Brief<'a>,
    case: Case<'a>,
    harm: Harm,
    theories: Theories,
}

impl Analysis<'_> {
    /// The first theory, if it is strong enough to be named as the cause.
    fn cause(&self) -> Option<&Theory> {
        self.theories.ranked.first().filter(|top| top.is_sure())
    }
}

pub fn draft(
    request: &Request,
    stored: &crate::case::Case,
    research: &Research,
    recalled: &Recalled,
    mut ledger: Ledger,
) -> Draft {
    let (measured, history) = (&stored.measured, &stored.history);
    let brief = Brief { request, measured, history, research };
    let mut draft = Draft {
        service: measured.service.clone(),
        sources: measured.sources.clone(),
        chart: measured.overview.chart.clone(),
        symptoms: super::researcher::signature(measured),
        ..Draft::empty(Outcome::Inconclusive)
    };
    if let Some(incident) = measured.incident {
        let case = Case::new(measured, history, incident, &stored.findings);
        let (harm, theories) = (Harm::of(&case), Theories::of(&case, signals::rank(&case)));
        let analysis = Analysis { brief, case, harm, theories };
        if analysis.cause().is_some() {
            draft.outcome = Outcome::CauseFound;
        }
        draft.onset = (incident.clarity != Clarity::Standing).then_some(incident.onset);
        draft.verdict = verdict::write(&analysis, &mut ledger);
        draft.hypotheses = analysis.theories.listed().map(|theory| theory.hypothesis(&mut ledger)).collect();
        draft.sections = postmortem::write(&analysis, &mut ledger);
    } else {
        calm::write(brief, &mut draft, &mut ledger);
    }
    pointers::add(brief, recalled, &mut draft, &mut ledger);
    Draft { evidence: ledger.entries, ..draft }
}
