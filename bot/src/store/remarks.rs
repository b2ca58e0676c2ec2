//! What people add to an incident: notes, verdicts, edits and log files.

use coroner_investigator::{
    report::{Amendments, Feedback, Hypothesis, Report},
    request::Work,
};
use coroner_tools::{redact::excerpt, time::Micros};
use futures_util::TryStreamExt;

use super::{Listed, Refusal, Scope, Store};

pub const LONGEST_EDIT: usize = 20_000;
const MOST_ATTACHMENTS: i64 = 10;

/// The causes that people confirmed, of those that they judged.
pub struct Confirmed {
    pub right: i64,
    pub judged: i64,
}

#[derive(sqlx::FromRow)]
struct Verdict {
    culprit: String,
    is_right: i64,
    comment: String,
    author: String,
}

impl Store {
    /// A repeat with the same id adds nothing.
    pub async fn note(
        &self,
        run: &Listed,
        id: &str,
        actor: &str,
        author: &str,
        text: &str,
    ) -> anyhow::Result<()> {
        let (run, id, actor, author, text) =
            (run.clone(), id.to_owned(), actor.to_owned(), excerpt(author, 80), excerpt(text, 2000));
        self.write(move |tx| {
            Box::pin(async move {
                let insert =
                    sqlx::query("INSERT INTO notes VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING");
                insert
                    .bind(id)
                    .bind(&run.incident)
                    .bind(tx.now)
                    .bind(author)
                    .bind(text)
                    .execute(tx.db())
                    .await?;
                Ok(tx.audit(&actor, "note", &run.id).await?)
            })
        })
        .await
    }

    /// A later verdict on a run replaces an earlier one.
    pub async fn judge(
        &self,
        run: &Listed,
        actor: &str,
        is_right: bool,
        comment: &str,
    ) -> anyhow::Result<Result<(), Refusal>> {
        let report = self.report(&run.id).await?.filter(|_| run.is_investigation());
        let Some(report) = report else { return Ok(Err(Refusal::NoReport)) };
        if is_right && !report.hypotheses.is_empty() && !report.names_a_suspect() {
            return Ok(Err(Refusal::NoSuspect));
        }
        let (run, actor, comment, [culprit, cause]) =
            (run.clone(), actor.to_owned(), excerpt(comment.trim(), 500), first_cause(&report));
        let (onset, symptoms) = (
            report.onset.map_or(run.created, |onset| onset.as_microsecond()),
            serde_json::to_string(&report.symptoms)?,
        );
        self.write(move |tx| {
            Box::pin(async move {
                let sql = "INSERT INTO verdicts VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT (run) \
                    DO UPDATE SET given = $5, author = $6, is_right = $7, culprit = $8, cause = $9, comment = $10, symptoms = $11";
                // What was made up is no service's precedent.
                let service = Some(run.service.unwrap_or(report.service)).filter(|_| !report.simulated);
                let row = sqlx::query(sql).bind(&run.id).bind(&run.incident).bind(service).bind(onset).bind(tx.now);
                row.bind(&actor).bind(i64::from(is_right)).bind(culprit).bind(cause).bind(comment).bind(symptoms).execute(tx.db()).await?;
                tx.audit(&actor, if is_right { "confirm" } else { "correct" }, &run.id).await?;
                tx.touch_threads(&run.id).await?;
                Ok(Ok(()))
            })
        })
        .await
    }

    /// `version` is the one that the editor started from, or 0.
    pub async fn edit(
        &self,
        run: &Listed,
        actor: &str,
        section: &str,
        text: &str,
        version: i64,
    ) -> anyhow::Result<Result<(), Refusal>> {
        let (run, actor, section, text) =
            (run.clone(), actor.to_owned(), section.to_owned(), excerpt(text.trim(), 2 * LONGEST_EDIT));
        self.write(move |tx| {
            Box::pin(async move {
                tx.lock(&format!("edits/{}", run.incident)).await?;
                let latest = sqlx::query_as::<_, (i64, String, String)>("SELECT version, author, body FROM edits WHERE incident = $1 AND section = $2");
                let (latest, author, theirs) = latest.bind(&run.incident).bind(&section).fetch_optional(tx.db()).await?.unwrap_or_default();
                if latest != version {
                    return Ok(Err(Refusal::Overtaken { author, theirs, version: latest }));
                }
                let sql = "INSERT INTO edits VALUES ($1, $2, $3, $4, $5) ON CONFLICT (incident, section) DO UPDATE SET version = $3, author = $4, body = $5";
                sqlx::query(sql).bind(&run.incident).bind(&section).bind(version + 1).bind(&actor).bind(text).execute(tx.db()).await?;
                tx.audit(&actor, &format!("edit: {section}"), &run.id).await?;
                Ok(Ok(()))
            })
        })
        .await
    }

