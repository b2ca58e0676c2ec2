//! Finds the level, message, request and fields in free text of a layout never seen before.

use std::ops::Range;

use bstr::ByteSlice;

use super::{
    access::is_id,
    keys::Keys,
    names::{Meaning, Role},
    pairs,
    value::{self, Level, Unit, leading_number, whole_number},
};
use crate::bytes::{at, run_end};

const METHODS: [&[u8]; 7] = [b"GET", b"POST", b"PUT", b"PATCH", b"DELETE", b"HEAD", b"OPTIONS"];
const BEFORE_DURATION: [&[u8]; 10] =
    [b"took", b"duration", b"elapsed", b"time", b"latency", b"cost", b"spent", b"taken", b"rt", b"takes"];
const BEFORE_STATUS: [&[u8]; 5] = [b"completed", b"status", b"responded", b"returned", b"sent"];
/// A verb that starts a statement, and a word that must follow it.
const SQL: [(&str, &str); 5] = [
    ("SELECT ", " FROM "),
    ("INSERT ", "INTO "),
    ("UPDATE ", " SET "),
    ("DELETE ", "FROM "),
    ("select ", " from "),
];
/// Words past this many hold no more fields.
const MOST_WORDS: usize = 96;

/// What a text holds, by position.
#[derive(Default)]
pub struct Reading {
    pub level: Option<Level>,
    pub fields: Vec<(Meaning, Range<usize>)>,
    /// The names and values of numeric readings.
    pub gauges: Vec<(Range<usize>, Range<usize>)>,
    /// Where a JSON object of further fields starts.
    pub object: Option<usize>,
}

/// Reads what follows a line's time or, without `header`, a structured record's message.
pub fn read(text: &[u8], header: bool, keys: &Keys) -> Reading {
    let mut reading = Reading::default();
    let object = text.find("{\"").filter(|_| {
        text.trim_ascii_end().ends_with(b"}")
            || text.ends_with(b"} []")
            || text.contains_str("{\"exception\"")
    });
    reading.object = object;
    let text = &text[..object.unwrap_or(text.len())];
    let words = words(text);
    let start = if header { after_ids(text, reading.header(text, &words), keys) } else { 0 };
    if header {
        reading.add(Role::Message, start..text.trim_ascii_end().len().max(start));
    }
    if !header {
        let first = words.first().map(|word| &text[word.clone()]);
        reading.level = first.filter(|word| word.iter().all(u8::is_ascii_uppercase)).and_then(Level::named);
    }
    let statement = SQL
        .iter()
        .filter_map(|(verb, then)| text.find(verb).filter(|at| text[*at..].contains_str(then)))
        .min();
    if let Some(start) = statement {
        let quoted = start > 0 && text[start - 1] == b'"';
        let end = if quoted {
            crate::quoted::closing_quote(text, start)
        } else {
            text.find("  [[").filter(|end| *end > start).unwrap_or(text.len())
        };
        reading.add(Role::Statement, start..end);
    }
    let in_statement = |word: &Range<usize>| {
        reading.fields.iter().any(|(m, range)| m.role == Role::Statement && range.contains(&word.start))
    };
    let words: Vec<_> = words.into_iter().filter(|word| !in_statement(word)).collect();
    reading.named_fields(text, &words, keys);
    reading.request(text, &words, statement.is_some());
    reading
}

/// Splits at spaces and punctuation, keeping paths, decimals and `key=value` whole.
fn words(text: &[u8]) -> Vec<Range<usize>> {
    let apart = |byte: u8| byte <= b' ' || b"[]()|,;\"'{}<>".contains(&byte);
    let mut words = Vec::with_capacity(24);
    let mut from = run_end(text, 0, apart);
    while from < text.len() && words.len() < MOST_WORDS {
        let end = if text[from] == b'/' {
            run_end(text, from, |byte| byte > b' ' && !b"\"',]".contains(&byte))
        } else {
            run_end(text, from, |byte| !apart(byte))
        };
        words.push(from..end - usize::from(end - from > 1 && text[end - 1] == b':'));
        let quoted_value = text[end - 1] == b'=' && at(text, end) == b'"';
        from = run_end(text, if quoted_value { pairs::value_at(text, end).1 } else { end }, apart);
    }
    words
}

impl Reading {
    fn add(&mut self, role: Role, range: Range<usize>) {
        self.fields.push((Meaning::inferred(role), range));
    }

    fn has(&self, role: Role) -> bool {
        self.fields.iter().any(|(meaning, _)| meaning.role == role)
    }

