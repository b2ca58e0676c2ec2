//! Makes one request of the flags, the alert, the sentence and the settings. Each wins over those after it.

use coroner_investigator::request::{Alert, Request};
use coroner_tools::services::tidy;
use jiff::tz::TimeZone;

use crate::{
    asking,
    cli::Investigate,
    failure::Failure,
    locating,
    settings::{Settings, read_text, with_home},
};

pub fn request(flags: &Investigate, settings: &Settings) -> Result<Request, Failure> {
    let (now, zone) = (coroner_tools::time::now(), TimeZone::system());
    let times = asking::times([("--at", &flags.at), ("--since", &flags.since), ("--until", &flags.until)]);
    let [at, since, until] = times.map_err(Failure::usage)?;
    let alert = flags.alert.as_deref().map(read_alert).transpose()?.unwrap_or_default();
    let typed = flags.description.as_deref().unwrap_or_default();
    let said = Request::from_sentence(typed, now, &zone);
    // An alert's text comes from elsewhere, so the paths in it are never read.
    let told = Request::from_sentence(format!("{typed} {}", alert.description).trim(), now, &zone);

    let named = flags
        .service
        .clone()
        .or(settings.service_of(&alert))
        .or_else(|| settings.mentioned(&told.description).next().map(String::from))
        .or(told.service.clone());
    let is_pointed = !flags.logs.is_empty() || !said.logs.is_empty();
    let only = settings
        .named_services()
        .next()
        .filter(|_| !is_pointed && settings.services.len() == 1)
        .map(|(name, _)| name);
    let service = named.or(only);
    let Request { labels, expression, runbook_url, .. } = alert.particulars();
    let asked = Request {
        service: service
            .as_deref()
            .map(|name| settings.service(name).map_or_else(|| tidy(name), |(known, _)| known)),
        at: at.or(alert.at),
        since,
        until,
        labels,
        expression,
        runbook_url,
        formats: settings.formats.clone(),
        review: settings.review,
        repo: None,
        ..told
    };
    let located = match service.as_deref().and_then(|name| settings.service(name)) {
        _ if !flags.logs.is_empty() => Request { logs: flags.logs.clone(), ..asked },
        _ if is_pointed => Request { logs: said.logs.iter().map(|path| with_home(path)).collect(), ..asked },
        Some((_, known)) if !known.logs.is_empty() => {
            locating::locate(&asked, settings).map_err(Failure::usage)?
        }
        _ => return Err(no_logs(service.as_deref(), settings)),
    };
    Ok(Request {
        repo: flags.repo.clone().or(said.repo.map(|path| with_home(&path.to_string_lossy()).into())),
        folder: std::env::current_dir().ok().filter(|folder| folder.to_str().is_some()),
        // Whoever is at the terminal may read what they can, and decides for themselves.
        roots: Vec::new(),
        asks_a_person: false,
        uses_model: settings.model.is_some() && !flags.no_model,
        ..located
    })
}

fn read_alert(path: &std::path::Path) -> Result<Alert, Failure> {
    let text = read_text(path).map_err(|error| Failure::usage(format!("{error:#}")))?;
    Alert::read(&text).map_err(|problem| Failure::usage(format!("{} is no alert: {problem}", path.display())))
}

fn no_logs(service: Option<&str>, settings: &Settings) -> Failure {
    let known = settings.services.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    let configured = if known.is_empty() { String::new() } else { format!(" (it has: {known})") };
    let name = service.unwrap_or("NAME");
    Failure::usage(format!(
        "there are no logs to read; give --logs PATH, or list them under [services.{name}] in coroner.toml{configured}"
    ))
}
