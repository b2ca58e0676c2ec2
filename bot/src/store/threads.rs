//! Chat threads and their outboxes. One courier at a time holds a thread, so its messages go in order.

use coroner_tools::time::{DAY, Micros};

use super::{Listed, Store, new_id, transaction::Tx};

/// Where a thread is to be opened.
#[derive(Clone, Default)]
pub struct Venue {
    pub platform: &'static str,
    pub channel: String,
    pub preface: String,
    pub reply_to: Option<String>,
}

#[derive(Clone, sqlx::FromRow)]
pub struct Thread {
    pub id: String,
    pub incident: String,
    pub channel: String,
    pub created: Micros,
    pub preface: String,
    pub reply_to: Option<String>,
    pub root: Option<String>,
    pub place: Option<String>,
    pub shown: Option<String>,
    pub edited: Option<Micros>,
    pub failures: i64,
    version: i64,
    token: Option<String>,
}

#[derive(sqlx::FromRow)]
pub struct Queued {
    pub name: String,
    /// None once it is sent.
    pub body: Option<String>,
    pub tried: Option<Micros>,
}

impl Tx {
    pub async fn open_thread(&mut self, incident: &str, venue: &Venue) -> sqlx::Result<()> {
        let sql = "INSERT INTO threads (id, incident, platform, channel, created, due, preface, reply_to) \
            VALUES ($1, $2, $3, $4, $5, $5, $6, $7) ON CONFLICT DO NOTHING";
        let row = sqlx::query(sql)
            .bind(new_id())
            .bind(incident)
            .bind(venue.platform)
            .bind(&venue.channel)
            .bind(self.now);
        row.bind(&venue.preface).bind(&venue.reply_to).execute(self.db()).await.map(drop)
    }

    /// Has the threads of the run's incident brought up to date.
    pub async fn touch_threads(&mut self, run: &str) -> sqlx::Result<()> {
        // A verdict does not wait for progress that was put off, but a pause after a failure stands.
        let sql = "UPDATE threads SET version = version + 1, due = CASE WHEN due IS NULL OR (failures = 0 AND due > $2) THEN $2 ELSE due END \
            WHERE incident = (SELECT incident FROM runs WHERE id = $1)";
        sqlx::query(sql).bind(run).bind(self.now).execute(self.db()).await.map(drop)
    }
}

impl Store {
    /// The newest thread whose replies go there.
    pub async fn thread_at(&self, platform: &str, place: &str) -> anyhow::Result<Option<Thread>> {
        let query =
            sqlx::query_as("SELECT * FROM threads WHERE platform = $1 AND place = $2 ORDER BY id DESC");
        Ok(query.bind(platform).bind(place).fetch_optional(&self.pool).await?)
    }

    pub async fn thread_of(
        &self,
        incident: &str,
        platform: &str,
        channel: &str,
    ) -> anyhow::Result<Option<Thread>> {
        let query =
            sqlx::query_as("SELECT * FROM threads WHERE incident = $1 AND platform = $2 AND channel = $3");
        Ok(query.bind(incident).bind(platform).bind(channel).fetch_optional(&self.pool).await?)
    }

    pub async fn was_asked_in(&self, run: &Listed, thread: &Thread) -> anyhow::Result<bool> {
        Ok(self.request(&run.id).await?.asked_in.as_ref() == Some(&thread.id))
    }

    pub async fn open_thread(&self, incident: &str, venue: Venue) -> anyhow::Result<()> {
        let incident = incident.to_owned();
        self.write(move |tx| Box::pin(async move { Ok(tx.open_thread(&incident, &venue).await?) })).await
    }

    pub async fn claim_thread(
        &self,
        platform: &'static str,
        lease: Micros,
    ) -> anyhow::Result<Option<Thread>> {
        // Looking costs no write, and nearly always finds nothing.
        let any = sqlx::query("SELECT 1 FROM threads WHERE platform = $1 AND due <= $2 AND held_until <= $2")
            .bind(platform);
        if self.writer.is_some()
            && any.bind(coroner_tools::time::now()).fetch_optional(&self.pool).await?.is_none()
        {
            return Ok(None);
        }
        self.write(move |tx| {
            Box::pin(async move {
                let sql = "UPDATE threads SET token = $3, held_until = $4 WHERE held_until <= $2 AND id = \
                    (SELECT id FROM threads WHERE platform = $1 AND due <= $2 AND held_until <= $2 ORDER BY due LIMIT 1) RETURNING *";
                Ok(sqlx::query_as(sql).bind(platform).bind(tx.now).bind(new_id()).bind(tx.now + lease).fetch_optional(tx.db()).await?)
            })
        })
        .await
    }

