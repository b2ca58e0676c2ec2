//! The demo's logs: an application's, and the record of its deploys.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{CACHE_LIFE, DEPLOY, repo::Release};

const START: SignedDuration = SignedDuration::from_mins(-60);
const END: SignedDuration = SignedDuration::from_mins(45);

pub fn write(folder: &Path, [previous, current]: &[Release; 2]) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let deploy = |time: Timestamp, release: &Release| {
        format!(
            "{time} simulated=true service=checkout-service msg=\"deploy finished\" version={} commit={}\n",
            release.name, release.revision
        )
    };
    std::fs::write(
        folder.join("deploys.log"),
        deploy(DEPLOY - SignedDuration::from_hours(48), previous) + &deploy(DEPLOY, current),
    )?;

    let mut log = BufWriter::new(File::create(folder.join("checkout-service.log"))?);
    let (mut random, mut time) = (fastrand::Rng::with_seed(241), DEPLOY + START);
    while time < DEPLOY + END {
        time += SignedDuration::from_millis(random.i64(1..600));
        let (method, path, queries) = match random.u8(..10) {
            0..4 => (
                "GET",
                format!("/api/orders/{}", random.u32(1000..9999)),
                if time < DEPLOY + CACHE_LIFE { 2 } else { 23 },
            ),
            4..8 => ("GET", "/api/products".into(), 1),
            _ => ("POST", "/api/cart".into(), 1),
        };
        let took = 3.0 + (0..queries).map(|_| 7.0 + 16.0 * random.f64()).sum::<f64>();
        let line = json!({
            "time": time, "level": "info", "service": "checkout-service", "msg": "request", "method": method, "path": path,
            "status": 200, "duration_ms": (took * 10.0).round() / 10.0, "db_queries": queries, "simulated": true,
        });
        writeln!(log, "{line}")?;
        // An error that was always there, and must not be blamed.
        if random.u8(..) == 0 {
            let line = json!({"time": time, "level": "error", "service": "checkout-service", "msg": "coupon code has expired", "simulated": true});
            writeln!(log, "{line}")?;
        }
    }
    log.flush()
}
