//! CSV, TSV and W3C logs: rows under a header.

use bstr::ByteSlice;
use csv_core::{ReadRecordResult, ReaderBuilder};

use super::{
    fields::Fields,
    keys::Keys,
    names::{Meaning, Role},
    value::{self, Unit},
};
use crate::{bytes::split_line, time::Clock};

/// Titles and empty rows may stand above the header, up to this many lines.
const HEADER_WITHIN: usize = 30;
const W3C_HEADER: &[u8] = b"#Fields: ";

#[derive(Clone)]
pub struct Table {
    pub delimiter: u8,
    pub header_line: u64,
    is_w3c: bool,
    pub columns: Vec<(Vec<u8>, Option<Meaning>)>,
}

/// The unquoted cells of one row.
#[derive(Default)]
pub struct Cells {
    text: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
}

impl Cells {
    /// Reads the row that starts the input, and returns its length.
    pub fn read(&mut self, reader: &mut csv_core::Reader, input: &[u8]) -> usize {
        let (mut read, mut written) = (0, 0);
        self.count = 0;
        reader.reset();
        loop {
            let (result, more, text, ends) =
                reader.read_record(&input[read..], &mut self.text[written..], &mut self.ends[self.count..]);
            (read, written, self.count) = (read + more, written + text, self.count + ends);
            match result {
                ReadRecordResult::OutputFull => self.text.resize(self.text.len() * 2 + 256, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2 + 16, 0),
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::Record | ReadRecordResult::End => return read,
            }
        }
    }

    fn range(&self, column: usize) -> std::ops::Range<usize> {
        column.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[column]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.count).map(|column| self.text[self.range(column)].trim_ascii())
    }
}

impl Table {
    pub fn detect(sample: &[u8], keys: &Keys, clock: &mut Clock) -> Option<Self> {
        let mut rest = sample;
        for number in 1..=HEADER_WITHIN as u64 {
            let line;
            (line, rest) = split_line(rest);
            if let Some(table) = Self::w3c(line, rest, keys) {
                return Some(table);
            }
            if line.starts_with(b"{") {
                return None;
            }
            let mut delimiters = [b',', b';', b'\t', b'|'];
            delimiters.sort_by_key(|delimiter| {
                std::cmp::Reverse(line.iter().filter(|byte| *byte == delimiter).count())
            });
            if let Some(table) = Self::headed(line, rest, delimiters[0], keys, clock) {
                return Some(Self { header_line: number, ..table });
            }
        }
        None
    }

    /// The table that a `#Fields:` directive announces.
    pub fn w3c(line: &[u8], below: &[u8], keys: &Keys) -> Option<Self> {
        let names = line.strip_prefix(W3C_HEADER)?.trim_ascii().split(|byte| *byte == b' ');
        let mut columns: Vec<_> = names.map(|name| column(name, keys)).collect();
        // CloudFront writes the format with tabs, and its durations in seconds.
        let is_tabbed = split_line(below.trim_ascii_start()).0.contains(&b'\t');
        let meanings = columns.iter_mut().filter_map(|(_, meaning)| meaning.as_mut());
        meanings
            .filter(|meaning| is_tabbed && meaning.role == Role::Latency)
            .for_each(|meaning| meaning.unit = Some(Unit::S));
        Some(Self { delimiter: if is_tabbed { b'\t' } else { b' ' }, header_line: 0, is_w3c: true, columns })
    }

