//! Keeps whole the few lines that may tell of a deploy, a restart or a flag, from inside the window or before it.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::bytes::Regex;

use super::sample::Sample;
use crate::{
    bytes::text,
    parse::{Record, Role},
};

static TELLING: LazyLock<Regex> = LazyLock::new(|| {
    let words = "deploy|release|roll|revision|version|flag|toggle|migrat|start|^stopp|shutting down|graceful|sigterm|signal..?term|boot|listening|ready to|reload|upgrad|image|canary|build";
    Regex::new(words).expect("a valid pattern")
});
/// A line that recurs more often than this tells of routine work.
const MOST_OF_A_SHAPE: usize = 300;
const MOST_NOTICES: usize = 4000;
const MOST_SHAPES: usize = 50_000;

#[derive(Clone, Debug)]
pub struct Notice {
    pub sample: Sample,
    pub service: String,
    pub message: String,
    pub version: String,
    pub flag: String,
    /// It comes from a file that is named as a record of changes.
    pub from_change_log: bool,
    shape: u64,
}

#[derive(Default)]
pub struct Notices {
    pub list: Vec<Notice>,
    /// How many more lines of each shape may be kept.
    room: HashMap<u64, usize>,
}

impl Notices {
    #[inline]
    pub(super) fn consider(
        &mut self,
        record: &Record,
        file: usize,
        from_change_log: bool,
        service: impl FnOnce() -> String,
    ) {
        let fields = record.fields;
        if !from_change_log {
            if self.room.len() >= MOST_SHAPES {
                self.room.clear();
            }
            let room = self.room.entry(record.shape).or_insert_with(|| {
                let message = fields.bytes(Role::Message);
                let lower = message[..message.len().min(300)].to_ascii_lowercase();
                let bare_change = message.is_empty() && (fields.has(Role::Version) || fields.has(Role::Flag));
                let tells = !fields.has(Role::Method) && (bare_change || TELLING.is_match(&lower));
                usize::from(tells) * (MOST_OF_A_SHAPE + 1)
            });
            if *room == 0 {
                return;
            }
            *room -= 1;
        }
        let [message, version, flag] = [Role::Message, Role::Version, Role::Flag].map(|role| {
            let value = fields.bytes(role);
            text(&value[..value.len().min(600)])
        });
        let sample = Sample::brief(record, file);
        self.list.push(Notice {
            sample,
            service: service(),
            message,
            version,
            flag,
            from_change_log,
            shape: record.shape,
        });
        if self.list.len() > 2 * MOST_NOTICES {
            self.finish();
        }
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        self.list.append(&mut other.list);
    }

    pub(super) fn finish(&mut self) {
        let mut counts = HashMap::<u64, usize>::default();
        self.list.iter().for_each(|notice| *counts.entry(notice.shape).or_default() += 1);
        self.list.retain(|notice| notice.from_change_log || counts[&notice.shape] <= MOST_OF_A_SHAPE);
        self.list.sort_by_key(|notice| (notice.from_change_log, notice.sample.order()));
        self.list.drain(..self.list.len().saturating_sub(MOST_NOTICES));
        self.list.sort_by_key(|notice| notice.sample.order());
    }
}
