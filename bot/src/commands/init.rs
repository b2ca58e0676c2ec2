//! `coroner init`: looks at a folder, and writes a commented `coroner.toml` for it.

use std::{io::Write, os::unix::fs::OpenOptionsExt, path::Path};

use anyhow::Context;
use coroner_tools::{
    git::{Repo, web_page},
    input::{Logs, Options},
    services::tidy,
};

use crate::render;

const LOG_PLACES: [&str; 8] =
    ["logs", "log", "var/log", "storage/logs", "*.log", "*.jsonl", "*/logs", "*/*.log"];
const RUNBOOKS: [&str; 5] =
    ["runbooks", "docs/runbooks", "postmortems", "docs/postmortems", "docs/incidents"];
/// A file that shows the language, and its usual test command.
const CHECKS: [(&str, &str); 9] = [
    ("Cargo.toml", r#""cargo", "test", "--offline""#),
    ("go.mod", r#""go", "test", "./...""#),
    ("package.json", r#""npm", "test""#),
    ("pyproject.toml", r#""python3", "-m", "pytest""#),
    ("pom.xml", r#""mvn", "--offline", "test""#),
    ("Gemfile", r#""bundle", "exec", "rake", "test""#),
    ("mix.exs", r#""mix", "test""#),
    ("composer.json", r#""vendor/bin/phpunit""#),
    ("t", r#""prove", "-l""#),
];

pub fn write(folder: &Path) -> anyhow::Result<()> {
    let folder = folder
        .canonicalize()
        .with_context(|| format!("{} cannot be read; check the path", folder.display()))?;
    let name = Some(tidy(&folder.file_name().unwrap_or_default().to_string_lossy()).to_lowercase())
        .filter(|name| !name.is_empty())
        .unwrap_or("app".into());
    let mut logs = Vec::<&str>::new();
    for place in LOG_PLACES {
        let pattern = format!(
            "{}/{place}",
            if place.contains('*') {
                glob::Pattern::escape(&folder.to_string_lossy())
            } else {
                folder.display().to_string()
            }
        );
        if (logs.is_empty() || !place.starts_with("*/"))
            && !Logs::open(&[pattern], &Options::default()).files.is_empty()
        {
            logs.push(place);
        }
    }
    let repo = [".", "repo", "src", "app"]
        .into_iter()
        .find_map(|place| Some((place, Repo::open(&folder.join(place)).ok()?)));
    let page = repo.as_ref().and_then(|(_, repo)| web_page(&repo.origin_url()?)).unwrap_or_default();
    let forge = match page.strip_prefix("https://").and_then(|rest| rest.split_once('/')) {
        Some((host, path)) if host.contains("gitlab") => {
            format!("gitlab = {path:?}, token = {{ env = \"GITLAB_TOKEN\" }}")
        }
        found => format!(
            "github = {:?}, token = {{ env = \"GITHUB_TOKEN\" }}",
            found.map_or("OWNER/NAME", |(_, path)| path)
        ),
    };
    let runbooks: Vec<&str> = RUNBOOKS.into_iter().filter(|place| folder.join(place).is_dir()).collect();
    let check = CHECKS
        .iter()
        .find(|(file, _)| folder.join(repo.as_ref().map_or(".", |(place, _)| place)).join(file).exists());
    // What was not found is shown as an example, commented out.
    let line = |key: &str, found: Option<String>, example: &str| {
        found.map_or(format!("# {key} = {example}"), |value| format!("{key} = {value}"))
    };
    let list = |places: &[&str]| (!places.is_empty()).then(|| format!("{places:?}"));
    let text = format!(
        include_str!("../../assets/coroner.toml.in"),
        name = toml::Value::from(name.as_str()),
        logs = line("logs", list(&logs), &format!("[\"/var/log/{name}\"]")),
        repo = line(
            "repo",
            repo.as_ref().map(|(place, _)| format!("{place:?}")),
            "\"https://github.com/OWNER/NAME.git\""
        ),
        runbooks = line("runbooks", list(&runbooks), "[\"runbooks\"]"),
        checks = line(
            "checks",
            check.map(|(_, command)| format!("[{{ command = [{command}] }}]")),
            "[{ command = [\"make\", \"test\"] }]"
        ),
        forge = forge,
    );
    let path = folder.join("coroner.toml");
    let file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).with_context(|| {
        format!("{} was not written; if there is one, move it aside first", path.display())
    })?;
    let missing = if logs.is_empty() { "No logs were found there, so fill in `logs`. " } else { "" };
    render::print(&format!(
        "Wrote {0}, for the service {name}.\n{missing}Next:\n\n  export CORONER_CONFIG='{0}'\n  coroner doctor\n",
        path.display()
    ))
}
