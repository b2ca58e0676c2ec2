//! Says which runs have a live process. The system lets go of a lock when its holder dies.

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
};

pub struct Lease {
    path: PathBuf,
    _locked: File,
}

impl Lease {
    /// Nothing if another process has the run.
    pub fn take(data_dir: &Path, run: &str) -> io::Result<Option<Self>> {
        super::create_private(&data_dir.join("running"))?;
        let path = data_dir.join("running").join(run);
        let file = File::create(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { path, _locked: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn is_held(data_dir: &Path, run: &str) -> bool {
        File::open(data_dir.join("running").join(run)).is_ok_and(|file| file.try_lock_shared().is_err())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A file left behind is unlocked, and so harmless.
        let _ = std::fs::remove_file(&self.path);
    }
}
