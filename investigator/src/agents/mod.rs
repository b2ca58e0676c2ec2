//! The five agents. Each is a plain function from earlier steps' results to its own.

pub mod analyst;
pub mod coder;
pub mod critic;
pub mod planner;
pub mod researcher;

use std::collections::BTreeMap;

use coroner_tools::scan::Cancel;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::request::Request;
use planner::{Plan, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Agent {
    Planner,
    Researcher,
    Coder,
    Analyst,
    Critic,
}

impl Agent {
    pub fn name(self) -> &'static str {
        ["planner", "researcher", "coder", "analyst", "critic"][self as usize]
    }
}

/// One subtask, with all that it needs.
pub struct Assignment {
    pub task: Task,
    pub request: Request,
    pub plan: Plan,
    /// The results of the subtasks that it depends on.
    pub inputs: BTreeMap<Task, std::sync::Arc<Value>>,
    pub cancel: Cancel,
}

pub struct Done {
    /// A line for someone watching.
    pub note: String,
    pub result: Value,
}

/// Who performs subtasks. It may block, and is called from several threads.
pub trait Crew: Send + Sync + 'static {
    /// An error names the cause and the fix.
    fn perform(&self, assignment: &Assignment) -> Result<Done, String>;
}

/// The agents that work by measurement alone. One serves one run, since it keeps the run's logs open.
#[derive(Default)]
pub struct Agents {
    coder: coder::Coder,
}

impl Assignment {
    fn input<T: DeserializeOwned>(&self, task: Task) -> Result<T, String> {
        let stored = self
            .inputs
            .get(&task)
            .ok_or_else(|| format!("the plan gives {:?} no result of {task:?}", self.task))?;
        T::deserialize(&**stored)
            .map_err(|error| format!("a stored step cannot be read ({error}); start a new investigation"))
    }
}

fn done(note: String, result: &impl Serialize) -> Result<Done, String> {
    Ok(Done { note, result: serde_json::to_value(result).map_err(|error| error.to_string())? })
}

impl Crew for Agents {
    fn perform(&self, assignment: &Assignment) -> Result<Done, String> {
        let Assignment { request, plan, cancel, .. } = assignment;
        match assignment.task {
            Task::Research => {
                let research = researcher::research(request);
                done(research.note(), &research)
            }
            Task::Measure => {
                let measured = self.coder.measure(request, &plan.scope, cancel)?;
                done(coder::note(&measured), &measured)
            }
            Task::History => {
                let history = coder::history(request, &plan.scope, &assignment.input(Task::Measure)?, cancel);
                done(history.note(), &history)
            }
            Task::Analyse => {
                let draft = analyst::draft(
                    request,
                    &assignment.input(Task::Measure)?,
                    &assignment.input(Task::History)?,
                    &assignment.input(Task::Research)?,
                );
                done(draft.note(), &draft)
            }
            Task::Review => {
                let leads = critic::open_leads(
                    request,
                    &plan.scope,
                    &assignment.input(Task::Measure)?,
                    &assignment.input(Task::History)?,
                );
                let review =
                    critic::review(&assignment.input(Task::Analyse)?, leads, request.review.threshold);
                done(review.note(), &review)
            }
        }
    }
}
