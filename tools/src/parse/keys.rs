//! Remembers the keys of a file, so that each name is interpreted once and the next key can be guessed.

use std::{collections::BTreeMap, hash::BuildHasher, sync::Arc};

use foldhash::{HashMap, fast::FixedState};
use wide::u8x16;

use super::names::{self, Meaning, Role};

/// Past this many distinct keys the memory starts again. Only logs that use data as keys get there.
const MOST_KEYS: usize = 4096;

pub(super) type KeyId = u16;

#[derive(Clone)]
pub(super) struct Key {
    /// The text from the end of the previous value to the start of this one, such as `,"level":`.
    lead: [u8x16; 2],
    lead_mask: u32,
    pub lead_length: u8,
    /// The key that came next last time, and for an object the key that came first in it.
    pub next: KeyId,
    pub first_child: KeyId,
    pub meaning: Option<Meaning>,
    path: Arc<str>,
}

#[derive(Clone)]
pub struct Keys {
    keys: Vec<Key>,
    by_hash: HashMap<u64, KeyId>,
    own: BTreeMap<Role, String>,
}

impl Keys {
    /// Stands for the top of a record, and for "no guess".
    pub(super) const ROOT: KeyId = 0;

    pub fn new(own: BTreeMap<Role, String>) -> Self {
        let lead = [u8x16::splat(0); 2];
        let root = Key {
            lead,
            lead_mask: 0,
            lead_length: 0,
            next: 0,
            first_child: 0,
            meaning: None,
            path: "".into(),
        };
        Self { keys: vec![root], by_hash: HashMap::default(), own }
    }

    pub fn meaning(&self, path: &str) -> Option<Meaning> {
        names::meaning(path, &self.own)
    }

    /// Every key met so far that has a meaning.
    pub fn understood(&self) -> impl Iterator<Item = (&str, Meaning)> {
        self.keys.iter().filter_map(|key| Some((&*key.path, key.meaning?)))
    }

    pub fn has_seen(&self, path: &str) -> bool {
        self.keys.iter().any(|key| &*key.path == path)
    }

    #[inline(always)]
    pub(super) fn start_record(&mut self) {
        if self.keys.len() >= MOST_KEYS {
            *self = Self::new(std::mem::take(&mut self.own));
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, id: KeyId) -> &Key {
        &self.keys[usize::from(id)]
    }

    /// Whether the text at `from` leads into the key `guess`.
    #[inline(always)]
    pub(super) fn confirms(&self, guess: KeyId, text: &[u8], from: usize) -> bool {
        let key = self.get(guess);
        let Some((low, rest)) = text.get(from..).and_then(<[u8]>::split_first_chunk::<16>) else {
            return false;
        };
        let mut same = u8x16::from_array(*low).simd_eq(key.lead[0]).to_bitmask();
        if key.lead_length > 16 {
            same |= rest
                .first_chunk()
                .map_or(0, |high| u8x16::from_array(*high).simd_eq(key.lead[1]).to_bitmask() << 16);
        }
        key.lead_length != 0 && same & key.lead_mask == key.lead_mask
    }

    /// The key `name` of the object `parent`, met after `previous` and written as `lead`.
    #[inline]
    pub(super) fn meet(&mut self, parent: KeyId, previous: Option<KeyId>, lead: &[u8], name: &[u8]) -> KeyId {
        let hash = FixedState::with_seed(u64::from(parent)).hash_one(lead);
        let id = match self.by_hash.get(&hash) {
            Some(id) => *id,
            None => self.add(hash, parent, lead, name),
        };
        match previous {
            Some(previous) => self.keys[usize::from(previous)].next = id,
            None => self.keys[usize::from(parent)].first_child = id,
        }
        id
    }

    #[cold]
    fn add(&mut self, hash: u64, parent: KeyId, lead: &[u8], name: &[u8]) -> KeyId {
        if self.keys.len() >= 2 * MOST_KEYS || name.len() > 200 {
            return Self::ROOT;
        }
        let name = String::from_utf8_lossy(name);
        let path = if parent == Self::ROOT {
            name.into_owned()
        } else {
            format!("{}.{name}", self.get(parent).path)
        };
        let length = if lead.len() <= 32 { lead.len() } else { 0 };
        let mut halves = [[0; 16]; 2];
        halves.as_flattened_mut()[..length].copy_from_slice(&lead[..length]);
        self.keys.push(Key {
            lead: halves.map(u8x16::from_array),
            lead_mask: ((1u64 << length) - 1) as u32,
            lead_length: length as u8,
            next: Self::ROOT,
            first_child: Self::ROOT,
            meaning: self.meaning(&path),
            path: path.into(),
        });
        let id = (self.keys.len() - 1) as KeyId;
        self.by_hash.insert(hash, id);
        id
    }
}
