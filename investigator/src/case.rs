//! An investigation's stored results, for whatever follows it: a model's round, a question or a fix.

use coroner_tools::{git::Deploy, measure::Measurements};
use serde::{Deserialize, Serialize};

use crate::{
    agents::coder::History,
    equipment::Equipment,
    evidence::Fact,
    report::{Cause, Report},
    run::{Entry, Run},
};

#[derive(Default)]
pub struct Case {
    pub measured: Measurements,
    pub history: History,
    pub findings: Vec<Finding>,
}

/// A tie that a model proposed, and that measuring then bore out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub cause: Cause,
    /// A commit's full hash or, for a dependency, its name.
    pub culprit: String,
    /// What follows the culprit's name in a sentence.
    pub does: String,
    pub facts: Vec<Fact>,
}

impl Case {
    /// The service's release at the onset.
    pub fn running(&self) -> Option<&Deploy> {
        let onset = self.measured.split().since + crate::agents::coder::ROLLOUT;
        let mut deploys = self.history.deploys.iter().map(|(deploy, _)| deploy);
        deploys.rfind(|deploy| {
            deploy.service == self.measured.service && deploy.started <= onset && deploy.repo == 0
        })
    }
}

/// An earlier run and its latest report.
pub fn recall(equipment: &Equipment, id: &str) -> Result<(Run<Vec<Entry>>, Report), String> {
    let (entries, report) = equipment.memory.as_ref().ok_or("no runs are kept")?.case(id)?;
    let run = Run::load(id.into(), &entries, Vec::new())
        .map_err(|error| format!("run {id} is damaged: {error}"))?;
    Ok((run, report.ok_or_else(|| format!("run {id} has no report yet"))?))
}
