//! Maps stack frames to the repository, and finds the changes at, around and below them.

use foldhash::HashMap;

use super::{Finding, Scene};
use crate::{
    code::{
        Leads, Tie,
        edit::{Edit, Hunk, Line, essence},
        index::Index,
        words,
    },
    frames::Frame,
    git::Repo,
};

/// Frames further out than this are the same in every trace.
const MOST_SITES: usize = 12;
/// Changes within this many lines of a frame's line are beside it.
const BESIDE: usize = 3;

/// A frame in the project's own code, at the deployed revision.
pub struct Site {
    pub error: usize,
    /// How many of the project's frames are further in.
    pub depth: usize,
    pub path: String,
    pub function: String,
    /// The line's number from 0 and its text, unless the trace is from other source.
    pub line: Option<(usize, String)>,
    beside: Vec<String>,
    /// The functions called on that line, and elsewhere in its function.
    called: [Vec<String>; 2],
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
            for frame in &frames[first..] {
                let site = by_name
                    .get(stem(&frame.file))
                    .and_then(|paths| locate(frame, paths))
                    .and_then(|path| Self::at(repo, index, frame, path));
                if let Some(site) = site.filter(|site| {
                    own.len() < MOST_SITES
                        && !own.iter().any(|seen| (&seen.path, &seen.line) == (&site.path, &site.line))
                }) {
                    own.push(Self { error, depth: own.len(), ..site });
                }
            }
            sites.extend(own);
        }
        sites
    }

    fn at(repo: &Repo, index: &mut Index, frame: &Frame, path: &str) -> Option<Self> {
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
        let calls = |lines: &[String]| {
            let called = lines.iter().flat_map(|text| {
                words::identifiers(text).filter(|(at, name)| {
                    text[at + name.len()..].starts_with('(') || (path.ends_with(".rb") && name.contains('_'))
                })
            });
            called
                .map(|(_, name)| name.to_owned())
                .filter(|name| !words::is_common(&name.to_lowercase()))
                .collect()
        };
        // What ran before the failing line may have produced the bad value; what follows it never ran.
        let earlier = function.map_or(0..0, |function| {
            function.lines.start + 1..line.unwrap_or(function.lines.end).max(function.lines.start + 1)
        });
        Some(Self {
            error: 0,
            depth: 0,
            path: path.into(),
            function: function.map_or(frame.function.clone(), |function| function.name.clone()),
            line: line.map(|line| (line, source.lines[line].clone())),
            beside: source.lines[around]
                .iter()
                .map(|text| essence(text))
                .filter(|text| text.len() > 8)
                .collect(),
            called: [
                calls(line.map_or(&[], |line| &source.lines[line..=line])),
                calls(&source.lines[earlier]),
            ],
        })
    }

    /// How much this frame says: the innermost most.
    pub fn weight(&self) -> f64 {
        1.0 / (1.0 + 0.3 * self.depth as f64)
    }

    fn describe(&self) -> String {
        self.line.as_ref().map_or(self.path.clone(), |(line, _)| format!("{}:{}", self.path, line + 1))
    }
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
        let mut add = |tie, subject: String, degree: f64, wanted: &dyn Fn(&Line) -> bool| {
            let change = changes.iter().find(|(_, line)| wanted(line));
            found.extend(change.map(|(hunk, line)| Finding {
                degree: degree * site.weight(),
                subject,
                error: Some(site.error),
                ..Finding::new(tie, edit, hunk, line)
            }));
            change.is_some()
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
            let failing = site.line.as_ref().map(|(_, text)| essence(text));
            let _ = add(Tie::FailingLine, site.describe(), 1.0, &|line| {
                same_place(line) && Some(essence(&line.text)) == failing
            }) || add(Tie::BesideLine, site.describe(), 1.0, &|line| {
                same_place(line) && site.beside.contains(&essence(&line.text))
            }) || add(Tie::Function, site.function.clone(), 1.0, &in_function)
                || add(Tie::File, site.path.clone(), 1.0, &|_| true);
        }
        // Reading a file's functions is worth it only if it defines one of the names.
        for (names, degree) in site.called.iter().zip([1.0, 0.8]).filter(|_| site.depth < 4) {
            let on_stack = |name: &String| scene.sites.iter().any(|other| other.function == *name);
            for name in names.iter().filter(|name| !on_stack(name) && edit.old.contains(&***name)) {
                add(Tie::Callee, name.clone(), degree, &|line| edit.function_of(line) == Some(name));
            }
        }
    }
    found
}
