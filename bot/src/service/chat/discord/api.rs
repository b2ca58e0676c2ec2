//! Discord's REST API.

use std::{sync::OnceLock, time::Duration};

use anyhow::{Context, anyhow, ensure};
use serde_json::json;
use serenity::{
    all::{ChannelId, CreateAttachment, MessageId, Permissions, UserId},
    http::{Http, HttpBuilder, HttpError, MessagePagination},
};

use super::{
    super::{
        Address, Fault, PATIENCE, Platform, client, is_trusted,
        message::{Message, fit},
    },
    embeds,
};
use crate::settings::ChatSettings;

pub(super) const ALREADY_ANSWERED: isize = 40060;
const ALREADY_HAS_A_THREAD: isize = 160_004;
/// The start of 2015, in milliseconds. An id holds its time since then.
const EPOCH: i64 = 1_420_070_400_000;
const PERMISSIONS: [Permissions; 7] = [
    Permissions::VIEW_CHANNEL,
    Permissions::SEND_MESSAGES,
    Permissions::EMBED_LINKS,
    Permissions::ATTACH_FILES,
    Permissions::READ_MESSAGE_HISTORY,
    Permissions::CREATE_PUBLIC_THREADS,
    Permissions::SEND_MESSAGES_IN_THREADS,
];

pub struct Discord {
    pub(super) http: Http,
    /// The bot's own, once it has signed in.
    pub(super) user: OnceLock<UserId>,
    token: String,
    api: Option<String>,
    files: reqwest::Client,
}

fn connect(token: &str, api: Option<&String>) -> Http {
    // With its rate limiter on, serenity ignores the address and calls discord.com.
    api.iter()
        .fold(HttpBuilder::new(token), |builder, api| {
            builder.proxy(api.trim_end_matches('/')).ratelimiter_disabled(true)
        })
        .build()
}

pub(super) fn code(error: &serenity::Error) -> Option<isize> {
    if let serenity::Error::Http(HttpError::UnsuccessfulRequest(response)) = error {
        Some(response.error.code)
    } else {
        None
    }
}

/// Serenity's own errors can hold a URL, and an interaction's token with it.
pub(super) fn fault(error: serenity::Error) -> Fault {
    let serenity::Error::Http(HttpError::UnsuccessfulRequest(response)) = error else {
        return anyhow!("Discord does not answer as expected: {error}").into();
    };
    let said = format!(
        "{}: {}",
        response.error.code,
        coroner_tools::redact::excerpt(&response.error.message, 100).replace('`', "'")
    );
    match (response.status_code.as_u16(), response.error.code) {
        (429, _) => Fault::Throttled(Duration::from_secs(1)),
        (401 | 403, _) | (_, 10003) => Fault::Closed(said),
        (400..=499, _) => Fault::Refused(said),
        (status, _) => anyhow!("Discord answered {status}").into(),
    }
}

async fn in_time<T>(call: impl Future<Output = serenity::Result<T>>) -> Result<T, Fault> {
    tokio::time::timeout(PATIENCE, call).await.context("Discord does not answer")?.map_err(fault)
}

fn id<T: std::str::FromStr>(text: &str) -> Result<T, Fault> {
    text.parse().map_err(|_| Fault::Closed(format!("{text} is no id")))
}

fn place(at: Address) -> Result<ChannelId, Fault> {
    id(at.thread.unwrap_or(at.channel))
}

impl Discord {
    pub fn new(settings: &ChatSettings) -> anyhow::Result<Self> {
        let (token, api) = (
            settings.bot_token.as_ref().context("[discord] needs a bot_token")?.read()?,
            settings.api_url.clone(),
        );
        Ok(Self { http: connect(&token, api.as_ref()), user: OnceLock::new(), token, api, files: client()? })
    }

    /// The gateway's client takes one for its own.
    pub(super) fn second_client(&self) -> Http {
        connect(&self.token, self.api.as_ref())
    }

    /// Gives the link that adds the bot to a server.
    pub async fn greet(&self) -> anyhow::Result<String> {
        let user = tokio::time::timeout(PATIENCE, self.http.get_current_user()).await??.id;
        let application = tokio::time::timeout(PATIENCE, self.http.get_current_application_info()).await??.id;
        self.http.set_application_id(application);
        self.user.get_or_init(|| user);
        let permissions = PERMISSIONS.into_iter().collect::<Permissions>().bits();
        Ok(format!(
            "https://discord.com/oauth2/authorize?client_id={application}&scope=bot+applications.commands&permissions={permissions}"
        ))
    }

