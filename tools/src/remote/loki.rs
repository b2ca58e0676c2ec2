//! Loki's `query_range`, which has no cursor: a full page means asking again from its edge.

use std::{collections::BTreeMap, hash::BuildHasher};

use foldhash::{HashMap, quality::FixedState};
use serde::Deserialize;

use super::{
    Fetch, Fetched,
    http::Client,
    labels::{self, Within},
    paging::{self, Direction, Entry, NO_LINES, Origin, Page, Pager, Streams},
    walk::Walk,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Loki {
    loki: String,
    query: String,
    /// Never from a label: `a|b` would read another tenant.
    tenant: Option<String>,
    /// No more than the server's `max_entries_limit_per_query`.
    page: Option<usize>,
}

#[derive(Default)]
struct Reply<'a> {
    /// Loki splits one log into streams by the level that it detects in each line, and by structured metadata.
    logs: BTreeMap<Origin<'a>, Vec<Line>>,
    warnings: Option<Vec<String>>,
}

/// With a hash of its stream's labels.
type Line = (Entry, u64);

struct Cursor<'a> {
    source: &'a Loki,
    client: &'a Client,
    query: &'a str,
    direction: Direction,
    /// What is left to read, in nanoseconds. The end is exclusive.
    start: i64,
    end: i64,
    /// The instant at the edge, and how often each line of each stream was already taken there.
    edge: i64,
    taken: HashMap<(u64, Vec<u8>), usize>,
}

impl Loki {
    pub fn fetch(&self, fetch: &Fetch) -> Result<Fetched, String> {
        let (client, query) =
            (fetch.client(&self.loki)?, labels::fill(&self.query, &fetch.wanted.labels, Within::Matcher)?);
        paging::outwards(fetch, |direction, window| Cursor {
            source: self,
            client: &client,
            query: &query,
            direction,
            start: window.since * 1000,
            end: window.until * 1000,
            edge: -1,
            taken: HashMap::default(),
        })
    }
}

impl<'a> Reply<'a> {
    fn read(reply: &'a [u8], text: &mut Vec<u8>) -> Option<Self> {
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
    Entry::new(nanos, start..text.len())
}

impl Pager for Cursor<'_> {
    fn turn(&mut self, page: &mut Page, streams: &mut Streams) -> Result<Option<i64>, String> {
        let (limit, is_forward) =
            (self.source.page.unwrap_or(5000).max(1), self.direction == Direction::Forward);
        let request = self.client.get(&["loki", "api", "v1", "query_range"]).query(&[
            ("query", self.query),
            ("start", &self.start.to_string()),
            ("end", &self.end.to_string()),
            ("limit", &limit.to_string()),
            ("direction", if is_forward { "forward" } else { "backward" }),
        ]);
        let request = self
            .source
            .tenant
            .iter()
            .fold(request, |request, tenant| request.header("x-scope-orgid", tenant));
        self.client.read(request, &mut page.reply)?;
        let reply = Reply::read(&page.reply, &mut page.text).ok_or(NO_LINES)?;
        let warnings = reply.warnings.iter().flatten();
        streams.shortfalls.extend(warnings.map(|warning| format!("it warned: {warning}")));

        let times = reply.logs.values().flatten().map(|(entry, _)| entry.nanos);
        let edge = if is_forward { times.max() } else { times.min() }.unwrap_or_default();
        let count: usize = reply.logs.values().map(Vec::len).sum();
        let (mut skipped, mut by_name) = (self.taken.clone(), BTreeMap::<String, Vec<Entry>>::new());
        if edge != self.edge {
            self.taken.clear();
        }
        for (origin, mut lines) in reply.logs {
            if !is_forward {
                lines.reverse();
            }
            let entries = by_name.entry(origin.path()).or_default();
            for (entry, stream) in lines {
                let key = || (stream, page.text[entry.line.clone()].to_vec());
                if entry.nanos == self.edge
                    && let Some(left @ 1..) = skipped.get_mut(&key())
                {
                    *left -= 1;
                    continue;
                } else if entry.nanos == edge {
                    *self.taken.entry(key()).or_default() += 1;
                }
                entries.push(entry);
            }
        }
        let is_stuck = edge == self.edge && by_name.values().all(Vec::is_empty);
        for (name, mut entries) in by_name {
            entries.sort_by_key(|entry| entry.nanos);
            streams.put(&name, self.direction, &entries, &page.text)?;
        }
        if count < limit {
            return Ok(None);
        } else if is_stuck {
            streams.shortfalls.push(format!(
                "over {limit} lines share one timestamp, and Loki gives no way to the rest of them"
            ));
        }
        self.edge = edge;
        if is_forward {
            self.start = edge + i64::from(is_stuck);
        } else {
            self.end = edge + 1 - i64::from(is_stuck);
        }
        Ok((self.start < self.end).then_some(edge))
    }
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

    #[test]
    fn refuses_what_holds_no_lines() {
        let matrix = r#"{"data": {"resultType": "matrix", "result": [{"metric": {}, "values": [[1780929000, "4"]]}]}}"#;
        for reply in [matrix, r#"{"data": {"result": [{"values": [["1", "cut"#, "<html>", "{}", ""] {
            assert!(Reply::read(reply.as_bytes(), &mut Vec::new()).is_none(), "{reply}");
        }
    }
}
