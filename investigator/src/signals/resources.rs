//! What metrics say: CPU, memory, disk or descriptors running short.

use coroner_tools::measure::{Resource, What};

use super::{Case, Scales, Weight};
use crate::{catalogue, report::Cause};

pub(super) fn weigh(case: &Case, scales: &mut Scales) {
    // Among many services some gauge always moves, so there it counts for less.
    let crowd = if case.measured.services.len() > 8 { 0.6 } else { 1.0 };
    for symptom in &case.measured.symptoms {
        let What::Gauge(resource) = symptom.what else { continue };
        let (value, does, pattern) = match resource {
            Resource::Cpu => (5.0, "is short of CPU", None),
            Resource::Memory => (3.5, "is short of memory", Some("out_of_memory")),
            Resource::Disk => (4.5, "is short of disk", Some("disk_full")),
            Resource::Descriptors => (4.0, "is short of file descriptors", Some("descriptors")),
            Resource::Connections => (1.5, "is short of connections", Some("pool_exhausted")),
            _ => continue,
        };
        let name = symptom.subject.to_lowercase();
        let is_percent = ["%", "pct", "percent"].iter().any(|mark| name.contains(mark));
        let degree = match () {
            () if name.contains("steal") || name.contains("throttl") => 1.4,
            () if is_percent && symptom.during.mean.is_some_and(|level| level >= 80.0) => 1.1,
            () => 0.8 * crowd * crowd,
        };
        // A node's gauges are shared by every pod on it.
        let shared = if name.starts_with("node") { crowd * crowd } else { 1.0 };
        let weight = Weight::showing(value * degree * shared, case.fact(symptom), Cause::Resource, does);
        scales.add(
            case.candidate(&symptom.service, Cause::Resource),
            Weight { pattern: pattern.and_then(catalogue::get), ..weight },
        );
    }
}
