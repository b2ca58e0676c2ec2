//! Measures the logs, then reads the commits that were shipped.

use coroner_tools::{
    code::{self, ErrorLead, Leads, Shipment, Survey},
    git::{self, Basis, Deploy, Repo},
    input::Unusable,
    measure::{Act, Incident, Measurements, Question, Symptom, What},
    parse::{Kind, Level},
    scan::{Cancel, Scan},
    time::{self, DAY, HOUR, MINUTE, Micros, SECOND, Window},
};
use serde::{Deserialize, Serialize};

use super::{Fault, planner::Scope};
use crate::{catalogue, request::Request, say, signals, workspace::Workspace};

/// What is read around the alert unless the request says otherwise.
pub const BEFORE_ALERT: Micros = 6 * HOUR;
pub const AFTER_ALERT: Micros = HOUR;
/// How late a line may reach the logs.
const SHIPPING: Micros = 10 * MINUTE;
/// How many deploys of a service a round examines, newest first.
const RECENT_DEPLOYS: usize = 3;
const EARLIER_DEPLOYS: usize = 10;
const MOST_FLAGS: usize = 10;
/// A deploy whose start was not logged may have been live this long before its end was.
pub const ROLLOUT: Micros = 3 * MINUTE;

pub fn measure(
    workspace: &Workspace,
    request: &Request,
    scope: &Scope,
    cancel: &Cancel,
) -> Result<Measurements, Fault> {
    let dated_claim = request.claims.time.filter(|_| !request.claims.time_is_dateless);
    let (logs, before) = (
        workspace.logs(request, scope.window, cancel),
        if request.deep { 8 * BEFORE_ALERT } else { BEFORE_ALERT },
    );
    if logs.files.is_empty() {
        return Err(logs.explain_emptiness().into());
    }
    let scan =
        |window: Window| logs.scan(&Scan { cancel: cancel.clone(), ..Scan::of(window.within(logs.whole)) });
    // A time of day alone is the last one before the logs end.
    let claimed = |end: Option<Micros>| {
        dated_claim.or_else(|| Some(end? - (end? - request.claims.time?).rem_euclid(DAY)))
    };
    let around = |at: Option<Micros>, end: Option<Micros>| {
        let anchor = at.filter(|at| request.until.is_none_or(|until| *at < until)).or(request.until).or(end);
        let since = request.since.or(anchor.map(|anchor| anchor - before)).unwrap_or(Window::ALL.since);
        // A time in prose is a lead, so what follows it is read to the end.
        let until = request.until.or(request.at.filter(|at| *at >= since).map(|at| at + AFTER_ALERT));
        Window::new(since, until.unwrap_or(Window::ALL.until))
    };
    let peeked = if request.at.is_none() && request.until.is_none() { logs.end() } else { None };
    let mut summary = scan(scope.window.unwrap_or_else(|| around(request.at.or(claimed(peeked)), peeked)));
    let extent = summary.extent();
    let end = extent.map(|extent| extent.until.min(request.until.unwrap_or(Micros::MAX)));
    let at = request.at.or(claimed(end)
        .filter(|at| extent.is_some_and(|extent| (extent.since..extent.until + HOUR).contains(at))));
    // The end of a compressed log shows only once it has been read.
    let better = around(at, end).within(logs.whole);
    let differs = |extent: Window| {
        (better.since.max(extent.since) - summary.window.since.max(extent.since)).abs() > HOUR
    };
    if scope.window.is_none()
        && (extent.is_some_and(differs) || summary.covered().is_none())
        && better != summary.window
    {
        summary = scan(better);
    }
    if summary.covered().is_none() {
        let held = extent.map_or("no record".into(), |extent| {
            format!("{} to {}", say::instant(extent.since), say::instant(extent.until))
        });
        let bound = |time: Micros, open: &str| {
            if time.abs() < Window::ALL.until { say::instant(time) } else { open.into() }
        };
        let (since, until) =
            (bound(summary.window.since, "their start"), bound(summary.window.until, "their end"));
        let problem = format!(
            "the logs hold {held}, and nothing from {since} to {until}; check the time that was asked for, and its zone"
        );
        // Lines may still be on their way to the logs, and a source that is down may come back.
        let (now, asked) = (time::now(), summary.window);
        let may_change = (asked.since < now && asked.until > now - SHIPPING)
            || logs.unusable.iter().any(Unusable::may_pass);
        let message = format!("{problem}\n{}", logs.explain_emptiness()).trim().into();
        return Err(Fault { message, is_lasting: !may_change });
    }
    let (claims, words) = (&request.claims, code::words::split(&request.description));
    let question = Question {
        service: request.service.clone(),
        at,
        at_is_firm: request.at.is_some(),
        latency: claims.about_latency,
        errors: claims.about_errors,
        words,
        anywhere: scope.other_services,
    };
    // A source that was cut short, or is down, would only be so again.
    let has_older = workspace.has_remote_logs() && logs.unusable.is_empty();
    Ok(Measurements { has_older, ..Measurements::of(&logs, &summary, &question) })
}

