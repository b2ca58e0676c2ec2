//! Tells changes that alter behaviour from those that only reformat, rename a variable or log.

use super::{
    edit::{Hunk, Line, essence, is_comment},
    words::{self, is_identifier_char},
};

/// Whether the hunk's two sides differ only in layout.
pub fn is_reformatted(hunk: &Hunk, path: &str) -> bool {
    let [removed, added] =
        ['-', '+'].map(|sign| hunk.lines.iter().filter(|line| line.sign == sign).collect::<Vec<_>>());
    let rewrapped = removed.len() != added.len();
    let side = |without: char| {
        let lines = hunk.lines.iter().filter(|line| line.sign != without && !is_comment(&line.text));
        // A formatter that wraps a line puts brackets around it.
        lines
            .map(|line| essence(&line.text))
            .collect::<String>()
            .replace(|c| rewrapped && "()\\".contains(c), "")
    };
    // In Python a line that is only indented anew has moved to another block.
    let reindented = |new: &&Line| removed.iter().any(|old| old.text.trim() == new.text.trim());
    side('+') == side('-') && !(path.ends_with(".py") && !rewrapped && added.iter().any(reindented))
}

/// The one plain variable by which two lines differ, as each spells it.
pub fn renamed_variable<'a>(one: &'a str, other: &'a str) -> Option<(&'a str, &'a str)> {
    let skeleton = |line: &str| essence(&line.replace(is_identifier_char, ""));
    let pairs = words::identifiers(one).zip(words::identifiers(other));
    let mut differing = pairs.filter(|((_, ours), (_, theirs))| ours != theirs).peekable();
    let &((_, ours), (_, theirs)) = differing.peek()?;
    let is_variable = |at: usize, name: &str| {
        let (before, after) = (&one[..at], &one[at + name.len()..]);
        let quoted = before.matches(['"', '\'']).count() % 2 == 1;
        !quoted
            && !before.ends_with(['.', ':', '@', '>'])
            && !after.starts_with('(')
            && name.starts_with(char::is_lowercase)
    };
    let consistent =
        differing.all(|((at, old), (_, new))| (old, new) == (ours, theirs) && is_variable(at, old));
    let digits =
        |line: &str| line.replace(ours, "").replace(theirs, "").replace(|c: char| !c.is_ascii_digit(), "");
    (consistent && skeleton(one) == skeleton(other) && digits(one) == digits(other)).then_some((ours, theirs))
}

/// Whether the hunk gives a variable a fresh name, and misses none of its uses. The bodies are its function's.
pub fn only_renames(hunk: &Hunk, old_body: &[&str], new_body: &[&str]) -> bool {
    let side = |sign: char| hunk.lines.iter().filter(move |line| line.sign == sign).map(|line| &*line.text);
    let mut renames = side('-').zip(side('+')).map(|(old, new)| renamed_variable(old, new));
    let Some(Some((old, new))) = renames.next() else { return false };
    let uses = |body: &[&str], name: &str| {
        body.iter().any(|line| {
            words::identifiers(line).any(|(at, word)| word == name && !line[..at].ends_with(['.', '"', '\'']))
        })
    };
    // A name that the hunk does not itself assign comes from elsewhere, and another is another value.
    let assigns = |line: &str| {
        let target = line
            .split_once('=')
            .map_or(line.split(" in ").next().filter(|_| line.contains("for")), |(target, _)| Some(target));
        target.is_some_and(|target| uses(&[target], new))
    };
    side('-').count() == side('+').count()
        && renames.all(|rename| rename == Some((old, new)))
        && new_body.iter().any(|line| assigns(line))
        && !uses(new_body, old)
        && !uses(old_body, new)
}

/// Whether a rewritten line differs only in the wording of a message, or in the type hints of a plain function.
pub fn is_cosmetic(old: &str, new: &str, is_decorated: bool) -> bool {
    let unquoted = |line: &str| essence(&line.split(['"', '\'', '`']).step_by(2).collect::<String>());
    let is_sentence = |text: &str| {
        text.contains(' ')
            && !words::mentions(
                &text.to_lowercase(),
                &["select", "insert", "update", "where", " from ", "%", "="],
            )
    };
    let mut changed_texts =
        new.split(['"', '\'', '`']).skip(1).step_by(2).filter(|text| !old.contains(text)).peekable();
    let is_wording = words::mentions(new, &["throw ", "raise ", "Errorf(", "errors.New(", "panic"])
        || (changed_texts.peek().is_some() && changed_texts.all(is_sentence));
    let reworded = is_wording && unquoted(old) == unquoted(new);
    let unhinted = |line: &str| {
        let (name, rest) = line.trim().trim_start_matches("async ").strip_prefix("def ")?.split_once('(')?;
        let parameters = rest.rsplit_once(')')?.0.split(',').map(|parameter| {
            let (declared, default) = parameter.split_once('=').unwrap_or((parameter, ""));
            essence(&[declared.split(':').next().unwrap_or_default(), default].concat())
        });
        Some((name.to_owned(), line.contains("async "), parameters.collect::<Vec<_>>()))
    };
    // A framework's decorator reads the hints, and validates by them.
    reworded || (!is_decorated && unhinted(old).is_some() && unhinted(old) == unhinted(new))
}

/// Whether the line is a call that writes to the log.
pub fn is_logging(line: &str) -> bool {
    let Some((callee, _)) = line.trim_start().split_once(['(', '"']) else { return false };
    let callee = words::split(callee);
    let is_logger =
        |word: &String| ["log", "logger", "logging", "slog", "klog", "console", "tracing"].contains(&&**word);
    let is_level = |word: &String| {
        ["debug", "info", "warn", "error", "trace", "print", "log"]
            .iter()
            .any(|level| word.starts_with(level))
    };
    callee.len() <= 4
        && callee.last().is_some_and(is_level)
        && callee[..callee.len() - 1].iter().any(is_logger)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_variable_counts_as_renamed() {
        assert_eq!(renamed_variable("out[1] = out.n", "view[1] = view.n"), Some(("out", "view")));
        for (one, other) in [
            ("a.total", "a.sum"),
            ("load(x)", "fetch(x)"),
            ("r['a']", "r['b']"),
            ("a = 1", "b = 2"),
            ("a + 1", "b - 1"),
        ] {
            assert_eq!(renamed_variable(one, other), None, "{one}");
        }
    }

    #[test]
    fn logging_is_told_from_work() {
        assert!(
            ["s.log.Infof(\"a\")", "  Rails.logger.info \"a\"", "LOG.warn(x);"].into_iter().all(is_logging)
        );
        assert!(!["login(user)", "catalog.info(id)", "math.log(x)"].into_iter().any(is_logging));
    }
}
