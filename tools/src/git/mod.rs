//! A repository's revisions, and the deploys that shipped them.

mod deploys;
mod diffs;
mod repo;

pub use deploys::{Basis, Deploy, deploys};
pub(crate) use diffs::Touched;
pub use repo::{Repo, RepoProblem};
