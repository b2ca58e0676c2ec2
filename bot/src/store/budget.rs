//! What models may spend, which all workers share.

use coroner_investigator::model::{Budget, Purse, Reply, Reservation};
use coroner_tools::time::{DAY, Micros};

use super::{Keeper, Store};

/// What the model's calls took over some time.
pub struct Spend {
    pub calls: i64,
    pub tokens: i64,
    pub microdollars: i64,
    pub unpriced: i64,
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
                        let allowed = (limit.0.saturating_add(per_run.0.saturating_mul(grants.into())), limit.1.map(|dollars| dollars + per_run.1.unwrap_or(0.0) * f64::from(grants)));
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
    pub async fn spend(&self, since: Micros) -> anyhow::Result<Spend> {
        let sql = "SELECT count(*), CAST(coalesce(sum(tokens), 0) AS BIGINT), CAST(coalesce(sum(microdollars), 0) AS BIGINT), \
            count(*) - count(microdollars) FROM model_calls WHERE time > $1";
        let (calls, tokens, microdollars, unpriced) =
            sqlx::query_as(sql).bind(since).fetch_one(&self.pool).await?;
        Ok(Spend { calls, tokens, microdollars, unpriced })
    }
}
