//! The one parallel pass over the logs.
//!
//! A worker takes a file's lock only to read and cut the next block, then parses that block alone. So a plain
//! file is parsed on every core, a compressed one is unpacked while its previous block is parsed, and several
//! files are unpacked at once.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use crate::{
    input::{Blocks, LONGEST_LINE, Logs, Overlap, Range},
    parse::{Reader, Sink},
    summary::{Collector, FileStats, Summary},
    time::Window,
};

/// More workers than this wait on the reading, and each one's share of memory gets small.
const MOST_WORKERS: usize = 8;

/// Asks running work to stop soon. Clones share one flag.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub window: Window,
    /// All cores where this is not given.
    pub threads: Option<usize>,
    /// Read only this file, by its place in [`Logs::files`].
    pub only: Option<usize>,
    pub cancel: Cancel,
}

impl Scan {
    pub fn of(window: Window) -> Self {
        Self { window, threads: None, only: None, cancel: Cancel::default() }
    }

    fn workers(&self) -> usize {
        self.threads.unwrap_or_else(|| rayon::current_num_threads().min(MOST_WORKERS)).max(1)
    }
}

/// One file's progress, shared by the workers.
#[derive(Default)]
struct Reading {
    blocks: Option<Blocks>,
    overlap: Option<Overlap>,
    range: Option<Range>,
    started: bool,
    repeated_lines: usize,
    shortfalls: Vec<String>,
}

struct Pass<'a> {
    logs: &'a Logs,
    scan: &'a Scan,
    may_seek: bool,
    /// Largest first, so that no big file is left for the end.
    order: Vec<usize>,
    next: AtomicUsize,
    readings: Vec<Mutex<Reading>>,
}

impl Logs {
    /// Counts every record in the window.
    pub fn scan(&self, scan: &Scan) -> Summary {
        self.pass(scan, true)
            .or_else(|| self.pass(scan, false))
            .expect("a pass without seeking always stands")
    }

    /// Returns nothing if a file that was sought in turned out not to be in order.
    fn pass(&self, scan: &Scan, may_seek: bool) -> Option<Summary> {
        let (pass, workers) = (Pass::new(self, scan, may_seek), scan.workers());
        let mut summary = std::thread::scope(|scope| {
            let others: Vec<_> = (1..workers).map(|_| scope.spawn(|| pass.work(workers))).collect();
            others.into_iter().fold(pass.work(workers), |all, worker| {
                all.merge(worker.join().expect("a worker never panics"))
            })
        });
        for (reading, stats) in pass.readings.into_iter().zip(&mut summary.files) {
            reading.into_inner().expect("a worker never panics").report(stats)?;
        }
        summary.finish();
        Some(summary)
    }

    /// Feeds every record to sinks of the caller's own: one for each file that it wants, on each thread.
    pub(crate) fn visit<S: Sink>(
        &self,
        scan: &Scan,
        sink: impl Fn(usize) -> Option<S> + Sync,
        done: impl Fn(S) + Sync,
    ) {
        let pass = Pass::new(self, scan, false);
        let work = || {
            let mut buffer = Vec::new();
            for (index, mut sink) in pass.files().filter_map(|index| Some((index, sink(index)?))) {
                if pass.read(index, &mut sink, &mut buffer) {
                    done(sink);
                }
            }
        };
        std::thread::scope(|scope| (0..scan.workers()).for_each(|_| drop(scope.spawn(work))));
    }
}

impl<'a> Pass<'a> {
    fn new(logs: &'a Logs, scan: &'a Scan, may_seek: bool) -> Self {
        let mut order: Vec<usize> =
            (0..logs.files.len()).filter(|index| scan.only.is_none_or(|only| only == *index)).collect();
        order.sort_by_key(|index| std::cmp::Reverse(logs.files[*index].input.size));
        let readings = logs.files.iter().map(|_| Mutex::default()).collect();
        Self { logs, scan, may_seek, order, next: AtomicUsize::new(0), readings }
    }

