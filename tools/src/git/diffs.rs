//! Which files a commit changed, and how.

use git2::{Delta, DiffOptions, Oid, Patch};

use super::Repo;
use crate::{
    bytes::text,
    code::{Edit, FileKind, Hunk, Line},
};

/// A commit with more changed files than this is a merge of a vendor's code or a sweep, and is read only in part.
const MOST_FILES: usize = 400;

pub(crate) struct Touched {
    pub id: Oid,
    pub subject: String,
    pub files: Vec<Changed>,
}

pub(crate) struct Changed {
    pub path: String,
    pub old_path: String,
    pub kind: FileKind,
    old: Oid,
    new: Oid,
}

impl Changed {
    pub fn is_new(&self) -> bool {
        self.old.is_zero()
    }
}

impl Repo {
    /// Nothing for a merge, whose changes belong to the commits that it brings in, or for a commit with no parent here.
    pub(crate) fn touched(&self, id: Oid) -> Result<Option<Touched>, git2::Error> {
        let commit = self.git.find_commit(id)?;
        if commit.parent_count() != 1 {
            return Ok(None);
        }
        let mut options = DiffOptions::new();
        options.skip_binary_check(true).ignore_submodules(true);
        let mut diff = self.git.diff_tree_to_tree(
            Some(&commit.parent(0)?.tree()?),
            Some(&commit.tree()?),
            Some(&mut options),
        )?;
        let has = |status: Delta| diff.deltas().any(|delta| delta.status() == status);
        if has(Delta::Added) && has(Delta::Deleted) {
            diff.find_similar(Some(git2::DiffFindOptions::new().renames(true).rename_limit(100)))?;
        }
        let files = diff
            .deltas()
            .filter(|delta| {
                ![delta.old_file().mode(), delta.new_file().mode()].contains(&git2::FileMode::Commit)
            })
            .map(|delta| {
                let [old_path, path] = [delta.old_file(), delta.new_file()]
                    .map(|file| text(file.path_bytes().unwrap_or_default()));
                Changed {
                    kind: FileKind::of(&path),
                    path,
                    old_path,
                    old: delta.old_file().id(),
                    new: delta.new_file().id(),
                }
            });
        Ok(Some(Touched {
            id,
            subject: text(commit.summary_bytes().unwrap_or_default()),
            files: files.collect(),
        }))
    }

    /// The edits to files that run in production, those that `first` picks ahead of the rest.
    pub(crate) fn edits(
        &self,
        commit: &Touched,
        first: impl Fn(&Changed) -> bool,
    ) -> Result<Vec<Edit>, git2::Error> {
        let mut files: Vec<&Changed> =
            commit.files.iter().filter(|file| file.kind != FileKind::Inert || first(file)).collect();
        files.sort_by_key(|file| !first(file));
        let mut edits =
            files.into_iter().take(MOST_FILES).map(|file| self.edit(file)).collect::<Result<Vec<_>, _>>()?;
        Edit::mark_moves(&mut edits);
        Ok(edits)
    }

    fn edit(&self, file: &Changed) -> Result<Edit, git2::Error> {
        let (old, new) = (self.text_of(file.old)?, self.text_of(file.new)?);
        let mut options = DiffOptions::new();
        options.context_lines(2).ignore_whitespace_eol(true);
        let patch = Patch::from_buffers(old.as_bytes(), None, new.as_bytes(), None, Some(&mut options))?;
        let mut hunks = Vec::new();
        for index in 0..patch.num_hunks() {
            let (header, length) = patch.hunk(index)?;
            let mut hunk = Hunk { start: header.new_start(), lines: Vec::new() };
            for line in (0..length).map(|line| patch.line_in_hunk(index, line)) {
                let line = line?;
                let number = line.new_lineno().or(line.old_lineno()).unwrap_or(1) as usize - 1;
                let content = &line.content()[..line.content().len().min(1000)];
                hunk.lines.push(Line {
                    sign: line.origin(),
                    number,
                    text: text(content).trim_end().to_owned(),
                    matters: false,
                    slight: false,
                    moved: false,
                });
            }
            hunk.lines.retain(|line| matches!(line.sign, '+' | '-' | ' '));
            hunks.push(hunk);
        }
        drop(patch);
        Ok(Edit::new(file.path.clone(), file.kind, old, new, hunks))
    }
}
