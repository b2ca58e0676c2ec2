//! Maps stack frames to the repository, and finds the changes at, around and below them.

use foldhash::HashMap;

use super::{Finding, Scene};
use crate::{
    code::{
        Leads, Tie,
        edit::{Edit, FileKind, Hunk, Line, essence},
        index::Index,
        likeness::{is_logging, renamed_variable},
        outline::is_constructor,
        words,
    },
    frames::Frame,
    git::Repo,
    parse::squash,
};

/// Frames further out than this are the same in every trace.
const MOST_SITES: usize = 12;
/// A trace of no more frames than this may not have reached the start of the call.
const CUT_SHORT: usize = 4;
/// Changes within this many lines of a frame's line are beside it.
const BESIDE: usize = 3;
/// The least degree of a line that makes a call which its file did not make before.
const NEW_CALL: f64 = 0.78;

/// What middleware and decorators call the code that they wrap.
const HANDS_ON: [&str; 10] =
    ["f", "fn", "func", "next", "call_next", "get_response", "view_func", "doFilter", "ServeHTTP", "proceed"];

/// A frame in the project's own code, at the deployed revision.
pub struct Site {
    pub error: usize,
    /// How many of the project's frames are further in.
    pub depth: usize,
    pub path: String,
    pub function: String,
    /// The line's number from 0 and its text, unless the trace is from other source.
    pub line: Option<(usize, String)>,
    /// The lines around it, each with how much a change there says.
    beside: Vec<(String, f64)>,
    /// The functions that ran before it failed, each with how likely it is to have supplied the bad value.
    called: Vec<(String, f64)>,
    /// The squashed names of the settings on the line and just above it, where the conditions that led to it stand.
    reads: Vec<String>,
    /// The pieces of the line that end in a member which the error names, such as `r.price.amount`.
    expressions: Vec<String>,
    /// The function that the line was calling, by the next frame in.
    calling: String,
}

impl Site {
    pub fn all(repo: &Repo, index: &mut Index, leads: &Leads) -> Vec<Self> {
        let mut by_name = HashMap::<String, Vec<String>>::default();
        for path in index.blobs.keys().filter(|_| !leads.errors.is_empty()) {
            by_name.entry(stem(path).into()).or_default().push(path.clone());
        }
        let mut sites = Vec::new();
        for (error, lead) in leads.errors.iter().enumerate() {
            // In Go, the frames above the panic are those that recovered from it.
            let frames = &lead.trace.frames;
            let first = frames
                .iter()
                .rposition(|frame| frame.file.ends_with("runtime/panic.go"))
                .map_or(0, |panic| panic + 1);
            let mut own: Vec<Self> = Vec::new();
            for (place, frame) in frames.iter().enumerate().skip(first) {
                let site = by_name
                    .get(stem(&frame.file))
                    .and_then(|paths| locate(frame, paths))
                    .and_then(|path| Self::at(repo, index, frame, path, &lead.text, own.first()));
                if let Some(site) = site.filter(|site| {
                    own.len() < MOST_SITES
                        && !own.iter().any(|seen| (&seen.path, &seen.line) == (&site.path, &site.line))
                }) {
                    let inner = place.checked_sub(1).filter(|_| place > first).map(|inner| &frames[inner]);
                    let calling = inner.map(|frame| frame.function.clone()).unwrap_or_default();
                    own.push(Self { error, depth: own.len(), calling, ..site });
                }
            }
            sites.extend(own);
        }
        sites
    }

