//! What new errors say by their wording: a peer is down, a limit is reached, one message keeps failing.

use coroner_tools::{
    code::{peer_of, words},
    measure::{Act, Symptom, What},
    services,
};

use super::{Candidate, Case, Scales, Weight, deploys, signs::message_of};
use crate::{catalogue::Pattern, evidence::Fact, facts, report::Cause, say};

/// Stands for a dependency that the logs do not name.
pub const UNNAMED: &str = "an unnamed dependency";

pub(super) fn weigh(case: &Case, scales: &mut Scales) {
    let began_with_deploy = case
        .history
        .deploys
        .iter()
        .any(|(deploy, shipment)| shipment.is_some() && !deploys::is_cleared_by_time(case, deploy));
    let unexplained = if began_with_deploy { 0.8 } else { 1.8 };
    for (shown, pattern) in &case.signs.errors {
        let symptom = shown.symptom;
        let (own, fact) = (case.measured.is_own(&symptom.service), case.fact(symptom));
        // A peer that often failed before, and does so a few times as often now, may only be asked more often.
        let is_asked_more =
            symptom.before.count >= 20 && symptom.during.per_minute() < 8.0 * symptom.before.per_minute();
        // Nor do a few errors explain why many more requests are slow.
        let is_outnumbered =
            case.measured.symptoms.iter().find(|symptom| symptom.is_felt()).is_some_and(|worst| {
                worst.what == What::Slower
                    && symptom.before.count > 0
                    && 4 * symptom.during.count < worst.during.count
            });
        let novelty = if is_asked_more || is_outnumbered { 0.6 } else { 1.0 };
        match pattern.and_then(|pattern| Some((pattern, pattern.cause?))) {
            Some((pattern, cause)) => {
                let candidate = if cause == Cause::Dependency || pattern.datastore {
                    Candidate::Neighbour(peer(case, symptom, pattern))
                } else {
                    case.candidate(&symptom.service, cause)
                };
                // A service that turns its own clients away logs the same words.
                if candidate == Candidate::Neighbour(UNNAMED.into()) && pattern.id == "rate_limited" && case.signs.get("throttled", |_| true).is_some() {
                    continue;
                }
                let address = address_in(&message_of(symptom)).filter(|_| candidate == Candidate::Neighbour(UNNAMED.into()));
                let does = address.map_or(pattern.title.clone(), |address| format!("at {} {}", say::quote(&address), pattern.title));
                scales.add(
                    candidate,
                    Weight {
                        pattern: Some(pattern),
                        ..Weight::showing(
                            pattern.weight * shown.degree * novelty,
                            fact,
                            cause,
                            does,
                        )
                    },
                );
            }
            None if own => scales.add(
                Candidate::Own(Cause::ServiceFault),
                Weight {
                    pattern: *pattern,
                    ..Weight::showing(
                        unexplained * shown.degree,
                        fact,
                        Cause::ServiceFault,
                        "throws a new error that no commit explains; its data, or a dependency's replies, may have changed",
                    )
                },
            ),
            // A database complains of its callers' mistakes.
            None if services::is_datastore(&symptom.service) => {}
            None => {
                let value = (2.0 + symptom.strength / 3.0).min(5.0) * shown.degree.max(0.5);
                scales.add(
                    Candidate::Neighbour(symptom.service.clone()),
                    Weight::showing(value, fact, Cause::Dependency, "throws a new error"),
                );
            }
        }
        if let Some(id) = symptom
            .recurring
            .as_ref()
            .filter(|_| symptom.during.count >= 3 && pattern.is_none_or(|pattern| pattern.cause.is_none()))
        {
            let fact = Fact::logged(
                format!(
                    "the first and the latest {} both name {}",
                    say::quote(&facts::wording(symptom)),
                    say::quote(id)
                ),
                &symptom.quote,
            );
            scales.add(
                case.candidate(&symptom.service, Cause::ServiceFault),
                Weight::showing(
                    if id.contains(' ') { 7.5 } else { 5.0 } * shown.degree,
                    fact,
                    Cause::ServiceFault,
                    "fails on one message over and over",
                ),
            );
        }
    }
    // A job that starts with a database's trouble is the likely holder of its locks.
    let onset = case.incident.onset;
    let just_before = case.incident.normal_until - case.incident.margin() / 2..=onset;
    let job = case
        .measured
        .mentions
        .iter()
        .rfind(|mention| mention.act == Act::Job && just_before.contains(&mention.time));
    for (job, store) in job.iter().flat_map(|job| {
        case.measured
            .services
            .iter()
            .filter(|name| services::is_datastore(name))
            .map(move |store| (job, store))
    }) {
        scales.adjust(
            &Candidate::Neighbour(store.clone()),
            Weight::of(1.0, facts::mention(job, &facts::relation(job.time, onset))),
        );
    }
}

