//! Endings of runs, kept until every destination has heard of them.

use coroner_investigator::report::VERSION;
use coroner_tools::time::{DAY, Micros};
use serde_json::json;

use super::{Listed, Scope, Store, Written, transaction::Tx};

#[derive(Clone, sqlx::FromRow)]
pub struct Delivery {
    pub run: String,
    pub seq: i64,
    pub destination: String,
    pub body: String,
    /// This one included.
    pub attempts: i64,
}

impl Tx {
    pub async fn announce(&mut self, id: &str, ending: &Written) -> anyhow::Result<()> {
        let run: Listed =
            sqlx::query_as("SELECT * FROM runs WHERE id = $1").bind(id).fetch_one(self.db()).await?;
        let body = json!({"version": VERSION, "event": format!("run.{}", run.status), "run": run});
        let insert = sqlx::query("INSERT INTO outbox VALUES ($1, $2, '', $3, $4, 0)").bind(id);
        insert
            .bind(i64::from(ending.entry.seq))
            .bind(body.to_string())
            .bind(self.now)
            .execute(self.db())
            .await?;
        Ok(())
    }
}

impl Store {
    /// Gives each destination its own copy of the new endings that it may see, so that none waits for another.
    pub async fn deal_out(&self, destinations: Vec<(String, Scope)>) -> anyhow::Result<()> {
        self.write(move |tx| {
            Box::pin(async move {
                let sql = "DELETE FROM outbox WHERE destination = '' \
                    RETURNING run, seq, body, due, (SELECT service FROM runs WHERE id = run)";
                let endings = sqlx::query_as::<_, (String, i64, String, i64, Option<String>)>(sql);
                for (run, seq, body, due, service) in endings.fetch_all(tx.db()).await? {
                    for (name, _) in destinations.iter().filter(|(_, scope)| scope.covers(service.as_deref()))
                    {
                        let copy = sqlx::query("INSERT INTO outbox VALUES ($1, $2, $3, $4, $5, 0)")
                            .bind(&run)
                            .bind(seq);
                        copy.bind(name).bind(&body).bind(due).execute(tx.db()).await?;
                    }
                }
                Ok(())
            })
        })
        .await
    }

    /// Drops what has waited a day for a destination that the settings no longer name.
    pub async fn forget_destinations_but(&self, names: Vec<String>) -> anyhow::Result<()> {
        self.write(move |tx| {
            Box::pin(async move {
                let waiting = sqlx::query_scalar::<_, String>(
                    "SELECT DISTINCT destination FROM outbox WHERE destination <> ''",
                );
                for gone in waiting.fetch_all(tx.db()).await?.into_iter().filter(|name| !names.contains(name))
                {
                    let delete = sqlx::query("DELETE FROM outbox WHERE destination = $1 AND due < $2");
                    delete.bind(gone).bind(tx.now - DAY).execute(tx.db()).await?;
                }
                Ok(())
            })
        })
        .await
    }

    /// The oldest that is due and follows no other of its run. It is due again after `hold`, unless it is settled.
    pub async fn next_delivery(&self, destination: &str, hold: Micros) -> anyhow::Result<Option<Delivery>> {
        let destination = destination.to_owned();
        self.write(move |tx| {
            Box::pin(async move {
                tx.lock(&format!("outbox/{destination}")).await?;
                let sql = "UPDATE outbox SET due = $3, attempts = attempts + 1 WHERE destination = $1 AND (run, seq) IN (\
                    SELECT run, seq FROM outbox AS own WHERE destination = $1 AND due <= $2 AND NOT EXISTS (\
                    SELECT 1 FROM outbox WHERE run = own.run AND seq < own.seq AND destination = $1) ORDER BY due LIMIT 1) \
                    RETURNING run, seq, destination, body, attempts";
                Ok(sqlx::query_as(sql).bind(destination).bind(tx.now).bind(tx.now + hold).fetch_optional(tx.db()).await?)
            })
        })
        .await
    }

    /// Forgets a delivery or, given a pause, tries it again after that.
    pub async fn settle(&self, delivery: Delivery, pause: Option<Micros>) -> anyhow::Result<()> {
        self.write(move |tx| {
            let query = |sql: &'static str| {
                sqlx::query(sql).bind(delivery.run).bind(delivery.seq).bind(delivery.destination)
            };
            let query = match pause {
                Some(pause) => {
                    query("UPDATE outbox SET due = $4 WHERE run = $1 AND seq = $2 AND destination = $3")
                        .bind(tx.now + pause)
                }
                None => query("DELETE FROM outbox WHERE run = $1 AND seq = $2 AND destination = $3"),
            };
            Box::pin(async move { Ok(query.execute(tx.db()).await.map(drop)?) })
        })
        .await
    }
}
