//! What a thread says: its first message, which is edited, and the posts under it, which are sent once.

use coroner_investigator::{
    agents::reasoning::revise,
    evidence::Evidence,
    report::{Block, Link, Outcome, Report},
    request::Work,
    run::State,
    say,
};
use coroner_tools::time::Micros;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::message::{Button, Line, Message, Tone};
use crate::{settings::Settings, store::Listed};

/// The verdict and the thread's evidence have told these already.
const TOLD_ELSEWHERE: [&str; 3] = ["Summary", "Ruled out", "Trigger"];

#[derive(Serialize, Deserialize)]
pub enum Post {
    Message(Message),
    /// These two are drawn from the run's report when they are sent.
    Chart(String),
    Markdown(String),
}

/// The incident as it stands.
pub struct Situation<'a> {
    pub preface: &'a str,
    /// The latest investigation.
    pub run: &'a Listed,
    pub state: &'a State,
    /// How many jobs are before it.
    pub ahead: Option<i64>,
    /// The latest that any investigation has published.
    pub report: Option<&'a Report>,
    pub resolved: Option<Micros>,
    pub public_url: Option<&'a str>,
}

pub fn mark(name: &str) -> String {
    hex::encode(&Sha256::digest(name)[..4])
}

pub fn short_id(run: &str) -> String {
    run[run.len().saturating_sub(8)..].into()
}

pub fn named(prefix: &str, posts: &[Post]) -> serde_json::Result<Vec<(String, String)>> {
    posts
        .iter()
        .enumerate()
        .map(|(place, post)| Ok((format!("{prefix}/{place}"), serde_json::to_string(post)?)))
        .collect()
}

pub fn standing(run: &Listed, ahead: Option<i64>) -> String {
    match (&*run.status, ahead) {
        ("queued", Some(ahead @ 1..)) => format!("queued, number {} in line", ahead + 1),
        ("queued", _) => "queued, and next in line".into(),
        ("completed", _) => run.summary.clone(),
        ("failed" | "cancelled", _) => format!("{}: {}", run.status, run.summary),
        (status, _) => status.replace("_decision", " a decision"),
    }
}

/// A failure has a line for each of its problems. The label leads the first.
fn sentences(label: &str, text: &str) -> Vec<Line> {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    labels.zip(text.lines()).map(|(label, line)| Line::said(label, &say::sentence(line))).collect()
}

fn button(word: &str, label: &str, run: &str) -> Button {
    Button { id: format!("{word}:{run}"), label: label.into() }
}

fn verdict(report: &Report, public_url: Option<&str>) -> Message {
    let warnings = report.warnings().into_iter().map(|warning| Line::said("", &format!("⚠️ {warning}")));
    let label =
        |label: &'_ str| if ["Answer", "Found"].contains(&label) { String::new() } else { label.to_owned() };
    // A phone shows only the first few lines.
    let mut lines: Vec<_> = report.verdict.iter().collect();
    lines.sort_by_key(|line| ["Error", "Since", "Impact", "Why"].contains(&&*line.label));
    let lines = warnings.chain(lines.into_iter().map(|line| Line::claim(&label(&line.label), &line.claim)));
    let page = public_url.and_then(|url| {
        Link::new("Full report", &format!("{}/runs/{}", url.trim_end_matches('/'), report.run))
    });
    let tone = match report.outcome {
        _ if report.correction().is_some() => Tone::Unsure,
        Outcome::CauseFound | Outcome::Blocked | Outcome::NotSatisfied => Tone::Bad,
        Outcome::NoIncident | Outcome::Satisfied | Outcome::Delivered => Tone::Good,
        _ => Tone::Unsure,
    };
    let links = report.links.iter().take(6).cloned().chain(page).collect();
    let footer = report.footer().replace(&report.run, &short_id(&report.run));
    Message { tone, links, footer, ..Message::titled(&report.headline(), lines.collect()) }
}

