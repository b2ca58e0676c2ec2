//! The sink that counts each record into a summary.

use std::{
    hash::{BuildHasher, Hasher},
    sync::Arc,
};

use foldhash::fast::{FixedState, FoldHasher};

use super::{
    FileStats, OTHER, Summary,
    journeys::Step,
    naming,
    sample::Sample,
    table::{Key, Row, Table},
};
use crate::{
    bytes::text,
    frames::Trace,
    input::{LogFile, Logs},
    parse::{Fields, Kind, Level, Record, Role, Sink, shape::shape, value},
    services,
    time::{SECOND, Window},
};

const MOST_CLIENTS: usize = 10_000;
const UNPARSED_SAMPLES: usize = 3;
/// Only this much of each end of a trace tells it from others.
const TRACE_ENDS: usize = 1024;

/// Counts the records of one file.
pub(crate) struct Collector<'a> {
    summary: &'a mut Summary,
    source: Source<'a>,
    window: Window,
    is_change_log: bool,
    pub stats: FileStats,
}

#[derive(Clone, Copy)]
struct Source<'a> {
    logs: &'a Logs,
    file: &'a LogFile,
    index: usize,
}

impl<'a> Collector<'a> {
    pub fn new(summary: &'a mut Summary, logs: &'a Logs, index: usize) -> Self {
        let (file, window) = (&logs.files[index], summary.window);
        let is_change_log = file.is_change_log();
        Self {
            summary,
            source: Source { logs, file, index },
            window,
            is_change_log,
            stats: FileStats::default(),
        }
    }

    #[inline(always)]
    fn timed(&mut self, record: &Record) {
        let (fields, source) = (record.fields, self.source);
        let mut hasher = source.hasher(record);
        hasher.write(fields.bytes(Role::Method));
        naming::route_parts(subject(record), |part| hasher.write(part));
        if record.kind == Kind::Call {
            hasher.write(fields.bytes(Role::Target));
        }
        let table = &mut self.summary.requests;
        let failed = record.status >= 500 || (record.status == 0 && record.level >= Level::Error);
        let index = source.row(table, hasher.finish(), record, failed);
        let cell = table.cell(index, record.time);
        cell.count += 1;
        cell.failed += u32::from(failed);
        let rejected = (400..500).contains(&record.status);
        cell.rejected += u32::from(rejected);
        if let Some(latency) = record.latency {
            cell.spread.add(latency);
        }
        if let Some(queries) = fields.get(Role::Queries).and_then(value::whole_number) {
            cell.summed += 1;
            cell.sum += f64::from(queries);
        }
        cell.bytes += u64::from(fields.get(Role::Bytes).and_then(value::whole_number).unwrap_or(0));
        if let Some(client) = fields.get(Role::Client) {
            let id = hash(client) as u32;
            cell.client.vote(id, 1);
            if cell.client.lead == 3 && cell.client.leader == id && self.summary.clients.len() < MOST_CLIENTS
            {
                self.summary
                    .clients
                    .entry(id)
                    .or_insert_with(|| services::tidy(&text(client).replace(':', "-")));
            }
        }
        let row = &mut table.rows[index];
        source.keep_samples(row, record);
        let kept = &mut row.refused[usize::from(rejected)];
        if (failed || rejected) && kept.as_ref().is_none_or(|kept| record.time / SECOND > kept.time / SECOND)
        {
            kept.get_or_insert_default().take(record, source.index);
        }
        source.follow(&mut self.summary.journeys, row, record, failed);
    }

    #[inline(never)]
    fn message(&mut self, record: &Record) {
        let (fields, source) = (record.fields, self.source);
        let mut hasher = source.hasher(record);
        hasher.write_u64(record.shape);
        hasher.write_u8(record.level as u8);
        for part in
            [fields.bytes(Role::Error), fields.bytes(Role::Statement), fields.bytes(Role::Stack), record.tail]
        {
            if !part.is_empty() {
                let (start, rest) = part.split_at(part.len().min(TRACE_ENDS));
                // Cuts fall on line ends, which do not move with the length of a number.
                let start = if rest.is_empty() {
                    start
                } else {
                    &start[..memchr::memrchr2(b'\n', b'\\', start).unwrap_or(start.len())]
                };
                let end = &rest[rest.len().saturating_sub(TRACE_ENDS)..];
                hasher.write_u64(
                    shape(start, |_, _| ())
                        ^ shape(&end[memchr::memchr2(b'\n', b'\\', end).unwrap_or(0)..], |_, _| ()),
                );
            }
        }
        let table = &mut self.summary.messages;
        let index = source.row(table, hasher.finish(), record, record.level >= Level::Warn);
        let cell = table.cell(index, record.time);
        cell.count += 1;
        if let Some(latency) = record.latency {
            cell.spread.add(latency);
        }
        let row = &mut table.rows[index];
        source.keep_samples(row, record);
        source.follow(&mut self.summary.journeys, row, record, record.level >= Level::Error);
    }

