//! Which files a commit changed, and how.

use git2::{Delta, DiffOptions, ObjectType, Oid, Patch, Tree};

use super::Repo;
use crate::{
    bytes::text,
    code::{Edit, FileKind, Hunk, Line},
};

/// A commit with more changed files than this is a merge of a vendor's code or a sweep, and is read only in part.
const MOST_FILES: usize = 400;

const CONTEXT: usize = 2;
/// Lines kept around the changes, so that a hunk can still slide to its natural place.
const MARGIN: usize = 40;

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
        let (before, after, mut options) = (commit.parent(0)?.tree()?, commit.tree()?, DiffOptions::new());
        options.skip_binary_check(true).ignore_submodules(true).disable_pathspec_match(true);
        self.narrow(&mut options, b"", &before, &after)?;
        let mut diff = self.git.diff_tree_to_tree(Some(&before), Some(&after), Some(&mut options))?;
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

    /// Limits a diff to the paths that differ. Left alone, libgit2 walks every folder, even those that are the same.
    fn narrow(
        &self,
        options: &mut DiffOptions,
        folder: &[u8],
        before: &Tree,
        after: &Tree,
    ) -> Result<(), git2::Error> {
        for new in after {
            let old = before.get_name_bytes(new.name_bytes());
            let path = || [folder, new.name_bytes()].concat();
            match old {
                Some(old) if old.id() == new.id() => {}
                Some(old) if [old.kind(), new.kind()] == [Some(ObjectType::Tree); 2] => {
                    let (old, new) = (self.git.find_tree(old.id())?, self.git.find_tree(new.id())?);
                    self.narrow(options, &[&path(), &b"/"[..]].concat(), &old, &new)?;
                }
                _ => _ = options.pathspec(path())?,
            }
        }
        for gone in before.iter().filter(|old| after.get_name_bytes(old.name_bytes()).is_none()) {
            options.pathspec([folder, gone.name_bytes()].concat())?;
        }
        Ok(())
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
        options.context_lines(CONTEXT as u32).ignore_whitespace_eol(true);
        let (skipped, [before, after]) = differing(old.as_bytes(), new.as_bytes());
        let patch = Patch::from_buffers(before, None, after, None, Some(&mut options))?;
        let mut hunks = Vec::new();
        for index in 0..patch.num_hunks() {
            let (header, length) = patch.hunk(index)?;
            let mut hunk = Hunk { start: header.new_start() + skipped as u32, lines: Vec::new() };
            for line in (0..length).map(|line| patch.line_in_hunk(index, line)) {
                let line = line?;
                let number = line.new_lineno().or(line.old_lineno()).unwrap_or(1) as usize - 1 + skipped;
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

/// Both texts without most of the lines that they begin and end with alike, and how many were cut from the start.
fn differing<'a>(old: &'a [u8], new: &'a [u8]) -> (usize, [&'a [u8]; 2]) {
    let head = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let tail =
        old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(old, new)| old == new).count();
    let start = memchr::memrchr_iter(b'\n', &old[..head]).nth(MARGIN).map_or(0, |end| end + 1);
    let cut =
        memchr::memchr_iter(b'\n', &old[old.len() - tail..]).nth(MARGIN).map_or(0, |end| tail - end - 1);
    (memchr::memchr_iter(b'\n', &old[..start]).count(), [old, new].map(|text| &text[start..text.len() - cut]))
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn only_whole_shared_lines_are_cut(head in "(a?\n){0,90}", tail in "(a?\n){0,90}", old in "[ab\n]{0,9}", new in "[ab\n]{0,9}") {
            let [old, new] = [old, new].map(|middle| format!("{head}{middle}{tail}"));
            let (skipped, kept) = differing(old.as_bytes(), new.as_bytes());
            let start: usize = old.split_inclusive('\n').take(skipped).map(str::len).sum();
            let end = &old.as_bytes()[start + kept[0].len()..];
            assert_eq!([&old.as_bytes()[..start], kept[1], end].concat(), new.as_bytes());
            assert!(end.is_empty() || kept.iter().all(|text| text.ends_with(b"\n")));
        }
    }
}
