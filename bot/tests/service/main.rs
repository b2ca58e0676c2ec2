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
mod chat;
mod crashes;
mod fixes;
mod harness;
mod models;
mod operation;
mod order;
mod page;
mod prometheus;
mod receiver;
mod sources;
mod upgrades;

use harness::*;
use serde_json::{Value, json};