    fn at(
        repo: &Repo,
        index: &mut Index,
        frame: &Frame,
        path: &str,
        error: &str,
        innermost: Option<&Self>,
    ) -> Option<Self> {
        let file = index.load(repo, path)?;
        let source = &index.sources[file];
        let same_source = path.rsplit('.').next() == frame.file.rsplit('.').next();
        let stated =
            (frame.line as usize).checked_sub(1).filter(|line| *line < source.lines.len() && same_source);
        let named = |line: &usize| {
            source
                .outline
                .functions
                .iter()
                .any(|function| function.lines.contains(line) && function.name == frame.function)
        };
        let line = if frame.source.is_empty() {
            stated.filter(|line| named(line) || source.outline.named(&frame.function).is_none())
        } else {
            let quoted = (0..source.lines.len()).filter(|line| source.lines[*line].trim() == frame.source);
            quoted.min_by_key(|line| (!named(line), line.abs_diff(frame.line as usize)))
        };
        let function = line
            .and_then(|line| source.outline.enclosing(line))
            .or_else(|| source.outline.named(&frame.function));
        let around =
            line.map_or(0..0, |line| line.saturating_sub(BESIDE)..source.lines.len().min(line + BESIDE + 1));
        let text = line.map_or("", |line| &source.lines[line]);
        let empty =
            empty_values(error, innermost.and_then(|site| site.line.as_ref()).map_or(text, |(_, text)| text));
        let on_line = |name: &str| words::identifiers(text).any(|(_, word)| word == name);
        // What ran before the failing line may have produced the bad value; what follows it never ran.
        let earlier = function.map_or(0..0, |function| {
            function.lines.start + 1..line.unwrap_or(function.lines.end).max(function.lines.start + 1)
        });
        let mut called: Vec<(String, f64)> = calls(text, path).map(|name| (name, 1.0)).collect();
        for text in &source.lines[earlier] {
            let assigned: Vec<&str> = text
                .split_once('=')
                .into_iter()
                .flat_map(|(target, _)| words::identifiers(target))
                .map(|(_, name)| name)
                .collect();
            let degree = match assigned.iter().find(|name| on_line(name)) {
                Some(_) if assigned.iter().any(|name| empty.iter().any(|empty| empty == name)) => 1.6,
                Some(_) => 1.0,
                None => 0.75,
            };
            called.extend(calls(text, path).map(|name| (name, degree)));
        }
        let nearness = |other: usize| match line.map_or(0, |line| line as isize - other as isize) {
            ..0 => 0.5,
            0 => 0.8,
            distance => 1.05 - 0.05 * distance as f64,
        };
        Some(Self {
            path: path.into(),
            function: function.map_or(frame.function.clone(), |function| function.name.clone()),
            beside: around
                .map(|other| (essence(&source.lines[other]), nearness(other)))
                .filter(|(text, _)| text.len() > 8)
                .collect(),
            called,
            expressions: failing_expressions(error, text),
            reads: line
                .iter()
                .flat_map(|line| {
                    &source.lines[line
                        .saturating_sub(BESIDE)
                        .max(function.map_or(*line, |function| function.lines.start + 1).min(*line))
                        ..=*line]
                })
                .flat_map(|text| settings_read(text))
                .map(squash)
                .collect(),
            line: line.map(|line| (line, text.to_owned())),
            calling: String::new(),
            error: 0,
            depth: 0,
        })
    }

    /// How much this frame's file and names say: the innermost most.
    pub fn weight(&self) -> f64 {
        self.part() / (1.0 + 0.3 * self.depth as f64)
    }

    /// Any line of a trace is a small target, so having written one says much even far out.
    fn line_weight(&self) -> f64 {
        self.part() * (0.55 + 0.45 / (1.0 + 0.6 * self.depth as f64))
    }

    /// A wrapper that only hands each request on is in every trace, whatever failed below it.
    fn part(&self) -> f64 {
        let hands_on = |(_, text): &(usize, String)| {
            words::identifiers(text)
                .any(|(at, name)| HANDS_ON.contains(&name) && text[at + name.len()..].starts_with('('))
        };
        if self.depth > 0 && self.line.as_ref().is_some_and(hands_on) { 0.4 } else { 1.0 }
    }

    fn describe(&self) -> String {
        self.line.as_ref().map_or(self.path.clone(), |(line, _)| format!("{}:{}", self.path, line + 1))
    }
}

/// The names on a line that may be settings: constants, quoted keys, and any beside a word for configuration.
fn settings_read(line: &str) -> impl Iterator<Item = &str> {
    let has_settings =
        words::mentions(&line.to_lowercase(), &["conf", "cfg", "setting", "env", "prop", "opt"]);
    let is_setting = move |(at, name): &(usize, &str)| {
        has_settings || !name.contains(char::is_lowercase) || line[at + name.len()..].starts_with(['"', '\''])
    };
    words::identifiers(line).filter(is_setting).map(|(_, name)| name)
}

/// How likely the line is to break code that reads it, if it changes one of the settings or constants in `reads`.
fn changed_setting(edit: &Edit, line: &Line, reads: &[String]) -> Option<f64> {
    fn name_in(line: &str) -> Option<&str> {
        words::identifiers(line.split_once(['=', ':'])?.0).last().map(|(_, name)| name)
    }
    let is_setting = |name: &&str| edit.kind == FileKind::Config || !name.contains(char::is_lowercase);
    let name = name_in(&line.text).filter(is_setting).filter(|name| {
        line.sign == '+' && reads.contains(&squash(name)) && !words::is_common(&squash(name))
    })?;
    let (_, old) = edit.changes().find(|(_, old)| old.sign == '-' && name_in(&old.text) == Some(name))?;
    // Another number seldom makes a program crash.
    Some(if old.text.replace(char::is_numeric, "") == line.text.replace(char::is_numeric, "") {
        0.5
    } else {
        1.0
    })
}

