//! Finds a proxy, and what it stands in front of, by what they do, since they may go by any name.

use std::collections::{BTreeMap, BTreeSet};

use super::series::Series;
use crate::{parse::Kind, services, summary::Cell, time::Window};

/// The share of each side's requests that must be on routes which the other serves too.
const SHARED: f64 = 0.8;

/// Where next to nothing is logged under the service's name, the one behind its proxy is it, under another name.
pub(super) fn stand_in(service: &str, requests: &[Series], messages: &[Series]) -> Option<String> {
    let logged = |name: &str| {
        requests
            .iter()
            .chain(messages)
            .filter(|series| *series.key.service == *name)
            .map(Series::count)
            .sum::<u64>()
    };
    let (own, names) =
        (logged(service), BTreeSet::from_iter(requests.iter().map(|series| &*series.key.service)));
    if names.contains(service) || !names.iter().any(|name| services::is_proxy(name)) {
        return None;
    }
    let mut behind = names.into_iter().filter(|name| {
        !services::is_proxy(name)
            && 100 * own < logged(name)
            && of(name, requests).iter().any(|front| services::is_proxy(front))
    });
    behind.next().filter(|_| behind.next().is_none()).map(String::from)
}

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
