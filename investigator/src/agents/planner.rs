//! Turns a request, and the critic's gaps, into subtasks with dependencies.

use coroner_tools::time::Window;
use serde::{Deserialize, Serialize};

use super::{Agent, critic::Gap};
use crate::request::{Request, Work};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Research,
    Measure,
    History,
    Analyse,
    Review,
    Recall,
    // With a model, or for a question.
    Consult,
    Probe,
    Reason,
    Judge,
    Advise,
    // For a fix.
    Preflight,
    Worktree,
    Implement,
    Validate,
    Inspect,
    Correct,
    Deliver,
}

impl Task {
    /// The steps of a fix, in order.
    pub const OF_A_FIX: [Self; 5] =
        [Self::Preflight, Self::Worktree, Self::Implement, Self::Validate, Self::Inspect];

    pub fn agent(self) -> Agent {
        self.about().0
    }

    pub fn describe(self) -> &'static str {
        self.about().1
    }

    fn about(self) -> (Agent, &'static str) {
        match self {
            Self::Research => (Agent::Researcher, "looking up failure patterns"),
            Self::Measure => (Agent::Coder, "reading the logs"),
            Self::History => (Agent::Coder, "examining deploys and commits"),
            Self::Analyse => (Agent::Analyst, "ranking causes"),
            Self::Review => (Agent::Critic, "checking the draft"),
            Self::Recall => (Agent::Researcher, "searching runbooks and past incidents"),
            Self::Consult => (Agent::Researcher, "reading what is known"),
            Self::Probe => (Agent::Coder, "asking the logs and the code"),
            Self::Reason => (Agent::Analyst, "writing"),
            Self::Judge => (Agent::Critic, "checking each sentence"),
            Self::Advise => (Agent::Analyst, "consulting an advisor"),
            Self::Preflight => (Agent::Analyst, "settling what to change"),
            Self::Worktree => (Agent::Coder, "making a branch and a worktree"),
            Self::Implement => (Agent::Coder, "making the change"),
            Self::Validate => (Agent::Coder, "running the checks"),
            Self::Inspect => (Agent::Critic, "reviewing the change"),
            Self::Correct => (Agent::Coder, "correcting the change"),
            Self::Deliver => (Agent::Coder, "sending it to the forge"),
        }
    }
}

/// A task in one round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StepId {
    pub round: u32,
    pub task: Task,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subtask {
    pub id: StepId,
    pub needs: Vec<StepId>,
}

/// How far a round looks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// Without one, the request's bounds or the default around the alert.
    pub window: Option<Window>,
    pub earlier_deploys: bool,
    pub other_services: bool,
    /// The gaps that earlier rounds have followed up.
    pub tried: Vec<Gap>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub round: u32,
    /// What this round does that is new.
    pub purpose: String,
    pub scope: Scope,
    /// A subtask that an earlier round finished is listed under that round, and not done again.
    pub subtasks: Vec<Subtask>,
}

impl Plan {
    pub fn first(request: &Request) -> Self {
        use Task::*;
        let empty = Self { round: 0, purpose: String::new(), scope: Scope::default(), subtasks: Vec::new() };
        match request.work {
            Work::Investigation => {
                let scope =
                    Scope { earlier_deploys: request.deep, other_services: request.deep, ..Scope::default() };
                Self::new(1, "measure what changed, and match it to what was done".into(), scope, 1)
            }
            Work::Question => empty.then(
                "gather evidence, answer from it, and check the answer",
                &[&[Consult, Probe], &[Reason], &[Judge]],
            ),
            Work::Fix => empty.again_from(Preflight),
            Work::Review => {
                empty.then("check the change, and review it", &[&[Preflight], &[Validate], &[Inspect]])
            }
            Work::Issues | Work::PullRequest => empty.then("send what was asked for", &[&[Deliver]]),
        }
    }