    #[inline(never)]
    fn readings(&mut self, record: &Record) {
        let (fields, source) = (record.fields, self.source);
        let named =
            fields.get(Role::Name).zip(fields.get(Role::Value)).filter(|_| record.kind == Kind::Metric);
        for (name, reading) in fields.gauges.iter().copied().chain(named) {
            let Some(reading) = value::reading(reading) else { continue };
            let mut hasher = source.hasher(record);
            hasher.write(name);
            hasher.write(fields.bytes(Role::Instance));
            let table = &mut self.summary.metrics;
            let index = table.row(hasher.finish(), || {
                let (name, detail) = (
                    crate::redact::excerpt(&text(name), 160),
                    services::tidy(&text(fields.bytes(Role::Instance))),
                );
                (
                    source.key(Kind::Metric, fields, name, Level::Info, detail),
                    Sample::brief(record, source.index),
                )
            });
            let cell = table.cell(index, record.time);
            (cell.count, cell.summed, cell.sum) = (cell.count + 1, cell.summed + 1, cell.sum + reading);
        }
    }
}

impl Sink for Collector<'_> {
    #[inline(always)]
    fn record(&mut self, record: &Record) {
        let inside = self.window.holds(record.time);
        self.stats.see(record.time, inside, record.counts);
        let is_timed = matches!(record.kind, Kind::Request | Kind::Call | Kind::Span);
        if !is_timed && record.kind != Kind::Metric {
            let source = self.source;
            self.summary.notices.consider(record, source.index, self.is_change_log, || {
                source.service(record.fields).to_string()
            });
        }
        if !inside {
            return;
        }
        if is_timed {
            return self.timed(record);
        }
        if record.kind != Kind::Metric {
            self.message(record);
        }
        if record.kind == Kind::Metric || !record.fields.gauges.is_empty() {
            self.readings(record);
        }
    }

    fn unparsed(&mut self, line: u64, raw: &[u8]) {
        self.stats.unparsed += 1;
        if self.stats.unparsed_samples.len() < UNPARSED_SAMPLES {
            self.stats
                .unparsed_samples
                .push((line, crate::redact::excerpt(&text(&raw[..raw.len().min(2000)]), 160)));
        }
    }
}

#[inline(always)]
fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    hasher.write(bytes);
    hasher.finish()
}

/// The route of a request or call, or the operation of a span.
#[inline(always)]
fn subject<'a>(record: &Record<'_, 'a>) -> &'a [u8] {
    match record.kind {
        Kind::Span => record.fields.bytes(Role::Name),
        _ => record.fields.get(Role::Route).unwrap_or(record.fields.bytes(Role::Path)),
    }
}

