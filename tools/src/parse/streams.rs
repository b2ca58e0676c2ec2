//! Reassembles a program's output from wrapped lines: split lines are joined, and a stack trace stays with its record.

use std::sync::LazyLock;

use bstr::ByteSlice;
use memchr::memmem::Finder;

use super::{
    fields::Fields,
    interpret::Context,
    journal, json,
    names::Role,
    reader::{Head, Reader},
    record::Sink,
    value::{self, Level},
    wrappers::{Wrapped, Wrapper},
};
use crate::{
    bytes::{at, split_line},
    frames,
    time::Micros,
};

/// What a carrying record says about its payload.
const INHERITED: [Role; 6] =
    [Role::Service, Role::Instance, Role::Version, Role::RequestId, Role::SpanId, Role::Level];
/// Programs whose lines interleave in one file. Past this many, all waiting records are sent on.
const MOST_STREAMS: usize = 64;
const LONGEST_RECORD: usize = 1 << 20;
static STDERR: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""stream":"stderr""#));

/// A record that later lines may still add to.
#[derive(Default)]
struct Pending {
    text: Vec<u8>,
    inherited: [Vec<u8>; INHERITED.len()],
    stderr: bool,
    time: Option<Micros>,
    zoned: bool,
    level: Option<Level>,
    line: u64,
    partial: bool,
    is_continued: bool,
}

#[derive(Default)]
pub(super) struct Streams {
    pending: Vec<Pending>,
    latest: usize,
    scratch: [Vec<u8>; 2],
    /// Set while a payload is parsed, whose own fields are then never taken for another payload.
    inside: bool,
}

impl Reader {
    pub(super) fn read_wrapped(
        &mut self,
        wrapper: Wrapper,
        mut block: &[u8],
        mut number: u64,
        sink: &mut impl Sink,
    ) {
        while !block.is_empty() {
            let line;
            (line, block) = split_line(block);
            if let Some(wrapped) = wrapper.unwrap(line, &mut self.core.clock) {
                self.push(wrapped, None, number, sink);
            } else if line.is_empty() {
                // Every real line is wrapped, so this one came with the saving.
            } else if self.head(line).is_some() {
                self.push(Wrapped { payload: line, ..Wrapped::default() }, None, number, sink);
            } else if let Some(pending) = self
                .streams
                .pending
                .get_mut(self.streams.latest)
                .filter(|_| at(line, 0) <= b' ' || frames::is_trace_line(line))
            {
                pending.append(b"\n", line);
            } else {
                self.stray(line, number, sink);
            }
            number += u64::from(number != 0);
        }
    }

    /// Reads the log line that a JSON record or a row carries. Returns false if there is none.
    pub(super) fn carried(&mut self, fields: &Fields, context: Context, sink: &mut impl Sink) -> bool {
        let message = fields.get(Role::Message).filter(|message| {
            message.starts_with(b"{\\\"")
                || message.starts_with(b"{\"")
                || (self.core.keys.has_seen("__CURSOR")
                    || !fields.escaped
                        && !fields.has(Role::Level)
                        && !fields.has(Role::Path)
                        && !fields.has(Role::Version)
                        && !fields.has(Role::Flag))
        });
        let payload = fields
            .get(Role::Payload)
            .filter(|payload| !fields.has(Role::Message) && value::whole_number(payload).is_none());
        let Some(payload) = payload.or(message).filter(|_| !self.streams.inside) else { return false };
        let time = context.time.or_else(|| self.core.time(fields));
        let [mut text, mut inner] = std::mem::take(&mut self.streams.scratch);
        text.clear();
        if let Some(bytes) = journal::listed_bytes(payload) {
            text.extend(bytes);
        } else if fields.escaped {
            crate::quoted::unescape(payload, &mut text);
        } else {
            text.extend_from_slice(payload);
        }
        let mut docker = context.raw.starts_with(b"{\"log\":");
        let mut stderr = docker && STDERR.find(context.raw).is_some();
        if text.starts_with(b"{\"log\":") {
            let mut wrapper = Fields::default();
            json::parse(&text, &mut self.core.keys, &mut wrapper);
            inner.clear();
            crate::quoted::unescape(wrapper.bytes(Role::Payload), &mut inner);
            drop(wrapper);
            std::mem::swap(&mut text, &mut inner);
            (docker, stderr) = (false, false);
        }
        let length = value::strip_controls(&mut text);
        // Docker cuts lines at 16 KiB, and only the last piece ends in a newline.
        let partial = docker && length >= 16_000 && !text[..length].ends_with(b"\n");
        let payload = if partial { &text[..length] } else { text[..length].trim_ascii_end() };
        self.push(
            Wrapped { payload, time, zoned: true, stderr, partial, ..Wrapped::default() },
            Some(fields),
            context.line,
            sink,
        );
        self.streams.scratch = [text, inner];
        true
    }

