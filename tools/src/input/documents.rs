//! Streams a JSON document as JSON lines: one line for each record of a list, however it was indented.

use std::io::{self, Read};

/// Keys whose lists hold the records.
const LISTS: [&[u8]; 17] = [
    b"resourceLogs", b"resourceSpans", b"resourceMetrics", b"batches", b"data", b"result", b"entries",
    b"records", b"Records", b"events", b"logs", b"logEvents", b"hits", b"items", b"deploys", b"deployments",
    b"results",
];

/// Whether a file that starts so needs this treatment.
pub(super) fn starts(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    let inner = head.get(1..).unwrap_or_default();
    let compact: Vec<u8> = inner.iter().copied().filter(|byte| *byte > b' ').take(60).collect();
    let opens_list = |key: &&[u8]| {
        compact
            .strip_prefix(b"\"")
            .and_then(|rest| rest.strip_prefix(*key))
            .is_some_and(|rest| rest.starts_with(b"\":[{"))
    };
    let first_line = crate::bytes::split_line(head).0.trim_ascii_end();
    match head.first() {
        Some(b'[') => compact.starts_with(b"{\"") || compact.starts_with(b"[{\""),
        Some(b'{') => {
            first_line == b"{"
                || LISTS.iter().any(opens_list)
                || compact.starts_with(b"\"status\":\"success\",\"data\":{")
        }
        _ => false,
    }
}

pub(super) struct Documents<R> {
    source: R,
    ready: io::Cursor<Vec<u8>>,
    splitter: Splitter,
}

#[derive(Default)]
struct Splitter {
    /// The record so far. Outside any list, that is the top-level object itself.
    record: Vec<u8>,
    depth: usize,
    /// The depth of the list whose items are records, while inside it.
    list: Option<usize>,
    /// The top-level value held a list of records, so it is no record itself.
    was_envelope: bool,
    in_string: bool,
    escaped: bool,
    /// Newlines inside the record, written after it so that later records keep their line numbers.
    newlines: usize,
    /// Records that shared a line and were given one each.
    borrowed: usize,
}

impl<R: Read> Documents<R> {
    pub fn new(source: R) -> Self {
        Self { source, ready: io::Cursor::default(), splitter: Splitter::default() }
    }
}

impl<R: Read> Read for Documents<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut chunk = [0; 32 << 10];
        loop {
            let read = self.ready.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            self.ready.set_position(0);
            let out = self.ready.get_mut();
            out.clear();
            match self.source.read(&mut chunk)? {
                0 if self.splitter.record.is_empty()
                    || self.splitter.was_envelope && self.splitter.list.is_none() =>
                {
                    return Ok(0);
                }
                // A record that was cut short goes on as it is, to be counted as unparsed.
                0 => out.append(&mut self.splitter.record),
                read => self.splitter.feed(&chunk[..read], out),
            }
        }
    }
}

impl Splitter {
    fn feed(&mut self, mut text: &[u8], out: &mut Vec<u8>) {
        while let Some((&byte, rest)) = text.split_first() {
            if self.in_string && !self.escaped && !matches!(byte, b'"' | b'\\' | b'\n') {
                let plain = memchr::memchr3(b'"', b'\\', b'\n', text).unwrap_or(text.len());
                self.keep(&text[..plain]);
                text = &text[plain..];
                continue;
            }
            text = rest;
            if byte == b'\n' {
                self.newlines += 1;
                self.in_string = false;
            } else if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                self.keep(&[byte]);
            } else if byte > b' ' {
                self.structure(byte, out);
            }
        }
    }

    fn structure(&mut self, byte: u8, out: &mut Vec<u8>) {
        let between_records = self.list.map_or(self.depth == 0, |list| self.depth == list);
        match byte {
            b'[' if between_records
                || (self.list.is_none() && self.depth <= 2 && self.follows_list_key()) =>
            {
                self.depth += 1;
                (self.list, self.was_envelope) = (Some(self.depth), true);
                self.record.clear();
            }
            b']' if between_records => {
                self.depth = self.depth.saturating_sub(1);
                self.list = None;
                self.was_envelope = self.depth > 0;
            }
            b'{' | b'[' => {
                if between_records {
                    let repaid = self.borrowed.min(self.newlines);
                    out.resize(out.len() + self.newlines - repaid, b'\n');
                    (self.newlines, self.borrowed) = (0, self.borrowed - repaid);
                    self.record.clear();
                }
                self.depth += 1;
                self.keep(&[byte]);
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.keep(&[byte]);
                if self.list == Some(self.depth)
                    || (self.depth == 0 && !std::mem::take(&mut self.was_envelope))
                {
                    out.append(&mut self.record);
                    out.push(b'\n');
                    self.borrowed += 1;
                } else if self.depth == 0 {
                    self.record.clear();
                }
            }
            _ => {
                self.in_string = byte == b'"';
                if !between_records {
                    self.keep(&[byte]);
                }
            }
        }
    }

    fn follows_list_key(&self) -> bool {
        let key = self.record.strip_suffix(b"\":").and_then(|rest| rest.rsplit(|byte| *byte == b'"').next());
        key.is_some_and(|key| LISTS.contains(&key))
    }

    /// Keeps just over the limit of a record that is too long, so that it is skipped as such.
    fn keep(&mut self, bytes: &[u8]) {
        if self.record.len() <= super::LONGEST_LINE {
            self.record.extend_from_slice(bytes);
        }
    }
}
