//! What one row saw in one bucket of time.

use super::spread::Spread;
use crate::time::Micros;

#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub start: Micros,
    pub count: u32,
    /// Answered with 5xx or, without a status, logged as an error.
    pub failed: u32,
    /// Answered with 4xx.
    pub rejected: u32,
    /// How many records added to `sum`.
    pub summed: u32,
    /// Queries for a request, readings for a metric.
    pub sum: f64,
    pub bytes: u64,
    pub client: Majority,
    pub spread: Spread,
}

impl Cell {
    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.failed = self.failed.saturating_add(other.failed);
        self.rejected = self.rejected.saturating_add(other.rejected);
        self.summed = self.summed.saturating_add(other.summed);
        self.sum += other.sum;
        self.bytes += other.bytes;
        self.client.vote(other.client.leader, other.client.lead);
        self.spread.merge(&other.spread);
    }

    pub fn mean(&self) -> Option<f64> {
        (self.summed > 0).then(|| self.sum / f64::from(self.summed))
    }
}

/// The Boyer-Moore vote: it finds a client that sends most requests without counting any other.
#[derive(Clone, Copy, Debug, Default)]
pub struct Majority {
    pub leader: u32,
    /// The leader sent at least this many.
    pub lead: u32,
}

impl Majority {
    #[inline(always)]
    pub fn vote(&mut self, client: u32, votes: u32) {
        let same = client == self.leader;
        self.leader = if votes > self.lead { client } else { self.leader };
        self.lead = if same { self.lead.saturating_add(votes) } else { self.lead.abs_diff(votes) };
    }
}
