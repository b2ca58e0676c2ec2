//! Makes one request of the flags, the alert, the sentence and the settings. Each wins over those after it.

use coroner_investigator::request::{Alert, Request};
use coroner_tools::services::tidy;
use jiff::{Timestamp, tz::TimeZone};

use crate::{
    asking,
    cli::Investigate,
    failure::Failure,
    settings::{Service, Settings, read_text, with_home},
};

pub fn request(flags: &Investigate, settings: &Settings) -> Result<Request, Failure> {
    let (now, zone) = (Timestamp::now().as_microsecond(), TimeZone::system());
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
        .or(alert.services().next().map(String::from))
        .or_else(|| settings.mentioned(&told.description).next().map(String::from))
        .or(told.service);
    let nothing_named =
        named.is_none() && flags.logs.is_empty() && said.logs.is_empty() && settings.services.len() == 1;
    let service = if nothing_named { settings.services.keys().next().cloned() } else { named };
    let unknown = Service::default();
    let configured =
        service.as_deref().and_then(|name| settings.service(name)).map_or(&unknown, |(_, found)| found);
    let said_logs: Vec<String> = said.logs.iter().map(|path| with_home(path)).collect();
    let logs = [&flags.logs, &said_logs, &configured.logs]
        .into_iter()
        .find(|logs| !logs.is_empty())
        .ok_or_else(|| no_logs(service.as_deref(), settings))?;
    let said_repo = said.repo.map(|path| with_home(&path.to_string_lossy()).into());
    Ok(Request {
        logs: logs.clone(),
        repo: flags.repo.clone().or(said_repo).or(configured.repo.clone()),
        folder: std::env::current_dir().ok().filter(|folder| folder.to_str().is_some()),
        service: service.as_deref().map(tidy),
        at: at.or(alert.at),
        since,
        until,
        formats: settings.formats.clone(),
        review: settings.review,
        ..told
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