pub fn root(now: &Situation) -> Message {
    let Situation { run, state, .. } = now;
    let name = say::service(run.service.as_deref().unwrap_or_default());
    let mut message = now.report.map(|report| verdict(report, now.public_url)).unwrap_or_else(|| {
        let (title, tone) = match &*run.status {
            "failed" => (format!("{name}: the investigation failed"), Tone::Unsure),
            "cancelled" => (format!("{name}: cancelled"), Tone::Plain),
            _ => (format!("Investigating {name}"), Tone::Working),
        };
        let lines = Vec::from_iter(
            (!run.description.is_empty()).then(|| Line::said("", &say::quote(&run.description))),
        );
        Message { tone, footer: format!("Run {}.", short_id(&run.id)), ..Message::titled(&title, lines) }
    });
    if let Some(time) = now.resolved {
        (message.title, message.tone) = (format!("Resolved. {}", message.title), Tone::Good);
        message
            .lines
            .insert(0, Line::said("Resolved", &format!("The alert ended at {}.", say::instant(time))));
    }
    message.lines.extend((!now.preface.is_empty()).then(|| Line::said("", now.preface)));
    let steps: Vec<String> = state
        .running
        .iter()
        .map(|step| format!("the {} is {}", step.task.agent().name(), step.task.describe()))
        .collect();
    message.lines.extend(match &*run.status {
        "completed" => Vec::new(),
        "running" if !steps.is_empty() => {
            vec![Line::said("Now", &(say::capitalised(&steps.join("; ")) + "…"))]
        }
        _ => sentences("Now", &say::capitalised(&standing(run, now.ahead))),
    });
    let offered: &[(&str, &str)] = match &*run.status {
        "queued" | "running" => &[("cancel", "Cancel")],
        "awaiting_decision" => &[("accept", "Accept"), ("retry", "Retry"), ("abort", "Abort")],
        _ if state.may_be_retried() => &[("retry", "Retry")],
        _ => &[],
    };
    message.buttons = offered.iter().map(|(word, label)| button(word, label, &run.id)).collect();
    if let Some(report) = now.report.filter(|_| run.status != "awaiting_decision") {
        let is_right = report.feedback.as_ref().map(|feedback| feedback.is_right);
        let offered = [
            ("right", "Right cause", is_right != Some(true) && report.names_a_suspect()),
            ("wrong", "Wrong cause", is_right != Some(false)),
            ("deeper", "Dig deeper", run.is_settled()),
            ("fix", "Prepare a fix", report.culprit().is_ok()),
        ];
        message.buttons.splice(
            0..0,
            offered
                .iter()
                .filter(|(.., is_offered)| *is_offered)
                .map(|(word, label, _)| button(word, label, &report.run)),
        );
    }
    message.shortened()
}

pub fn evidence(item: &Evidence, with_excerpt: bool) -> Vec<Line> {
    let text = if with_excerpt {
        format!("{} From {}.", item.summary, item.origin.describe())
    } else {
        item.summary.clone()
    };
    [Line::said(&item.id, &text)]
        .into_iter()
        .chain((with_excerpt && !item.excerpt.is_empty()).then(|| Line::code(&item.excerpt)))
        .collect()
}

fn blocks(report: &Report, title: &str) -> Vec<Line> {
    let blocks =
        report.sections.iter().filter(|section| section.title == title).flat_map(|section| &section.blocks);
    let bullet = |claim: &coroner_investigator::report::Claim, lead: &str| {
        Line::claim(
            "",
            &coroner_investigator::report::Claim {
                text: format!("{lead}{}", claim.text),
                cites: claim.cites.clone(),
            },
        )
    };
    let lines = blocks.flat_map(|block| match block {
        Block::Paragraph(claim) => vec![Line::claim("", claim)],
        Block::List(items) => items.iter().map(|item| bullet(item, "• ")).collect(),
        Block::Timeline(entries) => entries
            .iter()
            .map(|(time, entry)| {
                bullet(
                    entry,
                    &coroner_tools::time::timestamp(*time).strftime("• %-d %b %H:%M:%S ").to_string(),
                )
            })
            .collect(),
        Block::Excerpt(id) => report
            .find(id)
            .filter(|_| title != "Root cause")
            .map(|item| Line::code(&item.excerpt))
            .into_iter()
            .collect(),
        Block::Written(text) => {
            text.lines().filter(|line| !line.trim().is_empty()).map(|line| Line::said("", line)).collect()
        }
        // These are for whoever finishes the file.
        Block::Open(_) => Vec::new(),
    });
    lines.collect()
}

fn pages(title: &str, lines: Vec<Line>) -> Vec<Post> {
    if lines.is_empty() {
        Vec::new()
    } else {
        Message::titled(title, lines).pages().into_iter().map(Post::Message).collect()
    }
}

pub fn postmortem(report: &Report, title: &str) -> Vec<Post> {
    let is_new = |section: &&coroner_investigator::report::Section| {
        !TOLD_ELSEWHERE.contains(&&*section.title) || matches!(section.blocks[..], [Block::Written(_)])
    };
    let sections = report
        .sections
        .iter()
        .filter(is_new)
        .map(|section| (section, blocks(report, &section.title)))
        .filter(|(_, lines)| !lines.is_empty());
    let lines =
        sections.flat_map(|(section, lines)| [Line::said(&section.title, "")].into_iter().chain(lines));
    pages(&format!("{title} (times in UTC)"), lines.collect())
        .into_iter()
        .chain([Post::Markdown(report.run.clone())])
        .collect()
}

