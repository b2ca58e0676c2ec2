//! Splits a block of text into records, and hands each to the parser that its first line calls for.

use super::{
    access::{self, Brackets},
    bundles,
    fields::Fields,
    format::Format,
    interpret::{Context, Interpreter},
    journal, json,
    layouts::Layout,
    ltsv,
    names::Role,
    pairs,
    record::Sink,
    streams::Streams,
    table::{Cells, Table},
    value::{self, Level},
    wrappers::Wrapper,
};
use crate::{
    bytes::{at, split_line},
    frames,
    time::{Assumed, Stamp},
};

/// How Node.js, Go, PHP, Python, Rust and C++ begin the line with which they die.
const LAST_WORDS: [&[u8]; 7] = [
    b"FATAL ERROR: ", b"fatal error: ", b"panic: ", b"PHP Fatal error: ", b"Fatal Python error: ",
    b"memory allocation of ", b"terminate called ",
];

/// How a record's first line is written.
#[derive(Clone, Copy, Debug)]
pub(super) enum Head {
    Json,
    Pairs,
    Labelled,
    Access(Brackets),
    Layout,
    Text(Stamp),
    /// Text with no time of its own.
    Untimed,
}

/// Reads the blocks of one file.
pub struct Reader {
    pub(super) core: Interpreter,
    pub(super) wrapper: Option<Wrapper>,
    pub(super) streams: Streams,
    layout: Option<Layout>,
    table: Option<(Table, csv_core::Reader)>,
    reach: usize,
    untimed_records: bool,
}

impl Reader {
    pub fn new(format: &Format) -> Self {
        Self {
            core: Interpreter::new(format),
            wrapper: format.wrapper,
            streams: Streams::default(),
            layout: format.layout.clone(),
            table: format.table.clone().map(|table| (table.clone(), table.reader())),
            reach: format.reach,
            untimed_records: format.untimed_records,
        }
    }

    pub fn assumed(&self) -> Assumed {
        self.core.clock.assumed
    }

    /// Reads whole records. `first_line` is the number of the block's first line, or 0 where that is unknown.
    pub fn read(&mut self, block: &[u8], first_line: u64, sink: &mut impl Sink) {
        if self.table.is_some() {
            self.read_rows(block, first_line, sink);
        } else if let Some(wrapper) = self.wrapper {
            self.read_wrapped(wrapper, block, first_line, sink);
        } else {
            self.read_lines(block, first_line, sink);
        }
        self.flush_streams(sink);
    }

    /// Where the last record that is surely whole ends, in a block of whole lines.
    pub fn last_boundary(&mut self, block: &[u8]) -> Option<usize> {
        let mut starts =
            memchr::memrchr_iter(b'\n', &block[..block.len().checked_sub(1)?]).map(|end| end + 1).peekable();
        while let Some(start) = starts.next() {
            let previous = starts.peek().copied().unwrap_or(0);
            if self.starts_record(split_line(&block[start..]).0, split_line(&block[previous..]).0) {
                return Some(start);
            }
        }
        None
    }

    fn starts_record(&mut self, line: &[u8], previous: &[u8]) -> bool {
        if let Some((table, csv)) = &mut self.table {
            let (mut cells, mut fields) = (Cells::default(), Fields::default());
            cells.read(csv, line);
            table.fill(&cells, &mut fields);
            return self.core.time(&fields).is_some();
        }
        if self.wrapper.is_some() || line.starts_with(b"{\"log\"") {
            return self.ends_output(previous) && self.ends_output(line);
        }
        self.head(line).is_some()
    }

    #[inline(always)]
    pub(super) fn head(&mut self, line: &[u8]) -> Option<Head> {
        let first = *line.first()?;
        if self.layout.as_ref().is_some_and(|layout| layout.may_start(line)) {
            return Some(Head::Layout);
        }
        if first == b'{' && matches!(at(line, 1), b'"' | b' ') {
            return Some(Head::Json);
        }
        self.plain_head(line)
    }

