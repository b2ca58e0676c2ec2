//! A simulated incident: made-up logs and a real git repository, for the ordinary pipeline to investigate.

mod logs;
mod repo;

use std::path::Path;

use anyhow::Context;
use coroner_investigator::request::Request;
use jiff::{SignedDuration, Timestamp, tz::TimeZone};

use crate::render::{DIM, one_line, remark};

/// When the release that holds the regression goes live.
const DEPLOY: Timestamp = Timestamp::constant(1_780_927_320, 0);
/// The regression hides behind a warm cache until this long after the deploy.
const CACHE_LIFE: SignedDuration = SignedDuration::from_mins(30);

/// Writes the incident under the data folder, where it stays for a look afterwards.
pub fn prepare(data_dir: &Path) -> anyhow::Result<Request> {
    let folder = data_dir.join("demo").join(uuid::Uuid::now_v7().simple().to_string());
    let written = crate::store::create_private(&folder).map_err(anyhow::Error::from).and_then(|()| {
        let releases = repo::write(&folder.join("repo"))?;
        Ok(logs::write(&folder.join("logs"), &releases)?)
    });
    written.with_context(|| {
        format!("the demo cannot be written to {}; set CORONER_DATA_DIR to another folder", folder.display())
    })?;
    remark(&format!(
        "{DIM}Simulated logs and their git repository are in {}{DIM:#}",
        one_line(&folder.display().to_string())
    ));
    let sentence =
        format!("P95 latency in checkout-service jumped from 45ms to 385ms at {}.", DEPLOY + CACHE_LIFE);
    Ok(Request {
        logs: vec!["logs".into()],
        repo: Some("repo".into()),
        folder: Some(folder),
        simulated: true,
        ..Request::from_sentence(&sentence, DEPLOY.as_microsecond(), &TimeZone::UTC)
    })
}
