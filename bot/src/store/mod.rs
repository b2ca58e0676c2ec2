//! Where runs, alerts and the queue are kept. The SQL is shared; only opening and locking differ by database.

mod actions;
mod alerts;
mod audit;
mod budget;
mod journal;
mod lease;
mod memory;
mod outbox;
mod page;
mod postgres;
mod queue;
mod remarks;
mod runs;
mod sessions;
mod sqlite;
mod threads;
mod transaction;
mod upkeep;

use std::path::Path;

use sqlx::{AnyPool, migrate::Migrator};

pub use actions::{Action, Refusal, Submission};
pub use alerts::{Arrival, KeptAlert, Receipt};
pub use audit::AuditEntry;
pub use journal::{RunJournal, Unwritten, Written};
pub use lease::Lease;
pub use memory::{Keeper, Opening, opening};
pub use outbox::Delivery;
pub use page::{Page, Scope};
pub use queue::Claim;
pub use remarks::LONGEST_EDIT;
pub use runs::{Filter, Listed};
pub use threads::{Queued, Thread, Venue};

use crate::settings::Settings;

static MIGRATIONS: Migrator = sqlx::migrate!();

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    /// SQLite's one writer. PostgreSQL takes writes from any connection.
    writer: Option<transaction::Writer>,
}

impl Store {
    /// Creates what is missing, and brings an older database up to date.
    pub fn open(settings: &Settings) -> impl Future<Output = anyhow::Result<Self>> + use<> {
        let (url, folder, lease) =
            (settings.database.url.clone(), settings.data_dir(), settings.queue.lease.0);
        async move {
            sqlx::any::install_default_drivers();
            let Some(url) = url else {
                let pool = sqlite::open(&folder?, &MIGRATIONS).await?;
                return Ok(Self { writer: Some(transaction::Writer::start(pool.clone())), pool });
            };
            Ok(Self { pool: postgres::open(&url.read()?, lease).await?, writer: None })
        }
    }
}

/// Ids sort by age.
pub fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

/// Reports quote logs, so only their owner may read them.
pub fn create_private(folder: &Path) -> std::io::Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(&mut std::fs::DirBuilder::new(), 0o700)
        .recursive(true)
        .create(folder)
}
