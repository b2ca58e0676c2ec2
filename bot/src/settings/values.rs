//! The kinds of value that settings hold.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use coroner_tools::time::Micros;
use serde::Deserialize;

const LONGEST: Duration = Duration::from_secs(10 * 365 * 86_400);

/// A length of time as people write it: `90`, `30s`, `5m`, `1h 30m`, `90d`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Seconds(pub Duration);

impl Seconds {
    pub const fn of(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub fn micros(self) -> Micros {
        self.0.as_micros() as Micros
    }
}

impl FromStr for Seconds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let with_unit = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.to_lowercase() };
        let span = with_unit.parse::<jiff::Span>().ok();
        let length = span.and_then(|span| span.to_duration(jiff::civil::date(2000, 1, 1)).ok());
        length
            .filter(|length| length.is_positive())
            .map(|length| Self(length.unsigned_abs().min(LONGEST)))
            .ok_or_else(|| format!("{text:?} is no length of time; write one like 30s, 5m, 1h or 90d"))
    }
}

impl TryFrom<toml::Value> for Seconds {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

/// Labels and the globs that their values must all match. A missing label is an empty one.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Matchers(Vec<(String, glob::Pattern)>);

impl Matchers {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn fit(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|(name, pattern)| pattern.matches(labels.get(name).map_or("", String::as_str)))
    }
}

impl TryFrom<BTreeMap<String, String>> for Matchers {
    type Error = glob::PatternError;

    fn try_from(globs: BTreeMap<String, String>) -> Result<Self, Self::Error> {
        globs.into_iter().map(|(name, glob)| Ok((name, glob.parse()?))).collect::<Result<_, _>>().map(Self)
    }
}
