//! One record kept whole, to be quoted.

use bstr::ByteSlice;

use crate::{
    bytes::text,
    parse::{Record, Role},
    quoted::unescape,
    time::Micros,
};

const LONGEST_TEXT: usize = 1600;
/// Half of it from each end: the innermost frame comes first in some languages and last in others.
const LONGEST_DETAIL: usize = 16 << 10;

/// Unredacted: it never leaves this crate but as an excerpt.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub time: Micros,
    pub file: usize,
    pub line: u64,
    pub latency: u64,
    pub status: u16,
    raw: Vec<u8>,
    detail: Vec<u8>,
    escaped: bool,
}

impl Sample {
    pub(super) fn take(&mut self, record: &Record, file: usize) {
        (self.time, self.file, self.line, self.status) = (record.time, file, record.line, record.status);
        (self.latency, self.escaped) = (record.latency.unwrap_or(0), record.fields.escaped);
        record.raw[..record.raw.len().min(LONGEST_TEXT)].clone_into(&mut self.raw);
        self.detail.clear();
        let parts = [Role::Message, Role::Error, Role::Stack].map(|role| record.fields.bytes(role));
        let opening = if record.tail.is_empty() { parts[0] } else { crate::bytes::split_line(record.raw).0 };
        let opening =
            if opening.contains_str(".php") || opening.contains_str("anicked") || parts[0].is_empty() {
                opening
            } else {
                parts[0]
            };
        for part in [opening, parts[1], parts[2], record.tail].into_iter().filter(|part| !part.is_empty()) {
            let half = LONGEST_DETAIL / 2;
            let pieces = if part.len() > LONGEST_DETAIL {
                [&part[..half], &part[part.len() - half..]]
            } else {
                [part, b""]
            };
            for piece in pieces.into_iter().filter(|piece| !piece.is_empty()) {
                self.detail.extend_from_slice(piece);
                self.detail.push(b'\n');
            }
        }
    }

    pub(super) fn of(record: &Record, file: usize) -> Self {
        let mut sample = Self::default();
        sample.take(record, file);
        sample
    }

    /// The record's text alone.
    pub(super) fn brief(record: &Record, file: usize) -> Self {
        Self { detail: Vec::new(), ..Self::of(record, file) }
    }

    pub(super) fn order(&self) -> (Micros, usize, u64) {
        (self.time, self.file, self.line)
    }

    pub(crate) fn raw(&self) -> String {
        text(&self.raw)
    }

    /// The message, error and stack trace, as the program wrote them.
    pub(crate) fn detail(&self) -> String {
        if !self.escaped {
            return text(&self.detail);
        }
        let mut plain = Vec::new();
        // A trace may be a list of strings.
        unescape(
            &self.detail.replace("\",\"", "\n").replace("\", \"", "\n").replace("\n[\"", "\n"),
            &mut plain,
        );
        text(&plain)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.raw.capacity() + self.detail.capacity()
    }
}