    fn headed(line: &[u8], below: &[u8], delimiter: u8, keys: &Keys, clock: &mut Clock) -> Option<Self> {
        let mut table = Self { delimiter, header_line: 0, is_w3c: false, columns: Vec::new() };
        let (mut reader, mut cells) = (line.contains(&delimiter).then(|| table.reader())?, Cells::default());
        cells.read(&mut reader, line);
        let is_name = |cell: &[u8]| {
            cell.len() < 120 && !cell.first().is_some_and(u8::is_ascii_digit) && !cell.contains_str(": ")
        };
        if !cells.iter().all(is_name)
            || cells.iter().filter(|cell| !cell.is_empty()).count() < 2
            || clock.find(line, 60).is_some()
        {
            return None;
        }
        table.columns = cells.iter().map(|name| column(name, keys)).collect();
        let mut rest = below;
        let filled = |cells: &Cells| cells.iter().any(|cell| !cell.is_empty());
        loop {
            rest = &rest[cells.read(&mut reader, rest)..];
            if rest.is_empty() || (filled(&cells) && !table.takes_units(&cells)) {
                break;
            }
        }
        if cells.count.abs_diff(table.columns.len()) > 1 {
            return None;
        }
        let named_time = |table: &Self| table.has(Role::Time) || table.has(Role::Date);
        if !named_time(&table) {
            // The names may be in any language, and the date in a column of its own.
            let row: Vec<&[u8]> = cells.iter().collect();
            let mut is_time = |text: &[u8]| text.len() <= 40 && clock.value(text).is_some();
            if let Some(timed) = row.iter().position(|cell| is_time(cell)) {
                table.columns.get_mut(timed)?.1 = Some(Meaning::certain(Role::Time));
            } else {
                let dated = row.windows(2).position(|pair| is_time(&pair.join(&b' ')))?;
                table.columns.get_mut(dated + 1)?.1 = Some(Meaning::certain(Role::Time));
                table.columns[dated].1 = Some(Meaning::certain(Role::Date));
            }
        }
        if !cells.iter().any(|cell| cell.iter().any(u8::is_ascii_digit)) && filled(&cells) {
            return None;
        }
        let describes_events = [
            Role::Message,
            Role::Payload,
            Role::Path,
            Role::Route,
            Role::Request,
            Role::SpanId,
            Role::Value,
            Role::Version,
            Role::Flag,
        ];
        let is_event = |(_, meaning): &(Vec<u8>, Option<Meaning>)| {
            meaning.is_some_and(|meaning| describes_events.contains(&meaning.role))
        };
        if !table.columns.iter().any(is_event) {
            // With nothing that describes an event, each other column is a metric.
            let labels = [Role::Time, Role::Date, Role::Service, Role::Instance];
            for (_, meaning) in
                table.columns.iter_mut().filter(|(_, m)| !m.is_some_and(|m| labels.contains(&m.role)))
            {
                *meaning = Some(Meaning::inferred(Role::Gauge));
            }
        }
        Some(table)
    }

    /// Whether the row only gives the columns' units, which then count.
    fn takes_units(&mut self, cells: &Cells) -> bool {
        let is_short_word = |cell: &[u8]| cell.len() < 13 && !cell.iter().any(u8::is_ascii_digit);
        let mut found = false;
        for (cell, (_, meaning)) in
            cells.iter().zip(&mut self.columns).filter(|_| cells.iter().all(is_short_word))
        {
            let latency = meaning.as_mut().filter(|meaning| meaning.role == Role::Latency);
            if let Some((meaning, unit)) = latency.zip(unit_in(cell)) {
                (meaning.unit, found) = (Some(unit), true);
            }
        }
        found
    }

    pub fn has(&self, role: Role) -> bool {
        self.columns.iter().any(|(_, meaning)| meaning.is_some_and(|meaning| meaning.role == role))
    }

    pub fn is_w3c(&self) -> bool {
        self.is_w3c
    }

