//! A fix's branch and worktree, and the one step that touches the user's checkout: a fast-forward.

use std::path::{Path, PathBuf};

use git2::{
    BranchType, ObjectType, Oid, Repository, StatusOptions, WorktreeAddOptions, WorktreePruneOptions,
    build::CheckoutBuilder,
};
use serde::{Deserialize, Serialize};

use super::{Repo, browse::failed};
use crate::bytes::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    pub branch: String,
    pub folder: PathBuf,
}

/// What git and the disk say of one.
pub struct Found {
    pub tip: Option<String>,
    pub exists: bool,
    /// Files that someone changed or added there.
    pub changed: Vec<String>,
}

fn changed_files(git: &Repository, untracked: bool) -> Result<Vec<String>, git2::Error> {
    let statuses =
        git.statuses(Some(StatusOptions::new().include_untracked(untracked).exclude_submodules(true)))?;
    Ok(statuses.iter().map(|entry| text(entry.path_bytes())).collect())
}

impl Worktree {
    fn name(&self) -> String {
        self.branch.replace('/', "-")
    }

    pub fn find(&self, repo: &Repo) -> Found {
        let tip =
            repo.git.refname_to_id(&format!("refs/heads/{}", self.branch)).ok().map(|id| id.to_string());
        let changed = Repository::open(&self.folder).and_then(|git| changed_files(&git, true));
        Found { tip, exists: changed.is_ok(), changed: changed.unwrap_or_default() }
    }

    /// Puts the branch and its worktree at a commit. The caller has made sure that neither holds anyone else's work.
    pub fn set(&self, repo: &Repo, commit: &str) -> Result<(), String> {
        // Made aside and then moved into place, so that a crash leaves no half of one to be taken for a person's edits.
        let (commit, aside, name) = (repo.commit(commit)?, self.folder.with_extension("new"), self.name());
        if self.advance(commit.id(), &aside).is_ok() {
            return Ok(());
        }
        self.remove(repo)?;
        let made = || {
            let branch = repo.git.reference(
                &format!("refs/heads/{}", self.branch),
                commit.id(),
                true,
                "coroner fix",
            )?;
            repo.git.worktree(&name, &aside, Some(WorktreeAddOptions::new().reference(Some(&branch))))
        };
        let disk = |error: std::io::Error| format!("{} cannot be written: {error}", self.folder.display());
        self.folder.parent().map(std::fs::create_dir_all).transpose().map_err(disk)?;
        made().map_err(failed)?;
        let link = [self.folder.join(".git").as_os_str().as_encoded_bytes(), b"\n"].concat();
        std::fs::write(self.records(repo).join("gitdir"), link)
            .and_then(|()| std::fs::rename(&aside, &self.folder))
            .map_err(disk)
    }

    /// Writes only the files that differ, where the worktree is there already.
    fn advance(&self, commit: Oid, aside: &Path) -> Result<(), Box<dyn std::error::Error>> {
        let (mut git, branch) = (Repository::open(&self.folder)?, format!("refs/heads/{}", self.branch));
        if git.head()?.name_bytes() != branch.as_bytes() {
            return Err("it is on another branch".into());
        }
        std::fs::rename(&self.folder, aside)?;
        git.set_workdir(aside, false)?;
        git.checkout_tree(
            &git.find_object(commit, None)?,
            Some(CheckoutBuilder::new().force().remove_untracked(true)),
        )?;
        git.reference(&branch, commit, true, "coroner fix")?;
        Ok(std::fs::rename(aside, &self.folder)?)
    }

    fn records(&self, repo: &Repo) -> PathBuf {
        repo.git.commondir().join("worktrees").join(self.name())
    }

    /// Leaves the branch.
    pub fn remove(&self, repo: &Repo) -> Result<(), String> {
        let aside = self.folder.with_extension("new");
        let _ = std::fs::remove_dir_all(&aside);
        let _ = std::fs::rename(&self.folder, &aside);
        if let Ok(known) = repo.git.find_worktree(&self.name()) {
            known.prune(Some(WorktreePruneOptions::new().valid(true))).map_err(failed)?;
        }
        // A crash can leave records that git does not recognise, and the branch's lock.
        let _ = std::fs::remove_file(repo.git.commondir().join(format!("refs/heads/{}.lock", self.branch)));
        let mut left = [aside, self.records(repo)].into_iter().filter(|folder| folder.exists());
        left.try_for_each(|folder| {
            std::fs::remove_dir_all(&folder)
                .map_err(|error| format!("{} cannot be removed: {error}", folder.display()))
        })
    }

