//! A run is an append-only list of events.

mod course;
mod engine;
mod event;
mod state;

use std::{collections::BTreeMap, sync::Arc};

use coroner_tools::scan::Cancel;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use engine::{Ending, Engine, Limits};
pub use event::{Decision, Entry, Event, Interruption, SCHEMA};
pub use state::{OutOfOrder, State, Status};

use crate::{
    agents::{
        Assignment,
        planner::{StepId, Subtask},
    },
    request::Request,
};

/// Where a run's events go. It must not block: a store queues them and writes in batches.
pub trait Journal: Send {
    /// `state` is the run's state after the event.
    fn append(&mut self, entry: &Entry, state: &State);
}

impl Journal for Vec<Entry> {
    fn append(&mut self, entry: &Entry, _: &State) {
        self.push(entry.clone());
    }
}

impl<A: Journal, B: Journal> Journal for (A, B) {
    fn append(&mut self, entry: &Entry, state: &State) {
        self.0.append(entry, state);
        self.1.append(entry, state);
    }
}

pub struct Run<J> {
    pub id: String,
    pub journal: J,
    state: State,
    results: BTreeMap<StepId, Arc<Value>>,
}

impl<J: Journal> Run<J> {
    pub fn start(id: String, request: Request, journal: J) -> Self {
        let mut run = Self { id, journal, state: State::default(), results: BTreeMap::new() };
        run.record(Event::Started { request: request.into() }, None);
        run
    }

    /// A run as its stored events left it. The journal hears only of later ones.
    pub fn load(id: String, entries: &[Entry], journal: J) -> Result<Self, OutOfOrder> {
        let mut run = Self { id, journal, state: State::default(), results: BTreeMap::new() };
        entries.iter().try_for_each(|entry| run.apply(entry))?;
        Ok(run)
    }

    /// Records what a queue or a person did to the run, if its state allows that.
    pub fn add(&mut self, event: Event) -> Result<(), OutOfOrder> {
        self.try_record(event, None)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    fn apply(&mut self, entry: &Entry) -> Result<(), OutOfOrder> {
        self.state.apply(entry)?;
        match (&entry.event, &entry.attachment) {
            (Event::StepFinished { step, .. }, Some(result)) => {
                drop(self.results.insert(*step, result.clone()))
            }
            (Event::Queued { .. }, _) => self.results.clear(),
            _ => {}
        }
        Ok(())
    }

    fn try_record(&mut self, event: Event, attachment: Option<Value>) -> Result<(), OutOfOrder> {
        let time = coroner_tools::time::now();
        let entry = Entry { seq: self.state.seq + 1, time, event, attachment: attachment.map(Arc::new) };
        self.apply(&entry)?;
        self.journal.append(&entry, &self.state);
        Ok(())
    }

    fn record(&mut self, event: Event, attachment: Option<Value>) {
        self.try_record(event, attachment).expect("the engine records only what its state allows");
    }

    fn assignment(&self, subtask: &Subtask, cancel: &Cancel) -> Assignment {
        let inputs = subtask
            .needs
            .iter()
            .filter_map(|need| Some((need.task, self.results.get(need)?.clone())))
            .collect();
        let plan = self.state.plans.last().expect("a subtask belongs to a plan").clone();
        Assignment {
            task: subtask.id.task,
            request: self.state.request.clone(),
            plan,
            inputs,
            cancel: cancel.clone(),
            meter: crate::model::Meter::default(),
        }
    }

    pub(crate) fn result<T: DeserializeOwned>(&self, step: StepId) -> Option<T> {
        T::deserialize(&**self.results.get(&step)?).ok()
    }
}
