//! Gives a run what the settings allow it: sources, a model, the store's memory, and a service's database.

use std::sync::Arc;

use coroner_investigator::{
    equipment::{Database, Equipment},
    model::Purse,
    request::Request,
};
use tokio::runtime::Handle;

use crate::{
    service_database::ReadOnly,
    settings::{Place, Service, Settings},
    store::{Keeper, Opening},
};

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