    /// Each section that was ever edited, with its version and its text.
    pub async fn edits(&self, incident: &str) -> anyhow::Result<Vec<(String, i64, String)>> {
        let query =
            sqlx::query_as("SELECT section, version, body FROM edits WHERE incident = $1 ORDER BY section");
        Ok(query.bind(incident).fetch_all(&self.pool).await?)
    }

    /// The text is redacted already. A file of the same name is replaced.
    pub async fn attach(
        &self,
        incident: &str,
        name: String,
        text: String,
    ) -> anyhow::Result<Result<(), Refusal>> {
        let incident = incident.to_owned();
        self.write(move |tx| {
            Box::pin(async move {
                let sql = "INSERT INTO attachments SELECT $1, $2, $3 WHERE (SELECT count(*) FROM attachments WHERE incident = $1 AND name <> $2) < $4 \
                    ON CONFLICT (incident, name) DO UPDATE SET body = $3";
                let added = sqlx::query(sql).bind(incident).bind(name).bind(text).bind(MOST_ATTACHMENTS).execute(tx.db()).await?;
                Ok(if added.rows_affected() == 1 { Ok(()) } else { Err(Refusal::TooManyFiles(MOST_ATTACHMENTS)) })
            })
        })
        .await
    }

    pub(super) async fn amendments(&self, run: &str, report: &Report) -> anyhow::Result<Amendments> {
        let row =
            sqlx::query_as::<_, (String, Option<String>)>("SELECT incident, model FROM runs WHERE id = $1");
        let (incident, model) = row.bind(run).fetch_one(&self.pool).await?;
        let notes = sqlx::query_as::<_, (Micros, String, String)>(
            "SELECT time, author, body FROM notes WHERE incident = $1 ORDER BY time",
        );
        let sql =
            "SELECT culprit, is_right, comment, author FROM verdicts WHERE incident = $1 ORDER BY given DESC";
        let verdicts: Vec<Verdict> = sqlx::query_as(sql).bind(&incident).fetch_all(&self.pool).await?;
        // A verdict is on a cause, so it holds for every run of the incident that names the same one.
        let [own, _] = first_cause(report);
        let mut verdict = verdicts.iter().find(|verdict| verdict.culprit == own);
        // What a person confirmed stands, whatever another look puts first, and so does their later word on it.
        let was_confirmed = |last: &Verdict| {
            verdicts.iter().any(|other| other.culprit == last.culprit && other.is_right == 1)
        };
        let last = verdicts
            .first()
            .filter(|last| last.culprit != own && was_confirmed(last) && report.work == Work::Investigation);
        let confirmed = match last {
            Some(last) => self.judged_cause(&incident, last).await?,
            None => None,
        };
        if confirmed.is_some() {
            verdict = last;
        }
        let edits = self.edits(&incident).await?.into_iter().filter(|(.., text)| !text.is_empty());
        Ok(Amendments {
            notes: notes.bind(&incident).fetch_all(&self.pool).await?,
            edits: edits.map(|(section, _, text)| (section, text)).collect(),
            feedback: verdict.map(|verdict| Feedback {
                is_right: verdict.is_right == 1,
                comment: verdict.comment.clone(),
                by: verdict.author.clone(),
            }),
            confirmed,
            model: model.as_deref().map(serde_json::from_str).transpose()?,
        })
    }

    /// As the latest run that named it put it.
    async fn judged_cause(&self, incident: &str, verdict: &Verdict) -> anyhow::Result<Option<Hypothesis>> {
        let sql = "SELECT report FROM revisions JOIN runs ON runs.id = revisions.run \
            WHERE incident = $1 AND work = 'investigation' ORDER BY run DESC, revision DESC";
        let mut reports = sqlx::query_scalar::<_, String>(sql).bind(incident).fetch(&self.pool);
        while let Some(stored) = reports.try_next().await? {
            let mut named = serde_json::from_str::<Report>(&stored)?.hypotheses.into_iter();
            if let Some(found) = named.find(|cause| cause.identity() == verdict.culprit) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub async fn confirmed(&self, scope: &Scope) -> anyhow::Result<Confirmed> {
        let sql = "SELECT service, CAST(sum(is_right) AS BIGINT), count(*) FROM verdicts WHERE service IS NOT NULL GROUP BY service";
        let rows: Vec<(Option<String>, i64, i64)> = sqlx::query_as(sql).fetch_all(&self.pool).await?;
        let visible = rows.iter().filter(|(service, ..)| scope.covers(service.as_deref()));
        Ok(visible.fold(Confirmed { right: 0, judged: 0 }, |sum, (_, right, judged)| Confirmed {
            right: sum.right + right,
            judged: sum.judged + judged,
        }))
    }
}

/// What tells it from other causes, and its words.
fn first_cause(report: &Report) -> [String; 2] {
    let first = report.hypotheses.first();
    first.map_or([report.outcome.name().into(), String::new()], |it| [it.identity(), it.summary.clone()])
}
