//! Stores alerts, and decides which incident each belongs to.

use std::collections::BTreeSet;

use coroner_investigator::{request::Request, run::Event};
use coroner_tools::time::{DAY, Micros};
use serde::Serialize;

use super::{Page, Refusal, Scope, Store, Venue, new_id, page::instant, transaction::Tx};
use crate::settings::Settings;

/// Senders repeat a firing alert every few hours, but need never send its end.
const QUIET_FOR: Micros = DAY;

/// An alert, redacted and ready to store.
pub struct Arrival {
    pub fingerprint: String,
    /// Alerts with one topic may share an incident.
    pub topic: String,
    pub service: Option<String>,
    pub name: String,
    pub description: String,
    pub labels: String,
    pub started: Option<Micros>,
    pub ended: Option<Micros>,
    pub investigate: bool,
    /// Its labels, expression and runbook, as a request holds them.
    pub particulars: Request,
    /// The channels that it is routed to, each with what it may see.
    pub venues: Vec<(Venue, Scope)>,
}

#[derive(Default, Serialize, utoipa::ToSchema)]
pub struct Receipt {
    /// The incidents that the alerts belong to.
    pub incidents: BTreeSet<String>,
    /// The runs that this post queued.
    pub runs: Vec<String>,
    /// What to configure for alerts of unknown services.
    pub notes: BTreeSet<String>,
}

#[derive(Serialize, sqlx::FromRow, utoipa::ToSchema)]
#[schema(as = Alert)]
pub struct KeptAlert {
    pub id: String,
    /// None if a rule says to leave it alone.
    pub incident: Option<String>,
    pub source: String,
    pub service: Option<String>,
    pub description: String,
    /// `name=value`, one a line.
    pub labels: String,
    #[serde(serialize_with = "instant")]
    #[schema(value_type = String, format = DateTime)]
    pub started: Micros,
    #[serde(serialize_with = "instant")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended: Option<Micros>,
}

#[derive(sqlx::FromRow)]
struct Incident {
    id: String,
    description: String,
    service: Option<String>,
    began: Micros,
    resolved: Option<Micros>,
    closing_run: Option<String>,
    alert: Option<String>,
}

/// One post's way into the store.
struct Intake {
    source: &'static str,
    actor: String,
    storm: Micros,
    flap: Micros,
    receipt: Receipt,
    /// Incidents that this post opened, and those in which it ended an alert.
    opened: Vec<String>,
    eased: BTreeSet<String>,
}

impl Store {
    pub async fn alerts(
        &self,
        incident: Option<&str>,
        scope: &Scope,
        page: &Page,
    ) -> anyhow::Result<Vec<KeptAlert>> {
        self.page("alerts", &[("incident =", incident)], scope, page).await
    }

    /// All of a post is stored, or none of it. Only a `whole` group can resolve an incident.
    pub async fn receive(
        &self,
        source: &'static str,
        actor: &str,
        mut alerts: Vec<Arrival>,
        whole: bool,
        settings: &Settings,
    ) -> anyhow::Result<Result<Receipt, Refusal>> {
        let (storm, flap) = (settings.alerts.storm.micros(), settings.alerts.flap.micros());
        let mut intake = Intake {
            source,
            actor: actor.into(),
            storm,
            flap,
            receipt: Receipt::default(),
            opened: Vec::new(),
            eased: BTreeSet::new(),
        };
        // People's runs must never crowd out an alert's.
        let deepest = 2 * i64::from(settings.queue.depth);
        // In one order of topics, so that two posts cannot deadlock. The first to fire names its incident.
        alerts.sort_by(|one, other| (&one.topic, one.started).cmp(&(&other.topic, other.started)));
        self.write(move |tx| {
            Box::pin(async move {
                if tx.depth("").await?.0 >= deepest {
                    return Ok(Err(Refusal::QueueFull));
                }
                for related in alerts.chunk_by(|one, next| one.topic == next.topic) {
                    tx.lock(&format!("alerts/{}", related[0].topic)).await?;
                    for alert in related {
                        intake.take(tx, alert).await?;
                    }
                }
                intake.start_runs(tx, whole).await?;
                Ok(Ok(intake.receipt))
            })
        })
        .await
    }
}

