//! What calls cost, and who may say that the budget is spent.

use std::sync::{Arc, Mutex};

use coroner_tools::time::Micros;
use serde::{Deserialize, Serialize};

use super::{Budget, Reply};
use crate::say;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub provider: String,
    pub model: String,
    pub started: Micros,
    pub finished: Micros,
    /// In and out, if the provider told.
    pub tokens: Option<(u64, u64)>,
    /// Dollars, if known.
    pub cost: Option<f64>,
    pub error: Option<String>,
}

/// A step's or a run's calls together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelUse {
    pub calls: u32,
    /// Unknown if any call's are.
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
    /// Why the model's work was not used, or was cut short.
    pub note: Option<String>,
    pub out_of_budget: bool,
}

impl Default for ModelUse {
    fn default() -> Self {
        Self { calls: 0, tokens: Some(0), cost: Some(0.0), note: None, out_of_budget: false }
    }
}

impl ModelUse {
    pub fn add(&mut self, call: &Call) {
        self.calls += 1;
        if call.error.is_none() {
            self.tokens = self.tokens.zip(call.tokens).map(|(sum, (input, output))| sum + input + output);
            self.cost = self.cost.zip(call.cost).map(|(sum, cost)| sum + cost);
        }
    }

    pub fn describe(&self) -> String {
        let tokens = self.tokens.map_or("tokens unknown".into(), |tokens| say::several(tokens, "token"));
        let cost = self.cost.map_or("cost unknown".into(), |cost| format!("${}", say::number(cost)));
        format!("{}, {tokens}, {cost}", say::several(self.calls.into(), "model call"))
    }
}

/// Where a step notes its calls, whether it then succeeds or not.
#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<(Vec<Call>, bool)>>);

impl Meter {
    pub(super) fn note(&self, call: Call) {
        self.0.lock().expect("no holder panics").0.push(call);
    }

    pub(super) fn run_out(&self) {
        self.0.lock().expect("no holder panics").1 = true;
    }

    /// The calls, and whether a budget refused one.
    pub fn take(&self) -> (Vec<Call>, bool) {
        std::mem::take(&mut self.0.lock().expect("no holder panics"))
    }
}

/// One run's access to the budgets that all workers share. These may block.
pub trait Purse: Send + Sync {
    /// Sets aside the most that a call can take. Each grant allows one more run's worth.
    fn reserve(
        &self,
        key: &str,
        most: (u64, Option<f64>),
        budget: &Budget,
        grants: u32,
    ) -> Result<Reservation, String>;
    fn settle(&self, key: &str, spent: (u64, Option<f64>), reply: Option<&Reply>) -> Result<(), String>;
}

pub enum Reservation {
    Held,
    /// The run made this call before it was interrupted.
    Answered(Box<Reply>),
    /// Which budget is spent, in a sentence.
    Spent(String),
}
