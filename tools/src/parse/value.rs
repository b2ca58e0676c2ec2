//! Single values: numbers, durations and levels.

use serde::{Deserialize, Serialize};

use crate::bytes::{at, run_end};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Ns,
    Us,
    Ms,
    S,
    Min,
    H,
}

impl Unit {
    pub fn named(word: &[u8]) -> Option<Self> {
        Some(match word {
            b"ms" | b"MS" | b"Ms" | b"msec" | b"msecs" | b"millis" | b"milliseconds" => Self::Ms,
            b"s" | b"S" | b"sec" | b"secs" | b"second" | b"seconds" => Self::S,
            b"us" | b"\xc2\xb5s" | b"\xce\xbcs" | b"usec" | b"micros" | b"microseconds" => Self::Us,
            b"ns" | b"nanos" | b"nanoseconds" => Self::Ns,
            b"m" | b"min" | b"mins" | b"minutes" => Self::Min,
            b"h" | b"hours" => Self::H,
            _ => return None,
        })
    }

    #[inline]
    pub fn micros(self) -> f64 {
        [1e-3, 1.0, 1e3, 1e6, 6e7, 3.6e9][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["nanoseconds", "microseconds", "milliseconds", "seconds", "minutes", "hours"][self as usize]
    }
}

/// The unsigned decimal number that starts the text, and where it ends.
#[inline(always)]
pub fn leading_number(text: &[u8]) -> Option<(f64, usize)> {
    const TENTHS: [f64; 7] = [1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6];
    let (mut digits, mut point, mut end) = (0u32, usize::MAX, 0);
    // Most numbers in logs are this short, and need none of a full parser's care.
    while end < text.len().min(8) {
        match text[end] {
            digit @ b'0'..=b'9' => digits = digits * 10 + u32::from(digit - b'0'),
            b'.' if point == usize::MAX && end > 0 => point = end + 1,
            _ => break,
        }
        end += 1;
    }
    if end == 0 {
        return None;
    }
    if end < text.len() && (end == 8 || text[end] | 0x20 == b'e') {
        return fast_float2::parse_partial(text).ok();
    }
    Some((f64::from(digits) * TENTHS[end.saturating_sub(point)], end))
}

#[inline(always)]
pub fn whole_number(text: &[u8]) -> Option<u32> {
    let digit = |number: u32, byte: &u8| byte.is_ascii_digit().then(|| number * 10 + u32::from(byte - b'0'));
    if text.is_empty() || text.len() > 9 { None } else { text.iter().try_fold(0, digit) }
}

/// A reading such as `-1.5e3`, `87%` or `512MB`, without its unit.
pub fn reading(text: &[u8]) -> Option<f64> {
    let (number, end) = fast_float2::parse_partial::<f64, _>(text).ok()?;
    (number.is_finite() && text.len() - end <= 3 && !text[end..].iter().any(u8::is_ascii_digit))
        .then_some(number)
}

/// Microseconds in `12.5`, `12.5ms`, `1m2.5s` or `00:00:01.5`. A bare number is in `unit`.
#[inline(always)]
pub fn duration(text: &[u8], unit: Unit) -> Option<u64> {
    let (number, end) = leading_number(text)?;
    let micros = if end == text.len() { number * unit.micros() } else { with_units(text, unit)? };
    Some((micros + 0.5) as u64)
}

fn with_units(mut text: &[u8], bare: Unit) -> Option<f64> {
    let mut total = 0.0;
    if text.iter().filter(|byte| **byte == b':').count() == 2 {
        let mut parts = text.split(|byte| *byte == b':');
        return parts.try_fold(0.0, |sum, part| Some(sum * 60.0 + leading_number(part)?.0 * 1e6));
    }
    while let Some((number, end)) = leading_number(text) {
        let start = end + usize::from(at(text, end) == b' ');
        let end = run_end(text, start, |byte| byte.is_ascii_alphabetic() || byte > 127);
        if end == start {
            // nginx lists one time for each upstream that it tried.
            return matches!(at(text, end), b',' | 0).then(|| total + number * bare.micros());
        }
        total += number * Unit::named(&text[start..end])?.micros();
        text = &text[end..];
    }
    Some(total)
}

/// Where a value that ends at `end` really ends, if its unit follows after a space.
#[inline(always)]
pub fn unit_end(text: &[u8], end: usize) -> usize {
    if at(text, end) != b' ' || !at(text, end.wrapping_sub(1)).is_ascii_digit() {
        return end;
    }
    let after = run_end(text, end + 1, |byte| byte.is_ascii_alphabetic() || byte > 127);
    if at(text, after) != b'=' && Unit::named(&text[end + 1..after]).is_some() { after } else { end }
}

pub fn states_unit(text: &[u8]) -> bool {
    text.iter().any(|byte| matches!(byte, b's' | b'S' | b'm' | b'h' | b':'))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    #[default]
    Info,
    Warn,
    Error,
    Fatal,
}

impl Level {
    /// A level's name in any letter case.
    pub fn named(word: &[u8]) -> Option<Self> {
        let mut lower = [0; 12];
        let lower = lower.get_mut(..word.len())?;
        lower.copy_from_slice(word);
        lower.make_ascii_lowercase();
        Some(match &*lower {
            b"info" | b"inf" | b"information" | b"notice" | b"log" | b"system" | b"note" => Self::Info,
            b"error" | b"err" | b"eror" | b"erro" | b"severe" | b"fail" => Self::Error,
            b"warn" | b"warning" | b"wrn" => Self::Warn,
            b"debug" | b"dbg" | b"dbug" | b"trace" | b"trc" | b"verbose" | b"vrb" | b"fine" | b"finer" => {
                Self::Debug
            }
            b"fatal" | b"ftl" | b"critical" | b"crit" | b"panic" | b"dpanic" | b"emerg" | b"emergency"
            | b"alert" => Self::Fatal,
            _ => return None,
        })
    }

