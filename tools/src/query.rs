//! Later questions about the logs: a filter, groups with their percentiles, and samples.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    hash::{BuildHasher, Hasher},
    io::Write,
    path::Path,
    sync::Mutex,
};

use foldhash::{HashMap, fast::FixedState};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::{
    bytes::text,
    input::Logs,
    measure::{Quote, Stats},
    parse::{Kind, Level, Record, Role, Sink},
    redact::{excerpt, redact},
    scan::Scan,
    services,
    summary::{Cell, OTHER, naming},
    time::{MINUTE, Micros, Window, timestamp},
};

const MOST_GROUPS: usize = 2000;
const SAMPLES: usize = 5;

/// Every condition that is given must hold.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Query {
    /// Anywhere in the record, in any case.
    pub contains: Option<String>,
    /// Part of a request's method and route.
    pub route: Option<String>,
    /// Part of a file's name.
    pub file: Option<String>,
    /// Warnings, errors and failed requests.
    pub problems_only: Option<bool>,
    pub group_by: Option<GroupBy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupBy {
    Route,
    Status,
    Service,
    Version,
    Message,
    Minute,
}

#[derive(Default)]
pub struct Answer {
    /// Before the split and after it, for each group, largest first.
    pub groups: Vec<(String, [Stats; 2])>,
    pub whole: [Stats; 2],
    /// The first matches after the split, and then the first before it.
    pub samples: Vec<Quote>,
}

/// A match that sorts by how well it serves as a sample.
type Candidate = ((bool, Micros, usize, u64), String);

#[derive(Default)]
struct Counts {
    groups: BTreeMap<String, [Cell; 2]>,
    samples: Vec<Candidate>,
}

struct Matcher<'a> {
    query: &'a Query,
    contains: Option<&'a Regex>,
    logs: &'a Logs,
    file: usize,
    window: Window,
    split: Micros,
    counts: Counts,
    /// By the hash of a method and a route: its group's name, if it fits. Naming a route costs more than parsing its line.
    routes: HashMap<u64, Option<String>>,
}

impl Logs {
    pub fn query(&self, query: &Query, scan: &Scan, split: Micros) -> Answer {
        let literal = |text: &String| {
            RegexBuilder::new(&regex::escape(&text[..text.floor_char_boundary(500)]))
                .case_insensitive(true)
                .build()
                .ok()
        };
        let (contains, all) = (query.contains.as_ref().and_then(literal), Mutex::new(Counts::default()));
        let matcher = |file: usize| {
            let is_wanted = query.file.as_ref().is_none_or(|name| self.files[file].name().contains(name));
            let (contains, counts) = (contains.as_ref(), Counts::default());
            is_wanted.then_some(Matcher {
                query,
                contains,
                logs: self,
                file,
                window: scan.window,
                split,
                counts,
                routes: HashMap::default(),
            })
        };
        self.visit(scan, matcher, |done| all.lock().expect("a worker never panics").merge(done.counts));
        let Counts { groups, samples } = all.into_inner().expect("a worker never panics");

        let seconds =
            [split - scan.window.since, scan.window.until - split].map(|length| length as f64 / 1e6);
        let stats = |cells: &[Cell; 2]| [0, 1].map(|side| Stats::of(&cells[side], seconds[side]));
        let mut whole = <[Cell; 2]>::default();
        groups.values().for_each(|cells| add(&mut whole, cells));
        let mut groups: Vec<_> =
            groups.iter().map(|(name, cells)| (excerpt(name, 160), stats(cells))).collect();
        if query.group_by != Some(GroupBy::Minute) {
            groups.sort_by_key(|(_, [before, after])| std::cmp::Reverse((after.count, before.count)));
        }
        let quote = |((.., file, line), raw): Candidate| Quote {
            text: excerpt(&raw, 600),
            ..Quote::place(file, line, self)
        };
        Answer { groups, whole: stats(&whole), samples: samples.into_iter().map(quote).collect() }
    }

    /// Writes the window's records to a folder, redacted, a file for each log. Says whether they all fitted.
    pub fn export(&self, scan: &Scan, folder: &Path, most_bytes: usize) -> std::io::Result<bool> {
        let (room, failure) = (most_bytes / self.files.len().max(1), Mutex::new(Ok(true)));
        let copier =
            |file| Some(Copier { file, window: scan.window, room, text: Vec::new(), is_whole: true });
        self.visit(&Scan { threads: Some(1), ..scan.clone() }, copier, |copy| {
            let name = format!("{}-{}.log", copy.file, self.files[copy.file].stream);
            let written = std::fs::File::create(folder.join(name))
                .and_then(|mut file| file.write_all(redact(&text(&copy.text)).as_bytes()));
            if written.is_err() || !copy.is_whole {
                *failure.lock().expect("a worker never panics") = written.map(|()| false);
            }
        });
        failure.into_inner().expect("a worker never panics")
    }
}

