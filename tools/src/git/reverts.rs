//! Which commits a later release took back, told by its lines and not by its messages.

use foldhash::HashMap;

use super::Repo;

/// Each takes a diff, and a revert is seldom found among more.
const MOST_COMMITS: usize = 200;

/// How many more of each line there are afterwards. One that only moved is left out.
fn net_lines(patch: &str) -> HashMap<&str, i32> {
    let mut net = HashMap::default();
    for line in
        patch.lines().filter(|line| line.starts_with(['+', '-']) && line.contains(char::is_alphanumeric))
    {
        *net.entry(line[1..].trim()).or_default() += if line.starts_with('+') { 1 } else { -1 };
    }
    net.retain(|_, count| *count != 0);
    net
}

impl Repo {
    /// Those of the `commits` that are undone between two revisions, if the others, one at least, are left whole.
    /// Anything else, such as a rollback, singles nothing out.
    pub fn taken_back(&self, from: &str, to: &str, commits: &[&str]) -> Option<Vec<String>> {
        let release = self.patch(Some(from), to, None).ok().filter(|_| commits.len() <= MOST_COMMITS)?;
        let (release, mut undone, mut stayed) = (net_lines(&release), Vec::new(), 0);
        for commit in commits {
            let patch = self.patch(None, commit, None).ok()?;
            let own = net_lines(&patch);
            match own
                .iter()
                .filter(|(line, count)| release.get(*line).is_some_and(|back| back * **count < 0))
                .count()
            {
                0 => stayed += usize::from(!own.is_empty()),
                reversed if reversed == own.len() => undone.push((*commit).to_owned()),
                _ => return None,
            }
        }
        (stayed > 0).then_some(undone)
    }
}
