//! Gives a run what the settings allow it: sources, a model, the store's memory, and a service's database.

use std::{sync::Arc, time::Duration};

use anyhow::ensure;
use coroner_investigator::{
    equipment::{Database, Equipment},
    model::Purse,
    request::Request,
};
use coroner_tools::secret::Secret;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tokio::runtime::Handle;

use crate::{
    settings::{Place, Service, Settings},
    store::{Keeper, Opening},
};

const MOST_ROWS: usize = 50;
/// A read-only transaction stops none of these.
const NOT_READING: [&str; 7] = ["_backend", "dblink", "advisory", "set_config", "pg_notify", "_to_xml", "u&"];

pub fn equip(run: &str, request: &Request, settings: &Settings, store: Opening) -> Equipment {
    let (keeper, none) = (Arc::new(Keeper::new(store, run)), Service::default());
    let named =
        request.service.as_deref().and_then(|name| settings.service(name)).filter(|_| !request.simulated);
    let service = named.map_or(&none, |(_, service)| service);
    let remote_logs = service
        .logs
        .iter()
        .filter_map(|place| if let Place::Remote(remote) = place { Some(&**remote) } else { None });
    let mut research = settings.research.clone();
    research.runbooks.extend(service.runbooks.iter().cloned());
    let database =
        service.database.clone().map(|url| Arc::new(ReadOnly(url, Handle::current())) as Arc<dyn Database>);
    Equipment {
        run: run.into(),
        remotes: remote_logs
            .chain(&service.metrics)
            .chain(&service.changes)
            .filter(|_| request.configured)
            .cloned()
            .collect(),
        repos: if request.repo.is_none() { service.repositories() } else { Vec::new() },
        forge: service.forge.clone(),
        data_dir: settings.data_dir().unwrap_or_else(|_| std::env::temp_dir()),
        research,
        model: settings.model.clone().map(|model| (model, keeper.clone() as Arc<dyn Purse>)),
        memory: Some(keeper),
        database: database.filter(|_| !request.hides_logs),
        public_url: settings.server.public_url.clone(),
    }
}

struct ReadOnly(Secret, Handle);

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
