//! Ranks the causes, decides how far to commit to the first, and drafts the postmortem.

mod blind_spots;
mod calm;
mod harm;
mod postmortem;
mod remedy;
mod ruled_out;
mod theory;
mod timeline;
mod verdict;

use coroner_tools::measure::{Clarity, Measurements};

use super::{coder::History, researcher::Research};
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

pub fn draft(request: &Request, measured: &Measurements, history: &History, research: &Research) -> Draft {
    let (brief, mut ledger) = (Brief { request, measured, history, research }, Ledger::default());
    let mut draft = Draft {
        service: measured.service.clone(),
        outcome: Outcome::Inconclusive,
        onset: None,
        verdict: Vec::new(),
        hypotheses: Vec::new(),
        sections: Vec::new(),
        evidence: Vec::new(),
        sources: measured.sources.clone(),
        chart: measured.overview.chart.clone(),
    };
    if let Some(incident) = measured.incident {
        let case = Case::new(measured, history, incident);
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
    Draft { evidence: ledger.entries, ..draft }
}
