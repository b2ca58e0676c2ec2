//! Stack traces of Python, Java, Go, Node.js, Ruby, .NET, PHP, Rust, Perl, Elixir and Lua, as frames.

use std::sync::OnceLock;

use bstr::ByteSlice;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::bytes::{at, run_end};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// The file as the trace names it. For Java, its package is prefixed as folders.
    pub file: String,
    /// From 1, or 0 where the trace gives none.
    pub line: u32,
    /// The bare name of the function or method.
    pub function: String,
    /// The line of code, where the trace quotes it.
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// The lines that name the error and its causes, the root cause last.
    pub errors: Vec<String>,
    /// Innermost first, starting with those of the root cause.
    pub frames: Vec<Frame>,
}

const MOST_FRAMES: usize = 200;
const LIBRARY_MARKS: [&str; 22] = [
    "site-packages/", "dist-packages/", "node_modules/", "/lib/python", "/gems/", "/vendor/", "/pkg/mod/",
    "/go/src/runtime/", "/usr/local/go/", "/.cargo/", "/rustc/", "node:", "<frozen", "/lib/ruby/",
    "org/springframework/", "org/apache/catalina/", "org/apache/tomcat/", "org/apache/coyote/", "java/lang/",
    "java/util/", "jdk/internal/", "sun/reflect/",
];

impl Frame {
    /// Whether the path shows that the code is a runtime's or a dependency's.
    pub fn is_library(&self) -> bool {
        LIBRARY_MARKS.iter().any(|mark| self.file.contains(mark))
    }
}

/// One pattern for each way of writing a frame, with groups `file`, `line`, `name` and `class`.
const PATTERNS: [(&str, &str); 11] = [
    ("File \"", r#"File "(?P<file>[^"]+)", line (?P<line>\d+)(?:, in (?P<name>\S+))?"#),
    (":in ", r"(?:from )?(?P<file>[^\s:]+):(?P<line>\d+):in [`'](?P<name>[^']*)'"),
    (":line ", r"at (?P<name>[^(]+)\(.*\) in (?P<file>.+):line (?P<line>\d+)"),
    (
        "at ",
        r"at (?:\S+/)?(?P<class>[\w.$]+)\.(?P<name>[\w$<>-]+) ?\((?P<file>[\w$-]+\.(?:java|kt|scala|groovy|clj))(?::(?P<line>\d+))?\)",
    ),
    (".php", r"(?P<file>[^\s(]+\.php)(?:\(|:| on line )(?P<line>\d+)(?:\): (?P<name>[^(]+)\()?"),
    (".rs:", r"(?P<file>[^\s']+\.rs):(?P<line>\d+)"),
    (".go:", r"^\s*(?P<file>\S+\.go):(?P<line>\d+)(?: |$)"),
    (
        "at ",
        r"^\s*at (?:async )?(?:(?P<name>[^(]*?)(?: \[as \S+\])? \()?(?:file://)?(?P<file>[^\s()]+?):(?P<line>\d+):\d+\)?",
    ),
    (".py:", r"^\s*(?P<file>\S+\.py):(?P<line>\d+): in (?P<name>\S+)"),
    (" line ", r"\bat (?P<file>\S+\.[a-z]{1,4}) line (?P<line>\d+)"),
    (": ", r"(?P<file>[^\s:\[(]+\.(?:exs?|erl|lua)):(?P<line>\d+): "),
];

fn compiled(index: usize) -> &'static Regex {
    static COMPILED: [OnceLock<Regex>; PATTERNS.len()] = [const { OnceLock::new() }; PATTERNS.len()];
    // ASCII classes compile far faster than Unicode ones.
    let ascii = || PATTERNS[index].1.replace(r"[\w", "[0-9A-Za-z_").replace(r"\d", "[0-9]");
    COMPILED[index].get_or_init(|| Regex::new(&ascii()).expect("a valid frame pattern"))
}

