//! Rows of cells over time, within a fixed budget: buckets widen and rare rows fold as the data grows.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{cell::Cell, sample::Sample};
use crate::{
    parse::{Kind, Level},
    time::{Micros, SECOND},
};

/// Seconds. Each divides the next, so that tables of different widths can merge.
const WIDTHS: [i64; 12] = [1, 5, 10, 30, 60, 120, 600, 1200, 3600, 7200, 21_600, 86_400];
const MOST_BUCKETS: usize = 2600;
const MOST_STRANGERS: usize = 1 << 16;
const MOST_SHORTCUTS: usize = 50_000;

/// What a row counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    pub service: Arc<str>,
    /// The rotated set that logged it. A proxy and its application both log each request.
    pub stream: Arc<str>,
    /// The route, template, statement, operation or metric.
    pub text: String,
    pub level: Level,
    /// The service that a call went to, or the instance that a metric describes.
    pub detail: String,
    pub version: String,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub key: Arc<Key>,
    /// In order of time, without empty ones.
    pub cells: Vec<Cell>,
    pub count: u64,
    pub last: Micros,
    pub first: Sample,
    /// For a request, the slowest. For a message, one of the last.
    pub notable: Sample,
    /// One of the last that failed, and one of the last that were rejected.
    pub refused: [Option<Box<Sample>>; 2],
    pub(super) cursor: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub rows: usize,
    pub bytes: usize,
}

pub struct Table {
    pub rows: Vec<Row>,
    pub width: Micros,
    /// Records counted under "(other)" for want of room.
    pub folded: u64,
    pub(super) budget: Budget,
    pub(super) by_key: HashMap<Arc<Key>, usize>,
    /// Patterns with one part left open, under which new rows are filed at once.
    pub(super) families: HashSet<u64>,
    /// From a cheap hash of a record to its row.
    pub(super) shortcuts: HashMap<u64, u32>,
    /// Shortcuts seen just once since the table overflowed.
    strangers: Vec<u64>,
    /// Rough bytes added since the last exact count.
    growth: usize,
}

impl Table {
    pub(super) fn new(budget: Budget) -> Self {
        let (by_key, families, shortcuts) = Default::default();
        Self {
            rows: Vec::new(),
            width: SECOND,
            folded: 0,
            budget,
            by_key,
            families,
            shortcuts,
            strangers: Vec::new(),
            growth: 0,
        }
    }

    /// Whether the table has overflowed and the shortcut is new, so that a row for it would only be folded again.
    #[inline(always)]
    pub(super) fn is_stranger(&mut self, shortcut: u64) -> bool {
        self.folded > 0 && !self.shortcuts.contains_key(&shortcut) && {
            self.strangers.resize(MOST_STRANGERS, 0);
            let is_new = std::mem::replace(&mut self.strangers[shortcut as usize % MOST_STRANGERS], shortcut)
                != shortcut;
            self.folded += u64::from(is_new);
            is_new
        }
    }

    /// The row for a record, by its shortcut or else by the key and first sample that `describe` works out.
    #[inline(always)]
    pub(super) fn row(&mut self, shortcut: u64, describe: impl FnOnce() -> (Key, Sample)) -> usize {
        self.growth += 4;
        if self.growth > self.budget.bytes / 4 {
            self.tidy();
        }
        match self.shortcuts.get(&shortcut) {
            Some(index) => *index as usize,
            None => self.admit(shortcut, describe()),
        }
    }

    #[inline(never)]
    fn admit(&mut self, shortcut: u64, (key, first): (Key, Sample)) -> usize {
        if self.rows.len() >= self.budget.rows {
            self.fold(self.budget.rows / 2);
        }
        if self.shortcuts.len() >= MOST_SHORTCUTS {
            self.shortcuts.clear();
        }
        let key = if self.by_key.contains_key(&key) { key } else { self.known_family(key) };
        let index = self.by_key.get(&key).copied().unwrap_or_else(|| {
            self.growth += 2 * first.heap_bytes();
            let (cells, last, notable) = (Vec::new(), first.time, first.clone());
            self.insert(Row {
                key: Arc::new(key),
                cells,
                count: 0,
                last,
                first,
                notable,
                refused: [None, None],
                cursor: 0,
            })
        });
        self.shortcuts.insert(shortcut, index as u32);
        index
    }

    #[inline(always)]
    pub(super) fn cell(&mut self, index: usize, time: Micros) -> &mut Cell {
        let row = &mut self.rows[index];
        row.count += 1;
        row.last = row.last.max(time);
        if row.cells.get(row.cursor).is_none_or(|cell| (time - cell.start) as u64 >= self.width as u64) {
            self.move_cursor(index, time);
        }
        let row = &mut self.rows[index];
        &mut row.cells[row.cursor]
    }

