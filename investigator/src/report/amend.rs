//! What people added to an incident, laid over whichever revision is the latest. So it survives every redraft.

use coroner_tools::time::Micros;
use serde::{Deserialize, Serialize};

use super::{Block, Claim, Hypothesis, Outcome, Report, Section, VerdictLine, citations, markdown};
use crate::{model::ModelUse, say};

#[derive(Clone, Debug, Default)]
pub struct Amendments {
    /// Each is a time, its author and its text.
    pub notes: Vec<(Micros, String, String)>,
    /// Each is a section's title, and the text that replaces it.
    pub edits: Vec<(String, String)>,
    pub feedback: Option<Feedback>,
    /// The cause that the feedback is on, where another run of the incident named it and this one does not put it first.
    pub confirmed: Option<Hypothesis>,
    pub model: Option<ModelUse>,
}

/// A person's verdict on the cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feedback {
    pub is_right: bool,
    /// The real cause, or what fixed a confirmed one.
    pub comment: String,
    pub by: String,
}

impl Report {
    pub fn amended(mut self, Amendments { notes, edits, feedback, confirmed, model }: Amendments) -> Self {
        if self.work != crate::request::Work::Investigation {
            self.model = model;
        } else {
            (self.feedback, self.model) = (feedback, model);
            let is_right = self.feedback.as_ref().is_some_and(|feedback| feedback.is_right);
            if confirmed.is_some() || (is_right && self.outcome == Outcome::Inconclusive) {
                self.adopt_cause(confirmed);
            }
            if let Some(correction) = self.correction() {
                self.withdraw_cause(correction);
            }
            edits
                .into_iter()
                .for_each(|(title, text)| self.section(&title).blocks = vec![Block::Written(text)]);
            self.add_notes(notes);
        }
        self.postmortem = markdown::write(&self);
        self
    }

    /// What a person said, if they marked the cause as wrong.
    pub fn correction(&self) -> Option<String> {
        let Feedback { comment, .. } = self.feedback.as_ref().filter(|feedback| !feedback.is_right)?;
        let real = if comment.is_empty() {
            String::new()
        } else {
            format!(" The real one: {}.", say::quote_whole(comment))
        };
        Some(format!("A person marked this cause as wrong.{real}"))
    }

    /// No advice or action item may go on accusing what a person has cleared.
    fn withdraw_cause(&mut self, correction: String) {
        // "Not established" is no claim that a person could reject.
        let was_named = self.outcome == Outcome::CauseFound;
        self.verdict.retain(|line| {
            !["Do now", "Why"].contains(&&*line.label) && (was_named || line.label != "Cause")
        });
        for line in self.verdict.iter_mut().filter(|line| ["Cause", "Lead"].contains(&&*line.label)) {
            line.label = "Rejected".into();
        }
        self.replace_cause(Claim {
            text: correction.replacen("this cause", "Coroner's cause", 1),
            cites: Vec::new(),
        });
    }

    /// Nothing may go on doubting what a person has confirmed, or naming something else.
    fn adopt_cause(&mut self, from_another_run: Option<Hypothesis>) {
        if let Some(confirmed) = from_another_run {
            let own = self.hypotheses.iter().position(|other| other.identity() == confirmed.identity());
            // Its citations are the other run's.
            let uncited = Hypothesis { evidence: Vec::new(), against: Vec::new(), ..confirmed };
            let first = own.map_or(uncited, |place| self.hypotheses.remove(place));
            self.hypotheses.insert(0, first);
            self.links.retain(|link| !link.label.starts_with("Commit ") && link.label != "Pull request");
        }
        let Some(first) = self.hypotheses.first() else { return };
        let by = if self.correction().is_none() { " A person confirmed this." } else { "" };
        let claim = Claim { text: format!("{}{by}", first.summary), cites: first.evidence.clone() };
        self.verdict.retain(|line| !["Cause", "Lead", "Why", "Do now", "Found"].contains(&&*line.label));
        let commit = first.commit.as_deref().map(say::short).map(String::from);
        self.verdict.push(VerdictLine { label: "Cause".into(), claim: claim.clone() });
        self.replace_cause(claim);
        if let Some(commit) = commit {
            let uncited = |text| Claim { text, cites: Vec::new() };
            let claim = uncited(format!("Revert {commit}, if that has not been done."));
            self.verdict.push(VerdictLine { label: "Do now".into(), claim });
            let mend = uncited(format!(
                "Fix the change that {commit} made, with a test that fails without the fix."
            ));
            self.section("Action items").blocks.insert(0, Block::List(vec![mend]));
        }
    }

