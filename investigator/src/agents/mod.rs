//! The five agents. Each is a plain function from earlier steps' results to its own.

pub mod analyst;
pub mod coder;
pub mod critic;
pub mod planner;
pub mod reasoning;
pub mod researcher;

use std::collections::BTreeMap;

use coroner_tools::scan::Cancel;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    case::Case,
    equipment::Equipment,
    evidence::Ledger,
    fix,
    model::{Door, Meter},
    report::{Draft, Link},
    request::{Request, Work},
    toolbox::Role,
    workspace::Workspace,
};
use planner::{Plan, Task};
use reasoning::{Proposal, answer, judge, revise};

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
    pub meter: Meter,
}

pub struct Done {
    /// A line for someone watching.
    pub note: String,
    pub result: Value,
}

/// Why a subtask failed.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The cause and the fix, with a line for each problem.
    pub message: String,
    /// Trying again would only say the same.
    pub is_lasting: bool,
}

impl Fault {
    pub(crate) fn lasting(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_lasting: true }
    }
}

impl<T: Into<String>> From<T> for Fault {
    fn from(message: T) -> Self {
        Self { message: message.into(), is_lasting: false }
    }
}

/// Who performs subtasks. It may block, and is called from several threads.
pub trait Crew: Send + Sync + 'static {
    fn perform(&self, assignment: &Assignment) -> Result<Done, Fault>;
}

/// One serves one run, since it keeps the run's logs open.
#[derive(Default)]
pub struct Agents(Workspace);

impl Assignment {
    pub(crate) fn input<T: DeserializeOwned>(&self, task: Task) -> Result<T, String> {
        self.optional(task)?.ok_or_else(|| format!("the plan gives {:?} no result of {task:?}", self.task))
    }

    pub(crate) fn optional<T: DeserializeOwned>(&self, task: Task) -> Result<Option<T>, String> {
        let stored = self.inputs.get(&task).map(|stored| T::deserialize(&**stored));
        stored
            .transpose()
            .map_err(|error| format!("a stored step cannot be read ({error}); start a new investigation"))
    }

    fn case(&self) -> Result<Case, String> {
        Ok(Case {
            measured: self.input(Task::Measure)?,
            history: self.input(Task::History)?,
            findings: Vec::new(),
        })
    }
}

pub(crate) fn done(note: String, result: &impl Serialize) -> Result<Done, Fault> {
    Ok(Done { note, result: serde_json::to_value(result).map_err(|error| error.to_string())? })
}

impl Agents {
    pub fn new(equipment: Equipment) -> Self {
        Self(Workspace::new(equipment))
    }

    /// The pull request that brought the commit which the draft links to.
    fn pull_request(&self, request: &Request, draft: &Draft) -> Option<Link> {
        let commit = draft.hypotheses.first()?.commit.as_ref()?;
        Link::new("Pull request", &self.0.forge(request).ok()??.pull_request_of(commit).ok()??)
    }

    fn measuring(&self, assignment: &Assignment) -> Result<Done, Fault> {
        let (Assignment { request, plan, cancel, .. }, workspace) = (assignment, &self.0);
        match assignment.task {
            Task::Research => {
                // A mirror is fetched while the logs are read.
                workspace.checkouts(request, cancel);
                let research = researcher::research(request);
                done(research.note(), &research)
            }
            Task::Measure => {
                let measured = coder::measure(workspace, request, &plan.scope, cancel)?;
                done(coder::note(&measured), &measured)
            }
            Task::History => {
                let history = coder::history(
                    workspace,
                    request,
                    &plan.scope,
                    &assignment.input(Task::Measure)?,
                    cancel,
                );
                done(history.note(), &history)
            }
            Task::Recall => {
                let recalled =
                    researcher::recall(&workspace.equipment, request, &assignment.input(Task::Measure)?);
                done(recalled.note(), &recalled)
            }
            Task::Analyse => {
                let (research, recalled) = (
                    assignment.input(Task::Research)?,
                    assignment.optional(Task::Recall)?.unwrap_or_default(),
                );
                let mut draft =
                    analyst::draft(request, &assignment.case()?, &research, &recalled, Ledger::default());
                draft.links.extend(self.pull_request(request, &draft));
                done(draft.note(), &draft)
            }
            _ => {
                let Case { measured, history, .. } = assignment.case()?;
                let leads = critic::open_leads(request, &plan.scope, &measured, &history);
                let review =
                    critic::review(&assignment.input(Task::Analyse)?, leads, request.review.threshold);
                done(review.note(), &review)
            }
        }
    }

    fn reasoning(&self, door: Option<&Door>, assignment: &Assignment) -> Result<Done, Fault> {
        let (request, workspace) = (&assignment.request, &self.0);
        let (is_question, needed) = (request.work == Work::Question, || door.ok_or("no model is configured"));
        match assignment.task {
            Task::Consult | Task::Probe => {
                let role = if assignment.task == Task::Probe { Role::Coder } else { Role::Researcher };
                let explored = if is_question {
                    answer::gather(door, workspace, assignment, role)?
                } else {
                    revise::probe(needed()?, workspace, assignment, role)?
                };
                done(explored.note(), &explored)
            }
            Task::Reason => {
                let mut proposal = if is_question {
                    answer::propose(door, workspace, assignment)?
                } else {
                    revise::propose(needed()?, workspace, assignment)?
                };
                proposal.draft.links.extend(self.pull_request(request, &proposal.draft));
                done(
                    format!(
                        "drafted {}",
                        crate::say::several(proposal.words.len().max(1) as u64, "sentence")
                    ),
                    &proposal,
                )
            }
            Task::Judge => {
                let proposal: Proposal = assignment.input(Task::Reason)?;
                let review = judge::review(
                    door.filter(|_| !is_question || proposal.fallback.is_some()),
                    &proposal,
                    request,
                )?;
                done(review.note(), &review)
            }
            _ => {
                let advice = judge::advise(
                    needed()?,
                    &assignment.input(Task::Reason)?,
                    &assignment.input(Task::Judge)?,
                )?;
                done(
                    format!("the next draft is written at the {:?} tier", advice.tier).to_lowercase(),
                    &advice,
                )
            }
        }
    }
}

impl Crew for Agents {
    fn perform(&self, assignment: &Assignment) -> Result<Done, Fault> {
        let Assignment { request, plan, task, cancel, meter, .. } = assignment;
        let model = self.0.equipment.model.as_ref().filter(|_| request.uses_model);
        let step = format!("{} {} {task:?}", request.grants, plan.round);
        let door = model.map(|(settings, purse)| Door {
            settings,
            purse: &**purse,
            meter,
            step,
            grants: request.grants,
            cancel,
        });
        match task {
            Task::Research | Task::Measure | Task::History | Task::Recall | Task::Analyse | Task::Review => {
                self.measuring(assignment)
            }
            Task::Consult | Task::Probe | Task::Reason | Task::Judge | Task::Advise => {
                self.reasoning(door.as_ref(), assignment)
            }
            Task::Deliver => {
                let draft = fix::deliver::deliver(&self.0, assignment)?;
                done(crate::say::several(draft.links.len() as u64, "link"), &draft)
            }
            _ => fix::perform(door.as_ref(), &self.0, assignment),
        }
    }
}
