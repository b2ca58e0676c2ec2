//! Where a reader can go next: the commit's page, runbooks and earlier incidents, and deploys on the chart.

use super::{Brief, postmortem, verdict};
use crate::{
    agents::researcher::Recalled,
    evidence::Ledger,
    facts,
    report::{Block, Draft, Link},
    say,
};

pub(super) fn add(brief: Brief, recalled: &Recalled, draft: &mut Draft, ledger: &mut Ledger) {
    let history = brief.history;
    if let Some(chart) = &mut draft.chart {
        let shown = history
            .deploys
            .iter()
            .map(|(deploy, _)| deploy)
            .filter(|deploy| chart.window.holds(deploy.started) && deploy.quote.is_some());
        chart.deploys = shown.rev().take(6).map(|deploy| (deploy.started, facts::release(deploy))).collect();
    }
    let page = |commit: &String| {
        let shipped_it = |shipment: &coroner_tools::code::Shipment| {
            shipment.suspects.iter().any(|suspect| suspect.commit == *commit)
        };
        let (deploy, _) =
            history.deploys.iter().find(|(_, shipment)| shipment.as_ref().is_some_and(shipped_it))?;
        let project = history.pages.get(deploy.repo)?.as_ref()?;
        let is_gitlab = project.split('/').nth(2).is_some_and(|host| host.contains("gitlab"));
        let route = if is_gitlab { "-/commit" } else { "commit" };
        Link::new(&format!("Commit {}", say::short(commit)), &format!("{project}/{route}/{commit}"))
    };
    draft.links.extend(draft.hypotheses.first().and_then(|first| page(first.commit.as_ref()?)));
    // The alert chose this address, so its label says where it leads.
    let runbook = brief.request.runbook_url.as_ref().and_then(|url| Link::new("", url));
    draft.links.extend(runbook.map(|link| Link {
        label: format!("Runbook on {}", link.url.split('/').nth(2).unwrap_or_default()),
        ..link
    }));

    let leads = recalled
        .precedents
        .iter()
        .map(|fact| ledger.claim(format!("A lead to check: {}", fact.brief), [fact]));
    let leads: Vec<_> = leads.collect();
    draft.verdict.extend(leads.first().map(|lead| verdict::line("Before", lead.clone())));
    let mut blocks: Vec<Block> = leads.into_iter().map(Block::Paragraph).collect();
    for passage in &recalled.runbooks {
        blocks.extend([Block::Paragraph(ledger.state(passage)), Block::Excerpt(ledger.cite(passage))]);
    }
    if !blocks.is_empty() {
        draft.sections.insert(
            draft.sections.len().saturating_sub(2),
            postmortem::section("Runbooks and precedent", blocks),
        );
    }
}
