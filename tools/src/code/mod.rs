//! Reads the commits that a deploy shipped, and reports what ties each to the incident. Weighing is left to the caller.

mod affinity;
mod edit;
mod effects;
mod examine;
mod handlers;
mod index;
mod likeness;
mod outline;
mod paths;
mod survey;
mod ties;
pub mod words;

use serde::{Deserialize, Serialize};

pub(crate) use edit::{Edit, Hunk, Line};
pub use edit::{Excerpt, FileKind};
pub use effects::Recogniser;
pub use examine::{examine, survey};
pub use likeness::is_logging;
pub use paths::Reach;
pub use survey::{Survey, Use, peer_of};

use crate::frames::Trace;

/// What the logs say to look for.
#[derive(Clone, Debug, Default)]
pub struct Leads {
    pub errors: Vec<ErrorLead>,
    /// Templates of other new messages.
    pub messages: Vec<String>,
    pub statements: Vec<String>,
    pub broken_routes: Vec<String>,
    pub healthy_routes: Vec<String>,
    /// The service that was deployed, and the others that are known.
    pub service: String,
    pub other_services: Vec<String>,
    /// Where any are given, only these folders of the repository are the service's.
    pub folders: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct ErrorLead {
    pub template: String,
    /// One occurrence's words, without its frames.
    pub text: String,
    pub trace: Trace,
}

impl ErrorLead {
    /// A crash that is logged with no words at all most often is too.
    fn is_about_null(&self) -> bool {
        const NULLS: [&str; 7] =
            ["nil", "NoneType", "null", "Null", "of undefined", "undefined value", "`None`"];
        self.trace.errors.is_empty() || words::mentions(&self.text, &NULLS)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tie {
    /// It last wrote a line of the stack trace.
    FailingLine,
    BesideLine,
    /// It changed a function of the trace.
    Function,
    /// It changed a function that one of those had called.
    Callee,
    /// It changed a call to the outermost function of a trace that is cut short.
    Caller,
    File,
    /// It changed a setting or constant that a line of the trace reads.
    Setting,
    /// It changed a name that is in the error, or on the failing line.
    Identifier,
    /// It added the text of a new message.
    Message,
    /// It changed what leads up to a new message that has no trace.
    Reporter,
    /// It brought in a host, path or other value that an error quotes.
    Literal,
    /// It took out a path or name that an error says is missing.
    Removed,
    /// It took away a name, or changed the parameters of a function, that the error says no longer fits its use.
    Definition,
    /// It set to null a member that the failing line takes to be there.
    Emptied,
    Library,
    Statement,
    /// Its diff does something that a recogniser knows.
    Effect,
    /// It changed code that the broken routes run, or only code that they do not.
    Route,
}

/// A value before and after, in seconds where it has a unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Values {
    pub before: f64,
    pub after: f64,
    pub before_text: String,
    pub after_text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub tie: Tie,
    /// From 0 to 1: less for an outer frame, a common name or a small change.
    pub degree: f64,
    /// The recogniser's name, for an effect.
    pub effect: String,
    /// The line, function, name, message or statement that it is tied to.
    pub subject: String,
    /// The template of the error that it is tied to.
    pub error: Option<String>,
    /// The changed function.
    pub function: String,
    pub values: Option<Values>,
    /// The words of a setting's name and surroundings.
    pub words: Vec<String>,
    pub reach: Reach,
    pub excerpt: Excerpt,
}

/// A shipped commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    pub commit: String,
    pub subject: String,
    /// Why it cannot have changed the service's behaviour, if it cannot.
    pub alibi: Option<Alibi>,
    /// How many lines that matter it changed.
    pub size: usize,
    /// From 0 to 1: how much of a stack trace's vocabulary it shares, against the commit that shares most.
    #[serde(default)]
    pub affinity: Option<f64>,
    pub links: Vec<Link>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Alibi {
    /// Only tests, documents, comments or formatting.
    Inert,
    /// Only another service's folder.
    OtherService,
    /// Taken back before the deploy.
    Undone,
}

/// What one deploy shipped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shipment {
    /// Newest first.
    pub suspects: Vec<Suspect>,
    pub migrations: Vec<String>,
    /// Whether any frame of the errors is in this repository.
    pub frames_found: bool,
    /// How many files of code the release has.
    pub code_files: usize,
}
