//! The shape of a text: what stays when every word with a digit in it is taken out.
//! Lines from one logging statement share a shape, so costly work is done once a shape.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use wide::u8x16;

use crate::bytes::{find, is, within};

#[inline(always)]
pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_')
}

/// Whether the word is an HTTP error's status. A 404 and a 503 are different events, however alike their lines.
#[inline(always)]
pub fn is_error_status(text: &[u8], start: usize, end: usize) -> bool {
    const BEFORE: [&[u8]; 7] =
        [b"status", b"code", b"HTTP", b"Error", b"returned", b"responded", b"answered"];
    let follows_word = || {
        let before =
            &text[..text[..start].iter().rposition(|byte| !b" :=".contains(byte)).map_or(0, |last| last + 1)];
        BEFORE.iter().any(|word| before.ends_with(word))
    };
    matches!(text[start..end], [b'4' | b'5', b'0'..=b'9', b'0'..=b'9']) && follows_word()
}

/// Hashes the shape, and reports the start and end of each word taken out.
#[inline(always)]
pub fn shape(text: &[u8], mut taken_out: impl FnMut(usize, usize)) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    let mut from = 0;
    loop {
        let digit = find(text, from, |chunk| within(chunk, b'0', b'9'));
        if digit == text.len() {
            hasher.write(&text[from..]);
            return hasher.finish();
        }
        let mut start = digit;
        while start > from && is_word_byte(text[start - 1]) {
            start -= 1;
        }
        let end = find(text, digit + 1, |chunk| {
            let letters = within(chunk | u8x16::splat(0x20), b'a', b'z');
            !(letters | within(chunk, b'0', b'9') | within(chunk, b'-', b'.') | is(chunk, b'_'))
        });
        hasher.write(&text[from..start]);
        // Durations and ids are read differently from other words, so they make a different shape.
        hasher.write_u8(u8::from(text[end - 1] == b's') + 2 * u8::from(end - start >= 12));
        if is_error_status(text, start, end) {
            hasher.write(&text[start..end]);
        }
        taken_out(start, end);
        from = end;
    }
}
