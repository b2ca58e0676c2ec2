//! Works out from a sample how a file is written.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::{
    layouts::Layout,
    names::{Meaning, Role},
    reader::{Head, Reader},
    record::{Kind, Record, Sink},
    table::Table,
    value::{self, Unit},
    wrappers::Wrapper,
};
use crate::{
    bytes::split_line,
    rules::FormatRule,
    time::{Assumed, Clock, Micros},
};

/// How far into a line its time may start.
const REACH: usize = 200;
/// The same where the file's lines start with their times: a later time is then part of a message.
const SHORT_REACH: usize = 32;

/// A library, text that gives it away, and the unit in which it writes a bare duration.
const LIBRARY_UNITS: [(&str, &[&str], Unit); 9] = [
    ("Caddy", &["\"ts\"", "\"resp_headers\""], Unit::S),
    ("zap", &["\"ts\"", "\"caller\""], Unit::S),
    ("Sidekiq", &[" jid=", " elapsed="], Unit::S),
    ("Traefik", &["\"DownstreamStatus\""], Unit::Ns),
    ("Lograge", &["controller=", "action="], Unit::Ms),
    ("Lograge as JSON", &["\"controller\"", "\"action\""], Unit::Ms),
    ("Serilog", &["\"@t\""], Unit::Ms),
    ("Serilog's first JSON", &["\"MessageTemplate\""], Unit::Ms),
    ("slog", &["\"time\"", "\"INFO\"", "\"msg\""], Unit::Ns),
];

#[derive(Clone)]
pub struct Format {
    pub name: String,
    pub clock: Clock,
    /// The unit of latencies whose value and name state none.
    pub unit: Unit,
    /// The field that plays each role, for display.
    pub fields: BTreeMap<Role, String>,
    /// The unit that latencies are read in, and how that is known.
    pub unit_basis: Option<(Unit, UnitBasis)>,
    pub assumed: Assumed,
    /// What the settings say of the file and the file does not bear out, in sentences.
    pub unheeded: Vec<String>,
    pub(super) unit_is_set: bool,
    pub(super) own_fields: BTreeMap<Role, String>,
    pub(super) wrapper: Option<Wrapper>,
    pub(super) layout: Option<Layout>,
    pub(super) table: Option<Table>,
    pub(super) reach: usize,
    pub(super) paired: bool,
    pub(super) untimed_records: bool,
    /// The format itself says that times without a zone are in UTC.
    is_in_utc: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitBasis {
    Settings,
    Name,
    Format,
    /// Guessed from the size of the values.
    Size,
}

impl UnitBasis {
    pub fn describe(self) -> &'static str {
        ["by the settings", "by the field's name", "by the format", "guessed from the size of the values"]
            [self as usize]
    }
}

/// What a trial reading found.
#[derive(Default)]
pub struct Trial {
    pub times: Vec<Micros>,
    pub ids: Vec<(Vec<u8>, Micros)>,
    bare_latencies: Vec<f64>,
    fractional: bool,
    named_unit: Option<Unit>,
    opened: usize,
    closed: usize,
    spans: usize,
    services: Vec<String>,
}

impl Trial {
    /// The service that the records name, if many do and all name the same. A few may only be quoting a client.
    pub fn only_service(&self) -> Option<&str> {
        let is_common = 4 * self.services.len() >= self.times.len();
        let is_alone = |first: &&String| self.services.iter().all(|other| other == *first);
        self.services.first().filter(|first| is_common && is_alone(first)).map(String::as_str)
    }
}

impl Sink for Trial {
    fn record(&mut self, record: &Record) {
        let fields = record.fields;
        self.times.push(record.time);
        self.ids.extend(fields.get(Role::RequestId).map(|id| (id.to_vec(), record.time)));
        if let Some(text) =
            fields.get(Role::Latency).filter(|text| !value::states_unit(text) && !fields.has(Role::EndTime))
        {
            self.named_unit = self.named_unit.or(fields.unit);
            if fields.unit.is_none() {
                self.bare_latencies.extend(value::leading_number(text).map(|(number, _)| number));
                self.fractional |= text.contains(&b'.');
            }
        }
        self.services.extend(fields.get(Role::Service).map(crate::bytes::text));
        let unjoined = record.kind == Kind::Message;
        self.opened += usize::from(unjoined && fields.has(Role::Method) && fields.has(Role::Path));
        self.closed += usize::from(unjoined && record.status != 0);
        self.spans += usize::from(record.kind == Kind::Span);
    }

    fn unparsed(&mut self, _: u64, _: &[u8]) {}
}

