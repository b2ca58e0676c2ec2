//! The source at the deployed revision: its files, its functions, and which calls which, by name.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use foldhash::{HashMap, HashSet};
use git2::{ObjectType, Oid, TreeWalkMode, TreeWalkResult};

use super::{
    edit::{FileKind, is_comment},
    outline::Outline,
    words,
};
use crate::{git::Repo, parse::squash};

/// Calls are followed this many levels below a handler.
const DEEPEST: usize = 6;
/// A name with more definitions than this says nothing without a qualifier.
const AMBIGUOUS: usize = 3;
const IO_MARKS: [&str; 51] = [
    "select ", "insert into", "delete from", ".query(", ".queryrow", ".querycontext", ".queryfor",
    ".execute(", ".exec(", ".execcontext", " fetch(", "conn.fetch", "pool.fetch", ".fetchone", ".objects.",
    "repository.", "repo.", "dao.", ".findone", ".findby", ".findall", ".find_by", ".findunique",
    ".findmany", ".findfirst", ".where(", "jdbc", "resttemplate", "webclient", "axios", "requests.get",
    "requests.post", "httpx.", "http.get", "http.post", "client.", "session.get", "session.request",
    "session.post", "net::http", "faraday", "db.", "knex(", "->query(", "->execute(", "file_get_contents(",
    "curl_exec(", "urlopen(", "prisma.", "redis.", "_set.",
];

/// A file's place in the index, and a function's in that file.
pub type FunctionId = (usize, usize);

pub struct Source {
    pub path: String,
    pub lines: Vec<String>,
    pub outline: Outline,
    /// The file's name, as a qualifier would spell it.
    stem: String,
    callees: Vec<OnceLock<Vec<FunctionId>>>,
}

#[derive(Default)]
pub struct Index {
    /// Every file of the revision.
    pub blobs: HashMap<String, Oid>,
    /// The files that were read.
    pub sources: Vec<Source>,
    by_path: HashMap<String, usize>,
    by_name: HashMap<String, Vec<FunctionId>>,
}

/// Whether a line of code itself talks to a database or another service.
pub fn shows_io(line: &str) -> bool {
    let model_lookup = || {
        line.match_indices(".find(").any(|(at, _)| {
            line[..at]
                .rsplit(|c| !words::is_identifier_char(c))
                .next()
                .is_some_and(|name| name.starts_with(char::is_uppercase))
        })
    };
    static MARKS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        AhoCorasick::builder().ascii_case_insensitive(true).build(IO_MARKS).expect("a few short phrases")
    });
    !is_comment(line) && (MARKS.is_match(line) || model_lookup())
}

impl Index {
    pub fn list(repo: &Repo, revision: Oid) -> Result<Self, git2::Error> {
        let mut index = Self::default();
        repo.git.find_commit(revision)?.tree()?.walk(TreeWalkMode::PreOrder, |folder, entry| {
            if entry.kind() == Some(ObjectType::Blob) {
                index
                    .blobs
                    .insert(format!("{folder}{}", String::from_utf8_lossy(entry.name_bytes())), entry.id());
            }
            if entry.name_bytes() == b"node_modules" { TreeWalkResult::Skip } else { TreeWalkResult::Ok }
        })?;
        Ok(index)
    }

    /// The file's text, or nothing if the revision lacks it.
    pub fn text(&self, repo: &Repo, path: &str) -> Option<String> {
        repo.text_of(*self.blobs.get(path)?).ok()
    }

    pub fn code_paths(&self) -> impl Iterator<Item = &String> {
        self.blobs.keys().filter(|path| FileKind::of(path) == FileKind::Code && !path.contains("vendor/"))
    }

    /// Reads a file, and returns its place.
    pub fn load(&mut self, repo: &Repo, path: &str) -> Option<usize> {
        if let Some(known) = self.by_path.get(path) {
            return Some(*known);
        }
        let (text, file) = (self.text(repo, path)?, self.sources.len());
        let outline = Outline::of(&text);
        for (place, function) in outline.functions.iter().enumerate() {
            self.by_name.entry(function.name.clone()).or_default().push((file, place));
        }
        let stem = squash(&std::path::Path::new(path).file_stem().unwrap_or_default().to_string_lossy());
        let callees = outline.functions.iter().map(|_| OnceLock::new()).collect();
        self.sources.push(Source {
            path: path.into(),
            lines: text.lines().map(String::from).collect(),
            outline,
            stem,
            callees,
        });
        self.by_path.insert(path.into(), file);
        Some(file)
    }

    pub fn file(&self, path: &str) -> Option<usize> {
        self.by_path.get(path).copied()
    }

