//! How a command ends.

use coroner_investigator::{
    fix::operate::Agreement,
    report::{Outcome, VERSION},
    run::Interruption,
};
use coroner_tools::redact::redact;
use serde::Serialize;
use serde_json::json;

use crate::render;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Success = 0,
    Failure = 1,
    Usage = 2,
    /// Also a fix that is only partly proven.
    Inconclusive = 3,
    NotSatisfied = 4,
    Blocked = 5,
    Unknown = 6,
    Recoverable = 10,
    Diverged = 11,
    Missing = 12,
    TimedOut = 124,
    Interrupted = 130,
    Terminated = 143,
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Inconclusive | Outcome::Partial => Self::Inconclusive,
            Outcome::NotSatisfied => Self::NotSatisfied,
            Outcome::Blocked => Self::Blocked,
            Outcome::Unknown => Self::Unknown,
            _ => Self::Success,
        }
    }
}

impl From<Agreement> for Exit {
    fn from(agreement: Agreement) -> Self {
        [Self::Success, Self::Recoverable, Self::Diverged, Self::Missing][agreement as usize]
    }
}

impl From<Interruption> for Exit {
    fn from(reason: Interruption) -> Self {
        match reason {
            Interruption::TimedOut => Self::TimedOut,
            Interruption::Interrupted | Interruption::Withdrawn => Self::Interrupted,
            Interruption::Terminated => Self::Terminated,
        }
    }
}

/// Its message names the cause and the fix.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
    pub run: Option<String>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { exit: Exit::Failure, message: message.into(), run: None }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self { exit: Exit::Usage, ..Self::new(message) }
    }

    pub fn report(self, as_json: bool) -> Exit {
        let message = redact(&self.message);
        if as_json {
            let error = json!({"version": VERSION, "run": self.run, "error": {"kind": self.exit, "message": message}});
            // There is nobody left to tell if this fails too.
            let _ = render::print_json(&error);
        } else {
            render::complain("error", &message);
        }
        self.exit
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::new(format!("{error:#}"))
    }
}
