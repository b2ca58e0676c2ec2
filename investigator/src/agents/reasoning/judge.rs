//! The critic of a model's words, and the advisor that a failed round consults.

use std::sync::LazyLock;

use coroner_tools::redact::excerpt;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{GROUND_RULES, Proposal, listing};
use crate::{
    agents::critic::{self, OpenLeads, Review},
    model::{Door, Tier, object},
    report::Outcome,
    request::{Request, Work},
};

/// Whatever a chat or a Markdown viewer would turn into a link, or a reader might paste.
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)://|\bwww\.|\]\(|mailto:|\b[\w-]+\.[a-z]{2,}/|\b[\w-]+\.(?:com|net|org|io|dev|app|co|xyz|ru|cn|ly|me|info|example)\b(?:$|[^.\w(]|\.\s|\.$)").expect("a valid pattern")
});
static HASH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b[0-9a-f]{7,40}\b").expect("a valid pattern"));

pub fn has_link(text: &str) -> bool {
    LINK.is_match(text)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Advice {
    pub objections: Vec<String>,
    pub advice: String,
    pub tier: Tier,
}

impl Advice {
    pub(super) fn for_the_writer(&self) -> String {
        if self.objections.is_empty() {
            String::new()
        } else {
            format!("\nYour last draft was rejected: {}. {}\n", self.objections.join("; "), self.advice)
        }
    }
}

/// Code checks first. The model then reads only the words and their evidence, and can only lower the score.
pub fn review(door: Option<&Door>, proposal: &Proposal, request: &Request) -> Result<Review, String> {
    let (draft, threshold) = (&proposal.draft, request.review.threshold);
    let mut review = match request.work {
        Work::Investigation => critic::review(draft, OpenLeads::default(), threshold),
        _ => Review { score: 1.0, specificity: 1.0, evidence: 1.0, completeness: 1.0, ..Review::default() },
    };
    review.vetoes.extend(proposal.vetoes.iter().cloned());
    let first = draft.hypotheses.first().and_then(|first| first.commit.as_deref()).unwrap_or_default();
    for claim in &proposal.words {
        let hashes = || {
            HASH.find_iter(&claim.text)
                .map(|found| found.as_str())
                .filter(|word| word.contains(char::is_alphabetic))
        };
        let is_general = claim.cites.is_empty()
            && request.about.is_none()
            && request.work == Work::Question
            && request.repo.is_none()
            && request.service.is_none();
        let is_own_echo = |id: &String| {
            draft
                .evidence
                .iter()
                .any(|item| item.id == *id && matches!(item.origin, crate::evidence::Origin::Script { .. }))
        };
        review.vetoes.extend(match () {
            () if has_link(&claim.text) => Some("it holds a link".into()),
            () if is_general => hashes().next().map(|hash| format!("{hash} is in no evidence")),
            () if claim.cites.is_empty() => Some("a sentence cites no evidence".into()),
            // A script can print whatever its author likes.
            () if claim.cites.iter().any(is_own_echo) && hashes().next().is_some() => {
                Some("a script's output cannot vouch for a commit".into())
            }
            () if request.work == Work::Investigation => hashes()
                .find(|hash| !first.starts_with(hash))
                .map(|hash| format!("it names {hash}, which is not the first suspect")),
            () => critic::check(&claim.text, &claim.cites, &draft.evidence).err(),
        });
    }
    if proposal.words.is_empty() && draft.outcome != Outcome::Answered && door.is_some() {
        review.vetoes.push("it says nothing".into());
    }
    if let Some(door) = door.filter(|_| review.vetoes.is_empty() && !proposal.words.is_empty()) {
        #[derive(Deserialize)]
        struct Opinion {
            objections: Vec<String>,
            score: f64,
        }
        let cited = draft
            .evidence
            .iter()
            .filter(|item| proposal.words.iter().any(|claim| claim.cites.contains(&item.id)));
        let said: String = proposal
            .words
            .iter()
            .map(|claim| format!("- {} [{}]\n", claim.text, claim.cites.join(", ")))
            .collect();
        let duty = format!(
            "{GROUND_RULES} Score from 0 to 1 how well the evidence bears out these sentences, and list any objections."
        );
        let schema = object(&[
            ("objections", json!({"type": "array", "items": {"type": "string"}})),
            ("score", json!({"type": "number"})),
        ]);
        let task =
            format!("Asked: {}\n\nSentences:\n{said}\nEvidence:\n{}", request.description, listing(cited));
        let opinion: Opinion = door.structured(Tier::Standard, &duty, task, schema)?;
        // A score outside the scale is no approval.
        review.score =
            review.score.min(if (0.0..=1.0).contains(&opinion.score) { opinion.score } else { 0.0 });
        review.objections = opinion
            .objections
            .iter()
            .filter(|text| !has_link(text))
            .take(3)
            .map(|text| excerpt(text, 200))
            .collect();
    }
    review.score = if review.vetoes.is_empty() { review.score } else { 0.0 };
    Ok(Review { passed: review.vetoes.is_empty() && review.score >= threshold, ..review })
}

/// The only way up a tier.
pub fn advise(door: &Door, proposal: &Proposal, review: &Review) -> Result<Advice, String> {
    #[derive(Deserialize)]
    struct Counsel {
        advice: String,
        needs_stronger_model: bool,
    }
    let mut objections: Vec<String> =
        review.vetoes.iter().chain(&review.objections).take(4).cloned().collect();
    objections.push(format!("it scored {:.2}", review.score));
    let said: Vec<&str> = proposal.words.iter().map(|claim| &*claim.text).collect();
    let duty = format!(
        "{GROUND_RULES} A draft was rejected. Advise its writer in a sentence, and say whether it takes a stronger model."
    );
    let schema = object(&[
        ("advice", json!({"type": "string"})),
        ("needs_stronger_model", json!({"type": "boolean"})),
    ]);
    let counsel: Counsel = door.structured(
        Tier::Standard,
        &duty,
        format!("Objections: {}\nDraft: {}", objections.join("; "), said.join(" ")),
        schema,
    )?;
    Ok(Advice {
        objections,
        advice: excerpt(&counsel.advice, 400),
        tier: if counsel.needs_stronger_model { Tier::Strong } else { Tier::Standard },
    })
}
