//! A log file that someone handed over, made fit to store.

use std::io::Read;

use super::{Logs, Options, Spool};
use crate::{redact::redact, remote::Fetched, rules::FormatRule};

/// Unpacked, decoded and redacted. An error says why it cannot be a source.
pub fn attached_text(
    name: &str,
    bytes: &[u8],
    rules: Vec<FormatRule>,
    most_bytes: usize,
) -> Result<String, String> {
    let spool = Spool::of_text(name.into(), bytes).map_err(|error| error.to_string())?;
    let logs = Logs::with_fetched(
        &[],
        vec![Fetched { spools: vec![spool], ..Fetched::default() }],
        &Options { rules, ..Options::default() },
    );
    let (file, mut text) = (logs.files.first().ok_or_else(|| logs.explain_emptiness())?, Vec::new());
    let read = file.input.text().and_then(|whole| whole.take(most_bytes as u64 + 1).read_to_end(&mut text));
    if read.map_err(|error| format!("{name} cannot be read ({error})"))? > most_bytes {
        return Err(format!("{name} unpacks to over {} MiB", most_bytes >> 20));
    }
    // Line by line, so that a rule for a block or a quotation cannot swallow the records after it.
    let text = crate::bytes::text(&text);
    let key_free = if text.contains("PRIVATE KEY") { redact(&text) } else { text };
    Ok(key_free
        .split(['\n', '\r'])
        .filter(|line| !line.is_empty())
        .map(|line| requoted(&redact(line)) + "\n")
        .collect())
}

/// Redaction takes a JSON string's quotes with it.
fn requoted(line: &str) -> String {
    line.replace("\":[redacted]", "\":\"[redacted]\"")
        .replace("\": [redacted]", "\": \"[redacted]\"")
        .replace("\\\":\"[redacted]\"", "\\\":\\\"[redacted]\\\"")
}
