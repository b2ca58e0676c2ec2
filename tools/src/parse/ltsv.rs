//! Labelled tab-separated values: `time:…<tab>req:GET /<tab>status:200`.

use super::{fields::Fields, keys::Keys, names::Role, pairs::is_key_byte};
use crate::bytes::{at, find_byte, run_end};

fn colon(text: &[u8]) -> Option<usize> {
    Some(run_end(text, 0, is_key_byte)).filter(|end| at(text, *end) == b':' && text[0].is_ascii_alphabetic())
}

#[inline]
pub fn starts(line: &[u8]) -> bool {
    colon(line).is_some() && line.split(|byte| *byte == b'\t').skip(1).take(2).filter_map(colon).count() == 2
}

pub fn parse<'a>(line: &'a [u8], keys: &mut Keys, fields: &mut Fields<'a>) {
    keys.start_record();
    for item in line.split(|byte| *byte == b'\t') {
        let (label, rest) = item.split_at(find_byte(item, 0, b':'));
        let Some(value) = rest.get(1..) else { continue };
        let id = keys.meet(Keys::ROOT, None, &item[..=label.len()], label);
        match (keys.get(id).meaning, label) {
            // The format's own labels, which mean other things elsewhere.
            (_, b"host") => fields.infer(Role::Client, value),
            (_, b"req") => fields.infer(Role::Request, value),
            (Some(meaning), _) if meaning.role == Role::Time => fields.offer(
                meaning,
                value.strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]")).unwrap_or(value),
            ),
            (Some(meaning), _) => fields.offer_named(meaning, || label, value),
            (None, _) => {}
        }
    }
}
