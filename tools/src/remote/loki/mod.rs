//! Loki's `query_range`, which has no cursor: a full page means asking again from its edge.

mod reply;
mod sizing;

use std::collections::BTreeMap;

use foldhash::HashMap;
use reply::{Reply, sure_edge};
use serde::Deserialize;
use sizing::Sizing;

use super::{
    Fetch, Fetched,
    http::Client,
    labels::{self, Within},
    paging::{self, Direction, Entry, NO_LINES, Page, Pager, Streams},
};
use crate::time::MINUTE;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Loki {
    loki: String,
    query: String,
    /// Never from a label: `a|b` would read another tenant.
    tenant: Option<String>,
    /// The most lines to ask for at once.
    page: Option<usize>,
}

/// How much of what is left the next page asks for.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    All,
    /// After a full page. Loki starts on every hour that it is asked for, and stalls if it keeps having to drop them.
    QuarterHour,
    /// After a page that got no further than the edge.
    Instant,
}

struct Cursor<'a> {
    source: &'a Loki,
    client: &'a Client,
    query: &'a str,
    direction: Direction,
    sizing: Sizing,
    /// What is left to read, in nanoseconds. The end is exclusive.
    start: i64,
    end: i64,
    /// The instant at the edge, and how often each line of each stream was already taken there.
    edge: i64,
    taken: HashMap<(u64, Vec<u8>), usize>,
    reach: Reach,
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
            sizing: Sizing::new(self.page.unwrap_or(5000), &client),
            start: window.since * 1000,
            end: window.until * 1000,
            edge: -1,
            taken: HashMap::default(),
            reach: Reach::All,
        })
    }
}

impl Cursor<'_> {
    fn range(&self) -> (i64, i64) {
        const QUARTER: i64 = 15 * MINUTE * 1000;
        let quarter_of = |nanos: i64| nanos - nanos.rem_euclid(QUARTER);
        match (self.reach, self.direction) {
            (Reach::All, _) => (self.start, self.end),
            (Reach::QuarterHour, Direction::Forward) => {
                (self.start, self.end.min(quarter_of(self.start) + QUARTER))
            }
            (Reach::QuarterHour, Direction::Backward) => (self.start.max(quarter_of(self.end - 1)), self.end),
            (Reach::Instant, _) => (self.edge, self.edge + 1),
        }
    }
}

impl Pager for Cursor<'_> {
    fn turn(&mut self, page: &mut Page, streams: &mut Streams) -> Result<Option<i64>, String> {
        let is_forward = self.direction == Direction::Forward;
        let ((start, end), is_stuck) = (self.range(), self.reach == Reach::Instant);
        let request = |limit: usize| {
            let request = self.client.get(&["loki", "api", "v1", "query_range"]).query(&[
                ("query", self.query),
                ("start", &start.to_string()),
                ("end", &end.to_string()),
                ("limit", &limit.to_string()),
                ("direction", if is_forward { "forward" } else { "backward" }),
            ]);
            self.source.tenant.iter().fold(request, |request, tenant| request.header("x-scope-orgid", tenant))
        };
        let limit = self.sizing.ask(self.client, is_stuck, request, &mut page.reply)?;
        let reply = Reply::read(&page.reply, &mut page.text).ok_or(NO_LINES)?;
        let warnings = reply.warnings.iter().flatten();
        streams.shortfalls.extend(warnings.map(|warning| format!("it warned: {warning}")));

        let is_full = reply.logs.values().map(Vec::len).sum::<usize>() >= limit;
        if is_full {
            self.sizing.learn(limit, page.reply.len());
        }
        let ahead = |nanos: i64| if is_forward { nanos } else { nanos.saturating_neg() };
        let by_stream = reply.logs.values().flat_map(|lines| lines.chunk_by(|one, next| one.1 == next.1));
        let times = by_stream.map(|lines| Vec::from_iter(lines.iter().map(|(entry, _)| ahead(entry.nanos))));
        let edge = is_full.then(|| sure_edge(&Vec::from_iter(times))).flatten().map_or(self.edge, ahead);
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
                if is_full && ahead(entry.nanos) > ahead(edge) {
                    continue;
                } else if entry.nanos == self.edge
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
        for (name, mut entries) in by_name {
            entries.sort_by_key(|entry| entry.nanos);
            streams.put(&name, self.direction, &entries, &page.text)?;
        }
        if is_full && is_stuck {
            streams.shortfalls.push(format!(
                "over {limit} lines share one timestamp, and Loki gives no way to the rest of them"
            ));
        }
        let has_more = is_full && !is_stuck;
        self.reach = match has_more {
            true if edge == self.edge => Reach::Instant,
            true => Reach::QuarterHour,
            false => Reach::All,
        };
        self.edge = edge;
        if is_forward {
            self.start = if has_more { edge } else { end };
        } else {
            self.end = if has_more { edge + 1 } else { start };
        }
        Ok((self.start < self.end).then_some(if is_forward { self.start } else { self.end - 1 }))
    }
}
