//! What follows a time of day: AM or PM, and the zone.

use jiff::tz::{Offset, TimeZone};

use super::{HOUR, MINUTE, Micros, SECOND, two_digits};
use crate::bytes::{at, run_end};

/// Minutes east of UTC. Abbreviations with several meanings (CST, IST) are left out, and count as no zone.
#[rustfmt::skip]
const ABBREVIATIONS: &[(&str, i64)] = &[
    ("UTC", 0), ("GMT", 0), ("WET", 0), ("WEST", 60), ("BST", 60), ("CET", 60), ("WAT", 60), ("CEST", 120),
    ("EET", 120), ("SAST", 120), ("CAT", 120), ("EEST", 180), ("MSK", 180), ("EAT", 180), ("IDT", 180),
    ("PKT", 300), ("NPT", 345), ("WIB", 420), ("ICT", 420), ("HKT", 480), ("SGT", 480), ("MYT", 480),
    ("PHT", 480), ("AWST", 480), ("WITA", 480), ("JST", 540), ("KST", 540), ("WIT", 540), ("ACST", 570),
    ("AEST", 600), ("ACDT", 630), ("AEDT", 660), ("NZST", 720), ("NZDT", 780), ("BRT", -180), ("ADT", -180),
    ("EDT", -240), ("EST", -300), ("CDT", -300), ("MDT", -360), ("MST", -420), ("PDT", -420), ("PST", -480),
    ("AKDT", -480), ("AKST", -540), ("HST", -600),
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
    Some(numeric(text, end).or_else(|| one_digit(text, end)).filter(|_| offset == 0).unwrap_or((offset, end)))
}

/// `GMT+8` and `UTC-3:30`.
fn one_digit(text: &[u8], start: usize) -> Option<(Micros, usize)> {
    let padded = [
        at(text, start),
        b'0',
        at(text, start + 1),
        at(text, start + 2),
        at(text, start + 3),
        at(text, start + 4),
    ];
    numeric(&padded, 0).map(|(offset, end)| (offset, start + end - 1))
}

/// The name of a zone such as `Europe/Berlin` after a space, and where it ends.
pub(super) fn region(text: &[u8], from: usize) -> Option<(&str, usize)> {
    let area = run_end(text, from + 1, |byte| byte.is_ascii_alphabetic());
    if at(text, from) != b' ' || at(text, area) != b'/' || !at(text, from + 2).is_ascii_lowercase() {
        return None;
    }
    let end = run_end(text, area, |byte| byte.is_ascii_alphabetic() || b"/_-".contains(&byte));
    Some((str::from_utf8(&text[from + 1..end]).ok()?, end))
}

fn named(text: &[u8], start: usize) -> Option<(Micros, usize)> {
    let end = run_end(text, start, |byte| byte.is_ascii_alphabetic());
    let word = text.get(start..end)?;
    let could_be = matches!(word, [_, _, b'T' | b'C' | b'K' | b'B'] | [_, _, _, b'T' | b'A']);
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
