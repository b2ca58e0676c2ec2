//! Opens, backs up and migrates the SQLite database.

use std::{fs::File, os::unix::fs::OpenOptionsExt, path::Path};

use anyhow::{Context, ensure};
use sqlx::{
    AnyPool, ConnectOptions, Executor, any::AnyPoolOptions, migrate::Migrator, sqlite::SqliteConnectOptions,
};

/// One writes, and the rest read beside it.
const CONNECTIONS: u32 = 4;
const PRAGMAS: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

pub(super) async fn open(folder: &Path, migrations: &Migrator) -> anyhow::Result<AnyPool> {
    let path = folder.join("coroner.db");
    let opened = async {
        super::create_private(folder)?;
        // Two processes must not both find the database out of date.
        let turn = private_file(&folder.join("migration.lock"))?;
        let _turn = tokio::task::spawn_blocking(move || turn.lock().map(|()| turn)).await??;
        private_file(&path)?;
        let options = AnyPoolOptions::new().max_connections(CONNECTIONS).test_before_acquire(false);
        let options = options
            .after_connect(|connection, _| Box::pin(async { connection.execute(PRAGMAS).await.map(drop) }));
        // A pool retries a failed `after_connect` until it times out, which would hide a damaged file's error.
        let url = SqliteConnectOptions::new().filename(&path).to_url_lossy();
        let version = stored_version(url.as_str()).await?;
        let pool = options.connect(url.as_str()).await?;
        migrate(&pool, version, migrations, folder).await?;
        anyhow::Ok(pool)
    };
    opened.await.with_context(|| {
        format!("{} cannot be opened (CORONER_DATA_DIR chooses another folder)", path.display())
    })
}

/// Nothing for a new database.
async fn stored_version(url: &str) -> sqlx::Result<Option<i64>> {
    let mut connection = <sqlx::AnyConnection as sqlx::Connection>::connect(url).await?;
    let tables = sqlx::query("SELECT 1 FROM sqlite_master WHERE name = '_sqlx_migrations'");
    if tables.fetch_optional(&mut connection).await?.is_none() {
        return Ok(None);
    }
    sqlx::query_scalar("SELECT version FROM _sqlx_migrations ORDER BY version DESC")
        .fetch_optional(&mut connection)
        .await
}

async fn migrate(
    pool: &AnyPool,
    stored: Option<i64>,
    migrations: &Migrator,
    folder: &Path,
) -> anyhow::Result<()> {
    let latest = migrations.iter().map(|migration| migration.version).max();
    ensure!(stored <= latest, "a newer Coroner wrote it; upgrade this one");
    if let Some(version) = stored.filter(|_| stored < latest) {
        let backup = folder.join(format!("coroner.v{version}.backup.db"));
        private_file(&backup)?.set_len(0)?;
        sqlx::query("VACUUM INTO $1")
            .bind(backup.display().to_string())
            .execute(pool)
            .await
            .context("its backup failed")?;
    }
    if stored < latest {
        migrations.run(pool).await?;
    }
    Ok(())
}

fn private_file(path: &Path) -> std::io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::MIGRATIONS;

    #[tokio::test]
    async fn a_database_is_backed_up_before_a_migration_and_refused_by_an_older_release() {
        sqlx::any::install_default_drivers();
        let (data, next) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let pool = open(data.path(), &MIGRATIONS).await.unwrap();
        pool.execute("INSERT INTO incidents (id, created, description) VALUES ('i', 0, 'kept')")
            .await
            .unwrap();
        pool.close().await;

        for migration in MIGRATIONS.iter() {
            std::fs::write(
                next.path().join(format!("{}_released.sql", migration.version)),
                migration.sql.as_str(),
            )
            .unwrap();
        }
        std::fs::write(next.path().join("9999_next.sql"), "UPDATE incidents SET description = 'changed'")
            .unwrap();
        open(data.path(), &Migrator::new(next.path()).await.unwrap()).await.unwrap().close().await;

        let backup = data.path().join(format!("coroner.v{}.backup.db", MIGRATIONS.iter().count()));
        let backup = AnyPool::connect(&format!("sqlite://{}", backup.display())).await.unwrap();
        let kept: String =
            sqlx::query_scalar("SELECT description FROM incidents").fetch_one(&backup).await.unwrap();
        assert_eq!(kept, "kept");
        assert!(
            format!("{:#}", open(data.path(), &MIGRATIONS).await.unwrap_err()).contains("a newer Coroner")
        );
    }
}