/// The members on a line of which something further is asked: `client` in `self.client.list()`.
fn dereferenced(line: &str) -> impl Iterator<Item = &str> {
    let members = words::identifiers(line).filter(|(at, _)| line[..*at].ends_with(['.', '>', '@']));
    members.filter(|(at, name)| line[at + name.len()..].starts_with(['.', '-', '['])).map(|(_, name)| name)
}

fn empties(line: &Line, member: &str) -> bool {
    let (targets, values) = line.text.trim_end_matches(';').split_once(" = ").unwrap_or_default();
    let is_emptied = |(target, value): (&str, &str)| {
        target.strip_suffix(member).is_some_and(|owner| owner.ends_with(['.', '>', '@']))
            && ["nil", "None", "null", "undefined", "undef"].contains(&value)
    };
    line.sign == '+' && targets.split(", ").zip(values.split(", ")).any(is_emptied)
}

fn calls<'a>(line: &'a str, path: &'a str) -> impl Iterator<Item = String> {
    let is_call = move |(at, name): &(usize, &str)| {
        line[at + name.len()..].starts_with('(') || (path.ends_with(".rb") && name.contains('_'))
    };
    words::identifiers(line)
        .filter(is_call)
        .map(|(_, name)| name.to_owned())
        .filter(|name| !words::is_common(&name.to_lowercase()))
}

/// The variables on a failing line whose member the error names: `zone` in `zone.casefold()`.
fn empty_values<'a>(error: &str, line: &'a str) -> Vec<&'a str> {
    let names: Vec<(usize, &str)> = words::identifiers(line).collect();
    let in_error = |member: &str| words::identifiers(error).any(|(_, word)| word == member);
    names
        .windows(2)
        .filter(|pair| line[..pair[1].0].ends_with(['.', '>']) && in_error(pair[1].1))
        .map(|pair| pair[0].1)
        .collect()
}

fn failing_expressions(error: &str, line: &str) -> Vec<String> {
    const LEAD_IN: usize = 12;
    let members = words::identifiers(line).filter(|(at, member)| {
        line[..*at].ends_with(['.', '>', '"', '\''])
            && !error.contains("memory address")
            && words::identifiers(error).any(|(_, word)| word == *member)
    });
    members
        .map(|(at, member)| {
            essence(&line[line.floor_char_boundary(at.saturating_sub(LEAD_IN))..at + member.len()])
        })
        .collect()
}

fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// The repository's file that ends most like the frame's. Containers, packages and modules only change the start.
fn locate<'p>(frame: &Frame, paths: &'p [String]) -> Option<&'p str> {
    let family = |path: &str| {
        path.rsplit('.').next().map(|extension| extension.replace("ts", "js").replace("mjs", "js"))
    };
    let shared = |path: &str| {
        1 + path
            .rsplit('/')
            .zip(frame.file.rsplit('/'))
            .skip(1)
            .take_while(|(ours, theirs)| ours == theirs)
            .count()
    };
    let candidates: Vec<&String> = paths.iter().filter(|path| family(path) == family(&frame.file)).collect();
    let best =
        *candidates.iter().max_by_key(|path| (shared(path), std::cmp::Reverse((path.len(), **path))))?;
    let (matched, whole) =
        (shared(best), [&**best, &frame.file].iter().any(|path| path.split('/').count() == shared(best)));
    let is_java_elsewhere = frame.file.ends_with(".java") && !whole;
    let plausible = if frame.is_library() {
        matched >= 2 && (whole || matched >= 3)
    } else {
        !is_java_elsewhere && (matched >= 2 || whole || candidates.len() == 1)
    };
    plausible.then_some(best)
}

