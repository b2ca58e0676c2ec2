//! Reads stored runs.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use coroner_investigator::{
    report::Report,
    run::{Entry, SCHEMA, Status},
};
use coroner_tools::{services::tidy, time::Micros};
use futures_util::{Stream, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use sqlx::{Any, Executor};

use super::{Page, Scope, Store, page::instant};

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
}

impl Store {
    pub async fn runs(&self, filter: &Filter, scope: &Scope, page: &Page) -> anyhow::Result<Vec<Listed>> {
        let service = filter.service.as_deref().map(tidy);
        let conditions = [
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

    /// The run that a person means by an id, the end of one, or `last`.
    pub async fn find(&self, name: &str) -> anyhow::Result<Listed> {
        let name = name.trim().to_lowercase();
        let (ending, most) = if name == "last" { ("%".into(), 1) } else { (format!("%{name}"), 2) };
        let page = Page { limit: Some(most), before: None };
        let mut found = self.page("runs", &[("id LIKE", Some(&ending))], &Scope::default(), &page).await?;
        if found.len() > 1 {
            bail!("several runs end in {name:?}; give more of the id");
        }
        found.pop().with_context(|| format!("there is no run {name:?}; `coroner runs list` shows them"))
    }

    /// Those after a sequence number, without their bulky results.
    pub async fn events(&self, run: &str, after: u32) -> anyhow::Result<Vec<Entry>> {
        events(&self.pool, run, after).await
    }

    /// Events as they are stored, until no worker has the run.
    pub fn follow(&self, run: String, after: u32) -> impl Stream<Item = anyhow::Result<Entry>> + use<> {
        let batches = stream::try_unfold((self.clone(), run, after), |(store, run, after)| async move {
            loop {
                // Read first, so that no event can slip in between the last look and the end.
                let is_settled = store.run(&run, &Scope::default()).await?.is_none_or(|run| run.is_settled());
                let entries = store.events(&run, after).await?;
                match entries.last().map(|last| last.seq) {
                    Some(seq) => {
                        return Ok(Some((stream::iter(entries.into_iter().map(Ok)), (store, run, seq))));
                    }
                    None if is_settled => return anyhow::Ok(None),
                    None => tokio::time::sleep(FOLLOW_EVERY).await,
                }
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

    /// The latest revision.
    pub async fn report(&self, run: &str) -> anyhow::Result<Option<Report>> {
        let query =
            sqlx::query_scalar("SELECT report FROM revisions WHERE run = $1 ORDER BY revision DESC LIMIT 1");
        let stored: Option<String> = query.bind(run).fetch_optional(&self.pool).await?;
        Ok(stored.as_deref().map(serde_json::from_str).transpose()?)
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
