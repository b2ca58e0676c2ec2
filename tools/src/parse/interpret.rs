//! Turns a record's fields into typed values, and decides what kind of record it is.

use bstr::ByteSlice;
use foldhash::HashMap;

use super::{
    fields::Fields,
    format::Format,
    keys::Keys,
    names::Role,
    plans::Plans,
    record::{Kind, Record, Sink},
    value::{self, Level, Unit},
};
use crate::time::{Clock, Micros};

/// Requests whose first line waits for their last. Past this many, the waiting ones are forgotten.
const MOST_OPEN: usize = 20_000;

/// What is known of a record besides its fields.
#[derive(Clone, Copy, Default)]
pub(super) struct Context<'a> {
    pub time: Option<Micros>,
    pub latency: Option<u64>,
    /// The shape of the message, if it has been read as prose already.
    pub shape: Option<u64>,
    pub tail: &'a [u8],
    pub raw: &'a [u8],
    pub line: u64,
    pub repeat: bool,
}

/// The state that reading a file builds up.
#[derive(Clone)]
pub(super) struct Interpreter {
    pub clock: Clock,
    pub keys: Keys,
    pub plans: Plans,
    pub last_time: Option<Micros>,
    last_stamp: (Vec<u8>, Micros),
    unit: Unit,
    unit_is_set: bool,
    paired: bool,
    open: HashMap<Vec<u8>, [Vec<u8>; 3]>,
}

impl Interpreter {
    pub fn new(format: &Format) -> Self {
        Self {
            clock: format.clock.fresh(),
            keys: Keys::new(format.own_fields.clone()),
            plans: Plans::default(),
            last_time: None,
            last_stamp: (Vec::new(), 0),
            unit: format.unit,
            unit_is_set: format.unit_is_set,
            paired: format.paired,
            open: HashMap::default(),
        }
    }

    #[inline(always)]
    pub fn time(&mut self, fields: &Fields) -> Option<Micros> {
        let text = fields.bytes(Role::Time);
        match self.clock.iso(text, 0) {
            Some(stamp) => Some(stamp.time),
            None if !text.is_empty() && text == self.last_stamp.0 => Some(self.last_stamp.1),
            None => self.unusual_time(text, fields.bytes(Role::Date)),
        }
    }

    #[inline(never)]
    fn unusual_time(&mut self, text: &[u8], date: &[u8]) -> Option<Micros> {
        if !date.is_empty() && text.len() < 19 {
            return self.clock.value(&[date, b" ", text].concat()).or_else(|| self.clock.value(date));
        }
        let time = self.clock.value(text)?;
        text.clone_into(&mut self.last_stamp.0);
        self.last_stamp.1 = time;
        Some(time)
    }

