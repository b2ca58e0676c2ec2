//! Change-point detection: the stretch of time in which a quantity stood highest above its own past.

use std::ops::Range;

use crate::time::{MINUTE, Micros, Window};

/// What was seen in one bucket: `weight` trials, samples or seconds, whose values add up to `sum`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    pub time: Micros,
    pub weight: f64,
    pub sum: f64,
    pub squares: f64,
}

impl Point {
    pub fn sample(time: Micros, value: f64) -> Self {
        Self { time, weight: 1.0, sum: value, squares: value * value }
    }

    pub fn share(time: Micros, of: f64, count: f64) -> Self {
        Self { time, weight: of, sum: count, squares: count }
    }

    pub fn mean(&self) -> f64 {
        if self.weight > 0.0 { self.sum / self.weight } else { 0.0 }
    }
}

/// How values are compared, and the least change worth waking someone for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Test {
    /// Logarithms of microseconds.
    Latency,
    /// Values that must grow by a factor and by an amount.
    Mean { factor: f64, amount: f64 },
    /// A share of trials that must grow by a factor and by an amount.
    Share { factor: f64, amount: f64 },
    /// Events a second.
    Rate { factor: f64 },
    /// The same, against the recent past only: traffic follows the time of day.
    Traffic { factor: f64 },
}

const LATENCY_FACTOR: f64 = 1.35;
const LATENCY_MICROS: f64 = 5_000.0;
const RECENT: Micros = 15 * MINUTE;
const BEYOND_CHANCE: f64 = 7.0;
const BASELINE_CHUNKS: usize = 12;

/// A quantity over time, as running totals.
pub struct Track {
    test: Test,
    times: Vec<Micros>,
    totals: Vec<Point>,
}

#[derive(Clone, Copy, Debug)]
pub struct Shift {
    /// The last time that looked normal. The change came after it.
    pub normal_until: Micros,
    pub start: Micros,
    /// The time by which it had surely begun.
    pub begun_by: Micros,
    /// When it was normal again.
    pub end: Option<Micros>,
    /// The log-likelihood ratio against no change, allowing for how much the baseline wanders.
    pub strength: f64,
    pub before: Point,
    pub during: Point,
}

impl Track {
    /// Takes points in order of time.
    pub fn new(test: Test, points: impl IntoIterator<Item = Point>) -> Self {
        let (mut times, mut totals, mut total) = (Vec::new(), vec![Point::default()], Point::default());
        for point in points.into_iter().filter(|point| point.weight > 0.0) {
            total = Point {
                time: 0,
                weight: total.weight + point.weight,
                sum: total.sum + point.sum,
                squares: total.squares + point.squares,
            };
            times.push(point.time);
            totals.push(total);
        }
        Self { test, times, totals }
    }

    fn over(&self, range: Range<usize>) -> Point {
        let (from, to) = (self.totals[range.start], self.totals[range.end]);
        Point {
            time: 0,
            weight: to.weight - from.weight,
            sum: to.sum - from.sum,
            squares: to.squares - from.squares,
        }
    }

    fn index(&self, time: Micros) -> usize {
        self.times.partition_point(|other| *other < time)
    }

    /// The strongest rise that touches `near`.
    pub fn find(&self, near: Window) -> Option<Shift> {
        let all = self.over(0..self.times.len());
        let peak =
            (0..self.times.len()).map(|index| self.over(index..index + 1).mean()).fold(f64::MIN, f64::max);
        if self.times.len() < 2 || peak - all.mean() < 1e-9 {
            return None;
        }
        let starts = [all.mean(), (all.mean() + peak) / 2.0];
        let shifts = starts.into_iter().filter_map(|threshold| self.judge(0, self.settle(threshold, near)?));
        shifts.max_by(|one, other| one.strength.total_cmp(&other.strength))
    }

