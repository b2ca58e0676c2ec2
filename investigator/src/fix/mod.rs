//! From a cause, or a described change, to a commit that was checked and reviewed. A person decides what becomes of it.

pub mod deliver;
mod implement;
mod inspect;
pub mod operate;
mod preflight;
mod validate;

use std::path::PathBuf;

use coroner_tools::git::{Repo, Worktree};
use serde::{Deserialize, Serialize};

pub use inspect::{Inspected, Remark, Severity};
pub use validate::Check;

use crate::{
    agents::{Assignment, Done, Fault, done, planner::Task},
    evidence::Fact,
    model::Door,
    request::Work,
    workspace::Workspace,
};

/// What a fix starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ground {
    pub repo: PathBuf,
    pub base: String,
    /// The branch that was checked out.
    pub target: Option<String>,
    pub worktree: Worktree,
    pub culprit: Option<String>,
    /// The change that is wanted, for a model.
    pub goal: String,
    /// The release to go back to, if no fix can be made.
    pub rollback: Option<String>,
    /// Why nothing can be prepared.
    pub obstacle: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PartKind {
    Code,
    Tests,
    Docs,
}

/// One task of a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub title: String,
    pub kind: PartKind,
    pub criteria: Vec<String>,
    /// The earlier parts that it builds on, by their place from 0.
    pub after: Vec<usize>,
}

/// What was committed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub commit: Option<String>,
    pub is_revert: bool,
    pub parts: Vec<Part>,
    /// Why there is no commit.
    pub obstacle: Option<String>,
    pub facts: Vec<Fact>,
    /// The commits, as git's pack in hex. Another worker's clone, or one that lost them, can take them from here.
    pub pack: String,
}

/// What a fix's report says besides its prose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixReport {
    pub base: String,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub worktree: Option<PathBuf>,
    pub findings: Vec<Remark>,
}

impl Ground {
    pub fn open(&self) -> Result<Repo, String> {
        Repo::open(&self.repo).map_err(|problem| problem.to_string())
    }

    /// Refuses where that would discard what a person did there.
    fn move_to(&self, repo: &Repo, commit: &str) -> Result<(), String> {
        let (found, Worktree { branch, folder }) = (self.worktree.find(repo), &self.worktree);
        if let Some(path) = found.changed.first() {
            return Err(format!(
                "{path} was changed in {}; commit it elsewhere, or undo it",
                folder.display()
            ));
        } else if found.tip.is_some_and(|tip| !repo.is_coroners(&self.base, &tip)) {
            return Err(format!("someone committed to {branch}; rename that branch to keep their work"));
        }
        self.worktree.set(repo, commit)
    }
}

impl Change {
    pub fn restore(&self, repo: &Repo) -> Result<(), String> {
        match &self.commit {
            Some(commit) if repo.identify(commit).is_err() => {
                repo.unpack(&hex::decode(&self.pack).map_err(|error| error.to_string())?)
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn perform(
    door: Option<&Door>,
    workspace: &Workspace,
    assignment: &Assignment,
) -> Result<Done, Fault> {
    if assignment.task == Task::Preflight {
        let ground = preflight::survey(workspace, assignment)?;
        return done(
            ground.obstacle.clone().unwrap_or(format!("starting from {}", crate::say::short(&ground.base))),
            &ground,
        );
    }
    let ground: Ground = assignment.input(Task::Preflight)?;
    // After a worker's death, the rest may run on another machine.
    let repo = workspace.holding(&ground.base, &assignment.request, &assignment.cancel)?.1.path.clone();
    let mut ground = Ground { repo, ..ground };
    let repo = ground.open()?;
    let change: Option<Change> = if assignment.request.work == Work::Review {
        let base = repo.identify(assignment.request.base.as_deref().unwrap_or("HEAD~"))?.0;
        Some(Change { commit: Some(std::mem::replace(&mut ground.base, base)), ..Change::default() })
    } else {
        assignment.optional(Task::Correct)?.or(assignment.optional(Task::Implement)?)
    };
    change.iter().try_for_each(|change| change.restore(&repo))?;
    match (assignment.task, change) {
        (Task::Worktree, _) if ground.obstacle.is_some() => done("not needed".into(), &()),
        (Task::Worktree, _) => {
            ground.move_to(&repo, &ground.base)?;
            done(format!("made the branch {}", ground.worktree.branch), &())
        }
        (Task::Implement | Task::Correct, earlier) => {
            let bench = implement::Bench { door, workspace, assignment, ground: &ground };
            let mut change = match earlier {
                Some(earlier) => bench.correct(earlier, &assignment.input(Task::Inspect)?)?,
                None => bench.implement()?,
            };
            if let Some(commit) = &change.commit {
                ground.move_to(&repo, commit)?;
                change.pack = hex::encode(repo.pack(&ground.base, commit)?);
            }
            done(
                change.commit.as_ref().map_or("nothing was committed".into(), |commit| {
                    format!("committed {}", crate::say::short(commit))
                }),
                &change,
            )
        }
        (Task::Validate, change) => {
            let validated = validate::run(&repo, &ground, &change.unwrap_or_default(), assignment)?;
            done(validated.note(), &validated)
        }
        (_, change) => {
            let inspected =
                inspect::review(door, workspace, assignment, &ground, change.unwrap_or_default())?;
            done(inspected.draft.outcome.name().replace('_', " "), &inspected)
        }
    }
}
