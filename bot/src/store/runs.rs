//! Reads stored runs.

use std::time::Duration;

use anyhow::{Context, ensure};
use coroner_investigator::{
    report::{Outcome, Report},
    request::{Request, Work},
    run::{Entry, SCHEMA, State, Status},
};
use coroner_tools::{services::tidy, time::Micros};
use futures_util::{Stream, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use sqlx::{Any, Executor};

use super::{Page, Refusal, Scope, Store, page::instant};

/// Most steps take milliseconds, so a follower looks again soon, and less often the longer it waits.
const FOLLOW_FIRST: Duration = Duration::from_millis(3);
const FOLLOW_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Serialize, sqlx::FromRow, utoipa::ToSchema)]
#[schema(as = Run)]
pub struct Listed {
    pub id: String,
    pub incident: String,
    #[serde(serialize_with = "instant")]
    #[schema(value_type = String, format = DateTime)]
    pub created: Micros,
    #[serde(serialize_with = "instant")]
    #[schema(value_type = String, format = DateTime)]
    pub updated: Micros,
    /// investigation, question, fix, review, issues or pull_request
    pub work: String,
    /// The run that it follows from.
    pub about: Option<String>,
    /// queued, running, awaiting_decision, completed, failed or cancelled
    pub status: String,
    pub outcome: Option<String>,
    pub service: Option<String>,
    pub description: String,
    /// The report's headline, or why there is none.
    pub summary: String,
    /// Runs of one lane go one at a time, in the order accepted.
    pub lane: Option<String>,
    /// The trace of its latest attempt, where spans are exported.
    #[serde(rename = "trace_id")]
    pub trace: Option<String>,
}

impl Listed {
    pub fn is_investigation(&self) -> bool {
        self.work == Work::Investigation.name()
    }

    pub fn is_settled(&self) -> bool {
        ![Status::Queued, Status::Running].map(Status::name).contains(&&*self.status)
    }
}

#[derive(Default, Deserialize, clap::Args, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Dead letters are the failed runs
    #[arg(long, value_parser = Status::NAMES)]
    pub status: Option<String>,
    /// cause_found, inconclusive or no_incident
    #[arg(long)]
    pub outcome: Option<String>,
    #[arg(long)]
    pub service: Option<String>,
    #[arg(long, value_name = "ID")]
    pub incident: Option<String>,
    #[arg(long)]
    pub lane: Option<String>,
    #[arg(long, value_parser = Work::NAMES)]
    pub work: Option<String>,
    /// Text in its description, summary or service
    #[arg(long, value_name = "TEXT")]
    pub search: Option<String>,
}

impl Filter {
    pub fn of(work: Work) -> Self {
        Self { work: Some(work.name().into()), ..Self::default() }
    }
}

impl Store {
    pub async fn runs(&self, filter: &Filter, scope: &Scope, page: &Page) -> anyhow::Result<Vec<Listed>> {
        let service = filter.service.as_deref().map(tidy);
        let search =
            filter.search.as_ref().map(|text| format!("%{}%", text.trim().to_lowercase().replace('\\', "_")));
        let conditions = [
            ("work =", &filter.work),
            ("lower(description || ' ' || summary || ' ' || coalesce(service, '')) LIKE", &search),
            ("status =", &filter.status),
            ("outcome =", &filter.outcome),
            ("service =", &service),
            ("incident =", &filter.incident),
            ("lane =", &filter.lane),
        ];
        self.page("runs", &conditions.map(|(column, value)| (column, value.as_deref())), scope, page).await
    }

    pub async fn run(&self, id: &str, scope: &Scope) -> anyhow::Result<Option<Listed>> {
        Ok(self.page("runs", &[("id =", Some(id))], scope, &Page::default()).await?.pop())
    }

    /// The run that a person means by an id, the end of one, or `last`, which is the last of a kind if one is given.
    pub async fn lookup(
        &self,
        name: &str,
        kind: Option<Work>,
        scope: &Scope,
    ) -> anyhow::Result<Result<Option<Listed>, Refusal>> {
        let (name, page) = (name.trim().to_lowercase(), |limit| Page { limit: Some(limit), before: None });
        let mut found = match name.len() {
            _ if name == "last" => {
                self.page("runs", &[("work =", kind.map(Work::name))], scope, &page(1)).await?
            }
            36 => self.page("runs", &[("id =", Some(&name))], scope, &page(1)).await?,
            _ => self.page("runs", &[("id LIKE", Some(&format!("%{name}")))], scope, &page(2)).await?,
        };
        Ok(if found.len() > 1 { Err(Refusal::Ambiguous) } else { Ok(found.pop()) })
    }

    pub async fn find(&self, name: &str, kind: Option<Work>) -> anyhow::Result<Listed> {
        let found = self.lookup(name, kind, &Scope::default()).await??;
        found.with_context(|| format!("there is no run {name:?}; `coroner runs list` shows them"))
    }

    /// Those after a sequence number, without their bulky results.
    pub async fn events(&self, run: &str, after: u32) -> anyhow::Result<Vec<Entry>> {
        events(&self.pool, run, after).await
    }