    fn push(&mut self, line: Wrapped, carrier: Option<&Fields>, number: u64, sink: &mut impl Sink) {
        let own = [line.service, line.instance, b"", b"", b"", b""];
        let inherited = carrier.map_or(own, |fields| INHERITED.map(|role| fields.bytes(role)));
        // glibc is very slow to compare empty slices, whose pointers dangle.
        let equal =
            |(kept, own): (&Vec<u8>, &[u8])| kept.len() == own.len() && (own.is_empty() || kept == own);
        let same = |pending: &Pending| {
            pending.stderr == line.stderr && pending.inherited[..2].iter().zip(inherited).all(equal)
        };
        let index = self.streams.pending.iter().position(same).unwrap_or_else(|| {
            if self.streams.pending.len() >= MOST_STREAMS {
                self.flush_streams(sink);
            }
            self.streams.pending.push(Pending::default());
            self.streams.pending.len() - 1
        });
        self.streams.latest = index;
        let mut pending = std::mem::take(&mut self.streams.pending[index]);
        let waiting = pending.line != 0;
        if waiting && pending.partial {
            pending.append(b"", line.payload);
        } else if waiting && self.continues(&pending, &line) {
            pending.append(b"\n", line.payload);
            pending.is_continued |= !line.payload.is_empty();
        } else {
            if waiting {
                self.send(&pending, sink);
            }
            line.payload.clone_into(&mut pending.text);
            inherited.iter().zip(&mut pending.inherited).for_each(|(value, kept)| (*value).clone_into(kept));
            (pending.stderr, pending.time, pending.zoned, pending.level) =
                (line.stderr, line.time, line.zoned, line.level);
            // Stored from 1, so that 0 can mean that nothing waits.
            pending.line = number + 1;
            pending.is_continued = false;
        }
        pending.partial = line.partial;
        self.streams.pending[index] = pending;
    }

    fn continues(&mut self, pending: &Pending, line: &Wrapped) -> bool {
        let text = line.payload;
        if at(text, 0) == b'{' || (at(text, 0).is_ascii_digit() && self.head(text).is_some()) {
            return false;
        }
        let structured = pending.text.starts_with(b"{");
        let soon =
            line.time.zip(pending.time).is_none_or(|(now, then)| (now - then).abs() < crate::time::SECOND);
        let in_trace = || pending.is_continued || frames::opens_trace(split_line(&pending.text).0);
        // Spring leaves a line empty between a message and its trace.
        let indented = text.is_empty() || (text[0] <= b' ' && (line.time.is_none() || in_trace()));
        // Rust gives a panic's message a line of its own.
        let is_announced = pending.text.ends_with(b":") && in_trace();
        !structured
            && soon
            && (indented || is_announced || (frames::is_trace_line(text) && self.head(text).is_none()))
    }

    /// Whether a block may end after this wrapped line, or start with it.
    pub(super) fn ends_output(&mut self, line: &[u8]) -> bool {
        let mut unescaped = Vec::new();
        let wrapped = match self.wrapper {
            Some(wrapper) => wrapper.unwrap(line, &mut self.core.clock),
            None => {
                crate::quoted::unescape(
                    line.get(8..crate::quoted::closing_quote(line, 8)).unwrap_or_default(),
                    &mut unescaped,
                );
                Some(Wrapped {
                    payload: &unescaped,
                    partial: unescaped.len() >= 16_000,
                    ..Wrapped::default()
                })
            }
        };
        wrapped.is_some_and(|wrapped| {
            !wrapped.partial && at(wrapped.payload, 0) > b' ' && !frames::is_trace_line(wrapped.payload)
        })
    }

    pub(super) fn flush_streams(&mut self, sink: &mut impl Sink) {
        let mut waiting = std::mem::take(&mut self.streams.pending);
        waiting.sort_by_key(|pending| pending.line);
        waiting.iter().filter(|pending| pending.line != 0).for_each(|pending| self.send(pending, sink));
    }

    fn send(&mut self, pending: &Pending, sink: &mut impl Sink) {
        let raw = pending.text.trim_ascii_end().trim_start_with(|first| first == '\n');
        if raw.is_empty() {
            return;
        }
        let (first, tail) = split_line(raw);
        let mut fields = Fields::default();
        // journald's default priority says nothing of a line's own level.
        let inherited = INHERITED.into_iter().zip(&pending.inherited);
        inherited
            .filter(|(role, value)| *role != Role::Level || *value != b"6")
            .for_each(|(role, value)| fields.infer(role, value));
        let head = self.head(first);
        let own_time = matches!(head, Some(Head::Text(_) | Head::Access(_) | Head::Layout));
        let time = pending.time.filter(|_| pending.zoned || !own_time);
        if head.is_none() {
            fields.level = pending.level.or(frames::has_frames(tail).then_some(Level::Error));
            if time.is_none() {
                return self.stray(raw, pending.line - 1, sink);
            }
        }
        self.streams.inside = true;
        let context = Context { time, tail, raw, line: pending.line - 1, ..Context::default() };
        self.record(head.unwrap_or(Head::Untimed), first, &mut fields, context, sink);
        self.streams.inside = false;
    }
}

impl Pending {
    fn append(&mut self, joint: &[u8], more: &[u8]) {
        if self.text.len() < LONGEST_RECORD {
            self.text.extend_from_slice(joint);
            self.text.extend_from_slice(more);
        }
    }
}
