//! What the analyst hands to the critic.

use coroner_tools::{
    measure::{Chart, Source},
    time::Micros,
};
use serde::{Deserialize, Serialize};

use super::{Block, Claim, Hypothesis, Link, Outcome, Section, VerdictLine};
use crate::{evidence::Evidence, fix::FixReport, say};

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
    #[serde(default)]
    pub links: Vec<Link>,
    #[serde(default)]
    pub symptoms: Vec<String>,
    #[serde(default)]
    pub fix: Option<FixReport>,
}

impl Draft {
    pub fn empty(outcome: Outcome) -> Self {
        let (verdict, hypotheses, sections, evidence, sources, links, symptoms) = Default::default();
        Self {
            service: String::new(),
            outcome,
            onset: None,
            verdict,
            hypotheses,
            sections,
            evidence,
            sources,
            chart: None,
            links,
            symptoms,
            fix: None,
        }
    }

    /// Keeps the first so many items of evidence, and of the others those that something cites.
    pub fn drop_uncited(&mut self, kept: usize) {
        let by_hypotheses = self.hypotheses.iter().flat_map(|it| it.evidence.iter().chain(&it.against));
        let cited: Vec<String> =
            self.claims().flat_map(|claim| &claim.cites).chain(by_hypotheses).cloned().collect();
        let later = self.evidence.split_off(kept);
        self.evidence.extend(later.into_iter().filter(|item| cited.contains(&item.id)));
    }

    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        let blocks = self.sections.iter().flat_map(|section| &section.blocks);
        let in_blocks = blocks.flat_map(|block| match block {
            Block::Paragraph(claim) => vec![claim],
            Block::List(claims) => claims.iter().collect(),
            Block::Timeline(entries) => entries.iter().map(|(_, claim)| claim).collect(),
            Block::Excerpt(_) | Block::Open(_) | Block::Written(_) => Vec::new(),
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