    /// Finds the level, and returns where the message starts: after the level, thread and logger.
    fn header(&mut self, text: &[u8], words: &[Range<usize>]) -> usize {
        let mut start = 0;
        for (place, range) in words.iter().enumerate().take(10) {
            let word = &text[range.clone()];
            // Apache writes `core:error`, Laravel `production.ERROR`, Python `ERROR:logger:message`.
            let last = word.rsplit(|byte| matches!(byte, b':' | b'.')).next().unwrap_or(word);
            let first = word.split(|byte| matches!(byte, b':' | b'/')).next().unwrap_or(word);
            let bracketed = at(text, run_end(text, range.end, |byte| byte == b' ')) == b']'
                || at(text, range.end) == b'>';
            let marked = |name: &&[u8]| {
                name.iter().all(u8::is_ascii_uppercase)
                    || bracketed
                    || (name.len() == word.len()
                        && (place == 0 || (place < 3 && matches!(at(text, range.end), b':' | b'\t' | b'|'))))
            };
            if let Some(level) =
                [first, last].iter().filter(|name| marked(name)).find_map(|name| Level::named(name))
            {
                self.level = Some(level);
                start = if Level::named(last).is_some() || at(word, first.len()) == b'/' {
                    range.end
                } else {
                    range.start + first.len()
                };
                break;
            }
            if matches!(word, b"DETAIL" | b"STATEMENT" | b"HINT" | b"CONTEXT") {
                self.level = Some(Level::Debug);
                return range.start;
            }
        }
        if self.level.is_none() {
            // Redis marks levels with one character.
            self.level = text.starts_with(b" # ").then_some(Level::Warn).or_else(|| alarming(text));
        }
        // Threads, ids and loggers are bracketed or dotted, or else set off from the message by a dash or a colon.
        let mut message = run_end(text, start, |byte| b" \t]:|-*#>".contains(&byte));
        for _ in 0..6 {
            let end = run_end(text, message, |byte| byte > b' ');
            let word = &text[message..end];
            let end = match word {
                [b'[', ..] => text[message..].find("] ").map_or(end, |close| message + close + 1),
                _ if whole_number(word).is_some() && text[end..].starts_with(b" ---") => end,
                // nginx's process and connection.
                [b'0'..=b'9', .., b':'] if word.contains(&b'#') => {
                    let is_numbered = text[end..].starts_with(b" *");
                    if is_numbered { run_end(text, end + 2, |byte| byte.is_ascii_digit()) } else { end }
                }
                // glog's thread, before `file.cc:12]`.
                _ if whole_number(word).is_some()
                    && text[..run_end(text, end + 1, |byte| byte > b' ').min(text.len())].ends_with(b"]") =>
                {
                    end
                }
                [b'a'..=b'z', .., b']' | b':']
                    if word.contains(&b'.')
                        && !word.ends_with(b"Error:")
                        && !word.ends_with(b"Exception:") =>
                {
                    end
                }
                _ if !word.starts_with(b"/")
                    && word.contains(&b'.')
                    && matches!(text[end..].trim_ascii_start(), [b'-' | b':' | b'|', b' ', ..]) =>
                {
                    end
                }
                _ => break,
            };
            let next = run_end(text, end, |byte| b" \t:|-".contains(&byte));
            if next >= text.len() {
                break;
            }
            message = next;
        }
        message
    }

    fn named_fields(&mut self, text: &[u8], words: &[Range<usize>], keys: &Keys) {
        for (place, range) in words.iter().enumerate() {
            let word = &text[range.clone()];
            let named = |name: &[u8]| keys.meaning(name.to_str().ok()?);
            if pairs::starts(word) {
                let equals = range.start + run_end(word, 0, pairs::is_key_byte);
                let value = match at(text, equals + 1) {
                    b'"' => equals + 2..equals + 2 + pairs::value_at(text, equals + 1).0.len(),
                    _ => equals + 1..range.end.max(equals + 1),
                };
                match named(&text[range.start..equals]) {
                    Some(meaning) if meaning.role == Role::Gauge => {
                        self.gauges.push((range.start..equals, value))
                    }
                    // In a sentence, `time=12ms` and `service=12ms` are how long it took.
                    Some(meaning)
                        if matches!(meaning.role, Role::Time | Role::Service)
                            && is_duration(&text[value.clone()]) =>
                    {
                        self.add(Role::Latency, value)
                    }
                    Some(meaning) if meaning.role == Role::Latency => {
                        self.fields.push((meaning, value.start..value::unit_end(text, value.end)))
                    }
                    Some(meaning)
                        if !matches!(
                            meaning.role,
                            Role::Time | Role::Date | Role::Payload | Role::Bundle
                        ) =>
                    {
                        self.fields.push((meaning, value))
                    }
                    _ => {}
                }
            } else if let Some(next) =
                words.get(place + 1).filter(|_| at(text, range.end) == b':' && word.len() < 16)
                && let Some(meaning) =
                    named(word).filter(|meaning| matches!(meaning.role, Role::RequestId | Role::SpanId))
            {
                self.fields.push((meaning, next.clone()));
            } else if place < 12
                && range.start > 0
                && matches!(text[range.start - 1], b'[' | b',')
                && is_id(word)
            {
                self.add(Role::RequestId, range.clone());
            }
        }
    }

