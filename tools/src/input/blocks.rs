//! Cuts a stream into blocks of whole records.

use std::io::{self, Read};

use super::{Range, open::Input};
use crate::parse::value::strip_controls;

/// Small enough to stay in a core's cache between reading and parsing.
const BLOCK: usize = 256 << 10;
/// Longer lines are skipped and counted.
pub(crate) const LONGEST_LINE: usize = 8 << 20;
/// A file may unpack to this many times its size, once past `FREE_UNPACKED`. Real logs stay far below.
const LARGEST_RATIO: u64 = 500;
const FREE_UNPACKED: u64 = 256 << 20;

pub(crate) struct Blocks {
    text: Box<dyn Read + Send>,
    block_size: usize,
    /// The start of the next block, already read.
    carried: Vec<u8>,
    /// The number of the next block's first line, or 0 where that is unknown.
    line: u64,
    allowance: u64,
    bare_returns: bool,
    ended: bool,
    pub overlong: u64,
    /// Why the stream ended early.
    pub failure: Option<io::Error>,
}

pub(crate) struct Block {
    pub length: usize,
    pub first_line: u64,
}

impl Blocks {
    pub fn open(input: &Input, range: Option<Range>) -> io::Result<Self> {
        let (text, line): (Box<dyn Read + Send>, _) = match range {
            Some(range) if range.from > 0 => (Box::new(input.bytes(range.from, range.to)?), 0),
            Some(range) => (Box::new(input.bytes(0, range.to)?), 1),
            None => (input.text()?, 1),
        };
        let (allowance, bare_returns) =
            (FREE_UNPACKED.max(input.size.saturating_mul(LARGEST_RATIO)), input.bare_returns);
        Ok(Self {
            text,
            block_size: BLOCK,
            carried: Vec::new(),
            line,
            allowance,
            bare_returns,
            ended: false,
            overlong: 0,
            failure: None,
        })
    }

    /// The whole lines among the first `size` bytes or so.
    pub fn sample(input: &Input, size: usize) -> io::Result<Vec<u8>> {
        let mut blocks = Self { block_size: size, ..Self::open(input, None)? };
        let mut buffer = Vec::new();
        let length = blocks.next(&mut buffer, |_| None).map_or(0, |block| block.length);
        buffer.truncate(length);
        blocks.failure.filter(|_| length == 0).map_or(Ok(buffer), Err)
    }

    /// Fills the start of `buffer`. `boundary` says where the last whole record ends among some whole lines.
    pub fn next(
        &mut self,
        buffer: &mut Vec<u8>,
        boundary: impl FnOnce(&[u8]) -> Option<usize>,
    ) -> Option<Block> {
        let mut filled = self.carried.len();
        let mut wanted = filled + self.block_size;
        grow(buffer, wanted);
        buffer[..filled].copy_from_slice(&self.carried);
        let mut skipping = false;
        let lines_end = loop {
            filled = self.fill(&mut buffer[..wanted], filled);
            if skipping {
                let end = memchr::memchr(b'\n', &buffer[..filled]);
                buffer.copy_within(end.unwrap_or(filled)..filled, 0);
                (filled, skipping) = (filled - end.unwrap_or(filled), end.is_none());
            }
            if memchr::memchr(b'\n', &buffer[..filled.min(LONGEST_LINE)]).is_none() && filled >= LONGEST_LINE
            {
                self.overlong += 1;
                skipping = true;
                continue;
            }
            match memchr::memrchr(b'\n', &buffer[..filled]) {
                _ if self.ended => break filled,
                Some(end) => break end + 1,
                None if skipping => {}
                None => {
                    // NUL bytes from `copytruncate` can run for gigabytes.
                    let zeros = buffer[..filled].iter().take_while(|byte| **byte == 0).count();
                    buffer.copy_within(zeros..filled, 0);
                    filled -= zeros;
                    wanted = wanted.max((filled * 2).min(LONGEST_LINE + self.block_size));
                    grow(buffer, wanted);
                }
            }
        };
        let clean = strip_controls(&mut buffer[..lines_end]);
        let length = if self.ended { clean } else { boundary(&buffer[..clean]).unwrap_or(clean) };
        self.carried.clear();
        self.carried.extend_from_slice(&buffer[length..clean]);
        self.carried.extend_from_slice(&buffer[lines_end..filled]);
        let first_line = self.line;
        if self.line != 0 {
            self.line += memchr::memchr_iter(b'\n', &buffer[..length]).count() as u64;
        }
        (length > 0 || !self.ended).then_some(Block { length, first_line })
    }

    fn fill(&mut self, buffer: &mut [u8], mut filled: usize) -> usize {
        while filled < buffer.len() && !self.ended {
            match self.text.read(&mut buffer[filled..]) {
                Ok(read) if read as u64 > self.allowance => {
                    self.fail(io::Error::other(format!("it unpacks to over {LARGEST_RATIO} times its size")))
                }
                Ok(read) => {
                    if self.bare_returns {
                        buffer[filled..filled + read]
                            .iter_mut()
                            .filter(|byte| **byte == b'\r')
                            .for_each(|byte| *byte = b'\n');
                    }
                    (filled, self.allowance, self.ended) =
                        (filled + read, self.allowance - read as u64, read == 0);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => self.fail(error),
            }
        }
        filled
    }

    fn fail(&mut self, error: io::Error) {
        (self.failure, self.ended) = (Some(error), true);
    }
}

fn grow(buffer: &mut Vec<u8>, length: usize) {
    buffer.resize(buffer.len().max(length), 0);
}
