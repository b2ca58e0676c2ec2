//! Dependencies that a manifest moves to a new major version.

use crate::code::{
    Tie,
    edit::{Edit, Line},
    ties::Finding,
    words::mentions,
};

/// These never run in production. A line that starts with `version` is the project's own, or names no library.
const IRRELEVANT: [&str; 11] = [
    "lint", "test", "prettier", "rubocop", "types", "jest", "mypy", "black", "phpunit", "development",
    "version",
];

/// What stands before the version, and its first number.
fn requirement(line: &Line) -> Option<(&str, u32)> {
    let starts_version =
        |(at, _): &(usize, &str)| !line.text[..*at].trim_end_matches('v').ends_with(char::is_alphanumeric);
    let (at, _) = line.text.match_indices(char::is_numeric).find(starts_version)?;
    Some((&line.text[..at], line.text[at..].split_once('.')?.0.parse().ok()?))
}

pub(super) fn major(edit: &Edit) -> Option<Finding<'_>> {
    let is_raised = |new: &Line| {
        let (name, after) = requirement(new).filter(|_| !mentions(&new.text.to_lowercase(), &IRRELEVANT))?;
        let mut removed =
            edit.changes().filter(|(_, old)| old.sign == '-').filter_map(|(_, old)| requirement(old));
        removed.find(|(same, _)| *same == name).filter(|(_, before)| *before < after)
    };
    // A lock file also lists what the libraries themselves need.
    let mut added = edit.changes().filter(|(_, line)| line.sign == '+' && !edit.path.contains("lock"));
    let (hunk, line) = added.find(|(_, line)| is_raised(line).is_some())?;
    Some(Finding::new(Tie::Effect, edit, hunk, line))
}
