//! The one door to models. Agents ask for a tier, and get a reply or the reason why there is none.

mod anthropic;
mod breaker;
mod openai;
mod prompt;
mod settings;
mod usage;

use std::time::{Duration, Instant};

use coroner_tools::{
    redact::excerpt,
    remote::http::{self, Access, Client, Failure},
    scan::Cancel,
    time::now,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use prompt::{Prompt, Reply, ToolCall, ToolSpec, Turn, object};
use settings::Provider;
pub use settings::{Budget, ModelSettings};
pub use usage::{Call, Meter, ModelUse, Purse, Reservation};

const REPAIRS: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    Fast,
    #[default]
    Standard,
    Strong,
}

/// One step's way to the model.
pub struct Door<'a> {
    pub settings: &'a ModelSettings,
    pub purse: &'a dyn Purse,
    pub meter: &'a Meter,
    /// Tells this step's calls from every other's, so that only a resumed step finds its own replies again.
    pub step: String,
    pub grants: u32,
    pub cancel: &'a Cancel,
}

enum Refusal {
    /// No other tier may be asked either.
    Final(String),
    /// The prompt is too long for it.
    TooLong(String),
    Other(String),
}

impl Door<'_> {
    /// Falls back through the lower tiers.
    pub fn call(&self, tier: Tier, prompt: &Prompt) -> Result<Reply, String> {
        let mut first = None;
        for name in self.settings.names_from(tier) {
            let context = self.settings.context();
            let reply = match self.ask(name, prompt, context) {
                Err(Refusal::TooLong(_)) => self.ask(name, prompt, context / 2),
                reply => reply,
            };
            match reply {
                Ok(reply) => return Ok(reply),
                Err(Refusal::Final(reason)) => return Err(reason),
                Err(Refusal::TooLong(reason) | Refusal::Other(reason)) => {
                    _ = first.get_or_insert(format!("model {name}: {reason}"))
                }
            }
        }
        Err(first.unwrap_or_default())
    }

    /// A reply that fits the schema. The model is told of its mistakes, a few times at most.
    pub fn structured<T: DeserializeOwned>(
        &self,
        tier: Tier,
        system: &str,
        task: String,
        schema: Value,
    ) -> Result<T, String> {
        // Some servers enforce a schema without showing it to the model, and others ignore it.
        let system =
            format!("{system}\nReply with one JSON object that fits this schema, and nothing else: {schema}");
        let mut prompt =
            Prompt { system, turns: vec![Turn::User(task)], schema: Some(schema), ..Prompt::default() };
        let mut problem = String::new();
        for _ in 0..=REPAIRS {
            let reply = self.call(tier, &prompt)?;
            problem = match json_in(&reply.text) {
                Ok(value) => return Ok(value),
                Err(problem) => excerpt(&problem, 160),
            };
            prompt.turns.extend([
                Turn::Assistant(reply),
                Turn::User(format!("That does not fit the schema: {problem}. Reply again, more briefly.")),
            ]);
        }
        Err(format!("the model's replies did not fit their schema ({problem})"))
    }

    fn ask(&self, name: &str, prompt: &Prompt, context: usize) -> Result<Reply, Refusal> {
        let usual = self.settings.room(context);
        // Reasoning can spend all the room before the first word of the answer.
        for room in [usual, 2 * usual] {
            let reply = self.pay_for(name, &prompt.fitted(context - room), room)?;
            let is_half =
                reply.is_cut && room == usual && (prompt.schema.is_some() || !reply.calls.is_empty());
            if !is_half && (!reply.text.trim().is_empty() || !reply.calls.is_empty()) {
                return Ok(reply);
            } else if !reply.is_cut {
                break;
            }
        }
        Err(Refusal::Other("it gave an empty answer".into()))
    }

    fn pay_for(&self, name: &str, prompt: &Prompt, room: usize) -> Result<Reply, Refusal> {
        let (settings, body) = (self.settings, body(self.settings, name, prompt, room));
        let key = hex::encode(Sha256::digest(format!("{}\n{body}", self.step)));
        let (circuit, sent) = (format!("{} {name}", settings.url()), prompt.tokens() as u64);
        if self.cancel.is_requested() {
            return Err(Refusal::Final("the run was stopped".into()));
        } else if breaker::is_open(&circuit) {
            return Err(Refusal::Other(
                "it has failed again and again, and is left alone for a minute".into(),
            ));
        }
        let most = (sent + room as u64, settings.cost(name, sent, room as u64));
        let mut call = Call {
            provider: settings.provider.name().into(),
            model: name.into(),
            started: now(),
            ..Call::default()
        };
        let reply =
            match self.purse.reserve(&key, most, &settings.budget(), self.grants).map_err(Refusal::Final)? {
                Reservation::Spent(reason) => {
                    self.meter.run_out();
                    return Err(Refusal::Final(reason));
                }
                Reservation::Answered(reply) => Ok(*reply),
                Reservation::Held => {
                    let reply = send(settings, &body).map(|mut reply| {
                        reply.cost = reply
                            .cost
                            .or(reply.tokens.and_then(|(input, output)| settings.cost(name, input, output)));
                        reply
                    });
                    breaker::note(&circuit, reply.as_ref().is_err_and(Failure::may_pass));
                    // A call that timed out, or that told no usage, may have cost all that it could.
                    let spent = match &reply {
                        Ok(Reply { tokens: Some((input, output)), cost, .. }) => (input + output, *cost),
                        Err(Failure { status: 300.., .. }) => (0, Some(0.0)),
                        Err(failure) if !failure.message.contains("timed out") => (0, Some(0.0)),
                        _ => most,
                    };
                    self.purse.settle(&key, spent, reply.as_ref().ok()).map_err(Refusal::Final)?;
                    reply
                }
            };
        call.finished = now();
        match &reply {
            Ok(reply) => (call.tokens, call.cost) = (reply.tokens, reply.cost),
            Err(failure) => call.error = Some(excerpt(&failure.message, 300)),
        }
        self.meter.note(call);
        reply.map_err(|failure| {
            let is_too_long = failure.status == 413
                || (failure.status == 400
                    && ["context", "too long"].iter().any(|word| failure.body.contains(word)));
            (if is_too_long { Refusal::TooLong } else { Refusal::Other })(excerpt(&failure.message, 300))
        })
    }
}

