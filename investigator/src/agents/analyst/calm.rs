//! The draft for logs in which nothing changed. That clears the service only if they could have shown a change.

use coroner_tools::{
    code::words,
    measure::{Comparison, Question},
    time::MINUTE,
};

use super::{
    Brief, blind_spots,
    postmortem::{self, section},
    timeline,
    verdict::line,
};
use crate::{
    evidence::{Fact, Ledger, Origin},
    facts,
    report::{Block, Draft, Outcome},
    say::{self, millis, number, quote, several},
};

/// Fewer records than this, on either side of the alert, contradict nothing.
const ENOUGH: u64 = 10;
const SURGE: f64 = 3.0;
const WRONG_RESULTS: [&str; 10] =
    ["incorrect", "missing", "stale", "duplicate", "twice", "empty", "dropped", "zero", "stuck", "corrupt"];

pub(super) fn write(brief: Brief, draft: &mut Draft, ledger: &mut Ledger) {
    let measured = brief.measured;
    let mut steady: Vec<Fact> = named_route(brief)
        .map(|route| facts::comparison(route, &quote(&route.subject)))
        .into_iter()
        .collect();
    steady.extend(measured.overview.whole.as_ref().map(|whole| facts::comparison(whole, "all requests")));
    steady.push(nothing_changed(brief));
    let doubt = doubt(brief);
    let (finding, advice) = match &doubt {
        Some((doubt, advice)) => (
            ledger.claim(format!("No change was found, but that clears nothing: {}", doubt.brief), [doubt]),
            *advice,
        ),
        None => (
            ledger.state(&steady[steady.len() - 1]),
            "Nothing, for the service. Check the alert's rule and its data",
        ),
    };
    draft.outcome = if doubt.is_some() { Outcome::Inconclusive } else { Outcome::NoIncident };
    draft.verdict.push(line("Found", finding.clone()));
    draft.verdict.extend(steady[..steady.len() - 1].first().map(|fact| {
        line("Measured", ledger.claim(format!("Before and around the alert, {}", fact.brief), [fact]))
    }));
    draft.verdict.push(line("Do now", ledger.claim(advice, [])));

    steady.extend(measured.background.iter().take(3).map(facts::unchanged));
    let mut entries = timeline::acts(brief);
    let read = nothing_changed(brief);
    entries.extend(measured.covered.iter().flat_map(|covered| {
        [
            (covered.since, "The logs begin".into(), read.clone()),
            (covered.until, "The logs end".into(), read.clone()),
        ]
    }));
    let actions = [advice]
        .into_iter()
        .chain(blind_spots::actions(brief))
        .map(|action| ledger.claim(action.trim_start_matches("Nothing, for the service. "), []));
    let actions = Block::List(actions.collect());
    draft.sections = vec![
        section("Summary", vec![Block::Paragraph(finding)]),
        section("Impact", vec![postmortem::listed(&steady, "", ledger)]),
        section("Timeline", vec![timeline::write(entries, ledger)]),
        section("Action items", vec![actions]),
        blind_spots::section(brief, ledger),
    ];
}

fn named_route<'a>(brief: Brief<'a>) -> Option<&'a Comparison> {
    let question = Question {
        service: Some(brief.measured.service.clone()),
        words: words::split(&brief.request.description),
        ..Question::default()
    };
    let routes = || brief.measured.overview.routes.iter();
    let spelled_out = routes().filter(|route| {
        route
            .subject
            .rsplit(' ')
            .next()
            .is_some_and(|path| path.len() > 1 && brief.request.description.contains(path))
    });
    spelled_out
        .max_by_key(|route| route.subject.len())
        .or_else(|| routes().find(|route| question.names(&route.subject)))
}

fn nothing_changed(brief: Brief) -> Fact {
    let measured = brief.measured;
    let events = several(measured.sources.iter().map(|source| source.events).sum(), "event");
    let span = measured.covered.map_or(String::new(), |covered| {
        format!(" from {} to {}", say::instant(covered.since), say::instant(covered.until))
    });
    let largest = measured.sources.iter().max_by_key(|source| source.events);
    let origin =
        largest.map_or(Origin::Inputs, |source| Origin::Log { file: source.name.clone(), line: None });
    Fact::new(format!("no lasting rise in latency, failures or errors in {events}{span}"), origin)
}