    /// Events as they are stored, until no worker has the run.
    pub fn follow(&self, run: String, after: u32) -> impl Stream<Item = anyhow::Result<Entry>> + use<> {
        let batches = stream::try_unfold((self.clone(), run, after), |(store, run, after)| async move {
            let mut pause = FOLLOW_FIRST;
            loop {
                // Read first, so that no event can slip in between the last look and the end.
                let is_settled = store.run(&run, &Scope::default()).await?.is_none_or(|run| run.is_settled());
                let entries = store.events(&run, after).await?;
                match entries.last().map(|last| last.seq) {
                    Some(seq) => {
                        return Ok(Some((stream::iter(entries.into_iter().map(Ok)), (store, run, seq))));
                    }
                    None if is_settled => return anyhow::Ok(None),
                    None => tokio::time::sleep(pause).await,
                }
                pause = FOLLOW_EVERY.min(pause * 5 / 4);
            }
        });
        batches.try_flatten()
    }

    /// With the results of finished steps attached.
    pub async fn entries(&self, run: &str) -> anyhow::Result<Vec<Entry>> {
        let mut entries = self.events(run, 0).await?;
        let results = sqlx::query_as::<_, (i64, String)>("SELECT seq, body FROM results WHERE run = $1");
        for (seq, body) in results.bind(run).fetch_all(&self.pool).await? {
            if let Some(entry) = entries.iter_mut().find(|entry| i64::from(entry.seq) == seq) {
                entry.attachment = Some(serde_json::from_str(&body)?);
            }
        }
        Ok(entries)
    }

    /// What the run was last asked.
    pub async fn request(&self, run: &str) -> anyhow::Result<Request> {
        Ok(State::fold(&self.events(run, 0).await?)?.request)
    }

    /// The request for work that follows from a run.
    pub async fn following(
        &self,
        run: &Listed,
        work: Work,
        text: &str,
    ) -> anyhow::Result<Result<Request, Refusal>> {
        let is_fit = if work == Work::PullRequest {
            run.outcome.as_deref() == Some(Outcome::Satisfied.name()) && run.work == Work::Fix.name()
        } else {
            run.is_investigation() && run.outcome.is_some()
        };
        let (before, Request { description, .. }) = (self.request(&run.id).await?, Request::task(work, text));
        // Standard input is gone.
        let logs = before.logs.iter().filter(|place| *place != "-").cloned().collect();
        let request = Request {
            work,
            description,
            about: Some(run.id.clone()),
            grants: 0,
            asked_in: None,
            logs,
            ..before
        };
        Ok(if is_fit {
            Ok(request)
        } else if work == Work::PullRequest {
            Err(Refusal::NotSatisfied)
        } else {
            Err(Refusal::NoReport)
        })
    }

    /// The number of the latest revision, or 0.
    pub async fn revision(&self, run: &str) -> anyhow::Result<i64> {
        Ok(sqlx::query_scalar("SELECT coalesce(max(revision), 0) FROM revisions WHERE run = $1")
            .bind(run)
            .fetch_one(&self.pool)
            .await?)
    }

    /// The latest revision, with what people have added.
    pub async fn report(&self, run: &str) -> anyhow::Result<Option<Report>> {
        self.report_at(run, i64::MAX).await
    }

    pub async fn report_at(&self, run: &str, revision: i64) -> anyhow::Result<Option<Report>> {
        let query = sqlx::query_scalar(
            "SELECT report FROM revisions WHERE run = $1 AND revision <= $2 ORDER BY revision DESC LIMIT 1",
        );
        let Some::<String>(stored) = query.bind(run).bind(revision).fetch_optional(&self.pool).await? else {
            return Ok(None);
        };
        let report: Report = serde_json::from_str(&stored)?;
        let amendments = self.amendments(run, &report).await?;
        Ok(Some(report.amended(amendments)))
    }

    /// When the incident's alerts ended.
    pub async fn resolved(&self, incident: &str) -> anyhow::Result<Option<Micros>> {
        Ok(sqlx::query_scalar("SELECT resolved FROM incidents WHERE id = $1")
            .bind(incident)
            .fetch_one(&self.pool)
            .await?)
    }
}

pub(super) async fn events(
    db: impl Executor<'_, Database = Any>,
    run: &str,
    after: u32,
) -> anyhow::Result<Vec<Entry>> {
    let sql = "SELECT seq, time, schema_version, body FROM events WHERE run = $1 AND seq > $2 ORDER BY seq";
    let rows = sqlx::query_as(sql).bind(run).bind(i64::from(after)).fetch_all(db).await?;
    let entry = |(seq, time, schema, event): (i64, i64, i64, String)| {
        ensure!(schema <= i64::from(SCHEMA), "a newer Coroner wrote run {run}; upgrade this one");
        Ok(Entry { seq: seq.try_into()?, time, event: serde_json::from_str(&event)?, attachment: None })
    };
    rows.into_iter().map(entry).collect()
}
