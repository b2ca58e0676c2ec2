//! What each command does. Whatever takes time is queued, and the courier tells how it went.

use coroner_investigator::{
    request::{FollowUp, Hint, Request, Work},
    run::Decision,
    say,
};
use coroner_tools::{input::attached_text, services::tidy};
use jiff::tz::TimeZone;

use super::{
    Input,
    command::{Command, HELP},
    conversation::{Said, Stop, Turn, mistake},
    message::{Line, Message},
    narration,
};
use crate::{
    asking::{self, Ask},
    service::telemetry::trouble,
    store::{Action, Filter, Listed, Page, Refusal, Submission, Venue},
};

const LARGEST_FILE: usize = 20 << 20;

impl Turn<'_> {
    async fn runs(&self, filter: Filter, limit: u32) -> anyhow::Result<Vec<Listed>> {
        self.chat.service.store.runs(&filter, &self.scope, &Page { limit: Some(limit), before: None }).await
    }

    /// The run that a button or a command names, or else the thread's latest investigation that has a report.
    async fn subject(&self, named: Option<&str>) -> Result<Listed, Stop> {
        let found = match (named, self.thread) {
            (Some(name), _) => self.chat.service.store.lookup(name, None, &self.scope).await??,
            (None, Some(thread)) => {
                let all = self
                    .runs(
                        Filter { incident: Some(thread.incident.clone()), ..Filter::of(Work::Investigation) },
                        20,
                    )
                    .await?;
                all.iter().find(|run| run.outcome.is_some()).or(all.first()).cloned()
            }
            (None, None) => return Err(mistake("ask that in an incident's thread, by mentioning me there")),
        };
        found.ok_or_else(|| mistake("there is no such run here"))
    }

    pub async fn obey(&self, command: Command, run: Option<&str>) -> Said {
        let (service, store) = (&self.chat.service, &self.chat.service.store);
        let saying = |text: &str| Ok(Some(Message::saying(text)));
        let act = async |run: Listed, action, done: &str| {
            store.act(&run, action, &self.actor, &service.settings.queue).await??;
            service.wake(&run.id);
            saying(done)
        };
        match command {
            Command::Help => Ok(Some(Message::titled(
                "What Coroner can do",
                HELP.map(|(label, text)| Line::said(label, text)).into(),
            ))),
            Command::Services => {
                let names: Vec<String> = asking::visible(&service.settings, &self.scope)
                    .iter()
                    .map(|name| say::quote(name))
                    .collect();
                let others = if service.settings.has_any_service() && self.scope.0.is_none() {
                    " Any other name is tried too."
                } else {
                    ""
                };
                saying(&format!(
                    "Services here: {}.{others}",
                    if names.is_empty() { "none is configured".into() } else { names.join(", ") }
                ))
            }
            Command::Status | Command::History => self.list(command == Command::Status).await,
            Command::Investigate(text) => self.investigate(text).await,
            Command::Cancel(named) => {
                let run = match named.as_deref().or(run) {
                    Some(name) => self.subject(Some(name)).await?,
                    None => {
                        let (incident, lane) =
                            self.thread.map_or((None, Some(self.actor.clone())), |thread| {
                                (Some(thread.incident.clone()), None)
                            });
                        let open = self
                            .runs(Filter { incident, lane, ..Filter::default() }, 50)
                            .await?
                            .into_iter()
                            .find(|run| !run.is_settled());
                        open.ok_or_else(|| mistake("nothing is running or queued"))?
                    }
                };
                if run.lane.as_ref() != Some(&self.actor) && !self.is_responder().await {
                    return Err(mistake("only whoever started it, or a responder, can cancel it"));
                }
                act(run, Action::Cancel, "Cancelled.").await
            }
            Command::Postmortem(named) => self.postmortem(named.as_deref()).await,
            Command::Show(id) => self.show(&self.subject(run).await?, &id).await,
            Command::Note(text) => {
                let name =
                    self.chat.platform.profile(&self.heard.user).await.0.unwrap_or(self.heard.name.clone());
                store.note(&self.subject(run).await?, &self.event, &self.actor, &name, &text).await?;
                saying("Noted in the timeline.")
            }
            Command::Since(text) => {
                let (run, zone) = (self.subject(run).await?, self.zone(&text).await);
                let request = store.request(&run.id).await?.begun_at(&text, &zone).map_err(mistake)?;
                let understood = asking::understood(&request, &zone);
                self.submit(request, Some(&run), None).await?;
                saying(&format!("Looking again. {understood}"))
            }
            Command::Deeper => {
                let run = self.subject(run).await?;
                self.submit(store.request(&run.id).await?.deeper(), Some(&run), None).await?;
                saying("Digging deeper: further back, and at more deploys and services.")
            }
            Command::Right(comment) => store
                .judge(&self.subject(run).await?, &self.actor, true, &comment)
                .await?
                .map_err(Stop::from)
                .and(saying("Confirmed. It will be offered as precedent.")),
            Command::Wrong(cause) => {
                store
                    .judge(&self.subject(run).await?, &self.actor, false, &cause.unwrap_or_default())
                    .await??;
                saying("Marked as wrong. It will not be offered as precedent.")
            }
            Command::Decide(decision) => {
                act(self.subject(run).await?, Action::Decide(decision, Hint::local(String::new())), "Done.")
                    .await
            }
            Command::Retry(text) => {
                let (run, hint) = (self.subject(run).await?, Hint { zone: self.zone(&text).await, text });
                let is_asking = run.status == "awaiting_decision";
                act(
                    run,
                    if is_asking { Action::Decide(Decision::Retry, hint) } else { Action::Retry(hint) },
                    "Queued again.",
                )
                .await
            }
            Command::Fix => self.follow(Work::Fix, run, "").await.and(saying(
                "Preparing a fix on a branch of its own. Nothing is pushed until a responder approves it.",
            )),
            Command::PullRequest => {
                self.follow(Work::PullRequest, run, "").await.and(saying("Opening a draft pull request."))
            }
            Command::Issues => {
                self.follow(Work::Issues, run, "").await.and(saying("Filing the action items."))
            }
            Command::Ask(text)
                if FollowUp::read(&text).is_some()
                    || (self.thread.is_some() && service.settings.model.is_some()) =>
            {
                self.follow(Work::Question, run, &text).await?;
                // The answer to a mention is its own acknowledgement.
                Ok(Some(Message::saying("The answer will be in the thread."))
                    .filter(|_| !matches!(self.heard.input, Input::Mention(_))))
            }
            Command::Ask(_) => Box::pin(self.obey(Command::Help, None)).await,
        }
    }

    async fn show(&self, run: &Listed, id: &str) -> Said {
        let store = &self.chat.service.store;
        let told = async |run: &Listed| {
            anyhow::Ok(
                store
                    .report(&run.id)
                    .await?
                    .and_then(|report| Some(narration::evidence(report.find(id)?, true))),
            )
        };
        if let Some(lines) = told(run).await?.filter(|_| run.is_investigation()) {
            return Ok(Some(Message::titled("", lines)));
        }
        // Each answer numbers its evidence on from the report's, so several may have this id.
        let (filter, mut lines) =
            (Filter { incident: Some(run.incident.clone()), ..Filter::of(Work::Question) }, Vec::new());
        for answer in self.runs(filter, 5).await? {
            if let Some((thread, evidence)) = self.thread.zip(told(&answer).await?)
                && store.was_asked_in(&answer, thread).await?
            {
                lines.extend(
                    [Line::said("Asked", &say::quote(&answer.description))].into_iter().chain(evidence),
                );
            }
        }
        if lines.is_empty() {
            Err(mistake(format!("there is no evidence {id}")))
        } else {
            Ok(Some(Message::titled("", lines)))
        }
    }

    async fn zone(&self, text: &str) -> TimeZone {
        let own = if text.contains(':') || text.contains('-') {
            self.chat.platform.profile(&self.heard.user).await.1
        } else {
            None
        };
        own.or_else(|| coroner_tools::time::parse_zone(self.chat.settings().zone.as_deref()?))
            .unwrap_or_else(TimeZone::system)
    }

    async fn submit(
        &self,
        request: Request,
        earlier: Option<&Listed>,
        venue: Option<Venue>,
    ) -> Result<String, Stop> {
        let (service, incident) = (&self.chat.service, earlier.map(|run| run.incident.clone()));
        let submission = Submission {
            request,
            user: self.actor.clone(),
            idempotency: Some(self.event.clone()),
            incident,
            venue,
        };
        let id = service.store.submit(submission, &service.settings.queue).await??;
        service.wake(&id);
        Ok(id)
    }

    async fn investigate(&self, text: String) -> Said {
        let zone = self.zone(&text).await;
        let request = Ask { description: Some(text), ..Ask::default() }
            .request(&self.chat.service.settings, &self.scope, &zone)
            .map_err(mistake)?;
        let (name, preface) =
            (request.service.clone().unwrap_or_default(), asking::understood(&request, &zone));
        let venue = Venue {
            platform: self.chat.name,
            channel: self.channel.into(),
            preface,
            reply_to: self.heard.reply_to.clone(),
        };
        self.submit(request, None, Some(venue)).await?;
        Ok(Some(Message::saying(&format!("Investigating {name}. The verdict will be in the channel.")))
            .filter(|_| !matches!(self.heard.input, Input::Mention(_))))
    }

    async fn follow(&self, work: Work, run: Option<&str>, text: &str) -> Result<String, Stop> {
        let run = self.subject(run).await?;
        let mut request = self.chat.service.store.following(&run, work, text).await??;
        request.hides_logs =
            work == Work::Question && FollowUp::read(text).is_none() && !self.is_responder().await;
        // A click does not say which thread its button is in.
        let clicked = self.chat.service.store.thread_of(&run.incident, self.chat.name, self.channel).await?;
        request.asked_in = self.thread.or(clicked.as_ref()).map(|thread| thread.id.clone());
        self.submit(request, Some(&run), None).await
    }

    async fn list(&self, only_open: bool) -> Said {
        let mut runs = Vec::new();
        for status in if only_open {
            &[Some("running"), Some("queued"), Some("awaiting_decision")][..]
        } else {
            &[None]
        } {
            let filter = if only_open { Filter::default() } else { Filter::of(Work::Investigation) };
            runs.extend(self.runs(Filter { status: status.map(String::from), ..filter }, 8).await?);
        }
        let mut lines = Vec::new();
        for run in &runs {
            let state = narration::standing(run, self.chat.service.store.ahead_of(&run.id).await?);
            let when = coroner_tools::time::timestamp(run.created).strftime("%-d %b %H:%M UTC");
            lines.push(Line::said(
                &narration::short_id(&run.id),
                &format!(
                    "{when}, {}: {state}",
                    say::quote(&coroner_tools::redact::clip(&run.description, 60))
                ),
            ));
        }
        let (title, none) = if only_open {
            ("Under way", "Nothing is running, queued or awaiting a decision.")
        } else {
            ("Latest investigations", "There have been none yet.")
        };
        Ok(Some(if lines.is_empty() { Message::saying(none) } else { Message::titled(title, lines) }))
    }

    async fn postmortem(&self, named: Option<&str>) -> Said {
        let run = match (named, self.thread) {
            (None, None) => self
                .runs(Filter::of(Work::Investigation), 20)
                .await?
                .into_iter()
                .find(|run| run.outcome.is_some())
                .ok_or(Refusal::NoReport)?,
            _ => self.subject(named).await?,
        };
        let store = &self.chat.service.store;
        let report =
            store.report(&run.id).await?.filter(|_| run.is_investigation()).ok_or(Refusal::NoReport)?;
        let Some(thread) = store.thread_of(&run.incident, self.chat.name, self.channel).await? else {
            // It has no thread here yet. Opening one tells all of it.
            store
                .open_thread(
                    &run.incident,
                    Venue { platform: self.chat.name, channel: self.channel.into(), ..Venue::default() },
                )
                .await?;
            return Ok(Some(Message::saying("It is being posted in the channel.")));
        };
        self.post(&thread, narration::postmortem(&report, "Postmortem")).await?;
        Ok(Some(Message::saying("The latest postmortem is in the incident's thread."))
            .filter(|_| self.thread.is_none() || !matches!(self.heard.input, Input::Mention(_))))
    }

    pub async fn attach(&self) -> Said {
        let (run, store) = (self.subject(None).await?, &self.chat.service.store);
        for (name, url) in self.heard.files.iter().take(5) {
            let (name, mut bytes) = (format!("attached/{}", tidy(name)), Vec::new());
            let failed = |error: anyhow::Error| {
                trouble("downloading a file", &error);
                mistake(format!("{} could not be downloaded", say::path(&name)))
            };
            let mut response = self.chat.platform.download(url).await.map_err(failed)?;
            while let Some(chunk) =
                response.chunk().await.map_err(|error| failed(error.without_url().into()))?
            {
                bytes.extend(chunk);
                if bytes.len() > LARGEST_FILE {
                    return Err(mistake(format!("{} is over {} MiB", say::path(&name), LARGEST_FILE >> 20)));
                }
            }
            let (rules, path) = (self.chat.service.settings.formats.clone(), name.clone());
            let text = tokio::task::spawn_blocking(move || attached_text(&path, &bytes, rules, LARGEST_FILE))
                .await
                .map_err(anyhow::Error::from)?;
            store.attach(&run.incident, name, text.map_err(mistake)?).await??;
        }
        self.submit(store.request(&run.id).await?, Some(&run), None).await?;
        Ok(Some(Message::saying("Added as a source. Looking again.")))
    }
}
