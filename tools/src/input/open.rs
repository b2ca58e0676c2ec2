//! One file as a stream of UTF-8 text, whatever its compression and encoding.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    Spool,
    documents::{self, Documents},
};
use crate::time::{Micros, SECOND};

const LARGEST_SPOOL: u64 = 16 << 30;
const TAIL: usize = 32 << 10;
/// The end of a compressed file is only looked at where the file is no larger than this.
const SMALL_COMPRESSED: u64 = 2 << 20;

#[derive(Clone)]
enum Place {
    Path(PathBuf),
    /// A file with no name, and where in it the content starts.
    Spool(Arc<File>, u64),
}

#[derive(Clone, Copy, PartialEq)]
enum Packing {
    Plain,
    Utf16,
    Gzip,
    Zstd,
}

#[derive(Clone)]
pub(crate) struct Input {
    pub name: String,
    /// The size when it was found. What is appended later is not read.
    pub size: u64,
    pub modified: Micros,
    pub identity: (u64, u64),
    /// How many folders below the given one it lies.
    pub depth: usize,
    /// Lines end in a carriage return alone.
    pub bare_returns: bool,
    pub is_archive: bool,
    pub is_truncated: bool,
    place: Place,
    packing: Packing,
    is_document: bool,
}

impl Input {
    pub fn file(path: &Path, depth: usize) -> io::Result<Self> {
        Ok(Self { depth, ..Self::new(&path.to_string_lossy(), &path.metadata()?, Place::Path(path.into())) })
    }

    pub fn spool(name: &str, pipe: impl Read) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        if io::copy(&mut pipe.take(LARGEST_SPOOL), &mut file)? == LARGEST_SPOOL {
            return Err(io::Error::other("a pipe may carry 16 GiB at most"));
        }
        Self::spooled(Spool::of_file(name.into(), file)?)
    }

    pub fn spooled(spool: Spool) -> io::Result<Self> {
        let (size, depth, is_truncated) = (spool.size(), spool.name.matches('/').count(), spool.is_truncated);
        let input = Self::new(
            &spool.name,
            &spool.file.metadata()?,
            Place::Spool(spool.file.clone(), spool.bytes.start),
        );
        Ok(Self { size, depth, is_truncated, ..input })
    }

    fn new(name: &str, found: &std::fs::Metadata, place: Place) -> Self {
        let (size, modified, identity) =
            (found.len(), found.mtime().saturating_mul(SECOND), (found.dev(), found.ino()));
        Self {
            name: name.into(),
            size,
            modified,
            identity,
            depth: 0,
            bare_returns: false,
            is_archive: false,
            is_truncated: false,
            place,
            packing: Packing::Plain,
            is_document: false,
        }
    }

    /// Tells the compression and framing from the first bytes.
    pub fn sniff(&mut self) -> io::Result<()> {
        let mut head = Vec::new();
        self.bytes(0, self.size.min(4))?.read_to_end(&mut head)?;
        self.packing = match head[..] {
            [0x1f, 0x8b, ..] => Packing::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Packing::Zstd,
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Packing::Utf16,
            _ => Packing::Plain,
        };
        head.clear();
        // A damaged archive still gives what precedes the damage.
        if let Err(error) = self.text()?.take(4096).read_to_end(&mut head)
            && head.is_empty()
        {
            return Err(error);
        }
        self.is_archive = head.get(257..262) == Some(b"ustar");
        self.is_document = documents::starts(&head);
        self.bare_returns = head.trim_ascii_end().contains(&b'\r') && !head.contains(&b'\n');
        Ok(())
    }

    pub fn is_seekable(&self) -> bool {
        self.packing == Packing::Plain && !self.is_document && !self.bare_returns
    }

    pub fn bytes(&self, from: u64, to: u64) -> io::Result<Stretch> {
        let (file, start) = match &self.place {
            Place::Path(path) => (Arc::new(File::open(path)?), 0),
            Place::Spool(file, start) => (file.clone(), *start),
        };
        let found = file.metadata()?;
        if (found.dev(), found.ino()) != self.identity {
            return Err(io::Error::other("it was rotated while being read"));
        }
        Ok(Stretch { file, start, from, to })
    }

    pub fn text(&self) -> io::Result<Box<dyn Read + Send>> {
        let stored = self.bytes(0, self.size)?;
        let bytes: Box<dyn Read + Send> = match self.packing {
            Packing::Gzip => {
                Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(64 << 10, stored)))
            }
            Packing::Zstd => Box::new(zstd::Decoder::new(stored)?),
            Packing::Plain | Packing::Utf16 => Box::new(stored),
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(if self.is_document { Box::new(Documents::new(text)) } else { Box::new(text) })
    }

    /// The last whole lines and whether they are the whole file, or nothing where reaching them is costly.
    pub fn tail(&self) -> io::Result<Option<(Vec<u8>, bool)>> {
        let from = self.size.saturating_sub(TAIL as u64);
        let (mut text, mut is_whole): (Box<dyn Read>, _) = match () {
            () if self.is_seekable() && from > 0 => (Box::new(self.bytes(from, self.size)?), false),
            () if self.size <= SMALL_COMPRESSED => (Box::new(self.text()?.take(SMALL_COMPRESSED * 50)), true),
            () => return Ok(None),
        };
        let mut tail = Vec::new();
        while text.by_ref().take(8 * TAIL as u64).read_to_end(&mut tail)? > 0 {
            is_whole &= tail.len() <= TAIL;
            tail.drain(..tail.len().saturating_sub(TAIL));
        }
        let length = crate::parse::value::strip_controls(&mut tail);
        let lines = if is_whole { &tail[..length] } else { crate::bytes::split_line(&tail[..length]).1 };
        Ok(Some((lines.to_vec(), is_whole)))
    }
}

/// A byte range of a file. It reads by position, so that several can share one open file.
pub(crate) struct Stretch {
    file: Arc<File>,
    start: u64,
    from: u64,
    to: u64,
}

impl Stretch {
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, self.start + offset)
    }
}

impl Read for Stretch {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(usize::try_from(self.to - self.from).unwrap_or(usize::MAX));
        let read = self.read_at(&mut buffer[..wanted], self.from)?;
        if read == 0 && wanted > 0 {
            return Err(io::Error::other("it was truncated while being read"));
        }
        self.from += read as u64;
        Ok(read)
    }
}
