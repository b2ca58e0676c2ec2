//! `coroner ask`, and the other commands that follow a stored run.

use coroner_investigator::request::{Request, Work};

use super::drive;
use crate::{
    asking,
    cli::{Output, Subject},
    failure::{Exit, Failure},
    locating,
    settings::Settings,
    store::{Scope, Store},
};

/// A request about a run, a repository, a service, or none of them.
pub async fn request(
    work: Work,
    text: &str,
    run: Option<&str>,
    subject: &Subject,
    settings: &Settings,
) -> Result<Request, Failure> {
    let repo = subject.repo.as_deref().map(std::path::absolute).transpose().map_err(anyhow::Error::from)?;
    let mut request = match run {
        Some(name) => {
            let store = Store::open(settings).await?;
            let run = store
                .find(name, Some(if work == Work::PullRequest { Work::Fix } else { Work::Investigation }))
                .await?;
            store.following(&run, work, text).await?.map_err(anyhow::Error::from)?
        }
        None => {
            // A service whose repository this is has its checks and its forge.
            let is_here = |path: &std::path::PathBuf| {
                repo.as_ref().is_some_and(|repo| repo.canonicalize().ok() == path.canonicalize().ok())
            };
            let owner = settings
                .named_services()
                .filter(|(_, service)| service.repositories().iter().flat_map(|repo| &repo.path).any(is_here))
                .min_by_key(|(_, service)| service.checks.is_empty());
            let named = subject
                .service
                .clone()
                .map(|name| asking::service(Some(name), "", settings, &Scope::default()));
            let service = named.transpose().map_err(Failure::usage)?.or(owner.map(|(name, _)| name));
            Request { configured: service.is_some(), service, ..Request::task(work, text) }
        }
    };
    let repo = repo.or(request.repo.clone());
    if request.configured {
        request = locating::locate(&request, settings).map_err(Failure::usage)?;
    } else if let Some((_, service)) =
        request.service.as_deref().and_then(|name| settings.service(name)).filter(|_| !request.simulated)
    {
        request.checks = service.checks.clone();
    }
    Ok(Request {
        repo: repo.or(request.repo.clone()),
        uses_model: settings.model.is_some() && !subject.no_model,
        asks_a_person: false,
        ..request
    })
}

pub async fn follow(
    work: Work,
    text: &str,
    run: Option<&str>,
    subject: &Subject,
    output: &Output,
    settings: &Settings,
) -> Result<Exit, Failure> {
    drive::start(request(work, text, run, subject, settings).await?, output, settings).await
}
