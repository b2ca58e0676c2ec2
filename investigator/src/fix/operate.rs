//! What a person does with a prepared fix: apply it, compare its record with git and the disk, and clean up.

use coroner_tools::git::Repo;
use serde::{Deserialize, Serialize};

use super::{Change, Ground};
use crate::{
    agents::planner::Task,
    report::Outcome,
    run::{Journal, Run},
    say::short,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Recorded before the checkout is touched.
    ApplyBegun,
    Applied,
    Repaired,
    CleanedUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Agreement {
    Consistent,
    Recoverable,
    Diverged,
    Missing,
}

/// The one thing that would bring the record and the world together again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Repair {
    Resume,
    FinishApply,
    RestoreWorktree,
}

/// A fix, as its events tell it.
pub struct Record {
    pub ground: Ground,
    pub change: Change,
    pub outcome: Option<Outcome>,
    pub operations: Vec<Operation>,
}

impl Record {
    pub fn of<J: Journal>(run: &Run<J>) -> Option<Self> {
        let (state, plan) = (run.state(), run.state().plans.last()?);
        let change =
            [Task::Correct, Task::Implement].into_iter().find_map(|task| run.result(plan.step(task)));
        let outcome = state.outcome.filter(|_| state.status == crate::run::Status::Completed);
        Some(Self {
            ground: run.result(plan.step(Task::Preflight))?,
            change: change.unwrap_or_default(),
            outcome,
            operations: state.operations.clone(),
        })
    }

    pub fn has(&self, operation: Operation) -> bool {
        self.operations.contains(&operation)
    }

    /// The commit, if the fix may be applied or proposed.
    pub fn approved(&self) -> Result<&str, String> {
        match (self.outcome, &self.change.commit) {
            (Some(Outcome::Satisfied), Some(commit)) => Ok(commit),
            (Some(outcome), _) => Err(format!(
                "the fix is {}, and only a satisfied one can be used",
                outcome.name().replace('_', " ")
            )),
            (None, _) => Err("the fix is not finished; `coroner runs resume` takes it up".into()),
        }
    }

    /// Whether the checkout still has to be moved. An error says why it cannot be.
    pub fn check_apply(&self, repo: &Repo) -> Result<bool, String> {
        let commit = self.approved()?;
        self.change.restore(repo)?;
        if repo.is_within(commit, "HEAD") {
            return Ok(false);
        } else if repo.branch() != self.ground.target {
            return Err(format!(
                "the checkout is no longer on {}; check that out first",
                self.ground.target.as_deref().unwrap_or("its detached commit")
            ));
        }
        repo.check_fast_forward(&self.ground.base, commit, self.has(Operation::ApplyBegun)).map(|()| true)
    }

    pub fn reconcile(&self) -> (Agreement, String, Option<Repair>) {
        let repo = match self.ground.open().and_then(|repo| repo.identify(&self.ground.base).map(|_| repo)) {
            Ok(repo) => repo,
            Err(problem) => return (Agreement::Missing, problem, None),
        };
        let (found, branch) = (self.ground.worktree.find(&repo), &self.ground.worktree.branch);
        let is_foreign = found.tip.as_ref().is_some_and(|tip| !repo.is_coroners(&self.ground.base, tip));
        let recoverable = |problem: &str, repair| (Agreement::Recoverable, problem.into(), Some(repair));
        match &self.change.commit {
            _ if !found.changed.is_empty() => {
                (Agreement::Diverged, format!("someone changed {} in the worktree", found.changed[0]), None)
            }
            _ if is_foreign => (Agreement::Diverged, format!("someone committed to {branch}"), None),
            _ if self.outcome.is_none() => recoverable("the fix was interrupted", Repair::Resume),
            Some(_) if self.has(Operation::ApplyBegun) && !self.has(Operation::Applied) => {
                match self.check_apply(&repo) {
                    Ok(_) => recoverable("applying it was interrupted", Repair::FinishApply),
                    Err(problem) => {
                        (Agreement::Diverged, format!("applying it was interrupted, and {problem}"), None)
                    }
                }
            }
            Some(commit)
                if !self.has(Operation::CleanedUp)
                    && (found.tip.as_ref() != Some(commit) || !found.exists) =>
            {
                recoverable(
                    &format!("its branch or worktree is not at {}", short(commit)),
                    Repair::RestoreWorktree,
                )
            }
            _ => (Agreement::Consistent, "the record agrees with git and the disk".into(), None),
        }
    }

    pub fn restore_worktree(&self) -> Result<(), String> {
        let repo = self.ground.open()?;
        self.change.restore(&repo)?;
        self.ground.move_to(&repo, self.change.commit.as_ref().unwrap_or(&self.ground.base))
    }

    /// Removes the worktree, and the branch if nothing would be lost with it. Says whether the branch went too.
    pub fn clean_up(&self) -> Result<bool, String> {
        let (repo, worktree) = (self.ground.open()?, &self.ground.worktree);
        let found = worktree.find(&repo);
        if let Some(path) = found.changed.first() {
            return Err(format!(
                "{path} was changed in {}; commit it or undo it first",
                worktree.folder.display()
            ));
        }
        worktree.remove(&repo)?;
        let is_merged = found.tip.is_none_or(|tip| repo.is_within(&tip, "HEAD"))
            && repo.branch().as_ref() != Some(&worktree.branch);
        is_merged.then(|| worktree.delete_branch(&repo)).transpose().map(|deleted| deleted.is_some())
    }
}
