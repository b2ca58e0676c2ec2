//! The analyst's draft, and the report that is published from it.
//!
//! All prose here is plain text in which backticks enclose someone else's words. [`spans`] takes it apart,
//! so that each renderer can keep those words as text.

mod markdown;

use coroner_tools::{
    measure::{Chart, Source},
    time::{Micros, timestamp},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{agents::critic::Review, evidence::Evidence, say};

/// The version of the report's JSON.
pub const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Code, configuration, a migration or a flag.
    Change,
    /// A database or another service that is slow, locked or down.
    Dependency,
    Resource,
    Traffic,
    /// A service misbehaves with no change to explain it.
    ServiceFault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    CauseFound,
    Inconclusive,
    NoIncident,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        ["cause_found", "inconclusive", "no_incident"][self as usize]
    }
}

/// A sentence, and the ids of the evidence that bears it out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub text: String,
    pub cites: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VerdictLine {
    pub label: String,
    #[serde(flatten)]
    pub claim: Claim,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Paragraph(Claim),
    List(Vec<Claim>),
    Timeline(Vec<(Micros, Claim)>),
    /// The excerpt of the evidence with this id.
    Excerpt(String),
    /// A question that only a person can answer.
    Open(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub title: String,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hypothesis {
    pub cause: Cause,
    pub commit: Option<String>,
    /// Where the fault lies.
    pub service: Option<String>,
    pub summary: String,
    pub confidence: f64,
    pub evidence: Vec<String>,
    pub against: Vec<String>,
}

impl Hypothesis {
    pub fn likelihood(&self) -> String {
        if self.confidence < 0.01 { "under 1%".into() } else { say::percent(self.confidence) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub service: String,
    pub outcome: Outcome,
    pub onset: Option<Micros>,
    pub verdict: Vec<VerdictLine>,
    /// Likeliest first.
    pub hypotheses: Vec<Hypothesis>,
    pub sections: Vec<Section>,
    pub evidence: Vec<Evidence>,
    pub sources: Vec<Source>,
    pub chart: Option<Chart>,
}

impl Draft {
    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        let blocks = self.sections.iter().flat_map(|section| &section.blocks);
        let in_blocks = blocks.flat_map(|block| match block {
            Block::Paragraph(claim) => vec![claim],
            Block::List(claims) => claims.iter().collect(),
            Block::Timeline(entries) => entries.iter().map(|(_, claim)| claim).collect(),
            Block::Excerpt(_) | Block::Open(_) => Vec::new(),
        });
        self.verdict.iter().map(|line| &line.claim).chain(in_blocks)
    }

    /// The sections that a whole postmortem has. With no onset, there is no cause to write about.
    pub fn required_sections(&self) -> &'static [&'static str] {
        const ALL: [&str; 11] = [
            "Summary", "Impact", "Timeline", "Action items", "What could not be seen", "Trigger",
            "Root cause", "Contributing factors", "Ruled out", "Detection", "Mitigation",
        ];
        if self.onset.is_some() { &ALL } else { &ALL[..5] }
    }

    /// Whether both reach the same conclusion.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let lead = |draft: &Self| {
            draft.hypotheses.first().map(|top| (top.cause, top.commit.clone(), top.service.clone()))
        };
        let same_onset = match (self.onset, other.onset) {
            (Some(ours), Some(theirs)) => (ours - theirs).abs() < 2 * coroner_tools::time::MINUTE,
            (ours, theirs) => ours == theirs,
        };
        self.outcome == other.outcome && same_onset && lead(self) == lead(other)
    }

    pub fn note(&self) -> String {
        match self.hypotheses.first() {
            Some(top) => format!(
                "{} weighed; the first at {}",
                say::several(self.hypotheses.len() as u64, "cause"),
                say::percent(top.confidence)
            ),
            None => "no cause to weigh".into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceReport {
    pub name: String,
    pub format: String,
    pub events: u64,
    pub unparsed: u64,
    pub complete: bool,
    /// What kept it from being read whole, then what was assumed in reading it.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CriticReport {
    pub score: f64,
    pub rounds: u32,
    pub passed: bool,
    /// Why it did not pass.
    pub objections: Vec<String>,
}

/// What an investigation publishes. Its JSON is the public one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    pub run: String,
    pub service: String,
    pub simulated: bool,
    pub outcome: Outcome,
    pub onset: Option<Timestamp>,
    pub verdict: Vec<VerdictLine>,
    pub hypotheses: Vec<Hypothesis>,
    pub sources: Vec<SourceReport>,
    pub evidence: Vec<Evidence>,
    pub critic: CriticReport,
    pub chart: Option<Chart>,
    pub sections: Vec<Section>,
    /// All of the above, as Markdown.
    pub postmortem: String,
}

impl Report {
    pub fn new(run: &str, draft: Draft, review: &Review, rounds: u32, simulated: bool) -> Self {
        let untried = review
            .gaps
            .iter()
            .filter(|_| !review.passed)
            .map(|gap| format!("left to do: {}", gap.describe()));
        let objections = review.vetoes.iter().cloned().chain(untried).collect();
        let source = |source: Source| SourceReport {
            complete: source.is_complete(),
            notes: [source.shortfalls, source.notes].concat(),
            name: source.name,
            format: source.format,
            events: source.events,
            unparsed: source.unparsed,
        };
        let mut report = Self {
            version: VERSION,
            run: run.into(),
            service: draft.service,
            simulated,
            // What the evidence does not bear out is never given as a finding.
            outcome: if review.vetoes.is_empty() { draft.outcome } else { Outcome::Inconclusive },
            onset: draft.onset.map(timestamp),
            verdict: draft.verdict,
            hypotheses: draft.hypotheses,
            sources: draft.sources.into_iter().map(source).collect(),
            evidence: draft.evidence,
            critic: CriticReport { score: review.score, rounds, passed: review.passed, objections },
            chart: draft.chart,
            sections: draft.sections,
            postmortem: String::new(),
        };
        report.postmortem = markdown::write(&report);
        report
    }

    /// The outcome and how sure it is, in a few words.
    pub fn headline(&self) -> String {
        let finding = match (self.outcome, self.hypotheses.first()) {
            (Outcome::CauseFound, Some(top)) => format!("cause found, {} sure", say::percent(top.confidence)),
            (Outcome::NoIncident, _) => "no incident".into(),
            _ => "inconclusive".into(),
        };
        if self.service.is_empty() {
            say::capitalised(&finding)
        } else {
            format!("{}: {finding}", self.service)
        }
    }

    /// What a reader must know before trusting any of it.
    pub fn warnings(&self) -> Vec<String> {
        let simulated =
            self.simulated.then(|| "Simulated data: these logs and commits were made up.".to_owned());
        let CriticReport { score, objections, .. } = &self.critic;
        let reasons: String = objections.iter().take(3).map(|objection| format!("; {objection}")).collect();
        let unpassed = (!self.critic.passed)
            .then(|| format!("Draft: it did not pass the critic (score {score:.2}{reasons})."));
        simulated.into_iter().chain(unpassed).collect()
    }

    /// Whether the item has an excerpt that no earlier item has.
    pub fn has_new_excerpt(&self, item: &Evidence) -> bool {
        !item.excerpt.is_empty()
            && self
                .evidence
                .iter()
                .find(|other| other.excerpt == item.excerpt)
                .is_some_and(|first| first.id == item.id)
    }

    pub fn footer(&self) -> String {
        let CriticReport { score, rounds, .. } = self.critic;
        format!(
            "Run {}. The critic scored this {score:.2} after {}.",
            self.run,
            say::several(rounds.into(), "round")
        )
    }

    pub fn find(&self, id: &str) -> Option<&Evidence> {
        self.evidence.iter().find(|item| item.id == id)
    }
}

/// The parts of a sentence, on one line and free of control characters, each with whether it is quoted.
pub fn spans(text: &str) -> impl Iterator<Item = (String, bool)> {
    let parts = text.split('`').zip([false, true].into_iter().cycle());
    parts
        .filter(|(part, _)| !part.is_empty())
        .map(|(part, quoted)| (part.replace(char::is_control, " "), quoted))
}
