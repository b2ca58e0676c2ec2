//! Requests that go through the queue. They name a service and never a path: the worker looks that up.

use std::path::{Path, PathBuf};

use coroner_investigator::{
    request::{Claims, Request, Work, parse_time},
    say,
    workspace::labels_of,
};
use coroner_tools::{
    redact::excerpt,
    remote::labels::{self, Within},
    services::{stem, tidy},
    time::{MINUTE, Micros, timestamp},
};
use jiff::{Timestamp, tz::TimeZone};
use serde::Deserialize;

use crate::{
    demo,
    settings::{Settings, nearest, words},
    store::Scope,
};

/// How far past a resolve is read, for the recovery to show.
const AFTERMATH: Micros = 5 * MINUTE;

#[derive(Default, Deserialize, clap::Args, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ask {
    /// What is wrong, in a sentence. Paths in it are not read
    pub description: Option<String>,
    /// A configured service [default: the one that the description names, or the only one]
    #[arg(long, value_name = "NAME")]
    pub service: Option<String>,
    /// When the alert fired
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// Read nothing older
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
    /// Read nothing newer
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
    /// Whom it is for. Each user's runs go one at a time, in order
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
}

impl Ask {
    pub fn request(&self, settings: &Settings, scope: &Scope, zone: &TimeZone) -> Result<Request, String> {
        let [at, since, until] = times([("at", &self.at), ("since", &self.since), ("until", &self.until)])?;
        let said = of_words(self.description.as_deref().unwrap_or_default(), zone);
        let service = service(self.service.clone(), &said.description, settings, scope)?;
        Ok(Request { service: Some(service), at, since, until, ..said })
    }

    /// The caller's lane: its own, or that of a user whom it asks for.
    pub fn lane(&self, caller: &str) -> Result<String, String> {
        Ok(name("user", self.user.as_deref())?.map_or(caller.into(), |user| format!("{caller}/{user}")))
    }
}

pub fn visible(settings: &Settings, scope: &Scope) -> Vec<String> {
    let mut names: Vec<String> = settings.named_services().map(|(name, _)| name).collect();
    names.extend(
        scope
            .0
            .iter()
            .flatten()
            .filter(|name| settings.has_any_service() && settings.named_service(name).is_none())
            .cloned(),
    );
    names.retain(|name| scope.covers(Some(name)));
    names
}

/// The one that is named, described, or the only one. To a caller, a service outside its scope does not exist.
pub fn service(
    named: Option<String>,
    description: &str,
    settings: &Settings,
    scope: &Scope,
) -> Result<String, String> {
    let (visible, takes_any) = (visible(settings, scope), settings.has_any_service() && scope.0.is_none());
    let mentioned = || {
        settings
            .mentioned(description)
            .map(tidy)
            .chain(words(description).map(tidy))
            .find(|name| visible.contains(name))
    };
    let plainly_named = || Request::from_sentence(description, 0, &TimeZone::UTC).service;
    let guessed = || {
        if takes_any {
            plainly_named().or(words(description).next().map(String::from))
        } else {
            visible.first().filter(|_| visible.len() == 1).cloned()
        }
    };
    let asked = named.or_else(mentioned).or_else(guessed);
    if let Some((name, _)) =
        asked.as_deref().and_then(|name| settings.service(name)).filter(|(name, _)| scope.covers(Some(name)))
    {
        return Ok(name);
    }
    let stems: Vec<String> = visible.iter().map(|name| stem(name)).collect();
    let meant = asked
        .as_deref()
        .into_iter()
        .chain(words(description))
        .find_map(|word| nearest(&stem(word), stems.iter().map(String::as_str)));
    let problem = asked
        .as_ref()
        .map_or("name a service".into(), |name| format!("there is no service {:?}", tidy(name)));
    Err(match meant.and_then(|meant| visible.iter().find(|name| stem(name) == meant)) {
        Some(name) => format!("{problem}; did you mean {name}?"),
        None if visible.is_empty() => format!("{problem}; add one under [services] in coroner.toml"),
        None => format!("{problem}; there are: {}", visible.join(", ")),
    })
}

/// A name that a caller chose, to be stored as it is.
pub fn name(what: &str, text: Option<&str>) -> Result<Option<String>, String> {
    match text {
        Some(text) if text.is_empty() || text.len() > 200 || text.contains(char::is_control) => {
            Err(format!("{what} must be 1 to 200 bytes, with no control characters"))
        }
        _ => Ok(text.map(String::from)),
    }
}

/// The alert's time and the window's two ends, each with its name for an error.
pub fn times(named: [(&str, &Option<String>); 3]) -> Result<[Option<Micros>; 3], String> {
    let (now, zone) = (Timestamp::now().as_microsecond(), TimeZone::system());
    let [at, since, until] = named.map(|(name, text)| {
        let unclear = |text| {
            format!(
                "{name} {text:?} is no time; write one like 2026-06-08T14:32Z, 14:32 or \"20 minutes ago\""
            )
        };
        text.as_deref().map(|text| parse_time(text, now, &zone).ok_or_else(|| unclear(text))).transpose()
    });
    match [at?, since?, until?] {
        [_, Some(since), Some(until)] if since >= until => {
            let [since, until] = [since, until].map(say::instant);
            Err(format!("{} ({since}) must be before {} ({until})", named[1].0, named[2].0))
        }
        times => Ok(times),
    }
}

