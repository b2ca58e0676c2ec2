//! Environment variables that code reads under another name than before.

use std::collections::BTreeSet;

use crate::code::{
    Tie,
    edit::Edit,
    ties::Finding,
    words::{self, mentions},
};

const READS: [&str; 7] = ["env.", "env[", "env(", "env{", "environ", "env::var", "environmentvariable("];

fn variables(code: &str) -> BTreeSet<&str> {
    let reads = code.lines().filter(|line| mentions(&line.to_lowercase(), &READS));
    let names = reads.flat_map(words::identifiers).map(|(_, name)| name);
    names.filter(|name| name.contains('_') && !name.contains(char::is_lowercase)).collect()
}

pub(super) fn renamed(edit: &Edit) -> Option<Finding<'_>> {
    let (before, after) = (variables(&edit.old), variables(&edit.new));
    let reads = |text: &str, absent: &BTreeSet<&str>| !variables(text).is_subset(absent);
    let (hunk, line) = edit.changes().find(|(hunk, line)| {
        line.sign == '+'
            && reads(&line.text, &before)
            && hunk.lines.iter().any(|old| old.sign == '-' && reads(&old.text, &after))
    })?;
    Some(Finding::new(Tie::Effect, edit, hunk, line))
}
