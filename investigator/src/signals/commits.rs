//! Weighs each shipped commit by its ties to the errors, and by whether what it does would explain the signs.

use std::collections::{BTreeMap, BTreeSet};

use coroner_tools::{
    code::{Alibi, FileKind, Link, Suspect, Tie, words},
    git::{Basis, Deploy},
    measure::Symptom,
    services,
};

use super::{Candidate, Case, Scales, Weight, deploys, score, signs};
use crate::{
    catalogue,
    evidence::{Fact, Origin},
    facts,
    report::Cause,
    say::{self, quote},
};

/// In lines that matter.
const SMALL: usize = 15;

/// What a tie of full degree is worth, and how to say it.
fn tie(link: &Link) -> Option<(f64, String)> {
    let subject = quote(&link.subject);
    Some(match link.tie {
        Tie::FailingLine => (8.0, format!("wrote {subject}, a line in the stack trace")),
        Tie::BesideLine => (6.0, format!("changed code beside {subject}, a line in the stack trace")),
        Tie::Function => (5.2, format!("changed {subject}, a function in the stack trace")),
        Tie::Callee => (4.8, format!("changed {subject}, which the failing code had just called")),
        Tie::Caller => (6.0, format!("changed how {subject} is called, where the stack trace ends")),
        Tie::File => (3.0, format!("changed {subject}, a file in the stack trace")),
        Tie::Identifier => {
            (5.5, format!("changed code that has to do with {subject}, a name in the error or on its line"))
        }
        Tie::Message => {
            (if link.error.is_some() { 7.0 } else { 2.0 }, format!("added the message {subject}"))
        }
        Tie::Reporter => (3.6, format!("changed {subject}, the function that logs the new message")),
        Tie::Setting => {
            (6.0, format!("changed a setting that is read at {subject}, a line in the stack trace"))
        }
        Tie::Literal => (7.5, format!("brought in {subject}, which the error quotes")),
        Tie::Definition => {
            (8.0, format!("changed or took away the definition of {subject}, which the error is about"))
        }
        Tie::Emptied => (6.5, format!("empties {subject}, which the failing code takes to be there")),
        Tie::Removed => (8.5, format!("took out {subject}, which the error says is missing")),
        Tie::Library => {
            (8.0, format!("changed the version of {subject}, the library in which the error arises"))
        }
        Tie::Statement if FileKind::of(&link.excerpt.path) == FileKind::Migration => {
            (5.5, format!("changed the schema under {subject}"))
        }
        Tie::Statement => (5.5, format!("changed the statement {subject}")),
        Tie::Effect | Tie::Route => return None,
    })
}

fn is_circumstantial(tie: Tie) -> bool {
    matches!(
        tie,
        Tie::BesideLine
            | Tie::Function
            | Tie::Callee
            | Tie::Caller
            | Tie::File
            | Tie::Identifier
            | Tie::Setting
            | Tie::Reporter
    )
}

