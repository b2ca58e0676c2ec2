//! Jobs in order within each lane, with leases and fencing.
//!
//! Only the first job of a lane is ever due. Adding a job to a lane and removing one take the lane's lock, always
//! before any job's row.

use coroner_investigator::run::Status;
use coroner_tools::time::{MINUTE, Micros, SECOND};

use super::{Store, Written, new_id, transaction::Tx};

/// A worker's hold on a job.
#[derive(Clone, sqlx::FromRow)]
pub struct Claim {
    pub run: String,
    lane: String,
    token: String,
    /// This one included.
    pub attempts: i64,
}

impl Store {
    /// The job that has been due longest. One whose lease has run out is due again.
    pub async fn claim(&self, lease: Micros) -> anyhow::Result<Option<Claim>> {
        self.write(move |tx| {
            Box::pin(async move {
                let sql = format!(
                    "UPDATE jobs SET token = $1, due = $2, attempts = attempts + 1 \
                    WHERE run = (SELECT run FROM jobs WHERE due <= $3 ORDER BY due LIMIT 1 {}) \
                    RETURNING run, lane, token, attempts",
                    if tx.is_concurrent { "FOR UPDATE SKIP LOCKED" } else { "" }
                );
                let claim =
                    sqlx::query_as(sqlx::AssertSqlSafe(sql)).bind(new_id()).bind(tx.now + lease).bind(tx.now);
                Ok(claim.fetch_optional(tx.db()).await?)
            })
        })
        .await
    }

    /// Renews the lease and stores the events, and lets go of the job if they end the attempt. Stores nothing, and
    /// returns false, if the job is no longer the caller's. Safe to repeat after an error.
    pub async fn record(
        &self,
        claim: &Claim,
        lease: Micros,
        trace: Option<String>,
        mut batch: Vec<Written>,
    ) -> anyhow::Result<bool> {
        let Claim { run, lane, token, attempts } = claim.clone();
        self.write(move |tx| {
            Box::pin(async move {
                let status = batch.last().map_or(Status::Running, |last| last.status);
                if status.is_settled() {
                    tx.lock(&lane).await?;
                }
                let renew = sqlx::query("UPDATE jobs SET due = $3 WHERE run = $1 AND token = $2").bind(&run).bind(&token);
                if renew.bind(tx.now + lease).execute(tx.db()).await?.rows_affected() == 0 {
                    return Ok(false);
                }
                if batch.is_empty() {
                    return Ok(true);
                }
                let sql = "UPDATE runs SET trace = $2 WHERE id = $1 RETURNING (SELECT max(seq) FROM events WHERE run = $1)";
                let stored: i64 = sqlx::query_scalar(sql).bind(&run).bind(trace).fetch_one(tx.db()).await?;
                batch.retain(|written| i64::from(written.entry.seq) > stored);
                tx.append(&run, &batch).await?;
                if status == Status::Queued {
                    let pause = (SECOND << (attempts - 1).min(6)).min(MINUTE);
                    let later = sqlx::query("UPDATE jobs SET token = NULL, due = $2 WHERE run = $1");
                    later.bind(&run).bind(tx.now + pause).execute(tx.db()).await?;
                } else if let Some(last) = batch.last().filter(|_| status.is_settled()) {
                    tx.dequeue(&run, &lane).await?;
                    tx.announce(&run, last).await?;
                }
                Ok(true)
            })
        })
        .await
    }

    /// Hands a job back at once, without counting the attempt.
    pub async fn release(&self, claim: Claim) -> anyhow::Result<()> {
        self.write(move |tx| {
            let sql = "UPDATE jobs SET token = NULL, due = $3, attempts = attempts - 1 WHERE run = $1 AND token = $2";
            let release = sqlx::query(sql).bind(claim.run).bind(claim.token).bind(tx.now);
            Box::pin(async move { Ok(release.execute(tx.db()).await.map(drop)?) })
        })
        .await
    }

    /// How many jobs a queued run waits for: those before it in its lane, or else those that have been due longer.
    pub async fn ahead_of(&self, run: &str) -> anyhow::Result<Option<i64>> {
        let sql = "SELECT (SELECT count(*) FROM jobs WHERE lane = own.lane AND place < own.place) \
            + (SELECT count(*) FROM jobs WHERE token IS NULL AND due < own.due) FROM jobs AS own WHERE run = $1 AND token IS NULL";
        Ok(sqlx::query_scalar(sql).bind(run).fetch_optional(&self.pool).await?)
    }

    /// For a process that knows itself to be the only worker.
    pub async fn take_back_leases(&self) -> anyhow::Result<()> {
        self.write(|tx| {
            Box::pin(async move {
                sqlx::query("UPDATE jobs SET token = NULL, due = 0 WHERE token IS NOT NULL")
                    .execute(tx.db())
                    .await?;
                sqlx::query("UPDATE threads SET held_until = 0 WHERE held_until > 0")
                    .execute(tx.db())
                    .await?;
                Ok(sqlx::query("DELETE FROM workers").execute(tx.db()).await.map(drop)?)
            })
        })
        .await
    }
}

impl Tx {
    /// How many jobs there are in all, and in a lane.
    pub async fn depth(&mut self, lane: &str) -> sqlx::Result<(i64, i64)> {
        let sql = "SELECT (SELECT count(*) FROM jobs), (SELECT count(*) FROM jobs WHERE lane = $1)";
        sqlx::query_as(sql).bind(lane).fetch_one(self.db()).await
    }

    /// The caller holds the lane's lock, so places follow the order of commits.
    pub async fn enqueue(&mut self, run: &str, lane: &str, earliest: Micros) -> sqlx::Result<()> {
        let sql = "INSERT INTO jobs (run, lane, place, earliest, due, attempts) \
            SELECT $1, $2, coalesce(max(place), 0) + 1, $3, CASE WHEN max(place) IS NULL THEN $3 END, 0 \
            FROM jobs WHERE lane = $2";
        sqlx::query(sql).bind(run).bind(lane).bind(earliest).execute(self.db()).await.map(drop)
    }

    /// Fences out whoever holds the job, and lets its lane move on. The caller holds the lane's lock.
    pub async fn dequeue(&mut self, run: &str, lane: &str) -> sqlx::Result<()> {
        sqlx::query("DELETE FROM jobs WHERE run = $1").bind(run).execute(self.db()).await?;
        // The next few have moved up, and their threads say where they stand.
        let sql = "UPDATE threads SET version = version + 1, due = coalesce(due, $2) WHERE incident IN \
            (SELECT incident FROM jobs JOIN runs ON id = run WHERE jobs.lane = $1 ORDER BY place LIMIT 5)";
        sqlx::query(sql).bind(lane).bind(self.now).execute(self.db()).await?;
        let sql = "UPDATE jobs SET due = CASE WHEN earliest > $2 THEN earliest ELSE $2 END \
            WHERE due IS NULL AND lane = $1 AND place = (SELECT min(place) FROM jobs WHERE lane = $1)";
        sqlx::query(sql).bind(lane).bind(self.now).execute(self.db()).await.map(drop)
    }

    /// Moves a job that no worker holds. False if there is no such job.
    pub async fn reschedule(&mut self, run: &str, earliest: Micros) -> sqlx::Result<bool> {
        let sql = "UPDATE jobs SET earliest = $2, due = CASE WHEN due IS NOT NULL THEN $2 END \
            WHERE run = $1 AND attempts = 0 AND token IS NULL AND (SELECT status FROM runs WHERE id = $1) = 'queued'";
        Ok(sqlx::query(sql).bind(run).bind(earliest).execute(self.db()).await?.rows_affected() == 1)
    }
}
