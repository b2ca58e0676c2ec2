//! Log, diff, blame and files on request. All of it comes from git's objects, so no path can lead out of the repository.

use git2::{BlameOptions, Commit, DiffFormat, ObjectType, TreeWalkMode, TreeWalkResult};

use super::Repo;
use crate::{
    bytes::text,
    redact::{excerpt, redact},
    time::{SECOND, timestamp},
};

const MOST_COMMITS: usize = 60;
const MOST_MATCHES: usize = 40;
const MOST_LINES: usize = 200;
const LONGEST_PATCH: usize = 1 << 20;

pub(super) fn failed(error: git2::Error) -> String {
    excerpt(error.message(), 300)
}

impl Repo {
    pub(super) fn commit(&self, name: &str) -> Result<Commit<'_>, String> {
        let named = || self.git.revparse_single(name).and_then(|found| found.peel_to_commit()).ok();
        let head = || self.git.find_commit(self.head().filter(|_| name == "HEAD")?).ok();
        named().or_else(head).ok_or_else(|| format!("the repository has no commit {}", excerpt(name, 60)))
    }

    /// The full hash and the subject.
    pub fn identify(&self, name: &str) -> Result<(String, String), String> {
        let commit = self.commit(name)?;
        Ok((commit.id().to_string(), excerpt(&text(commit.summary_bytes().unwrap_or_default()), 100)))
    }

    /// A line a commit, newest first. Reports are blameless, so it names no author.
    pub fn log(&self, from: Option<&str>, to: &str) -> Result<String, String> {
        let mut walk = self.git.revwalk().map_err(failed)?;
        walk.push(self.commit(to)?.id()).map_err(failed)?;
        from.map(|from| walk.hide(self.commit(from)?.id()).map_err(failed)).transpose()?;
        let line = |id: git2::Oid| {
            let (hash, subject) = self.identify(&id.to_string())?;
            let files = self.touched(id).map_err(failed)?.map(|touched| touched.files).unwrap_or_default();
            let paths: Vec<&str> = files.iter().take(4).map(|file| &*file.path).collect();
            let day = timestamp(self.time_of(id) / SECOND * SECOND).strftime("%Y-%m-%d");
            Ok(format!("{} {day} {subject} [{}]\n", &hash[..7], redact(&paths.join(", "))))
        };
        walk.flatten().take(MOST_COMMITS).map(line).collect()
    }

    /// What `to` changed since `from`, or else since its parent, redacted.
    pub fn patch(&self, from: Option<&str>, to: &str, path: Option<&str>) -> Result<String, String> {
        let new = self.commit(to)?;
        let old = from.map(|from| self.commit(from)).transpose()?.or(new.parent(0).ok());
        let (old, new) =
            (old.map(|old| old.tree()).transpose().map_err(failed)?, new.tree().map_err(failed)?);
        let mut options = git2::DiffOptions::new();
        path.into_iter().for_each(|path| _ = options.pathspec(path.replace('\0', "")));
        let diff =
            self.git.diff_tree_to_tree(old.as_ref(), Some(&new), Some(&mut options)).map_err(failed)?;
        let mut patch = Vec::new();
        // Stopping early is reported as an error.
        let _ = diff.print(DiffFormat::Patch, |delta, _, line| {
            match line.origin() {
                'F' => {
                    patch.extend([b"=== ", delta.new_file().path_bytes().unwrap_or_default(), b"\n"].concat())
                }
                sign @ ('+' | '-' | ' ') => {
                    patch.extend([&[sign as u8], line.content().trim_ascii_end(), b"\n"].concat())
                }
                'H' => patch.extend(line.content()),
                _ => {}
            }
            patch.len() < LONGEST_PATCH
        });
        Ok(redact(&text(&patch)))
    }

    fn blob(&self, revision: &str, path: &str) -> Result<git2::Oid, String> {
        let tree = self.commit(revision)?.tree().map_err(failed)?;
        let entry = tree
            .get_path(path.trim_start_matches("./").as_ref())
            .ok()
            .filter(|entry| entry.kind() == Some(ObjectType::Blob));
        Ok(entry.ok_or_else(|| format!("the repository has no file {}", excerpt(path, 200)))?.id())
    }

    /// A file's whole text, not redacted.
    pub fn source(&self, revision: &str, path: &str) -> Result<String, String> {
        self.text_of(self.blob(revision, path)?).map_err(failed)
    }

    /// The same, only where writing it back would change no byte.
    pub fn exact_source(&self, revision: &str, path: &str) -> Result<String, String> {
        let blob = self.git.find_blob(self.blob(revision, path)?).map_err(failed)?;
        String::from_utf8(blob.content().into())
            .map_err(|_| format!("{} is not UTF-8 text", excerpt(path, 200)))
    }

    /// Numbered lines from `first`, each with the commit that last wrote it if `blamed`.
    pub fn lines(&self, revision: &str, path: &str, first: usize, blamed: bool) -> Result<String, String> {
        let (source, first) = (self.source(revision, path)?, first.max(1));
        let shown: Vec<&str> =
            source.lines().skip(first - 1).take(if blamed { 20 } else { MOST_LINES }).collect();
        let mut options = BlameOptions::new();
        // Unbounded, libgit2's blame can take minutes.
        let newest = self.commit(revision)?.id();
        options.newest_commit(newest).min_line(first).max_line(first + shown.len().max(1) - 1);
        self.ancestor(newest, 500)
            .filter(|oldest| self.ancestor(*oldest, 1).is_some())
            .map(|oldest| options.oldest_commit(oldest));
        let blame = blamed
            .then(|| self.git.blame_file(path.as_ref(), Some(&mut options)))
            .transpose()
            .map_err(failed)?;
        let line = |(number, text): (usize, &str)| {
            let hunk = blame.as_ref().and_then(|blame| blame.get_line(number));
            let by = hunk.map(|hunk| {
                if hunk.is_boundary() { "(older) ".into() } else { format!("{:.7} ", hunk.final_commit_id()) }
            });
            format!("{}{number}: {text}\n", by.unwrap_or_default())
        };
        Ok(redact(&(first..).zip(shown).map(line).collect::<String>()))
    }

    /// Lines that hold the text, in any case, as `path:line: text`. With no text, the files' paths.
    pub fn grep(&self, revision: &str, wanted: &str) -> Result<String, String> {
        let (wanted, mut found) = (wanted.to_lowercase(), Vec::new());
        let most = if wanted.is_empty() { MOST_LINES } else { MOST_MATCHES };
        let _ =
            self.commit(revision)?.tree().map_err(failed)?.walk(TreeWalkMode::PreOrder, |folder, entry| {
                let path = format!("{folder}{}", text(entry.name_bytes()));
                match entry.kind() {
                    Some(ObjectType::Blob) if wanted.is_empty() => found.push(path),
                    Some(ObjectType::Blob) => {
                        // Redacted first, or a search could spell out a secret letter by letter.
                        let source = self
                            .text_of(entry.id())
                            .ok()
                            .filter(|source| source.to_lowercase().contains(&wanted));
                        let source = source.as_deref().map(redact).unwrap_or_default();
                        let matches = (1..)
                            .zip(source.lines())
                            .filter(|(_, line)| line.to_lowercase().contains(&wanted));
                        found.extend(
                            matches.take(5).map(|(number, line)| {
                                format!("{path}:{number}: {}", excerpt(line.trim(), 160))
                            }),
                        );
                    }
                    _ => {}
                }
                if found.len() < most { TreeWalkResult::Ok } else { TreeWalkResult::Abort }
            });
        Ok(redact(&found.join("\n")))
    }
}