impl Intake {
    async fn take(&mut self, tx: &mut Tx, alert: &Arrival) -> anyhow::Result<()> {
        let sql = "SELECT incident, started, ended FROM alerts WHERE fingerprint = $1 AND started <= $2 \
            ORDER BY started DESC LIMIT 1";
        let latest =
            sqlx::query_as::<_, (Option<String>, Micros, Option<Micros>)>(sql).bind(&alert.fingerprint);
        let latest =
            latest.bind(alert.ended.or(alert.started).unwrap_or(Micros::MAX)).fetch_optional(tx.db()).await?;
        // Two Prometheus replicas give one episode two starts, so an end or a late copy need not match exactly.
        let known = latest.filter(|(_, started, ended)| match (alert.started, ended) {
            (Some(start), _) if start <= *started => true,
            (Some(start), Some(ended)) => start < *ended,
            (Some(start), None) => start - started <= self.flap,
            (None, ended) => ended.is_none() || alert.ended.is_some(),
        });
        let incident = match known {
            Some((incident, ..)) => incident,
            None => self.insert(tx, alert).await?,
        };
        if let Some(ended) = alert.ended {
            let sql = "UPDATE alerts SET ended = $2 WHERE fingerprint = $1 AND started <= $2 AND ended IS NULL \
                AND coalesce(incident, '') = coalesce($3, '')";
            sqlx::query(sql).bind(&alert.fingerprint).bind(ended).bind(&incident).execute(tx.db()).await?;
            self.eased.extend(incident.clone());
        }
        if let Some(incident) = incident.filter(|incident| self.receipt.incidents.insert(incident.clone())) {
            sqlx::query("UPDATE incidents SET heard = $2 WHERE id = $1")
                .bind(incident)
                .bind(tx.now)
                .execute(tx.db())
                .await?;
        }
        Ok(())
    }

    /// Stores a new episode, and returns its incident.
    async fn insert(&mut self, tx: &mut Tx, alert: &Arrival) -> anyhow::Result<Option<String>> {
        let started = alert.started.or(alert.ended).unwrap_or(tx.now);
        let incident = if alert.investigate { Some(self.place(tx, alert, started).await?) } else { None };
        if let Some(incident) = &incident {
            for (venue, scope) in &alert.venues {
                // In a group, it may have joined another service's incident.
                let service =
                    sqlx::query_scalar::<_, Option<String>>("SELECT service FROM incidents WHERE id = $1");
                if scope.covers(service.bind(incident).fetch_one(tx.db()).await?.as_deref()) {
                    tx.open_thread(incident, venue).await?;
                }
            }
        }
        let sql =
            "INSERT INTO alerts VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING";
        let row = sqlx::query(sql)
            .bind(new_id())
            .bind(&alert.fingerprint)
            .bind(started)
            .bind(alert.ended)
            .bind(tx.now);
        let row = row.bind(&incident).bind(self.source).bind(&alert.service).bind(&alert.name);
        row.bind(&alert.description).bind(&alert.labels).execute(tx.db()).await?;
        Ok(incident)
    }