fn add(total: &mut [Cell; 2], more: &[Cell; 2]) {
    total.iter_mut().zip(more).for_each(|(total, more)| total.merge(more));
}

impl Counts {
    fn cells(&mut self, name: &str) -> &mut [Cell; 2] {
        let is_known = self.groups.contains_key(name);
        let name = if is_known || self.groups.len() < MOST_GROUPS { name } else { OTHER };
        if !is_known {
            self.groups.entry(name.into()).or_default();
        }
        self.groups.get_mut(name).expect("it is there by now")
    }

    fn keep(&mut self, samples: impl IntoIterator<Item = Candidate>) {
        self.samples.extend(samples);
        self.samples.sort();
        self.samples.truncate(SAMPLES);
    }

    fn merge(&mut self, other: Self) {
        other.groups.into_iter().for_each(|(name, cells)| add(self.cells(&name), &cells));
        self.keep(other.samples);
    }
}

impl Matcher<'_> {
    /// The key of the record's route in `routes`.
    fn meet_route(&mut self, record: &Record) -> u64 {
        let method = record.fields.bytes(Role::Method);
        let path = record.fields.get(Role::Route).unwrap_or(record.fields.bytes(Role::Path));
        let mut hasher = FixedState::default().build_hasher();
        hasher.write(method);
        naming::route_parts(path, |part| hasher.write(part));
        if self.routes.len() > 10 * MOST_GROUPS {
            self.routes.clear();
        }
        self.routes.entry(hasher.finish()).or_insert_with(|| {
            let route = format!("{} {}", text(method), naming::route(path));
            let fits = self.query.route.as_ref().is_none_or(|wanted| route.trim().contains(wanted));
            // A proxy and its application both log each request.
            fits.then(|| format!("{} in {}", route.trim(), self.logs.files[self.file].stream))
        });
        hasher.finish()
    }
}

impl Sink for Matcher<'_> {
    fn record(&mut self, record: &Record) {
        let Query { route, problems_only, group_by, .. } = self.query;
        let failed = record.status >= 500 || (record.status == 0 && record.level >= Level::Error);
        let fits = record.counts
            && self.window.holds(record.time)
            && (*problems_only != Some(true) || failed || record.level >= Level::Warn)
            && self.contains.is_none_or(|wanted| wanted.is_match(record.raw) || wanted.is_match(record.tail))
            && (route.is_none() || record.kind == Kind::Request);
        let by_route =
            (fits && (route.is_some() || *group_by == Some(GroupBy::Route))).then(|| self.meet_route(record));
        let by_route = by_route.map(|key| self.routes[&key].as_deref());
        if !fits || by_route == Some(None) {
            return;
        }
        let field = |role| text(record.fields.bytes(role));
        let name: Cow<str> = match group_by {
            None => "".into(),
            Some(GroupBy::Route) => by_route.flatten().unwrap_or_default().into(),
            Some(GroupBy::Status) => record.status.to_string().into(),
            Some(GroupBy::Service) if record.fields.has(Role::Service) => {
                services::tidy(&field(Role::Service)).into()
            }
            Some(GroupBy::Service) => (*self.logs.files[self.file].service).into(),
            Some(GroupBy::Version) => field(Role::Version).into(),
            Some(GroupBy::Message) => naming::template(&field(Role::Message)).into(),
            Some(GroupBy::Minute) => {
                timestamp(record.time - record.time.rem_euclid(MINUTE)).to_string().into()
            }
        };
        let is_after = record.time >= self.split;
        let cell = &mut self.counts.cells(&name)[usize::from(is_after)];
        cell.count += 1;
        cell.failed += u32::from(failed);
        record.latency.into_iter().for_each(|latency| cell.spread.add(latency));
        // Before the split, the oldest match tells how long this has gone on.
        let order = (!is_after, record.time, self.file, record.line);
        if self.counts.samples.get(SAMPLES - 1).is_none_or(|(worst, _)| order < *worst) {
            self.counts.keep([(order, text(&record.raw[..record.raw.len().min(4096)]))]);
        }
    }

    fn unparsed(&mut self, _: u64, _: &[u8]) {}
}

struct Copier {
    file: usize,
    window: Window,
    room: usize,
    text: Vec<u8>,
    is_whole: bool,
}

impl Sink for Copier {
    fn record(&mut self, record: &Record) {
        if record.counts && self.window.holds(record.time) {
            self.is_whole &= self.text.len() + record.raw.len() < self.room;
            if self.is_whole {
                self.text.extend([record.raw.trim_ascii_end(), b"\n"].concat());
            }
        }
    }

    fn unparsed(&mut self, _: u64, _: &[u8]) {}
}
