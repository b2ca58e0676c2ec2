//! Times as logs write them.

mod date;
mod zone;

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::bytes::{at, find_byte, run_end};
pub use date::DateOrder;
use date::Day;
pub use zone::{abbreviation_offset, parse_zone};

/// Microseconds since the Unix epoch, or a length of time in microseconds.
pub type Micros = i64;
pub const SECOND: Micros = 1_000_000;
pub const MINUTE: Micros = 60 * SECOND;
pub const HOUR: Micros = 60 * MINUTE;
pub const DAY: Micros = 24 * HOUR;

/// The years 1990 to 2100. Zero values and sentinels lie outside, and would stretch every timeline.
const PLAUSIBLE: std::ops::Range<Micros> = 631_152_000 * SECOND..4_102_444_800 * SECOND;

pub fn now() -> Micros {
    Timestamp::now().as_microsecond()
}

pub fn timestamp(time: Micros) -> Timestamp {
    Timestamp::from_microsecond(time).unwrap_or(if time < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

/// A stretch of time. It holds its start and not its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub since: Micros,
    pub until: Micros,
}

impl Window {
    pub const ALL: Self = Self { since: Micros::MIN / 4, until: Micros::MAX / 4 };

    pub fn new(since: Micros, until: Micros) -> Self {
        Self { since, until }
    }

    #[inline]
    pub fn holds(self, time: Micros) -> bool {
        self.since <= time && time < self.until
    }

    /// The part of it that the other holds too, which may be empty.
    pub fn within(self, other: Self) -> Self {
        let since = self.since.max(other.since);
        Self::new(since, self.until.min(other.until).max(since))
    }

    pub fn length(self) -> Micros {
        self.until - self.since
    }
}

/// A time and where its text lies in the line.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub time: Micros,
    pub start: usize,
    pub end: usize,
    pub zoned: bool,
}

/// What a clock had to assume, for the report to disclose.
#[derive(Clone, Copy, Debug, Default)]
pub struct Assumed {
    pub zone: bool,
    pub year: bool,
    pub date: bool,
    pub order: Option<DateOrder>,
}

/// Reads times. It remembers the last minute and day, since neighbouring lines share them.
#[derive(Clone, Debug)]
pub struct Clock {
    pub zone: TimeZone,
    /// A time near the data, which supplies a missing year or date.
    pub reference: Micros,
    pub order: Option<DateOrder>,
    /// Whether a time of day alone counts as a time.
    pub dateless: bool,
    pub assumed: Assumed,
    /// The last offset that a line stated.
    pub stated_offset: Option<Micros>,
    /// The orders that some date has shown to be impossible, one bit each.
    impossible: u8,
    last_minute: ([u8; 16], Micros),
    last_date: (Vec<u8>, Day),
    last_day: (Day, Micros),
    last_offset: (Micros, Micros),
}

impl Clock {
    pub fn new(zone: TimeZone, reference: Micros) -> Self {
        Self {
            zone,
            reference,
            order: None,
            dateless: false,
            assumed: Assumed::default(),
            stated_offset: None,
            impossible: 0,
            last_minute: (*b"1970-01-01T00:00", 0),
            last_date: (Vec::new(), Day::NONE),
            last_day: (Day::NONE, 0),
            last_offset: (Micros::MIN, 0),
        }
    }

    /// The same settings with nothing remembered.
    pub fn fresh(&self) -> Self {
        Self { order: self.order, dateless: self.dateless, ..Self::new(self.zone.clone(), self.reference) }
    }

    /// The order that the dates read so far prove, if they leave only one.
    pub fn proven_order(&self) -> Option<DateOrder> {
        let mut left = DateOrder::ALL.into_iter().filter(|order| self.impossible & order.bit() == 0);
        left.next().filter(|_| left.next().is_none())
    }

    /// Reads a field that holds only a time.
    #[inline]
    pub fn value(&mut self, text: &[u8]) -> Option<Micros> {
        match self.iso(text, 0) {
            Some(stamp) => Some(stamp.time),
            None => self.unusual_value(text),
        }
    }

