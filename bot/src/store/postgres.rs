//! Connects to PostgreSQL, and migrates it.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use sqlx::{AnyConnection, AnyPool, Connection, any::AnyPoolOptions, migrate::MigrateError};

const CONNECTIONS: u32 = 10;
/// Short enough to answer a sender before it gives up.
const PATIENCE: Duration = Duration::from_secs(4);

pub(super) async fn open(url: &str, lease: Duration) -> anyhow::Result<AnyPool> {
    ensure!(
        url.starts_with("postgres"),
        "database.url must start with postgres://; without one, SQLite is used"
    );
    // A pool would retry until it timed out, and hide why.
    let connected =
        async { anyhow::Ok(tokio::time::timeout(3 * PATIENCE, AnyConnection::connect(url)).await??) };
    let mut first = connected.await.context("PostgreSQL cannot be reached; check database.url")?;
    match super::MIGRATIONS.run_direct(None, &mut first, false).await {
        Err(MigrateError::VersionMissing(_)) => bail!("a newer Coroner wrote the database; upgrade this one"),
        migrated => migrated.context("the database cannot be brought up to date")?,
    }
    first.close().await?;
    let options = AnyPoolOptions::new().max_connections(CONNECTIONS).acquire_timeout(PATIENCE);
    let options = options.after_connect(move |connection, _| {
        // A process that freezes inside a transaction must lose its locks along with its leases.
        let limit = sqlx::query("SELECT set_config('idle_in_transaction_session_timeout', $1, false)");
        Box::pin(async move { limit.bind(lease.as_millis().to_string()).execute(connection).await.map(drop) })
    });
    Ok(options.connect_lazy(url)?)
}
