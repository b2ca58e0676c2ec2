//! Stores a run's events, each with its list row.

use coroner_investigator::{
    model::ModelUse,
    request::Request,
    run::{Entry, Event, Journal, SCHEMA, State, Status},
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Store, transaction::Tx};

/// An event, and what it made of the run.
#[derive(Clone)]
pub struct Written {
    pub(super) entry: Entry,
    pub status: Status,
    pub(super) outcome: Option<&'static str>,
    pub(super) summary: String,
    model: Option<ModelUse>,
}

pub type Unwritten = UnboundedReceiver<Written>;

/// Queues events for whoever stores them, so that steps never wait for the disk.
pub struct RunJournal(UnboundedSender<Written>);

impl RunJournal {
    pub fn new() -> (Self, UnboundedReceiver<Written>) {
        let (sender, receiver) = unbounded_channel();
        (Self(sender), receiver)
    }
}

impl Journal for RunJournal {
    fn append(&mut self, entry: &Entry, state: &State) {
        let outcome = state.outcome.map(|outcome| outcome.name());
        // A receiver that has failed says why itself.
        let _ = self.0.send(Written {
            entry: entry.clone(),
            status: state.status,
            outcome,
            summary: state.summary.clone(),
            model: state.model.clone(),
        });
    }
}

impl Store {
    /// Stores the events of a run that no queue knows of, until its journal is dropped.
    pub async fn keep(&self, run: &str, mut events: UnboundedReceiver<Written>) -> anyhow::Result<()> {
        let mut batch = Vec::new();
        while events.recv_many(&mut batch, usize::MAX).await > 0 {
            let (run, batch) = (run.to_owned(), std::mem::take(&mut batch));
            let stored = self.write(move |tx| {
                Box::pin(async move {
                    if let Event::Started { request } = &batch[0].entry.event {
                        let earlier =
                            sqlx::query_scalar::<_, String>("SELECT incident FROM runs WHERE id = $1");
                        let incident = earlier.bind(&request.about).fetch_optional(tx.db()).await?;
                        if incident.is_none() {
                            tx.insert_incident(&run, request).await?;
                        }
                        tx.insert_run(&run, incident.as_ref().unwrap_or(&run), None, request).await?;
                    }
                    tx.append(&run, &batch).await
                })
            });
            stored.await?;
        }
        Ok(())
    }
}

impl Tx {
    pub async fn insert_incident(&mut self, id: &str, request: &Request) -> sqlx::Result<()> {
        let insert =
            sqlx::query("INSERT INTO incidents (id, created, description, service) VALUES ($1, $2, $3, $4)");
        insert
            .bind(id)
            .bind(self.now)
            .bind(&request.description)
            .bind(&request.service)
            .execute(self.db())
            .await
            .map(drop)
    }

    pub async fn insert_run(
        &mut self,
        id: &str,
        incident: &str,
        lane: Option<&str>,
        request: &Request,
    ) -> sqlx::Result<()> {
        let sql = "INSERT INTO runs (id, incident, created, updated, description, service, lane, status, summary, work, about) \
            VALUES ($1, $2, $3, $3, $4, $5, $6, '', '', $7, $8)";
        let insert = sqlx::query(sql).bind(id).bind(incident).bind(self.now).bind(&request.description);
        insert
            .bind(&request.service)
            .bind(lane)
            .bind(request.work.name())
            .bind(&request.about)
            .execute(self.db())
            .await
            .map(drop)
    }

    pub async fn append(&mut self, run: &str, batch: &[Written]) -> anyhow::Result<()> {
        let query = |sql: &'static str| sqlx::query(sql).bind(run);
        for Written { entry, .. } in batch {
            let seq = i64::from(entry.seq);
            let event = query("INSERT INTO events VALUES ($1, $2, $3, $4, $5)").bind(seq).bind(entry.time);
            event
                .bind(i64::from(SCHEMA))
                .bind(serde_json::to_string(&entry.event)?)
                .execute(self.db())
                .await?;
            if let Some(attachment) = &entry.attachment {
                let insert = match entry.event {
                    Event::Published { revision, .. } => {
                        query("INSERT INTO revisions VALUES ($1, $2, $3)").bind(i64::from(revision))
                    }
                    _ => query("INSERT INTO results VALUES ($1, $2, $3)").bind(seq),
                };
                insert.bind(serde_json::to_string(attachment)?).execute(self.db()).await?;
            }
        }
        if let Some(last) = batch.last() {
            let row = query(
                "UPDATE runs SET updated = $2, status = $3, outcome = $4, summary = $5, model = $6 WHERE id = $1",
            );
            row.bind(self.now)
                .bind(last.status.name())
                .bind(last.outcome)
                .bind(&last.summary)
                .bind(last.model.as_ref().map(serde_json::to_string).transpose()?)
                .execute(self.db())
                .await?;
            self.touch_threads(run).await?;
        }
        Ok(())
    }
}
