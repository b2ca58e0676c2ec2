//! Merges rows that differ in one part only, such as `/books/dune` and `/books/emma`, and bounds their number.

use std::{hash::BuildHasher, sync::Arc};

use foldhash::{HashMap, fast::FixedState};

use super::{
    naming::{ANY_ID, ANY_WORD},
    table::{Key, Row, Table},
};
use crate::parse::{Kind, Level};

pub const OTHER: &str = "(other)";
/// A row this rare joins a family of `SMALL_FAMILY` or more. Any row joins a `LARGE_FAMILY`.
const RARE: u64 = 4;
const SMALL_FAMILY: usize = 8;
const LARGE_FAMILY: usize = 150;

fn separator(kind: Kind) -> Option<(char, &'static str)> {
    match kind {
        Kind::Request | Kind::Call | Kind::Span => Some(('/', ANY_ID)),
        Kind::Message => Some((' ', ANY_WORD)),
        Kind::Statement | Kind::Metric => None,
    }
}

/// The families that a key could belong to: for each part that could vary, its place and the hash of the rest.
fn families(key: &Key) -> Vec<(usize, u64)> {
    let Some((separator, _)) = separator(key.kind) else { return Vec::new() };
    let hasher = FixedState::default();
    let parts: Vec<u64> = key.text.split(separator).enumerate().map(|part| hasher.hash_one(part)).collect();
    let whole =
        parts.iter().fold(hasher.hash_one((key.kind, &key.service, &key.stream, key.level)), |sum, part| {
            sum.wrapping_add(*part)
        });
    let varying =
        if separator == '/' { 1..parts.len() } else { 0..parts.len() * usize::from(parts.len() > 2) };
    varying.map(|place| (place, whole.wrapping_sub(parts[place]))).collect()
}

fn opened(key: &Key, place: usize) -> Key {
    let (separator, any) = separator(key.kind).expect("only kinds with parts have families");
    let parts: Vec<&str> = key
        .text
        .split(separator)
        .enumerate()
        .map(|(index, part)| if index == place { any } else { part })
        .collect();
    Key { text: parts.join(&separator.to_string()), ..key.clone() }
}

impl Table {
    pub(super) fn known_family(&self, key: Key) -> Key {
        let known = (!self.families.is_empty())
            .then(|| families(&key).into_iter().find(|(_, family)| self.families.contains(family)));
        known.flatten().map_or(key.clone(), |(place, _)| opened(&key, place))
    }

    /// Merges families, then files the least important rows under "(other)" until at most `keep` remain.
    pub(super) fn fold(&mut self, keep: usize) {
        let mut sizes = HashMap::<u64, (usize, usize)>::default();
        let memberships: Vec<_> = self.rows.iter().map(|row| families(&row.key)).collect();
        for (row, families) in self.rows.iter().zip(&memberships) {
            for (_, family) in families {
                let (all, rare) = sizes.entry(*family).or_default();
                (*all, *rare) = (*all + 1, *rare + usize::from(row.count <= RARE));
            }
        }
        let typical = median_count(&self.rows);
        let mut moved = Vec::new();
        for (mut row, families) in self.take_rows().into_iter().zip(memberships) {
            if let Some((place, family)) = families.into_iter().max_by_key(|(_, family)| sizes[family]) {
                let (all, rare) = sizes[&family];
                // A busy route among a scanner's thousands of guesses keeps its name.
                if (all >= LARGE_FAMILY && row.count <= 50 * typical)
                    || (rare >= SMALL_FAMILY && row.count <= RARE)
                {
                    row.key = Arc::new(opened(&row.key, place));
                }
                if all >= LARGE_FAMILY && self.families.len() < self.budget.rows {
                    self.families.insert(family);
                }
            }
            moved.push(self.insert(row));
        }
        self.redirect(&moved);
        if self.rows.len() <= keep {
            return;
        }
        let mut rows: Vec<(usize, Row)> = self.take_rows().into_iter().enumerate().collect();
        rows.sort_by_cached_key(|(_, row)| {
            (std::cmp::Reverse((row.count > RARE, row.key.level >= Level::Warn, row.count)), row.key.clone())
        });
        for (place, (former, mut row)) in rows.into_iter().enumerate() {
            if place >= keep * 3 / 4 && row.key.text != OTHER {
                self.folded += row.count;
                // With thousands of services, even one spare row for each would be too many.
                let service = if self.rows.len() < keep { row.key.service.clone() } else { OTHER.into() };
                let stream = if self.rows.len() < keep { row.key.stream.clone() } else { OTHER.into() };
                row.key = Arc::new(Key {
                    service,
                    stream,
                    text: OTHER.into(),
                    detail: String::new(),
                    version: String::new(),
                    ..*row.key
                });
            }
            moved[former] = self.insert(row);
        }
        self.redirect(&moved);
    }

    /// Keeps each shortcut on its row, given the new place of every former one.
    fn redirect(&mut self, moved: &[usize]) {
        self.shortcuts.values_mut().for_each(|index| *index = moved[*index as usize] as u32);
    }

    fn take_rows(&mut self) -> Vec<Row> {
        self.by_key.clear();
        std::mem::take(&mut self.rows)
    }
}

fn median_count(rows: &[Row]) -> u64 {
    let mut counts: Vec<u64> = rows.iter().map(|row| row.count).collect();
    counts.sort_unstable();
    counts.get(counts.len() / 2).map_or(1, |count| (*count).max(1))
}