fn of_words(text: &str, zone: &TimeZone) -> Request {
    let Request { description, claims, .. } =
        Request::from_sentence(text, Timestamp::now().as_microsecond(), zone);
    Request { description, claims, ..Request::default() }
}

/// A question, or a change that is wanted.
pub fn task(work: Work, text: &str) -> Request {
    Request { work, description: excerpt(text.trim(), 4000), ..Request::default() }
}

/// `alert` holds only what the alert itself gave: its labels, expression and runbook.
pub fn of_alert(
    description: &str,
    service: Option<String>,
    began: Micros,
    resolved: Option<Micros>,
    alert: Request,
) -> Request {
    let Request { description, claims, .. } = of_words(description, &TimeZone::system());
    Request {
        description,
        claims,
        service,
        at: Some(began),
        resolved,
        until: resolved.map(|time| time + AFTERMATH),
        ..alert
    }
}

/// The same request without this machine's paths, and with the leads that a hint gives. A time in the hint replaces the alert's.
pub fn again(before: &Request, hint: &str) -> Request {
    let bare = Request {
        logs: Vec::new(),
        repo: None,
        folder: None,
        roots: Vec::new(),
        checks: Vec::new(),
        ..before.clone()
    };
    if hint.trim().is_empty() || before.work != Work::Investigation {
        return bare;
    }
    let zone = TimeZone::system();
    let (hinted, both) =
        (of_words(hint, &zone).claims, of_words(format!("{hint} {}", before.description).trim(), &zone));
    // "20 minutes ago" in the first description counted from then.
    let timed = if hinted.time.is_some() { &hinted } else { &before.claims };
    let claims = Claims { time: timed.time, time_is_dateless: timed.time_is_dateless, ..both.claims };
    Request { at: before.at.filter(|_| hinted.time.is_none()), claims, description: both.description, ..bare }
}

pub fn deeper(before: &Request, hint: &str) -> Request {
    Request { deep: true, since: None, grants: before.grants + 1, ..again(before, hint) }
}

/// The same request, taking the trouble to have begun at another time.
pub fn since(before: &Request, time: &str, zone: &TimeZone) -> Result<Request, String> {
    let said = of_words(time, zone).claims;
    let parsed = said.time.or_else(|| parse_time(time, Timestamp::now().as_microsecond(), zone));
    let time = parsed.ok_or("that is no time; write one like 14:30, 2026-06-08 14:30, or 20 minutes ago")?;
    let claims =
        Claims { time: Some(time), time_is_dateless: said.time_is_dateless, ..before.claims.clone() };
    Ok(Request { at: None, since: None, claims, ..again(before, "") })
}

/// The request's time, shown back. Empty if it names none.
pub fn understood(request: &Request, zone: &TimeZone) -> String {
    let Some(time) = request.claims.time.map(timestamp) else { return String::new() };
    let layout = if request.claims.time_is_dateless { "%H:%M %Z" } else { "%-d %b %H:%M %Z" };
    let [local, universal] =
        [zone.clone(), TimeZone::UTC].map(|zone| time.to_zoned_datetime(zone).strftime(layout).to_string());
    format!(
        "Taken as since {local}{}.",
        if local == universal { String::new() } else { format!(", which is {universal}") }
    )
}

/// Adds what this machine's settings say of the service.
pub fn locate(asked: &Request, settings: &Settings) -> Result<Request, String> {
    let (formats, uses_model) = (settings.formats.clone(), settings.model.is_some());
    let request =
        Request { formats, review: settings.review, uses_model, asks_a_person: true, ..again(asked, "") };
    if asked.simulated {
        return settings
            .data_dir()
            .and_then(|folder| demo::locate(request, &folder))
            .map_err(|error| format!("{error:#}"));
    } else if asked.service.is_none() && asked.work == Work::Question {
        return Ok(request);
    }
    let found = asked.service.as_deref().and_then(|name| settings.service(name));
    let found = found.filter(|(_, service)| !service.logs.is_empty() || asked.work != Work::Investigation);
    let (_, service) = found.ok_or_else(|| what_to_configure(asked.service.as_deref()))?;
    let fill = |path: &String| {
        labels::fill(path, &labels_of(asked), Within::Word)
            .map_err(|problem| format!("{path} cannot be read: {problem}"))
    };
    let logs: Vec<String> = service.paths().map(fill).collect::<Result<_, _>>()?;
    let roots = logs.iter().filter_map(|place| folder_of(place)).chain(service.roots.clone()).collect();
    Ok(Request { logs, roots, checks: service.checks.clone(), configured: true, ..request })
}

pub fn what_to_configure(service: Option<&str>) -> String {
    match service {
        Some(name) => format!("service {name:?} has no logs; list them as `logs` under [services.{name}] in coroner.toml, or match the alert with another service's `labels`"),
        None => "the alert names no service; give it a `service` label, or match it with a service's `labels` in coroner.toml".into(),
    }
}

/// The folder that a place is, or else the one that holds the file or all that the glob can match.
fn folder_of(place: &str) -> Option<PathBuf> {
    let path = Path::new(place);
    let is_fixed = |folder: &&Path| folder.exists() || !folder.to_string_lossy().contains(['*', '?', '[']);
    path.ancestors().skip(usize::from(!path.is_dir())).find(is_fixed).map(PathBuf::from)
}
