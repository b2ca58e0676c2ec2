//! Reads stored runs.

use anyhow::{Context, bail, ensure};
use coroner_investigator::{
    report::Report,
    run::{Entry, SCHEMA},
};
use coroner_tools::time::timestamp;
use serde::Serialize;

use super::Store;

#[derive(Serialize)]
pub struct Listed {
    pub id: String,
    pub created: jiff::Timestamp,
    pub status: String,
    pub outcome: Option<String>,
    pub description: String,
    /// The report's headline, or why there is none.
    pub summary: String,
}

impl Store {
    /// The newest runs whose id ends in `suffix`.
    pub async fn runs(&self, suffix: &str, limit: u32) -> anyhow::Result<Vec<Listed>> {
        let sql = "SELECT runs.id, runs.created, status, outcome, description, summary \
            FROM runs JOIN incidents ON incidents.id = incident \
            WHERE substr(runs.id, length(runs.id) - length($1) + 1) = $1 ORDER BY runs.created DESC LIMIT $2";
        let rows = sqlx::query_as(sql).bind(suffix).bind(i64::from(limit)).fetch_all(&self.pool).await?;
        let listed = |(id, created, status, outcome, description, summary)| Listed {
            id,
            created: timestamp(created),
            status,
            outcome,
            description,
            summary,
        };
        Ok(rows.into_iter().map(listed).collect())
    }

    /// The run that a person means by an id, the end of one, or `last`.
    pub async fn find(&self, name: &str) -> anyhow::Result<Listed> {
        let name = name.trim().to_lowercase();
        let mut found = if name == "last" { self.runs("", 1).await? } else { self.runs(&name, 2).await? };
        if found.len() > 1 {
            bail!("several runs end in {name:?}; give more of the id");
        }
        found.pop().with_context(|| format!("there is no run {name:?}; `coroner runs list` shows them"))
    }

    /// With the results of finished steps attached.
    pub async fn entries(&self, run: &str) -> anyhow::Result<Vec<Entry>> {
        let sql = "SELECT seq, time, schema_version, events.body, results.body \
            FROM events LEFT JOIN results USING (run, seq) WHERE run = $1 ORDER BY seq";
        let rows = sqlx::query_as(sql).bind(run).fetch_all(&self.pool).await?;
        let entry = |(seq, time, schema, event, result): (i64, i64, i64, String, Option<String>)| {
            ensure!(schema <= i64::from(SCHEMA), "a newer Coroner wrote run {run}; upgrade this one");
            let attachment = result.as_deref().map(serde_json::from_str).transpose()?;
            Ok(Entry { seq: seq.try_into()?, time, event: serde_json::from_str(&event)?, attachment })
        };
        rows.into_iter().map(entry).collect()
    }

    /// The latest revision.
    pub async fn report(&self, run: &str) -> anyhow::Result<Option<Report>> {
        let query =
            sqlx::query_scalar("SELECT report FROM revisions WHERE run = $1 ORDER BY revision DESC LIMIT 1");
        let stored: Option<String> = query.bind(run).fetch_optional(&self.pool).await?;
        Ok(stored.as_deref().map(serde_json::from_str).transpose()?)
    }
}
