//! `coroner serve` and `coroner worker`, over real HTTP. `scripts/test` runs the ignored tests where it can.

/// Runs each test on SQLite, and on PostgreSQL with RabbitMQ.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod embedded {
            $(#[test] fn $test() { super::$test(crate::Size::Embedded) })*
        }
        mod cluster {
            $(#[test] #[ignore = "needs scripts/services"] fn $test() { super::$test(crate::Size::Cluster) })*
        }
    };
}

mod access;
mod alerts;
mod api;
mod chaos;
mod crashes;
mod harness;
mod operation;
mod order;
mod prometheus;
mod receiver;

use harness::*;
use serde_json::{Value, json};
