//! A report as Markdown, in which nothing from a log or a commit can become markup.

use std::fmt::Write;

use super::{Block, Claim, Report, citations, spans};
use crate::{
    evidence::{Evidence, Origin},
    say,
};

pub(super) fn write(report: &Report) -> String {
    let mut parts = vec![format!("# {}", inline(&report.headline()))];
    parts.extend(report.warnings().iter().map(|warning| format!("> {}", inline(warning))));
    parts.push(lines(
        report.verdict.iter().map(|line| format!("- **{}:** {}", line.label, claim(&line.claim))),
    ));
    let links = report.links.iter().map(|link| format!("[{}]({})", inline(&link.label), link.url));
    parts.extend(links.reduce(|all, link| all + " · " + &link));
    for section in &report.sections {
        parts.push(format!("## {}", inline(&section.title)));
        parts.extend(section.blocks.iter().map(|block| self::block(block, report)));
    }
    if !report.hypotheses.is_empty() {
        parts.push("## Hypotheses".into());
        parts.push(lines((1..).zip(&report.hypotheses).map(|(place, hypothesis)| {
            let against = if hypothesis.against.is_empty() {
                String::new()
            } else {
                format!(" Against:{}", citations(&hypothesis.against))
            };
            let sure = hypothesis.likelihood();
            format!(
                "{place}. **{sure}** {} For:{}{against}",
                inline(&hypothesis.summary),
                citations(&hypothesis.evidence)
            )
        })));
    }
    parts.extend(report.evidence.first().map(|_| "## Evidence".into()));
    for item in &report.evidence {
        parts.push(format!(
            "**{}** {} *Source: {}*",
            item.id,
            inline(&item.summary),
            inline(&item.origin.describe())
        ));
        parts.extend(Some(item).filter(|item| report.has_new_excerpt(item)).map(excerpt));
    }
    parts.push(format!("---\n\n{}\n", inline(&report.footer())));
    parts.join("\n\n")
}

fn block(block: &Block, report: &Report) -> String {
    match block {
        Block::Paragraph(text) => claim(text),
        Block::List(items) => lines(items.iter().map(|item| format!("- {}", claim(item)))),
        Block::Timeline(entries) => lines(
            entries.iter().map(|(time, entry)| format!("- **{}** {}", say::instant(*time), claim(entry))),
        ),
        Block::Excerpt(id) => report.find(id).map(excerpt).unwrap_or_default(),
        Block::Written(text) => lines(text.lines().map(|line| inline(line.trim()))),
        Block::Open(question) => format!("*Open, for a person to answer:* {}", inline(question)),
    }
}

fn lines(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join("\n")
}

fn claim(claim: &Claim) -> String {
    inline(&claim.text) + &citations(&claim.cites)
}

pub fn inline(text: &str) -> String {
    let mut out = String::new();
    for (part, quoted) in spans(text) {
        if quoted {
            // Two spans side by side would make a longer delimiter.
            let gap = if out.ends_with('`') { " " } else { "" };
            let _ = write!(out, "{gap}`{part}`");
            continue;
        }
        for character in part.chars() {
            if "\\*_[]<>&~|!#@".contains(character) {
                out.push('\\');
            }
            out.push(character);
        }
    }
    out
}

/// A fence longer than any run of backticks inside it.
fn excerpt(item: &Evidence) -> String {
    let longest = item.excerpt.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    let language = if matches!(item.origin, Origin::Commit { .. }) { "diff" } else { "text" };
    format!("{fence}{language}\n{}\n{fence}", item.excerpt)
}
