//! Which dependency an error is about.

use coroner_tools::{
    code::{peer_of, words},
    measure::{Act, Symptom},
    services,
};

use super::{Case, signs::message_of};
use crate::catalogue::Pattern;

/// Stands for a dependency that the logs do not name.
pub const UNNAMED: &str = "an unnamed dependency";

pub(super) fn peer(case: &Case, symptom: &Symptom, pattern: &Pattern) -> String {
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
        let is_said = |name: &str| {
            said.iter().any(|word| words::singular(word) == words::singular(&services::stem(name)))
        };
        known().filter(|name| *name != "cron").find(|name| text.contains(&***name) || is_said(name)).cloned()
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
            .or_else(|| in_field(&symptom.quote.text))
            .or_else(|| answerer(&message))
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

/// The value of a structured record's field for the service that was called.
fn in_field(record: &str) -> Option<String> {
    const KEYS: [&str; 6] = ["upstream", "dependency", "peer.service", "provider", "callee", "downstream"];
    KEYS.iter().find_map(|key| {
        let rest =
            record.split_once(&format!("\"{key}\":")).or_else(|| record.split_once(&format!(" {key}=")))?.1;
        services::of_host(rest.trim_start_matches([' ', '"']).split(['"', ' ', ',', '}']).next()?)
    })
}

/// The subject of a clause such as `billing answered 503`.
fn answerer(message: &str) -> Option<String> {
    const VERBS: [&str; 4] = [" answered ", " responded ", " replied ", " did not answer"];
    const ANYONE: &str = "server service upstream backend api request call it endpoint remote host peer client handler get post";
    let before = VERBS.iter().find_map(|verb| Some(message.split_once(verb)?.0))?;
    let clause = before.rsplit([':', '(', '"', '\n']).next()?.trim();
    let is_name = clause.chars().all(|c| c.is_ascii_alphabetic() || c == '-') && clause.len() > 2;
    (is_name && !ANYONE.split(' ').any(|word| word == clause)).then(|| clause.into())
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
pub(super) fn address_in(message: &str) -> Option<String> {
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
