//! Requests that go through the queue. They name a service and never a path: the worker looks that up.

use std::path::{Path, PathBuf};

use coroner_investigator::request::{Request, parse_time};
use coroner_tools::{
    services::tidy,
    time::{MINUTE, Micros},
};
use jiff::{Timestamp, tz::TimeZone};
use serde::Deserialize;

use crate::{settings::Settings, store::Scope};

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
    /// To a caller, a service outside its scope is one that does not exist.
    pub fn request(&self, settings: &Settings, scope: &Scope) -> Result<Request, String> {
        let [at, since, until] = times([("at", &self.at), ("since", &self.since), ("until", &self.until)])?;
        let said = of_words(self.description.as_deref().unwrap_or_default());
        let visible: Vec<String> =
            settings.services.keys().map(|name| tidy(name)).filter(|name| scope.covers(Some(name))).collect();
        let mentioned = settings.mentioned(&said.description).map(tidy).find(|name| visible.contains(name));
        let named = self.service.clone().or(mentioned);
        let service = named.or_else(|| visible.first().filter(|_| visible.len() == 1).cloned());
        let known = service.as_deref().and_then(|name| settings.service(name)).map(|(name, _)| tidy(name));
        let Some(service) = known.filter(|name| visible.contains(name)) else {
            let problem = service
                .map_or("name a service".into(), |name| format!("there is no service {:?}", tidy(&name)));
            let choices = if visible.is_empty() {
                "add one under [services] in coroner.toml".into()
            } else {
                format!("there are: {}", visible.join(", "))
            };
            return Err(format!("{problem}; {choices}"));
        };
        Ok(Request { service: Some(service), at, since, until, ..said })
    }

    /// The caller's lane: its own, or that of a user whom it asks for.
    pub fn lane(&self, caller: &str) -> Result<String, String> {
        Ok(name("user", self.user.as_deref())?.map_or(caller.into(), |user| format!("{caller}/{user}")))
    }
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
            let [since, until] = [since, until].map(coroner_investigator::say::instant);
            Err(format!("{} ({since}) must be before {} ({until})", named[1].0, named[2].0))
        }
        times => Ok(times),
    }
}

fn of_words(text: &str) -> Request {
    let Request { description, claims, .. } =
        Request::from_sentence(text, Timestamp::now().as_microsecond(), &TimeZone::system());
    Request { description, claims, ..Request::default() }
}

pub fn of_alert(
    description: &str,
    service: Option<String>,
    began: Micros,
    resolved: Option<Micros>,
) -> Request {
    Request {
        service,
        at: Some(began),
        resolved,
        until: resolved.map(|time| time + AFTERMATH),
        ..of_words(description)
    }
}

/// The same question, with the leads that a person's hint gives. A time in the hint replaces the alert's.
pub fn again(before: &Request, hint: &str) -> Request {
    let Request { service, at, since, until, resolved, description, mut claims, .. } = before.clone();
    let (hinted, both) = (of_words(hint).claims, of_words(format!("{hint} {description}").trim()));
    // "20 minutes ago" in the first description counted from then.
    let (time, time_is_dateless) = if hinted.time.is_some() {
        (hinted.time, hinted.time_is_dateless)
    } else {
        (claims.time, claims.time_is_dateless)
    };
    claims = coroner_investigator::request::Claims { time, time_is_dateless, ..both.claims };
    Request { service, at: at.filter(|_| hinted.time.is_none()), since, until, resolved, claims, ..both }
}

/// Adds what this machine's settings say of the service.
pub fn locate(asked: &Request, settings: &Settings) -> Result<Request, String> {
    let found = asked
        .service
        .as_deref()
        .and_then(|name| settings.service(name))
        .filter(|(_, service)| !service.logs.is_empty());
    let (_, service) = found.ok_or_else(|| what_to_configure(asked.service.as_deref()))?;
    Ok(Request {
        logs: service.logs.clone(),
        roots: service
            .logs
            .iter()
            .filter_map(|place| folder_of(place))
            .chain(service.roots.clone())
            .collect(),
        repo: service.repo.clone(),
        formats: settings.formats.clone(),
        review: settings.review,
        asks_a_person: true,
        ..asked.clone()
    })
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