    #[inline(never)]
    fn move_cursor(&mut self, index: usize, time: Micros) {
        while self.rows[index].cells.len() > MOST_BUCKETS {
            self.widen(next_width(self.width));
        }
        let (row, start) = (&mut self.rows[index], time - time.rem_euclid(self.width));
        let in_order = row.cells.last().is_none_or(|last| last.start < start);
        row.cursor =
            if in_order { row.cells.len() } else { row.cells.partition_point(|cell| cell.start < start) };
        if row.cells.get(row.cursor).is_none_or(|cell| cell.start != start) {
            row.cells.insert(row.cursor, Cell { start, ..Cell::default() });
            self.growth += 2 * size_of::<Cell>();
        }
    }

    /// Adds the row, or merges it into the one with its key.
    pub(super) fn insert(&mut self, row: Row) -> usize {
        let index = *self.by_key.entry(row.key.clone()).or_insert(self.rows.len());
        match self.rows.get_mut(index) {
            Some(existing) => existing.merge(row),
            None => self.rows.push(row),
        }
        index
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        let width = self.width.max(other.width);
        self.widen(width);
        other.widen(width);
        self.folded += other.folded;
        self.budget.bytes += other.budget.bytes;
        for row in other.rows {
            self.insert(row);
        }
    }

    /// Gives the table its last form, which does not depend on how the work was shared out.
    pub(super) fn finish(&mut self) {
        self.fold(self.budget.rows);
        while self.rows.iter().any(|row| row.cells.len() > MOST_BUCKETS) {
            self.widen(next_width(self.width));
        }
        self.rows.sort_by(|one, other| one.key.cmp(&other.key));
        (self.by_key, self.shortcuts) = Default::default();
    }

    #[cold]
    fn tidy(&mut self) {
        self.growth = 0;
        let samples: usize =
            self.rows.iter().map(|row| row.first.heap_bytes() + row.notable.heap_bytes()).sum();
        if samples > self.budget.bytes / 2 {
            self.fold(self.rows.len() / 2);
        }
        let bytes = |row: &Row| {
            row.cells.capacity() * size_of::<Cell>()
                + row.cells.iter().map(|cell| cell.spread.heap_bytes()).sum::<usize>()
        };
        while self.rows.iter().map(bytes).sum::<usize>() > self.budget.bytes
            && self.rows.iter().any(|row| row.cells.len() > 16)
        {
            self.widen(next_width(self.width));
        }
    }

    fn widen(&mut self, width: Micros) {
        if width == std::mem::replace(&mut self.width, width) {
            return;
        }
        for row in &mut self.rows {
            row.cells.iter_mut().for_each(|cell| cell.start -= cell.start.rem_euclid(width));
            merge_neighbours(&mut row.cells);
            row.cells.shrink_to_fit();
        }
    }
}

fn next_width(width: Micros) -> Micros {
    WIDTHS.iter().map(|seconds| seconds * SECOND).find(|wider| *wider > width).unwrap_or(width * 2)
}

/// Makes one cell of neighbours that start together.
pub(crate) fn merge_neighbours(cells: &mut Vec<Cell>) {
    cells.dedup_by(|later, earlier| {
        let together = later.start == earlier.start;
        if together {
            earlier.merge(later);
        }
        together
    });
}

impl Row {
    fn merge(&mut self, mut other: Self) {
        self.count += other.count;
        self.last = self.last.max(other.last);
        if other.cells.len() * 16 < self.cells.len() {
            for cell in other.cells {
                match self.cells.binary_search_by_key(&cell.start, |cell| cell.start) {
                    Ok(index) => self.cells[index].merge(&cell),
                    Err(index) => self.cells.insert(index, cell),
                }
            }
        } else {
            self.cells.append(&mut other.cells);
            self.cells.sort_by_key(|cell| cell.start);
            merge_neighbours(&mut self.cells);
        }
        if other.first.order() < self.first.order() {
            self.first = other.first;
        }
        let rank =
            |sample: &Sample| (sample.latency, sample.time / SECOND, std::cmp::Reverse(sample.order()));
        if rank(&other.notable) > rank(&self.notable) {
            self.notable = other.notable;
        }
        for (ours, theirs) in self.refused.iter_mut().zip(other.refused) {
            *ours = ours
                .take()
                .into_iter()
                .chain(theirs)
                .max_by_key(|sample| (sample.time / SECOND, std::cmp::Reverse(sample.order())));
        }
    }
}
