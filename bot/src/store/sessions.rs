//! Who is signed in to the page. Only digests are kept, so a copy of the database signs nobody in.

use coroner_tools::time::Micros;

use super::Store;

impl Store {
    pub async fn open_session(&self, id: String, proof: String, life: Micros) -> anyhow::Result<()> {
        self.write(move |tx| {
            Box::pin(async move {
                sqlx::query("DELETE FROM sessions WHERE expires < $1").bind(tx.now).execute(tx.db()).await?;
                let insert = sqlx::query("INSERT INTO sessions VALUES ($1, $2, $3)").bind(id).bind(proof);
                Ok(insert.bind(tx.now + life).execute(tx.db()).await.map(drop)?)
            })
        })
        .await
    }

    /// Its proof, while it lasts.
    pub async fn session(&self, id: &str) -> anyhow::Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT proof FROM sessions WHERE id = $1 AND expires > $2").bind(id);
        Ok(query.bind(coroner_tools::time::now()).fetch_optional(&self.pool).await?)
    }

    pub async fn close_session(&self, id: String) -> anyhow::Result<()> {
        let delete = sqlx::query("DELETE FROM sessions WHERE id = $1").bind(id);
        self.write(|tx| Box::pin(async move { Ok(delete.execute(tx.db()).await.map(drop)?) })).await
    }
}