    /// Alternates between the best stretch above a threshold and the best threshold for that stretch.
    fn settle(&self, mut threshold: f64, near: Window) -> Option<Range<usize>> {
        let (last_start, first_end) = (self.index(near.until), self.index(near.since));
        let (mut found, mut ceiling) = (0..0, f64::INFINITY);
        for _ in 0..6 {
            let (mut lowest, mut low, mut level, mut best) = (1, 0.0, 0.0, (0.0, 0..0));
            for end in 2..=self.times.len() {
                let point = self.over(end - 1..end);
                level += point.sum.min(ceiling * point.weight) - threshold * point.weight;
                if end > first_end && lowest < last_start && level - low > best.0 {
                    best = (level - low, lowest..end);
                }
                if level <= low {
                    (lowest, low) = (end, level);
                }
            }
            if best.1 == found || best.1.is_empty() {
                break;
            }
            found = best.1;
            let (before, during) = (self.over(0..found.start), self.over(found.clone()).mean());
            threshold = match self.test {
                Test::Latency | Test::Mean { .. } => {
                    // One freak reading before the real change must not pull the start towards it.
                    ceiling = during + 1.5 * (during - before.mean());
                    (before.mean() + during) / 2.0
                }
                Test::Share { .. } if during > 0.9 => (before.mean() + during) / 2.0,
                _ => {
                    let usual = before.mean().max(0.3 / before.weight).min(during * 0.99);
                    (during - usual) / (during / usual).ln()
                }
            };
        }
        (!found.is_empty() && found.start < last_start).then_some(found)
    }

    /// The rise in a given stretch, against the time from `baseline_since` up to it.
    pub fn at(&self, baseline_since: Micros, during: Window) -> Option<Shift> {
        self.judge(self.index(baseline_since), self.index(during.since)..self.index(during.until))
    }

    fn judge(&self, mut baseline: usize, inside: Range<usize>) -> Option<Shift> {
        if baseline >= inside.start || inside.is_empty() {
            return None;
        }
        let start = self.times[inside.start];
        let mut compared = inside.clone();
        if matches!(self.test, Test::Traffic { .. }) {
            baseline = baseline.max(self.index(start - RECENT)).min(inside.start - 1);
            compared.end = inside.end.min(self.index(start + RECENT));
        }
        let (before, during) = (self.over(baseline..inside.start), self.over(compared));
        if !self.matters(before, during) {
            return None;
        }
        let mut strength = (self.evidence(before, during) / self.wander(baseline..inside.start, before))
            .min(self.rank_limit(before, during));
        if self.has_precedent(baseline..inside.start, before, during) {
            strength *= 0.3;
        }
        let after = self.over(inside.end..self.times.len());
        let recovered = after.weight > 0.0
            && after.mean() - before.mean() < (during.mean() - before.mean()) / 4.0
            && self.evidence(after, during) > 5.0;
        let end = recovered.then(|| self.times[inside.end]);
        let silent = matches!(self.test, Test::Rate { .. } | Test::Traffic { .. });
        // Before rare events, the last normal time is the usual gap between them earlier.
        let normal_until = if silent {
            start - (3e6 / during.mean().max(1e-4)) as Micros
        } else {
            self.times[inside.start - 1]
        };
        // The first few points of a rise may be high by chance.
        let certain = |end: &usize| {
            self.evidence(before, self.over(inside.start..*end))
                .min(self.rank_limit(before, self.over(inside.start..*end)))
                >= BEYOND_CHANCE
        };
        let begun_by = (inside.start + 1..inside.end).find(certain).map_or(start, |end| self.times[end - 1]);
        Some(Shift { normal_until, start, begun_by, end, strength, before, during })
    }

    fn matters(&self, before: Point, during: Point) -> bool {
        let (usual, now) = (before.mean(), during.mean());
        match self.test {
            Test::Latency => {
                before.weight >= 3.0
                    && during.weight >= 2.0
                    && now - usual >= LATENCY_FACTOR.ln()
                    && now.exp() - usual.exp() >= LATENCY_MICROS
            }
            Test::Mean { factor, amount } | Test::Share { factor, amount } => {
                before.weight >= 3.0 && now >= usual * factor && now - usual >= amount && now > usual
            }
            Test::Rate { factor } | Test::Traffic { factor } => now >= usual * factor && now > 0.0,
        }
    }

    /// The variance of one unit of weight.
    fn variance(&self, point: Point) -> f64 {
        let mean = point.mean();
        match self.test {
            Test::Latency => (point.squares / point.weight - mean * mean).max(0.04),
            Test::Mean { .. } => {
                (point.squares / point.weight - mean * mean).max(0.01 * mean * mean).max(1e-12)
            }
            Test::Share { .. } => (mean * (1.0 - mean)).max(1e-9),
            Test::Rate { .. } | Test::Traffic { .. } => mean.max(1e-9),
        }
    }