pub fn note(measured: &Measurements) -> String {
    let events = say::several(measured.sources.iter().map(|source| source.events).sum(), "event");
    let found = measured
        .incident
        .map_or("no change".into(), |incident| format!("onset at {} UTC", say::clock(incident.onset)));
    format!("{events} in {}; {found}", say::several(measured.sources.len() as u64, "source"))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// In order of time, each with what it shipped if that was examined.
    pub deploys: Vec<(Deploy, Option<Shipment>)>,
    /// What the running release calls, and where it reads the flags that were changed before the onset.
    pub survey: Survey,
    /// Deploys before the onset that this round left out.
    pub unexamined: usize,
    /// What is wrong with the repository, in sentences that name the fix.
    pub problems: Vec<String>,
    /// Each repository's page, where it has one.
    #[serde(default)]
    pub pages: Vec<Option<String>>,
    #[serde(default)]
    pub taken_back: Option<TakenBack>,
}

/// Commits that a deploy reverted, with the incident's end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TakenBack {
    /// Its place among the deploys.
    pub deploy: usize,
    pub commits: Vec<String>,
}

impl History {
    pub fn note(&self) -> String {
        let commits = self
            .deploys
            .iter()
            .filter_map(|(_, shipment)| shipment.as_ref())
            .map(|shipment| shipment.suspects.len() as u64)
            .sum();
        format!(
            "{}; {} examined",
            say::several(self.deploys.len() as u64, "release"),
            say::several(commits, "commit")
        )
    }
}

/// Whether something done at `time` could have been in effect when the trouble began.
pub fn is_in_time(time: Micros, incident: Incident, resolution: Micros) -> bool {
    time <= (incident.onset + resolution + 2 * SECOND).max(incident.begun_by)
}

pub fn precedes(deploy: &Deploy, incident: Incident, resolution: Micros) -> bool {
    is_in_time(deploy.started - if deploy.start_unknown { ROLLOUT } else { 0 }, incident, resolution)
}

/// Whether the incident ended with this deploy.
pub fn ends(deploy: &Deploy, incident: Incident) -> bool {
    incident.recovered
        && deploy.started > incident.onset
        && (deploy.started - MINUTE..deploy.finished + 5 * MINUTE).contains(&incident.until)
}

/// The suspects that the deploy which ended the incident took back, unless it took back them all.
fn taken_back(history: &History, repos: &[Repo], incident: Incident) -> Option<TakenBack> {
    let place = history.deploys.iter().rposition(|(deploy, _)| ends(deploy, incident))?;
    let ending = &history.deploys[place].0;
    let mut own = history
        .deploys
        .iter()
        .filter(|(deploy, _)| (&deploy.service, deploy.repo) == (&ending.service, ending.repo));
    let (shipping, shipment) =
        own.rfind(|(deploy, shipment)| shipment.is_some() && deploy.revision == ending.previous)?;
    let suspects =
        shipment.iter().flat_map(|shipment| &shipment.suspects).filter(|suspect| suspect.alibi.is_none());
    let live: Vec<&str> = suspects.map(|suspect| &*suspect.commit).collect();
    let revision = ending.revision.as_ref().filter(|_| ending.revision != shipping.previous)?;
    let commits = repos[ending.repo].taken_back(ending.previous.as_ref()?, revision, &live)?;
    Some(TakenBack { deploy: place, commits })
}

