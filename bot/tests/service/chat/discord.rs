//! Discord's REST API and gateway, with their documented limits and error replies.

use axum::{Router, extract::WebSocketUpgrade, response::Response, routing::get};
use serde_json::{Value, json};

use super::world::*;
use crate::receiver::{Post, Receiver, ok, status};

pub fn user(id: &str) -> Value {
    json!({"id": id, "username": "Ann", "discriminator": "0", "avatar": null, "bot": id == BOT})
}

pub fn message(posted: &Posted, author: &str) -> Value {
    let file = |(name, bytes): &(String, Vec<u8>)| json!({"id": "1", "filename": name, "size": bytes.len(), "url": posted.text, "proxy_url": ""});
    json!({
        "id": posted.id, "channel_id": posted.thread.as_ref().unwrap_or(&posted.channel), "author": user(author), "content": "",
        "timestamp": "2026-06-08T14:00:00Z", "tts": false, "mention_everyone": false, "mentions": [], "mention_roles": [], "pinned": false, "type": 0,
        "attachments": posted.file.iter().map(file).collect::<Vec<_>>(), "embeds": each(&posted.sent["embeds"]).collect::<Vec<_>>(),
    })
}

pub fn start(world: Shared) -> Receiver {
    let shared = world.clone();
    let gateway = get(async move |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(move |socket| {
            converse(socket, json!({"op": 10, "d": {"heartbeat_interval": 41_250}}), move |frame, sender| {
                let mut world = shared.lock().unwrap();
                world.counter += 1;
                let ready = json!({"v": 10, "user": user(BOT), "guilds": [], "session_id": "s", "application": {"id": BOT, "flags": 0},
                    "resume_gateway_url": world.url.replace("http", "ws") + "/gateway"});
                let reply = match frame["op"].as_u64() {
                    Some(1) => return drop(sender.send(Some(json!({"op": 11})))),
                    Some(2) if world.require(frame["d"]["intents"] == 1 << 9, "only GUILD_MESSAGES is needed") => json!({"op": 0, "t": "READY", "s": world.counter, "d": ready}),
                    Some(6) => json!({"op": 0, "t": "RESUMED", "s": world.counter, "d": {}}),
                    _ => return,
                };
                sender.send(Some(reply)).unwrap();
                world.sockets.push(sender.clone());
            })
        })
    });
    Receiver::with_routes(Router::new().route("/gateway", gateway), move |post, _| {
        answer(&mut world.lock().unwrap(), post)
    })
}

fn error(code: u16, number: u32) -> Response {
    status(code, axum::Json(json!({"code": number, "message": "refused", "retry_after": 0.5})))
}

/// Checks a message against the limits, and gives what a reader sees.
pub fn read(world: &mut World, body: &Value) -> Posted {
    let embeds: Vec<&Value> = each(&body["embeds"]).collect();
    world.require(
        body["allowed_mentions"]["parse"] == json!([]),
        "without allowed_mentions, anything may ping",
    );
    world.require(length(&body["content"]) <= 2000 && length(&body["nonce"]) <= 25, "content and nonce");
    world.require(
        embeds.len() <= 10
            && embeds.iter().all(|embed| length(&embed["description"]) <= 4096 && embed["description"] != ""),
        "a description is 1 to 4,096 characters",
    );
    world.require(
        embeds
            .iter()
            .map(|embed| length(&embed["description"]) + length(&embed["footer"]["text"]))
            .sum::<usize>()
            <= 6000,
        "embeds hold 6,000 characters",
    );
    world.require(
        each(&body["components"]).all(|row| each(&row["components"]).count() <= 5),
        "a row has five buttons",
    );
    let marked =
        embeds.iter().fold(text(&body["content"]), |all, embed| all + "\n" + &text(&embed["description"]));
    // What stands outside code is markup.
    let prose: String = marked.split("```").step_by(2).flat_map(|part| part.split('`').step_by(2)).collect();
    world.require(
        !prose.contains("@everyone")
            && !prose.replace("\\<", "").contains("<@")
            && !prose.replace("\\]", "").contains("](http://evil"),
        "text became markup",
    );
    world.require(marked.matches("```").count() % 2 == 0, "a fence is left open");
    let buttons = each(&body["components"])
        .flat_map(|row| each(&row["components"]))
        .map(|button| (text(&button["label"]), text(&button["custom_id"])));
    let footers: String =
        embeds.iter().map(|embed| format!("\n{}", text(&embed["footer"]["text"]))).collect();
    Posted {
        text: marked.replace(['\\', '\u{200b}', '`'], "").replace("**", "") + &footers,
        buttons: buttons.collect(),
        sent: body.clone(),
        ..Posted::default()
    }
}

