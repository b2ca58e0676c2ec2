//! What is sent to GitHub or GitLab when a person asks: a fix as a draft pull request, or action items as issues.

use coroner_tools::{git::Origin, redact::clip, time::DAY};
use sha2::{Digest, Sha256};

use super::operate::Record;
use crate::{
    agents::{Assignment, Fault},
    case,
    report::{Claim, Draft, Link, Outcome, VerdictLine, inline_markdown},
    request::Work,
    say,
    workspace::Workspace,
};

/// Both look for what an earlier try left, so asking again makes nothing twice.
pub(crate) fn deliver(workspace: &Workspace, assignment: &Assignment) -> Result<Draft, Fault> {
    let (request, equipment) = (&assignment.request, &workspace.equipment);
    let forge = workspace.forge(request)?.ok_or(Fault::lasting(
        "the service has no forge; add forge = { github = \"OWNER/NAME\" }, with its `token`, to the settings",
    ))?;
    let (run, report) = case::recall(equipment, request.about.as_deref().unwrap_or_default())?;
    let postmortem = |id: &str| match &equipment.public_url {
        Some(url) => format!("[The postmortem]({}/runs/{id})", url.trim_end_matches('/')),
        None => format!("The postmortem: `coroner runs show {id}`"),
    };
    // What broke and why, without which an item or a revert says little.
    let told = report.verdict.iter().filter(|line| !["Next", "Do now"].contains(&&*line.label));
    let summary: String =
        told.map(|line| format!("- **{}:** {}\n", line.label, inline_markdown(&line.claim.text))).collect();
    let (text, links) = if request.work == Work::Issues {
        let (items, incident) = (
            report.action_items(),
            equipment
                .memory
                .as_ref()
                .map(|memory| memory.incident_of(&run.id))
                .transpose()?
                .unwrap_or_default(),
        );
        // By incident and wording, so that a later run of the same incident files nothing again.
        let issue = |item: &String| {
            let marker = format!("{incident} {}", hex::encode(&Sha256::digest(item)[..8]));
            [
                marker,
                clip(&item.replace('`', ""), 120),
                format!("{}\n\n{summary}\n{}", inline_markdown(item), postmortem(&run.id)),
            ]
        };
        let since = report.onset.map(|onset| onset.as_microsecond()).or(request.at).unwrap_or(DAY) - DAY;
        let pages = forge.file_issues(&items.iter().map(issue).collect::<Vec<_>>(), since)?;
        let links = pages.iter().filter_map(|url| {
            Link::new(&format!("Issue {}", coroner_tools::services::tidy(url.rsplit('/').next()?)), url)
        });
        (format!("{} on {}", say::several(items.len() as u64, "action item"), forge.name()), links.collect())
    } else {
        let record = Record::of(&run).ok_or(Fault::lasting("that run prepared no fix"))?;
        let (commit, branch) = (record.approved().map_err(Fault::lasting)?, &record.ground.worktree.branch);
        let (repo, checkout) = workspace.holding(&record.ground.base, request, &assignment.cancel)?;
        record.change.restore(&repo)?;
        let url = checkout.url.as_deref().ok_or(Fault::lasting(
            "the repository has no remote named origin, and no `url` in its settings",
        ))?;
        // The forge's token goes only to the forge's own host.
        let host = |url: &str| coroner_tools::git::web_page(url)?.split('/').nth(2).map(String::from);
        let token = checkout
            .token
            .as_ref()
            .or(forge.token.as_ref().filter(|_| forge.page().is_ok_and(|page| host(&page) == host(url))));
        let origin = Origin { url, token };
        let target =
            record.ground.target.clone().map_or_else(|| origin.default_branch(&assignment.cancel), Ok)?;
        // Pushing the fix would publish whatever lies under it too. The remote may have moved since the last fetch.
        let tip = origin.tip(&target, &assignment.cancel)?;
        let known =
            tip.map(
                |tip| if repo.identify(&tip).is_ok() { tip } else { format!("refs/remotes/origin/{target}") },
            );
        if !known.is_some_and(|tip| repo.is_within(&record.ground.base, &tip)) {
            return Err(Fault::lasting(format!(
                "the fix builds on commits that the remote's {target} is not known to have; fetch, or push those first"
            )));
        }
        origin
            .push(&repo, commit, branch, &assignment.cancel)
            .map_err(|error| format!("the branch cannot be pushed: {error}"))?;
        let about = run.state().request.about.as_deref().map(postmortem).unwrap_or_default();
        let title = if record.change.parts.len() == 1 {
            repo.identify(commit).map(|(_, subject)| {
                if record.change.is_revert { subject } else { record.change.parts[0].title.clone() }
            })?
        } else {
            clip(record.ground.goal.lines().next().unwrap_or_default(), 100)
        };
        let (url, is_draft) =
            forge.open_pull_request(branch, &target, &title, &format!("{summary}\n{about}\n"))?;
        (
            format!(
                "{} from {} into {} on {}. Nothing was merged",
                if is_draft { "A draft" } else { "A pull request, not a draft," },
                say::quote(branch),
                say::quote(&target),
                forge.name()
            ),
            Vec::from_iter(Link::new("Pull request", &url)),
        )
    };
    let verdict = vec![VerdictLine {
        label: "Opened".into(),
        claim: Claim { text: say::sentence(&text), cites: Vec::new() },
    }];
    Ok(Draft { service: report.service, verdict, links, ..Draft::empty(Outcome::Delivered) })
}
