//! Elasticsearch and OpenSearch, paged with `search_after` inside a point in time.

use std::{borrow::Cow, cell::RefCell, collections::BTreeMap};

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use sonic_rs::{JsonValueTrait, LazyValue};

use super::{
    Fetch, Fetched,
    http::{self, Client},
    labels::{self, Within},
    paging::{self, Direction, Entry, Pager, Streams},
};
use crate::time::{Window, timestamp};

const PAGE: usize = 5000;
const KEEP_ALIVE: &str = "2m";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Elastic {
    elasticsearch: Option<String>,
    opensearch: Option<String>,
    index: String,
    query: Option<String>,
    time_field: Option<String>,
    /// Where documents hold a raw line. Otherwise each document is the record.
    line_field: Option<String>,
    /// What tells one log from another, such as the shipper's file path.
    stream_field: Option<String>,
    /// What orders lines of one millisecond, such as the shipper's offset.
    order_field: Option<String>,
}

#[derive(Deserialize)]
struct Reply<'a> {
    pit_id: Option<String>,
    timed_out: bool,
    #[serde(rename = "_shards")]
    shards: Value,
    #[serde(borrow, default)]
    hits: Hits<'a>,
}

#[derive(Default, Deserialize)]
struct Hits<'a> {
    #[serde(borrow, default)]
    hits: Vec<Hit<'a>>,
}

#[derive(Deserialize)]
struct Hit<'a> {
    #[serde(borrow, rename = "_source")]
    source: LazyValue<'a>,
    /// Passed back untouched, since it holds 64-bit integers.
    #[serde(borrow)]
    sort: LazyValue<'a>,
}

struct Cursor<'a> {
    source: &'a Elastic,
    client: &'a Client,
    point: &'a RefCell<String>,
    direction: Direction,
    search: Value,
    reply: Vec<u8>,
}

impl Elastic {
    pub fn fetch(&self, fetch: &Fetch) -> Result<Fetched, String> {
        let labels = &fetch.wanted.labels;
        let client = fetch
            .client(self.opensearch.as_ref().or(self.elasticsearch.as_ref()).map_or("", String::as_str))?;
        let index = labels::fill(&self.index, labels, Within::Word)?;
        let query =
            self.query.as_ref().map(|query| labels::fill(query, labels, Within::Lucene)).transpose()?;
        let (path, id): (&[&str], _) = if self.opensearch.is_some() {
            (&["_search", "point_in_time"], "pit_id")
        } else {
            (&["_pit"], "id")
        };
        let opened =
            client.json(client.post(&[&[&*index], path].concat()).query(&[("keep_alive", KEEP_ALIVE)]))?;
        let point = RefCell::new(opened[id].as_str().ok_or("it opened no point in time")?.to_owned());
        let fetched = paging::outwards(fetch, |direction, window| {
            let search = self.search(query.as_deref(), direction, window);
            Cursor { source: self, client: &client, point: &point, direction, search, reply: Vec::new() }
        });
        let point = if self.opensearch.is_some() { json!([*point.borrow()]) } else { json!(*point.borrow()) };
        // Left open, it expires by itself.
        let _ = client.send_while(client.request(Method::DELETE, path).json(&json!({id: point})), |_| false);
        fetched
    }

