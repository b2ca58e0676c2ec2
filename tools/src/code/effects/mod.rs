//! Recognises what a diff does, across languages.

mod environment;
mod phrases;
mod settings;
mod structure;
mod upgrades;

use serde::{Deserialize, Serialize};

use super::{
    edit::{Edit, FileKind},
    ties::{Finding, Scene},
};

/// How to recognise one effect in a diff. Phrases are matched in lower case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recogniser {
    /// Fewer lines hold one of these than before.
    pub removes: Vec<String>,
    /// More lines hold one of these than before.
    pub adds: Vec<String>,
    /// A line with one of these was rewritten.
    pub rewrites: Vec<String>,
    /// A line counts as rewritten only if its quoted text changed.
    pub in_quotes: bool,
    /// Lines with one of these do not count.
    pub except: Vec<String>,
    /// A value falls, or rises, whose name has all the words of one of these.
    pub lowers: Vec<String>,
    pub raises: Vec<String>,
    /// Such a value counts as lowered, in part, where there was none before, or where it is left to its default.
    pub if_new: bool,
    pub if_gone: bool,
    pub structure: Option<structure::Structure>,
    /// The kinds of file to look in. Without any: code and configuration.
    pub files: Vec<FileKind>,
}

/// Every effect that the commit's edits show, each under the name of its recogniser.
pub(super) fn recognise<'e>(edits: &'e [Edit], scene: &Scene) -> Vec<Finding<'e>> {
    let lines = phrases::Lines::of(edits);
    let settings: Vec<_> = edits.iter().flat_map(settings::changed).collect();
    let mut found = Vec::new();
    for (name, recogniser) in scene.recognisers {
        let looks_at = |edit: &Edit| {
            if recogniser.files.is_empty() {
                matches!(edit.kind, FileKind::Code | FileKind::Config)
            } else {
                recogniser.files.contains(&edit.kind)
            }
        };
        let by_structure = edits
            .iter()
            .filter(|edit| looks_at(edit))
            .flat_map(|edit| recogniser.structure.map(|kind| kind.find(edit, scene)).unwrap_or_default());
        let by_setting = settings
            .iter()
            .filter(|setting| looks_at(setting.edit))
            .filter_map(|setting| setting.shows(recogniser));
        let all = lines.find(recogniser, looks_at).into_iter().chain(by_structure).chain(by_setting);
        found.extend(all.take(6).map(|finding| Finding { effect: name.clone(), ..finding }));
    }
    found
}