    pub fn name(&self) -> &'static str {
        match self.delimiter {
            _ if self.is_w3c => "w3c",
            b'\t' => "tsv",
            _ => "csv",
        }
    }

    pub fn reader(&self) -> csv_core::Reader {
        ReaderBuilder::new().delimiter(self.delimiter).quoting(!self.is_w3c()).build()
    }

    /// Whether the row is empty, a comment, units or the header again.
    pub fn is_filler(&self, cells: &Cells) -> bool {
        let header = cells.iter().zip(&self.columns).all(|(cell, (name, _))| cell == name);
        header
            || (cells.iter().all(|cell| !cell.iter().any(u8::is_ascii_digit))
                && cells.iter().any(|cell| unit_in(cell).is_some()))
            || cells.iter().all(<[u8]>::is_empty)
            || cells.iter().next().is_some_and(|cell| cell.starts_with(b"#"))
    }

    /// Rewrites numbers as a spreadsheet saved them: `1,5` among semicolons, `1,500` elsewhere, `1 500` anywhere.
    pub fn plain_numbers(&self, cells: &mut Cells) {
        for (column, (_, meaning)) in self.columns.iter().enumerate().take(cells.count) {
            let range = cells.range(column);
            let cell = &mut cells.text[range];
            let numeric = meaning
                .is_some_and(|meaning| matches!(meaning.role, Role::Latency | Role::Gauge | Role::Value));
            if !numeric || cell.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.') {
                continue;
            }
            close_gaps(cell);
            let length = cell.trim_ascii_end().len();
            let cell = &mut cell[..length];
            let Some(comma) = cell.rfind_byte(b',') else { continue };
            let thousands = cell[comma..].contains(&b'.')
                || (self.delimiter != b';'
                    && cell.len() == comma + 4
                    && !cell.starts_with(b"0,")
                    && !cell.contains(&b'.'));
            let (grouping, point) = if thousands { (b',', b'.') } else { (b'.', b',') };
            let plain = cell
                .iter()
                .filter(|byte| **byte != grouping)
                .map(|byte| if *byte == point { b'.' } else { *byte });
            let plain: Vec<u8> = plain.chain(std::iter::repeat(b' ')).take(cell.len()).collect();
            cell.copy_from_slice(&plain);
        }
    }

    pub fn fill<'a>(&'a self, cells: &'a Cells, fields: &mut Fields<'a>) {
        // A stray space in a W3C cell moves the later ones, which are found from the end instead.
        let surplus = if self.is_w3c() { cells.count.saturating_sub(self.columns.len()) } else { 0 };
        for (column, (name, meaning)) in self.columns.iter().enumerate().take(cells.count) {
            let Some(meaning) = meaning else { continue };
            let moved = matches!(meaning.role, Role::Status | Role::Latency | Role::Bytes);
            let cell = cells.text[cells.range(column + if moved { surplus } else { 0 })].trim_ascii();
            if meaning.role != Role::Gauge || value::reading(cell).is_some() {
                fields.offer_named(*meaning, || name, cell);
            }
        }
    }
}

/// Takes out the spaces and apostrophes that group a number's thousands, and pads its end instead.
fn close_gaps(cell: &mut [u8]) {
    for gap in [" ", "'", "\u{a0}", "\u{202f}", "\u{2009}", "\u{2019}"] {
        let groups = |cell: &[u8], at: &usize| {
            cell[..*at].last().is_some_and(u8::is_ascii_digit)
                && cell[at + gap.len()..].iter().take_while(|byte| byte.is_ascii_digit()).count() == 3
        };
        while let Some(at) = cell.find(gap).filter(|at| groups(cell, at)) {
            cell[at..at + gap.len()].fill(b' ');
            cell[at..].rotate_left(gap.len());
        }
    }
}

fn unit_in(remark: &[u8]) -> Option<Unit> {
    Unit::named(remark.trim_with(|c| "()[]".contains(c)))
}

fn column(name: &[u8], keys: &Keys) -> (Vec<u8>, Option<Meaning>) {
    let mut meaning = keys.meaning(&name.to_str_lossy().replace('µ', "u"));
    if meaning.is_none() {
        // Headers may add a remark: `Time (UTC)`, `Latency [ms]`.
        let (stem, remark) = name.split_at(name.find_byteset("([").unwrap_or(name.len()));
        let unit = unit_in(remark);
        meaning = keys
            .meaning(&stem.to_str_lossy())
            .map(|meaning| Meaning { unit: unit.or(meaning.unit), ..meaning });
    }
    (name.to_vec(), meaning)
}