impl Format {
    pub fn detect(sample: &[u8], rule: &FormatRule, mut clock: Clock) -> Self {
        clock.order = rule.date_order;
        let mut format = Self {
            name: String::new(),
            clock,
            unit: rule.unit.unwrap_or(Unit::Ms),
            fields: BTreeMap::new(),
            unit_basis: None,
            assumed: Assumed::default(),
            unheeded: Vec::new(),
            unit_is_set: rule.unit.is_some(),
            own_fields: rule.fields.clone(),
            wrapper: None,
            layout: Layout::from_rule(rule).ok().flatten(),
            table: None,
            reach: REACH,
            paired: false,
            untimed_records: false,
            is_in_utc: false,
        };
        let lines: Vec<&[u8]> =
            sample.lines().filter(|line| !line.trim_ascii().is_empty()).take(200).collect();
        if format.layout.is_none() {
            format.detect_framing(sample, &lines);
        }
        if format.is_in_utc {
            format.clock.zone = jiff::tz::TimeZone::UTC;
        }
        format.untimed_records = lines.iter().any(|line| line.starts_with(b"Started "))
            && lines.iter().any(|line| line.starts_with(b"Completed "));
        let (mut trial, mut reader) = format.trial(sample, 1);
        if trial.times.is_empty() {
            format.clock.dateless = true;
            (trial, reader) = format.trial(sample, 1);
        }
        let proven = reader.core.clock.proven_order();
        format.assumed = Assumed {
            order: reader.assumed().order.filter(|_| proven.is_none() && rule.date_order.is_none()),
            ..reader.assumed()
        };
        format.clock.order = rule.date_order.or(proven).or(format.assumed.order);
        let clock = &reader.core.clock;
        format.clock.stated_offset = clock.stated_offset.or_else(|| {
            lines.iter().filter(|_| format.assumed.zone).take(30).find_map(|line| clock.restated_offset(line))
        });
        format.paired = trial.opened > 0 && trial.closed > 0;
        format.describe(&lines, &mut reader);
        format.choose_unit(&mut trial, sample);
        format.check_rule(rule, sample, &lines);
        format
    }

    /// Reads a sample, without keeping anything but the facts about its format.
    pub fn trial(&self, sample: &[u8], first_line: u64) -> (Trial, Reader) {
        let (mut trial, mut reader) = (Trial::default(), Reader::new(self));
        reader.read(sample, first_line, &mut trial);
        (trial, reader)
    }

    /// Whether a record depends on earlier ones, so that the file must be read in order.
    pub fn is_sequential(&self) -> bool {
        self.paired || self.table.as_ref().is_some_and(Table::is_w3c)
    }

    fn detect_framing(&mut self, sample: &[u8], lines: &[&[u8]]) {
        let mut reader = Reader::new(self);
        self.table = Table::detect(sample, &reader.core.keys, &mut reader.core.clock);
        if let Some(table) = &self.table {
            let says_utc =
                table.columns.iter().any(|(name, _)| name.to_ascii_lowercase().contains_str("utc"));
            self.is_in_utc = table.is_w3c() || says_utc;
            return;
        }
        let flush: Vec<&[u8]> = lines.iter().copied().filter(|line| line[0] > b' ').collect();
        let clock = &mut reader.core.clock;
        self.wrapper = Wrapper::ALL.into_iter().find(|wrapper| {
            let wrapped = flush.iter().filter(|line| wrapper.unwrap(line, clock).is_some()).count();
            wrapped * 2 > flush.len()
        });
        self.layout = match self.wrapper {
            Some(wrapper) => Layout::detect(
                flush.iter().filter_map(|line| Some(wrapper.unwrap(line, clock)?.payload)),
                &reader.core.keys,
            ),
            None => {
                let rests = std::iter::successors(Some(sample), |rest| {
                    Some(split_line(rest).1).filter(|rest| !rest.is_empty())
                });
                Layout::detect(rests.take(200).map(|rest| &rest[..rest.len().min(4096)]), &reader.core.keys)
            }
        };
        self.is_in_utc = self.layout.iter().flat_map(Layout::roles).any(|(name, _)| name == "time_utc");
        let starts: Vec<usize> =
            flush.iter().filter_map(|line| Some(reader.core.clock.find(line, REACH)?.start)).collect();
        if self.wrapper.is_none()
            && !starts.is_empty()
            && starts.iter().filter(|start| **start < 8).count() * 10 >= starts.len() * 9
        {
            self.reach = SHORT_REACH;
        }
    }

