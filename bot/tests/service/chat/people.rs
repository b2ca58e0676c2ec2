//! People using the real binary, over any of the four transports.

use std::time::{Duration, Instant};

use ed25519_dalek::{Signer, SigningKey};

use super::{discord, slack, world::*};
use crate::{receiver::Receiver, *};

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    SlackSocket,
    SlackHttp,
    DiscordGateway,
    DiscordHttp,
}

pub struct Chat {
    pub bot: Bot,
    pub transport: Transport,
    world: Shared,
    _platform: Receiver,
}

const SIGNING_SECRET: &str = "the-signing-secret";
const RESPONDERS: &str = "6001";

fn key() -> SigningKey {
    SigningKey::from_bytes(&[7; 32])
}

impl Chat {
    pub fn start(transport: Transport, size: Size, settings: &str) -> Self {
        let (world, is_slack) =
            (Shared::default(), matches!(transport, Transport::SlackSocket | Transport::SlackHttp));
        let platform = if is_slack { slack::start(world.clone()) } else { discord::start(world.clone()) };
        world.lock().unwrap().url = platform.url.clone();
        let own = match transport {
            Transport::SlackSocket => "app_token = 'xapp-app-token'".into(),
            Transport::SlackHttp => format!("signing_secret = '{SIGNING_SECRET}'"),
            Transport::DiscordGateway => String::new(),
            Transport::DiscordHttp => format!("public_key = '{}'", hex::encode(key().verifying_key())),
        };
        let (name, token, api, group) = if is_slack {
            ("slack", "xoxb-bot-token", "/api", "S")
        } else {
            ("discord", "discord-bot-token", "", "")
        };
        let settings = format!(
            "{settings}\n[{name}]\n{own}\nbot_token = '{token}'\napi_url = '{}{api}'\nworkspaces = [{WORKSPACE}]\nzone = 'Etc/GMT-2'\n\
            channels = ['{CHANNEL}', '{LIMITED}', '{CLOSED}']\nresponders = ['{group}{RESPONDERS}']\nservices = {{ {LIMITED} = ['tiny'] }}\n\
            alerts = [{{ labels = {{ team = 'pay*' }}, channel = '{CHANNEL}' }}]",
            platform.url
        );
        let chat = Self { bot: Bot::start(size, &settings), transport, world, _platform: platform };
        chat.await_connection(1);
        chat
    }

    pub fn world(&self) -> std::sync::MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn is_slack(&self) -> bool {
        matches!(self.transport, Transport::SlackSocket | Transport::SlackHttp)
    }

    pub fn await_connection(&self, count: usize) {
        eventually(|| {
            (self.transport == Transport::SlackHttp || self.world().sockets.len() >= count).then_some(())
        });
    }

    /// A signed request, as of so many seconds ago.
    pub fn post(&self, body: &str, age: i64, tamper: &str) -> (u16, Value) {
        let time = (jiff::Timestamp::now().as_second() - age).to_string();
        let request = if self.is_slack() {
            let signature = format!("v0={}", hmac(SIGNING_SECRET, &format!("v0:{time}:{body}")));
            self.bot
                .request("POST", "/api/slack")
                .header("x-slack-signature", signature)
                .header("x-slack-request-timestamp", time)
        } else {
            let signature = hex::encode(key().sign(format!("{time}{body}").as_bytes()).to_bytes());
            self.bot
                .request("POST", "/api/discord")
                .header("x-signature-ed25519", signature)
                .header("x-signature-timestamp", time)
        };
        answer(request.body(format!("{body}{tamper}")))
    }

    pub fn encode(&self, payload: &Value) -> String {
        match payload["type"].as_str() {
            _ if !self.is_slack() => payload.to_string(),
            None => serde_urlencoded::to_string(payload).unwrap(),
            Some("event_callback") => payload.to_string(),
            Some(_) => serde_urlencoded::to_string([("payload", payload.to_string())]).unwrap(),
        }
    }

