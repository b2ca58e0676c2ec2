//! The date in front of a time of day.

use serde::{Deserialize, Serialize};

use super::{Clock, two_digits};
use crate::bytes::{at, run_end};

/// How to read a date of three numbers, such as `03/04/26`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

impl DateOrder {
    pub(super) const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];

    pub(super) fn bit(self) -> u8 {
        1 << self as u8
    }

    pub fn describe(self) -> &'static str {
        ["day first", "month first", "year first"][self as usize]
    }
}

/// A calendar day. Year 0 means that the text gave none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Day {
    pub year: i16,
    pub month: i8,
    pub day: i8,
}

impl Day {
    pub const NONE: Self = Self { year: -1, month: 0, day: 0 };

    pub fn new(year: i64, month: i64, day: i64) -> Self {
        Self { year: year.min(9999) as i16, month: month.min(99) as i8, day: day.min(99) as i8 }
    }
}

#[derive(Clone, Copy)]
enum Part {
    Number { value: i64, digits: usize },
    Month(i64),
    Other,
}

const MONTHS: [&str; 12] = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october",
    "november", "december",
];

/// The date that ends `prefix`, and where it starts.
pub(super) fn before(prefix: &[u8], clock: &mut Clock) -> Option<(Day, usize)> {
    use Part::{Month, Number};
    let prefix = prefix.strip_suffix(b" at ").or_else(|| prefix.strip_suffix(b" - ")).unwrap_or(prefix);
    let prefix = prefix.strip_suffix(b" @ ").or_else(|| prefix.strip_suffix(b"T")).unwrap_or(prefix);
    let (third, third_at) = last_part(prefix);
    let (second, second_at) = last_part(&prefix[..third_at]);
    let (first, first_at) = last_part(&prefix[..second_at]);
    let joint = |start: usize| if start == 0 { 0 } else { prefix[start - 1] };
    let (early, late) = (joint(second_at), joint(third_at));
    let joined = matches!(late, b'-' | b'/' | b'.');
    let full = |year: i64| if year < 100 { 2000 + year } else { year };
    let found = match (first, second, third) {
        (Number { value: year, digits: 4 }, Month(month), Number { value: day, digits: ..=2 })
            if (1990..2100).contains(&year) =>
        {
            (Day::new(year, month, day), first_at)
        }
        (Number { value: day, digits: ..=2 }, Month(month), Number { value: year, digits })
            if digits == 4 || (digits == 2 && joined) =>
        {
            (Day::new(full(year), month, day), first_at)
        }
        (Month(month), Number { value: day, digits: ..=2 }, Number { value: year, digits: 4 }) => {
            (Day::new(year, month, day), first_at)
        }
        (_, Month(month), Number { value: day, digits: ..=2 }) => (Day::new(0, month, day), second_at),
        (_, Number { value: day, digits: ..=2 }, Month(month)) => (Day::new(0, month, day), second_at),
        (
            Number { value: a, digits: a_digits },
            Number { value: b, digits: ..=2 },
            Number { value: c, digits },
        ) if joined && early == late && matches!((a_digits, digits), (4, ..=2) | (..=2, 2 | 4)) => {
            let readings = [Day::new(full(c), b, a), Day::new(full(c), a, b), Day::new(full(a), b, c)];
            let day = match (a_digits, digits, late) {
                (4, ..) => readings[2],
                (_, 4, b'.') if b <= 12 => readings[0],
                _ => choose(readings, digits == 2, clock)?,
            };
            (day, first_at)
        }
        (_, Number { value: month @ 1..=12, digits: 2 }, Number { value: day, digits: 2 }) if joined => {
            let swapped = late == b'.' || clock.order == Some(DateOrder::Dmy);
            (if swapped { Day::new(0, day, month) } else { Day::new(0, month, day) }, second_at)
        }
        (_, _, Number { value, digits: 6 | 8 }) => {
            (Day::new(full(value / 10_000), value / 100 % 100, value % 100), third_at)
        }
        (_, _, Number { value, digits: 4 }) if matches!(late, b'I' | b'W' | b'E' | b'F') => {
            (Day::new(0, value / 100, value % 100), third_at)
        }
        _ => return None,
    };
    Some(found)
}

/// The reading in the file's order or, while that is unknown, the one nearest the reference.
fn choose(readings: [Day; 3], may_start_with_year: bool, clock: &mut Clock) -> Option<Day> {
    let mut possible = Vec::new();
    for (order, day) in DateOrder::ALL.into_iter().zip(readings) {
        match day.midnight().filter(|_| may_start_with_year || order != DateOrder::Ymd) {
            Some(midnight) => possible.push((order, day, midnight)),
            None => clock.impossible |= order.bit(),
        }
    }
    let unlikelihood = |(order, _, midnight): &&(DateOrder, Day, i64)| {
        (Some(*order) != clock.order, (midnight - clock.reference).abs())
    };
    let (order, day, _) = *possible.iter().min_by_key(unlikelihood)?;
    if possible.iter().any(|other| other.1 != day) {
        clock.assumed.order = Some(order);
    }
    Some(day)
}

fn last_part(text: &[u8]) -> (Part, usize) {
    let gap = text.iter().rev().take(3).take_while(|byte| b" \t-/.,:_".contains(byte)).count();
    let text = &text[..text.len() - gap];
    let tail = |belongs: fn(&u8) -> bool| {
        let start = text.len() - text.iter().rev().take(12).take_while(|byte| belongs(byte)).count();
        (&text[start..], start)
    };
    let (digits, start) = tail(u8::is_ascii_digit);
    if !digits.is_empty() {
        let value = digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'));
        return (Part::Number { value, digits: digits.len() }, start);
    }
    let (word, start) = tail(u8::is_ascii_alphabetic);
    let names =
        |month: &&str| month.as_bytes().get(..word.len()).is_some_and(|m| m.eq_ignore_ascii_case(word));
    match MONTHS.iter().position(names).filter(|_| word.len() >= 3) {
        Some(index) => (Part::Month(index as i64 + 1), start),
        None => (Part::Other, start),
    }
}

/// The year that `ctime` and `date` put after the time of day, perhaps behind a zone, and where it ends.
pub(super) fn year_after(text: &[u8], end: usize) -> Option<(i16, usize)> {
    let zone_end = run_end(text, end + 1, |byte| byte.is_ascii_uppercase());
    let start = if zone_end >= end + 4 && at(text, zone_end) == b' ' { zone_end + 1 } else { end + 1 };
    let year = two_digits(text, start)? * 100 + two_digits(text, start + 2)?;
    let alone = at(text, end) == b' ' && matches!(at(text, start + 4), 0 | b' ' | b']' | b':' | b'"');
    (alone && (2000..2060).contains(&year)).then_some((year as i16, start + 4))
}
