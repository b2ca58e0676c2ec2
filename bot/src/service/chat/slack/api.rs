//! Slack's Web API.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, ensure};
use coroner_tools::time::{MINUTE, SECOND};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::{
    super::{Address, Fault, Platform, client, is_trusted, message::Message},
    blocks, text,
};
use crate::{service::telemetry::trouble, settings::ChatSettings};

const DOMAINS: [&str; 2] = ["slack.com", "slack-gov.com"];
/// How long a user's zone and a group's members are remembered.
const REMEMBER: Duration = Duration::from_secs(60);
/// Beginnings of the errors that last until a person changes something.
const CLOSED: [&str; 15] = [
    "not_in_channel", "channel_not_found", "is_archived", "restricted_action", "invalid_auth", "not_authed",
    "token_revoked", "token_expired", "account_inactive", "missing_scope", "ekm_access_denied",
    "access_denied", "no_permission", "team_access_not_granted", "org_login_required",
];
/// These may follow a success.
const PASSING: [&str; 4] = ["internal_error", "fatal_error", "service_unavailable", "request_timeout"];

pub struct Slack {
    client: reqwest::Client,
    api: String,
    token: String,
    remembered: Mutex<HashMap<String, (Instant, Value)>>,
}

fn unanswered(error: reqwest::Error) -> Fault {
    Fault::Unsure(error.without_url().into())
}

impl Slack {
    pub fn new(settings: &ChatSettings) -> anyhow::Result<Self> {
        let api = settings.api_url.as_deref().unwrap_or("https://slack.com/api").trim_end_matches('/').into();
        let token = settings.bot_token.as_ref().context("[slack] needs a bot_token")?.read()?;
        Ok(Self { client: client()?, api, token, remembered: Mutex::default() })
    }

    /// What Slack says of the tokens.
    pub async fn greet(&self, settings: &ChatSettings) -> anyhow::Result<String> {
        let who = self.call("auth.test", json!({})).await?;
        ensure!(
            crate::settings::lists(&settings.workspaces, &text(&who["team_id"])),
            "the token is for the workspace {}; list that under `workspaces`",
            text(&who["team_id"])
        );
        if let Some(token) = &settings.app_token {
            self.call_as(&token.read()?, "apps.connections.open", json!({}))
                .await
                .context("app_token does not open a socket")?;
        }
        Ok(format!("signed in as {} in {}", text(&who["user"]), text(&who["team"])))
    }

    pub(super) async fn call(&self, method: &str, arguments: Value) -> Result<Value, Fault> {
        self.call_as(&self.token, method, arguments).await
    }

    /// As a form, which every method takes. Some do not take JSON.
    pub(super) async fn call_as(&self, token: &str, method: &str, arguments: Value) -> Result<Value, Fault> {
        let fields = arguments.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let form: Vec<(&String, String)> = fields
            .map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), String::from)))
            .collect();
        let response = self
            .client
            .post(format!("{}/{method}", self.api))
            .bearer_auth(token)
            .form(&form)
            .send()
            .await
            .map_err(unanswered)?;
        let wait = response.headers().get("retry-after").and_then(|wait| wait.to_str().ok()?.parse().ok());
        let throttled = Fault::Throttled(Duration::from_secs(wait.unwrap_or(1).clamp(1, 3600)));
        if response.status() == 429 {
            return Err(throttled);
        }
        let reply: Value =
            response.error_for_status().map_err(unanswered)?.json().await.map_err(unanswered)?;
        match reply["error"].as_str().unwrap_or("internal_error") {
            _ if reply["ok"] == true => Ok(reply),
            "ratelimited" | "rate_limited" => Err(throttled),
            code if PASSING.contains(&code) => Err(anyhow!("{method} answered {code}").into()),
            code if CLOSED.iter().any(|closed| code.starts_with(closed)) => Err(Fault::Closed(code.into())),
            code => Err(Fault::Refused(coroner_tools::services::tidy(code))),
        }
    }

    async fn look_up(&self, method: &str, arguments: Value) -> Value {
        let key = format!("{method} {arguments}");
        let known = self
            .remembered
            .lock()
            .expect("no holder panics")
            .get(&key)
            .filter(|(time, _)| time.elapsed() < REMEMBER)
            .cloned();
        if let Some((_, reply)) = known {
            return reply;
        }
        let Ok(reply) = self
            .call(method, arguments)
            .await
            .map_err(|fault| trouble("asking Slack about a user", &fault.into()))
        else {
            return Value::Null;
        };
        let mut remembered = self.remembered.lock().expect("no holder panics");
        remembered.retain(|_, (time, _)| time.elapsed() < REMEMBER);
        remembered.entry(key).or_insert((Instant::now(), reply)).1.clone()
    }

    fn own<'a>(&self, url: &'a str) -> Result<&'a str, Fault> {
        is_trusted(url, &DOMAINS, &self.api)
            .then_some(url)
            .ok_or(Fault::Refused("the address is not Slack's".into()))
    }
}

