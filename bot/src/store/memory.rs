//! The store as a run's agents see it: what is remembered, and the budgets that all workers share.

use coroner_investigator::{
    equipment::{Memory, Precedent},
    model::{Budget, Purse, Reply, Reservation},
    report::Report,
    run::Entry,
};
use coroner_tools::{
    remote::Change,
    time::{DAY, Micros, Window},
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
    run: String,
    runtime: Handle,
}

/// What the model's calls took over some time.
pub struct Spend {
    pub calls: i64,
    pub tokens: i64,
    pub microdollars: i64,
    pub unpriced: i64,
}

impl Keeper {
    pub fn new(store: Opening, run: &str) -> Self {
        Self { store, run: run.into(), runtime: Handle::current() }
    }

    fn with<T>(&self, work: impl AsyncFnOnce(Store) -> anyhow::Result<T>) -> Result<T, String> {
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

fn microdollars(cost: Option<f64>) -> Option<i64> {
    cost.map(|dollars| (dollars * 1e6).ceil() as i64)
}

impl Purse for Keeper {
    fn reserve(
        &self,
        key: &str,
        (tokens, cost): (u64, Option<f64>),
        budget: &Budget,
        grants: u32,
    ) -> Result<Reservation, String> {
        let (run, key, Budget { run: per_run, day: per_day }) = (self.run.clone(), key.to_owned(), *budget);
        let reserve = async |store: Store| {
            store.write(move |tx| {
                Box::pin(async move {
                    tx.lock("budget").await?;
                    let earlier = sqlx::query_scalar::<_, Option<String>>("SELECT reply FROM model_calls WHERE run = $1 AND id = $2");
                    if let Some(reply) = earlier.bind(&run).bind(&key).fetch_optional(tx.db()).await?.flatten() {
                        return Ok(Reservation::Answered(serde_json::from_str(&reply)?));
                    }
                    for (name, limit, of_run, since) in [("run", per_run, run.as_str(), Micros::MAX), ("day", per_day, "", tx.now - DAY)] {
                        let sql = "SELECT CAST(coalesce(sum(tokens), 0) AS BIGINT), CAST(coalesce(sum(microdollars), 0) AS BIGINT) FROM model_calls WHERE run = $1 OR time > $2";
                        let spent: (i64, i64) = sqlx::query_as(sql).bind(of_run).bind(since).fetch_one(tx.db()).await?;
                        let allowed = (limit.0.saturating_add(per_run.0.saturating_mul(grants.into())), limit.1.map(|dollars| dollars + per_run.1.unwrap_or(dollars) * f64::from(grants)));
                        if spent.0 as u64 + tokens > allowed.0 || microdollars(allowed.1).is_some_and(|most| spent.1 + microdollars(cost).unwrap_or(0) > most) {
                            return Ok(Reservation::Spent(format!("the model's budget for the {name} is spent")));
                        }
                    }
                    // The row is there already if a crash cut the call off.
                    let sql = "INSERT INTO model_calls VALUES ($1, $2, $3, $4, $5, NULL) ON CONFLICT (run, id) \
                        DO UPDATE SET tokens = model_calls.tokens + $4, microdollars = model_calls.microdollars + $5";
                    sqlx::query(sql).bind(run).bind(key).bind(tx.now).bind(tokens as i64).bind(microdollars(cost)).execute(tx.db()).await?;
                    Ok(Reservation::Held)
                })
            })
            .await
        };
        self.with(reserve).map_err(|error| format!("the budget cannot be checked: {error}"))
    }

    fn settle(
        &self,
        key: &str,
        (tokens, cost): (u64, Option<f64>),
        reply: Option<&Reply>,
    ) -> Result<(), String> {
        let (run, key) = (self.run.clone(), key.to_owned());
        self.with(async |store| {
            let sql = "UPDATE model_calls SET tokens = $3, microdollars = $4, reply = $5 WHERE run = $1 AND id = $2";
            let settle = sqlx::query(sql).bind(run).bind(key).bind(tokens.min(1 << 40) as i64).bind(microdollars(cost)).bind(reply.map(serde_json::to_string).transpose()?);
            store.write(|tx| Box::pin(async move { Ok(settle.execute(tx.db()).await.map(drop)?) })).await
        })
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

    pub async fn spend(&self, since: Micros) -> anyhow::Result<Spend> {
        let sql = "SELECT count(*), CAST(coalesce(sum(tokens), 0) AS BIGINT), CAST(coalesce(sum(microdollars), 0) AS BIGINT), \
            count(*) - count(microdollars) FROM model_calls WHERE time > $1";
        let (calls, tokens, microdollars, unpriced) =
            sqlx::query_as(sql).bind(since).fetch_one(&self.pool).await?;
        Ok(Spend { calls, tokens, microdollars, unpriced })
    }
}
