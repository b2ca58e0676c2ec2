//! A message as Block Kit. Rich text is never parsed for markup, so nothing in it can ping or link.

use coroner_investigator::report::spans;
use serde_json::{Value, json};

use super::super::message::{Line, Message, fit};

fn plain(text: &str) -> Value {
    json!({"type": "plain_text", "text": text, "emoji": false})
}

fn rich(kind: &str, elements: Vec<Value>) -> Value {
    json!({"type": "rich_text", "elements": [{"type": kind, "elements": elements}]})
}

fn line(line: &Line) -> Option<Value> {
    let (kind, elements): (_, Vec<Value>) = match line {
        Line::Code(text) => ("rich_text_preformatted", vec![json!({"type": "text", "text": text})]),
        Line::Said(label, text) => {
            let label = (!label.is_empty())
                .then(|| json!({"type": "text", "text": format!("{label}  "), "style": {"bold": true}}));
            let parts = spans(text)
                .map(|(part, quoted)| json!({"type": "text", "text": part, "style": {"code": quoted}}));
            ("rich_text_section", label.into_iter().chain(parts).collect())
        }
    };
    elements.first().is_some_and(|first| first["text"] != "").then(|| rich(kind, elements))
}

/// The fields that posting and updating share.
pub fn body(message: &Message) -> Value {
    let title = (!message.title.is_empty()).then(|| json!({"type": "header", "text": plain(&fit(&format!("{}{}", message.tone.sign(), message.title), 150))}));
    let mut blocks: Vec<Value> = title.into_iter().chain(message.lines.iter().filter_map(line)).collect();
    let links = message.links.iter().flat_map(|link| {
        [
            json!({"type": "text", "text": "  ·  "}),
            json!({"type": "link", "url": link.url, "text": link.label}),
        ]
    });
    blocks.extend((!message.links.is_empty()).then(|| rich("rich_text_section", links.skip(1).collect())));
    let buttons: Vec<Value> = message
        .buttons
        .iter()
        .map(|button| json!({"type": "button", "action_id": button.id, "text": plain(&button.label)}))
        .collect();
    blocks.extend((!buttons.is_empty()).then(|| json!({"type": "actions", "elements": buttons})));
    blocks.extend(
        (!message.footer.is_empty())
            .then(|| json!({"type": "context", "elements": [plain(&fit(&message.footer, 600))]})),
    );
    // The fallback is parsed, and is what a phone's notification shows.
    let text = message.gist().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": text, "blocks": blocks, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

pub fn private(message: &Message) -> Value {
    let mut body = body(message);
    (body["response_type"], body["replace_original"]) = ("ephemeral".into(), false.into());
    body
}

pub fn form(metadata: &str, title: &str, label: &str) -> Value {
    let input = json!({"type": "plain_text_input", "action_id": "text", "max_length": 500});
    let field = json!({"type": "input", "block_id": "field", "optional": true, "label": plain(label), "element": input});
    json!({"type": "modal", "private_metadata": metadata, "title": plain(title), "submit": plain("Save"), "blocks": [field]})
}