    /// The files for one worker: those that none has started, and then those still going that it can help with.
    fn files(&self) -> impl Iterator<Item = usize> {
        let fresh = std::iter::from_fn(|| self.order.get(self.next.fetch_add(1, Ordering::Relaxed)));
        fresh
            .chain(self.order.iter().filter(|index| !self.logs.files[**index].format.is_sequential()))
            .copied()
    }

    fn work(&self, workers: usize) -> Summary {
        let mut summary = Summary::new(self.scan.window, self.logs.files.len(), workers);
        let mut buffer = Vec::new();
        for index in self.files() {
            let mut collector = Collector::new(&mut summary, self.logs, index);
            self.read(index, &mut collector, &mut buffer);
            let stats = collector.stats;
            summary.files[index].merge(stats);
        }
        summary
    }

    /// Says whether anything was left to read.
    fn read(&self, index: usize, sink: &mut impl Sink, buffer: &mut Vec<u8>) -> bool {
        let lock = || self.readings[index].lock().expect("a worker never panics");
        if !lock().start(self, index) {
            return false;
        }
        let mut reader = Reader::new(&self.logs.files[index].format);
        while !self.scan.cancel.is_requested() {
            let Some(parts) = lock().next(buffer, &mut reader) else { break };
            for (bytes, first_line) in parts {
                reader.read(&buffer[bytes], first_line, sink);
            }
        }
        true
    }
}

impl Reading {
    /// Opens the file unless another worker has. Returns whether anything is left to read.
    fn start(&mut self, pass: &Pass, index: usize) -> bool {
        if !std::mem::replace(&mut self.started, true) {
            let file = &pass.logs.files[index];
            self.range = pass.may_seek.then(|| Range::find(file, pass.scan.window)).flatten();
            self.overlap = file.successor.map(|successor| Overlap::with(&pass.logs.files[successor]));
            self.blocks = Blocks::open(&file.input, self.range)
                .map_err(|error| self.shortfalls.push(format!("not read: {error}")))
                .ok();
        }
        self.blocks.is_some()
    }

    /// Reads the next block, and returns the parts of it that no other file holds, each with its first line.
    fn next(
        &mut self,
        buffer: &mut Vec<u8>,
        reader: &mut Reader,
    ) -> Option<[(std::ops::Range<usize>, u64); 2]> {
        let Some(block) = self.blocks.as_mut()?.next(buffer, |lines| reader.last_boundary(lines)) else {
            let blocks = self.blocks.take()?;
            self.overlap = None;
            self.shortfalls.extend(blocks.failure.map(|error| format!("read only in part: {error}")));
            if blocks.overlong > 0 {
                self.shortfalls.push(format!(
                    "lines over {} MiB skipped: {}",
                    LONGEST_LINE >> 20,
                    blocks.overlong
                ));
            }
            return None;
        };
        let Some(repeated) =
            self.overlap.as_mut().and_then(|overlap| overlap.repeated(&buffer[..block.length]))
        else {
            return Some([(0..block.length, block.first_line), (0..0, 0)]);
        };
        let lines = |bytes: std::ops::Range<usize>| memchr::memchr_iter(b'\n', &buffer[bytes]).count();
        self.repeated_lines += lines(repeated.clone());
        Some([
            (0..repeated.start, block.first_line),
            (repeated.end..block.length, block.first_line + lines(0..repeated.end) as u64),
        ])
    }

    fn report(self, stats: &mut FileStats) -> Option<()> {
        stats.shortfalls = self.shortfalls;
        if self.repeated_lines > 0 {
            stats
                .notes
                .push(format!("lines that another file repeats were counted there: {}", self.repeated_lines));
        }
        if let Some(range) = self.range {
            if stats
                .extent()
                .is_some_and(|seen| seen.since < range.expected.since || seen.until > range.expected.until)
            {
                return None;
            }
            stats.anywhere = (range.extent.since, range.extent.until);
            stats
                .notes
                .push("samples show it in time order, so only the part around the window was read".into());
        }
        Some(())
    }
}
