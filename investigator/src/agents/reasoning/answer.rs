//! Answers a question about a run, a repository or anything else. A few are commands, which need no model.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Explored, GROUND_RULES, Proposal, Statement, claims, digest, explore, judge::Advice, listing,
    statements_schema,
};
use crate::{
    agents::{Assignment, planner::Task},
    case::{self, Case},
    evidence::{Fact, Ledger, Origin},
    model::{Door, Tier, object},
    report::{Claim, Draft, Outcome, Report, VerdictLine},
    request::FollowUp,
    toolbox::{Role, Toolbox},
    workspace::Workspace,
};

const DUTY: &str = "Answer the question in a few short sentences, each citing evidence ids such as E1. Say so if the evidence does not tell.";

fn subject(workspace: &Workspace, assignment: &Assignment) -> Result<(Option<Case>, Option<Report>), String> {
    let earlier =
        assignment.request.about.as_ref().map(|id| case::recall(&workspace.equipment, id)).transpose()?;
    Ok(earlier.map_or((None, None), |(run, report)| (run.case(), Some(report))))
}

fn briefing(question: &str, report: Option<&Report>) -> String {
    format!(
        "Question: {question}\n{}",
        report.map_or(String::new(), |report| format!(
            "It is about this incident:\n{}",
            digest(&report.verdict)
        ))
    )
}

fn tool_of(follow_up: &FollowUp) -> (&'static str, Value) {
    match follow_up {
        FollowUp::WhyNot(commit) => ("explain_commit", json!({"commit": commit})),
        FollowUp::Logs(text) => ("query_events", json!({"contains": text})),
        FollowUp::Compare(route) => ("query_events", json!({"route": route, "group_by": "route"})),
    }
}

/// The researcher's or the coder's part.
pub fn gather(
    door: Option<&Door>,
    workspace: &Workspace,
    assignment: &Assignment,
    role: Role,
) -> Result<Explored, String> {
    let (request, (case, report)) = (&assignment.request, subject(workspace, assignment)?);
    let tools = |role| Toolbox::new(role, workspace, request, case.as_ref(), &assignment.cancel);
    match (FollowUp::read(&request.description).filter(|_| request.about.is_some()), role) {
        (Some(_), Role::Researcher) => Ok(Explored::default()),
        (Some(follow_up), _) => {
            let (name, arguments) = tool_of(&follow_up);
            let (facts, problem) = tools(Role::Person)
                .call(name, &arguments)
                .map_or_else(|problem| (Vec::new(), Some(problem)), |facts| (facts, None));
            Ok(Explored { facts, problem, notes: String::new() })
        }
        (None, _) => {
            let task = briefing(&request.description, report.as_ref());
            let tier = if role == Role::Researcher { Tier::Fast } else { Tier::Standard };
            let mut explored = door
                .map(|door| explore(door, tier, &tools(role), "Gather what answers the question.", &task))
                .unwrap_or_default();
            // What a search finds is worth showing, whatever becomes of the model.
            let searches = match role {
                Role::Researcher => vec![("search_runbooks", json!({"query": request.description}))],
                _ => names_in(&request.description)
                    .map(|name| ("search_code", json!({"text": name})))
                    .collect(),
            };
            let found = searches
                .iter()
                .flat_map(|(name, arguments)| tools(role).call(name, arguments).unwrap_or_default());
            explored.facts.extend(found.filter(|fact| !fact.excerpt.is_empty()));
            Ok(explored)
        }
    }
}

/// The words of a question that look like names in code.
fn names_in(question: &str) -> impl Iterator<Item = &str> {
    let words = coroner_tools::code::words::identifiers(question).map(|(_, word)| word);
    words.filter(|word| coroner_tools::code::words::split(word).len() > 1).take(3)
}

