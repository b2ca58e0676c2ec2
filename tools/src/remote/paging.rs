//! Pages through a source outwards from the pivot, so that whatever a budget cuts off lies furthest from the trouble.

use std::{collections::BTreeMap, io::Write, ops::Range};

use bstr::ByteSlice;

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

/// Loki fills `service_name` from the `job`, which in shippers' sample settings says only how lines were collected.
const COLLECTORS: [&str; 7] =
    ["unknown_service", "varlogs", "systemd-journal", "fluent", "promtail", "loki.source.", "integrations/"];

pub(super) const NO_LINES: &str = "its reply holds no log lines; check its address and query";

#[derive(Clone, Default)]
pub(super) struct Entry {
    pub nanos: i64,
    /// Its place in the page's text.
    pub line: Range<usize>,
}

/// Buffers that one source's pages share.
#[derive(Default)]
pub(super) struct Page {
    pub reply: Vec<u8>,
    /// The reply's lines, unescaped.
    pub text: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Backward,
    Forward,
}

pub(super) trait Pager {
    /// Stores the next page. Gives the time, in nanoseconds, up to which nothing is now missing, or nothing at the end.
    fn turn(&mut self, page: &mut Page, streams: &mut Streams) -> Result<Option<i64>, String>;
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
    pub fn put(
        &mut self,
        stream: &str,
        direction: Direction,
        entries: &[Entry],
        text: &[u8],
    ) -> Result<(), String> {
        let has_room = self.spools.len() < MOST_STREAMS || self.spools.contains_key(stream);
        let stream = if has_room { stream } else { "other.log" };
        if entries.is_empty() {
            return Ok(());
        } else if !self.spools.contains_key(stream) {
            let spool = Spool::with_room(format!("{}/{stream}", self.fetch.name), self.fetch.budget + SLACK);
            self.spools
                .insert(stream.into(), (spool.map_err(disk)?, has_room && tell_their_time(entries, text)));
        }
        let (spool, is_timed) = self.spools.get_mut(stream).expect("it was just added");
        self.buffer.clear();
        for entry in entries {
            let text = &text[entry.line.clone()];
            let text = text.strip_suffix(b"\n").unwrap_or(text);
            if *is_timed {
                self.buffer.extend_from_slice(text);
                self.buffer.push(b'\n');
                continue;
            }
            let time = jiff::Timestamp::from_nanosecond(entry.nanos.into()).unwrap_or_default();
            for line in text.split_str("\n") {
                write!(self.buffer, "{time:.9} stdout F ").map_err(disk)?;
                self.buffer.extend_from_slice(line);
                self.buffer.push(b'\n');
            }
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
fn tell_their_time(entries: &[Entry], text: &[u8]) -> bool {
    let start = |entry: &Entry| text[entry.line.clone()].iter().copied().take(8192).chain([b'\n']);
    let sample: Vec<u8> = entries.iter().take(40).flat_map(start).collect();
    let format = Format::detect(
        &sample,
        &FormatRule::default(),
        Clock::new(jiff::tz::TimeZone::UTC, entries[0].nanos / 1000),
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
    let mut page = Page::default();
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
        page.text.clear();
        match pagers[side].turn(&mut page, &mut streams) {
            Ok(edge) => edges[side] = edge.map(|nanos| nanos / 1000 + i64::from(side == 0)),
            Err(error) if streams.spools.is_empty() => return Err(error),
            // The next round says so.
            Err(_) if fetch.is_overdue() => {}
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

/// The instance, service and file that a stream's labels name, still escaped.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin<'a>([Option<&'a [u8]>; 3]);

impl<'a> Origin<'a> {
    pub fn of(labels: &[(&[u8], &'a [u8])]) -> Self {
        let label = |wanted: &&str| labels.iter().find(|(name, _)| *name == wanted.as_bytes());
        let first = |names: &[&str]| names.iter().find_map(label).map(|(_, value)| *value);
        let is_own =
            |name: &&[u8]| !COLLECTORS.iter().any(|collector| name.starts_with(collector.as_bytes()));
        let service = first(&["service", "app", "container"]).or(first(&["service_name"]).filter(is_own));
        Self([first(&["pod", "instance", "host"]), service, first(&["filename", "stream"]).or(Some(b"log"))])
    }

    /// From which its service is told as a file's is.
    pub fn path(&self) -> String {
        let mut parts = self.0.map(|part| {
            let mut plain = Vec::new();
            crate::quoted::unescape(part?, &mut plain);
            Some(crate::bytes::text(&plain))
        });
        parts[2] = parts[2].as_ref().and_then(|path| path.rsplit('/').next()).map(String::from);
        parts.iter().flatten().map(|part| crate::services::tidy(part)).collect::<Vec<_>>().join("/")
    }
}