pub fn find<'e>(edit: &'e Edit, changes: &[(&'e Hunk, &'e Line)], scene: &Scene) -> Vec<Finding<'e>> {
    let path = scene.deployed_path(&edit.path);
    let mut found = Vec::new();
    for site in scene.sites {
        // Adds the change that `degree` rates highest, if it rates any.
        let mut add = |tie: Tie, subject: &str, degree: &dyn Fn(&Line) -> Option<f64>| {
            let harmless = |line: &Line| {
                if tie == Tie::FailingLine && is_logging(&line.text) { 1.0 } else { line.gravity() }
            };
            let rated = changes
                .iter()
                .rev()
                .filter_map(|(hunk, line)| Some((degree(line)? * harmless(line), hunk, line)));
            let Some((degree, hunk, line)) = rated.max_by(|one, other| one.0.total_cmp(&other.0)) else {
                return false;
            };
            found.push(Finding {
                degree,
                subject: subject.into(),
                error: Some(site.error),
                ..Finding::new(tie, edit, hunk, line)
            });
            true
        };
        if site.path == path {
            let in_function = |line: &Line| {
                edit.function_of(line).unwrap_or_default() == site.function && !site.function.is_empty()
            };
            let same_place = |line: &Line| {
                line.sign == '+'
                    && (in_function(line)
                        || site.function.is_empty()
                        || edit.outlines()[1].named(&site.function).is_none())
            };
            // A later commit may have renamed a variable on it.
            let is_failing = |line: &Line| {
                site.line.as_ref().is_some_and(|(_, text)| {
                    essence(text) == essence(&line.text)
                        || renamed_variable(text, &line.text)
                            .is_some_and(|(later, _)| !edit.new.contains(later))
                })
            };
            let nearness = |line: &Line| {
                site.beside
                    .iter()
                    .find(|(text, _)| *text == essence(&line.text))
                    .map(|(_, nearness)| *nearness)
            };
            // Rewriting another part of the line is no more than a change beside it.
            let kept_expression = || {
                changes.iter().any(|(_, old)| {
                    old.sign == '-'
                        && site.expressions.iter().any(|expression| essence(&old.text).contains(expression))
                })
            };
            // Further out, a call that is new opened the way to the fault. One that was only rewritten did not.
            let novelty = |line: &Line| {
                let names = |text: &str| words::identifiers(text).any(|(_, name)| name == site.calling);
                match () {
                    () if site.depth == 0 || !names(&line.text) => site.line_weight(),
                    () if !changes.iter().any(|(_, old)| old.sign == '-' && names(&old.text)) => {
                        site.line_weight().max(NEW_CALL)
                    }
                    () => site.line_weight() * if site.depth == 1 { 0.9 } else { 0.75 },
                }
            };
            let weight = (site.weight() + site.line_weight()) / 2.0;
            if !add(Tie::FailingLine, &site.describe(), &|line| {
                (is_failing(line) && same_place(line) && !kept_expression()).then(|| novelty(line))
            }) {
                let beside = add(Tie::BesideLine, &site.describe(), &|line| {
                    Some(nearness(line).filter(|_| same_place(line))? * weight)
                });
                let _ = beside
                    || add(Tie::Function, &site.function, &|line| in_function(line).then_some(weight))
                    || add(Tie::File, &site.path, &|_| Some(site.weight()));
            }
        }
        // The trace of a promise that nothing awaits lacks its caller.
        let frames = &scene.leads.errors[site.error].trace.frames;
        if frames.last().is_some_and(|frame| frame.function == site.function) && frames.len() <= CUT_SHORT {
            add(Tie::Caller, &site.function, &|line| {
                let calls_it = calls(&line.text, path).any(|name| name == site.function);
                (calls_it && edit.function_of(line) != Some(&site.function)).then(|| site.weight())
            });
        }
        if site.depth < 4 && matches!(edit.kind, FileKind::Config | FileKind::Code) {
            add(Tie::Setting, &site.describe(), &|line| {
                Some(changed_setting(edit, line, &site.reads)? * site.line_weight())
            });
        }
        if site.depth < 2 && scene.leads.errors[site.error].is_about_null() {
            for member in site.line.iter().flat_map(|(_, text)| dereferenced(text)) {
                add(Tie::Emptied, member, &|line| {
                    (empties(line, member) && !edit.function_of(line).is_some_and(is_constructor))
                        .then(|| site.line_weight())
                });
            }
        }
        // Reading a file's functions is worth it only if it defines one of the names.
        let on_stack = |name: &String| scene.sites.iter().any(|other| other.function == *name);
        for (name, degree) in site
            .called
            .iter()
            .filter(|(name, _)| site.depth < 4 && !on_stack(name) && edit.old.contains(&**name))
        {
            add(Tie::Callee, name, &|line| {
                (edit.function_of(line) == Some(name)).then(|| degree * site.weight())
            });
        }
    }
    found
}
