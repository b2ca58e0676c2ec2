//! Opens a repository, and turns the names that logs use into commits.

use std::{cell::OnceCell, path::Path, sync::Once};

use git2::{ErrorCode, Oid, Repository, Sort};

use crate::{
    bytes::text,
    measure::is_hash,
    services,
    time::{Micros, SECOND},
};

/// A deploy that ships more commits than this is judged by its newest.
pub const MOST_COMMITS: usize = 3000;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RepoProblem {
    #[error("{0} does not exist; pass the path of the service's git checkout")]
    Missing(String),
    #[error("{0} is not a git repository; pass the path of the service's git checkout")]
    NotARepository(String),
    #[error("{0} has no commits; pass a clone that holds the deployed history")]
    Empty(String),
    #[error("{0} belongs to another user; run `git config --global --add safe.directory` with its path")]
    Foreign(String),
    #[error("{0} is a shallow clone, so older commits cannot be examined; run `git fetch --unshallow` there")]
    Shallow(String),
    #[error("{0} is a partial clone, so some diffs cannot be read; clone it again without `--filter`")]
    Partial(String),
    #[error("{0} cannot be read ({1}); run `git fsck` there")]
    Broken(String, String),
}

pub struct Repo {
    pub(crate) git: Repository,
    name: String,
    tags: OnceCell<Vec<Tag>>,
}

#[derive(Clone, Debug)]
pub(super) struct Tag {
    pub name: String,
    pub commit: Oid,
    /// When it was made or, for a tag with no date of its own, when its commit was.
    pub time: Micros,
    pub annotated: bool,
}

impl Repo {
    pub fn open(path: &Path) -> Result<Self, RepoProblem> {
        let name = path.display().to_string();
        if !path.exists() {
            return Err(RepoProblem::Missing(name));
        }
        // Git does not hash each object that it reads either, and that is a tenth of the work.
        static SET_UP: Once = Once::new();
        // SAFETY: it sets one flag, before this crate has read any object.
        SET_UP.call_once(|| unsafe { git2::opts::strict_hash_verification(false) });
        let git = Repository::discover(path).map_err(|error| match error.code() {
            ErrorCode::NotFound => RepoProblem::NotARepository(name.clone()),
            ErrorCode::Owner => RepoProblem::Foreign(name.clone()),
            _ if error.message().contains("partialclone") => RepoProblem::Partial(name.clone()),
            _ => RepoProblem::Broken(name.clone(), error.message().into()),
        })?;
        let repo = Self { git, name, tags: OnceCell::new() };
        if repo.head().is_none() { Err(RepoProblem::Empty(repo.name)) } else { Ok(repo) }
    }

    /// A second handle, for another thread.
    pub(crate) fn reopen(git_dir: &Path) -> Result<Self, git2::Error> {
        Ok(Self { git: Repository::open(git_dir)?, name: String::new(), tags: OnceCell::new() })
    }

    /// What this clone lacks, though the rest of it can be used.
    pub fn shortfall(&self) -> Option<RepoProblem> {
        let promisor =
            || self.git.config().ok()?.entries(Some(r"remote\..*\.promisor")).ok()?.next().map(drop);
        match () {
            () if self.git.is_shallow() => Some(RepoProblem::Shallow(self.name.clone())),
            () => promisor().map(|()| RepoProblem::Partial(self.name.clone())),
        }
    }

    pub fn broken(&self, error: &git2::Error) -> RepoProblem {
        self.shortfall().unwrap_or_else(|| RepoProblem::Broken(self.name.clone(), error.message().into()))
    }

    /// HEAD or, where that names a branch that was never made, any branch.
    pub(super) fn head(&self) -> Option<Oid> {
        let any =
            || self.git.references().ok()?.flatten().find_map(|reference| reference.peel_to_commit().ok());
        self.git.head().and_then(|head| head.peel_to_commit()).ok().or_else(any).map(|commit| commit.id())
    }

    /// Oldest first.
    pub(super) fn tags(&self) -> &[Tag] {
        self.tags.get_or_init(|| {
            let references = self.git.references_glob("refs/tags/*").into_iter().flatten().flatten();
            let tag = |reference: git2::Reference| {
                let commit = reference.peel_to_commit().ok()?;
                let tagged = reference.peel_to_tag().ok().and_then(|tag| Some(tag.tagger()?.when()));
                let time = tagged.unwrap_or(commit.time()).seconds().saturating_mul(SECOND);
                Some(Tag {
                    name: text(reference.shorthand_bytes()),
                    commit: commit.id(),
                    time,
                    annotated: tagged.is_some(),
                })
            };
            let mut tags: Vec<Tag> = references.filter_map(tag).collect();
            tags.sort_by_key(|tag| tag.time);
            tags
        })
    }

