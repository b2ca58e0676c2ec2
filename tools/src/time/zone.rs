//! What follows a time of day: AM or PM, and the zone.

use jiff::tz::{Offset, TimeZone};

use super::{HOUR, MINUTE, Micros, SECOND, two_digits};
use crate::bytes::{at, run_end};

/// Minutes east of UTC. Abbreviations with several meanings (CST, IST) are left out, and count as no zone.
const ABBREVIATIONS: [(&str, i64); 30] = [
    ("UTC", 0),
    ("GMT", 0),
    ("WET", 0),
    ("WEST", 60),
    ("BST", 60),
    ("CET", 60),
    ("CEST", 120),
    ("EET", 120),
    ("EEST", 180),
    ("MSK", 180),
    ("SAST", 120),
    ("PKT", 300),
    ("HKT", 480),
    ("SGT", 480),
    ("JST", 540),
    ("KST", 540),
    ("AEST", 600),
    ("AEDT", 660),
    ("NZST", 720),
    ("NZDT", 780),
    ("BRT", -180),
    ("EST", -300),
    ("EDT", -240),
    ("CDT", -300),
    ("MST", -420),
    ("MDT", -360),
    ("PST", -480),
    ("PDT", -420),
    ("AKST", -540),
    ("HST", -600),
];

pub fn abbreviation_offset(word: &[u8]) -> Option<Micros> {
    ABBREVIATIONS.iter().find(|(name, _)| name.as_bytes() == word).map(|(_, minutes)| minutes * MINUTE)
}

/// A zone as a user names it: `Europe/Berlin`, `UTC` or `+05:30`.
pub fn parse_zone(name: &str) -> Option<TimeZone> {
    match stated(name.as_bytes(), 0).filter(|(_, end)| *end == name.len()) {
        Some((offset, _)) => Some(TimeZone::fixed(Offset::from_seconds((offset / SECOND) as i32).ok()?)),
        None => TimeZone::get(name).ok(),
    }
}

/// Whether the text at `from` says PM, if it says AM or PM, and where that ends.
#[inline]
pub(super) fn half_of_day(text: &[u8], from: usize) -> Option<(bool, usize)> {
    let start = from + usize::from(at(text, from) == b' ');
    let half = at(text, start) | 0x20;
    let stated = at(text, start + 1) | 0x20 == b'm' && matches!(half, b'a' | b'p');
    (stated && !at(text, start + 2).is_ascii_alphanumeric()).then_some((half == b'p', start + 2))
}

/// The offset that the text at `from` states, and where it ends.
#[inline]
pub(super) fn stated(text: &[u8], from: usize) -> Option<(Micros, usize)> {
    let start = from + usize::from(at(text, from) == b' ');
    if let Some((offset, end)) = numeric(text, start) {
        // Go prints the abbreviation after the offset.
        return Some((offset, named(text, end + 1).filter(|_| at(text, end) == b' ').map_or(end, |n| n.1)));
    }
    let (offset, end) = named(text, start)?;
    Some(numeric(text, end).filter(|_| offset == 0).unwrap_or((offset, end)))
}

fn named(text: &[u8], start: usize) -> Option<(Micros, usize)> {
    let end = run_end(text, start, |byte| byte.is_ascii_alphabetic());
    let word = text.get(start..end)?;
    let could_be = matches!(word, [_, _, b'T' | b'C' | b'K'] | [_, _, _, b'T']);
    Some((abbreviation_offset(could_be.then_some(word)?)?, end))
}

#[inline]
fn numeric(text: &[u8], start: usize) -> Option<(Micros, usize)> {
    let sign = match at(text, start) {
        b'+' => 1,
        b'-' => -1,
        _ => return None,
    };
    let hours = two_digits(text, start + 1).filter(|hours| *hours <= 14)?;
    let minutes_at = start + 3 + usize::from(at(text, start + 3) == b':');
    let (minutes, end) = two_digits(text, minutes_at).map_or((0, start + 3), |m| (m, minutes_at + 2));
    (minutes % 15 == 0 && !at(text, end).is_ascii_alphanumeric())
        .then_some((sign * (hours * HOUR + minutes * MINUTE), end))
}
