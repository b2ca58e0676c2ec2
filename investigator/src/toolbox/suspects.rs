//! Tools that explain how the commits were weighed.

use coroner_tools::code::Alibi;

use super::{Arguments, Outcome, Toolbox};
use crate::{
    agents::coder::precedes,
    evidence::{Fact, Origin},
    facts,
    say::{self, likelihood, quote, short},
    signals::{self, Candidate, Ranked},
};

/// Each shipped commit with its subject, likeliest first.
fn ranking<'a>(tools: &Toolbox<'a>) -> Result<Vec<(&'a coroner_tools::code::Suspect, Ranked)>, String> {
    let case = tools.case.ok_or("there is no incident")?;
    let incident = case.measured.incident.ok_or("nothing was found to be wrong, so no commit was weighed")?;
    let ranked = signals::rank(&signals::Case::new(&case.measured, &case.history, incident, &case.findings));
    let suspect = |ranked: Ranked| match ranked.candidate {
        Candidate::Commit { deploy, suspect } => {
            Some((&case.history.deploys[deploy].1.as_ref()?.suspects[suspect], ranked))
        }
        _ => None,
    };
    Ok(ranked.into_iter().filter_map(suspect).collect())
}

pub(super) fn rank(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    let ranking = ranking(tools)?;
    let line = |(suspect, ranked): &(&coroner_tools::code::Suspect, Ranked)| {
        let tie = ranked
            .weights
            .iter()
            .find_map(|weight| weight.diagnosis.as_ref())
            .map_or("no tie", |(_, does)| does);
        format!("{} {} ({}): {tie}\n", likelihood(ranked.confidence), suspect.commit, suspect.subject)
    };
    let brief = format!("{} weighed", say::several(ranking.len() as u64, "shipped commit"));
    Ok(vec![Fact {
        excerpt: ranking.iter().take(20).map(line).collect(),
        ..Fact::new(brief, arguments.origin())
    }])
}

pub(super) fn explain(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    let (name, case, ranking) =
        (arguments.text("commit")?, tools.case.ok_or("there is no incident")?, ranking(tools)?);
    let repo = tools.repo(name)?;
    let (commit, subject) = repo.identify(name)?;
    let about = |text: String| {
        let origin = Origin::Commit { commit: commit.clone(), path: String::new(), line: 0 };
        Fact::new(format!("commit {} ({}) {text}", short(&commit), quote(&subject)), origin)
    };
    let Some(place) = ranking.iter().position(|(suspect, _)| suspect.commit == commit) else {
        let shipped = case.history.deploys.iter().find(|(deploy, _)| {
            deploy.revision.as_ref().is_some_and(|revision| repo.is_within(&commit, revision))
        });
        let Some((deploy, shipment)) = shipped else {
            return Ok(vec![about("is in no release that is known to have been deployed".into())]);
        };
        let incident = case.measured.incident.ok_or("there is no incident")?;
        let reason = match shipment {
            _ if !precedes(deploy, incident, case.measured.resolution) => {
                "was shipped after the trouble began"
            }
            Some(shipment) if shipment.suspects.iter().any(|suspect| suspect.commit == commit) => {
                "was taken back before its release went out"
            }
            _ => "is older than the releases that were examined; dig deeper to include more of them",
        };
        return Ok(vec![
            about(reason.into()),
            facts::deploy(deploy, &facts::relation(deploy.started, incident.onset)),
        ]);
    };
    let (suspect, ranked) = &ranking[place];
    let reason = match suspect.alibi {
        Some(Alibi::Inert) => ": it changed only tests, documents or formatting",
        Some(Alibi::OtherService) => ": it changed only another service",
        _ if ranked.specificity < 1.0 => ": nothing in its diff is tied to the symptoms",
        _ => "",
    };
    let mut found = vec![about(format!(
        "ranks {} of {} shipped, at {}{reason}",
        place + 1,
        ranking.len(),
        likelihood(ranked.confidence)
    ))];
    let telling = ranked.weights.iter().filter(|weight| weight.value < 0.0 || weight.diagnosis.is_some());
    found.extend(telling.filter_map(|weight| weight.fact.clone()).take(3));
    let stronger = ranking
        .first()
        .filter(|_| place > 0)
        .and_then(|(_, first)| first.weights.iter().find(|weight| weight.diagnosis.is_some())?.fact.clone());
    found.extend(stronger.map(|fact| Fact { brief: format!("By contrast, {}", fact.brief), ..fact }));
    Ok(found)
}
