//! Settles what is to be fixed, in which repository and from which commit, before anything is written.

use coroner_tools::git::Worktree;

use super::Ground;
use crate::{agents::Assignment, case, request::Work, say::short, workspace::Workspace};

pub(super) fn survey(workspace: &Workspace, assignment: &Assignment) -> Result<Ground, String> {
    let (request, equipment) = (&assignment.request, &workspace.equipment);
    let earlier = request.about.as_ref().map(|id| case::recall(equipment, id)).transpose()?;
    let is_task = earlier.is_none() || !request.description.is_empty();
    let blamed = earlier.as_ref().filter(|_| !is_task).map(|(_, report)| report.culprit()).transpose();
    let (culprit, mut obstacle) =
        blamed.map_or_else(|obstacle| (None, Some(obstacle)), |culprit| (culprit, None));
    let (repo, checkout) =
        workspace.holding(culprit.as_deref().unwrap_or("HEAD"), request, &assignment.cancel)?;
    let base = repo.identify("HEAD")?.0;
    let culprit = culprit.map(|name| repo.identify(&name).map(|(commit, _)| commit)).transpose()?;
    if let Some(culprit) = culprit.as_ref().filter(|culprit| !repo.is_within(culprit, &base)) {
        obstacle = Some(format!(
            "the checked-out branch does not hold {}; check out the one that was deployed",
            short(culprit)
        ));
    } else if is_task && request.work == Work::Fix && !request.uses_model {
        obstacle = Some("it takes a model to write a described change; set one under [model]".into());
    }
    let case = earlier.as_ref().and_then(|(run, _)| run.case());
    let shipped_it = case.iter().flat_map(|case| &case.history.deploys).find(|(_, shipment)| {
        shipment
            .iter()
            .flat_map(|shipment| &shipment.suspects)
            .any(|suspect| Some(&suspect.commit) == culprit.as_ref())
    });
    let incident = earlier
        .iter()
        .flat_map(|(_, report)| &report.verdict)
        .map(|line| format!("{}: {}\n", line.label, line.claim.text));
    let wanted = if is_task {
        &request.description
    } else {
        "End this incident by changing the code, and keep what its commit meant to do."
    };
    let name = equipment.run.rsplit('-').next().unwrap_or_default();
    Ok(Ground {
        repo: std::path::absolute(&checkout.path).map_err(|error| error.to_string())?,
        base,
        target: repo.branch(),
        worktree: Worktree {
            branch: format!("coroner/fix-{name}"),
            folder: equipment.data_dir.join("worktrees").join(name),
        },
        culprit,
        goal: format!("{wanted}\n{}", incident.collect::<String>()),
        rollback: shipped_it
            .filter(|(deploy, _)| !deploy.widened)
            .and_then(|(deploy, _)| deploy.previous_name.clone()),
        obstacle,
    })
}
