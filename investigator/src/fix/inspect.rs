//! The independent review of a change, and the outcome that follows from it and from the checks.

use coroner_tools::{code::FileKind, git::Repo, redact::excerpt};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Change, FixReport, Ground, validate::Validated};
use crate::{
    agents::{
        Assignment,
        planner::Task,
        reasoning::{GROUND_RULES, explore, judge::has_link, listing},
    },
    evidence::{Fact, Ledger, Origin},
    model::{Door, Tier, object},
    report::{Block, Claim, Draft, Outcome, Section, VerdictLine},
    request::Work,
    say::{self, quote, short},
    toolbox::{Role, Toolbox},
    workspace::Workspace,
};

const LONGEST_DIFF: usize = 40_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inspected {
    pub draft: Draft,
    /// A model could mend what is wrong, and nothing is so grave that a person must look first.
    pub is_correctable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Critical,
    High,
    Medium,
    Low,
}

/// A reviewer's finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remark {
    pub severity: Severity,
    pub path: String,
    pub line: u32,
    pub text: String,
}

#[derive(Default, Deserialize)]
struct Opinion {
    criteria: Vec<Judged>,
    findings: Vec<Remark>,
}

#[derive(Deserialize)]
struct Judged {
    cites: Vec<String>,
    met: bool,
    number: usize,
}

fn line(label: &str, claim: Claim) -> VerdictLine {
    VerdictLine { label: label.into(), claim }
}

