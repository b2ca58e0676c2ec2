//! Requests that go through the queue. They name a service and never a path: the worker looks that up.

use coroner_investigator::{
    request::{Request, parse_time},
    say,
};
use coroner_tools::{
    services::{stem, tidy},
    time::{Micros, now, timestamp},
};
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::{
    settings::{Settings, nearest, words},
    store::Scope,
};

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
        let said = Request::of_words(self.description.as_deref().unwrap_or_default(), zone);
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
    let (now, zone) = (now(), TimeZone::system());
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

/// The request's time, shown back. Empty if it names none.
pub fn understood(request: &Request, zone: &TimeZone) -> String {
    let Some(time) = request.claims.time.map(timestamp) else { return String::new() };
    let layout = if request.claims.time_is_dateless { "%H:%M %Z" } else { "%-d %b %Y %H:%M %Z" };
    let [local, universal] =
        [zone.clone(), TimeZone::UTC].map(|zone| time.to_zoned_datetime(zone).strftime(layout).to_string());
    format!(
        "Taken as since {local}{}.",
        if local == universal { String::new() } else { format!(", which is {universal}") }
    )
}
