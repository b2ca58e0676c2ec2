//! Mergeable summaries of records, in memory that does not grow with the input.

mod cell;
mod collector;
mod fold;
mod journeys;
pub mod naming;
mod notices;
mod sample;
mod spread;
mod table;

use foldhash::HashMap;

pub use cell::Cell;
pub(crate) use collector::Collector;
pub use fold::OTHER;
pub use journeys::{Journeys, Step};
pub use notices::{Notice, Notices};
pub use sample::Sample;
pub use spread::{Moments, Percentiles, Spread};
use table::Budget;
pub(crate) use table::merge_neighbours;
pub use table::{Key, Row, Table};

use crate::time::{Micros, Window};

pub struct Summary {
    pub window: Window,
    /// Requests, calls and spans.
    pub requests: Table,
    /// Messages and statements.
    pub messages: Table,
    pub metrics: Table,
    pub journeys: Journeys,
    pub notices: Notices,
    /// The names of clients that led a cell's vote.
    pub clients: HashMap<u32, String>,
    /// One for each file, in the order of the files.
    pub files: Vec<FileStats>,
}

/// What reading one file came to.
#[derive(Clone, Debug)]
pub struct FileStats {
    /// Records inside the window.
    pub events: u64,
    pub unparsed: u64,
    /// Line numbers and redacted text.
    pub unparsed_samples: Vec<(u64, String)>,
    /// The first and last time inside the window, and in all that was read.
    inside: (Micros, Micros),
    pub(crate) anywhere: (Micros, Micros),
    /// What kept the file from being read whole, in sentences.
    pub shortfalls: Vec<String>,
    pub notes: Vec<String>,
}

impl Default for FileStats {
    fn default() -> Self {
        let never = (Micros::MAX, Micros::MIN);
        let (unparsed_samples, shortfalls, notes) = Default::default();
        Self { events: 0, unparsed: 0, unparsed_samples, inside: never, anywhere: never, shortfalls, notes }
    }
}

fn widest(one: (Micros, Micros), other: (Micros, Micros)) -> (Micros, Micros) {
    (one.0.min(other.0), one.1.max(other.1))
}

fn as_window((first, last): (Micros, Micros)) -> Option<Window> {
    (first <= last).then(|| Window::new(first, last + 1))
}

impl FileStats {
    #[inline(always)]
    fn see(&mut self, time: Micros, inside: bool, counts: bool) {
        if inside {
            self.events += u64::from(counts);
            self.inside = widest(self.inside, (time, time));
        } else {
            self.anywhere = widest(self.anywhere, (time, time));
        }
    }

    pub(crate) fn merge(&mut self, mut other: Self) {
        self.events += other.events;
        self.unparsed += other.unparsed;
        self.unparsed_samples.append(&mut other.unparsed_samples);
        self.unparsed_samples.sort();
        self.unparsed_samples.truncate(3);
        (self.inside, self.anywhere) =
            (widest(self.inside, other.inside), widest(self.anywhere, other.anywhere));
    }

    /// The stretch that the counted records cover.
    pub fn covered(&self) -> Option<Window> {
        as_window(self.inside)
    }

    /// The stretch that the file covers, in or out of the window.
    pub fn extent(&self) -> Option<Window> {
        as_window(widest(self.inside, self.anywhere))
    }
}

impl Summary {
    /// An empty summary for one of `workers`, which share the memory budget.
    pub(crate) fn new(window: Window, files: usize, workers: usize) -> Self {
        let table =
            |rows: usize, mebibytes: usize| Table::new(Budget { rows, bytes: (mebibytes << 20) / workers });
        Self {
            window,
            requests: table(2000, 32),
            messages: table(3000, 20),
            metrics: table(6000, 12),
            journeys: Journeys::default(),
            notices: Notices::default(),
            clients: HashMap::default(),
            files: vec![FileStats::default(); files],
        }
    }

    pub(crate) fn merge(mut self, other: Self) -> Self {
        self.requests.merge(other.requests);
        self.messages.merge(other.messages);
        self.metrics.merge(other.metrics);
        self.journeys.merge(other.journeys);
        self.notices.merge(other.notices);
        self.clients.extend(other.clients);
        self.files.iter_mut().zip(other.files).for_each(|(ours, theirs)| ours.merge(theirs));
        self
    }

    pub(crate) fn finish(&mut self) {
        [&mut self.requests, &mut self.messages, &mut self.metrics].into_iter().for_each(Table::finish);
        self.journeys.finish();
        self.notices.finish();
    }

    pub fn covered(&self) -> Option<Window> {
        self.files.iter().map(|file| file.inside).reduce(widest).and_then(as_window)
    }

    pub fn extent(&self) -> Option<Window> {
        self.files.iter().map(|file| widest(file.inside, file.anywhere)).reduce(widest).and_then(as_window)
    }
}
