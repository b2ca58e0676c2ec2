//! Picks the meaningful fields out of a JSON object without building or copying anything.

use super::{
    fields::Fields,
    keys::{KeyId, Keys},
    names::Role,
};
use crate::{
    bytes::{at, find, is, run_end},
    quoted::closing_quote,
};

/// Objects nested deeper than this are stepped over.
pub const DEEPEST: usize = 8;

/// Reads the object that starts the text. Returns where it ends, or nothing if it is broken.
#[inline]
pub fn parse<'a>(text: &'a [u8], keys: &mut Keys, fields: &mut Fields<'a>) -> Option<usize> {
    keys.start_record();
    object(text, 0, Keys::ROOT, 0, keys, fields)
}

fn object<'a>(
    text: &'a [u8],
    open: usize,
    parent: KeyId,
    depth: usize,
    keys: &mut Keys,
    fields: &mut Fields<'a>,
) -> Option<usize> {
    let mut from = open;
    let mut previous = None;
    let mut guess = keys.get(parent).first_child;
    loop {
        let (id, start) = if keys.confirms(guess, text, from) {
            (guess, from + usize::from(keys.get(guess).lead_length))
        } else {
            if at(text, from) == b'}' {
                return Some(from + 1);
            }
            let quote = skip_space(text, skip_space(text, from) + 1);
            match (at(text, skip_space(text, from)), at(text, quote)) {
                (b'}', _) => return Some(skip_space(text, from) + 1),
                (b'{', b'}') => return Some(quote + 1),
                (b'{' | b',', b'"') => {}
                _ => return None,
            }
            let name_end = closing_quote(text, quote + 1);
            let colon = skip_space(text, name_end + 1);
            if at(text, colon) != b':' {
                return None;
            }
            let start = skip_space(text, colon + 1);
            (keys.meet(parent, previous, &text[from..start], &text[quote + 1..name_end]), start)
        };
        let key = keys.get(id);
        let meaning = key.meaning;
        (previous, guess) = (Some(id), key.next);
        let lead = from;
        let start = if at(text, start) == b' ' { skip_space(text, start) } else { start };
        let value = match *text.get(start)? {
            b'"' => {
                let end = closing_quote(text, start + 1);
                from = end + 1;
                text.get(start + 1..end).filter(|_| end < text.len())?
            }
            b'{' if depth < DEEPEST && id != Keys::ROOT => {
                from = object(text, start, id, depth + 1, keys, fields)?;
                continue;
            }
            b'{' | b'[' => {
                from = skip_nested(text, start)?;
                if !meaning.is_some_and(|meaning| {
                    matches!(meaning.role, Role::Bundle | Role::Stack | Role::Value | Role::Message)
                }) {
                    continue;
                }
                &text[start..from]
            }
            first => {
                from = find(text, start, |chunk| is(chunk, b',') | is(chunk, b'}') | is(chunk, b' '));
                if first == b'n' {
                    continue;
                }
                &text[start..from]
            }
        };
        if let Some(meaning) = meaning {
            let name = || text[lead..start].split(|byte| *byte == b'"').nth(1).unwrap_or_default();
            fields.offer_named(meaning, name, value);
        }
    }
}

#[inline(always)]
pub fn skip_space(text: &[u8], from: usize) -> usize {
    run_end(text, from, |byte| byte <= b' ')
}

/// Where the object or array that starts at `from` ends.
pub fn skip_nested(text: &[u8], mut from: usize) -> Option<usize> {
    let mut depth = 0usize;
    loop {
        // Setting bit 5 makes square brackets curly.
        let stop = find(text, from, |chunk| {
            let curly = chunk | wide::u8x16::splat(0x20);
            is(chunk, b'\\') | is(curly, b'{') | is(curly, b'}')
        });
        // Counting quotes is quicker than stopping at each.
        let is_quoted = text.get(from..stop)?.iter().fold(false, |is_odd, byte| is_odd ^ (*byte == b'"'));
        from = stop;
        match *text.get(stop)? {
            _ if is_quoted => from = closing_quote(text, stop),
            b'\\' => {}
            b'{' | b'[' => depth += 1,
            _ if depth == 1 => return Some(from + 1),
            _ => depth -= 1,
        }
        from += 1;
    }
}
