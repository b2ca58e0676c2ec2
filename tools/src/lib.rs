//! Turns logs, metrics, traces, deploys and git history into measurements.
//!
//! This crate never prints, and knows nothing of models, runs or chat.
//!
//! ```
//! use coroner_tools::{
//!     input::{Logs, Options},
//!     measure::{Measurements, Question},
//!     scan::Scan,
//!     time::{Window, timestamp},
//! };
//!
//! // Ten minutes of requests that get ten times slower at 14:05.
//! let mut log = String::new();
//! for second in 0..600 {
//!     let (minute, took) = (second / 60, if second < 300 { 20 } else { 200 } + second % 5);
//!     log += &format!("ts=2026-06-08T14:0{minute}:{:02}Z path=/orders/{second} took={took}ms\n", second % 60);
//! }
//! let folder = tempfile::tempdir()?;
//! std::fs::write(folder.path().join("shop.log"), log)?;
//!
//! let logs = Logs::open(&[folder.path().display().to_string()], &Options::default());
//! let summary = logs.scan(&Scan::of(Window::ALL));
//! let measured = Measurements::of(&logs, &summary, &Question::default());
//!
//! assert_eq!(timestamp(measured.incident.unwrap().onset).to_string(), "2026-06-08T14:05:00Z");
//! assert_eq!(measured.symptoms[0].subject, "/orders/{id}");
//! # Ok::<(), std::io::Error>(())
//! ```

mod bytes;
pub mod code;
pub mod documents;
pub mod frames;
pub mod git;
pub mod input;
pub mod measure;
pub mod parse;
pub mod process;
pub mod query;
mod quoted;
pub mod redact;
pub mod remote;
pub mod rules;
pub mod sandbox;
pub mod scan;
pub mod secret;
pub mod services;
pub mod summary;
pub mod time;

/// Property tests run the same few hundred cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
