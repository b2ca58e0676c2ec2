//! One conversation, on any platform. An adapter verifies and translates; everything else is written once, here.

mod command;
mod conversation;
mod courier;
pub mod discord;
mod message;
mod narration;
mod obeying;
pub mod slack;

use std::{sync::Arc, time::Duration};

use axum::Router;
use jiff::tz::TimeZone;

use super::{Service, signature::is_fresh, telemetry::trouble};
use crate::settings::ChatSettings;
use message::Message;

/// Platforms wait three seconds for an acknowledgement.
const ACKNOWLEDGE_WITHIN: Duration = Duration::from_secs(2);
/// For one call to a platform. It is well inside a courier's lease.
const PATIENCE: Duration = Duration::from_secs(10);

/// Something that a person did, after its signature was checked.
#[derive(Clone, Default)]
struct Heard {
    /// The same when a platform repeats the event.
    id: String,
    workspace: String,
    channel: String,
    /// Where the replies go of the thread that it was done in.
    thread: Option<String>,
    user: String,
    /// For showing, never for telling who it is.
    name: String,
    roles: Vec<String>,
    input: Input,
    /// Each is a name and an address.
    files: Vec<(String, String)>,
    /// A short-lived way to answer so that only this person sees it.
    reply_to: Option<String>,
}

#[derive(Clone)]
enum Input {
    Command(String),
    Mention(String),
    /// With what was then typed into its form.
    Button(String, Option<String>),
}

impl Default for Input {
    fn default() -> Self {
        Self::Command(String::new())
    }
}

enum Response {
    Nothing,
    /// Only for whoever asked.
    Private(Message),
    /// One field, whose text comes back with the button's id.
    Form {
        id: String,
        title: &'static str,
        label: &'static str,
    },
}

#[derive(Clone, Copy)]
struct Address<'a> {
    channel: &'a str,
    thread: Option<&'a str>,
}

/// Why a platform did not do something.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("it is throttled")]
    Throttled(Duration),
    /// It may have happened all the same.
    #[error(transparent)]
    Unsure(#[from] anyhow::Error),
    /// Nothing can be posted there until a person changes that.
    #[error("the bot cannot post there ({0})")]
    Closed(String),
    /// This one message will never be taken.
    #[error("it refused the message ({0})")]
    Refused(String),
}

/// `mark` is a short id that a message can be found by again.
#[serenity::async_trait]
trait Platform: Send + Sync {
    /// Gives the message's id.
    async fn post(&self, to: Address<'_>, mark: &str, message: &Message) -> Result<String, Fault>;
    async fn edit(&self, channel: &str, id: &str, mark: &str, message: &Message) -> Result<(), Fault>;
    /// Gives the place where replies to the message go.
    async fn open_thread(&self, channel: &str, root: &str, title: &str) -> Result<String, Fault>;
    /// The file's name holds its mark.
    async fn upload(&self, to: Address<'_>, name: &str, title: &str, bytes: Vec<u8>) -> Result<(), Fault>;
    /// Looks for a message whose sending may have got through.
    async fn find(&self, at: Address<'_>, mark: &str, since: i64) -> Result<Option<String>, Fault>;
    async fn whisper(&self, reply_to: &str, message: &Message) -> Result<(), Fault>;
    async fn download(&self, url: &str) -> anyhow::Result<reqwest::Response>;
    /// Whether the user is in one of the groups among the responders, where an event does not tell.
    async fn is_in_group(&self, _user: &str, _settings: &ChatSettings) -> bool {
        false
    }
    /// The user's name and zone, where the platform knows them.
    async fn profile(&self, _user: &str) -> (Option<String>, Option<TimeZone>) {
        (None, None)
    }
}

#[derive(Clone)]
struct Chat {
    name: &'static str,
    service: Arc<Service>,
    platform: Arc<dyn Platform>,
}

impl Chat {
    fn settings(&self) -> &ChatSettings {
        self.service
            .settings
            .chats()
            .find(|(name, _)| *name == self.name)
            .expect("it was started from its settings")
            .1
    }

    /// Always in time to acknowledge. What takes longer goes on, and is answered afterwards.
    async fn hear(&self, heard: Heard) -> Response {
        let (chat, reply_to) = (self.clone(), heard.reply_to.clone());
        let mut answering = tokio::spawn(async move { conversation::answer(&chat, heard).await });
        if let Ok(response) = tokio::time::timeout(ACKNOWLEDGE_WITHIN, &mut answering).await {
            return response.unwrap_or(Response::Nothing);
        }
        let chat = self.clone();
        tokio::spawn(
            async move { chat.whisper(reply_to, answering.await.unwrap_or(Response::Nothing)).await },
        );
        Response::Private(Message::saying("Working on it."))
    }

    async fn whisper(&self, reply_to: Option<String>, response: Response) {
        if let (Some(reply_to), Response::Private(message)) = (reply_to, response)
            && let Err(fault) = self.platform.whisper(&reply_to, &message).await
        {
            trouble("answering in chat", &fault.into());
        }
    }
}

/// Connects each configured platform, and gives the routes for their signed requests.
pub fn start(service: &Arc<Service>) -> anyhow::Result<Router> {
    let mut router = Router::new();
    for (name, settings) in service.settings.chats() {
        let (chat, routes) = if name == "slack" {
            slack::start(service, settings)?
        } else {
            discord::start(service, settings)?
        };
        tokio::spawn(courier::deliver(chat));
        router = router.merge(routes);
    }
    Ok(router)
}

/// What follows a mention of the bot, unless the mention stands in pasted text.
fn after_mention<'a>(text: &'a str, mentions: &[String]) -> Option<&'a str> {
    let (before, after) = mentions.iter().find_map(|mention| text.split_once(mention))?;
    let is_quoted =
        before.rsplit('\n').next().is_some_and(|line| line.starts_with('>') || line.starts_with("&gt;"));
    (before.matches('`').count() % 2 == 0 && !is_quoted).then(|| after.trim_start_matches([':', ',']).trim())
}

/// Redirects are not followed, so that a token goes only where it was sent.
fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().timeout(PATIENCE).redirect(reqwest::redirect::Policy::none()).build()
}

/// Whether an address from an event is the platform's own: under one of its domains, or at the configured API.
fn is_trusted(url: &str, domains: &[&str], api: &str) -> bool {
    let (Ok(url), Ok(api)) = (reqwest::Url::parse(url), reqwest::Url::parse(api)) else { return false };
    let is_under = |domain: &&str| {
        url.host_str().is_some_and(|host| {
            host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        })
    };
    url.origin() == api.origin()
        || (url.scheme() == "https" && api.scheme() == "https" && domains.iter().any(is_under))
}
