//! A message in no platform's terms. Its prose is a report's: backticks enclose someone else's words.

use coroner_investigator::report::{Claim, Link};
use serde::{Deserialize, Serialize};

/// In UTF-16 units, which is how platforms count. Escaping may double a text, and it must still fit.
const LONGEST_LINE: usize = 1400;
const LONGEST_PAGE: usize = 2400;
const MOST_LINES: usize = 24;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// What a notification shows.
    pub title: String,
    pub tone: Tone,
    pub lines: Vec<Line>,
    pub links: Vec<Link>,
    pub footer: String,
    pub buttons: Vec<Button>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Tone {
    #[default]
    Plain,
    Working,
    Bad,
    Unsure,
    Good,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Line {
    /// A label in bold, and prose. Either may be empty.
    Said(String, String),
    Code(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Button {
    pub id: String,
    pub label: String,
}

pub fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

pub fn fit(text: &str, most: usize) -> String {
    let mut used = 0;
    let kept: String = text
        .chars()
        .take_while(|letter| {
            used += letter.len_utf16();
            used < most
        })
        .collect();
    if units(text) <= most { text.into() } else { kept + "…" }
}

impl Line {
    pub fn said(label: &str, text: &str) -> Self {
        Self::Said(fit(label, 100), fit(text, LONGEST_LINE))
    }

    pub fn claim(label: &str, claim: &Claim) -> Self {
        let cites = coroner_investigator::report::citations(&claim.cites);
        // Cut inside a quotation, the citations would seem a part of it.
        let text = fit(&claim.text, LONGEST_LINE - 100);
        Self::said(
            label,
            &format!("{text}{}{cites}", if text.matches('`').count() % 2 == 1 { "`" } else { "" }),
        )
    }

    pub fn code(text: &str) -> Self {
        Self::Code(fit(text, LONGEST_LINE))
    }

    fn units(&self) -> usize {
        match self {
            Self::Said(label, text) => units(label) + units(text) + 8,
            Self::Code(text) => units(text) + 10,
        }
    }
}

impl Tone {
    pub fn sign(self) -> &'static str {
        ["", "🔎 ", "🔴 ", "🟡 ", "🟢 "][self as usize]
    }
}

impl Message {
    pub fn saying(text: &str) -> Self {
        Self { lines: vec![Line::said("", text)], ..Self::default() }
    }

    pub fn titled(title: &str, lines: Vec<Line>) -> Self {
        Self { title: fit(title, 140), lines, ..Self::default() }
    }

    /// As many messages as it takes. The title leads the first, and the links and buttons end the last.
    pub fn pages(self) -> Vec<Self> {
        let (mut pages, mut used) = (vec![Self { title: self.title, tone: self.tone, ..Self::default() }], 0);
        for line in self.lines {
            let page = pages.last_mut().expect("there is a first");
            if used + line.units() > LONGEST_PAGE || page.lines.len() == MOST_LINES {
                // A heading stays with what it heads.
                let heading =
                    page.lines.pop_if(|last| matches!(last, Line::Said(_, text) if text.is_empty()));
                pages.push(Self { tone: self.tone, lines: Vec::from_iter(heading), ..Self::default() });
                used = 0;
            }
            used += line.units();
            pages.last_mut().expect("there is a first").lines.push(line);
        }
        let last = pages.last_mut().expect("there is a first");
        (last.links, last.footer, last.buttons) = (self.links, self.footer, self.buttons);
        pages
    }

    /// As one message: the longest lines lose their ends, so that the last ones are not lost.
    pub fn shortened(mut self) -> Self {
        self.lines.truncate(MOST_LINES);
        while self.lines.iter().map(Line::units).sum::<usize>() > LONGEST_PAGE {
            if let Some(Line::Said(_, text) | Line::Code(text)) =
                self.lines.iter_mut().max_by_key(|line| line.units())
            {
                *text = fit(text, units(text) * 3 / 4);
            }
        }
        self
    }

    /// What stands for it where only one line is shown.
    pub fn gist(&self) -> String {
        let first = self.lines.iter().find_map(|line| {
            if let Line::Said(label, text) = line { Some(format!("{label} {text}")) } else { None }
        });
        fit(if self.title.is_empty() { first.as_deref().unwrap_or("More") } else { &self.title }.trim(), 200)
    }
}
