//! A run's logs and repositories, opened once and shared by its steps.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
};

use coroner_tools::{
    git::{Origin, Repo, web_page},
    input::{Logs, Options, Spool},
    remote::{
        self, CHANGES_SINCE, Fetched, Forge, Remote, Wanted,
        labels::{self, Labels, Within},
    },
    scan::Cancel,
    secret::Secret,
    time::{HOUR, Micros, Window},
};

use crate::{
    agents::coder::{AFTER_ALERT, BEFORE_ALERT},
    equipment::{Equipment, RepoSettings},
    request::Request,
};

#[derive(Default)]
pub struct Workspace {
    pub equipment: Equipment,
    /// With the window that was fetched. Standard input can be read only once.
    logs: Mutex<Option<(Window, Arc<Logs>)>>,
    checkouts: OnceLock<(Vec<Checkout>, Vec<String>)>,
}

/// A repository that can be opened here.
#[derive(Clone, Debug)]
pub struct Checkout {
    pub path: PathBuf,
    pub folders: Vec<String>,
    pub url: Option<String>,
    pub token: Option<Secret>,
    /// The project's page.
    pub page: Option<String>,
}

impl Checkout {
    pub fn open(&self) -> Result<Repo, String> {
        Repo::open(&self.path).map_err(|problem| problem.to_string())
    }
}

impl Workspace {
    pub fn new(equipment: Equipment) -> Self {
        Self { equipment, ..Self::default() }
    }

    pub fn has_remote_logs(&self) -> bool {
        self.equipment.remotes.iter().any(Remote::holds_logs)
    }

    /// Remote sources are fetched for the window, or else around the alert, and again only for a longer one.
    pub fn logs(&self, request: &Request, window: Option<Window>, cancel: &Cancel) -> Arc<Logs> {
        let now = coroner_tools::time::now();
        let pivot = request.at.or(request.claims.time).or(request.until).unwrap_or(now).min(now);
        let before =
            if self.has_remote_logs() { HOUR } else { BEFORE_ALERT } * if request.deep { 6 } else { 1 };
        let until = request.until.or(request.at.map(|at| at + AFTER_ALERT)).unwrap_or(now).min(now);
        let window = window.unwrap_or(Window::new(request.since.unwrap_or(pivot - before), until));
        let mut opened = self.logs.lock().expect("no step panics while opening logs");
        let is_enough = |held: &Window| held.since <= window.since || !self.has_remote_logs();
        match opened.as_ref().filter(|(held, _)| is_enough(held)) {
            Some((_, logs)) => logs.clone(),
            None => opened.insert((window, self.open(request, window, pivot, cancel).into())).1.clone(),
        }
    }

    fn open(&self, request: &Request, window: Window, pivot: Micros, cancel: &Cancel) -> Logs {
        let mut remotes = self.equipment.remotes.clone();
        let forge = self.forge(request).ok().flatten().filter(Forge::tells_of_deploys);
        remotes.extend(forge.map(Remote::from));
        let wanted = Wanted {
            window,
            pivot,
            labels: labels_of(request),
            expression: request.expression.clone(),
            cancel: cancel.clone(),
        };
        let mut fetched = remote::fetch_all(&remotes, &wanted);
        fetched.extend(self.remembered(request, window));
        let dated_claim = request.claims.time.filter(|_| !request.claims.time_is_dateless);
        let options = Options {
            rules: request.formats.clone(),
            service: request.service.clone(),
            near: request.at.or(dated_claim).or(request.until).or(request.since),
            roots: request.roots.clone(),
        };
        let mut logs = Logs::with_fetched(&request.logs, fetched, &options);
        if self.has_remote_logs() {
            // Beside a file that goes back further, a fetched log would seem to begin from nothing.
            logs.whole = logs.whole.within(window);
        }
        logs
    }

