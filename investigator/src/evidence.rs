//! What a report rests on.

use std::collections::BTreeMap;

use coroner_tools::{code::Excerpt, measure::Quote};
use serde::{Deserialize, Serialize};

use crate::{report::Claim, say};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Origin {
    /// A log file, and the line that the excerpt is from.
    Log {
        file: String,
        line: Option<u64>,
    },
    Commit {
        commit: String,
        path: String,
        line: u32,
    },
    /// A line of the running release.
    Code {
        path: String,
        line: u32,
    },
    /// The commits between two revisions.
    Range {
        from: String,
        to: String,
    },
    /// The inputs as a whole.
    Inputs,
    /// What the alert or the person said. It is a lead, and supports no hypothesis.
    Alert,
    /// A tool's answer.
    Query {
        tool: String,
        arguments: String,
    },
    /// What a script printed that a model wrote.
    Script {
        text: String,
    },
    /// A runbook or an old postmortem.
    Document {
        name: String,
        line: u32,
    },
    Precedent {
        run: String,
    },
    Web {
        site: String,
    },
    /// One of a service's checks, at a commit.
    Check {
        command: String,
        commit: String,
    },
}

impl Origin {
    pub fn is_commit(&self) -> bool {
        matches!(self, Self::Commit { .. })
    }

    /// Someone's word, and no measurement of this incident.
    pub fn is_lead(&self) -> bool {
        matches!(self, Self::Alert | Self::Document { .. } | Self::Precedent { .. } | Self::Web { .. })
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Log { file, line: Some(line) } => format!("{}, line {line}", say::path(file)),
            Self::Log { file, line: None } => say::path(file),
            Self::Commit { commit, path, .. } if path.is_empty() => format!("commit {}", say::short(commit)),
            Self::Commit { commit, path, line } => {
                format!("commit {}, {}, line {line}", say::short(commit), say::path(path))
            }
            Self::Range { from, to } if from.is_empty() => format!("commit {}", say::short(to)),
            Self::Range { from, to } => format!("commits {}..{}", say::short(from), say::short(to)),
            Self::Code { path, line } => format!("{}, line {line}", say::path(path)),
            Self::Inputs => "the inputs as a whole".into(),
            Self::Alert => "the alert, unverified".into(),
            Self::Query { tool, arguments } => {
                format!("the tool {tool}, given {}", say::quote_whole(arguments))
            }
            Self::Script { text } => format!("the model's script {}", say::quote_whole(text)),
            Self::Document { name, line } => format!("{}, line {line}", say::path(name)),
            Self::Precedent { run } => format!("run {run}"),
            Self::Web { site } => format!("{}, unverified", say::quote(site)),
            Self::Check { command, commit } => {
                format!("{} at {}, in the sandbox", say::quote(command), say::short(commit))
            }
        }
    }
}

/// Something measured, before a report cites it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fact {
    /// Its gist, for a verdict.
    pub brief: String,
    /// Denominators and times.
    pub more: String,
    pub values: BTreeMap<String, f64>,
    pub origin: Origin,
    pub excerpt: String,
}

impl Fact {
    pub fn new(brief: impl Into<String>, origin: Origin) -> Self {
        Self {
            brief: brief.into(),
            more: String::new(),
            values: BTreeMap::new(),
            origin,
            excerpt: String::new(),
        }
    }

    pub fn logged(brief: impl Into<String>, quote: &Quote) -> Self {
        Self {
            excerpt: quote.text.clone(),
            ..Self::new(brief, Origin::Log { file: quote.file.clone(), line: quote.line })
        }
    }

    pub fn in_commit(brief: impl Into<String>, commit: &str, hunk: &Excerpt) -> Self {
        Self {
            excerpt: hunk.text.clone(),
            ..Self::new(
                brief,
                Origin::Commit { commit: commit.into(), path: hunk.path.clone(), line: hunk.line },
            )
        }
    }

    pub fn in_code(brief: impl Into<String>, line: &Excerpt) -> Self {
        Self {
            excerpt: line.text.clone(),
            ..Self::new(brief, Origin::Code { path: line.path.clone(), line: line.line })
        }
    }

    pub fn with(self, more: impl Into<String>) -> Self {
        Self { more: more.into(), ..self }
    }

    pub fn summary(&self) -> String {
        say::sentence(&if self.more.is_empty() {
            self.brief.clone()
        } else {
            format!("{} ({})", self.brief, self.more)
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub id: String,
    pub summary: String,
    #[serde(default)]
    pub values: BTreeMap<String, f64>,
    pub origin: Origin,
    /// The log lines or the hunk, so that the report outlives its sources.
    #[serde(default)]
    pub excerpt: String,
}

/// Numbers facts in the order that they are first cited.
#[derive(Default)]
pub struct Ledger {
    pub entries: Vec<Evidence>,
}

impl Ledger {
    pub fn claim<'f>(&mut self, text: impl AsRef<str>, facts: impl IntoIterator<Item = &'f Fact>) -> Claim {
        Claim { text: say::sentence(text.as_ref()), cites: self.cite_all(facts) }
    }

    /// The fact's gist, as a claim.
    pub fn state(&mut self, fact: &Fact) -> Claim {
        self.claim(&fact.brief, [fact])
    }

    pub fn cite_all<'f>(&mut self, facts: impl IntoIterator<Item = &'f Fact>) -> Vec<String> {
        let mut ids = Vec::new();
        for id in facts.into_iter().map(|fact| self.cite(fact)) {
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        ids
    }

    pub fn cite(&mut self, fact: &Fact) -> String {
        let summary = fact.summary();
        if let Some(known) =
            self.entries.iter().find(|entry| entry.summary == summary && entry.origin == fact.origin)
        {
            return known.id.clone();
        }
        let last = self.entries.last().and_then(|entry| entry.id[1..].parse::<usize>().ok());
        let id = format!("E{}", last.unwrap_or(0) + 1);
        self.entries.push(Evidence {
            id: id.clone(),
            summary,
            values: fact.values.clone(),
            origin: fact.origin.clone(),
            excerpt: fact.excerpt.clone(),
        });
        id
    }
}