    #[inline(never)]
    fn unusual_value(&mut self, text: &[u8]) -> Option<Micros> {
        let text = text.trim_ascii();
        if let Some(stamp) = epoch(text).filter(|stamp| stamp.end == text.len()) {
            return Some(stamp.time);
        }
        let scientific = || fast_float2::parse::<f64, _>(text).ok().and_then(|n| scale_epoch(n as i64, 0));
        self.search(text, 24, true).or_else(|| self.compact(text)).map(|stamp| stamp.time).or_else(scientific)
    }

    /// The first time whose text starts within `reach` bytes of the start of the line.
    #[inline]
    pub fn find(&mut self, line: &[u8], reach: usize) -> Option<Stamp> {
        self.iso(line, usize::from(at(line, 0) == b'['))
            .or_else(|| self.compact(line))
            .or_else(|| epoch(line).filter(|stamp| !at(line, stamp.end).is_ascii_alphanumeric()))
            .or_else(|| self.search(line, reach, false))
            .or_else(|| bracketed_epoch(line, reach))
    }

    /// The offset of a line that gives its own time twice, the second time with a zone.
    pub fn restated_offset(&self, line: &[u8]) -> Option<Micros> {
        let mut utc = Self { zone: TimeZone::UTC, ..self.fresh() };
        let wall = utc.find(line, 32).filter(|first| !first.zoned)?;
        let again = utc.search(&line[wall.end..], 400, false)?;
        utc.stated_offset.filter(|offset| (again.time + offset - wall.time).abs() < MINUTE)
    }

    #[inline(always)]
    pub fn iso(&mut self, text: &[u8], start: usize) -> Option<Stamp> {
        let head = text.get(start..)?.first_chunk::<19>()?;
        let minute = head.first_chunk::<16>()?;
        if *minute != self.last_minute.0 {
            self.learn_minute(minute)?;
        }
        if head[16] != b':' {
            return None;
        }
        let second = two_digits(head, 17).filter(|second| *second <= 60)?;
        let (fraction, end) = fraction(text, start + 19);
        self.place(text, start, end, self.last_minute.1 + second * SECOND + fraction)
    }

    #[inline(never)]
    fn learn_minute(&mut self, text: &[u8; 16]) -> Option<()> {
        let dashes = matches!(text[4], b'-' | b'/') && text[7] == text[4];
        if !dashes || !matches!(text[10], b'T' | b' ' | b't' | b'\t') || text[13] != b':' {
            return None;
        }
        let year = two_digits(text, 0)? * 100 + two_digits(text, 2)?;
        let day = self.midnight(Day::new(year, two_digits(text, 5)?, two_digits(text, 8)?))?;
        self.last_minute = (*text, day + time_of_day(two_digits(text, 11)?, two_digits(text, 14)?, 0)?);
        Some(())
    }

    /// `20260304T100000Z`, `20260304100000` and `260304 100000`, at the start of the text.
    fn compact(&mut self, text: &[u8]) -> Option<Stamp> {
        let digits = run_end(text, 0, |byte| byte.is_ascii_digit());
        let clock = match (digits, at(text, digits)) {
            (6 | 8, b' ' | b'T' | b'-' | b'_') => digits + 1,
            (14, _) => 8,
            _ => return None,
        };
        if run_end(text, clock, |byte| byte.is_ascii_digit()) != clock + 6 {
            return None;
        }
        let (day, _) = date::before(&text[..clock], self)?;
        let part = |index: usize| two_digits(text, clock + 2 * index);
        let (fraction, end) = fraction(text, clock + 6);
        let civil = self.midnight(day)? + time_of_day(part(0)?, part(1)?, part(2)?)? + fraction;
        self.place(text, 0, end, civil)
    }

