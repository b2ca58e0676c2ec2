//! Figures and quotations as a report writes them.

use coroner_tools::{
    redact::{clip, redact},
    time::{DAY, HOUR, MINUTE, Micros, SECOND, timestamp},
};

/// Someone else's text, in a code span that it cannot break out of.
pub fn quote(text: &str) -> String {
    quote_whole(&clip(&text.split_whitespace().collect::<Vec<_>>().join(" "), 160))
}

pub fn quote_whole(text: &str) -> String {
    let flat = text.split_whitespace().collect::<Vec<_>>().join(" ").replace('`', "'");
    format!("`{}`", if flat.is_empty() { "…" } else { &flat })
}

/// A file's name, whole.
pub fn path(name: &str) -> String {
    format!("`{}`", redact(name).replace('`', "'"))
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Ends the text with a full stop. It gets a capital only where its first word is plainly no name.
pub fn sentence(text: &str) -> String {
    const OPENERS: &str = "a an the no it its of commit release requests calls responses traffic flag during something there \
        nothing older all only what times lines latencies dates before after that this later reverting someone not";
    let is_plain = OPENERS.split(' ').any(|word| text.split(' ').next() == Some(word));
    let stop = if text.ends_with(['.', '?']) { "" } else { "." };
    format!("{}{stop}", if is_plain { capitalised(text) } else { text.into() })
}

pub fn service(name: &str) -> &str {
    if name.is_empty() { "the service" } else { name }
}

pub fn short(hash: &str) -> &str {
    hash.get(..7).unwrap_or(hash)
}

/// Three significant digits at most, and no more decimals than they need.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 10.0 || size == 0.0 => {
            return count(value.abs().round() as u64).replacen("", if value < 0.0 { "-" } else { "" }, 1);
        }
        size if size >= 1.0 => 1,
        size => (1.0 - size.log10().floor()).min(6.0) as usize,
    };
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

pub fn count(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// `1 request`, `2 requests`.
pub fn several(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

pub fn millis(value: f64) -> String {
    if value >= 1000.0 { format!("{} s", number(value / 1000.0)) } else { format!("{} ms", number(value)) }
}

pub fn likelihood(confidence: f64) -> String {
    if confidence < 0.01 { "under 1%".into() } else { percent(confidence) }
}

pub fn percent(share: f64) -> String {
    format!("{}%", number(share * 100.0))
}

pub fn duration(length: Micros) -> String {
    let (unit, name) = match length.abs() {
        length if length < 100 * SECOND => return format!("{} s", (length + SECOND / 2) / SECOND),
        length if length < 100 * MINUTE => return format!("{} min", (length + MINUTE / 2) / MINUTE),
        length if length < 2 * DAY => (HOUR, "h"),
        _ => (DAY, "days"),
    };
    format!("{} {name}", number(length.abs() as f64 / unit as f64))
}

pub fn instant(time: Micros) -> String {
    timestamp(time).strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

pub fn clock(time: Micros) -> String {
    timestamp(time).strftime("%H:%M:%S").to_string()
}

/// `a`, `a and b`, `a, b and others`.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    match &items.into_iter().collect::<Vec<_>>()[..] {
        [] => String::new(),
        [only] => only.clone(),
        [first, second] => format!("{first} and {second}"),
        [first, second, third] => format!("{first}, {second} and {third}"),
        [first, second, ..] => format!("{first}, {second} and others"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short() {
        assert_eq!(
            [0.0, 0.0123, 2.0, 2.26, 45.25, 12345.6, -20.0].map(number),
            ["0", "0.012", "2", "2.3", "45", "12,346", "-20"]
        );
        assert_eq!([millis(385.2), millis(1520.0), duration(30 * MINUTE)], ["385 ms", "1.5 s", "30 min"]);
        assert_eq!(quote("a`b\n<c>"), "`a'b <c>`");
    }
}
