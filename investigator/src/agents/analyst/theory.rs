//! Puts each ranked candidate into words.

use coroner_tools::{git::Deploy, measure::Act};

use crate::{
    catalogue::Pattern,
    evidence::{Fact, Ledger, Origin},
    facts,
    report::{Cause, Hypothesis},
    say::{self, quote},
    signals::{Candidate, Case, Ranked, UNNAMED},
};

/// The confidence at which a theory is named as the cause.
const SURE: f64 = 0.8;
/// A commit is accused only on a tie of this weight. Being the only one shipped is not enough.
const SPECIFIC: f64 = 4.2;
const MOST_CITED: usize = 5;

pub(super) struct Theory {
    pub candidate: Candidate,
    pub cause: Cause,
    pub commit: Option<String>,
    pub service: Option<String>,
    /// Who or what, and then the whole theory in a sentence.
    pub name: String,
    pub summary: String,
    pub confidence: f64,
    /// The weight of the evidence that says what is wrong with it. The first of `support` is that evidence.
    pub diagnosis_weight: f64,
    pub support: Vec<Fact>,
    pub against: Vec<Fact>,
    pub pattern: Option<&'static Pattern>,
}

pub(super) struct Theories {
    /// Likeliest first.
    pub ranked: Vec<Theory>,
    /// The deploy that probably brought the fault, whichever of its commits did.
    pub trigger: Option<usize>,
}

impl Theories {
    pub fn of(case: &Case, ranked: Vec<Ranked>) -> Self {
        let share = |deploy: usize| -> f64 {
            ranked
                .iter()
                .filter(|ranked| ranked.candidate.deploy() == Some(deploy))
                .map(|ranked| ranked.confidence)
                .sum()
        };
        let trigger = (0..case.history.deploys.len()).find(|deploy| share(*deploy) >= 0.6);
        // A release whose commits were examined is no answer: they are.
        let has_live_commits = |deploy: usize| {
            let shipment = case.history.deploys[deploy].1.as_ref();
            shipment.is_some_and(|shipment| shipment.suspects.iter().any(|suspect| suspect.alibi.is_none()))
        };
        // Nor is an error that nothing explains, while the commits between them are likelier.
        let commits = ranked.iter().filter(|ranked| ranked.candidate.deploy().is_some());
        let released: f64 = commits.map(|ranked| ranked.confidence).sum();
        let answers = ranked.into_iter().filter(|ranked| match ranked.candidate {
            Candidate::Release { deploy } => !has_live_commits(deploy),
            Candidate::Own(Cause::ServiceFault) => {
                ranked.specificity >= 2.0 || released < 1.5 * ranked.confidence
            }
            _ => true,
        });
        Self { ranked: answers.take(12).map(|ranked| Theory::of(case, ranked)).collect(), trigger }
    }

    /// Those worth a reader's time.
    pub fn listed(&self) -> impl Iterator<Item = &Theory> {
        let is_settled = self.ranked.first().is_some_and(Theory::is_sure);
        let worthy = move |(place, theory): &(usize, &Theory)| {
            theory.confidence
                >= if theory.diagnosis_weight > 0.0 || theory.commit.is_some() { 0.02 } else { 0.15 }
                || (*place < 3
                    && (theory.diagnosis_weight >= 1.0
                        || (!is_settled && (*place == 0 || theory.commit.is_some()))))
        };
        self.ranked.iter().take(6).enumerate().filter(worthy).map(|(_, theory)| theory)
    }
}