    /// Finds a time of day, then reads the date backwards from it: layouts differ far more in their dates.
    fn search(&mut self, text: &[u8], reach: usize, seconds_optional: bool) -> Option<Stamp> {
        let head = &text[..text.len().min(reach + 32)];
        let mut colon = 0;
        loop {
            colon = find_byte(head, colon + 1, b':');
            if colon >= head.len() {
                return None;
            }
            if let Some(stamp) = self.around(text, colon, seconds_optional) {
                return (stamp.start <= reach).then_some(stamp);
            }
        }
    }

    fn around(&mut self, text: &[u8], colon: usize, seconds_optional: bool) -> Option<Stamp> {
        let minute = two_digits(text, colon + 1)?;
        let width = text[..colon].iter().rev().take(3).take_while(|byte| byte.is_ascii_digit()).count();
        let hour = match width {
            1 => i64::from(text[colon - 1] - b'0'),
            2 => two_digits(text, colon - 2)?,
            _ => return None,
        };
        let (second, end) = match two_digits(text, colon + 4).filter(|_| at(text, colon + 3) == b':') {
            Some(second) => (second, colon + 6),
            None if seconds_optional => (0, colon + 3),
            None => return None,
        };
        let (fraction, mut end) = fraction(text, end);
        let clock = time_of_day(hour, minute, second)? + fraction;
        let prefix = &text[..colon - width];
        let Some((mut day, start)) = self.date_before(prefix) else {
            return self.nearest_day(text, prefix.len(), end, clock);
        };
        if day.year == 0
            && let Some((year, after)) = date::year_after(text, end)
        {
            day.year = year;
            if after == end + 5 {
                end = after;
            }
        }
        let civil = self.midnight(day)? + clock;
        self.place(text, start, end, civil)
    }

    fn date_before(&mut self, prefix: &[u8]) -> Option<(Day, usize)> {
        let (known, day) = &self.last_date;
        if !known.is_empty() && prefix.ends_with(known) {
            let start = prefix.len() - known.len();
            if start == 0 || !prefix[start - 1].is_ascii_alphanumeric() {
                return Some((*day, start));
            }
        }
        let (day, start) = date::before(prefix, self)?;
        self.last_date = (prefix[start..].to_vec(), day);
        Some((day, start))
    }

    fn nearest_day(&mut self, text: &[u8], start: usize, end: usize, clock: Micros) -> Option<Stamp> {
        if !self.dateless || start > 1 {
            return None;
        }
        self.assumed.date = true;
        let mut stamp = self.place(text, start, end, self.reference.div_euclid(DAY) * DAY + clock)?;
        // Logs reach further back than forward from the reference.
        stamp.time -= (stamp.time - self.reference + 18 * HOUR).div_euclid(DAY) * DAY;
        Some(stamp)
    }

    fn midnight(&mut self, day: Day) -> Option<Micros> {
        if day == self.last_day.0 {
            return Some(self.last_day.1);
        }
        let midnight = if day.year == 0 {
            let year = TimeZone::UTC.to_datetime(timestamp(self.reference)).year();
            let nearby = (year - 1..=year + 1).filter_map(|year| Day { year, ..day }.midnight());
            let nearest = nearby.min_by_key(|time| (time - self.reference).abs())?;
            self.assumed.year = true;
            nearest
        } else {
            day.midnight()?
        };
        self.last_day = (day, midnight);
        Some(midnight)
    }

    /// Turns a wall-clock time into an instant, by what follows it or else by the clock's zone.
    #[inline(always)]
    fn place(&mut self, text: &[u8], start: usize, mut end: usize, mut civil: Micros) -> Option<Stamp> {
        if at(text, end) == b'Z' {
            return PLAUSIBLE.contains(&civil).then_some(Stamp {
                time: civil,
                start,
                end: end + 1,
                zoned: true,
            });
        }
        if let Some((afternoon, after)) = zone::half_of_day(text, end) {
            civil += (i64::from(afternoon) - i64::from(civil.rem_euclid(DAY) >= 12 * HOUR)) * 12 * HOUR;
            end = after;
        }
        let (offset, end, zoned) = match zone::stated(text, end) {
            Some((offset, after)) => {
                self.stated_offset = Some(offset);
                (offset, after, true)
            }
            None => match zone::region(text, end)
                .and_then(|(name, after)| Some((offset_in(&TimeZone::get(name).ok()?, civil)?, after)))
            {
                Some((offset, after)) => (offset, after, true),
                None => (self.local_offset(civil)?, end, false),
            },
        };
        PLAUSIBLE.contains(&civil).then_some(Stamp { time: civil - offset, start, end, zoned })
    }

