//! Scores a draft, vetoes what its evidence does not bear out, and names what is left to look at.

use coroner_tools::{
    measure::{Clarity, Measurements, What},
    time::{DAY, HOUR, MINUTE, Window},
};
use serde::{Deserialize, Serialize};

use super::{coder::History, planner::Scope};
use crate::{
    evidence::{Evidence, Origin},
    report::{Cause, Claim, Draft, Outcome},
    request::Request,
};

/// How far back a wider window reaches.
const WIDEST: i64 = 7 * DAY;
const UNITS: [&str; 8] = ["ms", "s", "min", "h", "days", "queries", "calls", "bytes"];

/// Something that another round could do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    WiderWindow(Window),
    EarlierDeploy,
    OtherService,
    NarrowerQuestion(Window),
}

impl Gap {
    pub fn describe(self) -> &'static str {
        match self {
            Self::WiderWindow(_) => "read further back",
            Self::EarlierDeploy => "examine earlier deploys",
            Self::OtherService => "look at the other services",
            Self::NarrowerQuestion(_) => "look closer at the onset",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    pub score: f64,
    pub specificity: f64,
    pub evidence: f64,
    pub completeness: f64,
    pub passed: bool,
    /// Claims that the evidence does not bear out. One is enough to fail a draft.
    pub vetoes: Vec<String>,
    pub gaps: Vec<Gap>,
    /// A model critic's, for the writer's next try. They are never published.
    pub objections: Vec<String>,
}

impl Review {
    /// For a report that code wrote straight from its evidence.
    pub fn by_code() -> Self {
        Self { score: 1.0, passed: true, ..Self::default() }
    }