    /// Stores what is known of the first message and of one post, and renews the lease. Fails if the thread was taken away.
    pub async fn save_thread(
        &self,
        thread: &Thread,
        post: Option<Queued>,
        lease: Micros,
    ) -> anyhow::Result<()> {
        let Thread { id, root, place, shown, edited, token, .. } = thread.clone();
        let is_held = self.write(move |tx| {
            Box::pin(async move {
                let sql = "UPDATE threads SET root = $3, place = $4, shown = $5, edited = $6, held_until = $7, \
                    reply_to = CASE WHEN $3 IS NULL THEN reply_to END WHERE id = $1 AND token = $2";
                let row = sqlx::query(sql).bind(&id).bind(token).bind(root).bind(place).bind(shown).bind(edited).bind(tx.now + lease);
                let is_held = row.execute(tx.db()).await?.rows_affected() == 1;
                if let Some(Queued { name, body, tried }) = post.filter(|_| is_held) {
                    let update = sqlx::query("UPDATE posts SET body = $3, tried = $4 WHERE thread = $1 AND name = $2");
                    update.bind(id).bind(name).bind(body).bind(tried).execute(tx.db()).await?;
                }
                Ok(is_held)
            })
        });
        is_held.await?.then_some(()).ok_or(anyhow::anyhow!("another replica has taken the thread"))
    }

    /// It is due again after the pause or, unless it failed, at once if anything happened while it was held.
    pub async fn release_thread(&self, thread: Thread, pause: Option<Micros>) -> anyhow::Result<()> {
        self.write(move |tx| {
            let sql = "UPDATE threads SET held_until = 0, token = NULL, failures = $5, \
                due = CASE WHEN version <> $3 AND ($5 = 0 OR $4 IS NULL) THEN due ELSE $4 END WHERE id = $1 AND token = $2";
            let row = sqlx::query(sql)
                .bind(thread.id)
                .bind(thread.token)
                .bind(thread.version)
                .bind(pause.map(|pause| tx.now + pause));
            Box::pin(async move { Ok(row.bind(thread.failures).execute(tx.db()).await.map(drop)?) })
        })
        .await
    }

    /// Each is a name and a body. One whose name the thread has had before is dropped.
    pub async fn queue_posts(&self, thread: &str, posts: Vec<(String, String)>) -> anyhow::Result<()> {
        let thread = thread.to_owned();
        self.write(move |tx| {
            Box::pin(async move {
                // This also holds the row, so that places are given out in order.
                let sql = "UPDATE threads SET version = version + 1, due = coalesce(due, $2) WHERE id = $1";
                sqlx::query(sql).bind(&thread).bind(tx.now).execute(tx.db()).await?;
                for (name, body) in posts {
                    let sql = "INSERT INTO posts SELECT $1, $2, count(*), $3, NULL FROM posts WHERE thread = $1 ON CONFLICT DO NOTHING";
                    sqlx::query(sql).bind(&thread).bind(name).bind(body).execute(tx.db()).await?;
                }
                Ok(())
            })
        })
        .await
    }

    /// In order, those that were sent too.
    pub async fn posts(&self, thread: &str) -> anyhow::Result<Vec<Queued>> {
        Ok(sqlx::query_as("SELECT * FROM posts WHERE thread = $1 ORDER BY place")
            .bind(thread)
            .fetch_all(&self.pool)
            .await?)
    }

    pub async fn was_heard(&self, event: &str) -> anyhow::Result<bool> {
        Ok(sqlx::query("SELECT 1 FROM heard WHERE id = $1")
            .bind(event)
            .fetch_optional(&self.pool)
            .await?
            .is_some())
    }

    pub async fn mark_heard(&self, event: String) -> anyhow::Result<()> {
        self.write(move |tx| {
            Box::pin(async move {
                sqlx::query("DELETE FROM heard WHERE time < $1").bind(tx.now - DAY).execute(tx.db()).await?;
                let insert = sqlx::query("INSERT INTO heard VALUES ($1, $2) ON CONFLICT DO NOTHING");
                Ok(insert.bind(event).bind(tx.now).execute(tx.db()).await.map(drop)?)
            })
        })
        .await
    }
}