pub(super) fn weigh(case: &Case, scales: &mut Scales) {
    let mut seen = BTreeSet::new();
    // Services of one repository each ship the same commit, which counts where it fits best.
    let mut best = BTreeMap::<&str, (Candidate, Vec<Weight>)>::new();
    for (index, (deploy, shipment)) in case.history.deploys.iter().enumerate().rev() {
        let Some((shipment, timing)) = shipment.as_ref().zip(deploys::timing(case, deploy)) else { continue };
        let live = shipment.suspects.iter().filter(|suspect| suspect.alibi.is_none()).count().max(1);
        for (place, suspect) in shipment.suspects.iter().enumerate().filter(|(_, suspect)| {
            suspect.alibi != Some(Alibi::Undone) && seen.insert((&deploy.service, &suspect.commit))
        }) {
            let mut weights = evidence(case, deploy, suspect, shipment.code_files);
            if deploy.widened {
                // A large commit does a little of everything, but a small one's known effect is no chance.
                let is_chance = |weight: &&mut Weight| {
                    weight.value > 0.0 && (weight.pattern.is_none() || suspect.size > SMALL)
                };
                weights.iter_mut().filter(is_chance).for_each(|weight| weight.value *= freshness(place));
            }
            weights.extend(reverted(case, suspect));
            let slow = weights
                .iter()
                .any(|weight| weight.value > 3.0 && weight.pattern.is_some_and(|pattern| pattern.slow));
            if deploys::is_delayed(case, deploy) && (!slow || deploys::outlasted_its_successor(case, deploy))
            {
                let gap = say::duration(case.incident.normal_until - deploy.finished);
                let fact = facts::deploy(deploy, "");
                let against = match () {
                    // Older releases wrote most lines of any trace.
                    () if deploys::is_superseded(case, deploy) => -7.0,
                    () if deploys::is_cleared_by_time(case, deploy) => -1.2 - deploys::spared(case, deploy),
                    () => -0.5,
                };
                weights.push(Weight::of(
                    against,
                    Fact {
                        brief: format!("{} served normally for at least {gap} first", facts::release(deploy)),
                        ..fact
                    },
                ));
            }
            // Nothing says that these were shipped then, or at any time near.
            if deploy.widened && (deploy.basis == Basis::AlreadyRunning || deploys::is_delayed(case, deploy))
            {
                weights.push(Weight::prior(-2.0));
            }
            // One of the commits is the culprit if the release is, and a culprit seldom leaves no tie at all.
            let tied = weights.iter().any(|weight| weight.overlaps);
            let size = (0.25 * (suspect.size.max(1) as f64 / 10.0).ln()).clamp(-0.3, 0.7);
            weights.extend(suspect.affinity.map(|affinity| Weight::prior(2.0 * affinity - 2.1)));
            weights.push(Weight::prior(
                size - (live as f64).ln().min(4.0)
                    - if suspect.alibi.is_some() {
                        5.0
                    } else if tied {
                        0.0
                    } else {
                        0.7 + (live as f64 / 55.0).ln().max(0.0)
                    },
            ));
            weights.extend(timing.iter().cloned());
            if best.get(&*suspect.commit).is_none_or(|(_, rival)| score(rival).1 < score(&weights).1) {
                best.insert(&suspect.commit, (Candidate::Commit { deploy: index, suspect: place }, weights));
            }
        }
    }
    scales.0.extend(best.into_values());
}

/// How much a commit's ties count where nothing tells which commits are new. Some commit wrote each line of any trace,
/// and one that is further back than a usual release has probably been live for long.
fn freshness(place: usize) -> f64 {
    (1.0 - 0.06 * (place as f64 - 8.0)).clamp(0.35, 1.0)
}

/// Not enough by itself to accuse a commit, since the restart that came with the revert may have been the cure.
fn reverted(case: &Case, suspect: &Suspect) -> Option<Weight> {
    let taken = case.history.taken_back.as_ref().filter(|taken| taken.commits.contains(&suspect.commit))?;
    let deploy = facts::deploy(&case.history.deploys[taken.deploy].0, ", and the incident ended with it");
    let brief = format!("{} was taken back when {}", say::short(&suspect.commit), deploy.brief);
    let origin = Origin::Commit { commit: suspect.commit.clone(), path: String::new(), line: 0 };
    let fact = Fact::new(brief, origin).with(format!("its subject is {}", quote(&suspect.subject)));
    let value = (4.0 - (taken.commits.len() as f64).ln()).max(0.0);
    Some(Weight::showing(value, fact, Cause::Change, "was taken back, and the incident ended"))
}

