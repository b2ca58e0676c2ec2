//! Slack's Web API and Socket Mode, with their documented limits and error replies.

use axum::{Router, extract::WebSocketUpgrade, response::Response, routing::get};
use serde_json::{Map, Value, json};

use super::world::*;
use crate::receiver::{Post, Receiver, ok, status};

pub fn start(world: Shared) -> Receiver {
    let shared = world.clone();
    let socket = get(async move |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(move |socket| {
            converse(socket, json!({"type": "hello"}), move |frame, sender| {
                match frame["envelope_id"].as_str() {
                    Some(id) => drop(
                        shared.lock().unwrap().acknowledgements.insert(id.into(), frame["payload"].clone()),
                    ),
                    None => shared.lock().unwrap().sockets.push(sender.clone()),
                }
            })
        })
    });
    Receiver::with_routes(Router::new().route("/socket", socket), move |post, _| {
        answer(&mut world.lock().unwrap(), post)
    })
}

fn error(code: &str) -> Response {
    ok(json!({"ok": false, "error": code}))
}

/// Checks a message against the limits, and gives what a reader sees.
pub fn read(world: &mut World, body: &Value) -> Posted {
    let (blocks, mut posted) = (&body["blocks"], Posted { sent: body.clone(), ..Posted::default() });
    world.require((1..=50).contains(&each(blocks).count()), "a message has 1 to 50 blocks");
    world.require((1..=4000).contains(&length(&body["text"])), "the fallback is 1 to 4,000 characters");
    world.require(!text(&body["text"]).contains(['<', '>']), "the fallback can ping and link");
    world.require(
        body["unfurl_links"] == false && body["link_names"].is_null(),
        "Slack would fetch or link what it finds",
    );
    world.require(!blocks.to_string().contains("\"mrkdwn\""), "mrkdwn is parsed for mentions");
    for block in each(blocks) {
        let parts: Vec<&Value> = match block["type"].as_str().unwrap() {
            "header" => vec![&block["text"]],
            "rich_text" => each(&block["elements"]).flat_map(|section| each(&section["elements"])).collect(),
            "context" => each(&block["elements"]).collect(),
            _ => {
                posted.buttons = each(&block["elements"])
                    .map(|button| (text(&button["text"]["text"]), text(&button["action_id"])))
                    .collect();
                world.require(
                    posted.buttons.len() <= 25
                        && posted.buttons.iter().all(|(label, id)| label.len() <= 75 && id.len() <= 255),
                    "buttons",
                );
                Vec::new()
            }
        };
        let most = if block["type"] == "header" { 150 } else { 3000 };
        world.require(
            parts.iter().all(|part| (1..=most).contains(&length(&part["text"]))),
            "a text is empty or too long",
        );
        posted
            .text
            .extend(parts.iter().map(|part| text(&part["text"]) + &text(&part["url"])).chain(["\n".into()]));
    }
    posted
}

fn answer(world: &mut World, post: &Post) -> Response {
    let (kind, name) = post.path[1..].split_once('/').unwrap();
    let token =
        if name == "apps.connections.open" { "Bearer xapp-app-token" } else { "Bearer xoxb-bot-token" };
    match kind {
        "respond" => {
            world.require(
                post.json()["replace_original"] == false,
                "a private reply would replace the verdict",
            );
            let said = read(world, &post.json()).text;
            world.whispers.push(said);
            return status(200, "ok");
        }
        "upload" => {
            world.files.get_mut(name).unwrap().1 = post.bytes.to_vec();
            return status(200, "OK");
        }
        _ if post.header("authorization") != token => return error("invalid_auth"),
        "files" => return status(200, world.files[name].1.clone()),
        _ => {}
    }
    let form: Map<String, Value> = serde_urlencoded::from_str(&post.body).unwrap();
    let decoded = |(key, value): (String, Value)| match &*key {
        "blocks" | "metadata" | "files" | "view" | "unfurl_links" => {
            (key, serde_json::from_str(&text(&value)).unwrap())
        }
        _ => (key, value),
    };
    let body: Value = form.into_iter().map(decoded).collect::<Map<_, _>>().into();
    let (channel, thread) =
        (text(&body["channel"]) + &text(&body["channel_id"]), body["thread_ts"].as_str().map(String::from));
    let throttled = || status(429, ([("retry-after", "1")], "{\"ok\": false, \"error\": \"ratelimited\"}"));
    match name {
        "auth.test" => ok(json!({"ok": true, "user": "coroner", "team": "Shop", "team_id": WORKSPACE})),
        "apps.connections.open" => {
            ok(json!({"ok": true, "url": world.url.replace("http", "ws") + "/socket"}))
        }
        "users.info" => ok(json!({"ok": true, "user": {"real_name": "Ann", "tz": "Etc/GMT-2"}})),
        "usergroups.users.list" => ok(json!({"ok": true, "users": [RITA]})),
        "views.open" => {
            world.forms.push(body["view"].clone());
            ok(json!({"ok": true}))
        }
        "files.getUploadURLExternal" => {
            let id = world.id();
            world.files.insert(id.clone(), (text(&body["filename"]), Vec::new()));
            ok(json!({"ok": true, "file_id": id, "upload_url": format!("{}/upload/{id}", world.url)}))
        }
        "chat.postMessage" | "files.completeUploadExternal" => {
            if channel == CLOSED && !world.is_channel_open {
                return error("not_in_channel");
            } else if !world.has_allowance(&channel, 8.0, 1.0) {
                return throttled();
            }
            let mishap = world.next_mishap();
            match mishap {
                Some(Mishap::Throttle) => return throttled(),
                Some(Mishap::Outage) => return status(503, "upstream connect error"),
                _ => {}
            }
            let posted = if name == "chat.postMessage" {
                read(world, &body)
            } else {
                Posted { file: world.files.remove(&text(&body["files"][0]["id"])), ..Posted::default() }
            };
            let id = format!("{}.{:06}", jiff::Timestamp::now().as_second(), world.messages.len());
            world.messages.push(Posted { id: id.clone(), channel, thread, ..posted });
            if mishap.is_some() { error("internal_error") } else { ok(json!({"ok": true, "ts": id})) }
        }
        "chat.update" if !world.has_allowance("updates", 50.0, 50.0 / 60.0) => throttled(),
        "chat.update" => {
            let new = read(world, &body);
            let old = world.messages.iter_mut().find(|message| body["ts"] == *message.id).unwrap();
            *old = Posted { id: old.id.clone(), channel, edits: old.edits + 1, ..new };
            ok(json!({"ok": true}))
        }
        "conversations.history" | "conversations.replies" => {
            let there = world.messages.iter().filter(|message| {
                message.channel == channel && message.thread.as_deref() == body["ts"].as_str()
            });
            let listed = |message: &Posted| {
                let metadata = if body["include_all_metadata"] == "true" {
                    &message.sent["metadata"]
                } else {
                    &Value::Null
                };
                json!({"ts": message.id, "metadata": metadata, "files": message.file.iter().map(|(name, _)| json!({"name": name})).collect::<Vec<_>>()})
            };
            ok(json!({"ok": true, "messages": there.map(listed).collect::<Vec<_>>()}))
        }
        _ => error("unknown_method"),
    }
}