pub(super) fn review(
    door: Option<&Door>,
    workspace: &Workspace,
    assignment: &Assignment,
    ground: &Ground,
    change: Change,
) -> Result<Inspected, String> {
    let (request, repo, mut ledger) = (&assignment.request, ground.open()?, Ledger::default());
    let (only_reads, base) = (request.work == Work::Review, &ground.base);
    let made = change.commit.as_ref().filter(|_| !only_reads).map(|_| &ground.worktree);
    let (branch, worktree) = (made.map(|made| made.branch.clone()), made.map(|made| made.folder.clone()));
    let mut fix = FixReport {
        base: base.clone(),
        commit: change.commit.clone(),
        branch,
        worktree,
        findings: Vec::new(),
    };
    let finish = |outcome, verdict, sections, fix, ledger: Ledger| Draft {
        service: request.service.clone().unwrap_or_default(),
        verdict,
        sections,
        fix: Some(fix),
        evidence: ledger.entries,
        ..Draft::empty(outcome)
    };
    let Some(commit) = &change.commit else {
        let mut verdict = vec![line(
            "Blocked",
            ledger.claim(change.obstacle.as_deref().unwrap_or("nothing was changed"), &change.facts),
        )];
        let is_migration = change.facts.iter().any(|fact| fact.origin.is_commit());
        let release = ground.rollback.as_ref().filter(|_| !is_migration && !change.facts.is_empty());
        verdict.extend(release.map(|release| {
            line(
                "Do now",
                ledger.claim(format!("Roll back to {release}, or resolve the conflict by hand"), []),
            )
        }));
        return Ok(Inspected {
            draft: finish(Outcome::Blocked, verdict, Vec::new(), fix, ledger),
            is_correctable: false,
        });
    };

    let (patch, files) = (repo.patch(Some(base), commit, None)?, repo.changed(Some(base), commit)?);
    let brief = format!(
        "the change from {} to {} touches {}",
        short(base),
        short(commit),
        say::several(files.len() as u64, "file")
    );
    let diff = Fact {
        excerpt: excerpt(&patch, LONGEST_DIFF),
        ..Fact::new(brief, Origin::Commit { commit: commit.clone(), path: String::new(), line: 0 })
    };
    let titles: Vec<&str> = change.parts.iter().map(|part| &*part.title).collect();
    let mut verdict = vec![line(
        "Change",
        if only_reads { ledger.state(&diff) } else { ledger.claim(titles.join("; "), [&diff]) },
    )];
    let validated: Validated = assignment.optional(Task::Validate)?.unwrap_or_default();
    for check in &validated.checks {
        let result = match check.passed {
            [false, true] => "failed before the change, and passes now",
            [true, true] => "passes, as it did before",
            [false, false] => "fails, as it already did before the change",
            [true, false] => "fails now, and passed before the change",
        };
        verdict
            .push(line("Check", ledger.claim(format!("{} {result}", quote(&check.command)), &check.facts)));
    }
    verdict.extend(validated.skipped.as_ref().map(|reason| line("Check", ledger.claim(reason, []))));

    // A revert is git's own work, and a weak reviewer must not stand in its way.
    let criteria: Vec<&String> = change.parts.iter().flat_map(|part| &part.criteria).collect();
    let opinion = match door {
        _ if change.is_revert => Ok(Opinion {
            criteria: vec![Judged { cites: vec![ledger.cite(&diff)], met: true, number: 1 }],
            ..Opinion::default()
        }),
        Some(door) => {
            let tools = Toolbox {
                revision: commit.clone(),
                ..Toolbox::new(Role::Reviewer, workspace, request, None, &assignment.cancel)
            };
            consult(door, &tools, &ground.goal, &criteria, &mut ledger)
        }
        None => Err("no model is configured".into()),
    };
    verdict.extend(opinion.as_ref().err().map(|problem| {
        line("Review", ledger.claim(format!("Only rules reviewed it: {}", quote(problem)), []))
    }));
    let (is_reviewed, opinion) = (opinion.is_ok(), opinion.unwrap_or_default());
    fix.findings = by_rule(&repo, commit, &patch, &files, change.is_revert)
        .into_iter()
        .chain(opinion.findings.into_iter().take(12).map(tidied))
        .collect();
    fix.findings.sort_by_key(|remark| remark.severity);
    for remark in &fix.findings {
        let text = format!(
            "{:?} at {}: {}",
            remark.severity,
            quote(&format!("{}:{}", remark.path, remark.line)),
            remark.text
        );
        verdict.push(line("Finding", ledger.claim(text, [&diff])));
    }
    let judge = |(number, criterion): (usize, &&String)| {
        let judged = opinion.criteria.iter().find(|judged| judged.number == number);
        let cites: Vec<String> = judged
            .iter()
            .flat_map(|judged| &judged.cites)
            .filter(|id| ledger.entries.iter().any(|item| item.id == **id))
            .cloned()
            .collect();
        let met = judged.map(|judged| judged.met).filter(|met| !met || !cites.is_empty());
        (
            met,
            Claim {
                text: say::sentence(&format!(
                    "{}: {criterion}",
                    met.map_or("Not shown", |met| if met { "Met" } else { "Not met" })
                )),
                cites,
            },
        )
    };
    let (met, judged): (Vec<Option<bool>>, Vec<Claim>) = (1..).zip(&criteria).map(judge).unzip();
    verdict.extend(
        met.iter()
            .zip(&judged)
            .filter(|(met, _)| **met != Some(true) && is_reviewed)
            .map(|(_, claim)| line("Criterion", claim.clone())),
    );

    let (is_grave, has_failed) = (
        fix.findings.iter().any(|remark| remark.severity <= Severity::High),
        validated.checks.iter().any(|check| !check.passed[1]),
    );
    let outcome = match () {
        () if is_grave => Outcome::Blocked,
        () if has_failed || met.contains(&Some(false)) => Outcome::NotSatisfied,
        () if !is_reviewed || met.contains(&None) => Outcome::Unknown,
        () if validated.checks.is_empty() && !only_reads => Outcome::Partial,
        () => Outcome::Satisfied,
    };
    let next = match outcome {
        Outcome::Satisfied => {
            "Read the diff, then apply it or open a pull request. Preparing it merged and deployed nothing"
        }
        _ => "It cannot be applied as it is. Read the diff and the evidence",
    };
    verdict.extend(made.map(|made| {
        line("Next", ledger.claim(format!("It is on the branch {}. {next}", quote(&made.branch)), []))
    }));
    let mut sections =
        vec![Section { title: "Diff".into(), blocks: vec![Block::Excerpt(ledger.cite(&diff))] }];
    sections.extend(
        (!judged.is_empty())
            .then(|| Section { title: "Acceptance criteria".into(), blocks: vec![Block::List(judged)] }),
    );
    let is_correctable = door.is_some()
        && !is_grave
        && (outcome == Outcome::NotSatisfied || (!change.is_revert && !fix.findings.is_empty()));
    Ok(Inspected { draft: finish(outcome, verdict, sections, fix, ledger), is_correctable })
}