impl Source<'_> {
    /// A hasher that has seen whose record it is.
    #[inline(always)]
    fn hasher(self, record: &Record) -> FoldHasher<'static> {
        const STATE: &FixedState = &FixedState::with_seed(0);
        let mut hasher = STATE.build_hasher();
        hasher.write_u64((self.index as u64) << 8 | record.kind as u64);
        if let Some(owner) = record.fields.get(Role::Service).or(record.fields.get(Role::Instance)) {
            hasher.write(owner);
        }
        if let Some(version) = record.fields.get(Role::Version) {
            hasher.write(version);
        }
        hasher
    }

    /// Trouble always gets a row of its own, since its first occurrence may be its only one.
    #[inline(always)]
    fn row(self, table: &mut Table, shortcut: u64, record: &Record, is_trouble: bool) -> usize {
        if is_trouble || !table.is_stranger(shortcut) {
            return table.row(shortcut, || self.describe(record));
        }
        let other = || {
            (
                self.key(record.kind, record.fields, OTHER.into(), Level::Info, String::new()),
                Sample::brief(record, self.index),
            )
        };
        table.row(self.hasher(record).finish(), other)
    }

    fn service(self, fields: &Fields) -> Arc<str> {
        let instance = || {
            let instance = text(fields.get(Role::Instance)?);
            let service = services::of_instance(&instance);
            // A bare host name says less than the file's name does.
            let is_pod = service.len() + 10 < instance.len()
                || self.file.format.name.contains(" in ")
                || self.file.service.is_empty()
                || (self.file.format.name.ends_with("sv") && self.file.format.name != "ltsv");
            Some(service).filter(|service| is_pod && service.starts_with(char::is_alphabetic))
        };
        let named = fields.get(Role::Service).map(|name| services::tidy(&text(name))).or_else(instance);
        let service = named.map_or_else(|| self.file.service.clone(), Arc::from);
        self.logs.service.clone().filter(|given| services::same(given, &service)).unwrap_or(service)
    }

    fn key(self, kind: Kind, fields: &Fields, text: String, level: Level, detail: String) -> Key {
        let version = services::tidy(&crate::bytes::text(fields.bytes(Role::Version)));
        Key {
            kind,
            service: self.service(fields),
            stream: self.file.stream.clone(),
            text,
            level,
            detail,
            version,
        }
    }

    #[cold]
    fn describe(self, record: &Record) -> (Key, Sample) {
        let (fields, sample) = (record.fields, Sample::of(record, self.index));
        let field = |role: Role| {
            let mut plain = Vec::new();
            crate::quoted::unescape(fields.bytes(role), &mut plain);
            text(if fields.escaped { &plain } else { fields.bytes(role) })
        };
        let (name, level) = match record.kind {
            Kind::Statement => {
                let continued = if record.tail.first().is_some_and(u8::is_ascii_whitespace) {
                    text(record.tail)
                } else {
                    String::new()
                };
                (naming::statement(&(field(Role::Statement) + " " + &continued)), Level::Info)
            }
            Kind::Message | Kind::Metric => {
                let detail = sample.detail();
                let trace =
                    if detail.trim_end().contains('\n') { Trace::parse(&detail) } else { Trace::default() };
                let parts = [field(Role::Message), field(Role::ErrorType), field(Role::Error)];
                let firsts = parts.iter().filter_map(|part| part.lines().next()).collect::<Vec<_>>();
                let level = if trace.frames.is_empty() || record.level == Level::Warn {
                    record.level
                } else {
                    record.level.max(Level::Error)
                };
                (naming::error_template(&trace, &firsts.join(": ")), level)
            }
            Kind::Span => (naming::route(subject(record)), Level::Info),
            Kind::Request | Kind::Call => {
                let method = crate::redact::excerpt(&field(Role::Method), 80);
                (format!("{method} {}", naming::route(subject(record))).trim().to_owned(), Level::Info)
            }
        };
        let callee = || {
            fields
                .get(Role::Target)
                .or(fields.get(Role::Path))
                .and_then(|host| services::of_host(&text(host)))
        };
        let detail = (record.kind == Kind::Call).then(callee).flatten().unwrap_or_default();
        (self.key(record.kind, fields, name, level, detail), sample)
    }

    #[inline(always)]
    fn keep_samples(self, row: &mut Row, record: &Record) {
        if record.time < row.first.time {
            row.first.take(record, self.index);
        }
        let better = match record.latency {
            Some(latency) => latency > row.notable.latency,
            None => row.notable.latency == 0 && record.time / SECOND > row.notable.time / SECOND,
        };
        if better {
            row.notable.take(record, self.index);
        }
    }

    #[inline(always)]
    fn follow(self, journeys: &mut super::Journeys, row: &Row, record: &Record, failed: bool) {
        let Some(id) = record.fields.get(Role::RequestId).map(hash).filter(|id| journeys.wants(*id)) else {
            return;
        };
        let [span, parent] = [Role::SpanId, Role::ParentId]
            .map(|role| record.fields.get(role).map_or(0, |id| hash(id) as u32 | 1));
        let latency = u32::try_from(record.latency.unwrap_or(0)).unwrap_or(u32::MAX);
        let (file, line) = (self.index as u32, u32::try_from(record.line).unwrap_or(0));
        journeys.push(Step {
            id,
            time: record.time,
            key: row.key.clone(),
            latency,
            failed,
            span,
            parent,
            file,
            line,
        });
    }
}