impl Trace {
    pub fn parse(text: &str) -> Self {
        let lines: Vec<&str> =
            text.lines().take(4 * MOST_FRAMES).map(|line| &line[tags_length(line.as_bytes())..]).collect();
        let mut trace = Self::default();
        // Python lists frames outermost first and causes first; the others do the opposite.
        let mut sections: Vec<Vec<Frame>> = vec![Vec::new()];
        let mut python = false;
        let mut php_callee: Option<usize> = None;
        for (index, line) in lines.iter().enumerate() {
            let trimmed = line.trim();
            let section_has_frames = sections.last().is_some_and(|section| !section.is_empty());
            if trimmed.starts_with("goroutine ") && section_has_frames {
                break;
            }
            if (trimmed.starts_with("Caused by") || trimmed.contains("Traceback (most")) && section_has_frames
            {
                sections.push(Vec::new());
            }
            let found = frame(line);
            // PHP says "Fatal error:  Uncaught TypeError: …".
            let trimmed = trimmed.split_once("Uncaught ").map_or(trimmed, |(_, error)| error);
            // Monolog says "[object] (TypeError(code: 0): … at cart.php:9)".
            let logged = trimmed.split_once("[object] (").and_then(|(_, error)| {
                let (class, rest) = error.split_once("(code: ")?;
                let message = rest.split_once("): ")?.1;
                Some(format!("{class}: {}", message.rsplit_once(" at /").map_or(message, |(said, _)| said)))
            });
            let trimmed = logged.as_deref().unwrap_or(trimmed);
            let trimmed = trimmed.trim_start_matches("caused by: ").trim_start_matches("[cause]: ");
            let quoted_source = index > 0 && lines[index - 1].contains("File \"") && line.starts_with("    ");
            if !quoted_source && (is_headline(trimmed.as_bytes()) || trimmed.contains("anicked at")) {
                let mut error = trimmed.trim_start_matches("Caused by: ").to_owned();
                let details = lines.get(index + 1).filter(|next| {
                    error.ends_with(':') && !error.contains("anicked at") && !is_trace_line(next.as_bytes())
                });
                error.extend(details.into_iter().flat_map(|next| [" ", next.trim()]));
                trace.errors.push(error.trim_end().to_owned());
            }
            let Some((pattern, mut found)) = found else { continue };
            let section = sections.last_mut().expect("one section at least");
            let neighbour =
                |offset: isize| lines.get(index.wrapping_add_signed(offset)).map_or("", |line| line.trim());
            match PATTERNS[pattern].0 {
                "File \"" | ".py:" => {
                    python = true;
                    if lines
                        .get(index + 1)
                        .is_some_and(|next| next.starts_with("  ") && !next.contains("File \""))
                    {
                        found.source = neighbour(1).to_owned();
                    }
                }
                ".go:" => {
                    found.function = bare_name(
                        neighbour(-1)
                            .rsplit_once('(')
                            .filter(|(_, args)| !args.starts_with('*'))
                            .map_or(neighbour(-1), |(name, _)| name),
                    )
                }
                ".rs:" if trimmed.starts_with("at ") => found.function = bare_name(neighbour(-1)),
                ".rs:" if trimmed.ends_with(':') || trimmed.contains("Panicked at") => {
                    trace.errors.push(neighbour(1).to_owned())
                }
                // A PHP frame names the function that it calls, which is the previous frame's.
                ".php" => {
                    let callee = std::mem::take(&mut found.function);
                    if let Some(previous) =
                        php_callee.replace(section.len()).and_then(|index| section.get_mut(index))
                    {
                        previous.function = callee;
                    }
                }
                _ => {}
            }
            section.push(found);
        }
        if python {
            sections.iter_mut().for_each(|section| section.reverse());
            trace.errors.reverse();
        } else {
            sections.reverse();
        }
        trace.frames = sections.into_iter().flatten().take(MOST_FRAMES).collect();
        trace.errors.retain(|error| !error.is_empty());
        trace
    }

    /// The error as the program last reported it.
    pub fn headline(&self) -> Option<&str> {
        let rust_message = self.errors.first().is_some_and(|first| first.contains("anicked at"));
        self.errors.get(usize::from(rust_message)).or(self.errors.first()).map(String::as_str)
    }
}

fn frame(line: &str) -> Option<(usize, Frame)> {
    let worth_trying = |index: &usize| line.len() < 2000 && line.contains(PATTERNS[*index].0);
    (0..PATTERNS.len()).filter(worth_trying).find_map(|index| {
        let found = compiled(index).captures(line)?;
        let group = |name: &str| found.name(name).map_or("", |group| group.as_str());
        let package = group("class")
            .rsplit_once('.')
            .map_or(String::new(), |(package, _)| package.replace('.', "/") + "/");
        let file = package + &group("file").replace("\\\\", "/").replace('\\', "/");
        let frame = Frame {
            file,
            line: group("line").parse().unwrap_or(0),
            function: bare_name(group("name")),
            source: String::new(),
        };
        Some((index, frame))
    })
}

