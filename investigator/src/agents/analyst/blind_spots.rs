//! What could not be seen, and what had to be assumed.

use coroner_tools::{git::Basis, measure::Source, time::HOUR};

use super::{Brief, postmortem};
use crate::{
    evidence::{Fact, Ledger, Origin},
    facts,
    report::Section,
    say::{self, count, several},
};

const MOST_SOURCES: usize = 8;

fn about_inputs(text: impl Into<String>) -> Fact {
    Fact::new(text, Origin::Inputs)
}

fn about(source: &Source, text: &str) -> Fact {
    Fact::new(
        format!("{}: {text}", say::path(&source.name)),
        Origin::Log { file: source.name.clone(), line: None },
    )
}

fn shortfalls(source: &Source) -> impl Iterator<Item = Fact> {
    let unparsed = (source.unparsed > 0).then(|| {
        let text = format!(
            "{} not understood, beside {}",
            several(source.unparsed, "line"),
            several(source.events, "event")
        );
        let samples: Vec<String> =
            source.unparsed_samples.iter().map(|(line, text)| format!("{line}: {text}")).collect();
        Fact { excerpt: samples.join("\n"), ..about(source, &text) }
    });
    source.shortfalls.iter().map(|text| about(source, text)).chain(unparsed)
}

/// What may have changed the answer, gravest first.
fn gaps(brief: Brief) -> Vec<Fact> {
    let measured = brief.measured;
    let claims = &brief.request.claims;
    let named = claims.time.filter(|_| !claims.time_is_dateless && brief.request.at.is_none());
    let outside = named
        .zip(measured.extent)
        .filter(|(time, held)| !(held.since - HOUR..held.until + HOUR).contains(time));
    let mut gaps = Vec::from_iter(outside.map(|(time, _)| {
        about_inputs(format!(
            "the logs hold nothing near {}, which was asked about, so this is about another time",
            say::instant(time)
        ))
    }));
    gaps.extend(brief.history.problems.iter().map(about_inputs));
    gaps.extend(
        measured
            .sources
            .iter()
            .filter(|source| !source.is_complete())
            .take(MOST_SOURCES)
            .flat_map(shortfalls),
    );
    if !measured.service_seen {
        gaps.push(about_inputs(format!(
            "no record is from {}; the logs are from {}",
            measured.service,
            say::list(measured.services.iter().map(|name| say::service(name).into()))
        )));
    }
    gaps
}

/// The one gap that the verdict must mention.
pub(super) fn worst(brief: Brief) -> Option<Fact> {
    gaps(brief).into_iter().next()
}

fn of_history(brief: Brief) -> Vec<Fact> {
    let (history, mut notes) = (brief.history, Vec::new());
    if !brief.has_repo() {
        notes.push(about_inputs("no repository was given, so no commit was examined"));
    }
    if history.deploys.iter().all(|(deploy, _)| deploy.quote.is_none()) {
        notes.push(about_inputs("no log tells of a deploy"));
    }
    for (deploy, shipment) in history.deploys.iter().rev().take(MOST_SOURCES) {
        let release = facts::release(deploy);
        let has_trace = || {
            brief
                .measured
                .symptoms
                .iter()
                .any(|symptom| symptom.service == deploy.service && !symptom.trace.frames.is_empty())
        };
        let note = match shipment {
            None if deploy.revision.is_none()
                && brief.has_repo()
                && history.problems.is_empty()
                && deploy.service == brief.measured.service =>
            {
                format!("the repository does not have {release}; run `git fetch --tags` there")
            }
            Some(_) if deploy.basis == Basis::CommitDates => {
                format!("what {release} shipped is judged by commit dates alone")
            }
            Some(shipment) if deploy.widened => format!(
                "nothing names the release before {release}, so its last {} were examined",
                several(shipment.suspects.len() as u64, "commit")
            ),
            Some(shipment) if !shipment.frames_found && has_trace() => {
                format!("no frame of the stack traces is in the repository at {release}")
            }
            _ => continue,
        };
        notes.push(about_inputs(note));
    }
    if history.unexamined > 0 {
        notes
            .push(about_inputs(format!("older releases not examined: {}", count(history.unexamined as u64))));
    }
    let is_known = |name: &str| {
        history
            .deploys
            .iter()
            .any(|(deploy, _)| deploy.name.trim_start_matches('v') == name.trim_start_matches('v'))
    };
    if let Some(claimed) = brief.request.claims.release.as_ref().filter(|name| !is_known(name)) {
        notes.push(Fact::new(
            format!(
                "the description names the release {claimed}, and neither the logs nor the tags confirm it"
            ),
            Origin::Alert,
        ));
    }
    notes
}

pub(super) fn section(brief: Brief, ledger: &mut Ledger) -> Section {
    let measured = brief.measured;
    let mut all = gaps(brief);
    all.extend(of_history(brief));
    if measured
        .overview
        .whole
        .as_ref()
        .is_none_or(|whole| whole.before.latency_ms.or(whole.during.latency_ms).is_none())
    {
        all.push(about_inputs("no log gives the latency of the service's requests"));
    }
    all.extend(
        measured.sources.iter().filter(|source| source.is_complete()).flat_map(shortfalls).take(MOST_SOURCES),
    );
    all.extend(
        measured
            .sources
            .iter()
            .flat_map(|source| source.notes.iter().map(|note| about(source, note)))
            .take(MOST_SOURCES),
    );
    all.extend(measured.economies.iter().map(about_inputs));
    all.extend(measured.covered.map(|covered| {
        about_inputs(format!(
            "nothing was read before {} or after {}",
            say::instant(covered.since),
            say::instant(covered.until)
        ))
    }));
    postmortem::section(
        "What could not be seen",
        vec![postmortem::listed(&all, "Nothing is known to be missing", ledger)],
    )
}

/// What would let the next investigation see more.
pub(super) fn actions(brief: Brief) -> Vec<&'static str> {
    let deploys_logged = brief.history.deploys.iter().any(|(deploy, _)| deploy.quote.is_some());
    let timed = brief.measured.overview.whole.as_ref().is_some_and(|whole| whole.during.latency_ms.is_some());
    let wanted = [
        (!deploys_logged, "Log each deploy with its commit hash"),
        (!timed, "Log each request with its route, status and duration"),
    ];
    wanted.into_iter().filter(|(lacking, _)| *lacking).map(|(_, action)| action).collect()
}
