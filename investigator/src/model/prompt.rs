//! A conversation in no vendor's terms, and how it is redacted and cut to fit.

use coroner_tools::redact::redact;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// Hashes, times and code take more tokens than prose does.
const BYTES_A_TOKEN: f64 = 2.5;
const SHORTEST_PART: usize = 120;

#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub system: String,
    pub turns: Vec<Turn>,
    pub tools: Vec<ToolSpec>,
    /// The tools are described, since earlier turns used them, but may not be called.
    pub must_conclude: bool,
    pub schema: Option<Value>,
}

#[derive(Clone, Debug)]
pub enum Turn {
    User(String),
    Assistant(Reply),
    /// For each call, its id and its result.
    Results(Vec<(String, String)>),
}

#[derive(Clone, Debug, Serialize)]
pub struct ToolSpec {
    pub name: &'static str,
    pub description: &'static str,
    pub parameters: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// Reasoning that the provider wants back untouched.
    pub thinking: Value,
    /// It ran out of room.
    pub is_cut: bool,
    pub tokens: Option<(u64, u64)>,
    pub cost: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Null where the model's were not JSON.
    pub arguments: Value,
}

/// An object's schema in the strict form that every provider takes. Fields are written in the order of their names.
pub fn object(fields: &[(&str, Value)]) -> Value {
    let properties: Map<String, Value> =
        fields.iter().map(|(name, schema)| ((*name).into(), schema.clone())).collect();
    json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties, "additionalProperties": false})
}

impl Prompt {
    fn parts(&mut self) -> Vec<&mut String> {
        let parts = self.turns.iter_mut().flat_map(|turn| match turn {
            Turn::User(text) | Turn::Assistant(Reply { text, .. }) => vec![text],
            Turn::Results(results) => results.iter_mut().map(|(_, text)| text).collect(),
        });
        parts.collect()
    }

    /// An estimate that errs on the high side.
    pub(super) fn tokens(&self) -> usize {
        let turn = |turn: &Turn| match turn {
            Turn::User(text) => text.len() + 20,
            Turn::Assistant(reply) => reply.text.len() + json!(reply.calls).to_string().len(),
            Turn::Results(results) => results.iter().map(|(_, text)| text.len() + 60).sum(),
        };
        let prose = self.system.len() + json!(self.tools).to_string().len();
        // Coroner's own words are plain English.
        ((self.turns.iter().map(turn).sum::<usize>() as f64 + 0.7 * prose as f64) / BYTES_A_TOKEN) as usize
    }

    /// Redacted, and within the tokens. Each part has what matters most first, so the longest loses its end.
    pub(super) fn fitted(&self, tokens: usize) -> Self {
        let mut fitted = self.clone();
        fitted.parts().into_iter().for_each(|part| *part = redact(part));
        while fitted.tokens() > tokens {
            // Signed reasoning is refused once anything before it has changed.
            for turn in &mut fitted.turns {
                if let Turn::Assistant(reply) = turn {
                    reply.thinking = Value::Null;
                }
            }
            if let Some(longest) = fitted
                .parts()
                .into_iter()
                .max_by_key(|part| part.len())
                .filter(|part| part.len() > 2 * SHORTEST_PART)
            {
                longest.truncate(longest.floor_char_boundary(longest.len() * 3 / 4));
                longest.push_str("…[cut]");
            } else if let Some(next) =
                fitted.turns.iter().skip(2).position(|turn| matches!(turn, Turn::Assistant(_)))
            {
                fitted.turns.drain(1..next + 2);
            } else {
                break;
            }
        }
        fitted
    }
}