    fn request(&mut self, text: &[u8], words: &[Range<usize>], has_statement: bool) {
        let word = |place: usize| words.get(place).map_or(&b""[..], |range| &text[range.clone()]);
        let follows = |place: usize, list: &[&[u8]]| {
            place > 0 && list.iter().any(|w| w.eq_ignore_ascii_case(word(place - 1)))
        };
        let is_path = |word: &[u8]| {
            word.starts_with(b"/") || word.starts_with(b"http://") || word.starts_with(b"https://")
        };
        let method =
            (0..words.len()).find(|place| METHODS.contains(&word(*place)) && is_path(word(place + 1)));
        if let Some(place) = method {
            self.add(Role::Method, words[place].clone());
            // ASP.NET logs a request that it serves by its protocol and its whole URL.
            let (url, is_served) =
                (words[place + 1].clone(), place > 0 && word(place - 1).starts_with(b"HTTP/"));
            let origin = word(place + 1)
                .find_iter("/")
                .nth(2)
                .filter(|_| is_served && word(place + 1).starts_with(b"http"));
            self.add(Role::Path, url.start + origin.unwrap_or(0)..url.end);
        }
        for (place, range) in words.iter().enumerate() {
            let Some((_, digits)) = leading_number(word(place)) else { continue };
            let bare = digits == range.len();
            let unit_follows =
                bare && Unit::named(word(place + 1).strip_suffix(b".").unwrap_or(word(place + 1))).is_some();
            if unit_follows || is_duration(word(place)) {
                // "Retrying in 5s" is no measurement.
                let ahead = place > 1
                    && matches!(
                        word(place - 2).to_ascii_lowercase().as_slice(),
                        b"retry" | b"retrying" | b"again" | b"expires" | b"reconnecting" | b"restarting"
                    );
                let outcome = method.is_some()
                    && (self.has(Role::Status) || !follows(place, &[b"after", b"timeout", b"of"]));
                let is_past = |earlier: usize| {
                    word(earlier).ends_with(b"ed")
                        || follows(
                            earlier + 1,
                            &[b"done", b"complete", b"ok", b"ran", b"built", b"sent", b"ready"],
                        )
                };
                let measured =
                    follows(place, &BEFORE_DURATION) || (follows(place, &[b"in"]) && (0..place).any(is_past));
                if !ahead && (outcome || has_statement || measured) {
                    self.add(
                        Role::Latency,
                        range.start..if unit_follows { words[place + 1].end } else { range.end },
                    );
                }
            } else if bare && matches!(word(place + 1), b"queries" | b"query") {
                self.add(Role::Queries, range.clone());
            } else if bare && whole_number(word(place)).is_some_and(|number| (100..600).contains(&number)) {
                let near = method.is_some_and(|method| {
                    (method.saturating_sub(3)..method + 8).contains(&place)
                        && !matches!(word(place + 1), b"bytes" | b"ms")
                        // Far down a chain of causes, it is some other call's status.
                        && text.get(words[method].start..range.start).is_none_or(|between| between.find_iter(": ").count() < 2)
                });
                if (near && !follows(place, &[b"id", b"port", b"user", b"pid", b"line"]))
                    || follows(place, &BEFORE_STATUS)
                {
                    self.add(Role::Status, range.clone());
                }
            } else if method.is_some() && is_address(word(place)) {
                self.add(Role::Client, range.clone());
            }
        }
        if method.is_none() && self.has(Role::Latency) && !has_statement {
            let served = |place: &usize| word(*place).starts_with(b"/") && !word(*place).contains(&b'.');
            if let Some(place) = (0..words.len()).find(served) {
                self.add(Role::Path, words[place].clone());
            }
        }
    }
}

/// Steps over a logger and the `TraceID: 3f2a` pairs that tracing agents put before a message.
fn after_ids(text: &[u8], start: usize, keys: &Keys) -> usize {
    let next = |from: usize| run_end(text, run_end(text, from, |byte| byte > b' '), |byte| byte == b' ');
    let names_id = |from: usize| {
        let name =
            text[from..next(from)].trim_ascii_end().strip_suffix(b":").and_then(|name| name.to_str().ok());
        name.and_then(|name| keys.meaning(name))
            .is_some_and(|meaning| matches!(meaning.role, Role::RequestId | Role::SpanId))
    };
    let is_logger = text[start..next(start)].contains(&b'.');
    let mut from = if is_logger && names_id(next(start)) { next(start) } else { start };
    while names_id(from) {
        let value = next(from);
        from = if at(text, value).is_ascii_hexdigit() && at(text, value + 1).is_ascii_hexdigit() {
            next(value)
        } else {
            value
        };
    }
    if from < text.len() { from } else { start }
}

fn is_address(word: &[u8]) -> bool {
    word.to_str().is_ok_and(|word| {
        word.split(':').next().is_some_and(|host| host.parse::<std::net::Ipv4Addr>().is_ok())
    })
}

fn is_duration(word: &[u8]) -> bool {
    word.contains(&b's') && value::duration(word, Unit::Ms).is_some()
}

/// The level of a line that states none, by its words.
fn alarming(text: &[u8]) -> Option<Level> {
    let lower = text[..text.len().min(200)].to_ascii_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains_str(phrase));
    if says(&["panic", "out of memory", "oomkill", "oom-kill", "segfault", "fatal error"]) {
        Some(Level::Fatal)
    } else {
        says(&["error:", "exception", " failed", "timed out", "refused", "no space left"])
            .then_some(Level::Error)
    }
}
