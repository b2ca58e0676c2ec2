//! Tools that change files. They only stage text for a commit, and never touch the disk.

use super::{Arguments, Outcome, Toolbox};

const MOST_FILES: usize = 50;
const LARGEST_FILE: usize = 1 << 20;
const MARK: &str = "[redacted]";

fn current(tools: &Toolbox, path: &str) -> Result<String, String> {
    let staged = tools.staged.lock().expect("no holder panics").get(path).cloned();
    staged.map_or_else(
        || tools.repo(&tools.revision)?.exact_source(&tools.revision, path),
        |content| content.ok_or("you deleted that file".into()),
    )
}

fn stage(tools: &Toolbox, path: &str, content: Option<String>) -> Outcome {
    tools.repo(&tools.revision)?.check_path(&tools.revision, path)?;
    let marks = |text: &str| text.matches(MARK).count();
    if content.as_deref().map_or(0, marks) > current(tools, path).map_or(0, |text| marks(&text)) {
        return Err(format!(
            "{MARK} stands for text that you may not see; use replace_text on the lines around it"
        ));
    }
    let mut staged = tools.staged.lock().expect("no holder panics");
    if staged.len() >= MOST_FILES || content.as_ref().is_some_and(|content| content.len() > LARGEST_FILE) {
        return Err(format!("a change may have {MOST_FILES} files, of 1 MiB each"));
    }
    staged.insert(path.into(), content);
    Ok(Vec::new())
}

pub(super) fn replace(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    let (path, old) = (arguments.text("path")?, arguments.text("old")?);
    let text = current(tools, path)?;
    // The model saw the lines without their carriage returns.
    let as_saved = |part: &str| {
        if text.contains("\r\n") { part.replace("\r\n", "\n").replace('\n', "\r\n") } else { part.into() }
    };
    match text.matches(&as_saved(old)).count() {
        1 => stage(tools, path, Some(text.replace(&as_saved(old), &as_saved(arguments.text("new")?)))),
        count => Err(format!("that text stands {count} times in the file; give text that stands once")),
    }
}

pub(super) fn write(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    stage(tools, arguments.text("path")?, Some(arguments.text("content")?.into()))
}

pub(super) fn delete(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    stage(tools, arguments.text("path")?, None)
}
