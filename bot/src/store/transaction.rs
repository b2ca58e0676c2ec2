//! Every write goes through [`Store::write`], and is on disk when that returns.

use std::time::Duration;

use anyhow::{Context, anyhow};
use coroner_tools::time::Micros;
use futures_util::future::BoxFuture;
use sqlx::{AnyConnection, AnyPool};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::Store;

const LARGEST_BATCH: usize = 128;
/// A network that drops packets gives no error for many minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Tx {
    inner: sqlx::Transaction<'static, sqlx::Any>,
    /// By the database's clock, which all machines share.
    pub now: Micros,
    /// Other transactions may be writing at the same time.
    pub is_concurrent: bool,
}

impl Tx {
    pub fn db(&mut self) -> &mut AnyConnection {
        &mut self.inner
    }

    /// Waits for every other transaction that has locked this name.
    pub async fn lock(&mut self, name: &str) -> sqlx::Result<()> {
        if self.is_concurrent {
            let lock = sqlx::query("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 0))");
            lock.bind(name).execute(self.db()).await?;
        }
        Ok(())
    }
}

type Change<T> = Box<dyn for<'t> FnOnce(&'t mut Tx) -> BoxFuture<'t, anyhow::Result<T>> + Send>;
type Queued = (Change<()>, oneshot::Sender<Result<(), String>>);

/// Whatever queued up during one of SQLite's commits goes into the next, so a burst shares its waits for the disk.
#[derive(Clone)]
pub(super) struct Writer(mpsc::Sender<Queued>);

impl Writer {
    pub fn start(pool: AnyPool) -> Self {
        let (sender, mut queued) = mpsc::channel::<Queued>(4 * LARGEST_BATCH);
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while queued.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
                let (changes, waiting): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
                let committed = commit(&pool, changes).await.map_err(|error| format!("{error:#}"));
                waiting.into_iter().for_each(|waiter| drop(waiter.send(committed.clone())));
            }
        });
        Self(sender)
    }
}

async fn commit(pool: &AnyPool, changes: Vec<Change<()>>) -> anyhow::Result<()> {
    // Taking the lock at once makes another process's write a wait, and not an error.
    let inner = pool.begin_with("BEGIN IMMEDIATE").await?;
    let mut tx = Tx { inner, now: coroner_tools::time::now(), is_concurrent: false };
    for change in changes {
        change(&mut tx).await?;
    }
    Ok(tx.inner.commit().await?)
}

impl Store {
    /// An error undoes the change and any batched with it, so a refusal is a value, returned before writing anything.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        change: impl for<'t> FnOnce(&'t mut Tx) -> BoxFuture<'t, anyhow::Result<T>> + Send + 'static,
    ) -> anyhow::Result<T> {
        let Some(Writer(queue)) = &self.writer else {
            // On a task of its own, so that a caller who hangs up cannot leave a transaction half begun.
            let written =
                tokio::spawn(timeout(LONGEST_WAIT, write_alone(self.pool.clone(), Box::new(change))));
            return written.await?.context("PostgreSQL does not answer")?;
        };
        let ((give, value), (done, committed)) = (oneshot::channel(), oneshot::channel());
        let change: Change<()> =
            Box::new(move |tx| Box::pin(async move { change(tx).await.map(|made| drop(give.send(made))) }));
        queue.send((change, done)).await.ok().context("the database's writer has stopped")?;
        committed.await?.map_err(|error| anyhow!(error))?;
        Ok(value.await?)
    }
}

async fn write_alone<T>(pool: AnyPool, change: Change<T>) -> anyhow::Result<T> {
    let mut inner = pool.begin().await?;
    let clock = sqlx::query_scalar("SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)");
    let mut tx = Tx { now: clock.fetch_one(&mut *inner).await?, inner, is_concurrent: true };
    let value = change(&mut tx).await?;
    tx.inner.commit().await?;
    Ok(value)
}
