//! Finds the part of a large, time-ordered file that a window needs.

use super::LogFile;
use crate::{
    bytes::split_line,
    parse::{Reader, Trial},
    time::{MINUTE, Micros, Window},
};

/// Skipping less than this saves too little to be worth trusting the order.
const WORTH_SKIPPING: u64 = 64 << 20;
const PROBE: usize = 2048;
const CLOSEST_PROBES: u64 = 256 << 10;
const MOST_PROBES: u64 = 4096;
/// Lines this far out of order are normal: a slow request is logged late.
const SLACK: Micros = 2 * MINUTE;

/// Whole lines of a file, and the times that they should stay within if the file is in order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Range {
    pub from: u64,
    pub to: u64,
    pub expected: Window,
    /// The times at the file's two ends.
    pub extent: Window,
}

impl Range {
    /// Samples the whole file at even steps. Any sign of disorder means that all of it is read.
    pub fn find(file: &LogFile, window: Window) -> Option<Self> {
        let size = file.input.size;
        if !file.input.is_seekable()
            || size < WORTH_SKIPPING
            || file.format.is_sequential()
            || file.successor.is_some()
        {
            return None;
        }
        let (bytes, mut reader) = (file.input.bytes(0, size).ok()?, Reader::new(&file.format));
        let mut probe = |offset: u64| {
            [PROBE, 32 * PROBE].into_iter().find_map(|length| {
                let mut buffer = vec![0; length];
                let read = bytes.read_at(&mut buffer, offset).ok()?;
                let lines = split_line(&buffer[..memchr::memrchr(b'\n', &buffer[..read])? + 1]).1;
                let mut trial = Trial::default();
                reader.read(lines, 0, &mut trial);
                let start = offset + memchr::memchr(b'\n', &buffer)? as u64 + 1;
                Some((start, *trial.times.iter().min()?, *trial.times.iter().max()?))
            })
        };
        let (since, until) = (window.since - SLACK, window.until + SLACK);
        let (first, last) =
            (probe(0)?, probe(size - PROBE as u64).or_else(|| probe(size - 32 * PROBE as u64))?);
        if first.1 >= since && last.2 <= until {
            return None;
        }
        let mut range =
            Self { from: 0, to: size, expected: Window::ALL, extent: Window::new(first.1, last.2) };
        let mut latest = first.2;
        let step = CLOSEST_PROBES.max(size / MOST_PROBES);
        for (start, low, high) in (step..size - step)
            .step_by(step as usize)
            .map(&mut probe)
            .chain([Some(last)])
            .collect::<Option<Vec<_>>>()?
        {
            latest = latest.max(high);
            if low < latest - SLACK {
                return None;
            }
            if latest < since {
                (range.from, range.expected.since) = (start, low - SLACK);
            } else if low > until && range.to == size {
                (range.to, range.expected.until) = (start, high + SLACK);
            }
        }
        (size - (range.to - range.from) >= WORTH_SKIPPING).then_some(range)
    }
}
