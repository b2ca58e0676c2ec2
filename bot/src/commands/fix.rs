//! `coroner fix`, and what is done with a prepared fix.

use anyhow::{Context, anyhow};
use coroner_investigator::{
    agents::planner::Task,
    fix::{
        Check,
        operate::{Agreement, Operation, Record, Repair},
    },
    report::VERSION,
    request::{Request, Work},
    run::{Event, Run},
    say::short,
};
use serde_json::{Value, json};

use super::{ask, drive};
use crate::{
    cli::{Fix, FixCommand, ListFormat, Output, ReportFormat, Subject, Target},
    failure::{Exit, Failure},
    render,
    settings::Settings,
    store::{Lease, Store},
};

pub async fn run(flags: Fix, settings: &Settings) -> Result<Exit, Failure> {
    let Some(command) = flags.command else {
        if flags.run.is_none()
            && (flags.subject.repo.is_none() && flags.subject.service.is_none()
                || flags.task.is_none() && !flags.review)
        {
            return Err(Failure::usage(
                "name a run to fix, or give --task or --review with --repo or --service",
            ));
        }
        let work = if flags.review { Work::Review } else { Work::Fix };
        let request = ask::request(
            work,
            flags.task.as_deref().unwrap_or_default(),
            flags.run.as_deref(),
            &flags.subject,
            settings,
        )
        .await?;
        if flags.forward && !request.uses_model {
            return Err(Failure::usage("--forward takes a model; set one under [model]"));
        }
        let typed = flags
            .check
            .into_iter()
            .map(|line| Check { command: vec!["sh".into(), "-c".into(), line], ..Check::default() });
        let checks = request.checks.iter().cloned().chain(typed).collect();
        return drive::start(
            Request { checks, forward: flags.forward, base: flags.base, ..request },
            &flags.output,
            settings,
        )
        .await;
    };
    let (FixCommand::Apply(target)
    | FixCommand::Pr(target)
    | FixCommand::Inspect(target)
    | FixCommand::Cleanup(target)
    | FixCommand::Retry { target, .. }
    | FixCommand::Reconcile { target, .. }) = &command;
    let held = Held::take(target, settings, !matches!(command, FixCommand::Inspect(_))).await?;
    let output = Output {
        timeout: None,
        format: if target.format == ListFormat::Json { ReportFormat::Json } else { ReportFormat::Text },
    };
    match &command {
        FixCommand::Apply(_) => held.apply().await,
        FixCommand::Pr(_) => {
            ask::follow(Work::PullRequest, "", Some(&held.run.id), &Subject::default(), &output, settings)
                .await
        }
        FixCommand::Inspect(_) => held.inspect().await,
        FixCommand::Cleanup(_) => {
            let was_deleted = held.record()?.clean_up().map_err(Failure::new)?;
            held.note(Operation::CleanedUp).await?;
            let text = if held.record()?.ground.obstacle.is_some() {
                "It was blocked, and so made no worktree or branch."
            } else if was_deleted {
                "Removed its worktree and its branch."
            } else {
                "Removed its worktree. Its branch is not merged, so it was kept."
            };
            held.say(text, json!({"branch_deleted": was_deleted})).map(|()| Exit::Success)
        }
        FixCommand::Retry { from, .. } => {
            let plan = held.run.state().plans.last().context("the fix never started; prepare it again")?;
            let first = Task::OF_A_FIX[*from as usize];
            if Task::OF_A_FIX[..*from as usize]
                .iter()
                .any(|task| !held.run.state().finished.contains(&plan.step(*task)))
            {
                return Err(Failure::new("a step before that one did not finish; retry from there"));
            }
            drive::take_up(
                &held.store,
                &held.run.id,
                Event::Reopened { plan: plan.again_from(first) },
                &output,
                settings,
            )
            .await
        }
        FixCommand::Reconcile { repair, yes, .. } => held.reconcile(*repair, *yes, &output, settings).await,
    }
}

/// A fix that no other operation is working on. The system lets go of the lock if its holder dies.
struct Held {
    store: Store,
    run: Run<Vec<coroner_investigator::run::Entry>>,
    format: ListFormat,
    _lease: Option<Lease>,
}

impl Held {
    async fn take(target: &Target, settings: &Settings, is_exclusive: bool) -> Result<Self, Failure> {
        let store = Store::open(settings).await?;
        let listed = store.find(&target.run, Some(Work::Fix)).await?;
        let lease = is_exclusive
            .then(|| Lease::take(&settings.data_dir()?, &listed.id).map_err(anyhow::Error::from))
            .transpose()?;
        if listed.work != Work::Fix.name() {
            return Err(Failure::usage(format!(
                "run {} is no fix; `coroner fix {0}` prepares one",
                listed.id
            )));
        } else if lease
            .as_ref()
            .is_some_and(|lease| lease.is_none() || (listed.lane.is_some() && !listed.is_settled()))
        {
            return Err(Failure::new(format!(
                "another operation holds fix {}; wait for it, or stop that one",
                listed.id
            )));
        }
        let run = Run::load(listed.id.clone(), &store.entries(&listed.id).await?, Vec::new())
            .context("the fix's record is damaged")?;
        Ok(Self { store, run, format: target.format, _lease: lease.flatten() })
    }

