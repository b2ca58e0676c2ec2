//! Pages through a source outwards from the pivot, so that whatever a budget cuts off lies furthest from the trouble.

use std::{borrow::Cow, collections::BTreeMap, io::Write};

use super::{Fetch, Fetched, cut_short, disk};
use crate::{
    input::Spool,
    parse::Format,
    rules::FormatRule,
    time::{Clock, Window},
};

/// Each takes a file descriptor.
const MOST_STREAMS: usize = 200;
/// A page may overshoot the budget.
const SLACK: u64 = 1 << 30;

/// Nanoseconds since 1970, and the line.
pub(super) type Entry<'a> = (i64, Cow<'a, str>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Backward,
    Forward,
}

pub(super) trait Pager {
    /// Stores the next page. Gives the time, in nanoseconds, up to which nothing is now missing, or nothing at the end.
    fn turn(&mut self, streams: &mut Streams) -> Result<Option<i64>, String>;
}

pub(super) struct Streams<'a> {
    fetch: &'a Fetch<'a>,
    /// Each with whether its lines tell their own time.
    spools: BTreeMap<String, (Spool, bool)>,
    buffer: Vec<u8>,
    spent: [u64; 2],
    pub shortfalls: Vec<String>,
}

impl Streams<'_> {
    /// The entries are oldest first, whichever way the paging goes.
    pub fn put(&mut self, stream: &str, direction: Direction, entries: &[Entry]) -> Result<(), String> {
        let has_room = self.spools.len() < MOST_STREAMS || self.spools.contains_key(stream);
        let stream = if has_room { stream } else { "other.log" };
        if entries.is_empty() {
            return Ok(());
        } else if !self.spools.contains_key(stream) {
            let spool = Spool::with_room(format!("{}/{stream}", self.fetch.name), self.fetch.budget + SLACK);
            self.spools.insert(stream.into(), (spool.map_err(disk)?, has_room && tell_their_time(entries)));
        }
        let (spool, is_timed) = self.spools.get_mut(stream).expect("it was just added");
        self.buffer.clear();
        for (nanos, text) in entries {
            let text = text.strip_suffix('\n').unwrap_or(text);
            if *is_timed {
                self.buffer.extend_from_slice(text.as_bytes());
                self.buffer.push(b'\n');
                continue;
            }
            let time = jiff::Timestamp::from_nanosecond((*nanos).into()).unwrap_or_default();
            text.split('\n')
                .try_for_each(|line| writeln!(self.buffer, "{time:.9} stdout F {line}"))
                .map_err(disk)?;
        }
        self.spent[direction as usize] += self.buffer.len() as u64;
        match direction {
            Direction::Backward => spool.prepend(&self.buffer),
            Direction::Forward => spool.append(&self.buffer),
        }
        .map_err(disk)
    }
}

/// Lines that state a whole time are kept as a file would hold them. Others get the source's time in front.
fn tell_their_time(entries: &[Entry]) -> bool {
    let sample: Vec<u8> =
        entries.iter().take(40).flat_map(|(_, line)| line.bytes().take(8192).chain([b'\n'])).collect();
    let format = Format::detect(
        &sample,
        &FormatRule::default(),
        Clock::new(jiff::tz::TimeZone::UTC, entries[0].0 / 1000),
    );
    let is_vague = format.assumed.zone || format.assumed.year || format.assumed.date;
    !is_vague && !format.trial(&sample, 1).0.times.is_empty()
}

/// `pager` makes one for a direction and a window.
pub(super) fn outwards<P: Pager>(
    fetch: &Fetch,
    pager: impl Fn(Direction, Window) -> P,
) -> Result<Fetched, String> {
    let Window { since, until } = fetch.wanted.window;
    let pivot = fetch.wanted.pivot.clamp(since, until);
    let mut pagers = [
        pager(Direction::Backward, Window::new(since, pivot)),
        pager(Direction::Forward, Window::new(pivot, until)),
    ];
    let mut edges = [(since < pivot).then_some(pivot), (pivot < until).then_some(pivot)];
    let mut streams =
        Streams { fetch, spools: BTreeMap::new(), buffer: Vec::new(), spent: [0; 2], shortfalls: Vec::new() };
    let reason = loop {
        // An alert fires after its onset, so the past gets two parts in three.
        let side = match edges {
            [None, None] => break None,
            [Some(_), Some(_)] => usize::from(streams.spent[0] > 2 * streams.spent[1]),
            [backward, _] => usize::from(backward.is_none()),
        };
        if streams.spent.iter().sum::<u64>() >= fetch.budget {
            break Some(fetch.over_budget());
        } else if fetch.is_overdue() {
            break Some("it ran out of time (timeout_seconds)".into());
        }
        match pagers[side].turn(&mut streams) {
            Ok(edge) => edges[side] = edge.map(|nanos| nanos / 1000 + i64::from(side == 0)),
            Err(error) if streams.spools.is_empty() => return Err(error),
            Err(error) => break Some(error),
        }
    };
    let whole = reason.as_ref().map(|_| Window::new(edges[0].unwrap_or(since), edges[1].unwrap_or(until)));
    let mut shortfalls = Vec::from_iter(reason.zip(whole).map(|(reason, whole)| cut_short(&reason, whole)));
    streams.shortfalls.dedup();
    shortfalls.extend(streams.shortfalls.into_iter().take(3));
    Ok(Fetched {
        spools: streams.spools.into_values().map(|(spool, _)| spool).collect(),
        shortfalls,
        whole,
        ..Fetched::default()
    })
}

/// A path for a stream, from which its service is told as a file's is.
pub(super) fn stream_name<'a>(label: impl Fn(&str) -> Option<&'a str>) -> String {
    let first = |names: &[&str]| names.iter().find_map(|name| label(name));
    let service =
        first(&["service", "app", "container", "service_name"]).filter(|name| *name != "unknown_service");
    let file = first(&["filename"]).and_then(|path| path.rsplit('/').next());
    let instance = first(&["pod", "instance", "host"]);
    let parts = [instance, service, Some(file.or(first(&["stream"])).unwrap_or("log"))];
    parts.into_iter().flatten().map(crate::services::tidy).collect::<Vec<_>>().join("/")
}