    fn replace_cause(&mut self, cause: Claim) {
        let said = Block::Paragraph(cause);
        for section in &mut self.sections {
            section.blocks = vec![match &*section.title {
                "Summary" | "Root cause" => said.clone(),
                "Trigger" => Block::Open("What set it off?".into()),
                "Mitigation" => Block::Open("What was done, and when did it take effect?".into()),
                "Action items" => Block::Open("What would keep the real cause from coming back?".into()),
                _ => continue,
            }];
        }
    }

    /// Whether its verdict shows a cause or a lead, which a person could then call right.
    pub fn names_a_suspect(&self) -> bool {
        self.outcome == Outcome::CauseFound
            || (self.feedback.as_ref().is_some_and(|feedback| feedback.is_right)
                && !self.hypotheses.is_empty())
            || self.verdict.iter().any(|line| ["Lead", "Rejected"].contains(&&*line.label))
    }

    /// The commit to revert: one that Coroner is sure of, or that a person confirmed or named.
    pub fn culprit(&self) -> Result<String, String> {
        const HOW: &str =
            "if you know the commit, mark the run as wrong and give its hash alone as the real cause";
        let named =
            self.feedback.as_ref().map(|feedback| feedback.comment.trim().trim_matches('`').to_owned());
        let named =
            named.filter(|name| name.len() >= 7 && name.chars().all(|letter| letter.is_ascii_hexdigit()));
        let is_sure = self.outcome == Outcome::CauseFound && self.critic.passed;
        let first = self.hypotheses.first().and_then(|first| first.commit.clone());
        match (first, self.feedback.as_ref().map(|feedback| feedback.is_right)) {
            (_, Some(false)) => named.ok_or(format!("a person marked that run's cause as wrong; {HOW}")),
            (Some(commit), is_right) if is_sure || is_right.is_some() => Ok(commit),
            (Some(commit), _) if self.names_a_suspect() => Err(format!(
                "that run established no cause; confirm it if you are sure of its lead, {}, and otherwise, {HOW}",
                say::short(&commit)
            )),
            (Some(_), _) => Err(format!("that run established no cause; {HOW}")),
            (None, _) => Err(format!("that run blames no commit, so there is nothing to revert; {HOW}")),
        }
    }

    fn add_notes(&mut self, notes: Vec<(Micros, String, String)>) {
        for (time, author, text) in notes {
            let entry = (
                time,
                Claim {
                    text: format!("Note from {}: {}", say::quote(&author), say::quote_whole(&text)),
                    cites: Vec::new(),
                },
            );
            let blocks = &mut self.section("Timeline").blocks;
            match blocks.last_mut() {
                Some(Block::Timeline(entries)) => {
                    entries.insert(entries.partition_point(|(earlier, _)| *earlier <= time), entry)
                }
                _ => blocks.push(Block::Timeline(vec![entry])),
            }
        }
    }

    fn section(&mut self, title: &str) -> &mut Section {
        let place = self.sections.iter().position(|section| section.title == title).unwrap_or_else(|| {
            self.sections.push(Section { title: title.into(), blocks: Vec::new() });
            self.sections.len() - 1
        });
        &mut self.sections[place]
    }

    /// The postmortem's action items, as written or as edited, a sentence each.
    pub fn action_items(&self) -> Vec<String> {
        let blocks = self
            .sections
            .iter()
            .filter(|section| section.title == "Action items")
            .flat_map(|section| &section.blocks);
        let items = blocks.flat_map(|block| match block {
            Block::List(items) => items.iter().map(|item| item.text.clone()).collect(),
            Block::Written(text) => text
                .lines()
                .filter_map(|line| line.trim().strip_prefix(['-', '*']))
                .map(|line| line.trim().into())
                .collect(),
            _ => Vec::new(),
        });
        items.collect()
    }
}

impl Section {
    /// As plain text, for a person to start editing from.
    pub fn plain(&self) -> String {
        let line = |claim: &Claim| claim.text.clone() + &citations(&claim.cites);
        let blocks = self.blocks.iter().filter_map(|block| match block {
            Block::Paragraph(claim) => Some(line(claim)),
            Block::List(items) => {
                Some(items.iter().map(|item| format!("- {}", line(item))).collect::<Vec<_>>().join("\n"))
            }
            // Notes are added again, whatever the section says.
            Block::Timeline(entries) => {
                let measured = entries.iter().filter(|(_, entry)| !entry.cites.is_empty());
                Some(
                    measured
                        .map(|(time, entry)| format!("- {} {}", say::instant(*time), line(entry)))
                        .collect::<Vec<_>>()
                        .join("\n"),
                )
            }
            Block::Open(text) | Block::Written(text) => Some(text.clone()),
            Block::Excerpt(_) => None,
        });
        blocks.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}
