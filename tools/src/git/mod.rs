//! A repository's revisions, and the deploys that shipped them.

mod browse;
mod deploys;
mod diffs;
mod origin;
mod repo;
mod reverts;
mod worktree;
mod writing;

pub use deploys::{Basis, Deploy, deploys};
pub(crate) use diffs::Touched;
pub use origin::{Origin, is_url, web_page};
pub use repo::{Repo, RepoProblem};
pub use worktree::{Found, Worktree};
pub use writing::{Files, Revert};