    /// A next round. Each stage waits for the one before, and gets the latest result of every task so far.
    fn then(&self, purpose: &str, stages: &[&[Task]]) -> Self {
        let mut next = Self { round: self.round + 1, purpose: purpose.into(), ..self.clone() };
        for stage in stages {
            let needs: Vec<StepId> = next.subtasks.iter().map(|subtask| subtask.id).collect();
            next.subtasks.retain(|subtask| !stage.contains(&subtask.id.task));
            next.subtasks.extend(stage.iter().map(|task| Subtask {
                id: StepId { round: self.round + 1, task: *task },
                needs: needs.clone(),
            }));
        }
        next
    }

    /// The model's round on what this one measured.
    pub fn with_model(&self, round: u32) -> Self {
        let stages: [&[Task]; 3] = [&[Task::Consult, Task::Probe], &[Task::Reason], &[Task::Judge]];
        Self { round: round - 1, ..self.clone() }.then("let the model read further", &stages)
    }

    pub fn advised(&self) -> Self {
        self.then("write again, with an advisor's help", &[&[Task::Advise], &[Task::Reason], &[Task::Judge]])
    }

    pub fn corrected(&self) -> Self {
        self.then(
            "correct it once, and review it again",
            &[&[Task::Correct], &[Task::Validate], &[Task::Inspect]],
        )
    }

    /// A fix from one of its steps on, keeping what the steps before it made.
    pub fn again_from(&self, first: Task) -> Self {
        let redone = &Task::OF_A_FIX[Task::OF_A_FIX.iter().position(|task| *task == first).unwrap_or(0)..];
        let mut kept = self.clone();
        kept.subtasks.retain(|subtask| {
            !redone.contains(&subtask.id.task)
                && (subtask.id.task != Task::Correct || !redone.contains(&Task::Implement))
        });
        kept.then(
            "make the change, check it and review it",
            &redone.iter().map(std::slice::from_ref).collect::<Vec<_>>(),
        )
    }

    pub fn has(&self, task: Task) -> bool {
        self.subtasks.iter().any(|subtask| subtask.id.task == task)
    }

    /// The round that follows up the gaps, if there are any.
    pub fn after(&self, gaps: &[Gap]) -> Option<Self> {
        let mut scope = self.scope.clone();
        // A round has one window, and looking wider comes first.
        let widens = gaps.iter().any(|gap| matches!(gap, Gap::WiderWindow(_)));
        let gaps: Vec<Gap> =
            gaps.iter().copied().filter(|gap| !(widens && matches!(gap, Gap::NarrowerQuestion(_)))).collect();
        for gap in &gaps {
            match gap {
                Gap::WiderWindow(window) | Gap::NarrowerQuestion(window) => scope.window = Some(*window),
                Gap::EarlierDeploy => scope.earlier_deploys = true,
                Gap::OtherService => scope.other_services = true,
            }
        }
        scope.tried.extend(&gaps);
        let same_logs =
            (scope.window, scope.other_services) == (self.scope.window, self.scope.other_services);
        let purpose = gaps.iter().map(|gap| gap.describe()).collect::<Vec<_>>().join("; ");
        (!gaps.is_empty()).then(|| {
            Self::new(
                self.round + 1,
                purpose,
                scope,
                if same_logs { self.step(Task::Measure).round } else { self.round + 1 },
            )
        })
    }

    fn new(round: u32, purpose: String, scope: Scope, measured_in: u32) -> Self {
        let (research, measure) =
            (StepId { round: 1, task: Task::Research }, StepId { round: measured_in, task: Task::Measure });
        let [history, recall, analyse, review] =
            [Task::History, Task::Recall, Task::Analyse, Task::Review].map(|task| StepId { round, task });
        let subtasks = [
            (measure, vec![]),
            (research, vec![]),
            (history, vec![measure]),
            (recall, vec![measure]),
            (analyse, vec![research, measure, history, recall]),
            (review, vec![measure, history, analyse]),
        ];
        Self { round, purpose, scope, subtasks: subtasks.map(|(id, needs)| Subtask { id, needs }).into() }
    }

    pub fn step(&self, task: Task) -> StepId {
        self.subtasks
            .iter()
            .map(|subtask| subtask.id)
            .find(|id| id.task == task)
            .unwrap_or(StepId { round: self.round, task })
    }
}
