//! What to do now.

use coroner_tools::{code::FileKind, git::Deploy, measure::Act};

use super::{Analysis, theory::Theory, verdict};
use crate::{
    catalogue,
    evidence::{Fact, Ledger, Origin},
    facts,
    report::{Cause, Claim},
    say::{self, quote},
    signals::Candidate,
};

/// Advice, and the facts that it names.
#[derive(Default)]
struct Advice {
    sentences: Vec<String>,
    facts: Vec<Fact>,
}

impl Advice {
    fn say(&mut self, sentence: impl Into<String>) {
        self.sentences.push(sentence.into());
    }
}

pub(super) fn do_now(analysis: &Analysis, ledger: &mut Ledger) -> Claim {
    let mut advice = Advice::default();
    let recovered = analysis.case.incident.recovered;
    if recovered {
        advice.say("Nothing is urgent: it has recovered.");
    }
    match (analysis.cause(), analysis.theories.trigger) {
        (Some(cause), _) => for_cause(analysis, cause, &mut advice),
        (None, Some(deploy)) if !recovered => roll_back(analysis, deploy, "Consider going", "", &mut advice),
        (None, _) => {}
    }
    if analysis.cause().is_none() {
        let fitting = || analysis.brief.research.named.as_deref().and_then(catalogue::get);
        let lead = verdict::lead(analysis);
        match (lead.and_then(|lead| lead.pattern), lead, fitting()) {
            (Some(pattern), ..) => advice.say(format!("To check the lead: {}", lowered(&pattern.check))),
            (None, Some(_), _) => advice.say("Check the lead against its evidence."),
            (None, None, _) if !analysis.brief.has_repo() => {
                advice.say("Run again with the repository, and the logs of the deploys and dependencies.")
            }
            (None, None, _) if analysis.theories.trigger.is_some() => {}
            (None, None, Some(pattern)) => {
                advice.say(format!("Look at the dependencies and the host. {}", pattern.check))
            }
            (None, None, None) => {
                advice.say("Look at the dependencies and the host, and run again with their logs.")
            }
        }
    }
    ledger.claim(advice.sentences.join(" "), &advice.facts)
}

fn lowered(sentence: &str) -> String {
    let mut letters = sentence.chars();
    letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect()
}

fn for_cause(analysis: &Analysis, cause: &Theory, advice: &mut Advice) {
    let recovered = analysis.case.incident.recovered;
    advice.facts.extend(cause.support.first().cloned());
    if let Some(deploy) = cause.candidate.deploy() {
        let migration = cause.support.iter().find_map(|fact| match &fact.origin {
            Origin::Commit { path, .. } => Some((FileKind::of(path) == FileKind::Migration).then_some(path)),
            _ => None,
        });
        let commit = cause.commit.as_deref().map(say::short);
        match (migration.flatten(), commit) {
            (Some(path), _) => advice.say(format!(
                "Undo the migration {} in the database: rolling the code back will not.",
                quote(path)
            )),
            (None, Some(commit)) if recovered => {
                advice.say(format!("Keep {commit} from running again until it is fixed."))
            }
            (None, None) if recovered => advice.say("Find the faulty commit before that release runs again."),
            (None, _) => roll_back(
                analysis,
                deploy,
                "Roll",
                &commit.map_or(String::new(), |commit| format!(", or revert {commit}")),
                advice,
            ),
        }
        return;
    }
    if recovered {
        return advice
            .say(cause.pattern.map_or("Follow up with the action items.", |pattern| &pattern.action));
    }
    match (&cause.candidate, cause.pattern, cause.cause) {
        (Candidate::Flag(index), ..) if analysis.brief.measured.mentions[*index].act == Act::Upgrade => {
            return advice.say(format!("Undo {}.", cause.name));
        }
        (Candidate::Flag(_), ..) => return advice.say(format!("Set {} back.", cause.name)),
        (_, Some(pattern), _) => advice.say(&pattern.mitigation),
        (_, None, Cause::Traffic) => advice.say("Limit the rate of those requests, or add capacity."),
        (_, None, Cause::Resource) => {
            advice.say(format!("Give {} more of it, or move what competes for it.", cause.name))
        }
        (Candidate::Own(_), ..) => advice.say("Set the failing input aside, and restart the service."),
        _ => advice.say(format!("Bring in whoever runs {}.", cause.name)),
    }
    if analysis.brief.history.deploys.iter().any(|(_, shipment)| shipment.is_some()) {
        advice.say("No evidence says that a rollback would help.");
    }
}

fn roll_back(analysis: &Analysis, index: usize, verb: &str, alternative: &str, advice: &mut Advice) {
    let deploys = &analysis.brief.history.deploys;
    let deploy = &deploys[index].0;
    let target = deploy
        .previous_name
        .clone()
        .filter(|_| !deploy.widened)
        .unwrap_or_else(|| format!("the release before {}", facts::release(deploy)));
    advice.say(format!("{verb} back to {target}{alternative}."));
    advice.facts.push(facts::deploy(deploy, &facts::relation(deploy.started, analysis.case.incident.onset)));
    let undone: Vec<_> =
        deploys[index..].iter().filter(|(later, _)| later.service == deploy.service).collect();
    if undone.len() > 1 {
        advice.say("That takes back the later releases too.");
    }
    let crossed: Vec<Fact> = undone
        .iter()
        .filter_map(|(deploy, shipment)| migrations(deploy, &shipment.as_ref()?.migrations))
        .collect();
    for fact in crossed.into_iter().take(2) {
        advice.say(format!("First check that the old code runs on the new schema: {}.", fact.brief));
        advice.facts.push(fact);
    }
}

fn migrations(deploy: &Deploy, paths: &[String]) -> Option<Fact> {
    let range = Origin::Range { from: deploy.previous.clone()?, to: deploy.revision.clone()? };
    let noun = if paths.len() == 1 { "the migration" } else { "the migrations" };
    let brief = format!(
        "{} added {noun} {}",
        facts::release(deploy),
        say::list(paths.iter().map(|path| quote(path)))
    );
    (!paths.is_empty()).then(|| Fact { excerpt: paths.join("\n"), ..Fact::new(brief, range) })
}
