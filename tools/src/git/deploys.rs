//! Works out the deploys from what the logs mention and, failing that, from tags and commit dates.

use std::collections::BTreeMap;

use git2::Oid;
use serde::{Deserialize, Serialize};

use super::Repo;
use crate::{
    measure::{Act, Measurements, Mention, Quote, is_hash},
    services,
    time::{DAY, HOUR, MINUTE, Micros, SECOND},
};

/// How many commits are examined where nothing tells the previous revision.
const WIDENED: usize = 40;
const OPENING: Micros = 15 * SECOND;
/// A deploy log, a start-up line and a version field may tell of one deploy this far apart.
const SAME_DEPLOY: Micros = 5 * MINUTE;
/// A shutdown this soon before a new release is heard from was a part of its deploy, as is a migration in between.
const DOWNTIME: Micros = MINUTE;

/// How a deploy is known, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    DeployLog,
    StartUpLine,
    VersionField,
    /// A tag's date, moved to the restart that followed it if one was logged.
    Tag,
    /// The version was running when the logs begin; its time is its tag's or commit's.
    AlreadyRunning,
    CommitDates,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deploy {
    pub service: String,
    /// The release as people call it, and its full hash.
    pub name: String,
    pub revision: Option<String>,
    pub previous_name: Option<String>,
    pub previous: Option<String>,
    /// Nothing named the previous revision, so the range was widened.
    pub widened: bool,
    pub rollback: bool,
    /// The first and last signs of it.
    pub started: Micros,
    pub finished: Micros,
    /// Only its end was logged, so it may have been live a little earlier.
    pub start_unknown: bool,
    /// It is dated by the old process's shutdown.
    #[serde(default)]
    pub from_shutdown: bool,
    /// The new process itself was heard from, so the old one served little longer.
    pub seen_live: bool,
    pub basis: Basis,
    pub quote: Option<Quote>,
    /// Which of the service's repositories its revisions are in.
    #[serde(default)]
    pub repo: usize,
}

#[derive(Clone, PartialEq)]
struct Release {
    name: String,
    commit: Option<Oid>,
}

impl Release {
    fn is(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.name.trim_start_matches('v'), other.name.trim_start_matches('v'));
        match self.commit.zip(other.commit) {
            Some((one, other)) => one == other,
            None => {
                ours == theirs || (is_hash(ours) && (ours.starts_with(theirs) || theirs.starts_with(ours)))
            }
        }
    }
}

/// Every deploy that can be told, in order of time. The repositories are the investigated service's, and may be others' too.
pub fn deploys(measured: &Measurements, repos: &[Repo]) -> Vec<Deploy> {
    // A mention belongs to the first repository that knows its revision.
    let owner = |mention: &Mention| {
        let knows =
            |repo: &Repo| mention.revisions.iter().any(|name| repo.resolve(name, &mention.service).is_some());
        repos.iter().position(|repo| repos.len() == 1 || knows(repo)).unwrap_or(0)
    };
    let of_repo = |place: usize| {
        let own = measured.mentions.iter().filter(|mention| owner(mention) == place);
        from_mentions(measured, own, repos.get(place))
            .into_iter()
            .map(move |deploy| Deploy { repo: place, ..deploy })
    };
    let mut all: Vec<Deploy> = (0..repos.len().max(1)).flat_map(of_repo).collect();
    all.sort_by_key(|deploy| deploy.started);
    all
}

fn from_mentions<'a>(
    measured: &'a Measurements,
    mentions: impl Iterator<Item = &'a Mention>,
    repo: Option<&Repo>,
) -> Vec<Deploy> {
    let mut by_service = BTreeMap::<&str, Vec<&Mention>>::new();
    // The machine starts much else besides the service.
    let names_it = |mention: &Mention| {
        crate::code::words::split(&mention.text).contains(&services::stem(&measured.service))
    };
    for mention in mentions.filter(|mention| {
        !services::is_datastore(&mention.service)
            && !services::is_proxy(&mention.service)
            && (!services::is_host(&mention.service) || names_it(mention))
    }) {
        by_service
            .entry(if measured.is_own(&mention.service) { &measured.service } else { &mention.service })
            .or_default()
            .push(mention);
    }
    by_service.entry(&measured.service).or_default();
    let mut all = Vec::new();
    for (service, mentions) in by_service {
        let mut history =
            History { service, repo, is_own: service == measured.service, list: Vec::new(), stopped: None };
        mentions.iter().for_each(|mention| history.read(mention));
        if let Some(repo) = repo.filter(|_| history.is_own) {
            history.guess(repo, &mentions, measured);
        }
        repo.into_iter().for_each(|repo| history.backdate(repo, measured));
        all.extend(history.finish());
    }
    all
}

