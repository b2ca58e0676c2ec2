//! Ties a slow statement to the code that issues it and the schema that it runs on.

use foldhash::HashSet;

use super::{Finding, Scene};
use crate::code::{
    Tie,
    edit::{Edit, FileKind, Hunk, Line},
    words,
};

const KEYWORDS: &str = "select from where and or not in is null order by group limit offset join left inner on as desc asc insert into values update set \
    delete create drop alter table index unique add remove column if exists concurrently idx ix id name model migrations field using btree public";

fn stems(text: &str) -> Vec<String> {
    let telling = |word: &String| word.len() > 2 && !KEYWORDS.split(' ').any(|keyword| keyword == word);
    words::split(text).into_iter().filter(telling).map(|word| words::singular(&word).to_owned()).collect()
}

/// The stems of the table that a migration's line changes: the first name in it, or in the lines that finish it.
pub fn tables_changed(edit: &Edit, line: &Line) -> Vec<String> {
    let text = if line.sign == '-' { &edit.old } else { &edit.new };
    text.lines().skip(line.number).take(3).flat_map(stems).take(1).collect()
}

pub fn find<'e>(edit: &'e Edit, changes: &[(&'e Hunk, &'e Line)], scene: &Scene) -> Vec<Finding<'e>> {
    let mut found = Vec::new();
    for statement in &scene.leads.statements {
        let lower = statement.to_lowercase();
        let tokens: Vec<&str> = lower.split(' ').collect();
        let tables: Vec<String> = tokens
            .windows(2)
            .filter(|pair| ["from", "join", "update", "into"].contains(&pair[0]))
            .flat_map(|pair| stems(pair[1]))
            .collect();
        let conditions: HashSet<String> = lower
            .split_once(" where ")
            .map(|(_, rest)| stems(rest))
            .unwrap_or_default()
            .into_iter()
            .filter(|stem| !tables.contains(stem))
            .collect();
        let whole: HashSet<String> = stems(&lower).into_iter().collect();
        let likeness = |line: &Line| {
            let own: HashSet<String> = stems(&line.text).into_iter().collect();
            if edit.kind == FileKind::Migration {
                let nearby: HashSet<String> = edit
                    .new
                    .lines()
                    .skip(line.number)
                    .take(if edit.path.ends_with(".py") { 3 } else { 1 })
                    .flat_map(stems)
                    .collect();
                let of_table = line.sign == '+' && tables.iter().any(|table| nearby.contains(table));
                return f64::from(of_table) * if nearby.is_disjoint(&conditions) { 0.35 } else { 1.0 };
            }
            let shared = own.intersection(&whole).count();
            let is_query = words::mentions(
                &line.text.to_lowercase(),
                &["select ", "where", "filter(", "order by", " join "],
            );
            if is_query && shared >= 2 {
                (1.5 * shared as f64 / whole.len().min(own.len()).max(3) as f64).min(1.0)
            } else {
                0.0
            }
        };
        let best = changes
            .iter()
            .map(|change| (likeness(change.1), change))
            .filter(|(degree, _)| *degree > 0.3)
            .rev()
            .max_by(|one, other| one.0.total_cmp(&other.0));
        found.extend(best.map(|(degree, (hunk, line))| Finding {
            degree,
            subject: statement.clone(),
            ..Finding::new(Tie::Statement, edit, hunk, line)
        }));
    }
    found
}
