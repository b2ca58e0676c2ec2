//! What a user can say about logs that Coroner cannot work out alone.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};

use crate::{
    parse::{Role, Unit},
    time::DateOrder,
};

/// One `[[formats]]` table of the settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FormatRule {
    /// A glob for the file's name or path. Without one, the rule covers every file.
    pub files: Option<String>,
    pub service: Option<String>,
    /// The zone of times that state none.
    pub zone: Option<String>,
    pub date_order: Option<DateOrder>,
    /// The unit of latencies that state none.
    pub unit: Option<Unit>,
    /// The field that plays each role.
    pub fields: BTreeMap<Role, String>,
    /// A regular expression whose named groups are fields.
    pub regex: Option<String>,
    /// An nginx `log_format` string.
    pub log_format: Option<String>,
}

impl FormatRule {
    /// All the rules that cover `path`, as one. Earlier rules win.
    pub(crate) fn covering(rules: &[Self], path: &Path) -> Self {
        let mut merged = Self::default();
        for rule in rules.iter().rev().filter(|rule| rule.covers(path)).cloned() {
            merged.service = rule.service.or(merged.service);
            merged.zone = rule.zone.or(merged.zone);
            merged.date_order = rule.date_order.or(merged.date_order);
            merged.unit = rule.unit.or(merged.unit);
            merged.fields.extend(rule.fields);
            merged.regex = rule.regex.or(merged.regex);
            merged.log_format = rule.log_format.or(merged.log_format);
        }
        merged
    }

    fn covers(&self, path: &Path) -> bool {
        let Some(files) = &self.files else { return true };
        glob::Pattern::new(files).is_ok_and(|pattern| {
            pattern.matches_path(path)
                || path.file_name().is_some_and(|name| pattern.matches_path(name.as_ref()))
        })
    }

    /// Says what is wrong with the rule, if anything.
    pub fn check(&self) -> Result<(), String> {
        if let Some(files) = &self.files {
            glob::Pattern::new(files).map_err(|error| format!("files = {files:?} is no glob: {error}"))?;
        }
        if let Some(zone) = self.zone.as_ref().filter(|zone| crate::time::parse_zone(zone).is_none()) {
            return Err(format!("zone = {zone:?} is unknown; write a name like Europe/Berlin, or +05:30"));
        }
        crate::parse::Layout::from_rule(self).map(drop)
    }
}