pub fn propose(
    door: Option<&Door>,
    workspace: &Workspace,
    assignment: &Assignment,
) -> Result<Proposal, String> {
    let (request, (_, report)) = (&assignment.request, subject(workspace, assignment)?);
    let found: [Explored; 2] = [assignment.input(Task::Probe)?, assignment.input(Task::Consult)?];
    let facts: Vec<&Fact> = found.iter().flat_map(|explored| &explored.facts).collect();
    // New evidence is numbered on from the report's, so that the report's ids keep their meaning.
    let mut ledger =
        Ledger { entries: report.as_ref().map(|report| report.evidence.clone()).unwrap_or_default() };
    let known = ledger.entries.len();
    let mut plain: Vec<Claim> = facts.iter().take(6).map(|fact| ledger.state(fact)).collect();
    plain.dedup();
    let draft = |outcome, label: &str, claims: &[Claim], ledger: &Ledger| {
        let line = |claim: &Claim| {
            let label =
                if claim.cites.is_empty() && outcome == Outcome::Answered { "Unsourced" } else { label };
            VerdictLine { label: label.into(), claim: claim.clone() }
        };
        let service = request.service.clone().unwrap_or_default();
        let mut draft = Draft {
            service,
            verdict: claims.iter().map(line).collect(),
            evidence: ledger.entries.clone(),
            ..Draft::empty(outcome)
        };
        draft.drop_uncited(0);
        draft
    };
    let proposal = |draft, words, fallback| Proposal {
        draft,
        findings: Vec::new(),
        words,
        vetoes: Vec::new(),
        fallback,
    };
    let is_command = request.about.is_some() && FollowUp::read(&request.description).is_some();
    if is_command && !plain.is_empty() {
        return Ok(proposal(draft(Outcome::Answered, "Answer", &plain, &ledger), Vec::new(), None));
    }
    let excuse = match (&found[0].problem, door) {
        (Some(problem), _) if is_command => problem,
        (_, Some(_)) => "No answer passed the critic",
        (_, None) => {
            "It takes a model to answer free text. Without one, a run answers: why not COMMIT, logs TEXT, and compare ROUTE"
        }
    };
    let mut fallback = draft(Outcome::Inconclusive, "Found", &plain, &ledger);
    fallback.verdict.insert(0, VerdictLine { label: "No answer".into(), claim: ledger.claim(excuse, []) });
    let Some(door) = door.filter(|_| !is_command) else { return Ok(proposal(fallback, Vec::new(), None)) };

    #[derive(Deserialize)]
    struct Written {
        answer: Vec<Statement>,
    }
    let advice: Advice = assignment.optional(Task::Advise)?.unwrap_or_default();
    ledger.cite_all(facts);
    ledger.cite(&Fact::new(
        format!("the question was {}", crate::say::quote(&request.description)),
        Origin::Alert,
    ));
    let in_verdict = |id: &String| {
        report.iter().flat_map(|report| &report.verdict).any(|line| line.claim.cites.contains(id))
    };
    let shown = ledger.entries[known..]
        .iter()
        .chain(ledger.entries[..known].iter().filter(|item| in_verdict(&item.id)));
    let task = format!(
        "{}{}\nEvidence:\n{}",
        briefing(&request.description, report.as_ref()),
        advice.for_the_writer(),
        listing(shown)
    );
    match door.structured::<Written>(
        advice.tier,
        &format!("{GROUND_RULES} {DUTY}"),
        task,
        object(&[("answer", statements_schema())]),
    ) {
        Ok(written) => {
            let words = claims(written.answer);
            let outcome = if words.is_empty() { Outcome::Inconclusive } else { Outcome::Answered };
            Ok(proposal(draft(outcome, "Answer", &words, &ledger), words, Some(fallback)))
        }
        Err(problem) => {
            fallback.verdict[0].claim =
                ledger.claim(format!("The model gave none: {}", crate::say::quote(&problem)), []);
            Ok(proposal(fallback, Vec::new(), None))
        }
    }
}
