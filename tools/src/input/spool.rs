//! What a source that cannot be read twice gave, in a private file with no name that vanishes with the process.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, sync::Arc};

pub struct Spool {
    /// A path that names the source and the stream, as a file's would.
    pub name: String,
    pub(super) file: Arc<File>,
    pub(super) bytes: Range<u64>,
    /// Its end was cut off, at a time that only its last line tells.
    pub is_truncated: bool,
}

impl Spool {
    /// Text can be put before what it holds, up to `room` bytes in all. The file is sparse, so the room is free.
    pub fn with_room(name: String, room: u64) -> io::Result<Self> {
        Ok(Self { name, file: tempfile::tempfile()?.into(), bytes: room..room, is_truncated: false })
    }

    pub fn of_file(name: String, file: File) -> io::Result<Self> {
        Ok(Self { name, bytes: 0..file.metadata()?.len(), file: file.into(), is_truncated: false })
    }

    pub fn of_text(name: String, text: &[u8]) -> io::Result<Self> {
        let mut spool = Self::with_room(name, 0)?;
        spool.append(text).map(|()| spool)
    }

    pub fn append(&mut self, text: &[u8]) -> io::Result<()> {
        self.file.write_all_at(text, self.bytes.end)?;
        self.bytes.end += text.len() as u64;
        Ok(())
    }

    pub fn prepend(&mut self, text: &[u8]) -> io::Result<()> {
        let start = self.bytes.start.checked_sub(text.len() as u64).ok_or(io::ErrorKind::StorageFull)?;
        self.file.write_all_at(text, start)?;
        self.bytes.start = start;
        Ok(())
    }

    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}
