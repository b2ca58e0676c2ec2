//! A model's revision of a measured report.

use serde::Deserialize;
use serde_json::json;

use super::{
    Explored, GROUND_RULES, Proposal, Statement, claims, digest, explore, listing, statements_schema, verify,
};
use crate::{
    agents::{Assignment, analyst, planner::Task, reasoning::judge::Advice},
    case::Case,
    evidence::{Ledger, Origin},
    model::{Door, Tier, object},
    report::{Block, Draft, Outcome, Section},
    say,
    toolbox::{Role, Toolbox},
    workspace::Workspace,
};

pub const SECTION: &str = "The model's reading";
const DUTY: &str = "Explain in a few short sentences how the cause led to the symptoms, each citing evidence ids such as E1. \
    Leave `blame` null unless the cause is not established and the new evidence shows it. To blame a commit or a dependency, \
    give as `mark` exact text that stands in the failing or slow log records and, for a commit, in the lines that it changed.";

#[derive(Deserialize)]
struct Reading {
    analysis: Vec<Statement>,
    blame: Option<Blame>,
}

#[derive(Deserialize)]
struct Blame {
    commit: Option<String>,
    dependency: Option<String>,
    mark: String,
}

fn briefing(case: &Case, draft: &Draft) -> String {
    let suspects = case
        .history
        .deploys
        .iter()
        .rev()
        .filter_map(|(_, shipment)| shipment.as_ref())
        .flat_map(|shipment| &shipment.suspects);
    let suspects = suspects.filter(|suspect| suspect.alibi.is_none()).take(20);
    let suspects: String =
        suspects.map(|suspect| format!("{} {}\n", say::short(&suspect.commit), suspect.subject)).collect();
    format!(
        "What was measured in {}:\n{}\nShipped commits:\n{suspects}",
        say::service(&draft.service),
        digest(&draft.verdict)
    )
}

/// The researcher's or the coder's look at the incident.
pub fn probe(
    door: &Door,
    workspace: &Workspace,
    assignment: &Assignment,
    role: Role,
) -> Result<Explored, String> {
    let (case, draft) = (assignment.case()?, assignment.input::<Draft>(Task::Analyse)?);
    let tools = Toolbox::new(role, workspace, &assignment.request, Some(&case), &assignment.cancel);
    let (tier, duty) = match role {
        Role::Researcher => (Tier::Fast, "Look up what is known about this kind of trouble."),
        _ => (
            Tier::Standard,
            "Find what the failing or slow records share that others lack, and which shipped commit brought that in.",
        ),
    };
    Ok(explore(door, tier, &tools, duty, &briefing(&case, &draft)))
}

pub fn propose(door: &Door, workspace: &Workspace, assignment: &Assignment) -> Result<Proposal, String> {
    let (case, measured) = (assignment.case()?, assignment.input::<Draft>(Task::Analyse)?);
    let advice: Advice = assignment.optional(Task::Advise)?.unwrap_or_default();
    let tools = Toolbox::new(Role::Analyst, workspace, &assignment.request, Some(&case), &assignment.cancel);
    let mut found: Vec<Explored> = vec![assignment.input(Task::Probe)?, assignment.input(Task::Consult)?];
    let mut task = briefing(&case, &measured)
        + &advice.for_the_writer()
        + "\nOthers' notes, unchecked: "
        + &found[0].notes
        + " "
        + &found[1].notes;
    if measured.outcome == Outcome::Inconclusive {
        found.push(explore(
            door,
            advice.tier,
            &tools,
            "Test the likeliest explanations against the data.",
            &task,
        ));
    }
    let mut ledger = Ledger { entries: measured.evidence.clone() };
    ledger.cite_all(found.iter().flat_map(|explored| &explored.facts));
    let (old, new) = ledger.entries.split_at(measured.evidence.len());
    let cited = old.iter().filter(|item| {
        measured
            .verdict
            .iter()
            .map(|line| &line.claim.cites)
            .chain(measured.hypotheses.iter().map(|it| &it.evidence))
            .any(|ids| ids.contains(&item.id))
    });
    task += &format!("\n\nEvidence:\n{}", listing(new.iter().chain(cited)));
    let optional = json!({"anyOf": [{"type": "string"}, {"type": "null"}]});
    let blame = object(&[
        ("commit", optional.clone()),
        ("dependency", optional),
        ("mark", json!({"type": "string"})),
    ]);
    let schema =
        object(&[("analysis", statements_schema()), ("blame", json!({"anyOf": [blame, {"type": "null"}]}))]);
    let reading: Reading = door.structured(advice.tier, &format!("{GROUND_RULES} {DUTY}"), task, schema)?;

    let has_measured_more =
        new.iter().any(|item| !item.origin.is_lead() && !matches!(item.origin, Origin::Script { .. }));
    let (findings, vetoes) = match reading
        .blame
        .map_or(Ok(None), |blame| weigh(&blame, &measured, has_measured_more, &tools, &case))
    {
        Ok(finding) => (Vec::from_iter(finding), Vec::new()),
        Err(veto) => (Vec::new(), vec![veto]),
    };
    let words = claims(reading.analysis);
    let recalled = assignment.optional(Task::Recall)?.unwrap_or_default();
    let case = Case { findings, ..case };
    // The ledger goes on from the measured one, so that an id means the same in every revision.
    let mut draft =
        analyst::draft(&assignment.request, &case, &assignment.input(Task::Research)?, &recalled, ledger);
    draft.sections.insert(1, Section { title: SECTION.into(), blocks: vec![Block::List(words.clone())] });
    draft.drop_uncited(measured.evidence.len());
    Ok(Proposal { draft, findings: case.findings, words, vetoes, fallback: None })
}

/// Nothing if the blame adds nothing, and an error if it may not be published.
fn weigh(
    blame: &Blame,
    measured: &Draft,
    has_measured_more: bool,
    tools: &Toolbox,
    case: &Case,
) -> Result<Option<crate::case::Finding>, String> {
    let named = |name: &Option<String>| {
        name.as_deref().map(str::trim).filter(|name| !name.is_empty()).map(String::from)
    };
    let (commit, dependency) = (named(&blame.commit), named(&blame.dependency));
    let agrees = measured.hypotheses.first().is_some_and(|first| match (&commit, &first.commit) {
        (Some(name), Some(commit)) => name.len() >= 7 && commit.starts_with(name),
        (None, None) => dependency == first.service,
        _ => false,
    });
    let finding = match (&commit, &dependency) {
        (None, None) => return Ok(None),
        _ if measured.outcome != Outcome::Inconclusive => Err("it contradicts what was measured".into()),
        _ if !has_measured_more => Err("it blames something else with no new evidence from a tool".into()),
        (Some(commit), _) => verify::commit(tools, case, commit, blame.mark.trim()),
        (_, Some(name)) => verify::dependency(tools, case, name, blame.mark.trim()),
    };
    finding.map(Some).or_else(|veto| {
        if agrees && measured.outcome != Outcome::Inconclusive { Ok(None) } else { Err(veto) }
    })
}