    fn local_offset(&mut self, civil: Micros) -> Option<Micros> {
        self.assumed.zone = true;
        let quarter = civil / (15 * MINUTE);
        if quarter != self.last_offset.0 {
            self.last_offset = (quarter, offset_in(&self.zone, civil)?);
        }
        Some(self.last_offset.1)
    }
}

fn offset_in(zone: &TimeZone, civil: Micros) -> Option<Micros> {
    Some(civil - zone.to_timestamp(TimeZone::UTC.to_datetime(timestamp(civil))).ok()?.as_microsecond())
}

impl Day {
    fn midnight(self) -> Option<Micros> {
        let date = Date::new(self.year, self.month, self.day).ok()?;
        Some(date.duration_since(jiff::civil::date(1970, 1, 1)).as_secs() * SECOND)
    }
}

#[inline(always)]
fn two_digits(text: &[u8], index: usize) -> Option<i64> {
    let (tens, ones) = (at(text, index).wrapping_sub(b'0'), at(text, index + 1).wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| i64::from(tens * 10 + ones))
}

fn time_of_day(hour: i64, minute: i64, second: i64) -> Option<Micros> {
    (hour < 24 && minute < 60 && second <= 60).then_some(hour * HOUR + minute * MINUTE + second * SECOND)
}

#[inline(always)]
fn fraction(text: &[u8], from: usize) -> (Micros, usize) {
    if !matches!(at(text, from), b'.' | b',' | b':') || !at(text, from + 1).is_ascii_digit() {
        return (0, from);
    }
    const WORTH: [Micros; 6] = [100_000, 10_000, 1_000, 100, 10, 1];
    let (mut micros, mut end) = (0, from + 1);
    while at(text, end).is_ascii_digit() {
        micros += i64::from(text[end] - b'0') * WORTH.get(end - from - 1).unwrap_or(&0);
        end += 1;
    }
    (micros, end)
}

/// Unix time at the start of the text; its size tells seconds from milli-, micro- and nanoseconds.
fn epoch(text: &[u8]) -> Option<Stamp> {
    let digits = run_end(text, 0, |byte| byte.is_ascii_digit());
    if !matches!(digits, 10 | 13 | 16 | 19) || text[0] > b'2' {
        return None;
    }
    let whole = text[..digits].iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'));
    let (fraction, end) = if at(text, digits) == b'.' { fraction(text, digits) } else { (0, digits) };
    Some(Stamp { time: scale_epoch(whole, fraction)?, start: 0, end, zoned: true })
}

/// `(1496141561)` or `(1364481363.243:…`, as signal handlers and auditd write it.
fn bracketed_epoch(line: &[u8], reach: usize) -> Option<Stamp> {
    let start = find_byte(&line[..line.len().min(reach).min(48)], 0, b'(') + 1;
    let stamp = epoch(line.get(start..).filter(|_| at(line, start - 1) == b'(')?)?;
    matches!(at(line, start + stamp.end), b')' | b':').then_some(Stamp {
        start,
        end: start + stamp.end + 1,
        ..stamp
    })
}

fn scale_epoch(whole: i64, millionths: i64) -> Option<Micros> {
    let time = match whole.checked_ilog10()? {
        9 => whole * SECOND + millionths,
        12 => whole * 1000 + millionths / 1000,
        15 => whole,
        18 => whole / 1000,
        _ => return None,
    };
    PLAUSIBLE.contains(&time).then_some(time)
}
