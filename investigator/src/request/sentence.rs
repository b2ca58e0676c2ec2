//! Reads paths, a service, times and figures out of a description.

use coroner_tools::{
    code::words,
    parse::Unit,
    time::{Clock, DAY, MINUTE, Micros, SECOND},
};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

/// What a description asserts. Each is a lead to check, never evidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    /// When it is said to have begun.
    pub time: Option<Micros>,
    /// The time had no date, so only its time of day counts.
    pub time_is_dateless: bool,
    /// The highest latency named, in milliseconds.
    pub latency_ms: Option<f64>,
    /// The release said to have been deployed.
    pub release: Option<String>,
    pub about_latency: bool,
    pub about_errors: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Sentence {
    pub logs: Vec<String>,
    pub repo: Option<String>,
    pub service: Option<String>,
    pub claims: Claims,
}

const LATENCY: [&str; 10] =
    ["slow", "latenc", "sluggish", "p50", "p9", "longer", "lag", "hang", "delay", "response"];
const ERRORS: [&str; 10] =
    ["error", "fail", "5xx", "50", "crash", "exception", "traceback", "down", "panic", "unavailable"];
const NOT_A_SERVICE: &str = "the a an it its this that everything something site page latency traffic production prod staging is are p50 p95 p99 \
    all our my some most api each every one of errors rate";

/// A time as a person types it: RFC 3339, `2026-06-08 14:32`, a date, `14:32`, `20m`, `20 minutes ago` or `now`.
pub fn parse_time(text: &str, now: Micros, zone: &TimeZone) -> Option<Micros> {
    let text = text.trim();
    if text == "now" {
        return Some(now);
    }
    let mut clock = Clock::new(zone.clone(), now);
    clock.dateless = true;
    let stated = clock.value(text.as_bytes()).or_else(|| clock.value(format!("{text} 00:00").as_bytes()));
    // A time of day alone means the last one that has passed.
    let stated =
        stated.map(|time| if clock.assumed.date && time > now + 5 * MINUTE { time - DAY } else { time });
    stated.or_else(|| {
        Some(
            now - text
                .trim_start_matches('-')
                .trim_end_matches(" ago")
                .parse::<jiff::Span>()
                .ok()?
                .to_duration(jiff::civil::date(2000, 1, 1))
                .ok()?
                .as_secs()
                .checked_mul(SECOND)?,
        )
    })
}

impl Sentence {
    pub fn read(text: &str, now: Micros, zone: &TimeZone) -> Self {
        let tokens = tokens(text);
        let word = |index: usize| tokens.get(index).map_or(String::new(), |token| token.to_lowercase());
        let mut read = Self::default();
        // The last noun that says what a path or a time is of.
        let mut topic = "";
        for (index, token) in tokens.iter().enumerate() {
            match &*word(index) {
                "log" | "logs" | "logfile" => topic = "logs",
                "repo" | "repository" | "code" | "source" | "git" => topic = "repo",
                "deploy" | "deployed" | "deployment" | "release" | "released" | "rollout" => topic = "deploy",
                "." => topic = "",
                _ => {}
            }
            let is_path = token.starts_with(['/', '~'])
                || token.starts_with("./")
                || token.starts_with("../")
                || (!token.contains("://")
                    && token.len() > 1
                    && std::path::Path::new(token).exists()
                    && (token.contains(['/', '.']) || ["at", "in"].contains(&&*word(index.wrapping_sub(1)))));
            // "Errors in the logs for /api/orders" names a route, not a file.
            let located =
                ["at", "in", "under", "from", "and", "is", "are", "logs", "log", "repo", "repository"]
                    .contains(&&*word(index.wrapping_sub(1)))
                    || tokens.get(index.wrapping_sub(1)).is_some_and(|last| read.logs.last() == Some(last));
            match topic {
                "logs" if is_path && located => read.logs.push(token.clone()),
                "repo" if is_path && located => read.repo = read.repo.or(Some(token.clone())),
                "deploy"
                    if token.trim_start_matches('v').starts_with(char::is_numeric)
                        && token.contains('.')
                        && !token.contains(':') =>
                {
                    read.claims.release = Some(coroner_tools::services::tidy(token))
                }
                "deploy" => {}
                _ if read.claims.time.is_none() && token.starts_with(char::is_numeric) => {
                    read.time_at(&tokens[index..], now, zone)
                }
                _ => {}
            }
            read.claims.latency_ms =
                read.claims.latency_ms.into_iter().chain(latency(token, &word(index + 1))).reduce(f64::max);
        }
        read.service = service(&tokens);
        let said = words::split(text);
        let says = |stems: &[&str]| {
            said.iter().any(|word| stems.iter().any(|stem| word.starts_with(stem)) && !word.ends_with("ms"))
        };
        read.claims.about_latency = says(&LATENCY);
        read.claims.about_errors = says(&ERRORS);
        read.claims.latency_ms = read.claims.latency_ms.filter(|_| read.claims.about_latency);
        read
    }

