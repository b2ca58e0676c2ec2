//! Discord, on serenity: the gateway or signed HTTP in, REST out.

mod api;
mod embeds;

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde_json::{Value, json};
use serenity::{
    all::{
        ActionRowComponent, ChannelId, ChannelType, Context, EventHandler, GatewayError, GatewayIntents,
        GuildId, Interaction, Member, Message, PartialChannel, Ready, User,
    },
    client::ClientBuilder,
    interactions_endpoint::Verifier,
};

pub use api::Discord;

use super::{Chat, Heard, Input, Response, after_mention, is_fresh, message};
use crate::{
    asking,
    service::{Service, telemetry::trouble},
    settings::{ChatSettings, lists},
};

#[derive(Clone)]
struct Inbound {
    chat: Chat,
    discord: Arc<Discord>,
}

pub(super) fn start(service: &Arc<Service>, settings: &ChatSettings) -> anyhow::Result<(Chat, Router)> {
    let discord = Arc::new(Discord::new(settings)?);
    let inbound = Inbound {
        chat: Chat { name: "discord", service: service.clone(), platform: discord.clone() },
        discord,
    };
    tokio::spawn(inbound.clone().stay_connected());
    let Some(key) = &settings.public_key else { return Ok((inbound.chat, Router::new())) };
    let key = hex::decode(key.trim()).ok().and_then(|bytes| Verifier::try_new(bytes.try_into().ok()?).ok());
    let state =
        (inbound.clone(), Arc::new(key.context("discord.public_key is not the application's public key")?));
    Ok((
        inbound.chat,
        Router::new()
            .route("/api/discord", post(receive))
            .layer(DefaultBodyLimit::max(1 << 20))
            .with_state(state),
    ))
}

