//! Reads an investigated service's own PostgreSQL, and can do nothing else to it.

use std::time::Duration;

use anyhow::ensure;
use coroner_investigator::equipment::Database;
use coroner_tools::secret::Secret;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tokio::runtime::Handle;

const MOST_ROWS: usize = 50;
/// A read-only transaction stops none of these.
const NOT_READING: [&str; 7] = ["_backend", "dblink", "advisory", "set_config", "pg_notify", "_to_xml", "u&"];

pub struct ReadOnly(pub Secret, pub Handle);

impl Database for ReadOnly {
    fn select(&self, sql: &str) -> Result<Vec<String>, String> {
        let select = async {
            ensure!(
                !NOT_READING
                    .iter()
                    .any(|word| sql.to_lowercase().replace("client_backend", "").contains(word)),
                "that would do more than read"
            );
            let mut connection = PgConnection::connect(&self.0.read()?).await?;
            connection.execute("BEGIN READ ONLY; SET LOCAL statement_timeout = '5s'").await?;
            let is_superuser: bool =
                sqlx::query_scalar("SELECT rolsuper FROM pg_roles WHERE rolname = current_user")
                    .fetch_one(&mut connection)
                    .await?;
            ensure!(
                !is_superuser,
                "the service's `database` names a superuser; give it a role that can only read"
            );
            // A prepared statement is a single one, so none can end the transaction. It is never committed.
            let rows = format!(
                "SELECT left(row_to_json(found)::text, 500) FROM (\n{}\n) AS found LIMIT {MOST_ROWS}",
                sql.trim().trim_end_matches(';')
            );
            let rows = sqlx::query_scalar::<_, String>(AssertSqlSafe(rows)).fetch(&mut connection);
            Ok(futures_util::TryStreamExt::try_collect(futures_util::StreamExt::take(rows, MOST_ROWS))
                .await?)
        };
        let in_time = self.1.block_on(async { tokio::time::timeout(Duration::from_secs(10), select).await });
        in_time.map_err(|_| "the database does not answer".to_owned())?.map_err(|error| error.to_string())
    }
}