    #[inline(always)]
    fn plain_head(&mut self, line: &[u8]) -> Option<Head> {
        if at(line, 0) <= b' ' {
            let reach = if at(line, 1) == b'[' { 24 } else { 2 };
            let stamp = (at(line, 1) > b' ').then(|| self.core.clock.find(line, reach))??;
            return Some(Head::Text(stamp));
        }
        if let Some(stamp) = self.core.clock.iso(line, 0) {
            return Some(Head::Text(stamp));
        }
        if pairs::starts(line) {
            return Some(Head::Pairs);
        }
        if let Some(brackets) = access::recognise(line) {
            return Some(Head::Access(brackets));
        }
        if ltsv::starts(line) {
            return Some(Head::Labelled);
        }
        match self.core.clock.find(line, self.reach) {
            Some(stamp)
                if stamp.start < 8 || !(line.starts_with(b"# Time") || frames::is_trace_line(line)) =>
            {
                Some(Head::Text(stamp))
            }
            _ => (self.untimed_records && line.starts_with(b"Completed ")).then_some(Head::Untimed),
        }
    }

    fn read_lines(&mut self, block: &[u8], first_line: u64, sink: &mut impl Sink) {
        let step = u64::from(first_line != 0);
        let mut fields = Fields::default();
        let (mut line, mut rest) = split_line(block);
        let (mut head, mut number, mut start) = (self.head(line), first_line, 0);
        while start < block.len() {
            let (record_head, first, record_number) = (head, line, number);
            let tail_start = block.len() - rest.len();
            let mut end = tail_start;
            while !rest.is_empty() {
                (line, rest) = split_line(rest);
                number += step;
                head = self.head(line);
                if head.is_some() {
                    break;
                }
                end = block.len() - rest.len();
            }
            let raw = if end == tail_start { first } else { block[start..end].trim_ascii_end() };
            let tail = raw.get(tail_start - start..).unwrap_or_default();
            let context = Context { raw, line: record_number, ..Context::default() };
            start = end;
            fields.clear();
            match record_head {
                Some(head) if tail.is_empty() => self.record(head, first, &mut fields, context, sink),
                Some(head) => {
                    self.record_with_tail(head, first, &mut fields, Context { tail, ..context }, sink)
                }
                None => self.stray(raw, record_number, sink),
            }
        }
    }

