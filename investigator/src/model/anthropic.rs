//! Anthropic's Messages.

use serde_json::{Value, json};

use super::{Prompt, Reply, ToolCall, Turn};

pub fn body(name: &str, prompt: &Prompt, room: usize) -> Value {
    let text = |text: &str| (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    for turn in &prompt.turns {
        let (role, blocks): (_, Vec<Value>) = match turn {
            Turn::User(said) => ("user", text(said).into_iter().collect()),
            Turn::Results(results) => (
                "user",
                results
                    .iter()
                    .map(|(id, text)| json!({"type": "tool_result", "tool_use_id": id, "content": text}))
                    .collect(),
            ),
            Turn::Assistant(reply) => {
                let calls = reply.calls.iter().map(|call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}));
                (
                    "assistant",
                    reply
                        .thinking
                        .as_array()
                        .into_iter()
                        .flatten()
                        .cloned()
                        .chain(text(&reply.text))
                        .chain(calls)
                        .collect(),
                )
            }
        };
        // Results and the words after them are one message, with the results first.
        match messages.last_mut().filter(|(last, _)| *last == role) {
            Some((_, earlier)) => earlier.extend(blocks),
            None => messages.push((role, blocks)),
        }
    }
    let messages: Vec<Value> =
        messages.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
    let mut body = json!({"model": name, "max_tokens": room, "system": prompt.system, "messages": messages});
    if !prompt.tools.is_empty() {
        let tools = prompt.tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}));
        body["tools"] = tools.collect();
    }
    if prompt.must_conclude {
        body["tool_choice"] = json!({"type": "none"});
    }
    if let Some(schema) = &prompt.schema {
        body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
    }
    body
}

pub fn reply(body: &Value) -> Result<Reply, String> {
    let blocks = body["content"].as_array().ok_or("its reply has no content; check model.base_url")?;
    let of = |kinds: &'static [&str]| {
        blocks.iter().filter(move |block| kinds.iter().any(|kind| block["type"] == *kind))
    };
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let count = |name: &str| body["usage"][name].as_u64();
    let cached =
        count("cache_creation_input_tokens").unwrap_or(0) + count("cache_read_input_tokens").unwrap_or(0);
    Ok(Reply {
        text: of(&["text"]).map(|block| text(&block["text"])).collect(),
        calls: of(&["tool_use"])
            .map(|call| ToolCall {
                id: text(&call["id"]),
                name: text(&call["name"]),
                arguments: call["input"].clone(),
            })
            .collect(),
        thinking: of(&["thinking", "redacted_thinking"]).cloned().collect(),
        is_cut: body["stop_reason"] == "max_tokens",
        tokens: count("input_tokens").map(|input| input + cached).zip(count("output_tokens")),
        cost: None,
    })
}