/// A reviewer that has seen nothing of the writing, and can only read.
fn consult(
    door: &Door,
    tools: &Toolbox,
    goal: &str,
    criteria: &[&String],
    ledger: &mut Ledger,
) -> Result<Opinion, String> {
    let numbered: String =
        (1..).zip(criteria).map(|(number, criterion)| format!("{number}. {criterion}\n")).collect();
    let task = |ledger: &Ledger| {
        format!("Its aim: {goal}\nCriteria:\n{numbered}\nEvidence:\n{}", listing(&ledger.entries))
    };
    ledger.cite_all(
        &explore(
            door,
            Tier::Standard,
            tools,
            "Review this change. Read what its diff leaves unclear.",
            &task(ledger),
        )
        .facts,
    );
    let (text, whole) = (json!({"type": "string"}), json!({"type": "integer"}));
    let judged = object(&[
        ("cites", json!({"type": "array", "items": text})),
        ("met", json!({"type": "boolean"})),
        ("number", whole.clone()),
    ]);
    let severity = json!({"type": "string", "enum": ["critical", "high", "medium", "low"]});
    let finding = object(&[("line", whole), ("path", text.clone()), ("severity", severity), ("text", text)]);
    let schema = object(&[
        ("criteria", json!({"type": "array", "items": judged})),
        ("findings", json!({"type": "array", "items": finding})),
    ]);
    let duty = "Review this change. Judge each numbered criterion, citing evidence ids such as E1, and list each fault with its place.";
    door.structured(Tier::Standard, &format!("{GROUND_RULES} {duty}"), task(ledger), schema)
}

fn tidied(remark: Remark) -> Remark {
    let shown = |text: &str| {
        if has_link(text) {
            "(left out, since it held a link)".into()
        } else {
            excerpt(&text.replace('`', "'"), 300)
        }
    };
    Remark { path: excerpt(&remark.path, 200), text: shown(&remark.text), ..remark }
}

/// What needs no judgement.
fn by_rule(
    repo: &Repo,
    commit: &str,
    patch: &str,
    files: &[(String, FileKind)],
    is_revert: bool,
) -> Vec<Remark> {
    let remark =
        |severity, path: &str, text: &str| Remark { severity, path: path.into(), line: 1, text: text.into() };
    let mut found = Vec::new();
    for (path, kind) in files {
        let source = repo.source(commit, path).ok();
        let marker =
            source.iter().flat_map(|source| source.lines()).position(|line| line.starts_with("<<<<<<< "));
        found.extend(marker.map(|line| Remark {
            line: line as u32 + 1,
            ..remark(Severity::Critical, path, "it holds a conflict marker")
        }));
        let is_test = *kind == FileKind::Inert && (path.contains("test") || path.contains("spec"));
        let is_pipeline = [".github/", ".gitlab-ci", ".circleci/", ".ci/", "Jenkinsfile"]
            .iter()
            .any(|start| path.starts_with(start));
        found.extend(match () {
            () if source.is_none() && *kind == FileKind::Migration => {
                Some(remark(Severity::High, path, "deleting a migration does not undo it"))
            }
            () if source.is_none() && is_test => {
                Some(remark(if is_revert { Severity::Low } else { Severity::High }, path, "it deletes tests"))
            }
            // Pushing it would run it, with the pipeline's credentials.
            () if is_pipeline && !is_revert => {
                Some(remark(Severity::High, path, "it changes a pipeline, which a person must read first"))
            }
            () => None,
        });
    }
    found.extend(
        (patch.len() > LONGEST_DIFF && !is_revert)
            .then(|| remark(Severity::High, &files[0].0, "the change is too large to be reviewed whole")),
    );
    found
}
