//! What can happen in a run. These are stored, so a change to them needs a new [`SCHEMA`], and older ones must still be read.

use std::sync::Arc;

use coroner_tools::time::Micros;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    agents::planner::{Plan, StepId},
    fix::operate::Operation,
    model::Call,
    report::Outcome,
    request::Request,
};

pub const SCHEMA: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// It waits for a worker, which adds the service's logs and repository to the request.
    Queued {
        request: Box<Request>,
    },
    /// From the beginning, even after an earlier try.
    Started {
        request: Box<Request>,
    },
    Resumed,
    Planned {
        plan: Plan,
    },
    StepStarted {
        step: StepId,
    },
    /// The step's result is attached.
    StepFinished {
        step: StepId,
        note: String,
    },
    StepFailed {
        step: StepId,
        error: String,
    },
    Called {
        step: StepId,
        call: Call,
    },
    /// The model's work was cut short, or not used.
    ModelStopped {
        reason: String,
        out_of_budget: bool,
    },
    /// A finished fix is prepared again, from one of its steps.
    Reopened {
        plan: Plan,
    },
    Operated {
        operation: Operation,
    },
    /// The report is attached.
    Published {
        revision: u32,
        outcome: Outcome,
        headline: String,
    },
    Completed,
    /// The published draft did not pass the critic.
    DecisionAsked,
    Decided {
        decision: Decision,
        by: String,
    },
    Failed {
        error: String,
    },
    Cancelled {
        reason: Interruption,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Accept,
    Retry,
    Abort,
}

impl Decision {
    pub fn name(self) -> &'static str {
        ["accept", "retry", "abort"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Interruption {
    TimedOut,
    Interrupted,
    Terminated,
    Withdrawn,
}

impl Interruption {
    pub fn describe(self) -> &'static str {
        ["it ran out of time", "it was interrupted", "it was told to terminate", "a person withdrew it"]
            [self as usize]
    }
}

/// An event in its place in a run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    /// From 1, without gaps.
    pub seq: u32,
    pub time: Micros,
    #[serde(flatten)]
    pub event: Event,
    /// Bulky data that the event refers to. The fold never reads it.
    #[serde(skip)]
    pub attachment: Option<Arc<Value>>,
}