    fn describe(&mut self, lines: &[&[u8]], reader: &mut Reader) {
        let mut heads = BTreeMap::<&str, usize>::new();
        for line in lines {
            let payload = self
                .wrapper
                .and_then(|wrapper| wrapper.unwrap(line, &mut reader.core.clock))
                .map_or(*line, |w| w.payload);
            let name = match reader.head(payload) {
                Some(Head::Json) if payload.starts_with(b"{\"log\":") => "docker-json",
                Some(Head::Json) => "json",
                Some(Head::Pairs) => "logfmt",
                Some(Head::Labelled) => "ltsv",
                Some(Head::Access(_)) => "access",
                Some(Head::Text(_))
                    if [" LOG:  ", " ERROR:  ", " FATAL:  ", " DETAIL:  ", " STATEMENT:  "]
                        .iter()
                        .any(|mark| payload.contains_str(mark)) =>
                {
                    "postgresql"
                }
                Some(_) => "text",
                None => continue,
            };
            *heads.entry(name).or_default() += 1;
        }
        let commonest = heads.into_iter().max_by_key(|(_, count)| *count).map_or("text", |(name, _)| name);
        let name = self
            .table
            .as_ref()
            .map(Table::name)
            .or(self.layout.as_ref().map(|layout| layout.name))
            .unwrap_or(commonest);
        self.name = self.wrapper.map_or(name.to_owned(), |wrapper| format!("{name} in {}", wrapper.name()));

        let columns = self.table.iter().flat_map(|table| &table.columns);
        let columns = columns.filter_map(|(name, meaning)| Some((name.to_str().ok()?, (*meaning)?)));
        let mut named: Vec<(&str, Meaning)> = reader
            .core
            .keys
            .understood()
            .chain(columns)
            .chain(self.layout.iter().flat_map(Layout::roles))
            .collect();
        named.sort_by_key(|(_, meaning)| meaning.rank);
        let shown =
            named.into_iter().filter(|(_, meaning)| !matches!(meaning.role, Role::Gauge | Role::Bundle));
        self.fields = shown.map(|(name, meaning)| (meaning.role, crate::redact::clip(name, 60))).collect();
        self.assumed.zone &= !self.is_in_utc;
    }

    fn check_rule(&mut self, rule: &FormatRule, sample: &[u8], lines: &[&[u8]]) {
        let is_own = rule.regex.is_some() || rule.log_format.is_some();
        if self
            .layout
            .as_ref()
            .is_some_and(|layout| is_own && !lines.iter().any(|line| layout.may_start(line)))
        {
            self.unheeded.push(format!(
                "the settings' {} fits none of its first lines, so its format was guessed",
                self.name
            ));
        }
        let absent =
            |field: &&String| !is_own && !sample.contains_str(field.rsplit('.').next().unwrap_or(field));
        self.unheeded.extend(
            rule.fields
                .values()
                .filter(absent)
                .map(|field| format!("the settings name a field {field:?} that its first lines lack")),
        );
    }

    /// Settles the unit of bare latencies: by the library that wrote the file, else by their size.
    fn choose_unit(&mut self, trial: &mut Trial, sample: &[u8]) {
        if self.unit_is_set {
            self.unit_basis = Some((self.unit, UnitBasis::Settings));
            return;
        }
        trial.bare_latencies.sort_by(f64::total_cmp);
        let Some(&median) = trial.bare_latencies.get(trial.bare_latencies.len() / 2) else {
            self.unit_basis = trial.named_unit.map(|unit| (unit, UnitBasis::Name));
            return;
        };
        let has = |marks: &[&str]| marks.iter().all(|mark| sample.contains_str(mark));
        let by_library =
            LIBRARY_UNITS.iter().find(|(_, marks, _)| has(marks)).map(|(.., unit)| *unit).filter(|unit| {
                match unit {
                    // A program may put its own milliseconds into the same library's records.
                    Unit::S => trial.fractional && median < 120.0,
                    Unit::Ns => !trial.fractional && median >= 20_000.0,
                    _ => true,
                }
            });
        // Quick requests take under a millisecond too, but hardly any take minutes.
        let slowest = trial.bare_latencies[trial.bare_latencies.len() * 19 / 20];
        let by_size = match median {
            median if trial.fractional && median < 1.0 && slowest < 60.0 => Unit::S,
            _ if trial.fractional => Unit::Ms,
            median if median >= 200_000.0 && trial.spans == 0 && self.name != "access" => Unit::Ns,
            median if median >= 2_000.0 || (trial.spans > 0 && median >= 500.0) => Unit::Us,
            _ => Unit::Ms,
        };
        self.unit = by_library.unwrap_or(by_size);
        self.unit_basis =
            Some((self.unit, if by_library.is_some() { UnitBasis::Format } else { UnitBasis::Size }));
    }
}