    /// The value of a level field: a name, an initial, or a syslog, OpenTelemetry or bunyan number.
    #[inline]
    pub fn of_field(value: &[u8]) -> Option<Self> {
        match value {
            b"info" | b"INFO" | b"30" | b"I" => Some(Self::Info),
            b"W" => Some(Self::Warn),
            b"E" => Some(Self::Error),
            b"F" => Some(Self::Fatal),
            _ => Self::named(value).or_else(|| {
                Some(match whole_number(value)? {
                    0..=2 | 21..=24 | 60..=99 | 500.. => Self::Fatal,
                    3 | 17..=19 | 50..=59 | 400..=499 => Self::Error,
                    4 | 13..=16 | 40..=49 | 300..=399 => Self::Warn,
                    7 | 10 | 20 | 100..=199 => Self::Debug,
                    _ => Self::Info,
                })
            }),
        }
    }
}

/// Removes terminal escapes and the NUL bytes that `copytruncate` leaves, and returns the new length.
pub fn strip_controls(text: &mut [u8]) -> usize {
    let Some(first) = memchr::memchr2(0x1b, 0, text) else { return text.len() };
    let (mut read, mut written) = (first, first);
    while read < text.len() {
        if text[read] == 0 {
            read = run_end(text, read, |byte| byte == 0);
        } else if at(text, read + 1) == b'[' {
            read = run_end(text, read + 2, |byte| byte.is_ascii_digit() || matches!(byte, b';' | b'?'));
            read += usize::from(at(text, read).is_ascii_alphabetic());
        } else {
            read += 1;
        }
        let plain = memchr::memchr2(0x1b, 0, &text[read..]).unwrap_or(text.len() - read);
        text.copy_within(read..read + plain, written);
        (read, written) = (read + plain, written + plain);
    }
    written
}
