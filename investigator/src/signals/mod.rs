//! Each signal looks at one kind of evidence and yields weights for and against candidates.
//! [`rank`] is the one place that combines them.
//!
//! Weights are natural logarithms of likelihood ratios, so they add, and all candidates share one scale.

mod commits;
mod consequences;
mod deploys;
mod findings;
mod flags;
mod messages;
mod naming;
mod neighbours;
mod peers;
mod resources;
mod signs;
mod traffic;

use std::collections::BTreeMap;

use coroner_tools::measure::{Clarity, Incident, Measurements, Symptom};

pub use naming::UNNAMED;
pub use signs::{Signs, classify, message_of};

use crate::{
    agents::coder::History, case::Finding, catalogue::Pattern, evidence::Fact, facts, report::Cause,
};

/// The score of "something that the inputs do not show".
const UNKNOWN: f64 = 1.8;
/// No evidence makes a verdict certain.
const SUREST: f64 = 0.97;

/// Who or what might be at fault.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Candidate {
    /// By the places of its deploy in the history and of itself in that shipment.
    Commit { deploy: usize, suspect: usize },
    /// Something in a release, with no telling what.
    Release { deploy: usize },
    /// A flag or a package upgrade, by its place among the mentions.
    Flag(usize),
    /// Another service, whatever ails it.
    Neighbour(String),
    /// The investigated service, for a reason other than a change.
    Own(Cause),
}

impl Candidate {
    /// The deploy that brought it, by its place in the history.
    pub fn deploy(&self) -> Option<usize> {
        match self {
            Self::Commit { deploy, .. } | Self::Release { deploy } => Some(*deploy),
            _ => None,
        }
    }
}

/// One piece of evidence about one candidate.
#[derive(Clone)]
pub struct Weight {
    pub value: f64,
    pub fact: Option<Fact>,
    /// What it says is wrong, and how to say so after the candidate's name.
    pub diagnosis: Option<(Cause, String)>,
    pub pattern: Option<&'static Pattern>,
    /// It restates other evidence in part, so only the strongest such weight counts whole.
    pub overlaps: bool,
}

impl Weight {
    fn of(value: f64, fact: Fact) -> Self {
        Self { value, fact: Some(fact), diagnosis: None, pattern: None, overlaps: false }
    }

    fn prior(value: f64) -> Self {
        Self { value, fact: None, diagnosis: None, pattern: None, overlaps: false }
    }

    fn showing(value: f64, fact: Fact, cause: Cause, diagnosis: impl Into<String>) -> Self {
        Self { diagnosis: Some((cause, diagnosis.into())), overlaps: true, ..Self::of(value, fact) }
    }
}

/// All that the signals can look at.
pub struct Case<'a> {
    pub measured: &'a Measurements,
    pub history: &'a History,
    pub incident: Incident,
    findings: &'a [Finding],
    signs: Signs<'a>,
}

impl<'a> Case<'a> {
    pub fn new(
        measured: &'a Measurements,
        history: &'a History,
        incident: Incident,
        findings: &'a [Finding],
    ) -> Self {
        Self { measured, history, incident, findings, signs: Signs::of(measured) }
    }

    pub fn fact(&self, symptom: &Symptom) -> Fact {
        facts::symptom(symptom, |service| self.measured.is_own(service))
    }

    fn candidate(&self, service: &str, cause: Cause) -> Candidate {
        if self.measured.is_own(service) {
            Candidate::Own(cause)
        } else {
            Candidate::Neighbour(service.into())
        }
    }
}

#[derive(Default)]
struct Scales(BTreeMap<Candidate, Vec<Weight>>);

impl Scales {
    fn add(&mut self, candidate: Candidate, weight: Weight) {
        self.0.entry(candidate).or_default().push(weight);
    }

    /// Adds evidence that only matters for a candidate that is already suspected.
    fn adjust(&mut self, candidate: &Candidate, weight: Weight) {
        self.0.get_mut(candidate).into_iter().for_each(|weights| weights.push(weight.clone()));
    }
}

pub struct Ranked {
    pub candidate: Candidate,
    pub confidence: f64,
    /// The weight of the evidence that says what is wrong with it, as against when it came.
    pub specificity: f64,
    /// Heaviest first.
    pub weights: Vec<Weight>,
}

/// The sum of the weights that overlap, each counting less than the one before, and the sum of all.
fn score(weights: &[Weight]) -> (f64, f64) {
    let values = |overlaps: bool| {
        weights.iter().filter(move |weight| weight.overlaps == overlaps).map(|weight| weight.value)
    };
    let mut overlapping: Vec<f64> = values(true).collect();
    overlapping.sort_by(|one, other| other.total_cmp(one));
    let specificity: f64 =
        overlapping.iter().zip([1.0, 0.35, 0.15, 0.1]).map(|(value, share)| value * share).sum();
    (specificity, specificity + values(false).sum::<f64>())
}

/// Every candidate, likeliest first.
pub fn rank(case: &Case) -> Vec<Ranked> {
    let mut scales = Scales::default();
    for signal in [
        deploys::weigh,
        flags::weigh,
        commits::weigh,
        messages::weigh,
        resources::weigh,
        traffic::weigh,
        neighbours::weigh,
        peers::weigh,
        findings::weigh,
        consequences::weigh,
    ] {
        signal(case, &mut scales);
    }
    let scored = scales.0.into_iter().map(|(candidate, mut weights)| {
        weights.sort_by(|one, other| other.value.total_cmp(&one.value));
        let (specificity, total) = score(&weights);
        Ranked { candidate, confidence: total.exp(), specificity, weights }
    });
    let mut ranked: Vec<Ranked> = scored.collect();
    let doubt = match case.incident.clarity {
        Clarity::Clear => 0.0,
        Clarity::Faint => 1.0,
        Clarity::Standing => 2.5,
    };
    let total = (UNKNOWN + doubt).exp() + ranked.iter().map(|ranked| ranked.confidence).sum::<f64>();
    ranked.iter_mut().for_each(|ranked| ranked.confidence *= SUREST / total);
    ranked.sort_by(|one, other| other.confidence.total_cmp(&one.confidence));
    ranked
}
