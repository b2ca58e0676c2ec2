//! How much of a stack trace's vocabulary each commit's diff shares, by BM25. It orders suspects that no line ties.

use foldhash::HashMap;

use super::{Leads, edit::Edit, ties::Site, words};

/// BM25's usual saturation and length normalisation.
const K1: f64 = 1.2;
const B: f64 = 0.5;
const MOST_LINES: usize = 1500;

/// The stems of the errors and their frames, each with its place in a [`Tally`] and its weight.
pub(super) struct Vocabulary(HashMap<String, (usize, f64)>);

/// How often one diff uses each stem, and how long it is.
pub(super) struct Tally {
    counts: Vec<u32>,
    length: usize,
}

fn stems(text: &str) -> impl Iterator<Item = String> {
    let telling = words::split(text).into_iter().filter(|word| word.starts_with(char::is_alphabetic));
    telling.map(|word| words::singular(&word).to_owned())
}

impl Vocabulary {
    pub fn of(leads: &Leads, sites: &[Site]) -> Self {
        let mut terms = HashMap::<String, (usize, f64)>::default();
        let mut add = |text: &str, weight: f64| {
            for stem in stems(text).filter(|stem| !words::is_common(stem)) {
                let place = terms.len();
                let term = terms.entry(stem).or_insert((place, 0.0));
                term.1 = term.1.max(weight);
            }
        };
        for site in sites {
            let weight = site.weight();
            add(&site.function, weight);
            add(site.path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or(""), weight);
            add(site.line.as_ref().map_or("", |(_, text)| text), 0.7 * weight);
        }
        for trace in leads.errors.iter().map(|lead| &lead.trace).filter(|trace| !trace.frames.is_empty()) {
            trace.errors.iter().take(3).for_each(|error| add(error, 1.0));
            trace
                .frames
                .iter()
                .take(4)
                .for_each(|frame| add(&format!("{} {}", frame.function, frame.source), 0.6));
        }
        Self(terms)
    }

    pub fn tally(&self, edits: &[Edit]) -> Tally {
        let mut tally = Tally { counts: vec![0; self.0.len()], length: 0 };
        let texts = edits.iter().filter(|edit| !self.0.is_empty() && edit.changes().next().is_some());
        let texts = texts.flat_map(|edit| edit.changes().map(|(_, line)| &line.text).chain([&edit.path]));
        for stem in texts.take(MOST_LINES).flat_map(|text| stems(text)) {
            tally.length += 1;
            if let Some((place, _)) = self.0.get(&stem) {
                tally.counts[*place] += 1;
            }
        }
        tally
    }

    /// From 0 to 1 for each diff, or nothing where there is no trace to compare with.
    pub fn affinities(&self, tallies: &[Tally]) -> Option<Vec<f64>> {
        let live = tallies.iter().filter(|tally| tally.length > 0).count() as f64;
        let usual = tallies.iter().map(|tally| tally.length as f64).sum::<f64>() / live.max(1.0);
        let mut scores = vec![0.0; tallies.len()];
        let mut terms: Vec<_> = self.0.values().copied().collect();
        // Sums must not depend on a hash map's order.
        terms.sort_by_key(|(place, _)| *place);
        for (place, weight) in terms {
            let users = tallies.iter().filter(|tally| tally.counts[place] > 0).count() as f64;
            let rarity = (1.0 + (live - users + 0.5) / (users + 0.5)).ln();
            for (score, tally) in scores.iter_mut().zip(tallies).filter(|(_, tally)| tally.counts[place] > 0)
            {
                let count = f64::from(tally.counts[place]);
                *score +=
                    weight * rarity * count / (count + K1 * (1.0 - B + B * tally.length as f64 / usual));
            }
        }
        let best = scores.iter().copied().reduce(f64::max).filter(|best| *best > 0.0)?;
        Some(scores.into_iter().map(|score| score / best).collect())
    }
}
