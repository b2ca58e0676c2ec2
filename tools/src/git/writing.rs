//! Makes a fix's commits in git's object store. No file is written for them, and no hook or filter runs.

use std::{collections::BTreeMap, path::Path};

use git2::{FileMode, Oid, Signature, build::TreeUpdateBuilder};

use super::{Repo, browse::failed};
use crate::{bytes::text, code::FileKind, redact::excerpt};

const AUTHOR: &str = "coroner@localhost";

/// New contents by path. None deletes the file.
pub type Files = BTreeMap<String, Option<String>>;

pub enum Revert {
    Done(String),
    /// Later commits already took it back.
    Empty,
    /// Each file, with the hunks that conflict.
    Conflicts(Vec<(String, String)>),
}

impl Repo {
    /// The paths that `to` changed since `from`, or else since its parent, each with its kind.
    pub fn changed(&self, from: Option<&str>, to: &str) -> Result<Vec<(String, FileKind)>, String> {
        let new = self.commit(to)?;
        let old = from
            .map(|from| self.commit(from))
            .transpose()?
            .or(new.parent(0).ok())
            .and_then(|old| old.tree().ok());
        let diff = self
            .git
            .diff_tree_to_tree(old.as_ref(), Some(&new.tree().map_err(failed)?), None)
            .map_err(failed)?;
        let paths = diff.deltas().map(|delta| text(delta.new_file().path_bytes().unwrap_or_default()));
        Ok(paths.map(|path| (path.clone(), FileKind::of(&path))).collect())
    }

    /// Whether the commit is `of`, or in its history.
    pub fn is_within(&self, commit: &str, of: &str) -> bool {
        let ids =
            self.commit(commit).ok().zip(self.commit(of).ok()).map(|(commit, of)| (commit.id(), of.id()));
        ids.is_some_and(|(commit, of)| commit == of || self.descends(of, commit))
    }

    /// Whether Coroner made every commit that `tip` has and `base` lacks.
    pub fn is_coroners(&self, base: &str, tip: &str) -> bool {
        let between = || self.between(self.commit(base).ok()?.id(), self.commit(tip).ok()?.id()).ok();
        let is_own = |id: &Oid| {
            self.git
                .find_commit(*id)
                .is_ok_and(|commit| commit.committer().email_bytes() == AUTHOR.as_bytes())
        };
        between().is_some_and(|commits| commits.iter().all(is_own))
    }

    pub fn revert(&self, culprit: &str, onto: &str, message: &str) -> Result<Revert, String> {
        let (culprit, base) = (self.commit(culprit)?, self.commit(onto)?);
        let mainline = u32::from(culprit.parent_count() > 1);
        let mut index = self.git.revert_commit(&culprit, &base, mainline, None).map_err(failed)?;
        if index.has_conflicts() {
            let describe = |conflict: git2::IndexConflict| {
                let path = [&conflict.our, &conflict.their, &conflict.ancestor]
                    .into_iter()
                    .flatten()
                    .next()
                    .map(|side| text(&side.path));
                let merged = match &conflict {
                    git2::IndexConflict { ancestor: Some(ancestor), our: Some(our), their: Some(their) } => {
                        self.git.merge_file_from_index(ancestor, our, their, None).ok()
                    }
                    _ => None,
                };
                let hunks = merged.map_or("The file was added or deleted since.".into(), |merged| {
                    let merged = text(merged.content());
                    let hunks = merged.split("<<<<<<<").skip(1).map(|rest| {
                        format!("<<<<<<<{}>>>>>>>\n", rest.split(">>>>>>>").next().unwrap_or(rest))
                    });
                    excerpt(&hunks.collect::<String>(), 2400)
                });
                (path.unwrap_or_default(), hunks)
            };
            return Ok(Revert::Conflicts(
                index.conflicts().map_err(failed)?.flatten().take(10).map(describe).collect(),
            ));
        }
        match index.write_tree_to(&self.git).map_err(failed)? {
            tree if tree == base.tree_id() => Ok(Revert::Empty),
            tree => self.record(tree, &base, message).map(Revert::Done),
        }
    }

    /// Refuses a path that is not plainly a file inside the tree: absolute, with `..` or `.git`, or through a link.
    pub fn check_path(&self, revision: &str, path: &str) -> Result<FileMode, String> {
        let refuse = |why: &str| Err(format!("{} may not be written: {why}", excerpt(path, 200)));
        // File systems that fold case, or drop trailing dots and unseen letters, have other spellings of `.git`.
        let is_git = |part: &str| {
            ["git", "git~1"].contains(
                &&*part
                    .replace(|letter: char| !letter.is_ascii_graphic(), "")
                    .trim_matches('.')
                    .to_lowercase(),
            ) && part != "git"
        };
        if path.contains(char::is_control)
            || path.contains('\\')
            || path.split('/').any(|part| ["", ".", ".."].contains(&part) || is_git(part))
        {
            return refuse("give a path inside the repository, without `..` or `.git`");
        }
        let tree = self.commit(revision)?.tree().map_err(failed)?;
        let mode = |path: &Path| tree.get_path(path).ok().map(|entry| entry.filemode());
        if Path::new(path).ancestors().skip(1).filter_map(mode).any(|mode| mode != i32::from(FileMode::Tree))
        {
            return refuse("it lies behind a link, a file or a submodule");
        }
        match mode(path.as_ref()) {
            Some(0o100_755) => Ok(FileMode::BlobExecutable),
            Some(0o100_644) | None => Ok(FileMode::Blob),
            Some(_) => refuse("it is a link, a folder or a submodule"),
        }
    }

    /// The new commit, or nothing if the files are as they were.
    pub fn commit_files(&self, parent: &str, files: &Files, message: &str) -> Result<Option<String>, String> {
        let (base, mut update) = (self.commit(parent)?, TreeUpdateBuilder::new());
        for (path, content) in files {
            let mode = self.check_path(parent, path)?;
            match content {
                Some(content) => {
                    _ = update.upsert(path, self.git.blob(content.as_bytes()).map_err(failed)?, mode)
                }
                None if self.source(parent, path).is_ok() => _ = update.remove(path),
                None => {}
            }
        }
        let tree = update.create_updated(&self.git, &base.tree().map_err(failed)?).map_err(failed)?;
        (tree != base.tree_id()).then(|| self.record(tree, &base, message)).transpose()
    }

    fn record(&self, tree: Oid, parent: &git2::Commit, message: &str) -> Result<String, String> {
        let author = Signature::now("Coroner", AUTHOR).map_err(failed)?;
        let tree = self.git.find_tree(tree).map_err(failed)?;
        Ok(self.git.commit(None, &author, &author, message, &tree, &[parent]).map_err(failed)?.to_string())
    }

    /// The objects that lead from `base` to `commit`, so that another machine's clone can have the same commit.
    pub fn pack(&self, base: &str, commit: &str) -> Result<Vec<u8>, String> {
        let packed = || {
            let (mut walk, mut builder, mut pack) =
                (self.git.revwalk()?, self.git.packbuilder()?, git2::Buf::new());
            walk.push_range(&format!("{base}..{commit}"))?;
            builder.insert_walk(&mut walk)?;
            builder.write_buf(&mut pack).map(|()| pack.to_vec())
        };
        packed().map_err(failed)
    }

    pub fn unpack(&self, pack: &[u8]) -> Result<(), String> {
        let objects = self.git.odb().map_err(failed)?;
        let mut writer = objects.packwriter().map_err(failed)?;
        std::io::Write::write_all(&mut writer, pack).map_err(|error| error.to_string())?;
        writer.commit().map(drop).map_err(failed)
    }
}