    pub fn delete_branch(&self, repo: &Repo) -> Result<(), String> {
        repo.git
            .find_branch(&self.branch, BranchType::Local)
            .map_or(Ok(()), |mut branch| branch.delete().map_err(failed))
    }
}

impl Repo {
    /// The branch that is checked out.
    pub fn branch(&self) -> Option<String> {
        self.git.head().ok().filter(git2::Reference::is_branch).map(|head| text(head.shorthand_bytes()))
    }

    /// Writes a commit's files to an empty folder, and leaves the index alone.
    pub fn export(&self, commit: &str, folder: &Path) -> Result<(), String> {
        let mut options = CheckoutBuilder::new();
        options.target_dir(folder).force().recreate_missing(true).update_index(false);
        // A repository of the objects alone has no index and no working files to be compared with.
        let mut objects = Repository::from_odb(self.git.odb().map_err(failed)?).map_err(failed)?;
        objects.set_workdir(folder, false).map_err(failed)?;
        objects
            .set_index(&mut git2::Index::open(&folder.join(".git/index")).map_err(failed)?)
            .map_err(failed)?;
        let tree = objects.find_object(self.commit(commit)?.tree_id(), None).map_err(failed)?;
        objects.checkout_tree(&tree, Some(&mut options)).map_err(failed)
    }

    /// Says why the checkout cannot go from `base` to `commit`. If `was_begun`, files that are already there are no obstacle.
    pub fn check_fast_forward(&self, base: &str, commit: &str, was_begun: bool) -> Result<(), String> {
        let folder = self.git.workdir().ok_or("the repository has no checkout; use `coroner fix pr`")?;
        let head = self.identify("HEAD")?.0;
        if head != base {
            return Err(format!(
                "the checkout has moved from {:.7} to {head:.7}; prepare the fix again",
                base
            ));
        } else if self.git.state() != git2::RepositoryState::Clean {
            return Err("a merge, rebase or revert is under way in the checkout; finish it first".into());
        }
        let ours: Vec<String> = self.changed(Some(base), commit)?.into_iter().map(|(path, _)| path).collect();
        let blob = |revision: &str, path: &str| {
            Some(self.commit(revision).ok()?.tree().ok()?.get_path(path.as_ref()).ok()?.id())
        };
        let is_ours = |path: &String| {
            let content = std::fs::read(folder.join(path)).unwrap_or_default();
            let found = Oid::hash_object(ObjectType::Blob, &content).ok();
            was_begun
                && ours.contains(path)
                && (content.is_empty() || found == blob(base, path) || found == blob(commit, path))
        };
        // An untracked or ignored file is in the way only where the fix adds one.
        let in_the_way = ours
            .iter()
            .filter(|path| blob(base, path).is_none() && folder.join(path).symlink_metadata().is_ok());
        let mut dirty =
            changed_files(&self.git, false).map_err(failed)?.into_iter().chain(in_the_way.cloned());
        dirty.find(|path| !is_ours(path)).map_or(Ok(()), |path| {
            Err(format!("the checkout has uncommitted changes, in {path}; commit or stash them"))
        })
    }

    /// The files first, and then the branch, so that a crash between the two can be continued from.
    pub fn fast_forward(&self, base: &str, commit: &str) -> Result<(), String> {
        let (target, mut options) = (self.commit(commit)?, CheckoutBuilder::new());
        options.force().disable_pathspec_match(true);
        self.changed(Some(base), commit)?.iter().for_each(|(path, _)| _ = options.path(path));
        self.git.checkout_tree(target.as_object(), Some(&mut options)).map_err(failed)?;
        let name = text(self.git.head().map_err(failed)?.name_bytes());
        self.git
            .reference_matching(
                &name,
                target.id(),
                true,
                self.commit(base)?.id(),
                "coroner fix: fast-forward",
            )
            .map(drop)
            .map_err(failed)
    }
}
