//! Coroner's agents: from a request to a cited postmortem.
//!
//! This crate knows nothing of SQL, queues, HTTP serving or chat. Its events go to a [`run::Journal`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use coroner_investigator::{
//!     agents::Agents,
//!     report::{Cause, Outcome},
//!     request::Request,
//!     run::{Ending, Engine, Limits, Run},
//! };
//!
//! // Five good minutes, then five in which the database refuses connections.
//! let mut log = String::new();
//! for second in 0..600 {
//!     let time = format!("2026-06-08T14:0{}:{:02}Z", second / 60, second % 60);
//!     let status = if second < 300 { 200 } else { 500 };
//!     log += &format!("ts={time} method=GET path=/cart status={status} took=9ms\n");
//!     if status == 500 {
//!         log += &format!("ts={time} level=error msg=\"dial tcp db:5432: connection refused\"\n");
//!     }
//! }
//! let file = tempfile::NamedTempFile::new()?;
//! std::fs::write(&file, log)?;
//!
//! let request = Request { logs: vec![file.path().display().to_string()], ..Request::default() };
//! let mut run = Run::start("example".into(), request, Vec::new());
//! let engine = Engine::new(&Limits::default());
//! let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
//! let ending = runtime.block_on(engine.drive(&mut run, Arc::new(Agents::default()), std::future::pending()));
//!
//! let Ending::Report(report) = ending else { panic!("{ending:?}") };
//! assert_eq!(report.outcome, Outcome::CauseFound);
//! assert_eq!(report.hypotheses[0].cause, Cause::Dependency);
//! assert_eq!(report.hypotheses[0].service.as_deref(), Some("postgresql"));
//! # Ok::<(), std::io::Error>(())
//! ```

pub mod agents;
pub mod case;
pub mod catalogue;
pub mod equipment;
pub mod evidence;
mod facts;
pub mod fix;
pub mod model;
pub mod report;
pub mod request;
pub mod run;
pub mod say;
mod signals;
pub mod toolbox;
pub mod workspace;
