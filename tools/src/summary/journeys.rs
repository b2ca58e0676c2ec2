//! Joins the records of one request, within a fixed budget.
//!
//! When room runs out, whole requests are dropped by the hash of their id. What is left is an unbiased share
//! of complete journeys, the same on every run.

use std::sync::Arc;

use foldhash::HashMap;

use super::table::Key;
use crate::time::{Micros, SECOND};

const MOST_STEPS: usize = 100_000;
/// An id on more records than this is no request's.
const LONGEST_JOURNEY: usize = 5_000;

const LONGEST_PAUSE: Micros = 20 * SECOND;

/// One record of a request.
#[derive(Clone, Debug)]
pub struct Step {
    pub id: u64,
    pub time: Micros,
    pub key: Arc<Key>,
    /// Microseconds.
    pub latency: u32,
    pub failed: bool,
    /// Hashes of the span's and its parent's ids, or 0.
    pub span: u32,
    pub parent: u32,
    pub file: u32,
    pub line: u32,
}

#[derive(Default)]
pub struct Journeys {
    steps: Vec<Step>,
    /// How many times the share kept has been halved.
    halvings: u32,
}

impl Journeys {
    #[inline(always)]
    pub(super) fn wants(&self, id: u64) -> bool {
        id.leading_zeros() >= self.halvings
    }

    pub(super) fn push(&mut self, step: Step) {
        self.steps.push(step);
        self.shrink();
    }

    #[inline]
    fn shrink(&mut self) {
        while self.steps.len() > MOST_STEPS {
            if !self.drop_endless() {
                self.halvings += 1;
                self.drop_unwanted();
            }
        }
    }

    fn drop_unwanted(&mut self) {
        let halvings = self.halvings;
        self.steps.retain(|step| step.id.leading_zeros() >= halvings);
    }

    #[cold]
    fn drop_endless(&mut self) -> bool {
        const STRIDE: usize = 100;
        let mut counts = HashMap::<u64, usize>::default();
        self.steps.iter().step_by(STRIDE).for_each(|step| *counts.entry(step.id).or_default() += STRIDE);
        counts.retain(|_, count| *count > LONGEST_JOURNEY);
        if !counts.is_empty() {
            self.steps.retain(|step| !counts.contains_key(&step.id));
        }
        !counts.is_empty()
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        self.steps.append(&mut other.steps);
        self.halvings = self.halvings.max(other.halvings);
        self.drop_unwanted();
        self.shrink();
    }

    pub(super) fn finish(&mut self) {
        self.steps.sort_unstable_by_key(|step| (step.id, step.time, step.file, step.line));
    }

    /// Each request's steps, in order of time.
    pub fn iter(&self) -> impl Iterator<Item = &[Step]> {
        // A process counts its requests from the start again, so an id can come back later.
        let follows = |one: &Step, next: &Step| {
            one.id == next.id
                && next.time - one.time < LONGEST_PAUSE + i64::from(one.latency.max(next.latency))
        };
        self.steps.chunk_by(follows).filter(|steps| steps.len() <= LONGEST_JOURNEY)
    }

    /// One request in this many was followed.
    pub fn one_in(&self) -> u64 {
        1 << self.halvings.min(63)
    }

    /// Whether any request has more than one record.
    pub fn any_joined(&self) -> bool {
        self.iter().any(|steps| steps.len() > 1)
    }
}