    pub(super) async fn register(&self) -> anyhow::Result<String> {
        let invite = self.greet().await?;
        in_time(self.http.create_global_commands(&embeds::commands())).await?;
        Ok(invite)
    }
}

#[serenity::async_trait]
impl Platform for Discord {
    async fn post(&self, to: Address<'_>, mark: &str, message: &Message) -> Result<String, Fault> {
        let mut body = embeds::body(message, mark);
        (body["nonce"], body["enforce_nonce"]) = (mark.into(), true.into());
        Ok(in_time(self.http.send_message(place(to)?, Vec::new(), &body)).await?.id.to_string())
    }

    async fn edit(&self, channel: &str, root: &str, mark: &str, message: &Message) -> Result<(), Fault> {
        in_time(self.http.edit_message(id(channel)?, id(root)?, &embeds::body(message, mark), Vec::new()))
            .await
            .map(drop)
    }

    /// A thread has its first message's id. Where none can be made, replies go to the channel.
    async fn open_thread(&self, channel: &str, root: &str, title: &str) -> Result<String, Fault> {
        let thread = json!({"name": fit(&title.replace(char::is_control, " ").replace('@', ""), 100), "auto_archive_duration": 10080});
        let (parent, first): (ChannelId, MessageId) = (id(channel)?, id(root)?);
        let created = async {
            let created = self.http.create_thread_from_message(parent, first, &thread, None).await;
            created
                .map(drop)
                .or_else(|error| if code(&error) == Some(ALREADY_HAS_A_THREAD) { Ok(()) } else { Err(error) })
        };
        match in_time(created).await {
            Err(Fault::Closed(_) | Fault::Refused(_)) => Ok(channel.into()),
            created => created.map(|()| root.into()),
        }
    }

    async fn upload(&self, to: Address<'_>, name: &str, title: &str, bytes: Vec<u8>) -> Result<(), Fault> {
        let body = json!({"attachments": [{"id": 0, "filename": name, "description": title}], "allowed_mentions": {"parse": []}});
        match in_time(self.http.send_message(place(to)?, vec![CreateAttachment::bytes(bytes, name)], &body))
            .await
        {
            // A bot that may not attach files can still say the rest.
            Err(Fault::Closed(said)) if said.starts_with("50013") => Err(Fault::Refused(said)),
            sent => sent.map(drop),
        }
    }

    async fn find(&self, at: Address<'_>, mark: &str, since: i64) -> Result<Option<String>, Fault> {
        let mut after = MessageId::new((((since / 1000 - 60_000 - EPOCH) as u64) << 22).max(1));
        loop {
            let page = match in_time(self.http.get_messages(
                place(at)?,
                Some(MessagePagination::After(after)),
                Some(100),
            ))
            .await
            {
                Err(Fault::Closed(_) | Fault::Refused(_)) => return Ok(None),
                page => page?,
            };
            let found = page.iter().filter(|message| message.author.bot).find(|message| {
                let footers = message.embeds.iter().filter_map(|embed| Some(&embed.footer.as_ref()?.text));
                footers
                    .chain(message.attachments.iter().map(|file| &file.filename))
                    .any(|text| text.contains(mark))
            });
            match page.iter().map(|message| message.id).max() {
                Some(newest) if found.is_none() && page.len() == 100 => after = newest,
                _ => return Ok(found.map(|message| message.id.to_string())),
            }
        }
    }

    async fn whisper(&self, reply_to: &str, message: &Message) -> Result<(), Fault> {
        // A follow-up is refused until the first response has arrived, which may still be on its way.
        tokio::time::sleep(Duration::from_millis(500)).await;
        let sent =
            in_time(self.http.create_followup_message(reply_to, &embeds::private(message), Vec::new())).await;
        sent.map(drop).map_err(|fault| anyhow!(fault.to_string().replace(reply_to, "…")).into())
    }

    async fn download(&self, url: &str) -> anyhow::Result<reqwest::Response> {
        ensure!(
            is_trusted(
                url,
                &["discordapp.com", "discordapp.net"],
                self.api.as_deref().unwrap_or("https://discord.com")
            ),
            "the address is not Discord's"
        );
        Ok(self
            .files
            .get(url)
            .send()
            .await
            .and_then(reqwest::Response::error_for_status)
            .map_err(reqwest::Error::without_url)?)
    }
}
