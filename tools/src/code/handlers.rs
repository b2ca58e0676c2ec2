//! Ties a route to the functions that handle it, by the path literals that frameworks declare routes with.

use super::{
    index::{FunctionId, Index},
    words,
};
use crate::{
    parse::squash,
    summary::naming::{self, ANY_ID},
};

const METHODS: [&str; 5] = ["get", "post", "put", "patch", "delete"];
const DECLARING: [&str; 9] =
    ["route", "mapping", "path", "handle", "url", "map", "match", "http", "resource"];

/// A line that may declare a route.
struct Declaration {
    file: usize,
    line: usize,
    segments: Vec<String>,
    method: Option<&'static str>,
}

pub struct Routes<'a> {
    index: &'a Index,
    declarations: Vec<Declaration>,
}

fn segments(path: &str) -> Vec<String> {
    let path = path.trim_matches(['^', '$']).replace("(?P<", "<").replace("[^/]", "");
    naming::route(path.as_bytes())
        .split('/')
        .filter(|segment| !segment.is_empty())
        .map(String::from)
        .collect()
}

fn declaration(file: usize, number: usize, line: &str) -> Option<Declaration> {
    let trimmed = line.trim_start();
    let (call, rest) = trimmed.split_once(['"', '\'', '`']).unwrap_or((trimmed, ""));
    if call.len() > 80 || call.is_empty() || (rest.is_empty() && !trimmed.starts_with(['@', '['])) {
        return None;
    }
    let (call, literal) = (words::split(call), rest.split(['"', '\'', '`']).next().unwrap_or_default());
    // Go's standard library puts the method inside the literal.
    let (verb, literal) = literal.split_once(" /").unwrap_or(("", literal));
    let method = METHODS
        .into_iter()
        .find(|method| call.iter().any(|word| word == method) || verb.eq_ignore_ascii_case(method));
    let declares =
        method.is_some() || call.iter().any(|word| DECLARING.iter().any(|mark| word.starts_with(mark)));
    (declares && literal.len() < 200 && !literal.contains(' ') && !literal.contains("://"))
        .then(|| Declaration { file, line: number, segments: segments(literal), method })
}

impl<'a> Routes<'a> {
    pub fn of(index: &'a Index) -> Self {
        let lines = index.sources.iter().enumerate().flat_map(|(file, source)| {
            source.lines.iter().enumerate().map(move |(number, line)| (file, number, line))
        });
        Self {
            index,
            declarations: lines.filter_map(|(file, number, line)| declaration(file, number, line)).collect(),
        }
    }

    /// The handlers of a route such as `GET /api/orders/{id}`.
    pub fn handlers(&self, route: &str) -> Vec<FunctionId> {
        let (method, path) = route.split_once(' ').unwrap_or(("", route));
        let wanted = segments(path);
        let scored = self
            .declarations
            .iter()
            .filter_map(|declared| Some((self.fit(declared, method, &wanted)?, self.declared_by(declared))));
        let scored: Vec<_> = scored.filter(|(_, handlers)| !handlers.is_empty()).collect();
        let best = scored.iter().map(|(fit, _)| *fit).max();
        let declared: Vec<FunctionId> = scored
            .into_iter()
            .filter(|(fit, _)| Some(*fit) == best)
            .flat_map(|(_, handlers)| handlers)
            .collect();
        if declared.is_empty() { self.by_convention(method, &wanted) } else { declared }
    }

