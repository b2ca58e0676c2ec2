//! A simulated incident: made-up logs and a real git repository, for the ordinary pipeline to investigate.

mod logs;
mod repo;

use std::path::Path;

use anyhow::Context;
use coroner_investigator::{fix::Check, request::Request};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};

use crate::render::{DIM, one_line, remark};

/// When the release that holds the regression goes live.
const DEPLOY: Timestamp = Timestamp::constant(1_780_927_320, 0);
/// The regression hides behind a warm cache until this long after the deploy.
const CACHE_LIFE: SignedDuration = SignedDuration::from_mins(30);

/// What the simulated alert says.
pub fn request() -> Request {
    let sentence =
        format!("P95 latency in checkout-service jumped from 45ms to 385ms at {}.", DEPLOY + CACHE_LIFE);
    Request { simulated: true, ..Request::from_sentence(&sentence, DEPLOY.as_microsecond(), &TimeZone::UTC) }
}

/// Writes the incident under the data folder, where it stays for a look afterwards.
pub fn prepare(data_dir: &Path) -> anyhow::Result<Request> {
    let folder = write_new(data_dir)?;
    remark(&format!(
        "{DIM}Simulated logs and their git repository are in {}{DIM:#}",
        one_line(&folder.display().to_string())
    ));
    Ok(Request { folder: Some(folder), ..placed(request(), Path::new("")) })
}

/// Queued runs share one copy on each machine, since it is the same every time.
pub fn locate(request: Request, data_dir: &Path) -> anyhow::Result<Request> {
    let folder = data_dir.join("demo/queued");
    if !folder.exists() {
        // If another run was quicker, its copy does as well.
        let _ = std::fs::rename(write_new(data_dir)?, &folder);
    }
    Ok(placed(request, &folder))
}

fn placed(request: Request, folder: &Path) -> Request {
    let check = Check { command: ["python3", "-m", "unittest"].map(String::from).into(), ..Check::default() };
    Request {
        logs: vec![folder.join("logs").display().to_string()],
        repo: Some(folder.join("repo")),
        checks: vec![check],
        ..request
    }
}

fn write_new(data_dir: &Path) -> anyhow::Result<std::path::PathBuf> {
    let folder = data_dir.join("demo").join(uuid::Uuid::now_v7().simple().to_string());
    let written = crate::store::create_private(&folder).map_err(anyhow::Error::from).and_then(|()| {
        let releases = repo::write(&folder.join("repo"))?;
        Ok(logs::write(&folder.join("logs"), &releases)?)
    });
    written.with_context(|| {
        format!("the demo cannot be written to {}; set CORONER_DATA_DIR to another folder", folder.display())
    })?;
    Ok(folder)
}
