//! Latencies in little room. A summary has tens of thousands of cells, and a full histogram takes 20 KB.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// 64 bins to a doubling put each bin's middle within 0.8% of all its values.
const BIN_BITS: u32 = 6;
/// Up to this many latencies are listed one by one, which takes less room than counting by bin.
const FEW: usize = 512;
/// About 19 hours.
const LONGEST: u64 = 1 << 36;

#[derive(Clone, Debug)]
pub enum Spread {
    Few(SmallVec<[u16; 8]>),
    Many { lowest: u16, counts: Vec<u32> },
}

impl Default for Spread {
    fn default() -> Self {
        Self::Few(SmallVec::new())
    }
}

#[inline(always)]
fn bin_of(micros: u64) -> u16 {
    let micros = micros.min(LONGEST);
    let shift = (micros | 1).ilog2().saturating_sub(BIN_BITS);
    ((shift << BIN_BITS) as u64 + (micros >> shift)) as u16
}

#[inline]
fn middle(bin: u16) -> u64 {
    let shift = u32::from(bin >> BIN_BITS).saturating_sub(1);
    ((u64::from(bin) - u64::from(shift << BIN_BITS)) << shift) + (1 << shift) / 2
}

/// Latency percentiles in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
    pub max: f64,
}

impl Spread {
    #[inline(always)]
    pub fn add(&mut self, micros: u64) {
        match self {
            Self::Few(bins) if bins.len() < FEW => bins.push(bin_of(micros)),
            _ => self.count(bin_of(micros), 1),
        }
    }

    #[inline]
    fn count(&mut self, bin: u16, times: u32) {
        if let Self::Many { lowest, counts } = self
            && let Some(count) = counts.get_mut(usize::from(bin.wrapping_sub(*lowest)))
        {
            *count = count.saturating_add(times);
        } else {
            self.widen_to(bin);
            self.count(bin, times);
        }
    }

    #[cold]
    fn widen_to(&mut self, bin: u16) {
        let (mut low, mut high) = (bin.saturating_sub(16), bin + 16);
        self.each_bin(|bin, _| (low, high) = (low.min(bin), high.max(bin)));
        let mut counts = vec![0; usize::from(high - low) + 1];
        self.each_bin(|bin, times| counts[usize::from(bin - low)] += times);
        *self = Self::Many { lowest: low, counts };
    }

    #[inline]
    fn each_bin(&self, mut visit: impl FnMut(u16, u32)) {
        match self {
            Self::Few(bins) => bins.iter().for_each(|bin| visit(*bin, 1)),
            Self::Many { lowest, counts } => (*lowest..)
                .zip(counts)
                .filter(|(_, times)| **times > 0)
                .for_each(|(bin, times)| visit(bin, *times)),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Few(ours), Self::Few(theirs)) if ours.len() + theirs.len() <= FEW => {
                ours.extend_from_slice(theirs)
            }
            _ => other.each_bin(|bin, times| self.count(bin, times)),
        }
    }

    /// The count, mean and spread of the latencies on a logarithmic scale, and how many exceed `slow` microseconds.
    pub fn moments(&self, slow: u64) -> Moments {
        // A bin's number is close to 64 × (log2(µs) − 5) already. Below half a millisecond, differences are noise.
        let (floor, slow) = (bin_of(500), bin_of(slow));
        let (mut count, mut sum, mut squares, mut above) = (0u64, 0u64, 0u64, 0u64);
        self.each_bin(|bin, times| {
            let (level, times) = (u64::from(bin.max(floor)) + (5 << BIN_BITS), u64::from(times));
            (count, sum, squares) = (count + times, sum + level * times, squares + level * level * times);
            above += u64::from(bin > slow) * times;
        });
        let scale = std::f64::consts::LN_2 / f64::from(1 << BIN_BITS);
        Moments {
            count: count as f64,
            log_sum: sum as f64 * scale,
            log_squares: squares as f64 * scale * scale,
            slow: above as f64,
        }
    }

    pub fn percentiles(&self) -> Option<Percentiles> {
        let mut histogram = Histogram::<u64>::new(3).expect("a valid precision");
        self.each_bin(|bin, times| {
            histogram.record_n(middle(bin), u64::from(times)).expect("the histogram grows")
        });
        let millis = |quantile: f64| histogram.value_at_quantile(quantile) as f64 / 1000.0;
        (!histogram.is_empty()).then(|| Percentiles {
            p50: millis(0.5),
            p95: millis(0.95),
            p99: millis(0.99),
            max: millis(1.0),
        })
    }

    pub(super) fn heap_bytes(&self) -> usize {
        match self {
            Self::Few(bins) => usize::from(bins.spilled()) * (bins.capacity() * 2 + 16),
            Self::Many { counts, .. } => counts.capacity() * 4 + 16,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    pub count: f64,
    pub log_sum: f64,
    pub log_squares: f64,
    pub slow: f64,
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn percentiles_are_within_one_percent_however_merged(
            mut values in proptest::collection::vec((0u32..34, 0u64..1 << 34), 1..1500), split in 0usize..1500,
        ) {
            let mut halves = [Spread::default(), Spread::default()];
            values.iter_mut().for_each(|(shift, value)| *value >>= *shift);
            values.iter().enumerate().for_each(|(index, (_, value))| halves[usize::from(index < split)].add(*value));
            let [mut all, other] = halves;
            all.merge(&other);
            values.sort_by_key(|(_, value)| *value);
            let found = all.percentiles().unwrap();
            for (quantile, found) in [(0.5, found.p50), (0.95, found.p95), (0.99, found.p99), (1.0, found.max)] {
                let exact = values[(quantile * values.len() as f64).ceil() as usize - 1].1 as f64 / 1000.0;
                assert!((found - exact).abs() <= exact * 0.01, "{found} is not {exact}");
            }
        }
    }
}