struct Entry {
    release: Release,
    previous: Option<Release>,
    deploy: Deploy,
    seen_running: bool,
}

struct History<'a> {
    service: &'a str,
    repo: Option<&'a Repo>,
    is_own: bool,
    list: Vec<Entry>,
    stopped: Option<Micros>,
}

impl History<'_> {
    /// The first name that the repository knows or, if `trusted`, the first that looks like a release.
    fn release(&self, names: &[String], trusted: bool, time: Micros) -> Option<Release> {
        // Another service's `v1.2.0` is not this repository's tag, unless the tag says so or its code is here too.
        let resolve = |name: &String| {
            let repo = self.repo?;
            if self.is_own || is_hash(name) {
                repo.resolve(name, self.service)
            } else {
                repo.resolve(&format!("{}-{name}", self.service), self.service).or_else(|| {
                    repo.resolve(name, self.service).filter(|commit| repo.houses(*commit, self.service))
                })
            }
        };
        let announced = || self.repo.filter(|_| trusted && self.is_own)?.announcing(names.first()?, time);
        let commit = names.iter().find_map(resolve).or_else(announced);
        let fits = |name: &&String| commit.is_none() || resolve(name) == commit;
        let name = names
            .iter()
            .filter(fits)
            .find(|name| !is_hash(name))
            .or(names.iter().find(fits))
            .or(names.first())?;
        (commit.is_some() || trusted).then(|| Release { name: name.clone(), commit })
    }

    fn read(&mut self, mention: &Mention) {
        let basis = match mention.act {
            Act::DeployStarted | Act::Deployed | Act::DeployFailed => Basis::DeployLog,
            Act::Started => Basis::StartUpLine,
            Act::NowRunning => Basis::VersionField,
            Act::WasRunning => Basis::AlreadyRunning,
            Act::Stopping => {
                self.stopped = Some(mention.time);
                return;
            }
            Act::Flag | Act::Upgrade | Act::Migration | Act::Job => return,
        };
        // Start-up lines also name frameworks and their versions.
        let names_itself = crate::code::words::split(&mention.text)
            .iter()
            .any(|word| services::stem(self.service) == *word || word == "version")
            && self.repo.is_none();
        let release = self.release(
            &mention.revisions,
            mention.stated || basis == Basis::DeployLog || names_itself,
            mention.time,
        );
        let last = self.list.last_mut();
        let Some(release) = release else {
            let just_deployed = |last: &&mut Entry| {
                mention.time - last.deploy.finished < SAME_DEPLOY
                    && last.deploy.basis != Basis::AlreadyRunning
            };
            match last.filter(just_deployed) {
                Some(last) => last.absorb(mention),
                None if basis == Basis::DeployLog && mention.act != Act::DeployFailed => self.add(
                    Release { name: String::new(), commit: None },
                    mention.time,
                    basis,
                    Some(mention),
                ),
                None => {}
            }
            return;
        };
        let Some(last) = last else { return self.add(release, mention.time, basis, Some(mention)) };
        let recent =
            mention.time - last.deploy.finished < SAME_DEPLOY && last.deploy.basis != Basis::AlreadyRunning;
        let other_spelling = recent
            && (release.commit.is_none() || last.release.commit.is_none())
            && (last.release.name.is_empty() || is_hash(&release.name) != is_hash(&last.release.name));
        let old_instance = basis >= Basis::VersionField
            && (recent || basis == Basis::AlreadyRunning)
            && last.previous.as_ref().is_none_or(|previous| previous.is(&release));
        if last.release.is(&release) || other_spelling {
            if mention.act == Act::DeployFailed && !last.seen_running {
                self.list.pop();
            } else if recent
                || (mention.act == Act::Deployed && mention.time - last.deploy.started < 12 * SAME_DEPLOY)
            {
                if last.release.commit.is_none() && (release.commit.is_some() || last.release.name.is_empty())
                {
                    last.release = release;
                }
                last.absorb(mention);
            }
        } else if old_instance && recent {
            last.previous = Some(release);
        } else if mention.act != Act::DeployFailed && basis != Basis::AlreadyRunning {
            self.add(release, mention.time, basis, Some(mention));
        }
    }

    fn add(&mut self, release: Release, time: Micros, basis: Basis, mention: Option<&Mention>) {
        let stated = mention.and_then(|mention| self.release(&mention.previous, self.repo.is_none(), time));
        let previous = stated
            .or_else(|| self.list.last().map(|last| last.release.clone()))
            .filter(|previous| !previous.name.is_empty() && !previous.is(&release));
        let shutdown = self.stopped.take().filter(|stopped| {
            matches!(basis, Basis::StartUpLine | Basis::VersionField) && time - stopped < DOWNTIME
        });
        let deploy = Deploy {
            service: self.service.into(),
            name: String::new(),
            revision: None,
            previous_name: None,
            previous: None,
            widened: false,
            rollback: self.list.iter().any(|earlier| {
                earlier.release.is(&release) && earlier.release.commit.is_none() && !release.name.is_empty()
            }),
            started: shutdown.unwrap_or(time),
            from_shutdown: shutdown.is_some(),
            finished: time,
            seen_live: mention.is_some_and(is_live),
            start_unknown: mention.is_some_and(|mention| mention.act == Act::Deployed),
            basis,
            quote: mention.map(|mention| mention.quote.clone()),
            repo: 0,
        };
        self.list.push(Entry { release, previous, deploy, seen_running: basis != Basis::DeployLog });
    }

    /// Fills in from the repository what the logs leave open.
    fn guess(&mut self, repo: &Repo, mentions: &[&Mention], measured: &Measurements) {
        let onset = measured.split().since;
        let restarts: Vec<&&Mention> =
            mentions.iter().filter(|mention| mention.act == Act::Started).collect();
        if self.list.is_empty() {
            let end = measured.covered.map_or(onset, |covered| covered.until);
            let recent = repo.tags().iter().filter(|tag| (onset - 7 * DAY..end).contains(&tag.time));
            let tags: Vec<_> = recent.collect();
            let tags = &tags[tags.partition_point(|tag| tag.time <= onset).saturating_sub(4)..];
            for (index, tag) in tags.iter().enumerate() {
                let next = tags.get(index + 1).map_or(end, |next| next.time - MINUTE);
                // A tag is usually made before its deploy, but a pipeline may make it just after.
                let first_in =
                    |since: Micros| restarts.iter().find(|restart| (since..next).contains(&restart.time));
                let restart = first_in(tag.time - 5 * SECOND).or_else(|| first_in(tag.time - MINUTE));
                let basis = if tag.annotated || restart.is_some() { Basis::Tag } else { Basis::CommitDates };
                let time = restart.map_or(tag.time, |restart| restart.time);
                self.add(
                    Release { name: tag.name.clone(), commit: Some(tag.commit) },
                    time,
                    basis,
                    restart.map(|restart| **restart),
                );
            }
        }
        if self.list.is_empty() {
            let restart = restarts.iter().rfind(|restart| restart.time <= onset + MINUTE);
            if let Some(commit) = repo.newest_before(restart.map_or(onset, |restart| restart.time)) {
                let time = restart.map_or(repo.time_of(commit), |restart| restart.time);
                self.add(
                    Release { name: commit.to_string(), commit: Some(commit) },
                    time,
                    Basis::CommitDates,
                    restart.map(|restart| **restart),
                );
            }
        }
        for entry in self.list.iter_mut().filter(|entry| entry.release.commit.is_none()) {
            if entry.deploy.basis != Basis::AlreadyRunning && !is_hash(&entry.release.name) {
                (entry.release.commit, entry.deploy.basis) =
                    (repo.newest_before(entry.deploy.started), Basis::CommitDates);
            }
        }
    }

    /// Dates what was running when the logs begin by its tag or commit.
    fn backdate(&mut self, repo: &Repo, measured: &Measurements) {
        // Logs often begin with a restart. It ships nothing, where another release follows or this one is days old.
        let (opening, has_more) =
            (measured.covered.map_or(Micros::MIN, |covered| covered.since + OPENING), self.list.len() > 1);
        if let Some(first) =
            self.list.first_mut().filter(|first| first.previous.is_none() && first.deploy.quote.is_some())
            && (opening - 2 * OPENING..opening).contains(&first.deploy.started)
            && first.deploy.basis != Basis::DeployLog
            && first
                .release
                .commit
                .is_some_and(|commit| has_more || released(repo, commit) < first.deploy.started - 2 * DAY)
        {
            first.deploy.basis = Basis::AlreadyRunning;
        }
        for entry in &mut self.list {
            if let Some(commit) = entry.release.commit.filter(|_| entry.deploy.basis == Basis::AlreadyRunning)
            {
                entry.deploy.started = released(repo, commit).min(entry.deploy.started);
                entry.deploy.finished = entry.deploy.started;
            }
        }
    }

    fn finish(self) -> Vec<Deploy> {
        let shown =
            |name: &str| if is_hash(name) { name[..name.len().min(7)].to_owned() } else { name.to_owned() };
        let (mut deploys, mut last): (Vec<Deploy>, Option<Release>) = (Vec::new(), None);
        for Entry { release, mut previous, mut deploy, .. } in self.list {
            if let Some((repo, commit)) = self.repo.zip(release.commit) {
                let tagged = |commit: Oid| {
                    repo.tags().iter().rfind(|tag| tag.commit == commit).map(|tag| tag.name.clone())
                };
                let by_tag = || {
                    repo.tag_before(commit)
                        .map(|tag| Release { name: tag.name.clone(), commit: Some(tag.commit) })
                };
                previous = previous
                    .into_iter()
                    .chain(last.clone())
                    .find(|previous| previous.commit.is_some())
                    .or_else(by_tag);
                deploy.widened = previous.is_none();
                let from = previous
                    .as_ref()
                    .and_then(|previous| previous.commit)
                    .or_else(|| repo.ancestor(commit, WIDENED));
                // The dates rule most out, and the walk is slowest where the answer is no.
                deploy.rollback = from.is_some_and(|from| {
                    repo.time_of(from) + HOUR > repo.time_of(commit) && repo.descends(from, commit)
                });
                (deploy.revision, deploy.previous) =
                    (Some(commit.to_string()), from.map(|from| from.to_string()));
                deploy.name = tagged(commit).unwrap_or_default();
                deploy.previous_name = from.filter(|_| !deploy.widened).and_then(tagged);
            }
            if deploy.name.is_empty() {
                deploy.name = shown(
                    &Some(release.name.clone())
                        .filter(|name| !name.is_empty())
                        .or(deploy.revision.clone())
                        .unwrap_or_default(),
                );
            }
            deploy.previous_name = deploy.previous_name.or(previous.map(|previous| shown(&previous.name)));
            last = Some(release);
            deploys.push(deploy);
        }
        deploys
    }
}

impl Entry {
    fn absorb(&mut self, mention: &Mention) {
        self.deploy.finished = mention.time;
        self.deploy.seen_live |= is_live(mention);
        self.seen_running |= !matches!(mention.act, Act::DeployStarted | Act::DeployFailed);
        // A process that starts after its deploy was logged was not live before.
        self.deploy.start_unknown &= mention.act == Act::Deployed;
    }
}

/// When it was tagged or, failing that, made.
fn released(repo: &Repo, commit: Oid) -> Micros {
    repo.tags().iter().find(|tag| tag.commit == commit).map_or(repo.time_of(commit), |tag| tag.time)
}

fn is_live(mention: &Mention) -> bool {
    matches!(mention.act, Act::Started | Act::NowRunning)
}
