//! Who did what. An entry commits with the deed.

use coroner_tools::time::Micros;
use serde::Serialize;

use super::{Page, Scope, Store, new_id, page::instant, transaction::Tx};

#[derive(Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct AuditEntry {
    pub id: String,
    #[serde(serialize_with = "instant")]
    #[schema(value_type = String, format = DateTime)]
    pub time: Micros,
    pub actor: String,
    pub action: String,
    pub run: String,
    pub service: Option<String>,
}

impl Store {
    pub async fn audit_log(&self, scope: &Scope, page: &Page) -> anyhow::Result<Vec<AuditEntry>> {
        self.page("audit", &[], scope, page).await
    }
}

impl Tx {
    pub async fn audit(&mut self, actor: &str, action: &str, run: &str) -> sqlx::Result<()> {
        let insert =
            sqlx::query("INSERT INTO audit SELECT $1, $2, $3, $4, id, service FROM runs WHERE id = $5");
        insert
            .bind(new_id())
            .bind(self.now)
            .bind(actor)
            .bind(action)
            .bind(run)
            .execute(self.db())
            .await
            .map(drop)
    }
}
