//! Adds this machine's paths and settings to a request that only names a service.

use std::path::{Path, PathBuf};

use coroner_investigator::{
    request::{Request, Work},
    workspace::labels_of,
};
use coroner_tools::remote::labels::{self, Within};

use crate::{demo, settings::Settings};

pub fn locate(asked: &Request, settings: &Settings) -> Result<Request, String> {
    let (formats, uses_model) = (settings.formats.clone(), settings.model.is_some());
    let request =
        Request { formats, review: settings.review, uses_model, asks_a_person: true, ..asked.portable() };
    if asked.simulated {
        return settings
            .data_dir()
            .and_then(|folder| demo::locate(request, &folder))
            .map_err(|error| format!("{error:#}"));
    } else if asked.service.is_none() && asked.work == Work::Question {
        return Ok(request);
    }
    let found = asked.service.as_deref().and_then(|name| settings.service(name));
    let found = found.filter(|(_, service)| !service.logs.is_empty() || asked.work != Work::Investigation);
    let (_, service) = found.ok_or_else(|| what_to_configure(asked.service.as_deref()))?;
    let fill = |path: &String| {
        labels::fill(path, &labels_of(asked), Within::Word)
            .map_err(|problem| format!("{path} cannot be read: {problem}"))
    };
    let logs: Vec<String> = service.paths().map(fill).collect::<Result<_, _>>()?;
    let roots = logs.iter().filter_map(|place| folder_of(place)).chain(service.roots.clone()).collect();
    Ok(Request { logs, roots, checks: service.checks.clone(), configured: true, ..request })
}

pub fn what_to_configure(service: Option<&str>) -> String {
    match service {
        Some(name) => format!("service {name:?} has no logs; list them as `logs` under [services.{name}] in coroner.toml, or match the alert with another service's `labels`"),
        None => "the alert names no service; give it a `service` label, or match it with a service's `labels` in coroner.toml".into(),
    }
}

/// The folder that a place is, or else the one that holds the file or all that the glob can match.
fn folder_of(place: &str) -> Option<PathBuf> {
    let path = Path::new(place);
    let is_fixed = |folder: &&Path| folder.exists() || !folder.to_string_lossy().contains(['*', '?', '[']);
    path.ancestors().skip(usize::from(!path.is_dir())).find(is_fixed).map(PathBuf::from)
}