fn body(settings: &ModelSettings, name: &str, prompt: &Prompt, room: usize) -> Value {
    if settings.provider == Provider::Anthropic {
        anthropic::body(name, prompt, room)
    } else {
        openai::body(settings, name, prompt, room)
    }
}

fn send(settings: &ModelSettings, body: &Value) -> Result<Reply, Failure> {
    let is_anthropic = settings.provider == Provider::Anthropic;
    let refused = |message: String| Failure { status: 400, body: String::new(), wait: None, message };
    let (key, deadline) =
        (settings.key(), Instant::now() + Duration::from_secs(settings.timeout_seconds.min(3600)));
    let access = Access { token: key.clone().filter(|_| !is_anthropic), ..Access::default() };
    let client = Client::new(settings.url(), &access, deadline).map_err(refused)?;
    let request = if is_anthropic {
        let key = key.map(|key| key.read()).transpose().map_err(|problem| refused(problem.into()))?;
        client
            .post(&["messages"])
            .header("x-api-key", key.unwrap_or_default())
            .header("anthropic-version", "2023-06-01")
    } else {
        client.post(&["chat", "completions"])
    };
    // An empty account also answers 429, and a malformed tool call 400.
    let again = |failure: &Failure| {
        (failure.may_pass() && !failure.body.contains("insufficient_quota"))
            || failure.body.contains("tool_use_failed")
    };
    let reply = match client.send_while(request.json(body), again) {
        Ok(response) => http::json_of(response),
        // Some of OpenAI's models take tools here only with no reasoning, and older ones refuse the setting.
        Err(failure)
            if failure.body.contains("tools with reasoning_effort") && body["reasoning_effort"] != "none" =>
        {
            let mut plain = body.clone();
            plain["reasoning_effort"] = "none".into();
            return send(settings, &plain);
        }
        Err(failure) => return openai::unfinished(&failure.body).ok_or(failure),
    };
    let reply =
        reply.and_then(|reply| if is_anthropic { anthropic::reply(&reply) } else { openai::reply(&reply) });
    reply.map_err(|message| Failure { status: 502, ..refused(message) })
}

/// The first object in the text that fits, inside a code fence or prose too.
fn json_in<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let text = text.rsplit("</think>").next().unwrap_or(text);
    let mut problem = None;
    for (start, _) in text.match_indices('{').take(20) {
        match T::deserialize(&mut serde_json::Deserializer::from_str(&text[start..])) {
            Ok(value) => return Ok(value),
            Err(error) => _ = problem.get_or_insert(error.to_string()),
        }
    }
    Err(problem.unwrap_or("it holds no JSON object".into()))
}

/// Asks for one word, outside any run and its budget, to see that the model answers.
pub fn greet(settings: &ModelSettings, name: &str) -> Result<Reply, String> {
    let prompt = Prompt {
        system: "Reply with one word.".into(),
        turns: vec![Turn::User("Ready?".into())],
        ..Prompt::default()
    };
    Ok(send(settings, &body(settings, name, &prompt, 200))?)
}
