//! Brings each thread up to date with its incident. What may or may not have been sent is looked for before it is sent again.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use coroner_investigator::{request::Work, run::State};
use coroner_tools::time::{DAY, MINUTE, Micros, SECOND, now};
use tokio::sync::Semaphore;

use super::{
    Address, Chat, Fault, PATIENCE, Response,
    message::Message,
    narration::{self, Post, Situation},
};
use crate::{
    render::chart,
    service::telemetry::trouble,
    store::{Filter, Listed, Page, Queued, Scope, Thread},
};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const AT_ONCE: usize = 8;
/// An upload is three calls, and looking for it a fourth.
const LEASE: Micros = 4 * PATIENCE.as_micros() as Micros + 5 * SECOND;
/// Slack allows about fifty edits a minute, so progress is shown less often than it is made.
const PROGRESS_EVERY: Micros = 3 * SECOND / 2;

pub(super) async fn deliver(chat: Chat) {
    let (service, seats) = (chat.service.clone(), Arc::new(Semaphore::new(AT_ONCE)));
    while let Some(Ok(seat)) = service.stopping.run_until_cancelled(seats.clone().acquire_owned()).await {
        let woken = service.couriers.notified();
        match service.store.claim_thread(chat.name, LEASE).await {
            Ok(Some(thread)) => {
                let round = Round { chat: chat.clone(), thread };
                tokio::spawn(async move { (round.make().await, seat) });
            }
            Ok(None) => drop(tokio::time::timeout(LOOK_EVERY, woken).await),
            Err(error) => {
                trouble("reading the chat outbox", &error);
                service.pause(10 * LOOK_EVERY).await;
            }
        }
    }
}

struct Round {
    chat: Chat,
    thread: Thread,
}

/// The latest investigation that has a report.
fn reported(runs: &[Listed]) -> Option<&Listed> {
    runs.iter().find(|run| run.is_investigation() && run.outcome.is_some())
}

impl Round {
    async fn make(mut self) {
        let updated = self.update().await;
        let backoff = (SECOND / 2) << self.thread.failures.min(7);
        self.thread.failures = if updated.is_ok() { 0 } else { self.thread.failures + 1 };
        let pause = match updated {
            Ok(pause) => pause,
            Err(Fault::Throttled(wait)) => Some(wait.as_micros() as Micros),
            Err(Fault::Unsure(error)) => {
                trouble("posting to chat", &error);
                Some(backoff.min(MINUTE))
            }
            Err(closed) => {
                let advice = format!(
                    "Coroner cannot post in this channel: {closed}. Invite it, or let it send messages and create threads, and the verdict will follow."
                );
                self.chat
                    .whisper(
                        self.thread.reply_to.clone().filter(|_| self.thread.failures == 1),
                        Response::Private(Message::saying(&advice)),
                    )
                    .await;
                trouble(
                    "posting to chat",
                    &anyhow::Error::from(closed).context(format!("channel {}", self.thread.channel)),
                );
                // Discord blocks an address that is refused too often.
                (now() - self.thread.created < DAY).then_some(4 * backoff)
            }
        };
        if let Err(error) = self.chat.service.store.release_thread(self.thread, pause).await {
            trouble("reading the chat outbox", &error);
        }
        self.chat.service.couriers.notify_waiters();
    }

    async fn save(&self, post: Option<Queued>) -> anyhow::Result<()> {
        self.chat.service.store.save_thread(&self.thread, post, LEASE).await
    }

    /// Gives how soon to come back, if something was put off.
    async fn update(&mut self) -> Result<Option<Micros>, Fault> {
        let store = self.chat.service.store.clone();
        let (incident, page) = (self.thread.incident.clone(), Page { limit: Some(50), before: None });
        let latest = async |kind| {
            store.runs(&Filter { incident: Some(incident.clone()), ..kind }, &Scope::default(), &page).await
        };
        let put_off = self.show_root(&latest(Filter::of(Work::Investigation)).await?).await?;
        self.compose(&latest(Filter::default()).await?).await?;
        // One post at a time, so that a change to the first message never waits behind many.
        let mut waiting = store.posts(&self.thread.id).await?;
        waiting.retain(|post| post.body.is_some());
        if !waiting.is_empty() {
            self.send(waiting.remove(0)).await?;
        }
        Ok(if waiting.is_empty() { put_off } else { Some(0) })
    }