pub fn history(
    workspace: &Workspace,
    request: &Request,
    scope: &Scope,
    measured: &Measurements,
    cancel: &Cancel,
) -> History {
    let (checkouts, problems) = workspace.checkouts(request, cancel);
    let (checkouts, repos): (Vec<_>, Vec<Repo>) =
        checkouts.iter().filter_map(|checkout| Some((checkout, checkout.open().ok()?))).unzip();
    let mut history = History {
        deploys: git::deploys(measured, &repos).into_iter().map(|deploy| (deploy, None)).collect(),
        problems: problems.clone(),
        pages: checkouts.iter().map(|checkout| checkout.page.clone()).collect(),
        ..History::default()
    };
    let Some(incident) = measured.incident.filter(|_| !repos.is_empty()) else { return history };
    let leads = |service: &str, repo: usize| {
        let folders = if service == measured.service { checkouts[repo].folders.clone() } else { Vec::new() };
        Leads { folders, ..leads(measured, service) }
    };
    // An effect that would explain nothing seen is worth nothing, and finding effects is most of the work.
    let signs = signals::Signs::of(measured);
    let recognisers = catalogue::recognisers(|sign| signs.get(sign, |_| true).is_some());
    let mut examined = Vec::<(String, usize)>::new();
    for (deploy, shipment) in
        history.deploys.iter_mut().rev().filter(|(deploy, _)| {
            deploy.previous.is_some() && precedes(deploy, incident, measured.resolution)
        })
    {
        let newer = examined
            .iter()
            .filter(|(service, repo)| (service, *repo) == (&deploy.service, deploy.repo))
            .count();
        let is_recent = newer < RECENT_DEPLOYS
            && deploy.basis != Basis::AlreadyRunning
            && deploy.finished > incident.onset - DAY;
        if !(is_recent || (scope.earlier_deploys && newer < EARLIER_DEPLOYS)) {
            history.unexamined += 1;
            continue;
        }
        examined.push((deploy.service.clone(), deploy.repo));
        let repo = &repos[deploy.repo];
        *shipment = code::examine(repo, deploy, &leads(&deploy.service, deploy.repo), &recognisers, cancel)
            .map_err(|error| history.problems.push(repo.broken(&error).to_string()))
            .ok();
    }
    let flipped = measured.mentions.iter().rev().filter(|mention| {
        mention.act == Act::Flag && is_in_time(mention.time, incident, measured.resolution)
    });
    let flags: Vec<String> = flipped.take(MOST_FLAGS).map(|mention| mention.text.clone()).collect();
    let running = history.deploys.iter().rfind(|(deploy, _)| {
        deploy.service == measured.service && deploy.started <= incident.onset && deploy.repo == 0
    });
    let own = leads(&measured.service, 0);
    let is_needed = !flags.is_empty() || !own.broken_routes.is_empty();
    if let Some(revision) = running.and_then(|(deploy, _)| deploy.revision.as_ref()).filter(|_| is_needed) {
        history.survey = code::survey(&repos[0], revision, &flags, &own).unwrap_or_default();
    }
    history.taken_back = taken_back(&history, &repos, incident);
    history.problems.dedup();
    history
}

/// What one service's symptoms say to look for in its code.
fn leads(measured: &Measurements, service: &str) -> Leads {
    let is_its = |name: &str| {
        name == service
            || (service == measured.service
                && (measured.is_own(name) || coroner_tools::services::is_datastore(name)))
    };
    let symptoms = || measured.symptoms.iter().filter(|symptom| is_its(&symptom.service));
    let of = |wanted: fn(&Symptom) -> bool, most: usize| {
        symptoms().filter(move |symptom| wanted(symptom)).take(most)
    };
    let routes: Vec<&Symptom> = symptoms()
        .filter(|symptom| {
            symptom.kind == Kind::Request && !symptom.subject.is_empty() && symptom.what != What::Busier
        })
        .collect();
    let strongest = routes.first().map_or(0.0, |symptom| symptom.strength);
    let strong = routes
        .iter()
        .filter(|symptom| symptom.strength >= strongest / 6.0)
        .map(|symptom| symptom.subject.clone());
    let mut broken_routes: Vec<String> = strong.collect();
    if broken_routes.is_empty() {
        broken_routes.extend(
            of(|symptom| symptom.what == What::Complaint, 1).flat_map(|symptom| symptom.routes.clone()),
        );
    }
    broken_routes.sort();
    broken_routes.dedup();
    let healthy = measured.overview.routes.iter().filter(|route| {
        service == measured.service
            && route.during.count >= 5
            && routes.iter().all(|symptom| symptom.subject != route.subject)
    });
    let is_error = |symptom: &Symptom| {
        matches!(symptom.what, What::Complaint | What::Novelty)
            && (symptom.level >= Level::Error || !symptom.trace.frames.is_empty())
            && !coroner_tools::services::is_proxy(&symptom.service)
    };
    let is_remark = |symptom: &Symptom| {
        symptom.what == What::Chatter || (symptom.what == What::Complaint && symptom.level < Level::Error)
    };
    // A service that logs no error of its own may still have broken those that call it.
    let is_silent = service != measured.service && of(is_error, 1).next().is_none();
    let of_callers = measured.symptoms.iter().filter(|symptom| {
        is_silent && is_error(symptom) && measured.below(&symptom.service).contains(service)
    });
    Leads {
        errors: of(is_error, 6)
            .chain(of_callers.take(3))
            .map(|symptom| ErrorLead {
                template: symptom.subject.clone(),
                text: signals::message_of(symptom),
                trace: symptom.trace.clone(),
            })
            .collect(),
        // A flood of logging does its harm long after it begins.
        messages: of(is_remark, 6)
            .chain(measured.background.iter().filter(|old| is_remark(old) && is_its(&old.service)))
            .map(|symptom| symptom.subject.clone())
            .collect(),
        statements: of(|symptom| symptom.what == What::SlowStatement, 3)
            .map(|symptom| symptom.subject.clone())
            .collect(),
        healthy_routes: healthy.map(|route| route.subject.clone()).collect(),
        broken_routes,
        service: service.into(),
        other_services: measured.services.iter().filter(|other| *other != service).cloned().collect(),
        folders: Vec::new(),
    }
}
