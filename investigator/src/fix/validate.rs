//! Runs the service's checks in the sandbox, before the change and after it.

use std::{path::PathBuf, time::Duration};

use coroner_tools::{
    git::Repo,
    process::Exit,
    sandbox::{Job, Sandbox},
};
use serde::{Deserialize, Serialize};

use super::{Change, Ground, PartKind};
use crate::{
    agents::Assignment,
    evidence::{Fact, Origin},
    say::{self, quote},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Check {
    pub command: Vec<String>,
    /// The kinds of part that it is run for.
    pub kinds: Vec<PartKind>,
    /// Toolchains and dependencies outside /usr. The `bin` of each is put on the path.
    pub readable: Vec<PathBuf>,
    pub timeout_seconds: u64,
    pub memory_mib: u64,
}

impl Default for Check {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            kinds: vec![PartKind::Code, PartKind::Tests],
            readable: Vec::new(),
            timeout_seconds: 240,
            memory_mib: 4096,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Validated {
    pub checks: Vec<Checked>,
    /// Why none was run.
    pub skipped: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Checked {
    pub command: String,
    /// Before the change and after it.
    pub passed: [bool; 2],
    pub facts: [Fact; 2],
}

impl Validated {
    pub fn note(&self) -> String {
        let passed = self.checks.iter().filter(|check| check.passed[1]).count();
        self.skipped
            .clone()
            .unwrap_or(format!("{passed} of {} passed", say::several(self.checks.len() as u64, "check")))
    }
}

pub(super) fn run(
    repo: &Repo,
    ground: &Ground,
    change: &Change,
    assignment: &Assignment,
) -> Result<Validated, String> {
    let skipped = |reason: &str| Ok(Validated { skipped: Some(reason.into()), ..Validated::default() });
    let Some(commit) = &change.commit else { return skipped("there is nothing to check") };
    // Calling a part documentation must not spare the code that it touched.
    let touches_code = repo
        .changed(Some(&ground.base), commit)?
        .iter()
        .any(|(_, kind)| *kind != coroner_tools::code::FileKind::Inert);
    // Someone else's change does not say what its parts are.
    let has = |kind: &PartKind| {
        change.parts.is_empty()
            || change.parts.iter().any(|part| part.kind == *kind)
            || (touches_code && *kind == PartKind::Code)
    };
    let applies = |check: &&Check| !check.command.is_empty() && check.kinds.iter().any(has);
    let checks: Vec<&Check> = assignment.request.checks.iter().filter(applies).collect();
    if checks.is_empty() {
        return skipped("no check is configured for this kind of change");
    }
    let Some(sandbox) = Sandbox::find() else {
        return skipped("no check was run, since bubblewrap is missing or does not work here");
    };
    let check = |check: &Check| {
        let command =
            check.command.strip_prefix(&["sh".into(), "-c".into()]).unwrap_or(&check.command).join(" ");
        // A copy for each run, so that nothing a check leaves behind reaches the branch or a later check.
        let copy_of = |revision: &str| {
            let copy = tempfile::tempdir()
                .map_err(|error| format!("the temporary folder cannot be written to: {error}"))?;
            ground.open()?.export(revision, copy.path()).map(|()| copy)
        };
        let (old, new) = std::thread::scope(|scope| {
            let new = scope.spawn(|| copy_of(commit));
            (copy_of(&ground.base), new.join().expect("an export never panics"))
        });
        let at = |copy: tempfile::TempDir, revision: &str, when: &str| {
            let readable = check.readable.iter().map(|folder| (folder.clone(), folder.clone())).collect();
            let (timeout, memory_mib) =
                (Duration::from_secs(check.timeout_seconds.min(86_400)), check.memory_mib.min(1 << 20));
            let ran = sandbox.run(
                &Job { command: &check.command, writable: copy.path(), readable, timeout, memory_mib },
                &assignment.cancel,
            )?;
            let origin = Origin::Check { command: command.clone(), commit: revision.into() };
            let mut fact = Fact {
                excerpt: ran.output.clone(),
                ..Fact::new(format!("{when} the change, {} {}", quote(&command), ran.ending()), origin)
            };
            if let Exit::Code(code) = ran.exit {
                fact.values.insert("exit_code".into(), code.into());
            }
            Ok::<_, String>((ran.exit == Exit::Code(0), fact))
        };
        let (before, after) = (at(old?, &ground.base, "before")?, at(new?, commit, "after")?);
        Ok(Checked { command, passed: [before.0, after.0], facts: [before.1, after.1] })
    };
    Ok(Validated { checks: checks.into_iter().map(check).collect::<Result<_, String>>()?, skipped: None })
}
