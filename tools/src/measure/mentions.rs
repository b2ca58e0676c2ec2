//! What the logs say was done: deploys, restarts, flag changes, migrations and jobs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::symptom::Quote;
use crate::{
    code::words,
    input::Logs,
    parse::Kind,
    redact::excerpt,
    services,
    summary::{Notice, Row, Summary},
    time::{MINUTE, Micros},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    DeployStarted,
    Deployed,
    DeployFailed,
    Stopping,
    Started,
    /// Records carry this version from the first one on.
    WasRunning,
    /// Records begin to carry this version.
    NowRunning,
    Flag,
    /// Of the machine's packages.
    Upgrade,
    Migration,
    Job,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mention {
    pub time: Micros,
    pub act: Act,
    pub service: String,
    /// The message or, for a flag, its name.
    pub text: String,
    /// Words that may name the new revision, likeliest first, and those that may name the one before.
    pub revisions: Vec<String>,
    pub previous: Vec<String>,
    /// The first revision comes from a field meant for it.
    pub stated: bool,
    pub quote: Quote,
}

pub fn all(summary: &Summary, logs: &Logs) -> Vec<Mention> {
    let rows = || [&summary.requests, &summary.messages].into_iter().flat_map(|table| &table.rows);
    let known: BTreeSet<&str> =
        rows().map(|row| &*row.key.service).filter(|service| !service.is_empty()).collect();
    let notices = summary.notices.list.iter();
    let flips = flips(&summary.notices.list);
    let mut mentions: Vec<Mention> = notices
        .enumerate()
        .filter_map(|(place, notice)| mention(notice, flips.contains(&place), &known, logs))
        .collect();
    let mut by_service = BTreeMap::<&str, Vec<&Row>>::new();
    let running = |row: &&Row| {
        !row.key.version.is_empty()
            && row.key.kind != Kind::Metric
            && !logs.files[row.first.file].is_change_log()
    };
    rows().filter(running).for_each(|row| by_service.entry(&row.key.service).or_default().push(row));
    mentions.extend(by_service.into_values().flat_map(|rows| versions(&rows, logs)));
    mentions.sort_by_key(|mention| mention.time);
    mentions
}

/// The places of the records at which a flag that is only reported comes to read otherwise, and stays so.
fn flips(notices: &[Notice]) -> BTreeSet<usize> {
    const FOR_WHOM: [&str; 5] = ["user", "account", "tenant", "customer", "context"];
    let mut readings = BTreeMap::<(&str, &str), Vec<(usize, bool)>>::new();
    for (place, notice) in notices.iter().enumerate().filter(|(_, notice)| !notice.flag.is_empty()) {
        let said = words::split(&notice.sample.raw());
        let mut after_name = said.iter().skip_while(|word| !word.starts_with("flag"));
        let value = after_name.find(|word| ["true", "false", "on", "off"].contains(&word.as_str()));
        if let Some(value) = value.filter(|_| !said.iter().any(|word| FOR_WHOM.contains(&&**word))) {
            let is_on = value == "true" || value == "on";
            readings.entry((&notice.service, &notice.flag)).or_default().push((place, is_on));
        }
    }
    readings.values_mut().for_each(|readings| readings.dedup_by_key(|(_, is_on)| *is_on));
    readings.into_values().filter(|readings| readings.len() == 2).map(|readings| readings[1].0).collect()
}

fn mention(notice: &Notice, is_flip: bool, known: &BTreeSet<&str>, logs: &Logs) -> Option<Mention> {
    let raw = crate::redact::redact(&notice.sample.raw());
    let line = raw.lines().next()?;
    let stream = &logs.files[notice.sample.file].stream;
    // A change log's records may say what happened in any field.
    let said =
        format!(" {} ", words::split(if notice.from_change_log { line } else { &notice.message }).join(" "));
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    let (mut revisions, previous) = revisions(line);
    let stated = !notice.version.is_empty();
    if stated {
        revisions.insert(0, services::tidy(notice.version.rsplit(':').next().unwrap_or_default()));
    }
    let changed = says(&[
        " enabled ", " disabled ", " set ", " changed ", " turned ", " flipped ", " updated ", " toggled ",
        " to ",
    ]);
    let of_deploy =
        says(&[" deploy", " released ", " rollout ", " rolled out ", " rolling out ", " canary "])
            || (says(&[" rolled back ", " rollback ", " rolling back "])
                && says(&[" version ", " release ", " revision "]));
    let act = match () {
        () if notice.from_change_log && says(&[" packages upgraded "]) => Act::Upgrade,
        () if is_flip
            || stream.contains("flag")
            || ((!notice.flag.is_empty() || says(&[" flag ", " toggle "]))
                && (changed || notice.from_change_log)) =>
        {
            Act::Flag
        }
        () if says(&[" migrat"]) => Act::Migration,
        () if (of_deploy || notice.from_change_log)
            && (stated || !revisions.is_empty() || notice.from_change_log) =>
        {
            match () {
                () if says(&[" failed ", " aborted ", " cancelled ", " canceled ", " failure "]) => {
                    Act::DeployFailed
                }
                () if says(&[" queued ", " scheduled ", " pending ", " staging ", " dry run "]) => {
                    return None;
                }
                () if says(&[
                    " started ", " starting ", " deploying ", " begin", " canary ", " rolling ",
                ]) =>
                {
                    Act::DeployStarted
                }
                () => Act::Deployed,
            }
        }
        () if stream.contains("cron") || says(&[" job ", " task ", " backup "]) => {
            says(&[" start"]).then_some(Act::Job)?
        }
        () if says(&[
            " started ", " starting ", " booting ", " booted ", " listening ", " startup ",
            " ready to handle ",
        ]) && !says(&[" request", " checkpoint ", " transaction "]) =>
        {
            Act::Started
        }
        () if says(&[" sigterm ", " signal term ", " graceful shutdown ", " gracefully stopping "])
            || said == " shutting down "
            || (says(&[" shutting down ", " stopping ", " stopped "])
                && says(&[" server ", " application ", " master "])) =>
        {
            Act::Stopping
        }
        () if notice.message.is_empty() && stated => Act::Deployed,
        () => return None,
    };
    // A shared deploy log names the service in its text.
    let tokens: Vec<&str> = line.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_').collect();
    let named = |service: &str| tokens.iter().any(|token| services::same(token, service));
    let is_deployer = |service: &str| notice.from_change_log && services::is_deployer(service);
    let own = if is_deployer(&notice.service) { "" } else { &*notice.service };
    let other = known.iter().find(|service| {
        notice.from_change_log
            && !named(own)
            && named(service)
            && !is_deployer(service)
            && !["cron", "web"].contains(service)
    });
    let text = match act {
        Act::Flag => flag_name(notice, line),
        Act::Upgrade => excerpt(notice.message.rsplit(": ").next().unwrap_or_default(), 160),
        _ => excerpt(&notice.message, 160),
    };
    let (service, quote) = (other.copied().unwrap_or(own).to_owned(), Quote::of(&notice.sample, logs));
    Some(Mention { time: notice.sample.time, act, service, text, revisions, previous, stated, quote })
}

fn flag_name(notice: &Notice, line: &str) -> String {
    let after_word =
        line.find("flag").or_else(|| line.find("toggle")).map_or(&*notice.message, |at| &line[at..]);
    let mut names = after_word.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).skip(1);
    let compound = names.find(|word| word.starts_with(char::is_alphabetic) && words::split(word).len() > 1);
    excerpt(Some(&*notice.flag).filter(|flag| !flag.is_empty()).or(compound).unwrap_or(&notice.message), 80)
}

