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
        taken_out(start, end);
        from = end;
    }
}
