//! What both fake platforms keep: messages, private replies, sockets, planned mishaps, and rules that were broken.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::extract::ws::{Message, WebSocket};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

pub const WORKSPACE: &str = "7001";
pub const CHANNEL: &str = "8001";
/// Limited to the service `tiny`.
pub const LIMITED: &str = "8002";
/// Served, but the bot may not post there.
pub const CLOSED: &str = "8003";
pub const BOT: &str = "9000";
pub const ANN: &str = "9001";
pub const BOB: &str = "9002";
/// A responder, by her group.
pub const RITA: &str = "9003";

#[derive(Clone, Debug, Default)]
pub struct Posted {
    pub id: String,
    pub channel: String,
    pub thread: Option<String>,
    /// What a reader sees.
    pub text: String,
    /// Each is a label and an id.
    pub buttons: Vec<(String, String)>,
    pub file: Option<(String, Vec<u8>)>,
    pub sent: Value,
    pub edits: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mishap {
    Throttle,
    Outage,
    /// The message is posted, and the reply is an error.
    LostReply,
}

#[derive(Default)]
pub struct World {
    pub url: String,
    pub messages: Vec<Posted>,
    pub whispers: Vec<String>,
    pub forms: Vec<Value>,
    /// By the id of the event that they answer.
    pub acknowledgements: HashMap<String, Value>,
    pub files: HashMap<String, (String, Vec<u8>)>,
    pub sockets: Vec<UnboundedSender<Option<Value>>>,
    pub broken: Vec<String>,
    /// For the next posts, in order.
    pub mishaps: Vec<Option<Mishap>>,
    pub is_channel_open: bool,
    pub commands: Value,
    pub counter: u64,
    buckets: HashMap<String, (f64, Instant)>,
}

pub type Shared = Arc<Mutex<World>>;

impl World {
    /// Like Discord's, an id holds its time.
    pub fn id(&mut self) -> String {
        self.counter += 1;
        (((jiff::Timestamp::now().as_millisecond() as u64 - 1_420_070_400_000) << 22) + self.counter)
            .to_string()
    }

    pub fn require(&mut self, is_kept: bool, rule: &str) -> bool {
        self.broken.extend((!is_kept).then(|| rule.to_owned()));
        is_kept
    }

    /// A burst, and then so many a second.
    pub fn has_allowance(&mut self, bucket: &str, burst: f64, rate: f64) -> bool {
        let (left, last) = self.buckets.entry(bucket.into()).or_insert((burst, Instant::now()));
        (*left, *last) = ((*left + last.elapsed().as_secs_f64() * rate).min(burst), Instant::now());
        let is_allowed = *left >= 1.0;
        *left -= f64::from(is_allowed);
        is_allowed
    }

    pub fn next_mishap(&mut self) -> Option<Mishap> {
        if self.mishaps.is_empty() { None } else { self.mishaps.remove(0) }
    }
}

/// `reply` gives the frames that answer one from the bot. Sending none through the world's end drops the connection.
pub async fn converse(
    mut socket: WebSocket,
    first: Value,
    reply: impl Fn(Value, &UnboundedSender<Option<Value>>),
) {
    let (sender, mut outgoing) = unbounded_channel();
    sender.send(Some(first)).unwrap();
    reply(Value::Null, &sender);
    loop {
        tokio::select! {
            Some(frame) = outgoing.recv() => match frame {
                Some(frame) if socket.send(Message::text(frame.to_string())).await.is_ok() => {}
                _ => return,
            },
            frame = socket.recv() => match frame {
                Some(Ok(Message::Text(text))) => reply(serde_json::from_str(&text).unwrap(), &sender),
                Some(Ok(_)) => {}
                _ => return,
            },
        }
    }
}

pub fn length(value: &Value) -> usize {
    value.as_str().map_or(0, |text| text.encode_utf16().count())
}

pub fn each(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
