//! The parts that a report is written in.
//!
//! All prose here is plain text in which backticks enclose someone else's words. [`spans`] takes it apart,
//! so that each renderer can keep those words as text.

use coroner_tools::time::Micros;
use serde::{Deserialize, Serialize};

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
    /// A person's own text, in place of the section's.
    Written(String),
}

/// Only code makes these. No address in prose ever becomes a link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub label: String,
    pub url: String,
}

impl Link {
    /// Nothing unless it is a web address, which is then spelled so that no markup can end inside it.
    pub fn new(label: &str, url: &str) -> Option<Self> {
        let url = url::Url::parse(url).ok().filter(|url| {
            ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.password().is_none()
        })?;
        let is_plain =
            url.host_str()?.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-_".contains(letter));
        let escape = |letter: char| {
            if "()[]|`*<>\\'\"".contains(letter) { format!("%{:02X}", letter as u8) } else { letter.into() }
        };
        (is_plain && url.as_str().len() <= 500)
            .then(|| Self { label: label.into(), url: url.as_str().chars().map(escape).collect() })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub title: String,
    pub blocks: Vec<Block>,
}

/// What follows a sentence: ` [E1, E2]`, or nothing.
pub fn citations(ids: &[String]) -> String {
    if ids.is_empty() { String::new() } else { format!(" [{}]", ids.join(", ")) }
}

/// The parts of a sentence, on one line and free of control characters, each with whether it is quoted.
pub fn spans(text: &str) -> impl Iterator<Item = (String, bool)> {
    let parts = text.split('`').zip([false, true].into_iter().cycle());
    parts
        .filter(|(part, _)| !part.is_empty())
        .map(|(part, quoted)| (part.replace(char::is_control, " "), quoted))
}