    /// How much of the route a declaration accounts for. Its own literal must end the route; the file may supply a prefix.
    fn fit(&self, declared: &Declaration, method: &str, wanted: &[String]) -> Option<usize> {
        let prefix = &wanted[..wanted.len().checked_sub(declared.segments.len())?];
        let alike = |(ours, theirs): (&String, &String)| ours == theirs || ours == ANY_ID;
        let method_fits =
            declared.method.is_none_or(|declared| method.is_empty() || declared.eq_ignore_ascii_case(method));
        if !method_fits || !declared.segments.iter().zip(&wanted[prefix.len()..]).all(alike) {
            return None;
        }
        let path = squash(&self.index.sources[declared.file].path);
        let in_file = |segment: &String| {
            let nearby = || {
                self.declarations.iter().filter(|other| {
                    other.file == declared.file && other.method.is_none() && other.line < declared.line
                })
            };
            path.contains(words::singular(&squash(segment)))
                || nearby().any(|other| other.segments.contains(segment))
        };
        let own = declared.segments.iter().filter(|segment| *segment != ANY_ID).count();
        let named_prefix: Vec<&String> = prefix.iter().filter(|segment| *segment != ANY_ID).collect();
        if own == 0 && !named_prefix.last().is_some_and(|last| in_file(last)) {
            return None;
        }
        let exact = declared
            .segments
            .iter()
            .zip(&wanted[prefix.len()..])
            .filter(|(ours, theirs)| ours == theirs)
            .count();
        Some(
            2 * (own + named_prefix.into_iter().filter(|segment| in_file(segment)).count())
                + 2 * exact
                + usize::from(declared.method.is_some()),
        )
    }

    fn declared_by(&self, declared: &Declaration) -> Vec<FunctionId> {
        let source = &self.index.sources[declared.file];
        let line = &source.lines[declared.line];
        let annotates = line.trim_start().starts_with(['@', '[', '#']);
        let opens = |function: &&super::outline::Function| annotates || function.lines.start == declared.line;
        if let Some(function) = source.outline.enclosing(declared.line).filter(opens) {
            return self.index.find(&source.path, &function.name).into_iter().collect();
        }
        // Rails writes `orders#show`.
        if let Some((controller, action)) = line
            .split(['"', '\''])
            .find_map(|literal| literal.split_once('#').filter(|(_, action)| !action.starts_with('{')))
        {
            return self.action(controller.rsplit('/').next().unwrap_or(controller), action);
        }
        let after_path =
            line.splitn(3, ['"', '\'', '`']).nth(2).filter(|rest| rest.starts_with(',')).unwrap_or_default();
        self.index.referred(after_path, Some(declared.file))
    }

    fn action(&self, controller: &str, action: &str) -> Vec<FunctionId> {
        let wanted = format!("{}controller", squash(controller));
        self.index
            .sources
            .iter()
            .filter(|source| squash(&source.path).contains(&wanted))
            .filter_map(|source| self.index.find(&source.path, action))
            .collect()
    }

    /// `resources :orders` declares no paths: REST's conventions name the action.
    fn by_convention(&self, method: &str, wanted: &[String]) -> Vec<FunctionId> {
        let named: Vec<&String> = wanted.iter().rev().filter(|segment| *segment != ANY_ID).take(2).collect();
        let action = match (method, wanted.last().is_some_and(|last| last == ANY_ID)) {
            ("GET", true) => "show",
            ("POST", _) => "create",
            ("PUT" | "PATCH", _) => "update",
            ("DELETE", _) => "destroy",
            _ => "index",
        };
        let mut found = named.first().map(|last| self.action(last, action)).unwrap_or_default();
        if let [last, parent] = named[..] {
            found.extend(self.action(parent, last));
        }
        if found.is_empty() {
            named.first().map(|last| self.by_name(last)).unwrap_or_default()
        } else {
            found
        }
    }

    /// With routing of the application's own making, a handler is still named after its route.
    fn by_name(&self, segment: &str) -> Vec<FunctionId> {
        let stems = |name: &str| -> Vec<String> {
            words::split(name).iter().map(|word| words::singular(word).into()).collect()
        };
        let wanted = stems(segment);
        let is_named = |id: &FunctionId| wanted.iter().all(|word| stems(self.index.name(*id)).contains(word));
        let found: Vec<FunctionId> = self.index.functions().filter(is_named).take(5).collect();
        if found.len() < 5 { found } else { Vec::new() }
    }
}
