//! Access logs with `[time] "request" status`: nginx, Apache, Tomcat, gunicorn, Traefik, ingress-nginx, Envoy.

use super::{
    fields::Fields,
    keys::Keys,
    names::{Meaning, Role},
    pairs,
    value::{Unit, whole_number},
};
use crate::{
    bytes::{at, find, find_byte, is, run_end},
    quoted::closing_quote,
};

/// Where the bracketed time lies.
#[derive(Clone, Copy, Debug)]
pub struct Brackets {
    open: usize,
    close: usize,
}

#[inline]
pub fn recognise(line: &[u8]) -> Option<Brackets> {
    let mut open = find_byte(line, 0, b'[');
    if at(line, open + 3) != b'/' && at(line, open + 11) != b'T' && open > 0 {
        // An IPv6 client may be bracketed too.
        open = find_byte(line, open + 1, b'[');
    }
    let close = find_byte(line, open + 20, b']');
    let dated = at(line, open + 3) == b'/' || at(line, open + 11) == b'T';
    (dated && close - open < 40 && at(line, close + 1) == b' ' && at(line, close + 2) == b'"')
        .then_some(Brackets { open, close })
}

#[inline]
pub fn parse<'a>(
    line: &'a [u8],
    Brackets { open, close }: Brackets,
    keys: &mut Keys,
    fields: &mut Fields<'a>,
) {
    fields.infer(Role::Time, &line[open + 1..close]);
    let request_end = closing_quote(line, close + 3);
    fields.infer_request(&line[close + 3..request_end]);
    if !fields.has(Role::Path) {
        fields.infer(Role::Path, b"(malformed)");
    }
    let Some(status) = line.get(request_end + 2..request_end + 5) else { return };
    fields.infer(Role::Status, status);
    if open == 0 {
        return envoy(&line[request_end + 2..], fields);
    }
    fields.infer(Role::Client, &line[..find(line, 0, |chunk| is(chunk, b' ') | is(chunk, b','))]);
    let (size, end) = pairs::value_at(line, request_end + 6);
    fields.infer(Role::Bytes, size);
    additions(line, end + 1, keys, fields);
}

/// Whatever follows the size. Operators append to the standard format freely, so each word is judged by its look.
#[inline]
fn additions<'a>(line: &'a [u8], mut from: usize, keys: &mut Keys, fields: &mut Fields<'a>) {
    let ranked = |rank: u8, unit: Option<Unit>| Meaning { role: Role::Latency, rank, unit };
    // Two whole numbers at the end are Apache's bytes in and out.
    let (mut quoted, mut after_number) = (0, false);
    while from < line.len() {
        if line[from] == b'"' && quoted < 2 {
            // The referrer and the user agent.
            from = closing_quote(line, from + 1) + 2;
            quoted += 1;
            continue;
        }
        let (word, end) = pairs::value_at(line, from);
        let digits = run_end(word, 0, |byte| byte.is_ascii_digit());
        let decimals = run_end(word, digits + 1, |byte| byte.is_ascii_digit());
        match word.get(digits) {
            _ if digits > 0
                && line.get(end..).is_some_and(|rest| rest == b" ms" || rest.starts_with(b" ms ")) =>
            {
                fields.offer(ranked(4, Some(Unit::Ms)), word);
            }
            Some(b'.') if digits > 0 && decimals == word.len() && decimals > digits + 1 => {
                fields.offer(ranked(3, Some(Unit::S)), word);
            }
            None if digits < 11 && !after_number && (end >= line.len() || is_id(&line[end + 1..])) => {
                fields.offer(ranked(2, None), word)
            }
            _ if digits > 0 && word.ends_with(b"s") && super::value::duration(word, Unit::Ms).is_some() => {
                fields.offer(ranked(4, None), word);
            }
            _ if is_id(word) => fields.infer(Role::RequestId, word),
            _ if line[from] != b'"' && pairs::starts(word) => {
                return pairs::parse(&line[from..], keys, fields);
            }
            _ => {}
        }
        (from, after_number) = (end + 1, digits > 0 && digits == word.len());
    }
}

/// After the status and flags come bytes received, bytes sent, then the duration.
fn envoy<'a>(tail: &'a [u8], fields: &mut Fields<'a>) {
    let mut words = tail.split(|byte| *byte == b' ');
    let mut numbers = words.by_ref().skip(1).filter(|word| whole_number(word).is_some()).skip(1);
    fields.infer(Role::Bytes, numbers.next().unwrap_or_default());
    let latency = Meaning { unit: Some(Unit::Ms), ..Meaning::inferred(Role::Latency) };
    fields.offer(latency, numbers.next().unwrap_or_default());
    if let Some(id) = tail.split(|byte| *byte == b'"').find(|word| is_id(word)) {
        fields.infer(Role::RequestId, id);
    }
    if tail.starts_with(b"0 ") {
        // The client went away before any response.
        fields.replace(Role::Status, b"499");
    }
}

/// Whether the word looks like a generated request id.
pub fn is_id(word: &[u8]) -> bool {
    (12..=64).contains(&word.len())
        && word.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
        && word.iter().any(u8::is_ascii_digit)
}