    async fn show_root(&mut self, runs: &[Listed]) -> Result<Option<Micros>, Fault> {
        let chat = self.chat.clone();
        let (store, platform) = (&chat.service.store, &chat.platform);
        let Some(run) = runs.first() else { return Ok(None) };
        let report = match reported(runs) {
            Some(run) => store.report(&run.id).await?,
            None => None,
        };
        let message = narration::root(&Situation {
            preface: &self.thread.preface,
            run,
            state: &State::fold(&store.events(&run.id, 0).await?).map_err(anyhow::Error::from)?,
            ahead: store.ahead_of(&run.id).await?,
            report: report.as_ref(),
            resolved: store.resolved(&self.thread.incident).await?,
            public_url: chat.service.settings.server.public_url.as_deref(),
        });
        let (mark, channel) = (narration::mark(&self.thread.id), self.thread.channel.clone());
        // The title tells a new verdict from mere progress.
        let shown =
            format!("{} {}", narration::mark(&message.title), narration::mark(&format!("{message:?}")));
        let at = Address { channel: &channel, thread: None };
        if let (None, Some(tried)) = (&self.thread.root, self.thread.edited) {
            self.thread.root = platform.find(at, &mark, tried).await?;
        }
        let wait = self.thread.edited.map_or(0, |edited| edited + PROGRESS_EVERY - now());
        match self.thread.root.clone() {
            None => {
                let earlier = self.thread.edited;
                self.thread.edited = earlier.or(Some(now()));
                self.save(None).await?;
                match platform.post(at, &mark, &message).await {
                    Ok(root) => self.thread.root = Some(root),
                    Err(unsure @ Fault::Unsure(_)) => return Err(unsure),
                    Err(fault) => {
                        self.thread.edited = earlier;
                        return self.save(None).await.map_err(Fault::from).and(Err(fault));
                    }
                }
            }
            Some(_) if self.thread.shown.as_ref() == Some(&shown) && self.thread.place.is_some() => {
                return Ok(None);
            }
            Some(_)
                if wait > 0
                    && !run.is_settled()
                    && self.thread.place.is_some()
                    && self.thread.shown.as_ref().is_some_and(|old| old[..8] == shown[..8]) =>
            {
                return Ok(Some(wait));
            }
            Some(root) => match platform.edit(&channel, &root, &mark, &message).await {
                // Someone deleted it, which need not stop the thread.
                Err(refused @ Fault::Refused(_)) => trouble("editing a chat message", &refused.into()),
                edited => edited?,
            },
        }
        (self.thread.shown, self.thread.edited) = (Some(shown), Some(now()));
        self.save(None).await?;
        if let (None, Some(root)) = (&self.thread.place, &self.thread.root) {
            let title = format!("{}: {}", run.service.as_deref().unwrap_or("Incident"), run.description);
            self.thread.place = Some(platform.open_thread(&channel, root, &title).await?);
            self.save(None).await?;
        }
        Ok(None)
    }

    /// Queues the posts for each revision and failure that the thread has not been told of.
    async fn compose(&self, runs: &[Listed]) -> anyhow::Result<()> {
        let (store, settings) = (&self.chat.service.store, &self.chat.service.settings);
        let mut names: Vec<String> =
            store.posts(&self.thread.id).await?.into_iter().map(|post| post.name).collect();
        let latest = reported(runs).map(|run| &run.id);
        for run in runs.iter().rev().filter(|run| Some(&run.id) == latest || !run.is_investigation()) {
            let has_failed = run.status == "failed" && !run.is_investigation();
            // An answer or a failure is for whoever asked, who may be in a terminal or another channel.
            let is_personal = has_failed || run.work == Work::Question.name();
            if is_personal && !store.was_asked_in(run, &self.thread).await? {
                continue;
            }
            let revision = store.revision(&run.id).await?;
            let prefix = if has_failed {
                format!("failed {} {}", run.id, run.updated)
            } else {
                format!("{} {} {revision}", run.work, run.id)
            };
            if names.contains(&format!("{prefix}/0")) || (revision == 0 && !has_failed) {
                continue;
            }
            let told = names
                .iter()
                .rev()
                .find_map(|name| name.strip_prefix("investigation ")?.strip_suffix("/0")?.split_once(' '));
            let told = match told {
                Some((run, revision)) => store.report_at(run, revision.parse()?).await?,
                None => None,
            };
            let posts = match store.report_at(&run.id, revision).await?.filter(|_| !has_failed) {
                Some(report) => narration::of_report(
                    &report,
                    run,
                    told.as_ref(),
                    store.request(&run.id).await?.resolved.is_some(),
                    settings,
                ),
                None => narration::of_failure(run),
            };
            let posts = narration::named(&prefix, &posts)?;
            names.extend(posts.iter().map(|(name, _)| name.clone()));
            store.queue_posts(&self.thread.id, posts).await?;
        }
        Ok(())
    }

    async fn send(&self, Queued { name, body, tried }: Queued) -> Result<(), Fault> {
        let (platform, store, mark) = (
            &self.chat.platform,
            &self.chat.service.store,
            narration::mark(&format!("{} {name}", self.thread.id)),
        );
        let to = Address { channel: &self.thread.channel, thread: self.thread.place.as_deref() };
        let row = |body: Option<String>, tried| Some(Queued { name: name.clone(), body, tried });
        if let Some(since) = tried
            && platform.find(to, &mark, since).await?.is_some()
        {
            return Ok(self.save(row(None, None)).await?);
        }
        self.save(row(body.clone(), tried.or(Some(now())))).await?;
        let sent =
            match serde_json::from_str(body.as_deref().unwrap_or_default()).map_err(anyhow::Error::from)? {
                Post::Message(message) => platform.post(to, &mark, &message).await.map(drop),
                Post::Markdown(run) => {
                    let report = store.report(&run).await?.context("its report is gone")?;
                    let what = if report.fix.is_some() { "fix" } else { "postmortem" };
                    platform
                        .upload(
                            to,
                            &format!("{what}-{mark}.md"),
                            &format!("The {what}, as Markdown"),
                            report.postmortem.into(),
                        )
                        .await
                }
                Post::Chart(run) => {
                    let report = store.report(&run).await?.context("its report is gone")?;
                    match tokio::task::spawn_blocking(move || chart::png(&report))
                        .await
                        .map_err(anyhow::Error::from)??
                    {
                        Some(png) => {
                            platform
                                .upload(to, &format!("chart-{mark}.png"), "Latency, errors and traffic", png)
                                .await
                        }
                        None => Ok(()),
                    }
                }
            };
        match sent {
            Ok(()) => {
                metrics::counter!("coroner_chat_posts_total", "platform" => self.chat.name).increment(1)
            }
            Err(refused @ Fault::Refused(_)) => trouble("posting to chat", &refused.into()),
            Err(unsure @ Fault::Unsure(_)) => return Err(unsure),
            Err(fault) => return self.save(row(body, tried)).await.map_err(Fault::from).and(Err(fault)),
        }
        Ok(self.save(row(None, None)).await?)
    }
}
