//! The one registry of tools: what each does, and which roles may call it. Every result is evidence.

mod code;
mod editing;
mod logs;
pub mod reading;
mod suspects;

use std::sync::Mutex;

use coroner_tools::{git::Files, redact::excerpt, sandbox::Sandbox, scan::Cancel};
use serde_json::{Map, Value, json};

use crate::{
    case::Case,
    evidence::{Fact, Origin},
    model::ToolSpec,
    request::Request,
    workspace::Workspace,
};
use Role::*;
pub(crate) use logs::describe as describe_query;

const LONGEST_RESULT: usize = 6000;

/// The critic is not among them: it has no tools.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Researcher,
    Coder,
    Analyst,
    Implementer,
    Reviewer,
    /// A person's own follow-up, or their coding assistant.
    Person,
}

pub struct Toolbox<'a> {
    pub role: Role,
    pub workspace: &'a Workspace,
    pub request: &'a Request,
    /// The incident that it is about, if any.
    pub case: Option<&'a Case>,
    /// What files are read at, unless a call says otherwise.
    pub revision: String,
    /// What an implementer has written so far.
    pub staged: Mutex<Files>,
    pub cancel: &'a Cancel,
}

type Outcome = Result<Vec<Fact>, String>;

/// What a tool cannot work without.
#[derive(Clone, Copy)]
enum Needs {
    Logs,
    Repo,
    Incident,
    Sandbox,
    Database,
    Runbooks,
    Memory,
    Web,
}

struct Tool {
    name: &'static str,
    description: &'static str,
    /// Each is `name: description`. A name with `?` is optional, one with `#` a number and one with `!` a boolean.
    parameters: &'static [&'static str],
    roles: &'static [Role],
    needs: Needs,
    run: fn(&Toolbox, &Arguments) -> Outcome,
}

const REVISION: &str = "revision?: default: the deployed one";
const READERS: &[Role] = &[Coder, Implementer, Reviewer, Person];

#[rustfmt::skip]
const TOOLS: [Tool; 18] = [
    Tool { name: "search_runbooks", description: "Search runbooks and old postmortems.", parameters: &["query: words"],
        roles: &[Researcher, Analyst, Person], needs: Needs::Runbooks, run: reading::search_runbooks },
    Tool { name: "past_incidents", description: "Earlier incidents of the service, with their confirmed causes.", parameters: &[],
        roles: &[Researcher, Analyst, Person], needs: Needs::Memory, run: reading::past_incidents },
    Tool { name: "web_search", description: "Search the web.", parameters: &["query: words"],
        roles: &[Researcher], needs: Needs::Web, run: reading::web_search },
    Tool { name: "list_logs", description: "List the logs, with their formats.", parameters: &[],
        roles: &[Coder, Person], needs: Needs::Logs, run: logs::list },
    Tool { name: "read_log", description: "Read a few records from a time on.", parameters: &["file: part of its name", "at?: RFC 3339"],
        roles: &[Coder, Person], needs: Needs::Logs, run: logs::query },
    Tool { name: "query_events", description: "Count log records before and after the onset, with percentiles and samples.",
        parameters: &["contains?: text", "route?: part of a route", "problems_only?!: failures and warnings",
            "group_by?: route, status, service, version, message or minute"],
        roles: &[Coder, Analyst, Person], needs: Needs::Logs, run: logs::query },
    Tool { name: "run_script", description: "Run a shell script, with redacted logs in /logs and no network.", parameters: &["script: sh"],
        roles: &[Coder], needs: Needs::Sandbox, run: logs::script },
    Tool { name: "sql", description: "Run one SELECT on the service's PostgreSQL database.", parameters: &["sql: the statement"],
        roles: &[Analyst], needs: Needs::Database, run: logs::sql },
    Tool { name: "rank_suspects", description: "The shipped commits, likeliest first.", parameters: &[],
        roles: &[Person], needs: Needs::Incident, run: suspects::rank },
    Tool { name: "explain_commit", description: "What speaks for and against a commit.", parameters: &["commit: hash"],
        roles: &[Person], needs: Needs::Incident, run: suspects::explain },
    Tool { name: "git_log", description: "List commits.", parameters: &["from?: default: the previous release", REVISION],
        roles: &[Coder, Person], needs: Needs::Repo, run: code::log },
    Tool { name: "git_diff", description: "Show what a commit changed.", parameters: &["commit: hash", "path?: only this"],
        roles: READERS, needs: Needs::Repo, run: code::diff },
    Tool { name: "git_blame", description: "Show which commits wrote some lines.", parameters: &["path: file", "line#: first"],
        roles: &[Coder, Person], needs: Needs::Repo, run: code::blame },
    Tool { name: "read_file", description: "Read a file of the repository.", parameters: &["path: file", "line?#: first", REVISION],
        roles: READERS, needs: Needs::Repo, run: code::read },
    Tool { name: "search_code", description: "Find text in the repository or, with none, list its files.", parameters: &["text?: literal"],
        roles: READERS, needs: Needs::Repo, run: code::search },
    Tool { name: "replace_text", description: "Replace text that stands once in a file.", parameters: &["path: file", "old: exact text", "new: its replacement"],
        roles: &[Implementer], needs: Needs::Repo, run: editing::replace },
    Tool { name: "write_file", description: "Write a whole file.", parameters: &["path: file", "content: all of it"],
        roles: &[Implementer], needs: Needs::Repo, run: editing::write },
    Tool { name: "delete_file", description: "Delete a file.", parameters: &["path: file"],
        roles: &[Implementer], needs: Needs::Repo, run: editing::delete },
];

