//! Credentials in settings, and the small files that people write.

use std::{
    fmt,
    io::Read,
    path::{Path, PathBuf},
};

use serde::Deserialize;

const LARGEST_FILE: u64 = 4 << 20;

/// Its message names the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(String);

impl From<Unreadable> for String {
    fn from(problem: Unreadable) -> Self {
        problem.0
    }
}

/// Read only by the process that needs it.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = r#"write a secret as "text", { env = "NAME" } or { file = "PATH" }"#)]
pub enum Secret {
    Text(String),
    Variable { env: String },
    File { file: PathBuf },
}

impl Secret {
    /// From then on, redaction removes it from any text, such as a server's error that repeats it.
    pub fn read(&self) -> Result<String, Unreadable> {
        let (text, place) = match self {
            Self::Text(text) => (text.clone(), "a secret in the settings".into()),
            Self::Variable { env } => {
                (std::env::var(env).map_err(|_| Unreadable(format!("{env} is not set")))?, env.clone())
            }
            Self::File { file } => (read_text(file)?, file.display().to_string()),
        };
        if text.trim().is_empty() {
            return Err(Unreadable(format!("{place} is empty")));
        }
        crate::redact::hide(text.trim());
        Ok(text.trim().into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("[secret]")
    }
}

/// A small file that a person wrote or saved.
pub fn read_text(path: &Path) -> Result<String, Unreadable> {
    let problem = |what: String| Unreadable(format!("{} {what}", path.display()));
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    let size = read.map_err(|error| problem(format!("cannot be read; check the path: {error}")))?;
    if size as u64 > LARGEST_FILE {
        return Err(problem(format!("is over {} MiB; check the path", LARGEST_FILE >> 20)));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (_, _, true) => Err(problem("is not UTF-8 text; save it as UTF-8".into())),
        (text, ..) => Ok(text.into()),
    }
}
