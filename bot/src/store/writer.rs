//! A process's one writer. Whatever queued up during a commit goes into the next, so steps never wait for the disk.

use coroner_investigator::run::{Entry, Event, Journal, SCHEMA, State};
use sqlx::AnyConnection;
use tokio::{
    sync::mpsc::{UnboundedSender, unbounded_channel},
    task::JoinHandle,
};

use super::Store;

const LARGEST_BATCH: usize = 256;

pub struct Writer {
    queue: UnboundedSender<Write>,
    task: JoinHandle<anyhow::Result<()>>,
}

/// One run's way into the writer.
pub struct RunJournal {
    run: String,
    queue: UnboundedSender<Write>,
}

struct Write {
    run: String,
    entry: Entry,
    status: &'static str,
    outcome: Option<&'static str>,
    summary: String,
}

impl Writer {
    /// Events queue up while the store opens.
    pub fn start(store: impl Future<Output = anyhow::Result<Store>> + Send + 'static) -> Self {
        let (queue, mut queued) = unbounded_channel::<Write>();
        let task = tokio::spawn(async move {
            let (store, mut batch) = (store.await?, Vec::new());
            while queued.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
                let mut transaction = store.pool.begin().await?;
                for write in batch.drain(..) {
                    write.apply(&mut transaction).await?;
                }
                transaction.commit().await?;
            }
            Ok(())
        });
        Self { queue, task }
    }

    pub fn journal(&self, run: &str) -> RunJournal {
        RunJournal { run: run.into(), queue: self.queue.clone() }
    }

    /// Returns once every journal is dropped and all its events are on disk.
    pub async fn finish(self) -> anyhow::Result<()> {
        drop(self.queue);
        self.task.await?
    }
}

impl Journal for RunJournal {
    fn append(&mut self, entry: &Entry, state: &State) {
        let (status, outcome) = (state.status.name(), state.outcome.map(|outcome| outcome.name()));
        // If the writer has failed, `Writer::finish` says why.
        let _ = self.queue.send(Write {
            run: self.run.clone(),
            entry: entry.clone(),
            status,
            outcome,
            summary: state.summary.clone(),
        });
    }
}

impl Write {
    async fn apply(self, db: &mut AnyConnection) -> anyhow::Result<()> {
        let (run, seq, time) = (&self.run, i64::from(self.entry.seq), self.entry.time);
        let query = |sql: &'static str| sqlx::query(sql).bind(run);
        if let Event::Started { request } = &self.entry.event {
            // A run that nothing else asked for opens an incident of its own, under the same id.
            query("INSERT INTO incidents VALUES ($1, $2, $3)")
                .bind(time)
                .bind(&request.description)
                .execute(&mut *db)
                .await?;
            query("INSERT INTO runs VALUES ($1, $1, $2, $2, '', NULL, '')")
                .bind(time)
                .execute(&mut *db)
                .await?;
        }
        let event = query("INSERT INTO events VALUES ($1, $2, $3, $4, $5)")
            .bind(seq)
            .bind(time)
            .bind(i64::from(SCHEMA));
        event.bind(serde_json::to_string(&self.entry.event)?).execute(&mut *db).await?;
        if let Some(attachment) = &self.entry.attachment {
            let insert = match self.entry.event {
                Event::Published { revision, .. } => {
                    query("INSERT INTO revisions VALUES ($1, $2, $3)").bind(i64::from(revision))
                }
                _ => query("INSERT INTO results VALUES ($1, $2, $3)").bind(seq),
            };
            insert.bind(serde_json::to_string(attachment)?).execute(&mut *db).await?;
        }
        let row =
            query("UPDATE runs SET updated = $2, status = $3, outcome = $4, summary = $5 WHERE id = $1");
        row.bind(time).bind(self.status).bind(self.outcome).bind(&self.summary).execute(&mut *db).await?;
        query("INSERT INTO outbox VALUES ($1, $2) ON CONFLICT (run) DO UPDATE SET seq = $2")
            .bind(seq)
            .execute(db)
            .await?;
        Ok(())
    }
}
