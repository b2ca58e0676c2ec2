//! logfmt: `key=value key="a value"`.

use super::{fields::Fields, keys::Keys, names::Role, value};
use crate::{
    bytes::{at, find, find_byte, is, run_end},
    quoted::closing_quote,
};

#[inline]
pub fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'@')
}

#[inline]
pub fn starts(line: &[u8]) -> bool {
    let end = run_end(line, 0, is_key_byte);
    end > 0 && at(line, end) == b'=' && !line[0].is_ascii_digit()
}

/// Reads every pair in the text, and steps over other words.
#[inline]
pub fn parse<'a>(text: &'a [u8], keys: &mut Keys, fields: &mut Fields<'a>) {
    keys.start_record();
    let (mut from, mut previous) = (0, None);
    let mut guess = keys.get(Keys::ROOT).first_child;
    while from < text.len() {
        // A JSON line in the same file may have left its own guess behind.
        let (id, start) = if keys.confirms(guess, text, from) && text[from] != b'{' {
            (guess, from + usize::from(keys.get(guess).lead_length))
        } else {
            let name = run_end(text, from, |byte| byte == b' ' || byte == b'\t');
            let equals = find(text, name, |chunk| is(chunk, b'=') | is(chunk, b' '));
            if at(text, equals) != b'=' {
                from = equals.max(from + 1);
                continue;
            }
            (keys.meet(Keys::ROOT, previous, &text[from..=equals], &text[name..equals]), equals + 1)
        };
        let lead = from;
        let (value, end) = value_at(text, start);
        from = end;
        let key = keys.get(id);
        (previous, guess) = (Some(id), key.next);
        if let Some(meaning) = key.meaning {
            let spaced = if meaning.role == Role::Latency { value::unit_end(text, end) } else { end };
            let value = if spaced > end { &text[start..spaced] } else { value };
            fields.offer_named(meaning, || text[lead..start - 1].trim_ascii(), value);
        }
    }
}

/// The quoted or bare value that starts at `start`, and where it ends.
#[inline(always)]
pub fn value_at(text: &[u8], start: usize) -> (&[u8], usize) {
    if at(text, start) == b'"' {
        let end = closing_quote(text, start + 1);
        (&text[start + 1..end], end + 1)
    } else if at(text, start) == b'\'' {
        let end = find_byte(text, start + 1, b'\'');
        (&text[start + 1..end], end + 1)
    } else {
        let end = find_byte(text, start, b' ');
        (&text[start.min(end)..end], end)
    }
}
