//! The sections of a blameless postmortem. It names commits, never people.

use coroner_tools::measure::What;

use super::{Analysis, Brief, blind_spots, remedy, ruled_out, timeline, verdict};
use crate::{
    catalogue,
    evidence::{Fact, Ledger, Origin},
    facts,
    report::{Block, Cause, Section},
    say::{self, quote},
};

pub(super) fn section(title: &str, blocks: Vec<Block>) -> Section {
    Section { title: title.into(), blocks }
}

/// The facts as a list or, if there are none, a sentence that says so.
pub(super) fn listed<'f>(
    facts: impl IntoIterator<Item = &'f Fact>,
    otherwise: &str,
    ledger: &mut Ledger,
) -> Block {
    let claims: Vec<_> = facts.into_iter().map(|fact| ledger.state(fact)).collect();
    if claims.is_empty() { Block::Paragraph(ledger.claim(otherwise, [])) } else { Block::List(claims) }
}

pub(super) fn write(analysis: &Analysis, ledger: &mut Ledger) -> Vec<Section> {
    let (harm, brief) = (&analysis.harm, analysis.brief);
    let impact = listed(
        harm.impact
            .iter()
            .chain(&harm.felt)
            .chain(harm.error.iter().filter(|error| !harm.felt.contains(error))),
        "The logs hold no requests, so it cannot be counted",
        ledger,
    );
    vec![
        section("Summary", vec![summary(analysis, ledger)]),
        section(
            "Impact",
            vec![impact, Block::Open("How many customers did it reach, and what did it cost?".into())],
        ),
        section("Timeline", vec![timeline::of_incident(analysis, ledger)]),
        section("Trigger", vec![trigger(analysis, ledger)]),
        section("Root cause", root_cause(analysis, ledger)),
        section("Contributing factors", contributing(analysis, ledger)),
        section("Ruled out", vec![ruled_out::write(analysis, ledger)]),
        section("Detection", detection(analysis, ledger)),
        section(
            "Mitigation",
            vec![
                Block::Paragraph(remedy::do_now(analysis, ledger)),
                Block::Open("What was done, and when did it take effect?".into()),
            ],
        ),
        section("Action items", actions(analysis, ledger)),
        blind_spots::section(brief, ledger),
    ]
}

fn summary(analysis: &Analysis, ledger: &mut Ledger) -> Block {
    let harm = &analysis.harm;
    let broke = harm.felt.first().map_or(String::new(), |fact| say::sentence(&fact.brief) + " ");
    let cause = analysis.cause().map_or("The cause is not established.", |cause| &cause.summary);
    let facts = harm
        .felt
        .first()
        .into_iter()
        .chain([&harm.span])
        .chain(analysis.cause().and_then(|cause| cause.support.first()));
    Block::Paragraph(ledger.claim(format!("{broke}The onset: {}. {cause}", harm.span.brief), facts))
}

fn trigger(analysis: &Analysis, ledger: &mut Ledger) -> Block {
    let onset = analysis.case.incident.onset;
    let deploy = analysis.cause().map_or(analysis.theories.trigger, |cause| cause.candidate.deploy());
    let deployed = deploy
        .map(|deploy| &analysis.brief.history.deploys[deploy].0)
        .map(|deploy| facts::deploy(deploy, &facts::relation(deploy.started, onset)));
    match deployed.as_ref().or(analysis.cause().and_then(|cause| cause.support.first())) {
        Some(fact) if analysis.cause().is_some() => Block::Paragraph(ledger.state(fact)),
        Some(fact) => Block::Paragraph(ledger.claim(format!("Probably the release: {}", fact.brief), [fact])),
        None => Block::Open("What set it off? The timeline has all that the inputs show.".into()),
    }
}

fn root_cause(analysis: &Analysis, ledger: &mut Ledger) -> Vec<Block> {
    let mut blocks = Vec::new();
    if analysis.cause().is_none() {
        blocks.push(Block::Paragraph(verdict::undecided(analysis, ledger)));
    }
    let Some(theory) = analysis.cause().or(verdict::lead(analysis)) else { return blocks };
    let hedge = if analysis.cause().is_some() { "" } else { "The best lead is unconfirmed. " };
    blocks.push(Block::Paragraph(ledger.claim(format!("{hedge}{}", theory.summary), theory.support.first())));
    blocks.extend(
        theory
            .support
            .first()
            .filter(|fact| !fact.excerpt.is_empty())
            .map(|fact| Block::Excerpt(ledger.cite(fact))),
    );
    let mut reasons: Vec<_> = theory
        .support
        .iter()
        .skip(usize::from(theory.commit.is_some()))
        .map(|fact| ledger.claim(format!("For: {}", fact.brief), [fact]))
        .collect();
    reasons
        .extend(theory.against.iter().map(|fact| ledger.claim(format!("Against: {}", fact.brief), [fact])));
    reasons
        .extend(theory.pattern.map(|pattern| ledger.claim(format!("To confirm it: {}", pattern.check), [])));
    blocks.extend((!reasons.is_empty()).then_some(Block::List(reasons)));
    if theory.cause == Cause::Dependency {
        blocks.push(Block::Open(format!("What happened inside {}?", theory.name)));
    }
    blocks
}

