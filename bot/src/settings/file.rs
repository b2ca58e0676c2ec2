//! From the file's text and the variables to one table, with errors that name the line and the nearest right name.

use std::path::Path;

use toml::{Table, Value};

/// The tables whose keys a variable can set, as in `CORONER_REVIEW_MAX_ROUNDS`.
const TABLES: [&str; 11] = [
    "review", "limits", "server", "database", "amqp", "queue", "alerts", "model", "research", "slack",
    "discord",
];
const PATHS: [&str; 11] = [
    "data_dir", "logs", "repo", "roots", "path", "file", "ca_file", "runbooks", "readable", "dpkg",
    "directory",
];
/// Their keys are the user's own words, or their paths are patterns.
const NOT_SETTINGS: [&str; 4] = ["labels", "queries", "prices", "formats"];

/// A path in the file starts from the file's folder, wherever Coroner is run.
pub fn anchor(table: &mut Table, folder: &Path, are_names: bool) {
    fn visit(value: &mut Value, folder: &Path, is_path: bool, are_names: bool) {
        match value {
            Value::String(path) if is_path && !coroner_tools::git::is_url(path) => {
                *path = folder.join(super::with_home(path)).display().to_string()
            }
            Value::Array(values) => values.iter_mut().for_each(|value| visit(value, folder, is_path, false)),
            Value::Table(table) => anchor(table, folder, are_names),
            _ => {}
        }
    }
    for (key, value) in table.iter_mut().filter(|(key, _)| are_names || !NOT_SETTINGS.contains(&key.as_str()))
    {
        visit(
            value,
            folder,
            !are_names && PATHS.contains(&key.as_str()),
            !are_names && ["services", "keys", "webhooks"].contains(&key.as_str()),
        );
    }
}

pub fn lay_variables_over(settings: &mut Table) {
    for (name, text) in std::env::vars_os()
        .filter_map(|(name, text)| Some((name.into_string().ok()?, text.into_string().ok()?)))
    {
        let name = name.strip_prefix("CORONER_").unwrap_or_default().to_lowercase();
        let Some((table, key)) =
            name.split_once('_').filter(|(table, _)| TABLES.contains(table) && !text.is_empty())
        else {
            continue;
        };
        if let Value::Table(table) = settings.entry(table).or_insert_with(|| Table::new().into()) {
            // A secret or a name that looks like a number is still text.
            let typed = text
                .parse()
                .ok()
                .filter(|_| !["secret", "token", "key", "name"].iter().any(|word| key.ends_with(word)));
            table.insert(key.into(), typed.unwrap_or(Value::String(text)));
        }
    }
}

/// The error, with the line that it is about and the name that was probably meant.
pub fn explain(error: &toml::de::Error, text: &str) -> String {
    let message = error.message();
    let mut names = message.split('`').skip(1).step_by(2);
    let typed = names.next().filter(|_| message.contains("unknown "));
    let advice = typed
        .and_then(|typed| nearest(typed, names))
        .map_or(String::new(), |name| format!("; did you mean `{name}`?"));
    // An error inside an inline table is placed at the table's start.
    let at = error
        .span()
        .map(|span| span.start + typed.and_then(|typed| text.get(span.clone())?.find(typed)).unwrap_or(0));
    // The line itself is left out, since it may hold a secret.
    let line = at.map_or(String::new(), |at| format!("line {}: ", text[..at].matches('\n').count() + 1));
    format!("{line}{message}{advice}")
}

pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let rated = names
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&typed.to_lowercase(), name), name));
    rated
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|one, other| one.0.total_cmp(&other.0))
        .map(|(_, name)| name)
}
