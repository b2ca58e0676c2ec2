//! One understood record, and where records go.

use super::{fields::Fields, value::Level};
use crate::time::Micros;

/// What a record tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A request that the service answered.
    Request,
    /// A call that the service made to another.
    Call,
    Span,
    Statement,
    Message,
    Metric,
}

pub struct Record<'r, 'a> {
    pub kind: Kind,
    pub time: Micros,
    pub level: Level,
    /// The HTTP status, or 0.
    pub status: u16,
    /// Microseconds.
    pub latency: Option<u64>,
    /// The shape of the message, where it was needed.
    pub shape: u64,
    pub fields: &'r Fields<'a>,
    /// The lines that continue the record, such as a stack trace.
    pub tail: &'a [u8],
    /// The record's whole text.
    pub raw: &'a [u8],
    /// Its line in the file, from 1, or 0 where a seek left that unknown.
    pub line: u64,
    /// False for a second record drawn from the same event.
    pub counts: bool,
}

/// Receives what a scan reads.
pub trait Sink {
    fn record(&mut self, record: &Record);

    /// A line with no time that continues no record.
    fn unparsed(&mut self, line: u64, text: &[u8]);
}
