//! Leaves a model alone for a while once it keeps failing, so that no run waits for its time-outs.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

const FAILURES: u32 = 3;
const REST: Duration = Duration::from_secs(60);

/// For each model, its failures in a row and the time of the last.
static CIRCUITS: Mutex<BTreeMap<String, (u32, Instant)>> = Mutex::new(BTreeMap::new());

pub fn is_open(model: &str) -> bool {
    let circuits = CIRCUITS.lock().expect("no holder panics");
    circuits.get(model).is_some_and(|(failures, last)| *failures >= FAILURES && last.elapsed() < REST)
}

pub fn note(model: &str, has_failed: bool) {
    let mut circuits = CIRCUITS.lock().expect("no holder panics");
    let before = circuits.remove(model).map_or(0, |(failures, _)| failures);
    if has_failed {
        circuits.insert(model.into(), (before + 1, Instant::now()));
    }
}
