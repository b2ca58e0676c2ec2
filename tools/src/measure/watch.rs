//! The quantities that are watched for a change, for each route, message and statement.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{
    series::{Activity, Series},
    shift::{Point, Test, Track},
    symptom::{Symptom, What},
};
use crate::{
    parse::{Kind, Level},
    summary::{Cell, Moments, OTHER},
    time::{Micros, Window},
};

const FAILURES: Test = Test::Share { factor: 2.5, amount: 0.005 };
const TAIL: Test = Test::Share { factor: 4.0, amount: 0.03 };
const REJECTIONS: Test = Test::Share { factor: 2.5, amount: 0.2 };
/// Ordinary messages are watched only where they are this common.
const LEAST_CHATTER: u64 = 8;

/// One quantity, and the symptom that a rise in it would be.
pub struct Watch<'a> {
    pub symptom: Symptom,
    pub track: Track,
    /// Where its figures and samples come from.
    pub series: Vec<&'a Series<'a>>,
}

impl<'a> Watch<'a> {
    pub fn on(
        series: &'a Series<'a>,
        what: What,
        test: Test,
        points: impl IntoIterator<Item = Point>,
    ) -> Self {
        let key = series.key;
        let symptom = Symptom {
            other: key.detail.clone(),
            level: key.level,
            ..Symptom::new(what, key.kind, &key.service, &key.text)
        };
        Self { symptom, track: Track::new(test, points), series: vec![series] }
    }
}

/// The latencies of each cell, with "slow" set by the first quarter of the series.
fn moments(series: &Series) -> Vec<(Micros, Moments)> {
    let (mut early, enough) = (Cell::default(), (series.count() / 4).clamp(20, 5000));
    for cell in series.cells.iter() {
        if u64::from(early.count) >= enough {
            break;
        }
        early.merge(cell);
    }
    let Some(usual) = early.spread.percentiles() else { return Vec::new() };
    let slow_ms = (2.0 * usual.p95).max(3.0 * usual.p50).max(usual.p50 + 25.0);
    series.cells.iter().map(|cell| (cell.start, cell.spread.moments((slow_ms * 1000.0) as u64))).collect()
}

fn latency_points(moments: &[(Micros, Moments)]) -> impl Iterator<Item = Point> {
    moments.iter().map(|(time, seen)| Point {
        time: *time,
        weight: seen.count,
        sum: seen.log_sum,
        squares: seen.log_squares,
    })
}

pub fn requests<'a>(all: &'a [Series<'a>], activity: &Activity) -> Vec<Watch<'a>> {
    let mut services = BTreeMap::<_, Vec<&Series>>::new();
    for series in all {
        let key = series.key;
        services
            .entry((key.kind, &key.service, (key.kind == Kind::Request).then_some(&key.stream), &key.detail))
            .or_default()
            .push(series);
    }
    services.into_values().flat_map(|routes| service(&routes, activity)).collect()
}

fn service<'a>(routes: &[&'a Series<'a>], activity: &Activity) -> Vec<Watch<'a>> {
    let share = |count: fn(&Cell) -> u32| {
        move |cell: &Cell| Point::share(cell.start, cell.count.into(), count(cell).into())
    };
    let each: Vec<_> = routes
        .par_iter()
        .map(|&series| {
            let moments = moments(series);
            let tail: Vec<Point> =
                moments.iter().map(|(time, seen)| Point::share(*time, seen.count, seen.slow)).collect();
            let failures: Vec<Point> = series.points(share(|cell| cell.failed)).collect();
            let mut watches = vec![
                Watch::on(series, What::Slower, Test::Latency, latency_points(&moments)),
                Watch::on(series, What::Slower, TAIL, tail.iter().copied()),
                Watch::on(series, What::Failing, FAILURES, failures.iter().copied()),
            ];
            if series.key.kind != Kind::Span {
                let mean = |weight: u32, sum: f64, time| Point {
                    time,
                    weight: weight.into(),
                    sum,
                    squares: sum * sum / f64::from(weight.max(1)),
                };
                let sizes = series.points(|cell| {
                    mean(cell.count - cell.failed.min(cell.count), cell.bytes as f64, cell.start)
                });
                watches.extend([
                    Watch::on(series, What::Rejected, REJECTIONS, series.points(share(|cell| cell.rejected))),
                    Watch::on(
                        series,
                        What::MoreQueries,
                        Test::Mean { factor: 1.5, amount: 0.7 },
                        series.points(|cell| mean(cell.summed, cell.sum, cell.start)),
                    ),
                    Watch::on(series, What::Bigger, Test::Mean { factor: 3.0, amount: 2000.0 }, sizes),
                    Watch::on(series, What::Busier, Test::Traffic { factor: 2.5 }, activity.rates(series)),
                ]);
            }
            // The catch-all row changes its members over time, so it is watched only as part of the whole.
            watches.retain(|_| series.key.text != OTHER);
            (watches, tail, failures)
        })
        .collect();

    let (mut watches, mut tails, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for (own, tail, failed) in each {
        watches.extend(own);
        tails.extend(tail);
        failures.extend(failed);
    }
    if routes.len() > 1 {
        let failures = pooled(failures);
        let counts = failures.iter().map(|point| Cell {
            start: point.time,
            count: point.weight as u32,
            ..Cell::default()
        });
        let traffic = Series { cells: counts.collect(), rows: Vec::new(), ..*routes[0] };
        let rates = if traffic.key.kind == Kind::Request { activity.rates(&traffic) } else { Vec::new() };
        for (what, test, points) in [
            (What::Slower, TAIL, pooled(tails)),
            (What::Failing, FAILURES, failures),
            (What::Busier, Test::Traffic { factor: 1.7 }, rates),
        ] {
            let mut watch = Watch { series: routes.to_vec(), ..Watch::on(routes[0], what, test, points) };
            watch.symptom.subject.clear();
            watches.push(watch);
        }
    }
    watches
}

fn pooled(mut points: Vec<Point>) -> Vec<Point> {
    points.sort_by_key(|point| point.time);
    let add = |same: &[Point]| {
        Point::share(same[0].time, same.iter().map(|p| p.weight).sum(), same.iter().map(|p| p.sum).sum())
    };
    points.chunk_by(|one, next| one.time == next.time).map(add).collect()
}

pub fn messages<'a>(all: &'a [Series<'a>], activity: &Activity) -> Vec<Watch<'a>> {
    let watch = |series: &'a Series<'a>| {
        let mut watches = Vec::new();
        let is_statement = series.key.kind == Kind::Statement;
        let rate = |what, factor| Watch::on(series, what, Test::Rate { factor }, activity.rates(series));
        let slowest = series.rows.iter().map(|row| row.notable.latency).max().unwrap_or(0);
        if slowest > 0 {
            let what = if is_statement { What::SlowStatement } else { What::Slower };
            watches.push(Watch::on(series, what, Test::Latency, latency_points(&moments(series))));
        }
        // A database logs only statements past a threshold, so there a slow one shows by appearing at all.
        if is_statement
            && series.total(Window::ALL).spread.percentiles().is_some_and(|latency| latency.p50 >= 40.0)
        {
            watches.push(rate(What::SlowStatement, 3.0));
        } else if series.key.level >= Level::Warn {
            watches.push(rate(What::Complaint, 3.0));
        } else if series.count() >= LEAST_CHATTER && !is_statement {
            watches.push(rate(What::Chatter, 5.0));
        }
        watches
    };
    all.par_iter()
        .filter(|series| series.key.text != OTHER || series.key.level >= Level::Error)
        .flat_map_iter(watch)
        .collect()
}