    fn search(&self, query: Option<&str>, direction: Direction, window: Window) -> Value {
        let (time, order) = (
            self.time_field.as_deref().unwrap_or("@timestamp"),
            if direction == Direction::Forward { "asc" } else { "desc" },
        );
        // The index may keep only milliseconds, and both directions must split them alike.
        let [since, until] =
            [window.since, window.until].map(|time| timestamp(time - time.rem_euclid(1000)).to_string());
        let mut filters = vec![
            json!({"range": {time: {"gte": since, "lt": until, "format": "strict_date_optional_time"}}}),
        ];
        filters.extend(query.map(|query| json!({"query_string": {"query": query}})));
        let mut sort = vec![json!({time: {"order": order, "numeric_type": "date_nanos"}})];
        sort.extend(
            self.order_field.iter().map(|field| json!({field: {"order": order, "unmapped_type": "long"}})),
        );
        // Time alone would skip or repeat ties. OpenSearch has had `_shard_doc` only since 3.3, and sorting
        // by `_id` would load every id onto its heap.
        let unique: &[&str] = if self.opensearch.is_some() { &["_doc", "_index"] } else { &["_shard_doc"] };
        sort.extend(unique.iter().map(|field| json!({*field: order})));
        let wanted: Vec<_> = self.line_field.iter().chain(&self.stream_field).collect();
        let source = if self.line_field.is_some() { json!(wanted) } else { json!(true) };
        json!({"size": PAGE, "track_total_hits": false, "query": {"bool": {"filter": filters}}, "sort": sort, "_source": source})
    }
}

/// A field by its dotted name, whether the document nests it or not.
fn field(document: &LazyValue, name: &str) -> Option<String> {
    let nested =
        || name.match_indices('.').find_map(|(dot, _)| field(&document.get(&name[..dot])?, &name[dot + 1..]));
    document.get(name).and_then(|value| value.as_str().map(String::from)).or_else(nested)
}

impl Pager for Cursor<'_> {
    fn turn(&mut self, streams: &mut Streams) -> Result<Option<i64>, String> {
        self.search["pit"] = json!({"id": *self.point.borrow(), "keep_alive": KEEP_ALIVE});
        let slim = [(
            "filter_path",
            "pit_id,timed_out,_shards.failed,_shards.failures.reason,hits.hits._source,hits.hits.sort",
        )];
        self.client.read(self.client.post(&["_search"]).query(&slim).json(&self.search), &mut self.reply)?;
        let mut reply: Reply = http::parse(&self.reply)?;
        if reply.timed_out || reply.shards["failed"].as_u64() > Some(0) {
            let reason = reply.shards["failures"][0]["reason"]["reason"].as_str().unwrap_or("they timed out");
            return Err(format!("some of its shards failed: {reason}"));
        }
        reply.pit_id.into_iter().for_each(|id| *self.point.borrow_mut() = id);
        // Two shards' documents may sort alike, so the last of a full page wait for the next, which has them all.
        let last = reply.hits.hits.get(PAGE - 1).map(|hit| hit.sort.as_raw_str().to_owned());
        reply.hits.hits.retain(|hit| Some(hit.sort.as_raw_str()) != last.as_deref());
        let nanos = |hit: &Hit| {
            hit.sort.as_raw_str()[1..]
                .split(',')
                .next()
                .and_then(|first| first.trim().parse().ok())
                .unwrap_or_default()
        };
        let mut by_stream = BTreeMap::<Option<String>, Vec<Entry>>::new();
        for hit in &reply.hits.hits {
            let named = |name: &Option<String>| field(&hit.source, name.as_deref()?);
            // A document is stored as it was sent, which may be over several lines.
            let whole = || {
                if memchr::memchr(b'\n', hit.source.as_raw_str().as_bytes()).is_some() {
                    hit.source.as_raw_str().replace('\n', " ").into()
                } else {
                    hit.source.as_raw_str().into()
                }
            };
            let line = named(&self.source.line_field).map_or_else(whole, Cow::Owned);
            by_stream.entry(named(&self.source.stream_field)).or_default().push((nanos(hit), line));
        }
        for (stream, mut entries) in by_stream {
            if self.direction == Direction::Backward {
                entries.reverse();
            }
            let name = paging::stream_name(|label| {
                stream.as_deref().filter(|stream| label == "filename" && !stream.is_empty())
            });
            streams.put(&name, self.direction, &entries)?;
        }
        let Some(last) = last.and(reply.hits.hits.last()) else { return Ok(None) };
        self.search["search_after"] = http::parse(last.sort.as_raw_str().as_bytes())?;
        Ok(Some(nanos(last)))
    }
}
