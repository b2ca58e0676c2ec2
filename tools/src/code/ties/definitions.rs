//! Where an error says that a name is gone or was called wrongly, ties it to whoever changed that name's definition.

use std::sync::LazyLock;

use regex::Regex;

use super::{Finding, Scene, Site};
use crate::code::{
    Leads, Tie,
    edit::{Edit, FileKind, Hunk, Line, essence},
    outline::is_constructor,
    words,
};

/// Each has a word that is quick to look for, and the groups `name` and, where the error tells, `owner`.
const WORDINGS: [(&str, &str); 14] = [
    ("column", r"(?:Unknown column '|no such column: )(?:\w+\.)*(?<name>\w+)"),
    ("column", r#"column "?(?:\w+\.)*(?<name>\w+)"? (?:of relation \S+ )?does not exist"#),
    ("ey", r#"(?:KeyError: |[Kk]ey not found: |Undefined array key )u?['":](?<name>\w+)"#),
    ("argument", r"(?:(?<owner>\w+)\.)?(?<name>\w+)\(\) (?:takes|missing|got) "),
    ("has no attribute", r"(?<owner>\w+)'(?: object)? has no attribute '(?<name>\w+)"),
    ("cannot import name", r"cannot import name '?(?<name>\w+)"),
    ("NoSuchMethod", r"NoSuchMethod\w+: .*?(?<owner>\w+)\.(?<name>\w+|<init>)\("),
    ("Method not found", r"Method not found: .*?(?<owner>\w+)\.(?<name>\w+)\("),
    (
        "undefined ",
        r"undefined (?:local variable or )?method [`'](?<name>\w+)\S?' for (?:#<|an instance of |class |module )?(?:\w+::)*(?<owner>\w+)",
    ),
    ("is not a ", r"(?<name>\w+) is not a (?:function|constructor)"),
    ("Call to undefined", r"Call to undefined \w+ (?:\w+\\)*(?:(?<owner>\w+)::)?(?<name>\w+)"),
    ("Undefined subroutine", r"Undefined subroutine &(?:\w+::)*(?<name>\w+)"),
    ("locate object method", r#"object method "(?<name>\w+)" via package "(?:\w+::)*(?<owner>\w+)"#),
    ("is undefined", r"function (?:\w+\.)*(?<owner>\w+)\.(?<name>\w+)\S?/\d+ is undefined"),
];

/// A name whose definition no longer fits its use.
pub struct Misfit {
    error: usize,
    name: String,
    /// The class or module that should have it.
    owner: Option<String>,
    /// Less where the error only says that something was null, and the name is one that its line reads.
    degree: f64,
}

impl Misfit {
    pub fn all(leads: &Leads, sites: &[Site]) -> Vec<Self> {
        static COMPILED: LazyLock<Vec<Regex>> = LazyLock::new(|| {
            let ascii =
                |pattern: &str| Regex::new(&pattern.replace(r"\w", "[0-9A-Za-z_]")).expect("a valid pattern");
            WORDINGS.iter().map(|(_, pattern)| ascii(pattern)).collect()
        });
        let of_error = |(error, text): (usize, &str)| {
            let mut likely = (0..WORDINGS.len()).filter(|index| text.contains(WORDINGS[*index].0));
            let found = likely.find_map(|index| COMPILED[index].captures(text))?;
            let owner = found.name("owner").map(|owner| owner.as_str().to_owned());
            // Nothing has members, and then it is the value that is wrong.
            let is_empty = owner.as_deref().is_some_and(|owner| ["NoneType", "nil"].contains(&owner));
            let name = owner.clone().filter(|_| &found["name"] == "<init>").unwrap_or(found["name"].into());
            (!is_empty).then_some(Self { error, name, owner, degree: 1.0 })
        };
        let mut all: Vec<Self> =
            leads.errors.iter().map(|lead| &*lead.text).enumerate().filter_map(of_error).collect();
        // In many languages, a key that is gone reads as null.
        for site in sites.iter().filter(|site| site.depth < 2 && leads.errors[site.error].is_about_null()) {
            let line = site.line.as_ref().map_or("", |(_, text)| text);
            let is_key = |(at, name): &(usize, &str)| {
                line[..*at].ends_with(['.', ':', '"', '\'']) && !line[at + name.len()..].starts_with('(')
            };
            let keys = words::identifiers(line).filter(is_key);
            all.extend(keys.map(|(_, name)| Self {
                error: site.error,
                name: name.into(),
                owner: None,
                degree: 0.85,
            }));
        }
        all
    }

    /// How the file declares the name before the change (side 0) or after it: each function's head, attribute and key.
    fn declarations(&self, edit: &Edit, side: usize) -> Vec<(std::ops::Range<usize>, String)> {
        let lines: Vec<&str> = [&edit.old, &edit.new][side].lines().collect();
        let named = edit.outlines()[side].functions.iter().filter(|function| function.name == self.name);
        let heads = named.filter_map(|function| {
            let first = function.lines.clone().find(|line| lines[*line].contains(&self.name))?;
            let mut open = 0;
            let last = (first..function.lines.end).find(|line| {
                open +=
                    lines[*line].matches('(').count() as isize - lines[*line].matches(')').count() as isize;
                open <= 0
            })?;
            Some((first..last + 1, essence(&lines[first..=last].concat())))
        });
        let is_attribute = |line: &str| {
            let (line, name) = (line.trim(), &self.name);
            (line.starts_with("attr_") && line.split([' ', ',', ':']).any(|word| word == name))
                || ["self.", "this.", "exports."]
                    .iter()
                    .any(|own| line.starts_with(&format!("{own}{name} =")))
        };
        // Of a literal: `{"a": 1}`, `{ a: 1 }` or `['a' => 1]`.
        let is_key = |line: &str| {
            words::identifiers(line).filter(|(_, word)| *word == self.name).any(|(at, word)| {
                let (before, after) = (
                    line[..at].trim_end_matches(['"', '\'', ':']).trim_end(),
                    line[at + word.len()..].trim_start_matches(['"', '\'']),
                );
                (before.is_empty() || before.ends_with(['{', ',', '[', '(']))
                    && (after.starts_with(": ") || after.starts_with(" =>"))
            })
        };
        let attributes = (0..lines.len()).filter(|line| is_attribute(lines[*line]) || is_key(lines[*line]));
        heads.chain(attributes.map(|line| (line..line + 1, String::new()))).collect()
    }
}

pub fn find<'e>(edit: &'e Edit, changes: &[(&'e Hunk, &'e Line)], scene: &Scene) -> Vec<Finding<'e>> {
    let redefined = |misfit: &Misfit| {
        let [mut before, after] = [0, 1].map(|side| misfit.declarations(edit, side));
        // A class that takes `name` away need not be the only one in its file to have it.
        for (_, text) in &after {
            before.iter().position(|(_, old)| old == text).map(|kept| before.remove(kept));
        }
        let is_gone = !before.is_empty() && (misfit.degree == 1.0 || after.is_empty());
        let declares = |line: &Line| {
            let places = if line.sign == '-' { &before } else { &after };
            places.iter().any(|(lines, _)| lines.contains(&line.number))
        };
        let names = |line: &Line| {
            line.sign == '-' && words::identifiers(&line.text).any(|(_, word)| word == misfit.name)
        };
        let (hunk, line) = changes.iter().find(|(_, line)| is_gone && (declares(line) || names(line)))?;
        let is_owned =
            misfit.owner.as_ref().map(|owner| edit.old.contains(owner) || edit.path.contains(owner));
        let is_common = words::is_common(&misfit.name) || is_constructor(&misfit.name);
        let degree = match (is_owned, is_common) {
            (Some(true), _) | (None, false) => 1.0,
            // It may be inherited.
            (Some(false), false) => 0.7,
            (_, true) => return None,
        };
        Some(Finding {
            degree: degree * misfit.degree,
            subject: misfit.name.clone(),
            error: Some(misfit.error),
            ..Finding::new(Tie::Definition, edit, hunk, line)
        })
    };
    if edit.kind == FileKind::Migration {
        return scene.misfits.iter().filter_map(|misfit| dropped_column(misfit, edit, changes)).collect();
    }
    scene.misfits.iter().filter(|misfit| edit.old.contains(&misfit.name)).filter_map(redefined).collect()
}

/// A migration's line that drops the column, or renames it to something else.
fn dropped_column<'e>(
    misfit: &Misfit,
    edit: &'e Edit,
    changes: &[(&'e Hunk, &'e Line)],
) -> Option<Finding<'e>> {
    static GONE: LazyLock<Regex> = LazyLock::new(|| {
        let sql = r"(?:drop|rename)\s+(?:column\s+)?(?:if\s+exists\s+)?";
        let calls = r"(?:remove|rename|drop)_column\W+\w+\W+|(?:drop|rename)column\W+";
        Regex::new(&format!(r#"(?i-u)(?:{sql}["`]?|{calls})(\w+)"#).replace(r"\W", "[[:punct:] ]"))
            .expect("a valid pattern")
    });
    let (hunk, line) = changes.iter().find(|(_, line)| {
        line.sign == '+'
            && GONE.captures_iter(&line.text).any(|found| found[1].eq_ignore_ascii_case(&misfit.name))
    })?;
    Some(Finding {
        degree: misfit.degree,
        subject: misfit.name.clone(),
        error: Some(misfit.error),
        ..Finding::new(Tie::Definition, edit, hunk, line)
    })
}
