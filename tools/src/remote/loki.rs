//! Loki's `query_range`, which has no cursor: a full page means asking again from its edge.

use std::{borrow::Cow, collections::BTreeMap};

use foldhash::HashMap;
use serde::Deserialize;

use super::{
    Fetch, Fetched,
    http::{self, Client},
    labels::{self, Within},
    paging::{self, Direction, Entry, Pager, Streams},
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

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow)]
    data: Data<'a>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    result: Vec<Stream<'a>>,
}

#[derive(Deserialize)]
struct Stream<'a> {
    stream: BTreeMap<String, String>,
    #[serde(borrow)]
    values: Vec<Line<'a>>,
}

/// A third element holds structured metadata.
#[derive(Deserialize)]
struct Line<'a>(&'a str, #[serde(borrow)] Cow<'a, str>, #[serde(default)] serde::de::IgnoredAny);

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
    taken: HashMap<(BTreeMap<String, String>, String), usize>,
    reply: Vec<u8>,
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
            reply: Vec::new(),
        })
    }
}

impl Pager for Cursor<'_> {
    fn turn(&mut self, streams: &mut Streams) -> Result<Option<i64>, String> {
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
        self.client.read(request, &mut self.reply)?;
        // A document unescapes in place, which spares an allocation for each line.
        let document: sonic_rs::Value = http::parse(&self.reply)?;
        let reply: Reply = sonic_rs::from_value(&document)
            .map_err(|_| "its reply holds no log lines; check its address and query")?;
        streams.shortfalls.extend(reply.warnings.iter().map(|warning| format!("it warned: {warning}")));

        let nanos = |line: &Line| line.0.parse::<i64>().unwrap_or_default();
        // Each stream is in the order asked for.
        let ends = reply.data.result.iter().filter_map(|stream| stream.values.last()).map(nanos);
        let edge = if is_forward { ends.max() } else { ends.min() }.unwrap_or_default();
        let count: usize = reply.data.result.iter().map(|stream| stream.values.len()).sum();
        let (mut skipped, mut by_name) = (self.taken.clone(), BTreeMap::<String, Vec<Entry>>::new());
        if edge != self.edge {
            self.taken.clear();
        }
        for Stream { stream, mut values } in reply.data.result {
            if !is_forward {
                values.reverse();
            }
            let entries =
                by_name.entry(paging::stream_name(|name| stream.get(name).map(String::as_str))).or_default();
            for line in values {
                let (time, key) = (nanos(&line), || (stream.clone(), line.1.to_string()));
                if time == self.edge
                    && let Some(left @ 1..) = skipped.get_mut(&key())
                {
                    *left -= 1;
                    continue;
                } else if time == edge {
                    *self.taken.entry(key()).or_default() += 1;
                }
                entries.push((time, line.1));
            }
        }
        let is_stuck = edge == self.edge && by_name.values().all(Vec::is_empty);
        for (name, mut entries) in by_name {
            // Loki splits one stream by the level that it detects in each line.
            entries.sort_by_key(|(time, _)| *time);
            streams.put(&name, self.direction, &entries)?;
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