    fn dispatch(&self, event: &str, payload: &Value) {
        let mut world = self.world();
        world.counter += 1;
        // Every replica hears the gateway.
        let frame = json!({"op": 0, "t": event, "s": world.counter, "d": payload});
        world.sockets.iter().for_each(|socket| drop(socket.send(Some(frame.clone()))));
    }

    /// Gives the acknowledgement, which must come within the platform's three seconds.
    pub fn deliver(&self, payload: &Value) -> Value {
        let (began, mut id) = (Instant::now(), self.world().id());
        let acknowledgement = match self.transport {
            Transport::SlackHttp | Transport::DiscordHttp => {
                Some(self.post(&self.encode(payload), 0, "")).filter(|(status, _)| *status == 200).unwrap().1
            }
            by_socket => {
                if by_socket == Transport::SlackSocket {
                    let envelope = json!({"envelope_id": id, "payload": payload, "accepts_response_payload": payload["command"].is_string()});
                    self.world().sockets.last().unwrap().send(Some(envelope)).unwrap();
                } else {
                    id = text(&payload["id"]);
                    self.dispatch("INTERACTION_CREATE", payload);
                }
                eventually(|| self.world().acknowledgements.get(&id).cloned())
            }
        };
        self.world().require(began.elapsed() < Duration::from_secs(3), "an acknowledgement came late");
        acknowledgement
    }

    pub fn interaction(&self, kind: u8, user: &str, channel: &str, data: Value) -> Value {
        let roles = if user == RITA { vec![RESPONDERS] } else { Vec::new() };
        let member =
            json!({"user": discord::user(user), "roles": roles, "deaf": false, "mute": false, "flags": 0});
        json!({"id": self.world().id(), "application_id": BOT, "type": kind, "data": data, "guild_id": WORKSPACE, "channel_id": channel, "member": member,
            "token": "interaction-token", "version": 1, "locale": "en-US", "entitlements": [], "attachment_size_limit": 10_485_760})
    }

    pub fn slash(&self, user: &str, channel: &str, typed: &str) -> Value {
        if self.is_slack() {
            let mut world = self.world();
            return json!({"command": "/coroner", "text": typed, "user_id": user, "channel_id": channel, "team_id": WORKSPACE,
                "trigger_id": world.id(), "response_url": format!("{}/respond/1", world.url)});
        }
        let (name, rest) = typed.split_once(' ').unwrap_or((typed, ""));
        let options = Vec::from_iter(
            (!rest.is_empty()).then(|| json!({"name": "description", "type": 3, "value": rest})),
        );
        self.interaction(2, user, channel, json!({"id": "1", "name": "coroner", "type": 1, "options": [{"name": name, "type": 1, "options": options}]}))
    }

    fn said(&self, acknowledgement: &Value) -> String {
        if self.is_slack() {
            slack::read(&mut self.world(), acknowledgement)
        } else {
            discord::read(&mut self.world(), &acknowledgement["data"])
        }
        .text
    }

    /// Gives the private reply.
    pub fn command(&self, user: &str, channel: &str, typed: &str) -> String {
        self.said(&self.deliver(&self.slash(user, channel, typed)))
    }

    /// Gives the private reply. With `typed`, the button must open a form, which is filled in.
    pub fn click(&self, user: &str, on: &Posted, label: &str, typed: Option<&str>) -> String {
        let id = &on
            .buttons
            .iter()
            .find(|(shown, _)| shown == label)
            .unwrap_or_else(|| panic!("no {label} in {on:?}"))
            .1;
        if !self.is_slack() {
            let mut click =
                self.interaction(3, user, &on.channel, json!({"custom_id": id, "component_type": 2}));
            click["message"] = discord::message(on, BOT);
            let response = self.deliver(&click);
            let Some(typed) = typed else { return self.said(&response) };
            assert_eq!(response["type"], 9);
            let fields =
                json!([{"type": 1, "components": [{"type": 4, "custom_id": "text", "value": typed}]}]);
            return self.said(&self.deliver(&self.interaction(
                5,
                user,
                &on.channel,
                json!({"custom_id": response["data"]["custom_id"], "components": fields}),
            )));
        }
        let slash = self.slash(user, "", "");
        let mut click = json!({"type": "block_actions", "team": {"id": WORKSPACE}, "user": {"id": user, "team_id": WORKSPACE}, "channel": {"id": on.channel},
            "actions": [{"action_id": id}], "trigger_id": slash["trigger_id"], "response_url": slash["response_url"]});
        self.deliver(&click);
        let Some(typed) = typed else { return self.whisper() };
        (click["type"], click["view"]) = ("view_submission".into(), eventually(|| self.world().forms.pop()));
        (click["view"]["id"], click["response_url"]) = (self.world().id().into(), Value::Null);
        click["view"]["state"] = json!({"values": {"field": {"text": {"value": typed}}}});
        self.deliver(&click);
        self.whisper()
    }

