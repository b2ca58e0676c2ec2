//! Elasticsearch and OpenSearch, paged with `search_after` inside a point in time.

mod hits;

use std::{cell::RefCell, collections::BTreeMap};

use hits::{Hit, Hits};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Fetch, Fetched,
    http::{self, Client},
    labels::{self, Within},
    paging::{self, Direction, Entry, NO_LINES, Origin, Page, Pager, Streams},
    walk::Walk,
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

#[derive(Default)]
struct Reply<'a> {
    pit_id: Option<String>,
    timed_out: bool,
    shards: Value,
    hits: Vec<Hit<'a>>,
}

struct Cursor<'a> {
    source: &'a Elastic,
    client: &'a Client,
    point: &'a RefCell<String>,
    direction: Direction,
    search: Value,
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
            Cursor { source: self, client: &client, point: &point, direction, search }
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
        // Shards would otherwise shuffle the lines of a stack trace. This is where Filebeat puts the offset.
        let offset = self.order_field.as_deref().or(self.line_field.as_ref().map(|_| "log.offset"));
        sort.extend(offset.map(|field| json!({field: {"order": order, "unmapped_type": "long"}})));
        // Time alone would skip or repeat ties. OpenSearch has had `_shard_doc` only since 3.3, and sorting
        // by `_id` would load every id onto its heap.
        let unique: &[&str] = if self.opensearch.is_some() { &["_doc", "_index"] } else { &["_shard_doc"] };
        sort.extend(unique.iter().map(|field| json!({*field: order})));
        let wanted: Vec<_> = self.line_field.iter().chain(&self.stream_field).collect();
        let source = if self.line_field.is_some() { json!(wanted) } else { json!(true) };
        json!({"size": PAGE, "track_total_hits": false, "query": {"bool": {"filter": filters}}, "sort": sort, "_source": source})
    }

    fn read<'a>(&self, reply: &'a [u8], text: &mut Vec<u8>) -> Option<Reply<'a>> {
        let (mut read, mut hits) =
            (Reply::default(), Hits::new(self.line_field.as_deref(), self.stream_field.as_deref()));
        Walk::new(reply).object(|walk, name| match name {
            b"pit_id" => walk.parse(&mut read.pit_id),
            b"timed_out" => walk.parse(&mut read.timed_out),
            b"_shards" => walk.parse(&mut read.shards),
            b"hits" => walk.object(|walk, name| match name {
                b"hits" => walk.array(|walk| hits.read(walk, text).map(|hit| read.hits.push(hit))),
                _ => walk.skip(),
            }),
            _ => walk.skip(),
        })?;
        read.shards.is_object().then_some(read)
    }
}

impl Pager for Cursor<'_> {
    fn turn(&mut self, page: &mut Page, streams: &mut Streams) -> Result<Option<i64>, String> {
        self.search["pit"] = json!({"id": *self.point.borrow(), "keep_alive": KEEP_ALIVE});
        let slim = [(
            "filter_path",
            "pit_id,timed_out,_shards.failed,_shards.failures.reason,hits.hits._source,hits.hits.sort",
        )];
        let response = self.client.send(self.client.post(&["_search"]).query(&slim).json(&self.search))?;
        http::read(response, &mut page.reply)?;
        let mut reply = self.source.read(&page.reply, &mut page.text).ok_or(NO_LINES)?;
        if reply.timed_out || reply.shards["failed"].as_u64() > Some(0) {
            let reason = reply.shards["failures"][0]["reason"]["reason"].as_str().unwrap_or("they timed out");
            return Err(format!("some of its shards failed: {reason}"));
        }
        reply.pit_id.into_iter().for_each(|id| *self.point.borrow_mut() = id);
        // Two shards' documents may sort alike, so the last of a full page wait for the next, which has them all.
        let last = reply.hits.get(PAGE - 1).map(|hit| hit.sort);
        while reply.hits.pop_if(|hit| Some(hit.sort) == last).is_some() {}
        let mut by_stream = BTreeMap::<Option<&[u8]>, Vec<Entry>>::new();
        // An index may hold other documents too, such as a shipper's metrics.
        for hit in reply.hits.iter().filter(|hit| !hit.entry.line.is_empty()) {
            by_stream.entry(hit.stream).or_default().push(hit.entry.clone());
        }
        for (stream, mut entries) in by_stream {
            if self.direction == Direction::Backward {
                entries.reverse();
            }
            let origin = Origin::of(stream.map(|path| (&b"filename"[..], path)).as_slice());
            streams.put(&origin.path(), self.direction, &entries, &page.text)?;
        }
        let Some(last) = last.and(reply.hits.last()) else { return Ok(None) };
        Walk::new(last.sort).parse(&mut self.search["search_after"]).ok_or(NO_LINES)?;
        Ok(Some(last.entry.nanos))
    }
}
