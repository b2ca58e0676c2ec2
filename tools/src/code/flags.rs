//! Finds where the code reads a feature flag.

use serde::{Deserialize, Serialize};

use super::{Excerpt, Reach, index::Index, paths::Paths};
use crate::parse::squash;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlagUse {
    pub flag: String,
    /// The line that names it and the routes that run that line, unless no code names it.
    pub place: Option<(Excerpt, Reach)>,
}

/// Nothing where too little of the code was read to say that a flag is unused.
pub(super) fn uses(flags: &[String], index: &Index, paths: &Paths) -> Vec<FlagUse> {
    let read_all = || index.code_paths().all(|path| index.file(path).is_some());
    let find = |flag: &String| {
        // `live-rates` may be `LIVE_RATES` or `liveRates` in code.
        let name = squash(flag);
        let lines = index
            .sources
            .iter()
            .flat_map(|source| source.lines.iter().enumerate().map(move |line| (source, line)));
        let places = lines
            .filter(|(_, (_, text))| text.len() >= name.len() && squash(text).contains(&name))
            .take(20)
            .map(|(source, (number, text))| {
                let function = source
                    .outline
                    .enclosing(number)
                    .and_then(|function| index.find(&source.path, &function.name));
                let mut excerpt =
                    Excerpt { path: source.path.clone(), line: number as u32 + 1, text: format!(" {text}") };
                excerpt.redact();
                (excerpt, paths.reach_of(function))
            });
        let place = places.max_by(|one, other| one.1.broken.total_cmp(&other.1.broken));
        (place.is_some() || read_all()).then(|| FlagUse { flag: flag.clone(), place })
    };
    flags.iter().filter_map(find).collect()
}