fn evidence(case: &Case, deploy: &Deploy, suspect: &Suspect, code_files: usize) -> Vec<Weight> {
    let name = say::short(&suspect.commit);
    let fact = |link: &Link, does: &str| {
        Fact::in_commit(format!("{name} {does}"), &suspect.commit, &link.excerpt).with(format!(
            "in {}; its subject is {}",
            quote(&link.excerpt.path),
            quote(&suspect.subject)
        ))
    };
    let mut weights = Vec::new();
    // In a small program, most commits come near the stack trace by chance.
    let rarity = ((code_files.max(1) as f64).ln() / 6.0 + 0.3).min(1.0);
    let mut explained: Vec<&Symptom> = Vec::new();
    for link in &suspect.links {
        let Some((worth, does)) = tie(link) else { continue };
        let error = link.error.as_ref().and_then(|template| {
            case.signs.errors.iter().find(|(shown, _)| shown.symptom.subject == *template)
        });
        // When the disk is full or a peer is down, the frames are only where that was noticed.
        let mut relevance = error.map_or(1.0, |(shown, pattern)| {
            shown.degree
                * match pattern.filter(|pattern| link.tie != Tie::Literal && pattern.cause.is_some()) {
                    Some(pattern) if pattern.by_clients && !deploys::is_delayed(case, deploy) => 0.6,
                    Some(_) => 0.2,
                    None => 1.0,
                }
        });
        let flood = case
            .signs
            .flood
            .filter(|flood| link.tie == Tie::Message && flood.subject.contains(&link.subject));
        if let Some(flood) = flood
            .filter(|_| ["disk_full", "disk"].iter().any(|sign| case.signs.get(sign, |_| true).is_some()))
        {
            relevance = 5.5;
            explained.push(flood);
        }
        let value = worth * link.degree * relevance * if is_circumstantial(link.tie) { rarity } else { 1.0 };
        weights.push(Weight::showing(value, fact(link, &does), Cause::Change, does));
        explained.extend(error.map(|(shown, _)| shown.symptom).filter(|_| value > 2.0));
    }
    let is_tied = weights.iter().any(|weight| weight.value > 2.0 * rarity);
    let mut effects: Vec<(Weight, &Symptom)> =
        suspect.links.iter().filter_map(|link| effect(case, deploy, suspect, link, is_tied, &fact)).collect();
    effects.sort_by(|one, other| other.0.value.total_cmp(&one.0.value));
    let mut patterns = BTreeSet::new();
    effects.retain(|(weight, _)| patterns.insert(weight.pattern.map(|pattern| pattern.id)));
    let everywhere = effects.first().is_some_and(|(weight, _)| {
        weight.pattern.is_some_and(|pattern| pattern.everywhere) && weight.value > 3.0
    });
    explained.extend(effects.first().map(|(_, symptom)| *symptom));
    weights.extend(effects.into_iter().map(|(weight, _)| weight));
    weights.extend(explained.into_iter().take(2).map(|symptom| Weight::of(0.001, case.fact(symptom))));

    if let Some(link) =
        suspect.links.iter().find(|link| link.tie == Tie::Route && link.reach.known && !everywhere)
    {
        let reach = &link.reach;
        if reach.broken > 0.0 {
            let place = if link.function.is_empty() { &link.excerpt.path } else { &link.function };
            let routes = say::list(reach.routes.iter().map(|route| quote(route)));
            let does = if place.contains(" /") {
                format!("changed the handler of {routes}")
            } else {
                format!("changed {}, which serves {routes}", quote(place))
            };
            // Where a stack trace ties the commit already, its place on the route says little more.
            let value = if is_tied
                || case.signs.errors.iter().any(|(shown, _)| !shown.symptom.trace.frames.is_empty())
            {
                1.6
            } else {
                2.6
            } * link.degree
                * reach.broken
                * (1.0 - 0.7 * reach.healthy);
            weights.push(Weight {
                diagnosis: Some((Cause::Change, does.clone())),
                ..Weight::of(value, fact(link, &does))
            });
        } else if !is_tied {
            let origin = Origin::Commit {
                commit: suspect.commit.clone(),
                path: link.excerpt.path.clone(),
                line: link.excerpt.line,
            };
            weights.push(Weight::of(
                -1.2,
                Fact::new(format!("{name} changed no code that the broken routes were found to run"), origin)
                    .with(format!("its subject is {}", quote(&suspect.subject))),
            ));
        }
    }
    weights
}

