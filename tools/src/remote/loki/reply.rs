//! One page from Loki, and how much of it is whole.

use std::{collections::BTreeMap, hash::BuildHasher};

use foldhash::quality::FixedState;

use crate::remote::{
    paging::{Entry, Origin},
    walk::Walk,
};

#[derive(Default)]
pub(super) struct Reply<'a> {
    /// Loki splits one log into streams by the level that it detects in each line, and by structured metadata.
    pub logs: BTreeMap<Origin<'a>, Vec<Line>>,
    pub warnings: Option<Vec<String>>,
}

/// With a hash of its stream's labels.
type Line = (Entry, u64);

impl<'a> Reply<'a> {
    pub fn read(reply: &'a [u8], text: &mut Vec<u8>) -> Option<Self> {
        let (mut read, mut has_result) = (Self::default(), false);
        Walk::new(reply).object(|walk, name| match name {
            b"warnings" => walk.parse(&mut read.warnings),
            b"data" => walk.object(|walk, name| {
                has_result |= name == b"result";
                if name == b"result" { read.add_streams(walk, text) } else { walk.skip() }
            }),
            _ => walk.skip(),
        })?;
        has_result.then_some(read)
    }

    fn add_streams(&mut self, walk: &mut Walk<'a>, text: &mut Vec<u8>) -> Option<()> {
        let (mut labels, mut entries) = (Vec::new(), Vec::new());
        walk.array(|walk| {
            labels.clear();
            walk.object(|walk, name| match name {
                b"stream" => walk.object(|walk, name| walk.escaped().map(|value| labels.push((name, value)))),
                b"values" => walk.array(|walk| entry(walk, text).map(|entry| entries.push(entry))),
                _ => walk.skip(),
            })?;
            // Labels come in any order.
            let stream = labels.iter().fold(0, |all, label| all ^ FixedState::default().hash_one(label));
            let log = self.logs.entry(Origin::of(&labels)).or_default();
            log.extend(entries.drain(..).map(|entry| (entry, stream)));
            Some(())
        })
    }
}

/// The furthest time before which a full page lacks nothing, with times negated where it runs backwards.
///
/// Loki before 3.7 joins the parts of a split query without taking from one stream twice running. So the other
/// streams run ahead of a busy one, by at most a line for each of its own, and the page's end has holes.
pub(super) fn sure_edge(streams: &[Vec<i64>]) -> Option<i64> {
    let mut times = streams.concat();
    times.sort();
    let beyond = |last: i64| times.len() - times.partition_point(|time| *time <= last);
    let may_lag = |own: &Vec<i64>| own.iter().copied().max().filter(|last| beyond(*last) <= own.len());
    streams.iter().filter_map(may_lag).min()
}

fn entry(walk: &mut Walk, text: &mut Vec<u8>) -> Option<Entry> {
    walk.pass(b'[')?;
    let (nanos, start) = (walk.escaped()?, text.len());
    walk.pass(b',')?;
    walk.string(text)?;
    // A third element holds structured metadata.
    while walk.pass(b',').is_some() {
        walk.skip()?;
    }
    walk.pass(b']')?;
    Some(Entry { nanos: atoi_simd::parse::<_, false, false>(nanos).ok()?, line: start..text.len() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_streams_however_they_are_written() {
        let reply = [
            &br#"{"data": {"result": [{"values": [["1", "a \"b\"", {"trace": "]"}]], "stream": {"pod": "p", "app": "s"}},
                {"stream": {"app": "s", "pod": "p"}, "values": [["2", "half \ud83d"], ["3", "Latin-1 "#[..],
            b"\xe9",
            br#""]]}], "stats": {"result": 1}}, "warnings": null}"#,
        ]
        .concat();
        let mut text = Vec::new();
        let logs = Vec::from_iter(Reply::read(&reply, &mut text).unwrap().logs);
        let [(origin, lines)] = &logs[..] else { panic!("one log was split") };
        assert_eq!(origin.path(), "p/s/log");
        assert!(lines.iter().all(|(_, stream)| *stream == lines[0].1));
        let read = Vec::from_iter(lines.iter().map(|(entry, _)| (entry.nanos, &text[entry.line.clone()])));
        assert_eq!(read, [(1, &b"a \"b\""[..]), (2, "half \u{fffd}".as_bytes()), (3, b"Latin-1 \xe9")]);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn nothing_is_missing_before_the_edge_and_half_the_page_is_kept(
            mut held in proptest::collection::vec(proptest::collection::vec(0..60i64, 0..40), 1..6),
            limit in 1..60usize,
            is_fair: bool,
        ) {
            held.iter_mut().for_each(|times| times.sort_by_key(|time| -time));
            let (mut page, mut previous) = (vec![Vec::new(); held.len()], None);
            for _ in 0..limit {
                let open = (0..held.len()).filter(|stream| !held[*stream].is_empty());
                previous = open.min_by_key(|stream| (!is_fair && previous == Some(*stream), held[*stream].last()));
                previous.into_iter().for_each(|stream| page[stream].extend(held[stream].pop()));
            }
            let (edge, given) = (sure_edge(&page).unwrap_or(0), page.concat());
            assert!(held.concat().iter().all(|time| *time >= edge));
            assert!(2 * given.iter().filter(|time| **time <= edge).count() >= given.len());
        }
    }

    #[test]
    fn refuses_what_holds_no_lines() {
        let matrix = r#"{"data": {"resultType": "matrix", "result": [{"metric": {}, "values": [[1780929000, "4"]]}]}}"#;
        for reply in [matrix, r#"{"data": {"result": [{"values": [["1", "cut"#, "<html>", "{}", ""] {
            assert!(Reply::read(reply.as_bytes(), &mut Vec::new()).is_none(), "{reply}");
        }
    }
}
