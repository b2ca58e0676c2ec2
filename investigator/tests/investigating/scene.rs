//! A service's logs and repository, written minute by minute and commit by commit.

use std::{fmt::Write, sync::Arc};

use coroner_investigator::{
    agents::{Agents, Crew},
    report::{Cause, Outcome, Report},
    request::Request,
    run::{Ending, Engine, Entry, Limits, Run},
};
use coroner_tools::time::{MINUTE, Micros, SECOND, timestamp};
use git2::{Oid, Repository, Signature};

pub const CART: &str = "def total(cart):\n    items = cart.items\n    if not items:\n        return 0\n    return sum(items) / len(items)\n";
pub const CART_WITHOUT_GUARD: &str =
    "def total(cart):\n    items = cart.items\n    return sum(items) / len(items)\n";
pub const CRASH: &str = "ERROR request failed\nTraceback (most recent call last):\n  File \"/srv/shop/app/cart.py\", line 3, in total\n    \
    return sum(items) / len(items)\nZeroDivisionError: division by zero";

/// So many minutes after 2026-03-04T10:00:00Z.
pub fn at(minute: i64) -> Micros {
    1_772_618_400 * SECOND + minute * MINUTE
}

pub struct Scene {
    folder: tempfile::TempDir,
    pub repo: Repository,
    commits: i64,
}

impl Scene {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("logs")).unwrap();
        Self { repo: Repository::init(folder.path().join("repo")).unwrap(), folder, commits: 0 }
    }

    /// A first release with a cart, deployed long ago.
    pub fn with_cart() -> (Self, Oid) {
        let mut scene = Self::new();
        let first = scene.commit(&[("app/cart.py", CART), ("app/menu.py", "def menu():\n    return 1\n")]);
        scene.deploy(-3000, first);
        (scene, first)
    }

    pub fn commit(&mut self, files: &[(&str, &str)]) -> Oid {
        let head = self.repo.head().ok().and_then(|head| head.target());
        let id = self.commit_on(&Vec::from_iter(head), files);
        self.repo.reference("refs/heads/trunk", id, true, "").unwrap();
        self.repo.set_head("refs/heads/trunk").unwrap();
        id
    }

    /// Starts from the first parent's files. An empty text deletes its file.
    pub fn commit_on(&mut self, parents: &[Oid], files: &[(&str, &str)]) -> Oid {
        self.commits += 1;
        let repo = &self.repo;
        let parents: Vec<_> = parents.iter().map(|id| repo.find_commit(*id).unwrap()).collect();
        let empty = || repo.find_tree(repo.treebuilder(None).unwrap().write().unwrap()).unwrap();
        let mut update = git2::build::TreeUpdateBuilder::new();
        for (path, text) in files {
            let changed = match *text {
                "" => update.remove(*path),
                _ => update.upsert(*path, repo.blob(text.as_bytes()).unwrap(), git2::FileMode::Blob),
            };
            changed.unwrap();
        }
        let tree = update
            .create_updated(repo, &parents.first().map_or_else(empty, |parent| parent.tree().unwrap()))
            .unwrap();
        let author = Signature::new(
            "Ann Author",
            "ann@example.org",
            &git2::Time::new(at(-5000 + self.commits) / SECOND, 0),
        )
        .unwrap();
        repo.commit(
            None,
            &author,
            &author,
            "Tidy up",
            &repo.find_tree(tree).unwrap(),
            &parents.iter().collect::<Vec<_>>(),
        )
        .unwrap()
    }

    pub fn innocent(&mut self) -> Oid {
        self.commit(&[("app/menu.py", &format!("def menu():\n    return {}\n", self.commits + 2))])
    }

    pub fn append(&self, file: &str, text: &str) {
        let path = self.folder.path().join("logs").join(file);
        std::io::Write::write_all(
            &mut std::fs::File::options().create(true).append(true).open(path).unwrap(),
            text.as_bytes(),
        )
        .unwrap();
    }

    pub fn log(&self, file: &str, minute: i64, message: &str) {
        self.append(file, &format!("{} {message}\n", timestamp(at(minute))));
    }

    pub fn deploy(&self, minute: i64, revision: Oid) {
        self.log("deploys.log", minute, &format!("deployed shop {revision}"));
    }

    /// Logs each message every five seconds.
    pub fn repeat(&self, file: &str, minutes: std::ops::Range<i64>, messages: &[&str]) {
        let mut text = String::new();
        for time in (at(minutes.start)..at(minutes.end)).step_by(5 * SECOND as usize) {
            messages.iter().for_each(|message| writeln!(text, "{} {message}", timestamp(time)).unwrap());
        }
        self.append(file, &text);
    }

    pub fn healthy(&self, minutes: std::ops::Range<i64>) {
        self.repeat("shop.log", minutes, &["INFO GET /cart 200 20ms", "INFO GET /menu 200 10ms"]);
    }

    pub fn failing(&self, minutes: std::ops::Range<i64>, error: &str) {
        self.repeat("shop.log", minutes, &["INFO GET /cart 500 20ms", error, "INFO GET /menu 200 10ms"]);
    }

    /// Deploys the revision at minute 0, and crashes from then on.
    pub fn crashes_with(&self, revision: Oid) -> Report {
        self.deploy(0, revision);
        self.healthy(-30..0);
        self.failing(0..10, CRASH);
        self.report()
    }

    pub fn request(&self) -> Request {
        let path = self.folder.path();
        let repo = self.repo.head().is_ok().then(|| path.join("repo"));
        Request {
            logs: vec![path.join("logs").display().to_string()],
            repo,
            service: Some("shop".into()),
            ..Request::default()
        }
    }

    pub fn report(&self) -> Report {
        report(self.request(), Agents::default())
    }
}

pub fn drive(run: &mut Run<Vec<Entry>>, crew: impl Crew, limits: &Limits) -> Ending {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(Engine::new(limits).drive(run, Arc::new(crew), std::future::pending()))
}

#[track_caller]
pub fn report(request: Request, crew: impl Crew) -> Report {
    match drive(&mut Run::start("test".into(), request, Vec::new()), crew, &Limits::default()) {
        Ending::Report(report) => *report,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
pub fn assert_accuses(report: &Report, culprit: Oid) {
    assert_eq!(
        (report.outcome, report.hypotheses[0].commit.clone()),
        (Outcome::CauseFound, Some(culprit.to_string())),
        "{}",
        report.postmortem
    );
    assert!(report.critic.passed);
}

#[track_caller]
pub fn assert_accuses_no_commit(report: &Report) {
    assert!(
        report.outcome != Outcome::CauseFound || report.hypotheses[0].commit.is_none(),
        "{}",
        report.postmortem
    );
}

#[track_caller]
pub fn assert_finds(report: &Report, cause: Cause, service: &str) {
    let top = &report.hypotheses[0];
    assert_eq!(
        (report.outcome, top.cause, top.service.as_deref(), &top.commit),
        (Outcome::CauseFound, cause, Some(service), &None),
        "{}",
        report.postmortem
    );
}
