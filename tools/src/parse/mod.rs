//! Bytes in, records out. Nothing here does I/O, and no input makes it fail: what cannot be read is counted.

mod access;
mod bundles;
mod fields;
mod format;
mod interpret;
mod journal;
pub(crate) mod json;
mod keys;
mod layouts;
mod ltsv;
mod names;
mod pairs;
mod plans;
mod prose;
mod reader;
mod record;
pub(crate) mod shape;
mod streams;
mod table;
pub(crate) mod value;
mod wrappers;

pub use fields::Fields;
pub use format::{Format, Trial, UnitBasis};
pub(crate) use layouts::Layout;
pub use names::Role;
pub(crate) use names::squash;
pub use reader::Reader;
pub use record::{Kind, Record, Sink};
pub use value::{Level, Unit};