    pub fn whisper(&self) -> String {
        eventually(|| self.world().whispers.pop())
    }

    /// `{}` in the text stands for the mention.
    pub fn mention(&self, user: &str, root: &Posted, typed: &str, file: Option<(&str, &[u8])>) {
        let (id, file) = (self.world().id(), file.map(|(name, bytes)| (name.to_owned(), bytes.to_vec())));
        let (url, mention) = (format!("{}/files/{id}", self.world().url), format!("<@{BOT}>"));
        self.world().files.extend(file.clone().map(|file| (id.clone(), file)));
        if self.is_slack() {
            let files: Vec<Value> =
                file.iter().map(|(name, _)| json!({"name": name, "url_private_download": url})).collect();
            let typed = typed
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replacen("{}", &mention, 1);
            let event = json!({"type": "app_mention", "user": user, "channel": root.channel, "ts": id, "thread_ts": root.id, "text": typed, "files": files});
            let payload = json!({"type": "event_callback", "team_id": WORKSPACE, "authorizations": [{"user_id": BOT}], "event": event});
            // Slack repeats an event whose acknowledgement it missed.
            (0..2).for_each(|_| drop(self.deliver(&payload)));
        } else {
            let mut message = discord::message(
                &Posted { id, thread: Some(root.id.clone()), text: url, file, ..Posted::default() },
                user,
            );
            (message["content"], message["guild_id"]) =
                (typed.replacen("{}", &mention, 1).into(), WORKSPACE.into());
            message["member"] = self.interaction(2, user, "", Value::Null)["member"].clone();
            self.dispatch("MESSAGE_CREATE", &message);
        }
    }

    pub fn roots(&self) -> Vec<Posted> {
        self.world().messages.iter().filter(|message| message.thread.is_none()).cloned().collect()
    }

    /// The first message of the nth incident, once it says this.
    #[track_caller]
    pub fn root(&self, place: usize, says: &str) -> Posted {
        eventually(|| {
            self.roots()
                .get(place)
                .filter(|root| {
                    root.text.contains(says) || root.buttons.iter().any(|(label, _)| label == says)
                })
                .cloned()
        })
    }

    pub fn thread(&self, root: &Posted) -> Vec<Posted> {
        self.world()
            .messages
            .iter()
            .filter(|message| message.thread.as_ref() == Some(&root.id))
            .cloned()
            .collect()
    }

    /// The reply that says this, or is a file so named.
    #[track_caller]
    pub fn reply(&self, root: &Posted, says: &str) -> Posted {
        let fits = |message: &Posted| {
            message.text.contains(says)
                || message.file.as_ref().is_some_and(|(name, _)| name.starts_with(says))
        };
        eventually(|| self.thread(root).into_iter().find(fits))
    }
}

impl Drop for Chat {
    fn drop(&mut self) {
        let world = self.world();
        if std::thread::panicking() {
            world.messages.iter().for_each(|message| {
                eprintln!(
                    "--- {:?} {:?}\n{}",
                    message.thread,
                    message.file.as_ref().map(|file| &file.0),
                    message.text
                )
            });
        } else {
            assert_eq!(world.broken, Vec::<String>::new());
        }
    }
}
