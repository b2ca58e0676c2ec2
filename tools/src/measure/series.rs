//! A summary's rows merged across versions and files, and their figures over any stretch.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{shift::Point, symptom::What};
use crate::{
    parse::{Kind, Level},
    services,
    summary::{Cell, Key, Percentiles, Row, Sample, Summary, Table, merge_neighbours},
    time::{MINUTE, Micros, SECOND, Window},
};

pub struct Series<'a> {
    pub key: &'a Key,
    pub rows: Vec<&'a Row>,
    pub cells: Cow<'a, [Cell]>,
    pub width: Micros,
}

/// The figures of one series over one stretch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub count: u64,
    pub failed: u64,
    pub rejected: u64,
    /// How long logs were being written in the stretch.
    pub seconds: f64,
    pub latency_ms: Option<Percentiles>,
    /// Queries or calls a request, bytes a response, a share, or a metric's reading.
    pub mean: Option<f64>,
}

impl Stats {
    pub fn of(cell: &Cell, seconds: f64) -> Self {
        let (count, failed, rejected) = (cell.count.into(), cell.failed.into(), cell.rejected.into());
        Self { count, failed, rejected, seconds, latency_ms: cell.spread.percentiles(), mean: cell.mean() }
    }

    pub fn per_minute(&self) -> f64 {
        self.count as f64 * 60.0 / self.seconds.max(1.0)
    }

    pub fn failure_share(&self) -> f64 {
        self.failed as f64 / self.count.max(1) as f64
    }
}

impl<'a> Series<'a> {
    pub fn all(table: &'a Table) -> Vec<Self> {
        let mut groups = BTreeMap::<_, Vec<&Row>>::new();
        for row in &table.rows {
            let Key { kind, service, stream, text, level, detail, .. } = &*row.key;
            // Only requests are logged twice, by a proxy and by its application.
            groups
                .entry((kind, service, (*kind == Kind::Request).then_some(stream), text, level, detail))
                .or_default()
                .push(row);
        }
        groups.into_values().map(|rows| Self::of(rows, table.width)).collect()
    }

    pub fn of(rows: Vec<&'a Row>, width: Micros) -> Self {
        let cells = if let [row] = rows[..] {
            Cow::Borrowed(&row.cells[..])
        } else {
            let mut cells: Vec<Cell> = rows.iter().flat_map(|row| row.cells.iter().cloned()).collect();
            cells.sort_by_key(|cell| cell.start);
            merge_neighbours(&mut cells);
            Cow::Owned(cells)
        };
        Self { key: &rows[0].key, rows, cells, width }
    }

    pub fn count(&self) -> u64 {
        self.rows.iter().map(|row| row.count).sum()
    }

    pub fn first(&self) -> &'a Sample {
        self.rows.iter().map(|row| &row.first).min_by_key(|sample| sample.time).expect("a series has a row")
    }

    pub fn last_time(&self) -> Micros {
        self.rows.iter().map(|row| row.last).max().unwrap_or_default()
    }

    /// The cells of the stretch. A bucket belongs to the later side of any time inside it.
    pub fn within(&self, window: Window) -> &[Cell] {
        let index = |time: Micros| self.cells.partition_point(|cell| cell.start + self.width <= time);
        let end = if window.until > self.last_time() { self.cells.len() } else { index(window.until) };
        &self.cells[index(window.since).min(end)..end]
    }

    pub fn total(&self, window: Window) -> Cell {
        self.within(window).iter().fold(Cell::default(), |mut total, cell| {
            total.merge(cell);
            total
        })
    }

    /// A record from the stretch, if one was kept: for failures and rejections, one of those.
    pub fn sample_in(&self, window: Window, what: What) -> Option<&'a Sample> {
        let inside =
            |sample: &&Sample| sample.time >= window.since - self.width && sample.time < window.until;
        if matches!(what, What::Failing | What::Rejected) {
            return self
                .rows
                .iter()
                .filter_map(|row| row.refused[usize::from(what == What::Rejected)].as_deref())
                .find(inside);
        }
        let first = Some(self.first()).filter(|_| self.key.kind == Kind::Message).filter(inside);
        first.or_else(|| {
            self.rows.iter().map(|row| &row.notable).filter(inside).max_by_key(|sample| sample.latency)
        })
    }

    pub fn points(&self, point: impl Fn(&Cell) -> Point) -> impl Iterator<Item = Point> {
        self.cells.iter().map(point)
    }
}

/// When logs were being written. A long hole in busy logs is missing data, not a quiet time.
pub struct Activity {
    stretches: Vec<Window>,
    /// The active time before each stretch.
    before: Vec<Micros>,
    /// When each service that logs its ordinary work was logging. Before that, its silence says nothing.
    logging: BTreeMap<Arc<str>, Window>,
}

