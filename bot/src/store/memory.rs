//! The store as a run's agents see it: precedents, reported changes, attachments and earlier runs.

use coroner_investigator::{
    equipment::{Memory, Precedent},
    report::Report,
    run::Entry,
};
use coroner_tools::{
    remote::Change,
    time::{Micros, Window},
};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::runtime::Handle;

use super::Store;

/// A store that may still be opening. A run starts without waiting for it.
pub type Opening = Shared<BoxFuture<'static, Result<Store, String>>>;

pub fn opening(store: impl Future<Output = anyhow::Result<Store>> + Send + 'static) -> Opening {
    store.map(|store| store.map_err(|error| format!("{error:#}"))).boxed().shared()
}

/// Its methods block, and are called from the steps' own threads.
pub struct Keeper {
    store: Opening,
    pub(super) run: String,
    runtime: Handle,
}

impl Keeper {
    pub fn new(store: Opening, run: &str) -> Self {
        Self { store, run: run.into(), runtime: Handle::current() }
    }

    pub(super) fn with<T>(&self, work: impl AsyncFnOnce(Store) -> anyhow::Result<T>) -> Result<T, String> {
        self.runtime
            .block_on(async { work(self.store.clone().await?).await.map_err(|error| format!("{error:#}")) })
    }
}

impl Memory for Keeper {
    fn precedents(&self, service: &str) -> Result<Vec<Precedent>, String> {
        self.with(async |store| {
            // Only an incident's last verdict counts, and a cause that was called wrong anywhere is never offered.
            let sql = "SELECT run, onset, is_right, cause, comment, symptoms, \
                (SELECT body FROM edits WHERE incident = own.incident AND section = 'Mitigation'), \
                (SELECT max(id) FROM runs WHERE incident = own.incident AND work = 'pull_request' AND status = 'completed') \
                FROM verdicts AS own WHERE service = $1 AND incident <> coalesce((SELECT incident FROM runs WHERE id = $2), '') \
                AND NOT EXISTS (SELECT 1 FROM verdicts WHERE (incident = own.incident AND given > own.given) \
                OR (own.is_right = 1 AND is_right = 0 AND service = $1 AND cause = own.cause AND onset = own.onset)) \
                ORDER BY given DESC LIMIT 500";
            type Row = (String, Micros, i64, String, String, String, Option<String>, Option<String>);
            let rows: Vec<Row> = sqlx::query_as(sql).bind(service).bind(&self.run).fetch_all(&store.pool).await?;
            let precedent = |(run, time, is_right, cause, comment, symptoms, mitigation, proposed): Row| {
                let (cause, told) = if is_right == 1 { (cause, Some(comment)) } else { (comment, None) };
                let remedy = told.into_iter().chain(mitigation).chain(proposed.map(|_| "Coroner's pull request".into())).find(|text| !text.is_empty());
                Some(Precedent { run, time, symptoms: serde_json::from_str(&symptoms).ok()?, cause, remedy }).filter(|found| !found.cause.is_empty())
            };
            Ok(rows.into_iter().filter_map(precedent).collect())
        })
    }

    fn changes(&self, service: &str, window: Window) -> Result<Vec<(Micros, Change)>, String> {
        self.with(async |store| {
            let sql = "SELECT time, body FROM changes WHERE service = $1 AND time >= $2 AND time <= $3 ORDER BY time DESC LIMIT 1000";
            let rows: Vec<(Micros, String)> = sqlx::query_as(sql).bind(service).bind(window.since).bind(window.until).fetch_all(&store.pool).await?;
            rows.into_iter().map(|(time, body)| Ok((time, serde_json::from_str(&body)?))).collect()
        })
    }

    fn attachments(&self, run: &str) -> Result<Vec<(String, String)>, String> {
        let sql = "SELECT name, body FROM attachments WHERE incident = (SELECT incident FROM runs WHERE id = $1) ORDER BY name";
        self.with(async |store| Ok(sqlx::query_as(sql).bind(run).fetch_all(&store.pool).await?))
    }

    fn incident_of(&self, run: &str) -> Result<String, String> {
        self.with(async |store| {
            Ok(sqlx::query_scalar("SELECT incident FROM runs WHERE id = $1")
                .bind(run)
                .fetch_one(&store.pool)
                .await?)
        })
    }

    fn case(&self, run: &str) -> Result<(Vec<Entry>, Option<Report>), String> {
        self.with(async |store| Ok((store.entries(run).await?, store.report(run).await?)))
    }
}

impl Store {
    /// A repeat adds nothing.
    pub async fn report_change(&self, service: String, time: Micros, change: &Change) -> anyhow::Result<()> {
        let insert = sqlx::query("INSERT INTO changes VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
            .bind(service)
            .bind(time)
            .bind(serde_json::to_string(change)?);
        self.write(|tx| Box::pin(async move { Ok(insert.execute(tx.db()).await.map(drop)?) })).await
    }
}
