//! From what the user typed to a list of files.

use std::{
    cell::RefCell,
    collections::HashSet,
    fs::{File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::open::Input;

/// More files than this are refused: the folder is probably not the one that was meant.
const MOST_FILES: usize = 20_000;

/// A place or file that gave no records, and why.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unusable {
    #[error("{0} does not exist; check the path")]
    Missing(String),
    #[error("{0} matches no file; check the pattern")]
    NoMatch(String),
    #[error("{0} is an empty folder; point at the folder that holds the logs")]
    EmptyFolder(String),
    #[error("{0} holds more than {MOST_FILES} files; point at a smaller folder, or use a glob")]
    TooMany(String),
    #[error("{0} is empty; check that the service logs there")]
    Empty(String),
    #[error("{0} is a binary file; export it as text or JSON (gzip and zstd are the only compressions read)")]
    Binary(String),
    #[error("{0} is a tar archive; unpack it first")]
    Archive(String),
    #[error(
        "{0} has no timestamps that Coroner recognises; log with times, or describe the layout under [[formats]] in coroner.toml"
    )]
    Timeless(String),
    #[error("{0} cannot be read ({1}); check that it is whole and that this user may read it")]
    Unreadable(String, String),
    #[error(
        "{0} is a link that leads out of the service's folders; if it should be read, add its target's folder to `roots`"
    )]
    Outside(String),
    /// A remote source, and what kept it from being read whole.
    #[error("{0} {1}")]
    Fetched(String, String),
}

impl Unusable {
    /// Whether it may be readable a moment later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Missing(_) | Self::NoMatch(_) | Self::Unreadable(..) | Self::Fetched(..))
    }

    pub fn name(&self) -> &str {
        use Unusable::*;
        let (Missing(name)
        | NoMatch(name)
        | EmptyFolder(name)
        | TooMany(name)
        | Empty(name)
        | Binary(name)
        | Archive(name)
        | Timeless(name)
        | Outside(name)
        | Fetched(name, _)
        | Unreadable(name, _)) = self;
        name
    }
}

pub(super) fn discover(places: &[String], roots: &[PathBuf]) -> (Vec<Input>, Vec<Unusable>) {
    let real_roots: Vec<PathBuf> = roots.iter().filter_map(|root| root.canonicalize().ok()).collect();
    // Compared by identity too, in case the link is swapped between the two looks.
    let is_allowed = |path: &Path, identity: (u64, u64)| {
        roots.is_empty()
            || path.canonicalize().is_ok_and(|real| {
                real_roots.iter().any(|root| real.starts_with(root))
                    && real.symlink_metadata().is_ok_and(|found| (found.dev(), found.ino()) == identity)
            })
    };
    let (mut inputs, mut unusable) = (Vec::new(), Vec::new());
    for place in places {
        match expand(place, &is_allowed) {
            Ok(found) => found.into_iter().for_each(|input| {
                input.map(|input| inputs.push(input)).unwrap_or_else(|problem| unusable.push(problem))
            }),
            Err(problem) => unusable.push(problem),
        }
    }
    // Links and overlapping arguments reach one file by several paths.
    let mut seen = HashSet::new();
    inputs.retain(|input| seen.insert(input.identity));
    (inputs, unusable)
}

fn expand(
    place: &str,
    is_allowed: &dyn Fn(&Path, (u64, u64)) -> bool,
) -> Result<Vec<Result<Input, Unusable>>, Unusable> {
    let unreadable =
        |path: &Path, error: io::Error| Unusable::Unreadable(path.display().to_string(), error.to_string());
    let path = Path::new(place);
    if place == "-" {
        return Ok(vec![Input::spool("stdin", io::stdin().lock()).map_err(|error| unreadable(path, error))]);
    }
    let roots: Vec<PathBuf> = match path.metadata() {
        Ok(found) if found.is_dir() || found.is_file() => vec![path.into()],
        Ok(found) if !is_allowed(path, (found.dev(), found.ino())) => {
            return Err(Unusable::Outside(place.into()));
        }
        // A pipe, as from `<(kubectl logs …)`.
        Ok(_) => {
            return Ok(vec![
                File::open(path)
                    .and_then(|pipe| Input::spool(place, pipe))
                    .map_err(|error| unreadable(path, error)),
            ]);
        }
        Err(_) if place.contains(['*', '?', '[']) => {
            glob::glob(place).into_iter().flatten().flatten().collect()
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Unusable::Missing(place.into())),
        Err(error) => return Err(unreadable(path, error)),
    };
    let outside = |path: &Path| Unusable::Outside(path.display().to_string());
    let refused = RefCell::new(Vec::new());
    let is_walked = |entry: &walkdir::DirEntry| {
        let is_visible = entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
        let leads_out =
            |found: Metadata| found.is_dir() && !is_allowed(entry.path(), (found.dev(), found.ino()));
        if is_visible && entry.path_is_symlink() && entry.path().metadata().is_ok_and(leads_out) {
            refused.borrow_mut().push(Err(outside(entry.path())));
            return false;
        }
        is_visible
    };
    let entries = roots.iter().flat_map(|root| {
        WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_walked)
    });
    let found = entries.filter_map(|entry| match entry {
        Ok(entry) if entry.file_type().is_file() => Some(match Input::file(entry.path(), entry.depth()) {
            Ok(input) if is_allowed(entry.path(), input.identity) => Ok(input),
            Ok(_) => Err(outside(entry.path())),
            Err(error) => Err(unreadable(entry.path(), error)),
        }),
        Err(error) if error.loop_ancestor().is_none() => {
            let place = error.path().unwrap_or(path).to_owned();
            Some(Err(unreadable(&place, error.into())))
        }
        _ => None,
    });
    let mut found: Vec<_> = found.take(MOST_FILES + 1).collect();
    found.extend(refused.take());
    match found.len() {
        0 if roots.is_empty() => Err(Unusable::NoMatch(place.into())),
        0 => Err(Unusable::EmptyFolder(place.into())),
        count if count > MOST_FILES => Err(Unusable::TooMany(place.into())),
        _ => Ok(found),
    }
}