/// The words of a line that look like a hash, version or tag: first the new ones, then those marked as previous.
fn revisions(line: &str) -> (Vec<String>, Vec<String>) {
    const PREVIOUS: [&str; 7] = ["from", "prev", "old", "was", "replac", "before", "rolled_back_from"];
    let line = line.replace("...", " -> ").replace("..", " -> ").replace('→', " -> ").replace("=>", " -> ");
    let tokens: Vec<&str> = line
        .split(|c: char| !c.is_ascii_alphanumeric() && !"._-+>".contains(c))
        .filter(|token| !token.is_empty())
        .map(|token| token.trim_end_matches('.'))
        .collect();
    let (mut new, mut previous) = (Vec::new(), Vec::new());
    for (index, token) in tokens.iter().enumerate().filter(|(_, token)| is_revision(token)) {
        let before = |distance: usize| {
            index.checked_sub(distance).map_or(String::new(), |at| tokens[at].to_lowercase())
        };
        let marked = |word: String| PREVIOUS.iter().any(|mark| word.starts_with(mark));
        let noun = ["version", "release", "revision", "commit"].contains(&&*before(1));
        let is_previous =
            marked(before(1)) || (noun && marked(before(2))) || tokens.get(index + 1) == Some(&"->");
        // Seconds with a fraction follow the minutes.
        if !(before(1).len() == 2
            && before(1).bytes().all(|byte| byte.is_ascii_digit())
            && token.as_bytes().get(2) == Some(&b'.'))
        {
            if is_previous { &mut previous } else { &mut new }.push(services::tidy(token));
        }
    }
    new.sort_by_key(|token| !is_hash(token));
    new.truncate(6);
    previous.truncate(3);
    (new, previous)
}