impl Tool {
    fn spec(&self) -> ToolSpec {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for (marked, description) in self.parameters.iter().filter_map(|parameter| parameter.split_once(": "))
        {
            let name = marked.trim_end_matches(['?', '#', '!']);
            let kind = if marked.contains('#') {
                "integer"
            } else if marked.contains('!') {
                "boolean"
            } else {
                "string"
            };
            properties.insert(name.into(), json!({"type": kind, "description": description}));
            required.extend((!marked.contains('?')).then_some(name));
        }
        let mut parameters = json!({"type": "object", "properties": properties});
        // Groq refuses an empty list.
        if !required.is_empty() {
            parameters["required"] = required.into();
        }
        ToolSpec { name: self.name, description: self.description, parameters }
    }
}

/// All that a role could have, whatever is configured.
pub fn specs_of(role: Role) -> Vec<ToolSpec> {
    TOOLS.iter().filter(|tool| tool.roles.contains(&role)).map(Tool::spec).collect()
}

struct Arguments<'a> {
    tool: &'static str,
    values: &'a Value,
}

impl Arguments<'_> {
    fn optional(&self, name: &str) -> Option<&str> {
        self.values[name].as_str().filter(|text| !text.is_empty())
    }

    fn text(&self, name: &str) -> Result<&str, String> {
        self.values[name].as_str().ok_or_else(|| format!("{} needs `{name}`, as text", self.tool))
    }

    fn line(&self) -> usize {
        self.values["line"].as_u64().map_or(1, |line| line.min(u32::MAX.into()) as usize)
    }

    fn origin(&self) -> Origin {
        Origin::Query { tool: self.tool.into(), arguments: excerpt(&self.values.to_string(), 600) }
    }
}

impl<'a> Toolbox<'a> {
    pub fn new(
        role: Role,
        workspace: &'a Workspace,
        request: &'a Request,
        case: Option<&'a Case>,
        cancel: &'a Cancel,
    ) -> Self {
        let revision =
            case.and_then(Case::running).and_then(|deploy| deploy.revision.clone()).unwrap_or("HEAD".into());
        Self { role, workspace, request, case, revision, staged: Mutex::default(), cancel }
    }

    fn tools(&self) -> impl Iterator<Item = &'static Tool> {
        let equipment = &self.workspace.equipment;
        let has_logs =
            !self.request.hides_logs && (!self.request.logs.is_empty() || self.workspace.has_remote_logs());
        TOOLS.iter().filter(|tool| tool.roles.contains(&self.role)).filter(move |tool| match tool.needs {
            Needs::Logs => has_logs,
            Needs::Repo => self.request.repo.is_some() || !equipment.repos.is_empty(),
            Needs::Incident => self.case.is_some(),
            Needs::Sandbox => has_logs && Sandbox::find().is_some(),
            Needs::Database => equipment.database.is_some(),
            Needs::Runbooks => !equipment.research.runbooks.is_empty(),
            Needs::Memory => equipment.memory.is_some() && self.request.service.is_some(),
            Needs::Web => equipment.research.tavily_key.is_some(),
        })
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.tools().map(Tool::spec).collect()
    }

    /// Whatever asks, only this role's tools can be reached.
    pub fn call(&self, name: &str, values: &Value) -> Outcome {
        let tool = self.tools().find(|tool| tool.name == name);
        let tool = tool.ok_or_else(|| format!("there is no tool {} here", excerpt(name, 60)))?;
        if !values.is_object() {
            return Err(format!("the arguments of {name} must be a JSON object"));
        }
        let facts =
            (tool.run)(self, &Arguments { tool: tool.name, values }).map_err(|error| excerpt(&error, 600))?;
        Ok(facts
            .into_iter()
            .map(|fact| Fact { excerpt: excerpt(fact.excerpt.trim_end(), LONGEST_RESULT), ..fact })
            .collect())
    }
}
