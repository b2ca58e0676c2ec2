//! Environment variables that code reads under another name than before.

use std::collections::BTreeSet;

use crate::code::{
    Tie,
    edit::Edit,
    ties::Finding,
    words::{self, mentions},
};

const READS: [&str; 7] = ["env.", "env[", "env(", "env{", "environ", "env::var", "environmentvariable("];

/// Other variables have no bearing on whether a call gets through.
const OF_A_PEER: [&str; 11] =
    ["URL", "URI", "HOST", "PORT", "ADDR", "ENDPOINT", "DSN", "KEY", "TOKEN", "SECRET", "PASS"];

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
    let is_of_a_peer =
        |name: &&str| name.split('_').any(|word| OF_A_PEER.iter().any(|start| word.starts_with(start)));
    let degree = if variables(&line.text).iter().any(is_of_a_peer) { 1.0 } else { 0.4 };
    Some(Finding { degree, ..Finding::new(Tie::Effect, edit, hunk, line) })
}
