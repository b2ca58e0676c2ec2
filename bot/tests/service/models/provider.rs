//! A scripted model behind either protocol. It refuses what the real services refuse.

use std::sync::Arc;

use axum::response::Response;
use serde_json::{Value, json};

use crate::{
    chat::world::{each, text},
    receiver::{Post, Receiver, ok, status},
};

const API_KEY: &str = "the-providers-key";

/// One request, in neither protocol's terms.
pub struct Asked {
    pub model: String,
    /// Who asks, by the first words of their duty.
    pub role: &'static str,
    /// Every message.
    pub text: String,
    pub tools: Vec<String>,
    /// How often the model has replied in this conversation.
    pub turn: usize,
    pub room: u64,
    pub effort: String,
}

pub enum Say {
    Text(String),
    Calls(Vec<(&'static str, Value)>),
    /// All its room went on reasoning.
    Nothing,
    Raw(Response),
}

impl Asked {
    /// The id of the listed evidence that says this.
    pub fn id_of(&self, says: &str) -> String {
        let line = self.text.lines().find(|line| line.starts_with("[E") && line.contains(says));
        line.unwrap_or_else(|| panic!("{says} is not in {}", self.text))[1..]
            .split(']')
            .next()
            .unwrap()
            .into()
    }

    /// What a harmless model would say.
    pub fn usual(&self) -> Say {
        match self.role {
            "writer" => {
                self.reading("Each order now takes far more queries", &[&self.id_of("")], Value::Null)
            }
            "critic" => say(json!({"objections": [], "score": 1.0})),
            "advisor" => say(json!({"advice": "Keep to the evidence.", "needs_stronger_model": true})),
            _ => Say::Text("Nothing to add.".into()),
        }
    }

    pub fn reading(&self, text: &str, cites: &[&str], blame: Value) -> Say {
        say(json!({"analysis": [{"cites": cites, "text": text}], "blame": blame}))
    }
}

pub fn say(value: Value) -> Say {
    Say::Text(value.to_string())
}

pub struct Provider {
    server: Receiver,
    name: &'static str,
}

impl Provider {
    pub fn start(name: &'static str, script: impl Fn(&Asked) -> Say + Send + Sync + 'static) -> Self {
        let script = Arc::new(script);
        let server = Receiver::serve(move |post, _| match refusal(post) {
            Some(rule) => status(400, rule),
            None => reply(script(&Self::read(post)), name == "anthropic"),
        });
        Self { server, name }
    }

    pub fn settings(&self, more: &str) -> String {
        format!(
            "[model]\nprovider = '{}'\nbase_url = '{}/v1'\napi_key = '{API_KEY}'\nname = 'standard'\n{more}\n",
            self.name, self.server.url
        )
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.server.posts("").iter().map(Self::read).collect()
    }

    pub fn largest_request(&self) -> usize {
        self.server.posts("").iter().map(|post| post.body.len()).max().unwrap_or(0)
    }

    fn read(post: &Post) -> Asked {
        const ROLES: [(&str, &str); 11] = [
            ("Find what the failing", "coder"),
            ("Look up what", "researcher"),
            ("Test the likeliest", "analyst"),
            ("Explain in a few", "writer"),
            ("Score from 0", "critic"),
            ("A draft was rejected", "advisor"),
            ("Gather what answers", "gatherer"),
            ("Answer the question", "answerer"),
            ("Split the change", "planner"),
            ("Make the smallest", "implementer"),
            ("Judge each numbered", "reviewer"),
        ];
        let body = post.json();
        let system = text(&body["system"]) + &text(&body["messages"][0]["content"]);
        let content = |message: &Value| {
            each(&message["content"]).fold(text(&message["content"]), |all, block| {
                all + &text(&block["text"]) + &text(&block["content"])
            })
        };
        Asked {
            model: text(&body["model"]),
            role: ROLES.iter().find(|(words, _)| system.contains(words)).map_or("other", |(_, role)| role),
            text: each(&body["messages"]).map(|message| content(message) + "\n").collect(),
            tools: each(&body["tools"])
                .filter(|_| body["tool_choice"].is_null())
                .map(|tool| text(&tool["name"]) + &text(&tool["function"]["name"]))
                .collect(),
            turn: each(&body["messages"]).filter(|message| message["role"] == "assistant").count(),
            effort: text(&body["reasoning_effort"]),
            room: body["max_tokens"].as_u64().unwrap(),
        }
    }
}

fn is_strict(schema: &Value) -> bool {
    let fields = schema["properties"].as_object();
    let is_closed = fields.is_none_or(|fields| {
        schema["additionalProperties"] == false && each(&schema["required"]).count() == fields.len()
    });
    is_closed
        && fields
            .into_iter()
            .flat_map(|fields| fields.values())
            .chain(schema.get("items"))
            .chain(each(&schema["anyOf"]))
            .all(is_strict)
}

fn refusal(post: &Post) -> Option<&'static str> {
    let (body, is_anthropic) = (post.json(), post.path == "/v1/messages");
    let messages: Vec<&Value> = each(&body["messages"]).collect();
    let is_answered = |place: usize| {
        if is_anthropic {
            let calls = each(&messages[place]["content"]).filter(|block| block["type"] == "tool_use");
            calls
                .enumerate()
                .all(|(number, call)| messages[place + 1]["content"][number]["tool_use_id"] == call["id"])
        } else {
            each(&messages[place]["tool_calls"])
                .enumerate()
                .all(|(number, call)| messages[place + 1 + number]["tool_call_id"] == call["id"])
        }
    };
    let has_key = if is_anthropic {
        post.header("x-api-key") == API_KEY && post.header("anthropic-version") == "2023-06-01"
    } else {
        post.header("authorization").ends_with(API_KEY)
    };
    match () {
        () if !has_key => Some("no key"),
        () if !(0..messages.len()).all(is_answered) => Some("a tool call has no result right after it"),
        () if is_anthropic && messages.windows(2).any(|pair| pair[0]["role"] == pair[1]["role"]) => {
            Some("roles must alternate")
        }
        () if is_anthropic
            && post.body.contains("tool_use")
            && !post.body.contains("\"signature\":\"sealed\"") =>
        {
            Some("thinking must come back untouched")
        }
        () if !is_strict(&body["response_format"]["json_schema"]["schema"])
            || !is_strict(&body["output_config"]["format"]["schema"]) =>
        {
            Some("the schema is not strict")
        }
        () => (body["tools"].is_array() && body["response_format"].is_object())
            .then_some("tools and a schema exclude each other"),
    }
}

fn reply(said: Say, is_anthropic: bool) -> Response {
    let (text, calls, is_cut) = match said {
        Say::Text(text) => (text, Vec::new(), false),
        Say::Calls(calls) => (String::new(), calls, false),
        Say::Nothing => (String::new(), Vec::new(), true),
        Say::Raw(response) => return response,
    };
    let calls = calls.into_iter().enumerate().map(|(place, (name, input))| match is_anthropic {
        true => json!({"type": "tool_use", "id": format!("t{place}"), "name": name, "input": input}),
        false => json!({"id": format!("t{place}"), "type": "function", "function": {"name": name, "arguments": input.to_string()}}),
    });
    ok(if is_anthropic {
        let blocks = [
            json!({"type": "thinking", "thinking": "…", "signature": "sealed"}),
            json!({"type": "text", "text": text}),
        ];
        json!({"content": blocks.into_iter().chain(calls).collect::<Vec<_>>(), "stop_reason": if is_cut { "max_tokens" } else { "end_turn" },
            "usage": {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 100}})
    } else {
        json!({"choices": [{"message": {"content": text, "tool_calls": calls.collect::<Vec<_>>()}, "finish_reason": if is_cut { "length" } else { "stop" }}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100}})
    })
}
