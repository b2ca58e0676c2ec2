//! A model calls its role's tools for a bounded number of turns.

use coroner_tools::redact::excerpt;
use serde::{Deserialize, Serialize};

use super::GROUND_RULES;
use crate::{
    evidence::Fact,
    model::{Door, Prompt, Tier, Turn},
    say,
    toolbox::Toolbox,
};

const CALLS_A_TURN: usize = 6;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Explored {
    pub facts: Vec<Fact>,
    /// The model's own conclusion. It is passed to other agents, and never published.
    pub notes: String,
    /// Why it stopped early.
    pub problem: Option<String>,
}

impl Explored {
    pub fn note(&self) -> String {
        let found = format!("{} of evidence", say::several(self.facts.len() as u64, "new piece"));
        self.problem.as_ref().map_or(found.clone(), |problem| format!("{found}; {problem}"))
    }
}

/// What was found is kept, however the model fails.
pub fn explore(door: &Door, tier: Tier, tools: &Toolbox, duty: &str, task: &str) -> Explored {
    let (mut explored, turns, mut made) = (Explored::default(), door.settings.turns, Vec::new());
    let system =
        format!("{GROUND_RULES} {duty} When you have enough, reply with your conclusion and call no tool.");
    let left = |left: u64| match left {
        1 => "This is your last turn. Conclude now.".into(),
        _ => format!("You have {left} turns left."),
    };
    let mut prompt = Prompt {
        system,
        turns: vec![Turn::User(format!("{}\n{task}", left(turns)))],
        tools: tools.specs(),
        ..Prompt::default()
    };
    for turn in (1..=turns).rev().filter(|_| !tools.specs().is_empty()) {
        prompt.must_conclude = turn == 1;
        let reply = match door.call(tier, &prompt) {
            Ok(reply) if reply.calls.is_empty() || turn == 1 => {
                return Explored { notes: excerpt(&reply.text, 1200), ..explored };
            }
            Ok(reply) => reply,
            Err(problem) => return Explored { problem: Some(problem), ..explored },
        };
        let results = reply.calls.iter().enumerate().map(|(place, call)| {
            let asked = (call.name.clone(), call.arguments.clone());
            let result = match () {
                () if place >= CALLS_A_TURN => Err(format!("make at most {CALLS_A_TURN} calls a turn")),
                () if made.contains(&asked) => Err("you have made this very call before".into()),
                () => tools.call(&call.name, &call.arguments),
            };
            // After a file is changed, reading it again tells something new.
            if result.as_ref().is_ok_and(Vec::is_empty) {
                made.clear();
            }
            made.push(asked);
            let text = match result {
                Ok(facts) if facts.is_empty() => "Done, with nothing to show.".into(),
                Ok(facts) => {
                    let text =
                        facts.iter().map(|fact| format!("{}\n{}\n", fact.summary(), fact.excerpt)).collect();
                    explored.facts.extend(facts);
                    text
                }
                Err(problem) => format!("Refused: {problem}"),
            };
            (call.id.clone(), text)
        });
        let results = Turn::Results(results.collect());
        prompt.turns.extend([Turn::Assistant(reply), results, Turn::User(left(turn - 1))]);
    }
    explored
}
