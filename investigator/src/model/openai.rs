//! Chat completions, as OpenAI, Groq, OpenRouter, Ollama, llama.cpp and vLLM speak them.

use coroner_tools::redact::excerpt;
use serde_json::{Value, json};

use super::{ModelSettings, Prompt, Provider, Reply, ToolCall, Turn};

pub fn body(settings: &ModelSettings, name: &str, prompt: &Prompt, room: usize) -> Value {
    let mut messages = vec![json!({"role": "system", "content": prompt.system})];
    for turn in &prompt.turns {
        match turn {
            Turn::User(text) => messages.push(json!({"role": "user", "content": text})),
            Turn::Assistant(reply) => messages.push(assistant(reply)),
            Turn::Results(results) => messages.extend(
                results.iter().map(|(id, text)| json!({"role": "tool", "tool_call_id": id, "content": text})),
            ),
        }
    }
    // OpenAI's reasoning models refuse the older name, and Ollama reads no other.
    let is_openai = settings.url().contains("openai.com") || settings.url().contains(".azure.com");
    let mut body = json!({"model": name, "messages": messages, if is_openai { "max_completion_tokens" } else { "max_tokens" }: room});
    if !prompt.tools.is_empty() {
        body["tools"] =
            prompt.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
    }
    if prompt.must_conclude {
        body["tool_choice"] = "none".into();
    }
    if let Some(schema) = &prompt.schema {
        body["response_format"] = match settings.provider {
            // Only a few of its models take a schema.
            Provider::Groq => json!({"type": "json_object"}),
            _ => {
                json!({"type": "json_schema", "json_schema": {"name": "reply", "strict": true, "schema": schema}})
            }
        };
    }
    if let Some(effort) = &settings.reasoning_effort {
        body["reasoning_effort"] = effort.as_str().into();
    }
    if settings.provider == Provider::Openrouter {
        body["provider"] = json!({"data_collection": "deny"});
    }
    body
}

fn assistant(reply: &Reply) -> Value {
    let mut message = json!({"role": "assistant", "content": reply.text});
    let call = |call: &ToolCall| {
        let arguments = if call.arguments.is_object() { call.arguments.to_string() } else { "{}".into() };
        json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
    };
    if !reply.calls.is_empty() {
        message["tool_calls"] = reply.calls.iter().map(call).collect();
    }
    if !reply.thinking.is_null() {
        message["reasoning_details"] = reply.thinking.clone();
    }
    message
}

pub fn reply(body: &Value) -> Result<Reply, String> {
    let (choice, usage) = (&body["choices"][0], &body["usage"]);
    // OpenRouter can put an error in a 200.
    if let Some(error) = [&body["error"], &choice["error"]].into_iter().find(|error| !error.is_null()) {
        return Err(format!("it answered with an error: {}", excerpt(&error.to_string(), 200)));
    }
    let message = choice.get("message").ok_or("its reply has no message; check model.base_url")?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let call = |(place, call): (usize, &Value)| ToolCall {
        id: call["id"].as_str().map_or(format!("call_{place}"), String::from),
        name: text(&call["function"]["name"]),
        arguments: match &call["function"]["arguments"] {
            Value::String(json) => serde_json::from_str(json).unwrap_or_default(),
            other => other.clone(),
        },
    };
    Ok(Reply {
        text: text(&message["content"]),
        calls: message["tool_calls"].as_array().into_iter().flatten().enumerate().map(call).collect(),
        thinking: message["reasoning_details"].clone(),
        is_cut: choice["finish_reason"] == "length",
        tokens: usage["prompt_tokens"].as_u64().zip(usage["completion_tokens"].as_u64()),
        cost: usage["cost"].as_f64(),
    })
}

/// Groq reports JSON that is malformed or cut off as an error. It is a reply like any other, which can be repaired.
pub fn unfinished(failure: &str) -> Option<Reply> {
    let error = serde_json::from_str::<Value>(failure).ok()?["error"].take();
    let is_cut = error.to_string().contains("max completion tokens reached");
    let text = error["failed_generation"].as_str().filter(|_| !is_cut).unwrap_or_default().into();
    (error["code"] == "json_validate_failed").then(|| Reply { text, is_cut, ..Reply::default() })
}
