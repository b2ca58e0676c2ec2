//! Where runs are kept. The SQL is shared; only opening and migrating are SQLite's own.

mod lease;
mod queries;
mod sqlite;
mod writer;

use std::path::Path;

pub use lease::Lease;
pub use queries::Listed;
pub use writer::{RunJournal, Writer};

#[derive(Clone)]
pub struct Store {
    pool: sqlx::AnyPool,
}

impl Store {
    /// Creates the folder and the database where they are missing, and brings an older database up to date.
    pub async fn open(folder: &Path) -> anyhow::Result<Self> {
        Ok(Self { pool: sqlite::open(folder, &sqlite::MIGRATIONS).await? })
    }
}

/// Reports quote logs, so only their owner may read them.
pub fn create_private(folder: &Path) -> std::io::Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(&mut std::fs::DirBuilder::new(), 0o700)
        .recursive(true)
        .create(folder)
}