pub fn is_hash(word: &str) -> bool {
    (7..=40).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_revision(word: &str) -> bool {
    let numbers = word
        .split(['.', '-', '_'])
        .filter(|part| part.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()))
        .count();
    let tagged = ["v", "r", "release-", "build-"].iter().any(|prefix| {
        word.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    });
    is_hash(word)
        || tagged
        || (numbers >= 2
            && word.contains('.')
            && word.len() <= 60
            && word.parse::<std::net::Ipv4Addr>().is_err())
}

/// When each version of one service appears, and appears again after a rollback.
fn versions(rows: &[&Row], logs: &Logs) -> Vec<Mention> {
    let mut seen = BTreeMap::<&str, (Vec<Micros>, &Row)>::new();
    for row in rows {
        let (times, earliest) = seen.entry(&row.key.version).or_insert((Vec::new(), row));
        times.extend(row.cells.iter().map(|cell| cell.start));
        if row.first.time < earliest.first.time {
            *earliest = row;
        }
    }
    seen.values_mut().for_each(|(times, _)| times.sort_unstable());
    let first = seen.values().map(|(_, row)| row.first.time).min().unwrap_or_default();
    let mut mentions = Vec::new();
    // So many versions are a record's or a document's, not the program's.
    for (version, (times, row)) in seen.iter().filter(|_| seen.len() <= 30) {
        let mention = |time, act| {
            let (revisions, quote) = (vec![(*version).to_owned()], Quote::of(&row.first, logs));
            Mention {
                time,
                act,
                service: row.key.service.to_string(),
                text: String::new(),
                revisions,
                previous: Vec::new(),
                stated: true,
                quote,
            }
        };
        mentions.push(mention(
            row.first.time,
            if row.first.time == first { Act::WasRunning } else { Act::NowRunning },
        ));
        for pair in times.windows(2).filter(|pair| pair[1] - pair[0] > MINUTE) {
            let between = |others: &Vec<Micros>| {
                others.partition_point(|time| *time < pair[1])
                    - others.partition_point(|time| *time <= pair[0])
            };
            let replaced = |others: &Vec<Micros>| {
                between(others) >= 30 && others.last().is_some_and(|last| *last < pair[1] + 10 * MINUTE)
            };
            if seen.values().any(|(others, _)| replaced(others))
                && pair[1] < times[times.len() - 1] - MINUTE
                && mentions.len() < 60
            {
                mentions.push(mention(pair[1], Act::NowRunning));
            }
        }
    }
    mentions
}