/// Why finding nothing does not show that nothing is wrong, and what to do about it.
fn doubt(brief: Brief) -> Option<(Fact, &'static str)> {
    let (measured, claims) = (brief.measured, &brief.request.claims);
    let about_inputs = |text: String, advice| Some((Fact::new(text, Origin::Inputs), advice));
    let covered = measured.covered?;
    let surged = |route: &&Comparison| {
        route.during.count >= 10 * ENOUGH && route.during.per_minute() >= SURGE * route.before.per_minute()
    };
    if let Some(route) = measured.overview.routes.iter().find(surged).filter(|_| claims.about_latency) {
        let [usual, now] = [&route.before, &route.during].map(|stats| number(stats.per_minute()));
        let text = format!("requests for {} rose from {usual} to {now} a minute", quote(&route.subject));
        return Some((
            Fact::logged(text, &route.source),
            "Check whether requests queue in front of the service, which its own log would not show",
        ));
    }
    if let Some(missing) = measured.sources.iter().find(|source| !source.is_complete()) {
        return about_inputs(
            format!(
                "{}: {}",
                say::path(&missing.name),
                missing.shortfalls.first().map_or("much of it was not understood", String::as_str)
            ),
            "Repair or leave out that source, and run again",
        );
    }
    if !measured.service_seen {
        return about_inputs(
            format!("no record is from {}", measured.service),
            "Run again with that service's logs",
        );
    }
    let asked = brief.request.at.or(claims.time.filter(|_| !claims.time_is_dateless)).unwrap_or(measured.at);
    if asked > covered.until + 2 * MINUTE || asked <= covered.since {
        let text = format!(
            "the logs cover {} to {}, and the alert is at {}",
            say::instant(covered.since),
            say::instant(covered.until),
            say::instant(asked)
        );
        return about_inputs(text, "Check that the service still logs, and the alert's time and zone");
    }
    if !measured.elsewhere.is_empty() {
        return about_inputs(
            format!("something changed in {}", say::list(measured.elsewhere.iter().cloned())),
            "Run again, naming that service",
        );
    }
    if let Some((message, end)) = measured.stopped.as_ref().and_then(|message| Some((message, message.end?)))
    {
        let text = format!(
            "{} logged {} {} times a minute until {}, and not since",
            say::service(&message.service),
            quote(&message.subject),
            number(message.during.per_minute()),
            say::clock(end)
        );
        return Some((
            Fact::logged(text, &message.quote),
            "Check that this work still runs, and what was released then",
        ));
    }
    let Some(compared) = named_route(brief).or(measured.overview.whole.as_ref()) else {
        let events: u64 = measured.sources.iter().map(|source| source.events).sum();
        let could_show = claims.about_errors && !claims.about_latency && events >= 20 * ENOUGH;
        return about_inputs("the logs hold no requests".into(), "Run again with the access logs")
            .filter(|_| !could_show);
    };
    let (before, during) = (&compared.before, &compared.during);
    let served_until = measured.active.map_or(covered.until, |active| active.until);
    let usual_gap = MINUTE as f64
        / measured.overview.whole.as_ref().map_or(1.0, |whole| whole.before.per_minute().max(1e-3));
    let seen = |text: String, advice| Some((Fact::logged(text, &compared.source), advice));
    match (during.latency_ms, claims.latency_ms) {
        _ if (asked - served_until) as f64 > (20.0 * usual_gap).max(1e7) => seen(
            format!("its requests stop at {}, before the alert", say::instant(served_until)),
            "Check that the service is up, and still logs",
        ),
        _ if before.count >= 5 * ENOUGH && during.per_minute() < 0.25 * before.per_minute() => seen(
            format!(
                "requests fell from {} to {} a minute",
                number(before.per_minute()),
                number(during.per_minute())
            ),
            "Check what stands between users and the service",
        ),
        _ if before.count.min(during.count) < ENOUGH => seen(
            format!("only {} could be compared", several(before.count + during.count, "request")),
            "Run again with more of the logs",
        ),
        (None, _) if claims.about_latency => {
            seen("the logs give no latencies".into(), "Run again with logs that time each request")
        }
        (Some(latency), Some(claimed)) if latency.p95 >= 0.8 * claimed => seen(
            format!(
                "it is as slow as the alert says (p95 {}), and was so when the logs begin",
                millis(latency.p95)
            ),
            "Run again with older logs",
        ),
        _ if claims.about_errors
            && during.failed >= 3
            && during.failure_share() > 3.0 * before.failure_share() + 0.01 =>
        {
            let [usual, now] = [before, during].map(|stats| say::percent(stats.failure_share()));
            seen(
                format!("failures went from {usual} to {now}, in too few requests to rule out chance"),
                "Run again in a few minutes",
            )
        }
        _ if !claims.about_errors && !claims.about_latency && words::split(&brief.request.description).iter().any(|word| WRONG_RESULTS.contains(&&**word)) => about_inputs(
            "the alert is about wrong or missing results, which can come with ordinary statuses and latencies".into(),
            "Compare some results from before and after the last release",
        ),
        _ if claims.about_errors && during.failure_share() >= 0.05 => seen(
            format!("{} of requests fail, and did when the logs begin", say::percent(during.failure_share())),
            "Run again with older logs",
        ),
        _ => None,
    }
}