    /// Sends the record to the sink. Returns false if it has no time.
    #[inline(always)]
    pub fn emit<'a>(
        &mut self,
        fields: &mut Fields<'a>,
        mut context: Context<'a>,
        sink: &mut impl Sink,
    ) -> bool {
        // Here and below, a closure would not be inlined, and this runs for every record.
        let time = if context.time.is_some() { context.time } else { self.time(fields) };
        let Some(time) = time else { return false };
        self.last_time = Some(time);
        if let Some(request) = fields.get(Role::Request) {
            fields.infer_request(request);
        }
        let addressed = |fields: &Fields| fields.has(Role::Path) || fields.has(Role::Route);
        let answered = |fields: &Fields| fields.has(Role::Status) || fields.has(Role::Latency);
        if context.shape.is_none() && !(addressed(fields) && answered(fields)) {
            context.shape = self.read_message(fields);
        }
        // An error may repeat the request and status that its last line is yet to report.
        if self.paired
            && addressed(fields)
            && !fields.has(Role::Latency)
            && self.open.contains_key(fields.bytes(Role::RequestId))
        {
            fields.remove(Role::Status);
        }
        if self.paired && addressed(fields) != answered(fields) {
            return self.pair(fields, Context { time: Some(time), ..context }, sink);
        }
        self.send(fields, time, context, sink);
        true
    }

    fn read_message(&mut self, fields: &mut Fields) -> Option<u64> {
        fields.get(Role::Message).map(|message| self.plans.apply(message, false, &mut self.keys, fields))
    }

    /// Rails and Fastify log a request's path when it starts, and its outcome on another line.
    #[inline(never)]
    fn pair(&mut self, fields: &Fields, context: Context, sink: &mut impl Sink) -> bool {
        const CARRIED: [Role; 3] = [Role::Method, Role::Path, Role::Client];
        let (id, time) = (fields.bytes(Role::RequestId), context.time.unwrap_or_default());
        let start;
        let mut joined = fields.clone();
        if fields.has(Role::Method) && fields.has(Role::Path) {
            if self.open.len() >= MOST_OPEN {
                self.open.clear();
            }
            self.open.insert(id.to_vec(), CARRIED.map(|role| fields.bytes(role).to_vec()));
        } else if fields.has(Role::Status)
            && let Some(values) = self.open.remove(id)
        {
            start = values;
            CARRIED.into_iter().zip(&start).for_each(|(role, value)| joined.infer(role, value));
        }
        self.send(&mut joined, time, context, sink);
        true
    }

    #[inline(always)]
    fn send<'a>(
        &mut self,
        fields: &mut Fields<'a>,
        time: Micros,
        context: Context<'a>,
        sink: &mut impl Sink,
    ) {
        let mut level = fields.get(Role::Level).and_then(Level::of_field).or(fields.level);
        let status = match fields.get(Role::Status) {
            Some(&[a @ b'1'..=b'5', b @ b'0'..=b'9', c @ b'0'..=b'9']) => {
                u16::from(a - b'0') * 100 + u16::from(b - b'0') * 10 + u16::from(c - b'0')
            }
            Some(word) if is_failure(word) => {
                level = level.max(Some(Level::Error));
                0
            }
            _ => 0,
        };
        let unit = fields.unit.filter(|_| !self.unit_is_set).unwrap_or(self.unit);
        let mut latency = match fields.get(Role::Latency) {
            Some(text) if context.latency.is_none() => value::duration(text, unit),
            _ => context.latency,
        };
        if let Some(end) = fields.get(Role::EndTime).and_then(|end| self.clock.value(end)) {
            latency = Some((end - time).max(0) as u64);
        }
        let has_error = fields.has(Role::Stack) || fields.has(Role::Error);
        let level = match level {
            // pino-http logs a request's exception at the level of every other request.
            Some(level) if has_error && status >= 500 => level.max(Level::Error),
            level => level.unwrap_or(if has_error { Level::Error } else { Level::Info }),
        };
        let kind = kind(fields, status != 0 || latency.is_some());
        let mut shape = context.shape.unwrap_or_default();
        let also_message = kind != Kind::Message
            && (level >= Level::Warn || !context.tail.is_empty())
            && (has_error || !context.tail.is_empty() || tells_of_failure(fields));
        if context.shape.is_none() && (kind == Kind::Message || also_message) {
            shape = self.read_message(fields).unwrap_or_default();
        }
        let Context { tail, raw, line, repeat, .. } = context;
        let mut record =
            Record { kind, time, level, status, latency, shape, fields, tail, raw, line, counts: !repeat };
        sink.record(&record);
        if also_message {
            (record.kind, record.counts, record.latency) = (Kind::Message, false, None);
            sink.record(&record);
        }
    }
}

#[inline(always)]
fn kind(fields: &Fields, answered: bool) -> Kind {
    let has = |role| fields.has(role);
    if has(Role::SpanId) && has(Role::Name) && answered && !has(Role::Message) {
        return Kind::Span;
    }
    if !answered {
        let sample = (has(Role::Name) && has(Role::Value) && !has(Role::Flag)) || !fields.gauges.is_empty();
        return match () {
            () if sample && !has(Role::Message) => Kind::Metric,
            () if has(Role::Statement) => Kind::Statement,
            () => Kind::Message,
        };
    }
    // Only a server knows its client; a record that names another host instead is an outgoing call.
    let outgoing = !has(Role::Client) && (has(Role::Target) || fields.bytes(Role::Path).starts_with(b"http"));
    match () {
        () if outgoing => Kind::Call,
        () if has(Role::Path) || has(Role::Route) || (has(Role::Method) && has(Role::Status)) => {
            Kind::Request
        }
        () if has(Role::Statement) => Kind::Statement,
        () => Kind::Message,
    }
}

fn is_failure(status: &[u8]) -> bool {
    const WORDS: [&str; 8] = [
        "error", "failed", "failure", "internal", "unavailable", "deadlineexceeded", "deadline_exceeded",
        "status_code_error",
    ];
    WORDS.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(status))
}

/// Whether a request's message says more than that the request ended.
fn tells_of_failure(fields: &Fields) -> bool {
    let message = fields.bytes(Role::Message);
    let after_path = message.split_once_str(fields.bytes(Role::Path)).filter(|_| fields.has(Role::Path));
    let has_reason = || {
        fields.bytes(Role::Status).starts_with(b"5")
            && after_path.is_some_and(|(_, rest)| rest.contains_str(": "))
    };
    ["xception", "Error", "error:", "time", "Timeout", "refused", "failed:"]
        .iter()
        .any(|word| message.contains_str(word))
        || has_reason()
}