    pub fn note(&self) -> String {
        let gaps: Vec<&str> = self.gaps.iter().map(|gap| gap.describe()).collect();
        match (self.passed, self.vetoes.first()) {
            (true, _) => format!("passed with {:.2}", self.score),
            (false, Some(veto)) => format!("vetoed: {veto}"),
            (false, None) if !self.objections.is_empty() => {
                format!("scored {:.2}: {}", self.score, self.objections[0])
            }
            (false, None) if gaps.is_empty() => format!("scored {:.2}, with nothing left to try", self.score),
            (false, None) => format!("scored {:.2}; next: {}", self.score, gaps.join(", ")),
        }
    }
}

/// What no round has looked at yet.
#[derive(Default)]
pub struct OpenLeads {
    gaps: Vec<Gap>,
    /// The onset is so early in the window that its baseline may be part of the incident.
    at_edge: bool,
    /// Something built up slowly, so its cause may be old.
    builds_slowly: bool,
}

pub fn open_leads(request: &Request, scope: &Scope, measured: &Measurements, history: &History) -> OpenLeads {
    let Some((covered, extent)) = measured.covered.zip(measured.extent) else { return OpenLeads::default() };
    let wider =
        Window::new(request.since.unwrap_or(covered.since - WIDEST), request.until.unwrap_or(covered.until));
    let closer =
        |onset: i64| Window::new(covered.since.max(onset - 2 * HOUR), covered.until.min(onset + HOUR));
    let at_edge =
        measured.incident.is_some_and(|incident| incident.onset - covered.since < covered.length() / 10);
    let lacks_baseline =
        at_edge || measured.incident.is_none_or(|incident| incident.clarity == Clarity::Standing);
    let candidates = [
        (request.since.is_none() && measured.has_older && lacks_baseline)
            .then_some(Gap::WiderWindow(Window::new(covered.since - 5 * HOUR, covered.until))),
        (request.since.is_none() && !measured.has_older && extent.since < covered.since - 10 * MINUTE)
            .then_some(Gap::WiderWindow(wider)),
        (history.unexamined > 0).then_some(Gap::EarlierDeploy),
        (!measured.elsewhere.is_empty()).then_some(Gap::OtherService),
        measured
            .incident
            .filter(|incident| measured.resolution >= MINUTE && incident.clarity == Clarity::Clear)
            .map(|incident| Gap::NarrowerQuestion(closer(incident.onset))),
    ];
    let is_new = |gap: &Gap| {
        scope.tried.iter().all(|tried| std::mem::discriminant(tried) != std::mem::discriminant(gap))
    };
    let is_slow = |symptom: &coroner_tools::measure::Symptom| {
        symptom.gradual
            || (symptom.what == What::Complaint
                && crate::signals::classify(symptom).is_some_and(|pattern| pattern.slow))
    };
    OpenLeads {
        gaps: candidates.into_iter().flatten().filter(is_new).collect(),
        at_edge,
        builds_slowly: measured.symptoms.iter().any(is_slow),
    }
}

pub fn review(draft: &Draft, leads: OpenLeads, threshold: f64) -> Review {
    let top = draft.hypotheses.first();
    let vetoes = vetoes(draft);
    let settled = draft.outcome == Outcome::CauseFound
        && !leads.at_edge
        && !(leads.builds_slowly && top.is_some_and(|top| top.cause == Cause::Resource));
    let gaps = if settled { Vec::new() } else { leads.gaps };
    let share =
        |checks: &[bool]| checks.iter().filter(|passed| **passed).count() as f64 / checks.len() as f64;
    let verdict = |label: &str| draft.verdict.iter().find(|line| line.label == label).map(|line| &line.claim);
    let has_figure = |claim: &Claim| claim.text.contains(char::is_numeric);
    let specificity = share(&[
        draft.verdict.iter().any(|line| has_figure(&line.claim)),
        draft.onset.is_some() || draft.outcome != Outcome::CauseFound,
        top.is_none_or(|top| top.commit.is_some() || top.service.is_some()),
        verdict("Do now").is_some(),
        draft.outcome != Outcome::Inconclusive,
    ]);
    let evidence = share(&[
        draft.verdict.iter().filter(|line| line.label != "Do now").all(|line| !line.claim.cites.is_empty()),
        draft.outcome == Outcome::NoIncident || top.is_some_and(|top| !top.evidence.is_empty()),
        draft.outcome != Outcome::CauseFound || top.is_some_and(|top| top.evidence.len() >= 2),
        draft.evidence.iter().any(|item| matches!(item.origin, Origin::Log { .. })),
    ]);
    let is_written = |title: &&str| {
        draft.sections.iter().any(|section| section.title == *title && !section.blocks.is_empty())
    };
    let written: Vec<bool> = draft.required_sections().iter().map(is_written).collect();
    let completeness = share(&written) * if gaps.is_empty() { 1.0 } else { 0.2 };
    let score = if vetoes.is_empty() {
        ((specificity + evidence + completeness) / 3.0 * 100.0).round() / 100.0
    } else {
        0.0
    };
    Review {
        score,
        specificity,
        evidence,
        completeness,
        passed: vetoes.is_empty() && score >= threshold,
        vetoes,
        gaps,
        objections: Vec::new(),
    }
}

fn vetoes(draft: &Draft) -> Vec<String> {
    let mut vetoes: Vec<String> =
        draft.claims().filter_map(|claim| check(&claim.text, &claim.cites, &draft.evidence).err()).collect();
    for hypothesis in &draft.hypotheses {
        let text = format!("{} {}", hypothesis.summary, hypothesis.commit.as_deref().unwrap_or_default());
        vetoes.extend(
            check(&text, &[&hypothesis.evidence[..], &hypothesis.against[..]].concat(), &draft.evidence)
                .err(),
        );
        let hearsay = draft
            .evidence
            .iter()
            .find(|item| item.origin.is_lead() && hypothesis.evidence.contains(&item.id));
        vetoes.extend(hearsay.map(|item| format!("{} is the alert's own claim, not evidence", item.id)));
    }
    vetoes
}

/// Every quote, hash and number in the text must stand in the evidence that it cites.
pub(super) fn check(text: &str, cites: &[String], evidence: &[Evidence]) -> Result<(), String> {
    let mut source = String::new();
    for id in cites {
        let item = evidence
            .iter()
            .find(|item| item.id == *id)
            .ok_or_else(|| format!("{id} is cited, and there is no such evidence"))?;
        let origin = match &item.origin {
            Origin::Log { file, line } => format!("{file}:{}", line.unwrap_or(0)),
            Origin::Commit { commit, path, line } => format!("{commit} {path}:{line}"),
            Origin::Code { path, line } => format!("{path}:{line}"),
            Origin::Range { from, to } => format!("{from} {to}"),
            _ => String::new(),
        };
        source.extend([&item.summary, "\n", &item.excerpt, "\n", &origin, "\n"]);
    }
    let known = words(&source);
    for (place, part) in text.split('`').enumerate() {
        if place % 2 == 1 {
            if !source.contains(part)
                && !crate::catalogue::all().iter().any(|pattern| pattern.check.contains(&format!("`{part}`")))
            {
                return Err(format!("the quote `{part}` is not in the evidence cited for it"));
            }
            continue;
        }
        let said = words(part);
        // A digit inside a name, as in `s3` or `N+1`, is no figure.
        let is_figure = |word: &str| {
            word.trim_start_matches(['v', '-', '+', '~', '#', '$']).starts_with(char::is_numeric)
        };
        let is_hash = |word: &str| word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        for (index, word) in said.iter().enumerate().filter(|(_, word)| is_figure(word) || is_hash(word)) {
            let unit = said.get(index + 1).filter(|next| UNITS.contains(next));
            let stands = |(at, other): (usize, &&str)| {
                (other == word || (is_hash(word) && is_hash(other) && other.starts_with(word)))
                    && unit.is_none_or(|unit| known.get(at + 1) == Some(unit))
            };
            if !known.iter().enumerate().any(stands) {
                return Err(format!(
                    "{word}{} is not in the evidence cited for it",
                    unit.map_or(String::new(), |unit| format!(" {unit}"))
                ));
            }
        }
    }
    Ok(())
}

fn words(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| c.is_whitespace() || "`()[];\"'=".contains(c));
    words.map(|word| word.trim_end_matches(['.', ',', ':'])).filter(|word| !word.is_empty()).collect()
}