    pub fn find(&self, path: &str, name: &str) -> Option<FunctionId> {
        let file = self.file(path)?;
        self.by_name.get(name)?.iter().copied().find(|id| id.0 == file)
    }

    pub fn functions(&self) -> impl Iterator<Item = FunctionId> {
        self.sources
            .iter()
            .enumerate()
            .flat_map(|(file, source)| (0..source.outline.functions.len()).map(move |place| (file, place)))
    }

    pub fn name(&self, (file, place): FunctionId) -> &str {
        &self.sources[file].outline.functions[place].name
    }

    pub fn body(&self, (file, place): FunctionId) -> &[String] {
        &self.sources[file].lines[self.sources[file].outline.functions[place].lines.clone()]
    }

    /// The functions that a line in `file` refers to.
    pub fn referred(&self, line: &str, file: Option<usize>) -> Vec<FunctionId> {
        let mut found = Vec::new();
        for (at, name) in words::identifiers(line).filter(|_| !is_comment(line)) {
            let Some(candidates) = self.by_name.get(name) else { continue };
            let qualified = line[..at]
                .strip_suffix('.')
                .or_else(|| line[..at].strip_suffix("::"))
                .or_else(|| line[..at].strip_suffix("->"));
            let qualifier =
                qualified.map(|before| before.split(".new").next().unwrap_or(before).trim_end_matches("()"));
            let qualifier = qualifier
                .and_then(|before| words::identifiers(before).last())
                .map(|(_, word)| squash(word))
                .filter(|word| !["self", "this"].contains(&&**word));
            let is_call = line[at + name.len()..].starts_with('(');
            let in_file = |id: &FunctionId| Some(id.0) == file;
            let fits = |id: &FunctionId| {
                let Source { stem, path, .. } = &self.sources[id.0];
                let named = |word: &str| {
                    word.len() > 1
                        && (stem.contains(words::singular(word))
                            || word.contains(&**stem)
                            || path.contains(&format!("{word}/")))
                };
                qualifier
                    .as_deref()
                    .map_or(in_file(id), |word| named(word) && !(in_file(id) && candidates.len() > 1))
            };
            let fitting: Vec<FunctionId> = candidates.iter().copied().filter(fits).collect();
            let distinctive =
                !words::is_common(&name.to_lowercase()) && (is_call || words::split(name).len() > 1);
            if !fitting.is_empty()
                && (is_call
                    || distinctive
                    || qualified.is_some()
                    || self.sources[fitting[0].0].path.ends_with(".rb"))
            {
                found.extend(fitting.into_iter().take(AMBIGUOUS + 1));
            } else if distinctive && candidates.len() <= AMBIGUOUS {
                found.extend(
                    candidates
                        .iter()
                        .filter(|id| qualifier.is_none() || !in_file(id) || candidates.len() == 1),
                );
            }
        }
        found
    }

    pub fn callees(&self, id: FunctionId) -> &[FunctionId] {
        self.sources[id.0].callees[id.1].get_or_init(|| {
            let mut callees: Vec<FunctionId> = self
                .body(id)
                .iter()
                .flat_map(|line| self.referred(line, Some(id.0)))
                .filter(|callee| *callee != id)
                .collect();
            callees.sort_unstable();
            callees.dedup();
            callees
        })
    }

    /// The functions, and all that they call.
    pub fn reach(&self, from: &[FunctionId]) -> HashSet<FunctionId> {
        let (mut reached, mut level): (HashSet<_>, _) = (from.iter().copied().collect(), from.to_vec());
        for _ in 0..DEEPEST {
            level = level
                .iter()
                .flat_map(|id| self.callees(*id))
                .copied()
                .filter(|id| reached.insert(*id))
                .collect();
        }
        reached
    }

    /// Whether the line talks to a database or another service, itself or through what it calls.
    pub fn does_io(&self, line: &str, file: Option<usize>, within: Option<FunctionId>) -> bool {
        let called: Vec<FunctionId> =
            self.referred(line, file).into_iter().filter(|id| Some(*id) != within).collect();
        shows_io(line)
            || self
                .reach(&called)
                .into_iter()
                .take(200)
                .any(|id| self.body(id).iter().any(|line| shows_io(line)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_with_no_extension_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let git = git2::Repository::init(folder.path()).unwrap();
        let blobs = [("bin/serve".into(), git.blob(b"def load():\n    db.query(sql)\n").unwrap())];
        let (mut index, repo) = (
            Index { blobs: blobs.into_iter().collect(), ..Index::default() },
            Repo::reopen(git.path()).unwrap(),
        );
        let file = index.load(&repo, "bin/serve");
        assert!(file.is_some() && index.does_io("load()", file, None));
    }
}
