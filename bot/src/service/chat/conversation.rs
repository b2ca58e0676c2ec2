//! Who is heard, what they may do, and where the answer goes.

use coroner_investigator::say;

use super::{
    Address, Chat, Heard, Input, Response,
    command::Command,
    message::Message,
    narration::{self, Post},
};
use crate::{
    service::telemetry::trouble,
    settings::lists,
    store::{Refusal, Scope, Thread},
};

/// A person's mistake is told to them. A fault is logged, and they hear only that it happened.
pub(super) enum Stop {
    Mistake(String),
    Fault(anyhow::Error),
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Fault(error)
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Mistake(refusal.to_string())
    }
}

pub(super) fn mistake(text: impl Into<String>) -> Stop {
    Stop::Mistake(text.into())
}

pub(super) type Said = Result<Option<Message>, Stop>;

/// One event, from a channel that is served.
pub(super) struct Turn<'a> {
    pub chat: &'a Chat,
    pub heard: &'a Heard,
    pub thread: Option<&'a Thread>,
    pub channel: &'a str,
    pub scope: Scope,
    /// The person, as the audit log and the queue know them.
    pub actor: String,
    pub event: String,
}

pub(super) async fn answer(chat: &Chat, heard: Heard) -> Response {
    let answered = answer_once(chat, &heard).await;
    metrics::counter!("coroner_chat_events_total", "platform" => chat.name).increment(1);
    match answered {
        Ok(response) => return response,
        Err(error) => trouble("handling a chat event", &error),
    }
    let sorry = Message::saying("Coroner's database is not available. Try again in a moment.");
    // A mention has no private reply, and the thread's outbox is in the database.
    if matches!(heard.input, Input::Mention(_)) && lists(&chat.settings().workspaces, &heard.workspace) {
        let _ = reply_directly(chat, &heard, sorry.clone()).await;
    }
    Response::Private(sorry)
}

async fn reply_directly(chat: &Chat, heard: &Heard, message: Message) -> anyhow::Result<()> {
    let to = Address { channel: &heard.channel, thread: heard.thread.as_deref() };
    let mark = narration::mark(&format!("{}:{}", chat.name, heard.id));
    Ok(chat.platform.post(to, &mark, &message.shortened()).await.map(drop)?)
}

async fn answer_once(chat: &Chat, heard: &Heard) -> anyhow::Result<Response> {
    let (settings, store, event) =
        (chat.settings(), &chat.service.store, format!("{}:{}", chat.name, heard.id));
    let thread = match &heard.thread {
        Some(place) => store
            .thread_at(chat.name, place)
            .await?
            .filter(|thread| [&thread.channel, place].contains(&&heard.channel)),
        None => None,
    };
    let channel = thread.as_ref().map_or(&heard.channel, |thread| &thread.channel);
    if !lists(&settings.workspaces, &heard.workspace) || !lists(&settings.channels, channel) {
        let ids = format!("channel {} of {}", say::quote(channel), say::quote(&heard.workspace));
        return Ok(Response::Private(Message::saying(&format!(
            "Coroner does not serve {ids}. Whoever runs it can list them in its settings."
        ))));
    } else if store.was_heard(&event).await? {
        return Ok(Response::Nothing);
    }
    let turn = Turn {
        chat,
        heard,
        thread: thread.as_ref(),
        channel,
        scope: settings.scope(channel),
        actor: format!("{}:{}", chat.name, heard.user),
        event,
    };
    let (command, run) = match &heard.input {
        Input::Command(text) | Input::Mention(text) => (Command::read(text), None),
        Input::Button(id, typed) => Command::of_button(id, typed.clone())
            .map_or((Command::Help, None), |(command, run)| (command, Some(run))),
    };
    let said = match (&command, &heard.input) {
        _ if command.needs_a_responder() && !turn.is_responder().await => {
            Err(mistake("that takes a responder; whoever runs Coroner can list you as one"))
        }
        (Command::Wrong(None), Input::Button(id, _)) => {
            return Ok(Response::Form {
                id: id.clone(),
                title: "Wrong cause",
                label: "What was the real cause?",
            });
        }
        (Command::Help | Command::Ask(_), _) if !heard.files.is_empty() && thread.is_some() => {
            turn.attach().await
        }
        _ => turn.obey(command, run).await,
    };
    let message = match said {
        Ok(message) => message,
        Err(Stop::Mistake(text)) => Some(Message::saying(&say::capitalised(&say::sentence(&text)))),
        Err(Stop::Fault(error)) => return Err(error),
    };
    let response = match (message, &heard.input) {
        (Some(message), Input::Mention(_)) => turn.reply(message).await.map(|()| Response::Nothing)?,
        (message, _) => message.map_or(Response::Nothing, |message| Response::Private(message.shortened())),
    };
    store.mark_heard(turn.event).await?;
    chat.service.couriers.notify_waiters();
    Ok(response)
}

impl Turn<'_> {
    pub async fn is_responder(&self) -> bool {
        let (Heard { user, roles, .. }, settings) = (self.heard, self.chat.settings());
        roles.iter().chain([user]).any(|id| lists(&settings.responders, id))
            || self.chat.platform.is_in_group(user, settings).await
    }

    /// A mention is answered where it was made.
    async fn reply(&self, message: Message) -> anyhow::Result<()> {
        match self.thread {
            Some(thread) => self.post(thread, message.pages().into_iter().map(Post::Message).collect()).await,
            None => reply_directly(self.chat, self.heard, message).await,
        }
    }

    pub async fn post(&self, thread: &Thread, posts: Vec<Post>) -> anyhow::Result<()> {
        self.chat.service.store.queue_posts(&thread.id, narration::named(&self.event, &posts)?).await
    }
}
