//! Effects told by phrases that a commit removes, adds or rewrites.

use super::Recogniser;
use crate::code::{
    Tie,
    edit::{Edit, Hunk, Line},
    ties::Finding,
    words::mentions,
};

/// A commit's changed lines, in lower case.
pub struct Lines<'e>(Vec<(&'e Edit, &'e Hunk, &'e Line, String)>);

impl<'e> Lines<'e> {
    pub fn of(edits: &'e [Edit]) -> Self {
        let is_import = |line: &Line| {
            ["import ", "from ", "use ", "using s", "require "].iter().any(|word| line.text.starts_with(word))
        };
        let changes = edits
            .iter()
            .flat_map(|edit| edit.net_changes().into_iter().map(move |(hunk, line)| (edit, hunk, line)));
        let changes = changes.filter(|(_, _, line)| !is_import(line)).take(5000);
        Self(
            changes
                .map(|(edit, hunk, line)| {
                    (edit, hunk, line, format!(" {} ", line.text.trim().to_lowercase()))
                })
                .collect(),
        )
    }

    pub fn find(&self, recogniser: &Recogniser, looks_at: impl Fn(&Edit) -> bool) -> Vec<Finding<'e>> {
        let with = |phrases: &[String], sign: char| -> Vec<_> {
            let wanted = |(edit, _, line, lower): &&(&Edit, &Hunk, &Line, String)| {
                line.sign == sign
                    && mentions(lower, phrases)
                    && looks_at(edit)
                    && !mentions(lower, &recogniser.except)
            };
            if phrases.is_empty() { Vec::new() } else { self.0.iter().filter(wanted).collect() }
        };
        let times = |lines: &[&(&Edit, &Hunk, &Line, String)], phrases: &[String]| -> usize {
            lines
                .iter()
                .map(|(.., lower)| phrases.iter().filter(|phrase| lower.contains(&***phrase)).count())
                .sum()
        };
        let mut lines = Vec::new();
        for (phrases, more, fewer) in [(&recogniser.removes, '-', '+'), (&recogniser.adds, '+', '-')] {
            let (grown, shrunk) = (with(phrases, more), with(phrases, fewer));
            if times(&grown, phrases) > times(&shrunk, phrases) {
                lines.extend(grown);
            }
        }
        // A change of numbers alone is a setting, judged by its size.
        let letters = |text: &str| {
            if recogniser.in_quotes {
                quoted(text)
            } else {
                text.chars().filter(char::is_ascii_alphabetic).collect()
            }
        };
        let rewritten = with(&recogniser.rewrites, '-');
        let replaces = |new: &&(&Edit, &Hunk, &Line, String)| {
            let mut old = rewritten.iter().filter(|old| std::ptr::eq(old.1, new.1)).peekable();
            old.peek().is_some() && old.all(|old| letters(&old.3) != letters(&new.3))
        };
        lines.extend(with(&recogniser.rewrites, '+').into_iter().filter(replaces));
        lines.into_iter().map(|(edit, hunk, line, _)| Finding::new(Tie::Effect, edit, hunk, line)).collect()
    }
}

/// The text between quotes, without the expressions that are interpolated into it. A setting may need no quotes.
fn quoted(line: &str) -> String {
    if let Some((_, value)) = line.split_once(['=', ':']).filter(|_| !line.contains(['"', '\'', '`', '('])) {
        return value.into();
    }
    line.split(['"', '\'', '`'])
        .skip(1)
        .step_by(2)
        .filter(|text| !["get", "post", "put", "patch", "delete"].contains(text))
        .flat_map(|text| text.split(['{', '}']).step_by(2))
        .collect()
}