/// The function's own name, without its package, class, or the marks that compilers add for closures.
fn bare_name(qualified: &str) -> String {
    let generated = |part: &&str| {
        let numbered = |prefix: &str| {
            part.strip_prefix(prefix).is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
        };
        let hash = part.len() == 17 && part.starts_with('h');
        hash || numbered("")
            || numbered("func")
            || numbered("d__")
            || numbered("b__")
            || ["lambda", "closure", "anonymous", "MoveNext"].contains(part)
    };
    qualified
        .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
        .find(|part| !generated(part))
        .unwrap_or_default()
        .to_owned()
}

/// Rails starts every line of a trace with the request's tags, as in `[3f2a-…] ` or `[ActiveJob] `.
fn tags_length(line: &[u8]) -> usize {
    let mut length = 0;
    while at(line, length) == b'[' {
        let end = run_end(line, length, |byte| byte != b']' && byte != b' ');
        let tag = &line[length..end];
        let is_class = || {
            tag.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
                && !is_headline(tag)
        };
        if at(line, end) != b']' || !(tag.iter().any(u8::is_ascii_digit) || is_class()) {
            break;
        }
        length = end + 1 + usize::from(at(line, end + 1) == b' ');
    }
    length
}

/// `ValueError: …`, `java.io.IOException`, `panic: …`, or Ruby's `NoMethodError (…)`.
fn is_headline(line: &[u8]) -> bool {
    let line = line
        .strip_prefix(b"Caused by: ")
        .or_else(|| line.strip_prefix(b"Unhandled exception. "))
        .or_else(|| line.strip_prefix(b"---> "))
        .or_else(|| line.strip_prefix(b"["))
        .unwrap_or(line);
    let end = run_end(line, 0, |byte| byte.is_ascii_alphanumeric() || b"._$\\".contains(&byte));
    let end = if line[end..].starts_with(b"::") {
        run_end(line, end, |byte| byte.is_ascii_alphanumeric() || byte == b':')
    } else {
        end
    };
    let name = line[..end].strip_suffix(b":").unwrap_or(&line[..end]);
    let last = name.rsplit(|byte| b".:\\".contains(byte)).next().unwrap_or(name);
    let named_so = ["Error", "Exception", "Timeout", "Exit", "Interrupt", "Failure"]
        .iter()
        .any(|suffix| last.ends_with(suffix.as_bytes()));
    let qualified_class = last.len() < name.len()
        && at(last, 0).is_ascii_uppercase()
        && (line[name.len()..].starts_with(b": ") || line[name.len()..].starts_with(b" ("));
    let followed_so = matches!(at(line, name.len()), 0 | b':' | b']' | b'\r')
        || matches!(&line[name.len()..], [b' ', b'(' | b'[', ..]);
    (named_so && followed_so)
        || qualified_class
        || line.starts_with(b"panic: ")
        || line.starts_with(b"fatal error: ")
        || line.starts_with(b"Exception in thread")
}

pub(crate) fn opens_trace(line: &[u8]) -> bool {
    line.starts_with(b"Traceback (")
        || line.starts_with(b"thread '")
        || line.starts_with(b"goroutine ")
        || is_headline(line)
}

/// Whether the line could be part of a stack trace, judged alone.
pub fn is_trace_line(line: &[u8]) -> bool {
    const STARTS: [&str; 14] = [
        "at ", "File \"", "Caused by", "During handling", "The above exception", "created by ", "[signal ",
        "[stacktrace]", "Stack trace:", "stack backtrace:", "... ", "note: run with", "PHP Fatal error",
        "thrown in ",
    ];
    let line = line[tags_length(line)..].trim_ascii();
    let go_call = line.ends_with(b")")
        && line.find_byte(b'(').is_some_and(|open| {
            !line[..open].contains(&b' ') && (line[..open].contains(&b'.') || line.starts_with(b"panic("))
        });
    STARTS.iter().any(|start| line.starts_with(start.as_bytes()))
        || go_call
        || is_frame_line(line)
        || opens_trace(line)
}

fn is_frame_line(line: &[u8]) -> bool {
    let numbered = at(line, 0) == b'#' && at(line, 1).is_ascii_digit();
    let located = |line: &[u8]| {
        line.find_byte(b':')
            .is_some_and(|colon| line[..colon].ends_with(b".go") || line[..colon].ends_with(b".rb"))
    };
    numbered
        || line.starts_with(b"File \"")
        || (line.starts_with(b"at ") && line.contains(&b':'))
        || (located(line) && !line.contains_str("] "))
}

/// Whether the text holds a stack trace.
pub(crate) fn has_frames(text: &[u8]) -> bool {
    text.lines().take(60).any(|line| {
        is_frame_line(line[tags_length(line)..].trim_ascii_start()) || line.contains_str("anicked at")
    })
}