/// The dependency that an error is about.
fn peer(case: &Case, symptom: &Symptom, pattern: &Pattern) -> String {
    let known = || {
        case.measured
            .services
            .iter()
            .chain(case.measured.edges.iter().map(|(_, callee)| callee))
            .filter(|name| !case.measured.is_own(name) && **name != symptom.service)
    };
    let spelled = |name: &str| {
        known()
            .find(|known| {
                services::same(known, name)
                    || (services::datastore_in(known).is_some()
                        && services::datastore_in(known) == services::datastore_in(name))
            })
            .map_or(name.to_owned(), String::clone)
    };
    if services::is_datastore(&symptom.service) {
        return symptom.service.clone();
    }
    let message = message_of(symptom).to_lowercase();
    let frames: String =
        symptom.trace.frames.iter().take(12).map(|frame| format!(" {}", frame.file.to_lowercase())).collect();
    let named_in = |text: &str| {
        let said = words::split(text);
        known()
            .filter(|name| *name != "cron")
            .find(|name| text.contains(&***name) || said.contains(&services::stem(name)))
            .cloned()
    };
    // The record's other fields name its own host, but a URL in them is the call's.
    let urls = || {
        symptom
            .quote
            .text
            .split(['"', ' ', '='])
            .filter(|word| word.contains("://"))
            .filter_map(services::of_host)
    };
    let host = || {
        hosts(&message)
            .into_iter()
            .chain(urls())
            .find(|host| !services::same(&services::of_instance(host), &symptom.service))
    };
    let store = |text: &str| services::datastore_in(text).map(String::from);
    let any_store = || known().find(|name| services::is_datastore(name)).cloned();
    let found = if pattern.datastore {
        store(&message).or_else(|| store(&frames)).or_else(any_store).or(Some("database".into()))
    } else {
        store(&message)
            .or_else(|| named_in(&message))
            .or_else(host)
            .or_else(|| listener(case, &address_in(&message)?))
            .or_else(|| named_in(&frames))
            .or_else(|| store(frames.split(' ').nth(1)?))
            .or_else(|| {
                symptom
                    .trace
                    .frames
                    .iter()
                    .filter(|frame| !frame.is_library())
                    .find_map(|frame| peer_of(&frame.file))
            })
    };
    found.map_or(UNNAMED.into(), |name| spelled(&name))
}

/// The one other service that said, on starting, that it listens at this address.
fn listener(case: &Case, address: &str) -> Option<String> {
    let socket: std::net::SocketAddr = address.parse().ok()?;
    // Between machines, a port alone tells nothing.
    let wanted = if socket.ip().is_loopback() { socket.port().to_string() } else { address.into() };
    let says_it = |line: &str| {
        line.match_indices(&wanted).any(|(at, _)| {
            let (before, after) = (&line[..at], &line[at + wanted.len()..]);
            // A process id, or a time's fraction, may be the same number.
            let is_port = before.trim_end_matches([' ', ':', '=', '"']).to_lowercase().ends_with("port")
                || (before.ends_with(':') && !before.ends_with("\":"));
            (is_port || wanted == address) && !after.starts_with(char::is_numeric)
        })
    };
    let started = case.measured.mentions.iter().filter(|mention| mention.act == Act::Started);
    let mut names = started
        .filter(|mention| !case.measured.is_own(&mention.service) && says_it(&mention.quote.text))
        .map(|mention| &mention.service);
    names.next().filter(|first| names.all(|other| other == *first)).cloned()
}

/// The last, since a message names its own end of a connection first.
fn address_in(message: &str) -> Option<String> {
    let pieces = message
        .split(|c: char| !c.is_ascii_digit() && !".:".contains(c))
        .map(|piece| piece.trim_matches([':', '.']));
    pieces.rev().find(|piece| piece.parse::<std::net::SocketAddr>().is_ok()).map(String::from)
}

/// The services behind the host names in a message.
fn hosts(text: &str) -> Vec<String> {
    const BEFORE_HOST: [&str; 9] = [
        "host", "hostname", "lookup", "enotfound", "eai_again", "unknownhostexception", "upstream",
        "dependency", "resolve",
    ];
    let tokens: Vec<&str> = text
        .split(|c: char| c.is_whitespace() || "\"'`=(),[]{}<>\\".contains(c))
        .map(|token| token.trim_end_matches([':', '.']))
        .filter(|token| !token.is_empty())
        .collect();
    let is_host = |(index, token): &(usize, &&str)| {
        let with_port = token.split_once(':').is_some_and(|(name, port)| {
            port.parse::<u16>().is_ok()
                && !name.contains('/')
                && (!name.contains('.')
                    || name.rsplit('.').next().is_some_and(|ending| {
                        !["go", "py", "js", "ts", "rb", "rs", "java", "php", "cs", "kt"].contains(&ending)
                    }))
        });
        let internal =
            [".internal", ".local", ".svc", ".example.com"].iter().any(|suffix| token.ends_with(suffix));
        let announced = index
            .checked_sub(1)
            .is_some_and(|before| BEFORE_HOST.iter().any(|word| tokens[before].ends_with(word)))
            && !words::mentions(token, &["timed", "request", "call", "error", "failed", "connect"])
            && !["and", "or", "is", "was", "in", "at", "for", "to", "not", "name"].contains(token);
        // A proxy's error also names who asked, and under which name.
        let is_caller = index
            .checked_sub(1)
            .is_some_and(|before| ["client", "server", "referrer", "from"].contains(&tokens[before]));
        !is_caller
            && (token.starts_with("http://")
                || token.starts_with("https://")
                || with_port
                || internal
                || announced)
    };
    tokens.iter().enumerate().filter(is_host).filter_map(|(_, token)| services::of_host(token)).collect()
}