    fn record(&self) -> anyhow::Result<Record> {
        Record::of(&self.run)
            .context("the fix stopped before it had begun; `coroner runs resume` takes it up")
    }

    async fn note(&self, operation: Operation) -> anyhow::Result<()> {
        self.store.operate(&self.run.id, operation, &super::queue::actor()).await
    }

    fn say(&self, text: &str, mut fields: Value) -> Result<(), Failure> {
        (fields["version"], fields["run"], fields["message"]) =
            (VERSION.into(), self.run.id.as_str().into(), text.into());
        Ok(if self.format == ListFormat::Json {
            render::print_json(&fields)
        } else {
            render::print(&format!("{}\n", text.lines().map(render::one_line).collect::<Vec<_>>().join("\n")))
        }?)
    }

    async fn apply(&self) -> Result<Exit, Failure> {
        let record = self.record()?;
        let (commit, repo) =
            (record.approved().map_err(Failure::new)?, record.ground.open().map_err(Failure::new)?);
        let is_pending = record
            .check_apply(&repo)
            .map_err(|problem| Failure::new(format!("nothing was changed: {problem}")))?;
        if is_pending {
            self.note(Operation::ApplyBegun).await?;
            repo.fast_forward(&record.ground.base, commit)
                .map_err(|problem| anyhow!("{problem}; mend that, and apply again to continue"))?;
        }
        self.note(Operation::Applied).await?;
        // A worktree that someone has worked in is left for `fix cleanup` to explain.
        if record.clean_up().is_ok() {
            self.note(Operation::CleanedUp).await?;
        }
        let text = format!(
            "{} {} {}. Nothing was pushed.",
            record.ground.target.as_deref().unwrap_or("HEAD"),
            if is_pending { "was fast-forwarded to" } else { "already has" },
            short(commit)
        );
        self.say(&text, json!({"commit": commit, "base": record.ground.base})).map(|()| Exit::Success)
    }

    async fn inspect(&self) -> Result<Exit, Failure> {
        let (record, state, events) =
            (Record::of(&self.run), self.run.state(), self.store.events(&self.run.id, 0).await?);
        let attempts: Vec<Value> = events
            .iter()
            .filter_map(|entry| match &entry.event {
                Event::StepFinished { step, note } => {
                    Some(json!({"step": step.task, "round": step.round, "finished": true, "note": note}))
                }
                Event::StepFailed { step, error } => {
                    Some(json!({"step": step.task, "round": step.round, "finished": false, "note": error}))
                }
                _ => None,
            })
            .collect();
        let place = record
            .as_ref()
            .filter(|record| record.ground.obstacle.is_none())
            .map(|record| &record.ground.worktree);
        let heading = place.map_or(String::new(), |place| {
            format!("Branch {}, in {}\n", place.branch, place.folder.display())
        });
        let fields = json!({
            "status": state.status, "outcome": state.outcome, "base": record.as_ref().map(|record| &record.ground.base),
            "commit": record.as_ref().map(|record| &record.change.commit), "worktree": place, "attempts": attempts,
            "operations": state.operations, "report": self.store.report(&self.run.id).await?,
        });
        self.say(&format!("{heading}{}", events.iter().map(render::event_line).collect::<String>()), fields)
            .map(|()| Exit::Success)
    }

    async fn reconcile(
        &self,
        may_repair: bool,
        is_confirmed: bool,
        output: &Output,
        settings: &Settings,
    ) -> Result<Exit, Failure> {
        let unbegun = (Agreement::Recoverable, "the fix was interrupted".into(), Some(Repair::Resume));
        let (agreement, finding, repair) = Record::of(&self.run).map_or(unbegun, |record| record.reconcile());
        let Some(repair) = repair.filter(|_| may_repair) else {
            let advice = if repair.is_some() { "; add --repair to mend that" } else { "" };
            self.say(
                &format!("{agreement:?}: {finding}{advice}."),
                json!({"agreement": agreement, "repair": repair}),
            )?;
            return Ok(agreement.into());
        };
        if !is_confirmed {
            return Err(Failure::usage(format!(
                "{finding}; the repair discards nothing, and --yes confirms it"
            )));
        }
        match repair {
            Repair::Resume => {
                drive::take_up(&self.store, &self.run.id, Event::Resumed, output, settings).await
            }
            Repair::FinishApply => self.apply().await,
            Repair::RestoreWorktree => {
                self.record()?.restore_worktree().map_err(Failure::new)?;
                self.note(Operation::Repaired).await?;
                self.say("Restored its branch and worktree.", json!({"agreement": Agreement::Consistent}))
                    .map(|()| Exit::Success)
            }
        }
    }
}
