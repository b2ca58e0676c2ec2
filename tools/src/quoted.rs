//! JSON strings. A JSON log line inside one has an escaped quote every few bytes, so those are passed many at a time.

use wide::u8x16;

use crate::bytes::{at, find, is};

const STRIDE: usize = 32;

/// The position of the quote that closes a string whose content starts at `from`.
#[inline(always)]
pub fn closing_quote(text: &[u8], from: usize) -> usize {
    let stop = quote_or_escape(text, from);
    if at(text, stop) == b'\\' { quote_past_escapes(text, stop) } else { stop }
}

#[inline(always)]
fn quote_or_escape(text: &[u8], from: usize) -> usize {
    find(text, from, |chunk| is(chunk, b'"') | is(chunk, b'\\'))
}

#[inline(never)]
fn quote_past_escapes(text: &[u8], mut from: usize) -> usize {
    loop {
        from = match text.get(from..).and_then(<[u8]>::first_chunk).map(|stride| simple_run(stride).0) {
            Some(STRIDE) => {
                from += STRIDE;
                continue;
            }
            Some(length) => from + length,
            None => quote_or_escape(text, from),
        };
        if at(text, from) != b'\\' {
            return from;
        }
        from += 2;
    }
}

/// Appends the text with its escapes resolved. A bare quote is kept.
pub fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(rest) = unquote(text, out) {
        out.push(b'"');
        text = rest;
    }
}

/// Appends a string's content with its escapes resolved, and gives what follows its closing quote, if it has one.
pub fn unquote<'a>(mut text: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let mut padded;
        let ahead = match text.first_chunk::<{ 2 * STRIDE }>() {
            Some(ahead) => ahead,
            None => {
                padded = [0; 2 * STRIDE];
                padded[..text.len()].copy_from_slice(text);
                &padded
            }
        };
        let (length, mut slashes) = simple_run(ahead.first_chunk()?);
        let (length, start, mut from, mut kept) = (length.min(text.len()), out.len(), 0, 0);
        out.extend_from_slice(ahead);
        let room = out.last_chunk_mut::<{ 2 * STRIDE }>()?;
        // What follows each backslash is moved back over it. A copy of fixed size is two instructions, and no call.
        while slashes != 0 {
            let slash = slashes.trailing_zeros() as usize;
            (kept, from, slashes) = (kept + slash - from, slash + 1, slashes & (slashes - 1));
            room[kept % STRIDE..][..STRIDE].copy_from_slice(&ahead[from..][..STRIDE]);
        }
        out.truncate(start + kept + length - from);
        text = match &text[length..] {
            rest if length == STRIDE => rest,
            [b'"', rest @ ..] => return Some(rest),
            [_, code, rest @ ..] => resolve(*code, rest, out),
            _ => return None,
        };
    }
}

/// How many bytes precede a bare quote or any escape but `\"`, and a bit for each backslash among them.
#[inline(always)]
fn simple_run(stride: &[u8; STRIDE]) -> (usize, u32) {
    let halves = stride.as_chunks().0;
    let [slashes, quotes] = [b'\\', b'"'].map(|byte| {
        let marks = |half: usize| is(u8x16::from_array(halves[half]), byte).to_bitmask();
        marks(0) | marks(1) << 16
    });
    let stops = slashes & !(quotes >> 1) | quotes & !(slashes << 1);
    (stops.trailing_zeros() as usize, slashes & stops.wrapping_sub(1) & !stops)
}

/// `text` follows the escape's code. Gives what follows the whole escape.
fn resolve<'a>(code: u8, mut text: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    match code {
        b'n' => out.push(b'\n'),
        b't' => out.push(b'\t'),
        b'r' => {}
        b'"' | b'\\' | b'/' => out.push(code),
        b'u' if let Some(unit) = hex4(text) => {
            text = &text[4..];
            let low = text.strip_prefix(b"\\u").and_then(hex4).filter(|_| (0xd800..0xdc00).contains(&unit));
            text = &text[low.map_or(0, |_| 6)..];
            for decoded in char::decode_utf16([unit].into_iter().chain(low)) {
                out.extend_from_slice(decoded.unwrap_or('\u{fffd}').encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        _ => out.extend_from_slice(&[b'\\', code]),
    }
    text
}

fn hex4(text: &[u8]) -> Option<u16> {
    u16::from_str_radix(str::from_utf8(text.get(..4)?).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_bare_quotes_and_unknown_escapes_and_drops_returns() {
        let mut out = Vec::new();
        unescape(br#"a "b" \d \ud83d\ude00 \ud83d \u12\r\n\"#, &mut out);
        assert_eq!(out, "a \"b\" \\d \u{1f600} \u{fffd} \\u12\n".as_bytes());
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn reads_what_serde_writes(text in "([a-c]{0,40}|[\"\\\\]{1,40}|[\"a]{0,40}|[\n\té\u{1}]){0,8}", after in "[\"\\\\a]{0,70}") {
            let written = serde_json::to_string(&text).unwrap() + &after;
            let mut out = b"kept".to_vec();
            assert_eq!(unquote(&written.as_bytes()[1..], &mut out), Some(after.as_bytes()));
            assert_eq!(out, format!("kept{text}").as_bytes());
            assert_eq!(closing_quote(written.as_bytes(), 1), written.len() - after.len() - 1);
        }

        #[test]
        fn both_find_the_same_end_in_anything(text in "([\\\\]\"|[\\\\][\\\\au]|[a0d]{1,9}){0,40}[\"\\\\a]{0,3}") {
            let text = text.as_bytes();
            let end = unquote(text, &mut Vec::new()).map_or(text.len(), |rest| text.len() - rest.len() - 1);
            assert_eq!(closing_quote(text, 0), end);
        }
    }
}