impl Theory {
    fn of(case: &Case, Ranked { candidate, confidence, specificity, weights }: Ranked) -> Self {
        let telling = weights.iter().find(|weight| weight.diagnosis.is_some() && weight.value > 0.5);
        let diagnosis = telling.or_else(|| {
            weights.iter().find(|weight| weight.diagnosis.is_some() && candidate.deploy().is_none())
        });
        let (cause, does) = diagnosis.and_then(|weight| weight.diagnosis.clone()).unzip();
        let for_it = diagnosis.into_iter().chain(weights.iter().filter(|weight| weight.value > 0.0));
        // Other kinds of evidence say more than a second message of the same kind.
        let mut kinds = std::collections::BTreeSet::new();
        let (fresh, echoes): (Vec<_>, Vec<_>) =
            for_it.partition(|weight| weight.pattern.is_none_or(|pattern| kinds.insert(pattern.id)));
        let mut support: Vec<Fact> = Vec::new();
        for fact in fresh.into_iter().chain(echoes).filter_map(|weight| weight.fact.as_ref()) {
            if !support.contains(fact) {
                support.push(fact.clone());
            }
        }
        let deploy = candidate.deploy().map(|deploy| &case.history.deploys[deploy]);
        let (mut commit, own) = (None, case.measured.service.clone());
        let (name, service) = match (&candidate, deploy) {
            (Candidate::Commit { suspect, .. }, Some((deploy, Some(shipment)))) => {
                let suspect = &shipment.suspects[*suspect];
                if diagnosis.is_none() {
                    support.insert(0, shipped(deploy, &suspect.commit, &suspect.subject));
                }
                commit = Some(suspect.commit.clone());
                (
                    format!("commit {} ({})", say::short(&suspect.commit), quote(&suspect.subject)),
                    deploy.service.clone(),
                )
            }
            (_, Some((deploy, _))) => (
                format!("something in {} of {}", facts::release(deploy), say::service(&deploy.service)),
                deploy.service.clone(),
            ),
            (Candidate::Flag(index), _) => {
                let flag = &case.measured.mentions[*index];
                (
                    format!(
                        "{} {}",
                        if flag.act == Act::Upgrade { "the upgrade of" } else { "flag" },
                        quote(&flag.text)
                    ),
                    if flag.service.is_empty() { own } else { flag.service.clone() },
                )
            }
            (Candidate::Neighbour(name), _) => (
                if name == "database" { "the database".into() } else { name.clone() },
                if name == UNNAMED { String::new() } else { name.clone() },
            ),
            _ => (say::service(&own).to_owned(), own),
        };
        let does = does.unwrap_or_else(|| match commit {
            Some(_) => "was shipped before the onset, and nothing in its diff is tied to the symptoms".into(),
            None => "changed its behaviour; which commit is not known".into(),
        });
        let against =
            weights.iter().rev().filter(|weight| weight.value < 0.0).filter_map(|weight| weight.fact.clone());
        Self {
            cause: cause.unwrap_or(Cause::Change),
            commit,
            service: Some(service).filter(|service| !service.is_empty()),
            summary: say::sentence(&format!("{name} {does}")),
            name,
            confidence,
            diagnosis_weight: diagnosis.map_or(0.0, |weight| weight.value.max(specificity)),
            support: support.into_iter().take(MOST_CITED).collect(),
            against: against.take(MOST_CITED).collect(),
            pattern: weights
                .iter()
                .filter(|weight| weight.value > 2.0)
                .chain(diagnosis)
                .find_map(|weight| weight.pattern),
            candidate,
        }
    }

    pub fn is_sure(&self) -> bool {
        self.confidence >= SURE && (self.commit.is_none() || self.diagnosis_weight >= SPECIFIC)
    }

    pub fn hypothesis(&self, ledger: &mut Ledger) -> Hypothesis {
        Hypothesis {
            cause: self.cause,
            commit: self.commit.clone(),
            service: self.service.clone(),
            summary: self.summary.clone(),
            // A theory that may not be named as the cause does not get a figure that says otherwise.
            confidence: (if self.is_sure() { self.confidence } else { self.confidence.min(SURE - 0.05) }
                * 100.0)
                .round()
                / 100.0,
            evidence: ledger.cite_all(&self.support),
            against: ledger.cite_all(&self.against),
        }
    }
}

fn shipped(deploy: &Deploy, commit: &str, subject: &str) -> Fact {
    let origin = Origin::Commit { commit: commit.into(), path: String::new(), line: 0 };
    Fact::new(format!("{} was shipped in {}", say::short(commit), facts::release(deploy)), origin)
        .with(format!("its subject is {}", quote(subject)))
}
