//! Tools that read a repository.

use coroner_tools::git::Repo;

use super::{Arguments, Outcome, Toolbox};
use crate::{
    case::Case,
    evidence::{Fact, Origin},
    say::{self, quote},
};

impl Toolbox<'_> {
    pub(crate) fn repo(&self, revision: &str) -> Result<Repo, String> {
        self.workspace.holding(revision, self.request, self.cancel).map(|(repo, _)| repo)
    }
}

pub(super) fn log(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    let to = arguments.optional("revision").unwrap_or(&tools.revision);
    let from = arguments
        .optional("from")
        .or(tools.case.and_then(Case::running).and_then(|deploy| deploy.previous.as_deref()));
    let excerpt = tools.repo(to)?.log(from, to)?;
    let brief = format!("the history lists {}", say::several(excerpt.lines().count() as u64, "commit"));
    Ok(vec![Fact { excerpt, ..Fact::new(brief, arguments.origin()) }])
}

pub(super) fn diff(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    let repo = tools.repo(arguments.text("commit")?)?;
    let (commit, subject) = repo.identify(arguments.text("commit")?)?;
    let brief = format!("the diff of {} ({})", say::short(&commit), quote(&subject));
    let excerpt = repo.patch(None, &commit, arguments.optional("path"))?;
    Ok(vec![Fact { excerpt, ..Fact::new(brief, Origin::Commit { commit, path: String::new(), line: 0 }) }])
}

fn lines(tools: &Toolbox, arguments: &Arguments, blamed: bool) -> Outcome {
    let (revision, path, line) = (
        arguments.optional("revision").unwrap_or(&tools.revision),
        arguments.text("path")?,
        arguments.line(),
    );
    let staged = tools.staged.lock().expect("no holder panics").get(path).cloned();
    let excerpt = match staged {
        Some(content) => content.ok_or("you deleted that file")?,
        None => tools.repo(revision)?.lines(revision, path, line, blamed)?,
    };
    let brief = format!("the {} of {}", if blamed { "history" } else { "text" }, quote(path));
    Ok(vec![Fact { excerpt, ..Fact::new(brief, Origin::Code { path: path.into(), line: line as u32 }) }])
}

pub(super) fn blame(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    lines(tools, arguments, true)
}

pub(super) fn read(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    lines(tools, arguments, false)
}

pub(super) fn search(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    let wanted = arguments.optional("text");
    let excerpt = tools.repo(&tools.revision)?.grep(&tools.revision, wanted.unwrap_or_default())?;
    let brief = match wanted {
        Some(text) if excerpt.is_empty() => format!("no line of the code has {}", quote(text)),
        Some(text) => format!("the code has {} in these lines", quote(text)),
        None => "the repository's files".into(),
    };
    Ok(vec![Fact { excerpt, ..Fact::new(brief, arguments.origin()) }])
}
