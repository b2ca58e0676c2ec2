//! Finds a proxy by what it does, since it may go by any name.

use std::collections::BTreeMap;

use super::series::Series;
use crate::{parse::Kind, summary::Cell, time::Window};

/// The share of each side's requests that must be on routes which the other serves too.
const SHARED: f64 = 0.8;

/// The services that answer the same routes as this one, and no sooner. What it passes requests on to answers sooner.
pub(super) fn of(service: &str, requests: &[Series]) -> Vec<String> {
    let mut routes = BTreeMap::<&str, BTreeMap<&str, Cell>>::new();
    for series in requests.iter().filter(|series| series.key.kind == Kind::Request) {
        let own = routes.entry(&series.key.service).or_default();
        own.entry(&series.key.text).or_default().merge(&series.total(Window::ALL));
    }
    let Some(own) = routes.remove(service).filter(|own| own.len() >= 2) else { return Vec::new() };
    let is_front = |other: &BTreeMap<&str, Cell>| {
        let shared = |one: &BTreeMap<&str, Cell>, other: &BTreeMap<&str, Cell>| {
            let (mut both, all) =
                (Cell::default(), one.values().map(|cell| f64::from(cell.count)).sum::<f64>());
            one.iter().filter(|(route, _)| other.contains_key(*route)).for_each(|(_, cell)| both.merge(cell));
            (f64::from(both.count) >= SHARED * all).then_some(both)
        };
        shared(&own, other).zip(shared(other, &own)).is_some_and(|(ours, theirs)| {
            let times = ours.spread.percentiles().zip(theirs.spread.percentiles());
            // Rounding can hide a proxy's own millisecond.
            f64::from(theirs.count) >= SHARED * f64::from(ours.count)
                && times.is_some_and(|(ours, theirs)| {
                    theirs.p50 + 0.5 >= ours.p50 && theirs.p95 + 0.5 >= 0.98 * ours.p95
                })
        })
    };
    routes.iter().filter(|(_, other)| is_front(other)).map(|(name, _)| (*name).into()).collect()
}