    /// The commit that a hash, tag or version names.
    pub(super) fn resolve(&self, name: &str, service: &str) -> Option<Oid> {
        let by_hash = |hash: &str| {
            is_hash(hash).then(|| self.git.find_commit_by_prefix(hash).ok())?.map(|commit| commit.id())
        };
        let version = name.trim_start_matches('v');
        let by_tag = || {
            let prefix = |tag: &Tag| {
                Some(tag.name.strip_suffix(version)?.trim_end_matches('v').to_lowercase())
                    .filter(|prefix| !prefix.ends_with(|c: char| c.is_ascii_digit() || c == '.'))
            };
            // One repository may tag several services' releases.
            let ours = |prefix: &String| {
                prefix.is_empty() || prefix.starts_with("rel") || services::same(prefix, service)
            };
            self.tags().iter().rfind(|tag| prefix(tag).as_ref().is_some_and(ours)).map(|tag| tag.commit)
        };
        let within = || {
            name.split(['-', '+', '.', '_']).find_map(|part| by_hash(part.strip_prefix('g').unwrap_or(part)))
        };
        by_hash(name).or_else(by_tag).or_else(within)
    }

    /// Whether that revision has the service's program, among others.
    pub(super) fn houses(&self, commit: Oid, service: &str) -> bool {
        let mut found = false;
        let visit = |folder: &str, entry: &git2::TreeEntry| {
            let path = format!("{folder}{}/", text(entry.name_bytes()));
            found |= entry.kind() == Some(git2::ObjectType::Tree)
                && services::owning(&path).is_some_and(|owner| services::same(owner, service));
            if folder.is_empty() { git2::TreeWalkResult::Ok } else { git2::TreeWalkResult::Skip }
        };
        let tree = self.git.find_commit(commit).and_then(|commit| commit.tree());
        tree.and_then(|tree| tree.walk(git2::TreeWalkMode::PreOrder, visit)).is_ok() && found
    }

    /// The recent commit whose subject announces the version, where releases are not tagged.
    pub(super) fn announcing(&self, version: &str, before: Micros) -> Option<Oid> {
        let version = Some(version.trim_start_matches('v')).filter(|version| version.contains('.'))?;
        let announces = |commit: &git2::Commit| {
            let subject = text(commit.summary_bytes().unwrap_or_default()).to_lowercase();
            (subject.contains("release") || subject.contains("version") || !subject.contains(' '))
                && subject.split([' ', 'v', '(', ')']).any(|word| word == version)
        };
        self.line_from(self.newest_before(before)?).take(500).find(announces).map(|commit| commit.id())
    }

    fn line_from(&self, start: Oid) -> impl Iterator<Item = git2::Commit<'_>> {
        std::iter::successors(self.git.find_commit(start).ok(), |commit| commit.parent(0).ok())
    }

    pub(super) fn time_of(&self, commit: Oid) -> Micros {
        self.git.find_commit(commit).map_or(0, |commit| commit.time().seconds().saturating_mul(SECOND))
    }

    pub(super) fn newest_before(&self, time: Micros) -> Option<Oid> {
        self.line_from(self.head()?)
            .find(|commit| commit.time().seconds() <= time / SECOND)
            .map(|commit| commit.id())
    }

    pub(super) fn descends(&self, commit: Oid, from: Oid) -> bool {
        self.git.graph_descendant_of(commit, from).unwrap_or(false)
    }

    /// The last tag before a commit in its own history.
    pub(super) fn tag_before(&self, commit: Oid) -> Option<&Tag> {
        let time = self.time_of(commit);
        let older =
            self.tags().iter().rev().filter(|tag| tag.commit != commit && self.time_of(tag.commit) <= time);
        older.take(12).find(|tag| self.descends(commit, tag.commit))
    }

    pub(super) fn ancestor(&self, commit: Oid, generations: usize) -> Option<Oid> {
        self.line_from(commit)
            .take(generations + 1)
            .last()
            .map(|ancestor| ancestor.id())
            .filter(|ancestor| *ancestor != commit)
    }

    /// The commits in `revision` and not in `previous`, newest first.
    pub(crate) fn between(&self, previous: Oid, revision: Oid) -> Result<Vec<Oid>, git2::Error> {
        let mut walk = self.git.revwalk()?;
        walk.set_sorting(Sort::TOPOLOGICAL | Sort::TIME)?;
        walk.push(revision)?;
        walk.hide(previous)?;
        walk.take(MOST_COMMITS).collect()
    }

    /// A text file's content. Binary and very large files have none.
    pub(crate) fn text_of(&self, blob: Oid) -> Result<String, git2::Error> {
        if blob.is_zero() {
            return Ok(String::new());
        }
        let blob = self.git.find_blob(blob)?;
        Ok(if blob.size() > 1 << 20 || blob.is_binary() { String::new() } else { text(blob.content()) })
    }
}