    /// Changes that pipelines reported, and files that people attached.
    fn remembered(&self, request: &Request, window: Window) -> Vec<Fetched> {
        let Some((memory, service)) =
            self.equipment.memory.as_ref().zip(request.service.as_ref()).filter(|_| request.configured)
        else {
            return Vec::new();
        };
        let changes = memory.changes(service, Window::new(window.since - CHANGES_SINCE, window.until));
        let changes = changes.and_then(|changes| {
            if changes.is_empty() {
                Ok(Fetched::default())
            } else {
                Fetched::of_changes("reported", service, changes)
            }
        });
        let files = memory.attachments(&self.equipment.run).and_then(|files| {
            let spools = files
                .into_iter()
                .map(|(name, text)| Spool::of_text(name, text.as_bytes()).map_err(|error| error.to_string()));
            Ok(Fetched { spools: spools.collect::<Result<_, _>>()?, ..Fetched::default() })
        });
        let or_failed = |(name, fetched): (&str, Result<Fetched, String>)| {
            fetched.unwrap_or_else(|error| Fetched {
                name: name.into(),
                shortfalls: vec![format!("not read: {error}")],
                ..Fetched::default()
            })
        };
        [("reported changes", changes), ("attached files", files)].map(or_failed).into()
    }

    pub fn forge(&self, request: &Request) -> Result<Option<Forge>, String> {
        self.equipment.forge.as_ref().map(|forge| forge.filled(&labels_of(request))).transpose()
    }

    /// Those that can be used, and what is wrong with any. A URL is fetched the first time.
    pub fn checkouts(&self, request: &Request, cancel: &Cancel) -> &(Vec<Checkout>, Vec<String>) {
        self.checkouts.get_or_init(|| {
            let own =
                request.repo.clone().map(|path| RepoSettings { path: Some(path), ..RepoSettings::default() });
            let mut problems = Vec::new();
            let found = own
                .iter()
                .chain(&self.equipment.repos)
                .map(|settings| self.check_out(settings, request, cancel));
            let usable = found.filter_map(|found| {
                let (checkout, problem) = found.map_or_else(
                    |problem| (None, Some(problem)),
                    |(checkout, problem)| (Some(checkout), problem),
                );
                problems.extend(problem);
                checkout
            });
            (usable.collect(), problems)
        })
    }

    fn check_out(
        &self,
        settings: &RepoSettings,
        request: &Request,
        cancel: &Cancel,
    ) -> Result<(Checkout, Option<String>), String> {
        let fill = |template: &str| {
            labels::fill(template, &labels_of(request), Within::Word)
                .map_err(|problem| format!("a repository cannot be used: {problem}"))
        };
        let url = settings.url.as_deref().map(fill).transpose()?;
        let (path, problem) = match (&settings.path, &url) {
            (Some(path), _) => {
                (if request.configured { fill(&path.to_string_lossy())?.into() } else { path.clone() }, None)
            }
            (None, Some(url)) => Origin { url, token: settings.token.as_ref() }
                .mirror(&self.equipment.data_dir.join("mirrors"), cancel)?,
            (None, None) => return Err("a repository needs a `path` or a `url`".into()),
        };
        let repo = Repo::open(&path).map_err(|problem| problem.to_string())?;
        let url = url.or_else(|| repo.origin_url());
        let folders = settings.folders.iter().map(|folder| fill(folder)).collect::<Result<_, _>>()?;
        let checkout = Checkout {
            path,
            folders,
            page: url.as_deref().and_then(web_page),
            url,
            token: settings.token.clone(),
        };
        Ok((checkout, problem.or(repo.shortfall().map(|problem| problem.to_string()))))
    }

    /// The first repository that has the revision.
    pub fn holding(
        &self,
        revision: &str,
        request: &Request,
        cancel: &Cancel,
    ) -> Result<(Repo, &Checkout), String> {
        let (checkouts, problems) = self.checkouts(request, cancel);
        let mut problem = problems.first().cloned().unwrap_or("no repository was given".into());
        for checkout in checkouts {
            match checkout.open().and_then(|repo| repo.identify(revision).map(|_| repo)) {
                Ok(repo) => return Ok((repo, checkout)),
                Err(error) => problem = error,
            }
        }
        Err(problem)
    }
}

/// The service's name is the one that Coroner settled on, whatever the alert calls it.
pub fn labels_of(request: &Request) -> Labels {
    request
        .labels
        .clone()
        .into_iter()
        .chain(request.service.clone().map(|name| ("service".into(), name)))
        .collect()
}
