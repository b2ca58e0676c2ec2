//! Keeps a line from being counted twice when a rotated set repeats it: `app.log.1` beside `app.log.1.gz`,
//! or a copy whose end is the next file's start.

use std::{io::Read, ops::Range, path::Path};

use super::{LogFile, groups, open::Input};

/// Files with other names must share this much of their start to be taken for copies.
const SAME_START: usize = 1024;
/// A first line that keeps recurring is an ordinary repeated line, not a seam.
const MOST_TRIES: usize = 8;

/// Points each file at the one that may repeat its end.
pub(super) fn link(files: &mut [LogFile]) {
    let sets: Vec<_> =
        groups(files, |file| (Path::new(file.name()).parent().map(Path::to_owned), file.stream.clone()))
            .collect();
    let copies: Vec<_> = groups(files, |file| {
        file.sample.get(..SAME_START).ok_or_else(|| file.name().to_owned()).map(<[u8]>::to_vec)
    })
    .collect();
    for mut group in sets.into_iter().chain(copies) {
        group.sort_by_key(|index| (files[*index].first_time(), files[*index].input.size, *index));
        group.windows(2).for_each(|pair| files[pair[0]].successor = Some(pair[1]));
    }
}

/// Follows a file's successor alongside it, from the place where the successor's first line appears.
pub(crate) struct Overlap {
    successor: Input,
    first_line: Vec<u8>,
    following: Option<Box<dyn Read + Send>>,
    tries: usize,
}

impl Overlap {
    pub fn with(successor: &LogFile) -> Self {
        Self {
            successor: successor.input.clone(),
            first_line: successor.sample.clone(),
            following: None,
            tries: 0,
        }
    }

    /// The part of the block that the successor holds too.
    pub fn repeated(&mut self, block: &[u8]) -> Option<Range<usize>> {
        if self.following.is_some() {
            return self.follow(block, 0);
        }
        let starts_line = |at: &usize| *at == 0 || block[*at - 1] == b'\n';
        let seams: Vec<usize> = memchr::memmem::find_iter(block, &self.first_line)
            .filter(starts_line)
            .take(MOST_TRIES - self.tries)
            .collect();
        seams.into_iter().find_map(|seam| {
            self.tries += 1;
            self.following = self.successor.text().ok();
            self.follow(block, seam)
        })
    }

    fn follow(&mut self, block: &[u8], from: usize) -> Option<Range<usize>> {
        let mut successor = self.following.take()?;
        let mut theirs = Vec::new();
        successor.by_ref().take((block.len() - from) as u64).read_to_end(&mut theirs).ok()?;
        if theirs.is_empty() || !block[from..].starts_with(&theirs) {
            return None;
        }
        self.following = Some(successor);
        Some(from..from + theirs.len())
    }
}
