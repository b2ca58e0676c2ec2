//! Which commits a later release took back, told by its lines and not by its messages.

use foldhash::HashSet;

use super::Repo;

/// Each takes a diff, and a revert is seldom found among more.
const MOST_COMMITS: usize = 200;

fn changed_lines(patch: &str) -> impl Iterator<Item = (bool, &str)> {
    let signed = patch.lines().filter(|line| line.starts_with(['+', '-']));
    signed
        .map(|line| (line.starts_with('+'), line[1..].trim()))
        .filter(|(_, text)| text.contains(char::is_alphanumeric))
}

impl Repo {
    /// Those of the `commits` whose every changed line is changed back between two revisions.
    pub fn taken_back(&self, from: &str, to: &str, commits: &[&str]) -> Result<Vec<String>, String> {
        let release = self.patch(Some(from), to, None)?;
        let reversed: HashSet<_> =
            changed_lines(&release).map(|(is_added, text)| (!is_added, text)).collect();
        let mut found = Vec::new();
        for commit in commits.iter().take(MOST_COMMITS) {
            let patch = self.patch(None, commit, None)?;
            let mut lines = changed_lines(&patch).peekable();
            if lines.peek().is_some() && lines.all(|line| reversed.contains(&line)) {
                found.push((*commit).to_owned());
            }
        }
        Ok(found)
    }
}