/// A multipart body's JSON, and its file.
fn parts(post: &Post) -> (Value, Option<(String, Vec<u8>)>) {
    let Some((_, boundary)) = post.header("content-type").split_once("boundary=") else {
        return (post.json(), None);
    };
    let after = |marker: &str| {
        let find = |within: &[u8], wanted: &[u8]| {
            within.windows(wanted.len()).position(|window| window == wanted).unwrap()
        };
        let rest = &post.bytes[find(&post.bytes, marker.as_bytes())..];
        rest[find(rest, b"\r\n\r\n") + 4..find(rest, format!("\r\n--{boundary}").as_bytes())].to_vec()
    };
    let body: Value = serde_json::from_slice(&after("name=\"payload_json\"")).unwrap();
    let name = text(&body["attachments"][0]["filename"]);
    (body, Some((name, after("name=\"files[0]\""))))
}

fn answer(world: &mut World, post: &Post) -> Response {
    let (path, (body, file)) =
        (post.path.trim_start_matches("/api/v10/").split('/').collect::<Vec<_>>(), parts(post));
    match (post.method.as_str(), &path[..]) {
        ("GET", ["", "files", id]) => status(200, world.files[*id].1.clone()),
        ("POST", ["interactions", id, _, "callback"]) if world.acknowledgements.contains_key(*id) => {
            error(400, 40060)
        }
        ("POST", ["interactions", id, _, "callback"]) => {
            world.acknowledgements.insert((*id).into(), body);
            status(204, ())
        }
        ("POST", ["webhooks", _, _]) => {
            let said = read(world, &body);
            world.whispers.push(said.text.clone());
            ok(message(&Posted { id: "1".into(), channel: "1".into(), ..said }, BOT))
        }
        _ if post.header("authorization") != "Bot discord-bot-token" => error(401, 0),
        ("GET", ["users", "@me"]) => ok(user(BOT)),
        ("GET", ["oauth2", "applications", "@me"]) => ok(
            json!({"id": BOT, "name": "Coroner", "description": "", "bot_public": false, "bot_require_code_grant": false, "verify_key": ""}),
        ),
        ("GET", ["gateway"]) => ok(json!({"url": world.url.replace("http", "ws") + "/gateway"})),
        ("PUT", ["applications", BOT, "commands"]) => {
            world.commands = body;
            ok(json!([]))
        }
        ("POST", ["channels", place, "messages"]) => {
            let root = world.messages.iter().find(|message| message.id == *place).cloned();
            let (channel, thread) =
                root.map_or((place.to_string(), None), |root| (root.channel, Some(root.id)));
            if channel == CLOSED && !world.is_channel_open {
                return error(403, 50013);
            } else if !world.has_allowance(place, 5.0, 1.0) {
                return error(429, 0);
            }
            let mishap = world.next_mishap();
            match mishap {
                Some(Mishap::Throttle) => return error(429, 0),
                Some(Mishap::Outage) => return status(502, "bad gateway"),
                _ => {}
            }
            // A nonce is remembered only for a while, so it is taken to be forgotten.
            let posted = Posted { id: world.id(), channel, thread, file, ..read(world, &body) };
            world.messages.push(posted.clone());
            if mishap.is_some() { status(504, "gateway timeout") } else { ok(message(&posted, BOT)) }
        }
        ("PATCH", ["channels", _, "messages", id]) => {
            let new = read(world, &body);
            let old = world.messages.iter_mut().find(|message| message.id == *id).unwrap();
            *old = Posted { id: old.id.clone(), channel: old.channel.clone(), edits: old.edits + 1, ..new };
            ok(message(old, BOT))
        }
        ("GET", ["channels", place, "messages"]) => {
            let there = world.messages.iter().filter(|posted| {
                posted.thread.as_ref().unwrap_or(&posted.channel) == place && posted.id > post.query["after"]
            });
            ok(there.map(|posted| message(posted, BOT)).collect())
        }
        ("POST", ["channels", channel, "messages", id, "threads"]) => {
            world.require(
                (1..=100).contains(&length(&body["name"])),
                "a thread's name is 1 to 100 characters",
            );
            ok(
                json!({"id": id, "guild_id": WORKSPACE, "parent_id": channel, "type": 11, "name": body["name"]}),
            )
        }
        _ => error(404, 0),
    }
}