async fn receive(
    State((inbound, key)): State<(Inbound, Arc<Verifier>)>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, StatusCode> {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let time = header("x-signature-timestamp");
    if !is_fresh(time) || key.verify(header("x-signature-ed25519"), time, &body).is_err() {
        return Err(StatusCode::UNAUTHORIZED);
    }
    Ok(Json(inbound.handle(&serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?).await))
}

/// Who did it, and where. In a thread, the channel is the thread's parent.
fn heard(
    guild: Option<GuildId>,
    place: ChannelId,
    channel: Option<&PartialChannel>,
    user: &User,
    member: Option<&Member>,
) -> Heard {
    let is_thread = |channel: &&PartialChannel| {
        matches!(
            channel.kind,
            ChannelType::PublicThread | ChannelType::PrivateThread | ChannelType::NewsThread
        )
    };
    let parent = channel.filter(is_thread).and_then(|channel| channel.parent_id);
    Heard {
        workspace: guild.map(|id| id.to_string()).unwrap_or_default(),
        channel: parent.unwrap_or(place).to_string(),
        thread: parent.map(|_| place.to_string()),
        user: user.id.to_string(),
        name: user.display_name().into(),
        roles: member.iter().flat_map(|member| &member.roles).map(ToString::to_string).collect(),
        ..Heard::default()
    }
}

impl Inbound {
    /// Gives the interaction's first response.
    async fn handle(&self, interaction: &Interaction) -> Value {
        let (heard, input) = match interaction {
            Interaction::Command(it) | Interaction::Autocomplete(it) => (
                heard(it.guild_id, it.channel_id, it.channel.as_ref(), &it.user, it.member.as_deref()),
                Input::Command(embeds::typed(&it.data)),
            ),
            Interaction::Component(it) => (
                heard(it.guild_id, it.channel_id, it.channel.as_ref(), &it.user, it.member.as_ref()),
                Input::Button(it.data.custom_id.clone(), None),
            ),
            Interaction::Modal(it) => {
                let mut fields = it.data.components.iter().flat_map(|row| &row.components);
                let typed = fields.find_map(|field| {
                    if let ActionRowComponent::InputText(field) = field { field.value.clone() } else { None }
                });
                let input = Input::Button(it.data.custom_id.clone(), Some(typed.unwrap_or_default()));
                (heard(it.guild_id, it.channel_id, it.channel.as_ref(), &it.user, it.member.as_ref()), input)
            }
            _ => return json!({"type": 1}),
        };
        if let Interaction::Autocomplete(it) = interaction {
            return json!({"type": 8, "data": {"choices": self.complete(&heard, it.data.autocomplete().map_or("", |option| option.value))}});
        }
        let heard = Heard {
            id: interaction.id().to_string(),
            input,
            reply_to: Some(interaction.token().into()),
            ..heard
        };
        match self.chat.hear(heard).await {
            Response::Private(message) => json!({"type": 4, "data": embeds::private(&message)}),
            Response::Nothing => {
                json!({"type": 4, "data": embeds::private(&message::Message::saying("Done."))})
            }
            Response::Form { id, title, label } => {
                json!({"type": 9, "data": embeds::form(&id, title, label)})
            }
        }
    }

    fn complete(&self, heard: &Heard, typed: &str) -> Vec<Value> {
        let (settings, typed) = (self.chat.settings(), typed.to_lowercase());
        let mut names = asking::visible(&self.chat.service.settings, &settings.scope(&heard.channel));
        names.retain(|_| {
            lists(&settings.workspaces, &heard.workspace) && lists(&settings.channels, &heard.channel)
        });
        names.retain(|name| name.to_lowercase().contains(&typed) || strsim::jaro_winkler(name, &typed) > 0.8);
        names.iter().take(25).map(|name| json!({"name": name, "value": name})).collect()
    }

    /// Mentions come only by the gateway, so it is joined whichever way interactions come.
    async fn stay_connected(self) {
        for failures in 0.. {
            let error = match self.chat.service.stopping.run_until_cancelled(self.connect()).await {
                Some(Err(error)) => error,
                _ => return,
            };
            trouble("connecting to Discord", &error);
            // Too many tries with a bad token have it reset.
            let is_final = match error.downcast_ref() {
                Some(serenity::Error::Gateway(
                    GatewayError::InvalidAuthentication
                    | GatewayError::DisallowedGatewayIntents
                    | GatewayError::InvalidGatewayIntents,
                )) => true,
                Some(serenity::Error::Http(error)) => error.status_code().is_some_and(|status| status == 401),
                _ => false,
            };
            if is_final || !self.chat.service.pause(Duration::from_millis(500 << failures.min(9))).await {
                return;
            }
        }
    }

    async fn connect(&self) -> anyhow::Result<()> {
        let invite = self.discord.register().await?;
        tracing::info!(invite, "registered Discord's commands; open this link to add the bot to a server");
        let mut client =
            ClientBuilder::new_with_http(self.discord.second_client(), GatewayIntents::GUILD_MESSAGES)
                .event_handler(self.clone())
                .await?;
        // Where its own call for the address fails, serenity falls back to the real Discord, whatever `api_url` says.
        *client.ws_url.lock().await = self.discord.http.get_gateway().await?.url;
        Ok(client.start().await?)
    }
}

#[serenity::async_trait]
impl EventHandler for Inbound {
    async fn ready(&self, _: Context, _: Ready) {
        tracing::info!("connected to Discord");
    }

    async fn interaction_create(&self, _: Context, interaction: Interaction) {
        let response = self.handle(&interaction).await;
        let sent = self
            .discord
            .http
            .create_interaction_response(interaction.id(), interaction.token(), &response, Vec::new())
            .await;
        // Every replica hears the gateway, and all but the first are told that it was answered.
        if let Err(error) =
            sent.or_else(
                |error| if api::code(&error) == Some(api::ALREADY_ANSWERED) { Ok(()) } else { Err(error) },
            )
        {
            trouble("answering in chat", &api::fault(error).into());
        }
    }

    async fn message(&self, _: Context, message: Message) {
        let Some(own) = self.discord.user.get().filter(|_| !message.author.bot) else { return };
        let mut mentions = vec![format!("<@{own}>"), format!("<@!{own}>")];
        // Discord's picker often gives the role that it made for the bot, under the same name.
        if let Some(guild) = message.guild_id.filter(|_| !message.mention_roles.is_empty()) {
            let roles = self.discord.http.get_guild_roles(guild).await.unwrap_or_default().into_iter();
            let roles = roles
                .filter(|role| role.tags.bot_id == Some(*own) && message.mention_roles.contains(&role.id));
            mentions.extend(roles.map(|role| format!("<@&{}>", role.id)));
        }
        // The text of a message that mentions only the role is withheld, so that gets the help.
        let withheld = (message.content.is_empty() && mentions.len() > 2).then_some("");
        let Some(text) = after_mention(&message.content, &mentions).or(withheld) else { return };
        let heard = Heard {
            id: message.id.to_string(),
            thread: Some(message.channel_id.to_string()),
            roles: message.member.iter().flat_map(|member| &member.roles).map(ToString::to_string).collect(),
            input: Input::Mention(text.into()),
            files: message.attachments.iter().map(|file| (file.filename.clone(), file.url.clone())).collect(),
            ..heard(message.guild_id, message.channel_id, None, &message.author, None)
        };
        self.chat.hear(heard).await;
    }
}
