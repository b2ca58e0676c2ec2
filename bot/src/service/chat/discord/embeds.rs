//! A message as Discord's embeds and buttons, and the slash command.

use coroner_investigator::report::spans;
use serde_json::{Value, json};
use serenity::all::{CommandData, CommandDataOptionValue};

use super::super::message::{Line, Message, fit, units};

const LONGEST_DESCRIPTION: usize = 4096;
/// Of the 6,000 for all embeds together, this leaves room for the footer.
const ROOM: usize = 5400;
const EPHEMERAL: u64 = 64;
/// By tone.
const COLOURS: [u32; 5] = [0x80848e, 0x5865f2, 0xd83c3e, 0xf0b232, 0x23a55a];

/// Text in which nothing is markup, a mention or a link.
fn escaped(text: &str) -> String {
    let escape = |letter: char| match letter {
        '@' => "@\u{200b}".into(),
        _ if "\\*_~`|<>#[]".contains(letter) => format!("\\{letter}"),
        _ => String::from(letter),
    };
    let text = text
        .chars()
        .map(escape)
        .collect::<String>()
        .replace("://", ":\u{200b}//")
        .replace("discord.gg/", "discord\u{200b}.gg/");
    if text.starts_with('-') { format!("\\{text}") } else { text }
}

fn line(line: &Line) -> String {
    match line {
        Line::Code(text) => {
            let language =
                if text.lines().all(|line| line.starts_with(['+', '-', ' ', '@', '=']) || line.is_empty()) {
                    "diff"
                } else {
                    ""
                };
            format!("```{language}\n{}\n```", text.replace("``", "`\u{200b}`").replace("``", "`\u{200b}`"))
        }
        Line::Said(label, text) => {
            let label = if label.is_empty() { String::new() } else { format!("**{}** ", escaped(label)) };
            let part = |(part, quoted): (String, bool)| {
                if quoted { format!("`{part}`\u{200b}") } else { escaped(&part) }
            };
            label + &spans(text).map(part).collect::<String>()
        }
    }
}

pub fn body(message: &Message, mark: &str) -> Value {
    let links = message.links.iter().map(|link| format!("[{}]({})", escaped(&link.label), link.url));
    // Labelled lines stand apart, as a list's do not.
    let lines = message.lines.iter().map(|each| {
        if matches!(each, Line::Said(label, _) if !label.is_empty()) {
            format!("\n{}\n", line(each))
        } else {
            line(each) + "\n"
        }
    });
    let (mut descriptions, mut used) = (vec![String::new()], 0);
    for text in lines.chain(
        links.enumerate().map(|(place, link)| if place == 0 { "\n" } else { " · " }.to_owned() + &link),
    ) {
        used += units(&text);
        match descriptions.last_mut() {
            _ if used > ROOM => break,
            Some(last) if units(last) + units(&text) <= LONGEST_DESCRIPTION => *last += &text,
            _ => descriptions.push(text),
        }
    }
    let mut embeds: Vec<Value> = descriptions.iter().map(|text| json!({"description": Some(text.trim()).filter(|text| !text.is_empty()), "color": COLOURS[message.tone as usize]})).collect();
    let footer = format!("{} {mark}", fit(&message.footer, 500));
    if let Some(last) = embeds.last_mut().filter(|_| !footer.trim().is_empty()) {
        last["footer"] = json!({"text": footer.trim()});
    }
    let button = |button: &super::super::message::Button| json!({"type": 2, "style": 2, "label": button.label, "custom_id": button.id});
    let rows: Vec<Value> = message
        .buttons
        .chunks(5)
        .map(|row| json!({"type": 1, "components": row.iter().map(button).collect::<Vec<_>>()}))
        .collect();
    let content = if message.title.is_empty() {
        String::new()
    } else {
        format!("{}**{}**", message.tone.sign(), escaped(&message.title))
    };
    // An edit does not inherit this from the message that it changes.
    json!({"content": content, "embeds": embeds, "components": rows, "allowed_mentions": {"parse": []}})
}

pub fn private(message: &Message) -> Value {
    let mut body = body(message, "");
    body["flags"] = EPHEMERAL.into();
    body
}

pub fn form(id: &str, title: &str, label: &str) -> Value {
    let field = json!({"type": 4, "custom_id": "text", "style": 2, "label": label, "required": false, "max_length": 500});
    json!({"custom_id": id, "title": title, "components": [{"type": 1, "components": [field]}]})
}

pub fn commands() -> Value {
    let text = |name: &str, description: &str| json!({"type": 3, "name": name, "description": description, "autocomplete": name == "service"});
    let run = || vec![text("run", "The end of a run's id")];
    let subcommands = [
        (
            "investigate",
            "Find the cause of an incident",
            vec![
                text("service", "The service in trouble"),
                text("description", "What is wrong, and since when"),
            ],
        ),
        (
            "ask",
            "Ask a follow-up, in an incident's thread",
            vec![text("text", "A question, or: why not COMMIT, logs TEXT, compare ROUTE")],
        ),
        ("status", "What is running or queued", Vec::new()),
        ("history", "The latest investigations", Vec::new()),
        ("cancel", "Cancel a run", run()),
        ("postmortem", "Post the latest postmortem", run()),
        ("services", "The services here", Vec::new()),
        ("help", "What Coroner can do", Vec::new()),
    ];
    let options = subcommands.map(|(name, description, options)| json!({"type": 1, "name": name, "description": description, "options": options}));
    json!([{"name": "coroner", "description": "What broke, which commit did it, and how we know", "contexts": [0], "options": options}])
}

/// The command as it would be typed on any platform, with the service first.
pub fn typed(data: &CommandData) -> String {
    let Some(subcommand) = data.options.first() else { return String::new() };
    let mut options = if let CommandDataOptionValue::SubCommand(options) = &subcommand.value {
        options.clone()
    } else {
        Vec::new()
    };
    options.sort_by_key(|option| option.name != "service");
    let words = options.iter().filter_map(|option| option.value.as_str());
    // What is asked may be any follow-up.
    Some(subcommand.name.as_str())
        .filter(|name| *name != "ask")
        .into_iter()
        .chain(words)
        .collect::<Vec<_>>()
        .join(" ")
}
