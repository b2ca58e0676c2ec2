//! What the running release depends on besides its own code: the flags that it reads and the services that it calls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Excerpt, Reach, index::Index, paths::Paths, words};
use crate::parse::squash;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// Each flag and where it is read, or nothing if no code names it. A flag that may be in unread code is left out.
    pub flags: BTreeMap<String, Option<Use>>,
    /// The services that the broken routes call, by the names of their clients.
    pub peers: BTreeMap<String, Use>,
}

/// A line of code, and the routes that run it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Use {
    pub excerpt: Excerpt,
    pub reach: Reach,
}

impl Survey {
    pub(super) fn of(flags: &[String], index: &Index, paths: &Paths) -> Self {
        let read_all = || index.code_paths().all(|path| index.file(path).is_some());
        let flags = flags.iter().map(|flag| (flag.clone(), flag_use(flag, index, paths)));
        let mut survey = Self {
            flags: flags.filter(|(_, found)| found.is_some() || read_all()).collect(),
            ..Self::default()
        };
        for (file, place) in index.functions() {
            let Some(peer) = peer_of(&index.sources[file].path) else { continue };
            let found = Use::at(index, paths, file, index.sources[file].outline.functions[place].lines.start);
            if found.reach.broken > survey.peers.get(&peer).map_or(0.0, |known| known.reach.broken) {
                survey.peers.insert(peer, found);
            }
        }
        survey
    }
}

impl Use {
    fn at(index: &Index, paths: &Paths, file: usize, line: usize) -> Self {
        let source = &index.sources[file];
        let function =
            source.outline.enclosing(line).and_then(|function| index.find(&source.path, &function.name));
        let mut excerpt = Excerpt {
            path: source.path.clone(),
            line: line as u32 + 1,
            text: source.lines[line].trim().into(),
        };
        excerpt.redact();
        Self { excerpt, reach: paths.reach_of(function) }
    }
}

fn flag_use(flag: &str, index: &Index, paths: &Paths) -> Option<Use> {
    // `live-rates` may be `LIVE_RATES` or `liveRates` in code.
    let name = squash(flag);
    let lines = index.sources.iter().enumerate().flat_map(|(file, source)| {
        source.lines.iter().enumerate().map(move |(line, text)| (file, line, text))
    });
    let naming = lines.filter(|(.., text)| text.len() >= name.len() && squash(text).contains(&name)).take(20);
    naming
        .map(|(file, line, _)| Use::at(index, paths, file, line))
        .max_by(|one, other| one.reach.broken.total_cmp(&other.reach.broken))
}

/// The name that a client's file gives its peer: `TaxClient.java` and `clients/tax.js` call `tax`.
pub fn peer_of(path: &str) -> Option<String> {
    const GENERIC: &str =
        "client clients gateway http https api base rest index init mod utils util errors impl request";
    let mut parts = path.rsplit('/');
    let (name, folder) = (parts.next()?.split('.').next()?, parts.next().unwrap_or_default());
    let is_client = words::mentions(&format!("{folder} {name}").to_lowercase(), &["client", "gateway"]);
    words::split(name)
        .into_iter()
        .find(|word| is_client && !GENERIC.split(' ').any(|generic| generic == word))
}