    /// The incident that a new episode joins, or else opens.
    async fn place(&mut self, tx: &mut Tx, alert: &Arrival, started: Micros) -> anyhow::Result<String> {
        // In a storm, it starts near the incident's beginning and before its end. Otherwise the same rule must
        // still be firing for something else, such as another pod, or have stopped only a moment ago.
        let sql = "SELECT id, resolved FROM (SELECT * FROM incidents WHERE topic = $1 AND began <= $2 + $3 ORDER BY began DESC LIMIT 5) AS recent \
            WHERE heard > $7 AND ((began >= $2 - $3 AND coalesce(resolved, $2) >= $2) \
            OR EXISTS (SELECT 1 FROM alerts WHERE incident = recent.id AND ended IS NULL AND name = $5 AND fingerprint <> $6) \
            OR EXISTS (SELECT 1 FROM alerts WHERE incident = recent.id AND ended >= $2 - $4 AND name = $5)) ORDER BY began DESC LIMIT 1";
        let related = sqlx::query_as::<_, (String, Option<Micros>)>(sql)
            .bind(&alert.topic)
            .bind(started)
            .bind(self.storm)
            .bind(self.flap);
        match related
            .bind(&alert.name)
            .bind(&alert.fingerprint)
            .bind(tx.now - QUIET_FOR)
            .fetch_optional(tx.db())
            .await?
        {
            Some((id, None)) => Ok(id),
            Some((id, Some(_))) => {
                let sql = "UPDATE incidents SET resolved = NULL WHERE id = $1 RETURNING closing_run";
                let closing: Option<String> = sqlx::query_scalar(sql).bind(&id).fetch_one(tx.db()).await?;
                tx.touch_threads(&closing.unwrap_or_default()).await?;
                Ok(id)
            }
            None => {
                let id = new_id();
                let sql = "INSERT INTO incidents (id, created, heard, description, service, topic, began, alert) VALUES ($1, $2, $2, $3, $4, $5, $6, $7)";
                let row =
                    sqlx::query(sql).bind(&id).bind(tx.now).bind(&alert.description).bind(&alert.service);
                row.bind(&alert.topic)
                    .bind(started)
                    .bind(serde_json::to_string(&alert.particulars)?)
                    .execute(tx.db())
                    .await?;
                self.opened.push(id.clone());
                Ok(id)
            }
        }
    }

    async fn start_runs(&mut self, tx: &mut Tx, whole: bool) -> anyhow::Result<()> {
        let sql = "UPDATE incidents SET resolved = (SELECT max(ended) FROM alerts WHERE incident = $1) WHERE id = $1 \
            AND resolved IS NULL AND NOT EXISTS (SELECT 1 FROM alerts WHERE incident = $1 AND ended IS NULL)";
        let mut changed = BTreeSet::from_iter(std::mem::take(&mut self.opened));
        for id in self.eased.iter().filter(|_| whole) {
            if sqlx::query(sql).bind(id).execute(tx.db()).await?.rows_affected() == 1 {
                changed.insert(id.clone());
            }
        }
        for id in changed {
            let incident =
                sqlx::query_as("SELECT * FROM incidents WHERE id = $1").bind(id).fetch_one(tx.db()).await?;
            self.start_run(tx, incident).await?;
        }
        Ok(())
    }

    async fn start_run(&mut self, tx: &mut Tx, incident: Incident) -> anyhow::Result<()> {
        let particulars: Request =
            incident.alert.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
        let request = particulars
            .of_incident(&incident.description, incident.service, incident.began, incident.resolved);
        let (id, lane) = (new_id(), format!("incident:{}", incident.id));
        tx.lock(&lane).await?;
        // An incident that has resolved before is flapping. One waiting run covers it until it calms down.
        let earliest = tx.now + if incident.closing_run.is_some() { self.flap } else { 0 };
        if let Some(waiting) = &incident.closing_run
            && tx.reschedule(waiting, earliest).await?
        {
            return tx.add_events(waiting, vec![Event::Queued { request: request.into() }]).await.map(drop);
        }
        tx.queue_run(&id, &incident.id, &lane, request, earliest).await?;
        if incident.resolved.is_some() {
            sqlx::query("UPDATE incidents SET closing_run = $2 WHERE id = $1")
                .bind(&incident.id)
                .bind(&id)
                .execute(tx.db())
                .await?;
        }
        tx.audit(&self.actor, if incident.resolved.is_some() { "resolve" } else { "alert" }, &id).await?;
        self.receipt.runs.push(id);
        Ok(())
    }
}
