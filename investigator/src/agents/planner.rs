//! Turns a request, and the critic's gaps, into subtasks with dependencies.

use coroner_tools::time::Window;
use serde::{Deserialize, Serialize};

use super::{Agent, critic::Gap};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Research,
    Measure,
    History,
    Analyse,
    Review,
}

impl Task {
    pub fn agent(self) -> Agent {
        match self {
            Self::Research => Agent::Researcher,
            Self::Measure | Self::History => Agent::Coder,
            Self::Analyse => Agent::Analyst,
            Self::Review => Agent::Critic,
        }
    }

    pub fn describe(self) -> &'static str {
        [
            "looking up failure patterns", "reading the logs", "examining deploys and commits",
            "ranking causes", "checking the draft",
        ][self as usize]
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
    pub fn first() -> Self {
        Self::new(1, "measure what changed, and match it to what was done".into(), Scope::default(), 1)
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
        let [history, analyse, review] =
            [Task::History, Task::Analyse, Task::Review].map(|task| StepId { round, task });
        let subtasks = [
            (measure, vec![]),
            (research, vec![]),
            (history, vec![measure]),
            (analyse, vec![research, measure, history]),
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