    /// The lines after a text record continue it. After a structured one, they are something else's output.
    #[inline(never)]
    fn record_with_tail<'a>(
        &mut self,
        head: Head,
        first: &'a [u8],
        fields: &mut Fields<'a>,
        context: Context<'a>,
        sink: &mut impl Sink,
    ) {
        let second = split_line(context.tail.trim_ascii_start()).0;
        let indented = at(context.tail, 0) <= b' ';
        if let Head::Text(stamp) = head
            && ((starts_with_level(second) && !first[stamp.end..].contains(&b':'))
                || (indented && first.ends_with(b"]") && !frames::is_trace_line(second)))
        {
            // java.util.logging and .NET give the time and the logger a line of their own.
            self.text(first, stamp, fields);
            let (level, tail) =
                (fields.level.filter(|_| indented), split_line(context.tail.trim_ascii_start()).1);
            fields.clear();
            fields.level = level;
            return self.record(
                Head::Untimed,
                second,
                fields,
                Context { time: Some(stamp.time), tail, ..context },
                sink,
            );
        }
        let continues = match head {
            Head::Layout => true,
            Head::Text(_) | Head::Untimed => {
                indented
                    || frames::is_trace_line(second)
                    || self.untimed_records
                    || frames::has_frames(context.tail)
                    || first.ends_with(b":")
            }
            _ => false,
        };
        if continues {
            self.record(head, first, fields, context, sink);
        } else {
            self.record(head, first, fields, Context { tail: b"", raw: first, ..context }, sink);
            self.stray(context.tail, context.line + u64::from(context.line != 0), sink);
        }
    }

    /// Lines with no time. A stack trace, or a dying runtime's last words, take the time of the record before.
    /// The rest is unparsed.
    #[inline(never)]
    pub(super) fn stray(&mut self, text: &[u8], number: u64, sink: &mut impl Sink) {
        let is_dated = self.core.last_time.is_some();
        if is_dated && frames::has_frames(text) {
            return self.untimed(text, Level::Error, number, sink);
        }
        for (offset, line) in text.split(|byte| *byte == b'\n').enumerate() {
            let number = if number == 0 { 0 } else { number + offset as u64 };
            if is_dated && LAST_WORDS.iter().any(|words| line.starts_with(words)) {
                self.untimed(line, Level::Fatal, number, sink);
            } else if !line.trim_ascii().is_empty() && !line.starts_with(b"# Time") {
                sink.unparsed(number, line);
            }
        }
    }

    fn untimed(&mut self, text: &[u8], level: Level, line: u64, sink: &mut impl Sink) {
        let (first, tail) = split_line(text.trim_ascii_start());
        let context =
            Context { time: self.core.last_time, tail, raw: text, line, repeat: true, ..Context::default() };
        let mut fields = Fields::default();
        fields.level = Some(level);
        self.record(Head::Untimed, first, &mut fields, context, sink);
    }

    /// Parses one record. `fields` and `context` may already hold what a wrapper said.
    #[inline(always)]
    pub(super) fn record<'a>(
        &mut self,
        head: Head,
        line: &'a [u8],
        fields: &mut Fields<'a>,
        mut context: Context<'a>,
        sink: &mut impl Sink,
    ) {
        fields.escaped = matches!(head, Head::Json | Head::Pairs);
        match head {
            Head::Json => {
                if json::parse(line, &mut self.core.keys, fields).is_none() && context.time.is_none() {
                    return sink.unparsed(context.line, line);
                }
                if (fields.has(Role::Payload)
                    || fields.has(Role::Bundle)
                    || fields.has(Role::Value)
                    || !fields.has(Role::Time)
                    // As journald's priority is.
                    || fields.bytes(Role::Level).len() == 1
                    || at(fields.bytes(Role::Message), 0) == b'{')
                    && self.carrier(line, fields, context, sink)
                {
                    return;
                }
            }
            Head::Pairs => pairs::parse(line, &mut self.core.keys, fields),
            Head::Labelled => ltsv::parse(line, &mut self.core.keys, fields),
            Head::Access(brackets) => access::parse(line, brackets, &mut self.core.keys, fields),
            Head::Layout => match self.layout.as_mut().and_then(|layout| layout.parse(context.raw, fields)) {
                Some(latency) => (context.latency, context.tail) = (latency, b""),
                None => return self.without_layout(line, fields, context, sink),
            },
            Head::Text(stamp) => {
                context.time = context.time.or(Some(stamp.time));
                context.shape = self.text(line, stamp, fields);
            }
            Head::Untimed => {
                context.time = context.time.or(self.core.last_time);
                context.shape = Some(self.core.plans.apply(line, true, &mut self.core.keys, fields));
            }
        }
        if !self.core.emit(fields, context, sink) {
            self.timeless(head, line, fields, context, sink);
        }
    }

    #[inline(always)]
    fn text<'a>(&mut self, line: &'a [u8], stamp: Stamp, fields: &mut Fields<'a>) -> Option<u64> {
        let (before, mut after) = (&line[..stamp.start], &line[stamp.end..]);
        if before.len() > 1 || at(before, 0).is_ascii_uppercase() {
            fields.level = level_before(before).or(fields.level);
            if before.len() > 24 || after.is_empty() {
                // The time ends the line or stands inside it, as in Rails' "Started GET / at …".
                self.core.plans.apply(before, true, &mut self.core.keys, fields);
                if after.len() < 4 {
                    after = before;
                }
            }
        }
        let payload = after.strip_prefix(b" ").unwrap_or(after);
        if payload.starts_with(b"{\"") && json::parse(payload, &mut self.core.keys, fields).is_some() {
            fields.escaped = true;
            return None;
        }
        Some(self.core.plans.apply(after, true, &mut self.core.keys, fields))
    }

    #[cold]
    fn without_layout<'a>(
        &mut self,
        line: &'a [u8],
        fields: &mut Fields<'a>,
        context: Context<'a>,
        sink: &mut impl Sink,
    ) {
        match self.plain_head(line).or(context.time.map(|_| Head::Untimed)) {
            Some(head) => self.record(head, line, fields, context, sink),
            None => sink.unparsed(context.line, line),
        }
    }

    /// A line that starts like logfmt may still be text with a time further on.
    #[cold]
    fn timeless<'a>(
        &mut self,
        head: Head,
        line: &'a [u8],
        fields: &mut Fields<'a>,
        context: Context<'a>,
        sink: &mut impl Sink,
    ) {
        match self
            .core
            .clock
            .find(line, 200)
            .filter(|_| matches!(head, Head::Pairs | Head::Labelled | Head::Json))
        {
            Some(stamp) => drop(self.core.emit(fields, Context { time: Some(stamp.time), ..context }, sink)),
            None => sink.unparsed(context.line, line),
        }
    }

    /// Handles a JSON record that carries other records. Returns false if it is an ordinary one after all.
    #[inline(never)]
    fn carrier<'a>(
        &mut self,
        line: &'a [u8],
        fields: &mut Fields<'a>,
        context: Context,
        sink: &mut impl Sink,
    ) -> bool {
        journal::name_by_unit(line, fields);
        if (fields.has(Role::Bundle) || fields.has(Role::Value)) && !fields.has(Role::Time) && !context.repeat
        {
            return bundles::flatten(line, |raw| {
                let mut fields = Fields::default();
                fields.escaped = true;
                json::parse(raw, &mut self.core.keys, &mut fields);
                if !self.core.emit(&mut fields, Context { raw, ..context }, sink) {
                    sink.unparsed(context.line, raw);
                }
            });
        }
        self.carried(fields, context, sink)
    }

    fn read_rows(&mut self, block: &[u8], first_line: u64, sink: &mut impl Sink) {
        let Some((mut table, mut csv)) = self.table.take() else { return };
        let (mut rest, mut number, mut cells) = (block, first_line, Cells::default());
        while !rest.is_empty() {
            let (line, after) = split_line(rest);
            let above_header = number != 0 && number <= table.header_line;
            let length = if above_header || line.is_empty() {
                rest.len() - after.len()
            } else {
                cells.read(&mut csv, rest).max(1)
            };
            let length = length + usize::from(rest[length - 1] == b'\r' && at(rest, length) == b'\n');
            let (raw, line_number) = (&rest[..length], number);
            rest = &rest[length..];
            number += u64::from(first_line != 0) * memchr::memchr_iter(b'\n', raw).count() as u64;
            if let Some(changed) = Table::w3c(line, rest, &self.core.keys) {
                table = changed;
            }
            if above_header || line.is_empty() || table.is_filler(&cells) {
                continue;
            }
            table.plain_numbers(&mut cells);
            let mut fields = Fields::default();
            table.fill(&cells, &mut fields);
            let context = Context { raw: raw.trim_ascii_end(), line: line_number, ..Context::default() };
            if !self.carried(&fields, context, sink) && !self.core.emit(&mut fields, context, sink) {
                sink.unparsed(line_number, line);
            }
        }
        self.table = Some((table, csv));
    }
}

fn starts_with_level(line: &[u8]) -> bool {
    let word = &line[..crate::bytes::run_end(line, 0, |byte| byte.is_ascii_uppercase())];
    line[word.len()..].starts_with(b": ") && Level::named(word).is_some()
}

/// A level written before the time: glog's initial, or a word.
fn level_before(text: &[u8]) -> Option<Level> {
    match text {
        [initial] | [initial, b',', b' ', b'['] | [b'[', initial, b' '] => {
            Level::of_field(&[*initial]).filter(|_| initial.is_ascii_uppercase())
        }
        _ => text[..text.len().min(40)]
            .split(|byte| !byte.is_ascii_alphabetic())
            .take(4)
            .find_map(value::Level::named),
    }
}