    fn time_at(&mut self, tokens: &[String], now: Micros, zone: &TimeZone) {
        let phrases = (1..=tokens.len().min(3)).rev().map(|length| tokens[..length].join(" "));
        let mut timelike = phrases.filter(|phrase| phrase.contains(':') || phrase.ends_with(" ago"));
        if let Some((phrase, time)) =
            timelike.find_map(|phrase| parse_time(&phrase, now, zone).map(|time| (phrase, time)))
        {
            self.claims.time = Some(time);
            self.claims.time_is_dateless = phrase.find(':').is_some_and(|colon| colon <= 2);
        }
    }
}

/// Words without the punctuation around them, quoted paths whole, and `.` for the end of a sentence.
fn tokens(text: &str) -> Vec<String> {
    let mut tokens = Vec::new();
    for (place, part) in text.split(['"', '`']).enumerate() {
        if place % 2 == 1 && part.contains('/') {
            tokens.push(part.to_owned());
            continue;
        }
        for word in part.split_whitespace() {
            let bare = word
                .trim_start_matches(['(', '[', '\''])
                .trim_end_matches([',', '.', ';', ':', '!', '?', ')', ']', '\'']);
            tokens.extend(Some(bare.to_owned()).filter(|bare| !bare.is_empty()));
            tokens.extend(word.ends_with(['.', ';', '!', '?']).then(|| ".".to_owned()));
        }
    }
    tokens
}

fn latency(token: &str, next: &str) -> Option<f64> {
    let (number, unit) =
        token.split_at(token.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(token.len()));
    let unit = Unit::named(if unit.is_empty() { next } else { unit }.as_bytes())
        .filter(|unit| matches!(unit, Unit::Ms | Unit::S))?;
    let is_status =
        unit == Unit::S && ["4", "5"].iter().any(|class| number.len() == 3 && number.starts_with(class));
    Some(number.parse::<f64>().ok().filter(|_| !is_status)? * unit.micros() / 1000.0)
}

/// A name that is plainly a service's: `service=cart`, `cart-service`, or "the cart service".
fn service(tokens: &[String]) -> Option<String> {
    let is_name = |token: &&str| {
        token.starts_with(char::is_alphabetic)
            && !token.contains('/')
            && !NOT_A_SERVICE.split_whitespace().any(|word| word.eq_ignore_ascii_case(token))
    };
    let labelled = tokens.iter().find_map(|token| token.strip_prefix("service="));
    let suffixed = || {
        tokens.iter().map(String::as_str).filter(is_name).find(|token| {
            ["-service", "-svc", "-api", "_service"].iter().any(|suffix| token.ends_with(suffix))
        })
    };
    let called = || tokens.windows(2).filter(|pair| pair[1] == "service").map(|pair| &*pair[0]).find(is_name);
    labelled.or_else(suffixed).or_else(called).map(coroner_tools::services::tidy)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Micros {
        text.parse::<jiff::Timestamp>().unwrap().as_microsecond()
    }

    #[test]
    fn a_sentence_gives_everything() {
        let text = "P95 latency in checkout-service jumped from 45ms to 385ms at 2026-06-08T14:32Z. A deploy (v2.4.1) finished \
            at 14:02. Logs are at /var/log/checkout/. The repo is at /home/app/checkout-service.";
        let claims = Claims {
            time: Some(at("2026-06-08T14:32Z")),
            latency_ms: Some(385.0),
            release: Some("v2.4.1".into()),
            about_latency: true,
            ..Claims::default()
        };
        let (logs, repo) = (vec!["/var/log/checkout/".into()], Some("/home/app/checkout-service".into()));
        assert_eq!(
            Sentence::read(text, 0, &TimeZone::UTC),
            Sentence { logs, repo, service: Some("checkout-service".into()), claims }
        );
    }

    #[test]
    fn routes_and_statuses_are_not_paths_and_latencies() {
        let read = Sentence::read(
            "slow, and 500s in the logs for /api/orders since 14:30",
            at("2026-06-08T15:00Z"),
            &TimeZone::UTC,
        );
        assert_eq!((read.logs, read.claims.latency_ms), (vec![], None));
        assert_eq!((read.claims.time, read.claims.time_is_dateless), (Some(at("2026-06-08T14:30Z")), true));
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        let (now, zone) = (at("2026-06-08T12:00Z"), TimeZone::fixed(jiff::tz::offset(2)));
        for (text, expected) in [
            ("2026-06-01T10:00:00Z", "2026-06-01T10:00Z"),
            ("2026-06-01 10:00", "2026-06-01T08:00Z"),
            ("2026-06-01", "2026-05-31T22:00Z"),
            ("13:30", "2026-06-08T11:30Z"),
            ("15:30", "2026-06-07T13:30Z"),
            ("20 minutes ago", "2026-06-08T11:40Z"),
            ("2d", "2026-06-06T12:00Z"),
        ] {
            assert_eq!(parse_time(text, now, &zone), Some(at(expected)), "{text}");
        }
        assert_eq!(parse_time("soon", now, &zone), None);
    }
}
