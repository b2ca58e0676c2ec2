//! What people added to an incident, laid over whichever revision is the latest. So it survives every redraft.

use coroner_tools::time::Micros;
use serde::{Deserialize, Serialize};

use super::{Block, Claim, Report, Section, markdown};
use crate::{model::ModelUse, say};

#[derive(Clone, Debug, Default)]
pub struct Amendments {
    /// Each is a time, its author and its text.
    pub notes: Vec<(Micros, String, String)>,
    /// Each is a section's title, and the text that replaces it.
    pub edits: Vec<(String, String)>,
    pub feedback: Option<Feedback>,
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
    pub fn amended(mut self, Amendments { notes, edits, feedback, model }: Amendments) -> Self {
        if self.work != crate::request::Work::Investigation {
            self.model = model;
        } else {
            (self.feedback, self.model) = (feedback, model);
            edits
                .into_iter()
                .for_each(|(title, text)| self.section(&title).blocks = vec![Block::Written(text)]);
            self.add_notes(notes);
        }
        self.postmortem = markdown::write(&self);
        self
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
        let line = |claim: &Claim| {
            if claim.cites.is_empty() {
                claim.text.clone()
            } else {
                format!("{} [{}]", claim.text, claim.cites.join(", "))
            }
        };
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
