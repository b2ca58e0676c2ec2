//! Requests made from a few words, from an alert, or from an earlier request.

use coroner_tools::{
    redact::excerpt,
    time::{MINUTE, Micros, now},
};
use jiff::tz::TimeZone;

use super::{Claims, Request, Work, parse_time};

/// How far past a resolve is read, for the recovery to show.
const AFTERMATH: Micros = 5 * MINUTE;

/// A time, a route or a release to look at, with the zone of whoever typed it.
#[derive(Clone)]
pub struct Hint {
    pub text: String,
    pub zone: TimeZone,
}

impl Hint {
    pub fn local(text: String) -> Self {
        Self { text, zone: TimeZone::system() }
    }
}

impl Request {
    /// What a sentence from elsewhere gives. The paths in it are never read.
    pub fn of_words(text: &str, zone: &TimeZone) -> Self {
        let Self { description, claims, .. } = Self::from_sentence(text, now(), zone);
        Self { description, claims, ..Self::default() }
    }

    /// A question, or a change that is wanted.
    pub fn task(work: Work, text: &str) -> Self {
        Self { work, description: excerpt(text.trim(), 4000), ..Self::default() }
    }

    /// Completes an alert's [particulars](super::Alert::particulars).
    pub fn of_incident(
        self,
        description: &str,
        service: Option<String>,
        began: Micros,
        resolved: Option<Micros>,
    ) -> Self {
        let Self { description, claims, .. } = Self::of_words(description, &TimeZone::system());
        Self {
            description,
            claims,
            service,
            at: Some(began),
            resolved,
            until: resolved.map(|time| time + AFTERMATH),
            ..self
        }
    }

    /// Without this machine's paths.
    pub fn portable(&self) -> Self {
        Self {
            logs: Vec::new(),
            repo: None,
            folder: None,
            roots: Vec::new(),
            checks: Vec::new(),
            ..self.clone()
        }
    }

    /// With the leads that a hint gives. A time in the hint replaces the alert's.
    pub fn hinted(&self, Hint { text, zone }: &Hint) -> Self {
        if text.trim().is_empty() || self.work != Work::Investigation {
            return self.portable();
        }
        let hinted = Self::of_words(text, zone).claims;
        let both = Self::of_words(format!("{text} {}", self.description).trim(), zone);
        // "20 minutes ago" in the first description counted from then.
        let timed = if hinted.time.is_some() { &hinted } else { &self.claims };
        let claims = Claims { time: timed.time, time_is_dateless: timed.time_is_dateless, ..both.claims };
        Self {
            at: self.at.filter(|_| hinted.time.is_none()),
            claims,
            description: both.description,
            ..self.portable()
        }
    }

    pub fn deeper(self) -> Self {
        Self { deep: true, since: None, ..self }
    }

    /// Taking the trouble to have begun at another time.
    pub fn begun_at(self, time: &str, zone: &TimeZone) -> Result<Self, String> {
        let said = Self::of_words(time, zone).claims;
        let parsed = said.time.or_else(|| parse_time(time, now(), zone));
        let time =
            parsed.ok_or("that is no time; write one like 14:30, 2026-06-08 14:30, or 20 minutes ago")?;
        let claims = Claims { time: Some(time), time_is_dateless: said.time_is_dateless, ..self.claims };
        Ok(Self { at: None, since: None, claims, ..self })
    }
}
