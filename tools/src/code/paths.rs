//! Which code the broken routes run, and which the healthy ones do.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{
    Leads,
    edit::{Edit, FileKind, Line},
    handlers::Routes,
    index::{FunctionId, Index},
    outline::is_constructor,
    words,
};
use crate::parse::squash;

const MIDDLEWARE: [&str; 8] = [
    "middleware", "filter.", "interceptor", "hook", "auth.", "authenticat", "before_",
    "application_controller",
];

/// Who runs a changed line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    /// The broken routes that do, and their share of the broken routes whose code was found.
    pub routes: Vec<String>,
    pub broken: f64,
    /// The same share among healthy routes.
    pub healthy: f64,
    /// The code of the broken routes was found, so not being in it means something.
    pub known: bool,
}

struct Path {
    route: String,
    functions: HashSet<FunctionId>,
    /// Every identifier in them, squashed, and the stems of their words.
    identifiers: HashSet<String>,
}

#[derive(Default)]
pub struct Paths {
    broken: Vec<Path>,
    healthy: Vec<Path>,
}

impl Paths {
    pub fn of(index: &Index, leads: &Leads) -> Self {
        if leads.broken_routes.is_empty() {
            return Self::default();
        }
        let routes = Routes::of(index);
        let path = |route: &String| {
            let functions =
                index.reach(&Some(routes.handlers(route)).filter(|handlers| !handlers.is_empty())?);
            let names = functions
                .iter()
                .flat_map(|id| index.body(*id))
                .flat_map(|line| words::identifiers(line))
                .map(|(_, name)| name);
            let stems =
                |name| words::split(name).into_iter().map(|word| format!(" {}", words::singular(&word)));
            let identifiers = names.flat_map(|name| stems(name).chain([squash(name)])).collect();
            Some(Path { route: route.clone(), functions, identifiers })
        };
        Self {
            broken: leads.broken_routes.iter().filter_map(path).collect(),
            healthy: leads.healthy_routes.iter().filter_map(path).collect(),
        }
    }

    /// `path` is the file's name at the deployed revision.
    pub fn reach(&self, index: &Index, path: &str, edit: &Edit, line: &Line) -> Reach {
        if self.broken.is_empty() {
            return Reach::default();
        }
        // A constructor is called by its class's name, and so by no call that can be followed.
        if edit.function_of(line).is_some_and(is_constructor) {
            let class =
                squash(path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default());
            let reach = self.by(true, |path| path.identifiers.contains(&class));
            return Reach { known: reach.broken > 0.0, ..reach };
        }
        if let Some(function) = edit.function_of(line).filter(|_| edit.kind == FileKind::Code) {
            let reach = self.reach_of(index.find(path, function));
            // A framework runs these for every request, and no handler calls them.
            let is_middleware = words::mentions(&format!("{path} {function}").to_lowercase(), &MIDDLEWARE);
            return if is_middleware && reach.broken + reach.healthy == 0.0 {
                self.by(true, |_| true)
            } else {
                reach
            };
        }
        if edit.kind == FileKind::Migration {
            let tables = super::ties::sql::tables_changed(edit, line);
            return self.by(!tables.is_empty(), |path| {
                tables.iter().any(|table| path.identifiers.contains(&format!(" {table}")))
            });
        }
        // A constant or a setting runs wherever its name is used. So does a query declared outside any function.
        let text = if line.sign == '-' { &edit.old } else { &edit.new };
        let above: Vec<&str> = text.lines().take(line.number + 1).collect();
        let assignment = |line: &&str| {
            line.split_once(['=', ':'])
                .and_then(|(target, _)| words::identifiers(target).last())
                .map(|(_, name)| squash(name))
        };
        let declares = |line: &&&str| line.contains(" = ") || edit.kind == FileKind::Config;
        let annotated = || {
            text.lines()
                .skip(line.number)
                .take(8)
                .filter(|line| !line.trim_start().starts_with(['@', '"', '+']))
                .find_map(|line| words::identifiers(line.split_once('(')?.0).last())
        };
        let names = [
            above.iter().rev().take(12).find(declares).and_then(assignment),
            annotated().map(|(_, name)| squash(name)).filter(|_| path.ends_with(".java")),
        ];
        let is_import = ["import ", "from ", "use ", "require", "using "]
            .iter()
            .any(|word| line.text.trim_start().starts_with(word))
            || line.text.contains("require(");
        let reach = self.by(true, |path| {
            !is_import
                && names
                    .iter()
                    .flatten()
                    .any(|name| !words::is_common(name) && path.identifiers.contains(name))
        });
        Reach { known: reach.broken + reach.healthy > 0.0, ..reach }
    }

    pub fn reach_of(&self, function: Option<FunctionId>) -> Reach {
        self.by(function.is_some() && !self.broken.is_empty(), |path| {
            function.is_some_and(|id| path.functions.contains(&id))
        })
    }

    fn by(&self, known: bool, runs: impl Fn(&Path) -> bool) -> Reach {
        let routes: Vec<String> =
            self.broken.iter().filter(|path| runs(path)).map(|path| path.route.clone()).collect();
        let healthy =
            self.healthy.iter().filter(|path| runs(path)).count() as f64 / self.healthy.len().max(1) as f64;
        Reach { broken: routes.len() as f64 / self.broken.len().max(1) as f64, routes, healthy, known }
    }
}