/// What else changed with the onset. Each may have deepened the incident, or only followed from it.
fn contributing(analysis: &Analysis, ledger: &mut Ledger) -> Vec<Block> {
    let told = |fact: &Fact| {
        analysis.cause().is_some_and(|cause| cause.support.contains(fact))
            || analysis.harm.felt.contains(fact)
            || analysis.harm.error.as_ref() == Some(fact)
    };
    let symptoms = analysis
        .brief
        .measured
        .symptoms
        .iter()
        .filter(|symptom| !symptom.is_felt() && !matches!(symptom.what, What::Novelty | What::Chatter));
    let mut kinds = std::collections::BTreeSet::new();
    let distinct = symptoms.filter(|symptom| kinds.insert((symptom.what, &symptom.service)));
    let others: Vec<Fact> =
        distinct.map(|symptom| analysis.case.fact(symptom)).filter(|fact| !told(fact)).take(4).collect();
    let mut blocks = Vec::new();
    if !others.is_empty() {
        blocks.push(Block::Paragraph(
            ledger.claim("These changed too. Each may have made it worse, or only followed from it", []),
        ));
        blocks.push(listed(&others, "", ledger));
    }
    let question =
        if analysis.cause().map_or(analysis.theories.trigger.is_some(), |cause| cause.cause == Cause::Change)
        {
            "What let this through review, tests and rollout?"
        } else {
            "What left the service exposed to this?"
        };
    blocks.push(Block::Open(question.into()));
    blocks
}

/// What the alert said, and when.
pub(super) fn alert(brief: Brief) -> Option<Fact> {
    let request = brief.request;
    let said = if request.description.is_empty() {
        String::new()
    } else {
        format!(" and said {}", quote(&request.description))
    };
    let lag = |at: i64| {
        brief.measured.incident.map_or(String::new(), |incident| {
            facts::relation(at, incident.onset) + if said.is_empty() { "" } else { "," }
        })
    };
    match request.at {
        Some(at) => Some(
            Fact::new(format!("the alert fired at {}{}{said}", say::clock(at), lag(at)), Origin::Alert)
                .with(say::instant(at)),
        ),
        None => (!said.is_empty())
            .then(|| Fact::new(format!("the request said {}", quote(&request.description)), Origin::Alert)),
    }
}

fn detection(analysis: &Analysis, ledger: &mut Ledger) -> Vec<Block> {
    let brief = analysis.brief;
    let mut blocks = Vec::from_iter(alert(brief).map(|alert| Block::Paragraph(ledger.state(&alert))));
    if brief.request.at.is_none() {
        blocks.push(Block::Open("How and when was it noticed?".into()));
    }
    blocks
}

fn actions(analysis: &Analysis, ledger: &mut Ledger) -> Vec<Block> {
    let mut items = Vec::new();
    match analysis.cause() {
        Some(cause) => {
            let fact = cause.support.first();
            if let Some(Origin::Commit { commit, path, .. }) = fact.map(|fact| &fact.origin) {
                let place = if path.is_empty() { String::new() } else { format!(" to {}", quote(path)) };
                let text = format!(
                    "Fix the change that {} made{place}, with a test that fails without the fix",
                    say::short(commit)
                );
                items.push(ledger.claim(text, fact));
            }
            let general = match cause.cause {
                Cause::Change => "Roll changes out to a few instances first, and compare their errors and latency with the rest".into(),
                Cause::Dependency => format!("Bound the wait for {}, and decide what to serve without it", cause.name),
                Cause::Resource => format!("Alert before {} runs short again", cause.name),
                Cause::Traffic => "Set a rate limit for each client, and test the load that the service can bear".into(),
                Cause::ServiceFault => format!("Find out why {} misbehaved with no change, and alert on that sign", cause.name),
            };
            items.push(ledger.claim(cause.pattern.map_or(&general, |pattern| &pattern.action), fact));
        }
        None => {
            items.push(ledger.claim("Confirm or rule out each hypothesis, starting with the first", []));
            let usual = analysis
                .brief
                .research
                .patterns
                .iter()
                .filter_map(|id| catalogue::get(id))
                .filter(|pattern| pattern.diff.is_none() && analysis.theories.trigger.is_none());
            items.extend(usual.take(2).map(|pattern| {
                ledger.claim(
                    format!("Rule out that the service or a dependency {}. {}", pattern.title, pattern.check),
                    [],
                )
            }));
        }
    }
    let late = analysis
        .brief
        .request
        .at
        .is_some_and(|at| at - analysis.case.incident.onset > 10 * coroner_tools::time::MINUTE);
    items.extend(
        alert(analysis.brief)
            .filter(|_| late)
            .map(|alert| ledger.claim("Make the alert fire sooner", [&alert])),
    );
    items.extend(blind_spots::actions(analysis.brief).into_iter().map(|action| ledger.claim(action, [])));
    vec![Block::List(items), Block::Open("Who owns each item, and by when?".into())]
}
