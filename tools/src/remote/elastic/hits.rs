//! Takes the line, the stream and the sort keys out of each hit of a search.

use crate::remote::{paging::Entry, walk::Walk};

#[derive(Default)]
pub(super) struct Hit<'a> {
    /// Its line is empty where the document has none.
    pub entry: Entry,
    pub stream: Option<&'a [u8]>,
    /// Passed back untouched, since it holds 64-bit integers.
    pub sort: &'a [u8],
}

#[derive(Clone, Copy)]
enum Part {
    Document,
    Line,
    Stream,
    Sort,
}

pub(super) struct Hits<'a, 'n> {
    /// Of the line's field and the stream's.
    names: [Option<&'n [u8]>; 2],
    /// The text before each part of the last hit, and after them all. The next hit most likely has the same.
    leads: Vec<(&'a [u8], Part)>,
    ending: Option<&'a [u8]>,
}

impl<'a, 'n> Hits<'a, 'n> {
    pub fn new(line_field: Option<&'n str>, stream_field: Option<&'n str>) -> Self {
        Self {
            names: [line_field, stream_field].map(|name| name.map(str::as_bytes)),
            leads: Vec::new(),
            ending: None,
        }
    }

    /// Appends the hit's line to `text`.
    pub fn read(&mut self, walk: &mut Walk<'a>, text: &mut Vec<u8>) -> Option<Hit<'a>> {
        let (from, start) = (walk.clone(), text.len());
        let mut hit = Hit::default();
        if self.like_the_last(walk, &mut hit, text).is_none() {
            (*walk, hit) = (from, Hit::default());
            text.truncate(start);
            self.explore(walk, &mut hit, text)?;
        }
        (hit.entry.nanos, _) =
            atoi_simd::parse_prefix::<_, false, false>(hit.sort.get(1..)?.trim_ascii_start()).ok()?;
        Some(hit)
    }

    fn like_the_last(&self, walk: &mut Walk<'a>, hit: &mut Hit<'a>, text: &mut Vec<u8>) -> Option<()> {
        for (lead, part) in &self.leads {
            walk.pass_text(lead)?;
            hit.take(walk, *part, self.names, text)?;
        }
        walk.pass_text(self.ending?)
    }

    fn explore(&mut self, walk: &mut Walk<'a>, hit: &mut Hit<'a>, text: &mut Vec<u8>) -> Option<()> {
        let (names, mut last) = (self.names, walk.clone());
        self.leads.clear();
        let mut take = |walk: &mut Walk<'a>, part: Part| {
            self.leads.push((walk.since(&last), part));
            hit.take(walk, part, names, text).map(|()| last = walk.clone())
        };
        walk.object(|walk, name| match name {
            b"_source" if names[0].is_none() => take(walk, Part::Document),
            b"_source" => fields(walk, names, &mut take),
            b"sort" => take(walk, Part::Sort),
            _ => walk.skip(),
        })?;
        self.ending = Some(walk.since(&last));
        Some(())
    }
}

impl<'a> Hit<'a> {
    #[inline(always)]
    fn take(
        &mut self,
        walk: &mut Walk<'a>,
        part: Part,
        names: [Option<&[u8]>; 2],
        text: &mut Vec<u8>,
    ) -> Option<()> {
        let start = text.len();
        match (part, walk.peek()) {
            (Part::Line, b'"') => walk.string(text)?,
            (Part::Line, b'{') => on_one_line(walk.raw()?, text),
            (Part::Document, _) => on_one_line(
                walk.taken(|walk| fields(walk, names, &mut |walk, _| self.take_stream(walk)))?,
                text,
            ),
            (Part::Line, _) => return walk.skip(),
            (Part::Stream, _) => return self.take_stream(walk),
            (Part::Sort, _) => return walk.raw().map(|sort| self.sort = sort),
        }
        self.entry.line = start..text.len();
        Some(())
    }

    #[inline(always)]
    fn take_stream(&mut self, walk: &mut Walk<'a>) -> Option<()> {
        if walk.peek() != b'"' {
            return walk.skip();
        }
        walk.escaped().map(|name| self.stream = Some(name).filter(|name| !name.is_empty()))
    }
}

/// A document is stored as it was sent, which may be over several lines.
fn on_one_line(document: &[u8], text: &mut Vec<u8>) {
    text.extend(document.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
}

/// Finds the line and the stream by their dotted names, nested or not.
fn fields<'a, 'n>(
    walk: &mut Walk<'a>,
    names: [Option<&'n [u8]>; 2],
    take: &mut impl FnMut(&mut Walk<'a>, Part) -> Option<()>,
) -> Option<()> {
    if names == [None; 2] || walk.peek() != b'{' {
        return walk.skip();
    }
    walk.object(|walk, key| {
        let rest = |name: Option<&'n [u8]>| {
            let (start, rest) = name?.split_at_checked(key.len())?;
            (matches!(rest, [] | [b'.', ..]) && start.iter().eq(key)).then_some(rest)
        };
        match [rest(names[0]), rest(names[1])] {
            [Some([]), _] => take(walk, Part::Line),
            [_, Some([])] => take(walk, Part::Stream),
            [line, stream] => {
                fields(walk, [line.map(|rest| &rest[1..]), stream.map(|rest| &rest[1..])], take)
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn documents() -> impl Strategy<Value = (Value, Option<String>, Option<String>)> {
        let field = || proptest::option::weighted(0.8, "[ab{}:,]{1,3}");
        (field(), field(), 0..6).prop_map(|(line, stream, layout)| {
            let document = match layout {
                0 => json!({"a.b": stream, "m": line, "ma": "other"}),
                1 => json!({"a": {"b": stream, "m": "other"}, "m": line}),
                _ => json!({"a": {"b": stream}, "m": line}),
            };
            (document, line, stream)
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_hit_reads_the_same_whatever_came_before_it(documents in prop::collection::vec(documents(), 1..8), is_raw: bool) {
            let written = (0..).zip(&documents).map(|(nanos, (document, ..))| json!({"_source": document, "sort": [nanos, 7]}));
            let (page, mut text, mut read) = (Value::from_iter(written).to_string(), Vec::new(), Vec::new());
            let mut hits = Hits::new(is_raw.then_some("m"), Some("a.b"));
            Walk::new(page.as_bytes()).array(|walk| hits.read(walk, &mut text).map(|hit| read.push(hit))).unwrap();
            assert_eq!(read.len(), documents.len());
            for ((nanos, hit), (document, line, stream)) in (0..).zip(read).zip(documents) {
                let line = if is_raw { line.unwrap_or_default() } else { document.to_string() };
                assert_eq!((hit.entry.nanos, &text[hit.entry.line], hit.stream), (nanos, line.as_bytes(), stream.as_deref().map(str::as_bytes)));
            }
        }
    }
}