impl Activity {
    pub fn of(summary: &Summary, covered: Window) -> Self {
        let table = &summary.requests;
        let mut starts: Vec<Micros> =
            table.rows.iter().flat_map(|row| row.cells.iter().map(|cell| cell.start)).collect();
        starts.sort_unstable();
        starts.dedup();
        let mut stretches =
            vec![Window::new(covered.since - covered.since.rem_euclid(SECOND), covered.until)];
        if table.rows.iter().map(|row| row.count).sum::<u64>() >= 200 && starts.len() >= 20 {
            let mut gaps: Vec<Micros> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
            gaps.sort_unstable();
            let hole = (2 * MINUTE).max(30 * gaps[gaps.len() * 9 / 10]);
            let runs = starts.chunk_by(|one, next| next - one < hole);
            stretches = runs
                .map(|run| Window::new(run[0], covered.until.min(run[run.len() - 1] + table.width)))
                .collect();
            // When requests stop, other logs going on shows that the time is not missing.
            let last_message = summary.messages.rows.iter().map(|row| row.last + 1).max().unwrap_or_default();
            stretches.last_mut().into_iter().for_each(|last| last.until = last.until.max(last_message));
        }
        let before = stretches
            .iter()
            .scan(0, |total, stretch| Some(std::mem::replace(total, *total + stretch.length())))
            .collect();
        Self { stretches, before, logging: logging(summary) }
    }

    fn elapsed(&self, time: Micros) -> Micros {
        let Some(index) = self.stretches.partition_point(|stretch| stretch.since <= time).checked_sub(1)
        else {
            return 0;
        };
        self.before[index] + time.min(self.stretches[index].until) - self.stretches[index].since
    }

    pub fn seconds(&self, window: Window) -> f64 {
        (self.elapsed(window.until) - self.elapsed(window.since)).max(0) as f64 / 1e6
    }

    pub fn whole(&self) -> Window {
        Window::new(self.stretches[0].since, self.stretches[self.stretches.len() - 1].until)
    }

    /// Events a second, with the silences between them as points of their own.
    pub fn rates(&self, series: &Series) -> Vec<Point> {
        let (whole, own) = (self.whole(), self.logging.get(&series.key.service).unwrap_or(&Window::ALL));
        let whole =
            Window::new(whole.since.max(own.since), whole.until.min(own.until).max(series.last_time() + 1));
        let (mut points, mut from) = (Vec::new(), whole.since);
        let mut silence = |points: &mut Vec<Point>, until: Micros, next: Micros| {
            // In pieces, so that a comparison can start inside a long one.
            let piece = ((until - from) / 8).max(MINUTE);
            while from < until {
                points.push(Point::share(
                    from,
                    self.seconds(Window::new(from, until.min(from + piece))),
                    0.0,
                ));
                from += piece;
            }
            from = next;
        };
        for cell in series.cells.iter().filter(|cell| cell.start + series.width > whole.since) {
            let bucket = Window::new(cell.start, cell.start + series.width);
            silence(&mut points, bucket.since, bucket.until);
            points.push(Point::share(
                cell.start,
                self.seconds(bucket).max(series.width as f64 / 2e6),
                cell.count.into(),
            ));
        }
        silence(&mut points, whole.until, 0);
        points
    }
}

fn logging(summary: &Summary) -> BTreeMap<Arc<str>, Window> {
    /// A service with fewer ordinary records than this may log only when something happens.
    const STEADY: u64 = 15;
    let widest =
        |one: Window, other: Window| Window::new(one.since.min(other.since), one.until.max(other.until));
    let mut streams = BTreeMap::<(&Arc<str>, &str), (Window, u64)>::new();
    for row in summary
        .requests
        .rows
        .iter()
        .chain(&summary.messages.rows)
        .filter(|row| !services::is_datastore(&row.key.service))
    {
        let own = Window::new(row.first.time, row.last + 1);
        let (span, ordinary) = streams.entry((&row.key.service, &row.key.stream)).or_insert((own, 0));
        *span = widest(*span, own);
        let failed: u64 = row.cells.iter().map(|cell| u64::from(cell.failed)).sum();
        *ordinary += if row.key.level < Level::Warn { row.count - failed } else { 0 };
    }
    let mut services = BTreeMap::<Arc<str>, Window>::new();
    for ((service, _), (span, _)) in streams.into_iter().filter(|(_, (_, ordinary))| *ordinary >= STEADY) {
        services.entry(service.clone()).and_modify(|known| *known = widest(*known, span)).or_insert(span);
    }
    services
}
