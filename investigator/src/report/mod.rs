//! The report that is published from a draft.

mod amend;
mod draft;
mod markdown;
mod prose;

use coroner_tools::{
    measure::{Chart, Source},
    time::timestamp,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use amend::{Amendments, Feedback};
pub use draft::Draft;
pub(crate) use markdown::inline as inline_markdown;
pub use prose::{Block, Claim, Link, Section, VerdictLine, citations, spans};

use crate::{
    agents::critic::Review,
    evidence::Evidence,
    fix::FixReport,
    model::ModelUse,
    request::{Request, Work},
    say,
};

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
    /// Of a question.
    Answered,
    /// Of a fix or a review.
    Satisfied,
    Partial,
    NotSatisfied,
    Blocked,
    Unknown,
    /// Of issues or a pull request.
    Delivered,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        [
            "cause_found", "inconclusive", "no_incident", "answered", "satisfied", "partial",
            "not_satisfied", "blocked", "unknown", "delivered",
        ][self as usize]
    }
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
    /// What tells it from other causes, in any run. Stored verdicts hold it.
    pub fn identity(&self) -> String {
        format!("{:?} {:?} {:?}", self.cause, self.commit, self.service)
    }

    pub fn likelihood(&self) -> String {
        say::likelihood(self.confidence)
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
    #[serde(default)]
    pub work: Work,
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
    #[serde(default)]
    pub links: Vec<Link>,
    /// What a later incident is compared by.
    #[serde(default)]
    pub symptoms: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<FixReport>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelUse>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feedback: Option<Feedback>,
    /// All of the above, as Markdown.
    pub postmortem: String,
}

impl Report {
    pub fn new(run: &str, draft: Draft, review: &Review, rounds: u32, request: &Request) -> Self {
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
            work: request.work,
            simulated: request.simulated,
            links: draft.links,
            symptoms: draft.symptoms,
            fix: draft.fix,
            model: None,
            feedback: None,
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
            _ if self.correction().is_some() => "cause marked wrong".into(),
            (_, Some(_)) if self.feedback.is_some() => "cause confirmed".into(),
            (Outcome::CauseFound, Some(top)) => format!("cause found, {} sure", say::percent(top.confidence)),
            (Outcome::NoIncident, _) => "no incident".into(),
            (Outcome::Inconclusive, _) if self.work == Work::Question => "no answer".into(),
            (Outcome::Delivered, _) => {
                if self.work == Work::Issues { "issues filed" } else { "pull request opened" }.into()
            }
            (outcome, _) if self.fix.is_some() => {
                format!("{} {}", self.work.name(), outcome.name().replace('_', " "))
            }
            (Outcome::Answered, _) => "answer".into(),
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
        let wrong = self.correction();
        let spent = self.model.iter().filter(|used| used.out_of_budget).map(|_| {
            "The model's budget ran out, so this has only what was done by then. A retry grants more.".into()
        });
        simulated.into_iter().chain(unpassed).chain(wrong).chain(spent).collect()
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
        let mut footer = format!("Run {}.", self.run);
        if self.work == Work::Investigation {
            footer += &format!(
                " The critic scored this {score:.2} after {}.",
                say::several(rounds.into(), "round")
            );
        }
        if self.feedback.as_ref().is_some_and(|feedback| feedback.is_right) {
            footer += " A person confirmed the cause.";
        }
        if let Some(used) = &self.model {
            footer += &format!(
                " {}{}.",
                used.describe(),
                used.note.as_ref().map_or(String::new(), |note| format!("; {note}"))
            );
        }
        footer
    }

    pub fn find(&self, id: &str) -> Option<&Evidence> {
        self.evidence.iter().find(|item| item.id == id)
    }
}