    fn evidence(&self, before: Point, during: Point) -> f64 {
        let term =
            |count: f64, expected: f64| if count > 0.0 { count * (count / expected).ln() } else { 0.0 };
        let weight = before.weight + during.weight;
        let pooled = (before.sum + during.sum) / weight;
        let hits = || term(before.sum, pooled * before.weight) + term(during.sum, pooled * during.weight);
        match self.test {
            Test::Rate { .. } | Test::Traffic { .. } => hits(),
            Test::Share { .. } => {
                hits()
                    + [before, during]
                        .iter()
                        .map(|side| term(side.weight - side.sum, (1.0 - pooled) * side.weight))
                        .sum::<f64>()
            }
            Test::Latency | Test::Mean { .. } => {
                let within = self.variance(before) * before.weight + self.variance(during) * during.weight;
                let between =
                    (during.mean() - before.mean()).powi(2) * before.weight * during.weight / weight;
                weight / 2.0 * (between / within).ln_1p()
            }
        }
    }

    /// The most that so few samples can show if their distribution has a long tail, as latencies do.
    fn rank_limit(&self, before: Point, during: Point) -> f64 {
        let by_rank = during.weight * (1.0 + (before.weight / during.weight).ln_1p());
        match self.test {
            Test::Latency => by_rank,
            Test::Mean { .. } => 1.5 * by_rank,
            _ => f64::INFINITY,
        }
    }

    /// How many times more the baseline varies from chunk to chunk than independent samples would.
    fn wander(&self, baseline: Range<usize>, before: Point) -> f64 {
        let step = baseline.len().div_ceil(BASELINE_CHUNKS);
        let chunks =
            baseline.clone().step_by(step).map(|start| self.over(start..baseline.end.min(start + step)));
        let mut deviations: Vec<f64> = chunks
            .map(|chunk| (chunk.mean() - before.mean()).powi(2) * chunk.weight / self.variance(before))
            .collect();
        deviations.sort_by(f64::total_cmp);
        // The median of a squared standard normal is 0.455. Sparse counts are too lumpy to judge.
        let sparse = matches!(self.test, Test::Rate { .. } | Test::Traffic { .. })
            && before.sum < 2.0 * baseline.len() as f64;
        if deviations.len() < 5 || sparse {
            1.0
        } else {
            (deviations[deviations.len() / 2] / 0.455 / 1.5).clamp(1.0, 1e4)
        }
    }

    /// Whether the baseline holds a stretch as long and nearly as high.
    fn has_precedent(&self, baseline: Range<usize>, before: Point, during: Point) -> bool {
        let bar = before.mean() + 0.7 * (during.mean() - before.mean());
        let mut start = baseline.start;
        (baseline.start + 1..=baseline.end).any(|end| {
            while start + 1 < end && self.over(start + 1..end).weight >= during.weight {
                start += 1;
            }
            let stretch = self.over(start..end);
            stretch.weight >= during.weight && stretch.mean() >= bar
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::SECOND;

    const FAILURES: Test = Test::Share { factor: 3.0, amount: 0.02 };

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn finds_both_ends_of_an_outage(start in 5i64..200, length in 5i64..90, usual in 0u8..3) {
            let failing = start..start + length;
            let points = (0..320).map(|at| Point::share(at * SECOND, 100.0, if failing.contains(&at) { 40.0 } else { f64::from(usual) }));
            let shift = Track::new(FAILURES, points).find(Window::ALL).unwrap();
            assert_eq!((shift.start, shift.end), (failing.start * SECOND, Some(failing.end * SECOND)));
            assert!(shift.strength > 50.0);
        }

        #[test]
        fn steady_noise_is_no_change(failures in proptest::collection::vec(0u8..4, 300)) {
            let points = (0..).zip(failures).map(|(at, count)| Point::share(at * SECOND, 100.0, f64::from(count)));
            assert!(Track::new(FAILURES, points).find(Window::ALL).is_none_or(|shift| shift.strength < 12.0));
        }
    }
}