fn marked(message: &Message, channel: &str, mark: &str) -> Value {
    let mut body = blocks::body(message);
    (body["channel"], body["metadata"]) =
        (channel.into(), json!({"event_type": "coroner_post", "event_payload": {"mark": mark}}));
    body
}

#[serenity::async_trait]
impl Platform for Slack {
    async fn post(&self, to: Address<'_>, mark: &str, message: &Message) -> Result<String, Fault> {
        let mut body = marked(message, to.channel, mark);
        body["thread_ts"] = to.thread.into();
        Ok(text(&self.call("chat.postMessage", body).await?["ts"]))
    }

    async fn edit(&self, channel: &str, id: &str, mark: &str, message: &Message) -> Result<(), Fault> {
        let mut body = marked(message, channel, mark);
        body["ts"] = id.into();
        self.call("chat.update", body).await.map(drop)
    }

    async fn open_thread(&self, _: &str, root: &str, _: &str) -> Result<String, Fault> {
        Ok(root.into())
    }

    async fn upload(&self, to: Address<'_>, name: &str, title: &str, bytes: Vec<u8>) -> Result<(), Fault> {
        let shared = async {
            let slot = self
                .call("files.getUploadURLExternal", json!({"filename": name, "length": bytes.len()}))
                .await?;
            let sent = self.client.post(self.own(&text(&slot["upload_url"]))?).body(bytes).send().await;
            sent.and_then(reqwest::Response::error_for_status).map_err(unanswered)?;
            let files = json!([{"id": slot["file_id"], "title": title}]);
            self.call(
                "files.completeUploadExternal",
                json!({"files": files, "channel_id": to.channel, "thread_ts": to.thread}),
            )
            .await
        };
        match shared.await {
            // An app that may not upload can still say the rest.
            Err(Fault::Closed(code)) if ["missing_scope", "not_in_channel"].contains(&&*code) => {
                Err(Fault::Refused(code))
            }
            shared => shared.map(drop),
        }
    }

    async fn find(&self, at: Address<'_>, mark: &str, since: i64) -> Result<Option<String>, Fault> {
        let (method, mut cursor) = (
            if at.thread.is_some() { "conversations.replies" } else { "conversations.history" },
            Value::Null,
        );
        loop {
            let oldest = ((since - MINUTE) / SECOND).to_string();
            let arguments = json!({"channel": at.channel, "ts": at.thread, "oldest": oldest, "limit": 200, "include_all_metadata": true, "cursor": cursor});
            let page = match self.call(method, arguments).await {
                // Without leave to look, saying it twice is better than never.
                Err(Fault::Closed(_) | Fault::Refused(_)) => return Ok(None),
                page => page?,
            };
            let is_it = |message: &&Value| {
                message["metadata"]["event_payload"]["mark"] == mark
                    || text(&message["files"][0]["name"]).contains(mark)
            };
            let found = page["messages"].as_array().into_iter().flatten().find(is_it);
            cursor = page["response_metadata"]["next_cursor"].clone();
            if found.is_some() || text(&cursor).is_empty() {
                return Ok(found.map(|message| text(&message["ts"])));
            }
        }
    }

    async fn whisper(&self, reply_to: &str, message: &Message) -> Result<(), Fault> {
        let sent = self.client.post(self.own(reply_to)?).json(&blocks::private(message)).send().await;
        sent.and_then(reqwest::Response::error_for_status).map(drop).map_err(unanswered)
    }

    async fn download(&self, url: &str) -> anyhow::Result<reqwest::Response> {
        let response =
            self.client.get(self.own(url)?).bearer_auth(&self.token).send().await.map_err(unanswered)?;
        ensure!(
            response.status().is_success(),
            "Slack answered {}; the app needs the files:read scope",
            response.status()
        );
        Ok(response)
    }

    async fn is_in_group(&self, user: &str, settings: &ChatSettings) -> bool {
        for group in settings.responders.iter().filter(|id| id.0.starts_with('S')) {
            let members = self.look_up("usergroups.users.list", json!({"usergroup": group.0})).await;
            if members["users"].as_array().is_some_and(|users| users.contains(&user.into())) {
                return true;
            }
        }
        false
    }

    async fn profile(&self, user: &str) -> (Option<String>, Option<TimeZone>) {
        let user = &self.look_up("users.info", json!({"user": user})).await["user"];
        (
            user["real_name"].as_str().map(String::from),
            user["tz"].as_str().and_then(coroner_tools::time::parse_zone),
        )
    }
}