/// What a revision adds to the thread. `told` is the last revision of any investigation that the thread has heard of.
pub fn of_report(
    report: &Report,
    run: &Listed,
    told: Option<&Report>,
    is_closing: bool,
    settings: &Settings,
) -> Vec<Post> {
    if report.work != Work::Investigation {
        return of_follow_up(report, run, settings);
    }
    let first = |report: &Report| {
        report.hypotheses.first().map(|first| (report.outcome, first.commit.clone(), first.service.clone()))
    };
    let has_changed = told.is_some_and(|told| first(told) != first(report));
    let cause = || {
        report
            .verdict
            .iter()
            .filter(|line| ["Cause", "Lead", "Rejected", "Do now"].contains(&&*line.label))
            .map(|line| Line::claim(&line.label, &line.claim))
    };
    let mut posts = match told {
        Some(_) if has_changed => {
            pages(&format!("The verdict has changed. {}", report.headline()), cause().collect())
        }
        _ => Vec::new(),
    };
    let reading = blocks(report, revise::SECTION);
    if !has_changed && !reading.is_empty() && told.is_some_and(|told| told.run == report.run) {
        return pages(revise::SECTION, reading);
    } else if !has_changed && told.is_some() && !is_closing {
        posts.extend(pages("Looked again: the verdict stands", cause().collect()));
    }
    posts.extend(
        report
            .chart
            .iter()
            .filter(|_| told.is_none_or(|told| told.chart != report.chart))
            .map(|_| Post::Chart(report.run.clone())),
    );
    if told.is_none() || has_changed {
        let by_first = report.hypotheses.first().map_or(&[][..], |first| &first.evidence);
        let is_cited = |item: &&Evidence| {
            by_first.contains(&item.id)
                || report.verdict.iter().any(|line| line.claim.cites.contains(&item.id))
        };
        // One stack trace and one hunk are worth their room on a phone. `show` gives the rest.
        let is_shown = |item: &Evidence| {
            by_first.first() == Some(&item.id)
                || (item.excerpt.contains("\n  at ") && report.has_new_excerpt(item))
        };
        posts.extend(pages(
            "Evidence",
            report.evidence.iter().filter(is_cited).flat_map(|item| evidence(item, is_shown(item))).collect(),
        ));
        posts.extend(pages("Ruled out", blocks(report, "Ruled out")));
    }
    if told.is_none() || has_changed || is_closing {
        posts.extend(postmortem(report, if is_closing { "Final postmortem" } else { "Postmortem" }));
    } else {
        posts.push(Post::Markdown(report.run.clone()));
    }
    posts
}

fn of_follow_up(report: &Report, run: &Listed, settings: &Settings) -> Vec<Post> {
    let mut message = verdict(report, settings.server.public_url.as_deref());
    if report.work == Work::Question {
        (message.title, message.tone) = (String::new(), Tone::Plain);
        message.lines.insert(0, Line::said("Asked", &say::quote(&run.description)));
        message.lines.extend(
            report
                .evidence
                .iter()
                .filter(|item| !item.excerpt.is_empty())
                .take(2)
                .map(|item| Line::code(&item.excerpt)),
        );
    } else if report.fix.is_some() {
        let has_failed = |item: &&Evidence| {
            item.summary.starts_with("After") && item.values.get("exit_code") != Some(&0.0)
        };
        let shown = report.evidence.iter().take(1).chain(report.evidence.iter().filter(has_failed).take(1));
        message
            .lines
            .extend(shown.filter(|item| !item.excerpt.is_empty()).map(|item| Line::code(&item.excerpt)));
        message.buttons.extend(
            (report.outcome == Outcome::Satisfied
                && report.work == Work::Fix
                && settings.has_forge(run.service.as_deref()))
            .then(|| button("propose", "Approve a draft pull request", &report.run)),
        );
    }
    // The whole diff is in the file.
    let file =
        report.fix.as_ref().and_then(|fix| fix.commit.as_ref()).map(|_| Post::Markdown(report.run.clone()));
    message.pages().into_iter().map(Post::Message).chain(file).collect()
}

pub fn of_failure(run: &Listed) -> Vec<Post> {
    let what = if run.work == Work::Question.name() {
        say::quote(&run.description)
    } else if run.work == Work::Issues.name() {
        "Filing the action items".into()
    } else {
        format!("The {}", run.work.replace('_', " "))
    };
    vec![Post::Message(Message {
        buttons: vec![button("retry", "Retry", &run.id)],
        ..Message::titled("", sentences("", &format!("{what} failed: {}", run.summary)))
    })]
}
