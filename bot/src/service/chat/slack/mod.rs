//! Slack: signed HTTP or Socket Mode in, the Web API out.

mod api;
mod blocks;
mod socket;

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
    routing::post,
};
use serde_json::{Value, json};

pub use api::Slack;

use super::{Chat, Heard, Input, Response, after_mention, is_fresh};
use crate::{
    service::{Service, signature, telemetry::trouble},
    settings::ChatSettings,
};

#[derive(Clone)]
struct Inbound {
    chat: Chat,
    slack: Arc<Slack>,
}

pub(super) fn start(service: &Arc<Service>, settings: &ChatSettings) -> anyhow::Result<(Chat, Router)> {
    let slack = Arc::new(Slack::new(settings)?);
    let inbound =
        Inbound { chat: Chat { name: "slack", service: service.clone(), platform: slack.clone() }, slack };
    if let Some(token) = &settings.app_token {
        tokio::spawn(socket::listen(inbound.clone(), token.read()?));
    }
    let routes = match &settings.signing_secret {
        Some(secret) => Router::new()
            .route("/api/slack", post(receive))
            .layer(DefaultBodyLimit::max(1 << 20))
            .with_state((inbound.clone(), secret.read()?)),
        None => Router::new(),
    };
    Ok((inbound.chat, routes))
}

async fn receive(
    State((inbound, secret)): State<(Inbound, String)>,
    headers: HeaderMap,
    body: Bytes,
) -> axum::response::Response {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (time, given) =
        (header("x-slack-request-timestamp"), header("x-slack-signature").strip_prefix("v0="));
    if !is_fresh(time) || !signature::verify(&secret, &[b"v0:", time.as_bytes(), b":", &body], given) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    // An event is JSON, a command is a form, and a click is a form with JSON in it.
    let form =
        || serde_urlencoded::from_bytes::<serde_json::Map<String, Value>>(&body).unwrap_or_default().into();
    let outer: Value = serde_json::from_slice(&body).unwrap_or_else(|_| form());
    let payload =
        outer["payload"].as_str().and_then(|inner| serde_json::from_str(inner).ok()).unwrap_or(outer);
    match inbound.handle(&payload).await {
        _ if payload["type"] == "url_verification" => {
            Json(json!({"challenge": payload["challenge"]})).into_response()
        }
        Some(reply) => Json(reply).into_response(),
        None => StatusCode::OK.into_response(),
    }
}

impl Inbound {
    /// Gives what the acknowledgement is to carry.
    async fn handle(&self, payload: &Value) -> Option<Value> {
        let heard = translate(payload)?;
        let (is_command, reply_to, channel) =
            (matches!(heard.input, Input::Command(_)), heard.reply_to.clone(), heard.channel.clone());
        let response = self.chat.hear(heard).await;
        if let (true, Response::Private(message)) = (is_command, &response) {
            return Some(blocks::private(message));
        }
        // The acknowledgement of a click can carry nothing.
        let (Self { chat, slack }, trigger) = (self.clone(), text(&payload["trigger_id"]));
        tokio::spawn(async move {
            let Response::Form { id, title, label } = response else {
                return chat.whisper(reply_to, response).await;
            };
            // A submitted form has no way of its own to answer privately, so it carries the click's.
            let view =
                blocks::form(&format!("{channel} {id} {}", reply_to.unwrap_or_default()), title, label);
            if let Err(fault) = slack.call("views.open", json!({"trigger_id": trigger, "view": view})).await {
                trouble("opening a form", &fault.into());
            }
        });
        None
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn translate(payload: &Value) -> Option<Heard> {
    let (event, optional) = (&payload["event"], |value: &Value| value.as_str().map(String::from));
    let of_click = || Heard {
        id: text(&payload["trigger_id"]),
        // In a shared channel, `team` is the app's workspace, and not always the person's.
        workspace: optional(&payload["user"]["team_id"]).unwrap_or(text(&payload["team"]["id"])),
        user: text(&payload["user"]["id"]),
        name: text(&payload["user"]["id"]),
        reply_to: optional(&payload["response_url"]),
        ..Heard::default()
    };
    let heard = match payload["type"].as_str() {
        None if payload["command"].is_string() => Heard {
            workspace: text(&payload["team_id"]),
            channel: text(&payload["channel_id"]),
            user: text(&payload["user_id"]),
            name: text(&payload["user_id"]),
            input: Input::Command(plain(payload["text"].as_str().unwrap_or_default())),
            ..of_click()
        },
        Some("block_actions") => Heard {
            channel: text(&payload["channel"]["id"]),
            input: Input::Button(text(&payload["actions"][0]["action_id"]), None),
            ..of_click()
        },
        Some("view_submission") => {
            let mut carried = payload["view"]["private_metadata"].as_str()?.split(' ').map(String::from);
            let typed = text(&payload["view"]["state"]["values"]["field"]["text"]["value"]);
            Heard {
                id: text(&payload["view"]["id"]),
                channel: carried.next()?,
                input: Input::Button(carried.next()?, Some(typed)),
                reply_to: carried.next(),
                ..of_click()
            }
        }
        Some("event_callback")
            if event["type"] == "app_mention" && event["bot_id"].is_null() && event["edited"].is_null() =>
        {
            // In a channel shared with another company, its people are not this workspace's members.
            let workspace = optional(&event["user_team"]).unwrap_or(text(&payload["team_id"]));
            let files = event["files"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|file| (text(&file["name"]), text(&file["url_private_download"])));
            let mention = format!("<@{}>", payload["authorizations"][0]["user_id"].as_str()?);
            Heard {
                id: format!("{} {}", text(&event["channel"]), text(&event["ts"])),
                workspace,
                channel: text(&event["channel"]),
                thread: optional(&event["thread_ts"]).or(optional(&event["ts"])),
                user: text(&event["user"]),
                name: text(&event["user"]),
                input: Input::Mention(plain(after_mention(event["text"].as_str()?, &[mention])?)),
                files: files.collect(),
                ..Heard::default()
            }
        }
        _ => return None,
    };
    Some(heard).filter(|heard| !heard.id.is_empty())
}

/// What the person typed: Slack wraps links and mentions, and escapes three characters.
fn plain(text: &str) -> String {
    let mut parts = text.split('<');
    let first = parts.next().unwrap_or_default().to_owned();
    let unwrapped = parts.fold(first, |typed, part| match part.split_once('>') {
        Some((inside, rest)) => typed + inside.rsplit('|').next().unwrap_or(inside) + rest,
        None => typed + "<" + part,
    });
    unwrapped.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}