/// What a recognised effect is worth, given the signs that it would explain.
fn effect<'a>(
    case: &Case<'a>,
    deploy: &Deploy,
    suspect: &Suspect,
    link: &Link,
    is_tied: bool,
    fact: &impl Fn(&Link, &str) -> Fact,
) -> Option<(Weight, &'a Symptom)> {
    let pattern = catalogue::get(&link.effect)?;
    let concerns = |sign: &str, symptom: &Symptom| {
        let own = symptom.service == deploy.service
            || (case.measured.is_own(&symptom.service) && deploy.service == case.measured.service);
        own || services::is_datastore(&symptom.service) || sign == "more_calls"
    };
    let mut explained: Vec<(f64, &Symptom)> = pattern
        .explains
        .iter()
        .filter_map(|(sign, worth)| {
            case.signs
                .get(sign, |symptom| concerns(sign, symptom))
                .map(|shown| (worth * shown.degree, shown.symptom))
        })
        .collect();
    explained.sort_by(|one, other| other.0.total_cmp(&one.0));
    let (worth, symptom) = *explained.first()?;
    let reach = &link.reach;
    let placed = match () {
        () if pattern.everywhere && link.values.is_none() => 1.0,
        () if reach.broken > 0.0 => 1.0 - 0.25 * reach.healthy * f64::from(!pattern.everywhere),
        () if is_tied || (pattern.everywhere && !reach.known) => 1.0,
        () if pattern.everywhere => 0.75,
        // What stalls every route may lie around them all, where no handler calls it.
        () if pattern.explains.contains_key("queueing") && case.signs.get("queueing", |_| true).is_some() => {
            0.85
        }
        () if reach.known => 0.3,
        () => {
            if worth < 4.0 {
                0.3
            } else {
                0.85
            }
        }
    };
    let mut value = (worth + 0.15 * explained.get(1).map_or(0.0, |next| next.0)) * link.degree * placed;
    // A guard that is gone from the very function that crashed says more than either fact alone.
    let crashed_here = |tie: &Link| {
        matches!(tie.tie, Tie::Function | Tie::BesideLine)
            && tie.degree > 0.9
            && tie.function == link.function
            && tie.error.as_ref() == Some(&symptom.subject)
    };
    value += 1.4 * f64::from(suspect.links.iter().any(crashed_here));
    // So does a change to the very call at which the trace is cut off.
    let cut_here = |tie: &Link| tie.tie == Tie::Caller && tie.excerpt == link.excerpt;
    value += 5.0 * f64::from(suspect.links.iter().any(cut_here));
    let mut does = pattern.title.clone();
    if let Some(values) = &link.values {
        does += &format!(": {} became {}", quote(&values.before_text), quote(&values.after_text));
        let message = signs::message_of(symptom).to_lowercase();
        let numbers: Vec<f64> = message
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .filter_map(|word| word.trim_end_matches('.').parse().ok())
            .collect();
        let quoted = |value: f64| {
            numbers
                .iter()
                .any(|number| [1.0, 1e3, 1e-3].iter().any(|unit| (number - value * unit).abs() < 1e-9))
        };
        let named = words::split(&message)
            .iter()
            .any(|word| word.len() > 4 && !pattern.alert.contains(word) && link.words.contains(word));
        value += link.degree * (1.5 * f64::from(quoted(values.after)) + 0.7 * f64::from(named));
        // A time-out that the callee's own slowness would have hit anyway explains nothing.
        let callee_slowed =
            case.signs.get("slower", |slow| !case.measured.is_own(&slow.service) && slow.is_felt()).is_some();
        if callee_slowed && pattern.explains.contains_key("upstream_timeout") {
            value *= 0.5;
        }
    } else if !link.function.is_empty() {
        does += &format!(", in {}", quote(&link.function));
    }
    Some((
        Weight { pattern: Some(pattern), ..Weight::showing(value, fact(link, &does), Cause::Change, does) },
        symptom,
    ))
}
