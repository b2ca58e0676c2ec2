//! Which workers are alive, how long the queue is, and deleting what is past its retention.

use coroner_tools::time::Micros;

use super::Store;

/// Deleting in small transactions keeps alerts from waiting behind it.
const AT_ONCE: i64 = 100;

#[derive(sqlx::FromRow)]
pub struct Load {
    pub workers: i64,
    pub jobs: i64,
    pub running: i64,
    pub undelivered: i64,
}

impl Store {
    /// Says that a worker will be alive for so much longer.
    pub async fn heartbeat(&self, worker: &str, life: Micros) -> anyhow::Result<()> {
        let worker = worker.to_owned();
        self.write(move |tx| {
            Box::pin(async move {
                let sql =
                    "INSERT INTO workers VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET alive_until = $2";
                sqlx::query(sql).bind(worker).bind(tx.now + life).execute(tx.db()).await?;
                sqlx::query("DELETE FROM workers WHERE alive_until <= $1")
                    .bind(tx.now)
                    .execute(tx.db())
                    .await?;
                Ok(())
            })
        })
        .await
    }

    /// In a transaction, which shows that the database takes them.
    pub async fn load(&self) -> anyhow::Result<Load> {
        self.write(|tx| {
            let sql = "SELECT (SELECT count(*) FROM workers WHERE alive_until > $1) AS workers, count(*) AS jobs, \
                count(token) AS running, (SELECT count(*) FROM outbox) AS undelivered FROM jobs";
            Box::pin(async move { Ok(sqlx::query_as(sql).bind(tx.now).fetch_one(tx.db()).await?) })
        })
        .await
    }

    /// Deletes some of what nothing has touched for `age`, and says whether there may be more.
    pub async fn forget_some(&self, age: Micros) -> anyhow::Result<bool> {
        const DELETIONS: [&str; 5] = [
            "DELETE FROM changes WHERE time IN (SELECT time FROM changes WHERE time < $1 LIMIT $2)",
            // The day's budget still counts the last day's.
            "DELETE FROM model_calls WHERE time IN (SELECT time FROM model_calls WHERE time < $1 - 86400000000 LIMIT $2)",
            "DELETE FROM incidents WHERE coalesce(heard, 0) < $1 AND id IN (SELECT id FROM incidents \
            WHERE created < $1 AND coalesce(heard, 0) < $1 AND NOT EXISTS (SELECT 1 FROM runs WHERE incident = incidents.id \
            AND (updated >= $1 OR EXISTS (SELECT 1 FROM jobs WHERE run = runs.id))) AND id NOT IN (SELECT incident FROM audit \
            JOIN runs ON runs.id = audit.run WHERE time >= $1 AND (action IN ('note', 'confirm', 'correct') OR action LIKE 'edit:%')) LIMIT $2)",
            "DELETE FROM alerts WHERE id IN (SELECT id FROM alerts WHERE incident IS NULL AND received < $1 LIMIT $2)",
            "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE time < $1 LIMIT $2)",
        ];
        self.write(move |tx| {
            Box::pin(async move {
                let mut deleted = 0;
                for sql in DELETIONS {
                    deleted += sqlx::query(sql)
                        .bind(tx.now - age)
                        .bind(AT_ONCE)
                        .execute(tx.db())
                        .await?
                        .rows_affected();
                }
                Ok(deleted > 0)
            })
        })
        .await
    }
}
