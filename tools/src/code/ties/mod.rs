//! What ties a commit to the incident: its stack traces, statements, messages and routes.

mod definitions;
mod messages;
pub(super) mod sql;
mod traces;

use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};

use super::{
    Leads, Tie, Values,
    edit::{Edit, Hunk, Line, essence},
    effects::Recogniser,
    index::Index,
    paths::Paths,
};
use crate::git::Repo;
pub(super) use definitions::Misfit;
pub(super) use traces::Site;

/// Everything that commits are compared with.
pub(super) struct Scene<'a> {
    pub leads: &'a Leads,
    pub recognisers: &'a [(String, Recogniser)],
    pub index: &'a Index,
    pub paths: &'a Paths,
    pub sites: &'a [Site],
    pub misfits: Vec<Misfit>,
    /// Squashed identifiers from the errors and their lines: how they were written, how telling they are, and which error.
    pub identifiers: HashMap<String, (String, f64, usize)>,
    /// From a file's earlier names to its name at the deployed revision.
    pub renamed: HashMap<String, String>,
    pub deployed: Mutex<HashMap<String, Arc<HashSet<String>>>>,
}

impl Scene<'_> {
    /// The essence of each of a file's lines at the deployed revision. Many commits ask for the same file.
    pub fn deployed_lines(&self, repo: &Repo, path: &str) -> Arc<HashSet<String>> {
        let (path, kept) =
            (self.deployed_path(path), || self.deployed.lock().expect("nothing panics while it is held"));
        let known = kept().get(path).cloned();
        known.unwrap_or_else(|| {
            let lines = self.index.text(repo, path).unwrap_or_default().lines().map(essence).collect();
            kept().entry(path.into()).or_insert(Arc::new(lines)).clone()
        })
    }

    pub fn deployed_path<'p>(&'p self, path: &'p str) -> &'p str {
        self.renamed.get(path).map_or(path, String::as_str)
    }
}

/// A changed line that has to do with the incident.
pub(super) struct Finding<'e> {
    pub tie: Tie,
    pub edit: &'e Edit,
    pub hunk: &'e Hunk,
    pub line: &'e Line,
    pub degree: f64,
    pub effect: String,
    pub subject: String,
    pub error: Option<usize>,
    pub values: Option<Values>,
    pub words: Vec<String>,
}

impl<'e> Finding<'e> {
    pub fn new(tie: Tie, edit: &'e Edit, hunk: &'e Hunk, line: &'e Line) -> Self {
        Self {
            tie,
            edit,
            hunk,
            line,
            degree: 1.0,
            effect: String::new(),
            subject: String::new(),
            error: None,
            values: None,
            words: Vec::new(),
        }
    }
}

pub(super) use messages::identifiers;

pub(super) fn find<'e>(edit: &'e Edit, scene: &Scene) -> Vec<Finding<'e>> {
    let changes = edit.net_changes();
    let mut found = traces::find(edit, &changes, scene);
    found.extend(messages::find(edit, &changes, scene));
    found.extend(definitions::find(edit, &changes, scene));
    found.extend(sql::find(edit, &changes, scene));
    found
}
