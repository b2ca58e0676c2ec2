//! Names the signs that the symptoms show. Patterns say which of them each kind of change would explain.

use std::collections::BTreeMap;

use coroner_tools::{
    code::words,
    frames::is_trace_line,
    measure::{CLEAR, Measurements, Resource, Symptom, What},
    parse::{Kind, Level},
    services,
};

use crate::catalogue::{self, Pattern};

/// A symptom that shows a sign, and how much of the incident it accounts for, from 0 to 1.
#[derive(Clone, Copy)]
pub struct Shown<'a> {
    pub symptom: &'a Symptom,
    pub degree: f64,
}

pub struct Signs<'a> {
    by_name: BTreeMap<&'static str, Vec<Shown<'a>>>,
    /// Each new or surging error, and the pattern that it shows.
    pub errors: Vec<(Shown<'a>, Option<&'static Pattern>)>,
    /// A new message that is logged for most requests, since the onset or long before it.
    pub flood: Option<&'a Symptom>,
}

/// The text of an error without its frames, whose names would match anything.
pub fn message_of(symptom: &Symptom) -> String {
    let opening = symptom
        .detail
        .lines()
        .take(4)
        .take_while(|line| symptom.trace.frames.is_empty() || !is_trace_line(line.as_bytes()));
    opening.chain(symptom.trace.errors.iter().map(String::as_str)).collect::<Vec<_>>().join("\n")
}

pub fn classify(symptom: &Symptom) -> Option<&'static Pattern> {
    // A mistake in the code may well name a time-out or a certificate, and is still a mistake in the code.
    const MISTAKES: [&str; 10] = [
        "AttributeError", "NameError", "KeyError", "NoMethodError", "ReferenceError", "NullPointerException",
        "NullReferenceException", "ArgumentError", "TypeError", "NoSuchMethodError",
    ];
    let message = message_of(symptom);
    let root = symptom.trace.errors.last().unwrap_or(&message);
    let is_mistake = words::mentions(root.split([' ', '(']).next().unwrap_or_default(), &MISTAKES)
        && !root.contains("fetch failed");
    catalogue::shown_by(&message, |pattern| !is_mistake || pattern.cause.is_none())
}

impl<'a> Signs<'a> {
    pub fn of(measured: &'a Measurements) -> Self {
        let traffic = measured.overview.whole.as_ref().map_or(10.0, |whole| whole.during.per_minute());
        let floods = |symptom: &&Symptom| {
            symptom.what == What::Chatter && symptom.during.per_minute() >= 0.5 * traffic
        };
        let flood = measured
            .symptoms
            .iter()
            .chain(&measured.background)
            .filter(floods)
            .max_by_key(|symptom| symptom.during.count);
        let mut signs = Self { by_name: BTreeMap::new(), errors: Vec::new(), flood };
        // A proxy only repeats that its application is in trouble.
        let is_message = |symptom: &&Symptom| {
            matches!(symptom.what, What::Complaint | What::Novelty | What::Chatter)
                && !services::is_proxy(&symptom.service)
        };
        let loudest = measured
            .symptoms
            .iter()
            .filter(is_message)
            .filter(|symptom| symptom.level >= Level::Error)
            .map(|symptom| symptom.strength)
            .fold(1e-9, f64::max);
        let felt = measured
            .symptoms
            .iter()
            .filter(|symptom| symptom.is_felt())
            .map(|symptom| symptom.strength)
            .fold(loudest, f64::max);
        for symptom in measured.symptoms.iter().filter(is_message) {
            let pattern = classify(symptom).filter(|pattern| {
                symptom.level >= Level::Warn
                    || (pattern.weight >= 5.5 && (services::is_datastore(&symptom.service) || pattern.slow))
            });
            // One line can be decisive: a shutdown, or a process killed for its memory.
            let decisive = pattern.is_some_and(|pattern| pattern.weight >= 7.0 || pattern.slow)
                && symptom.before.count == 0;
            let degree = if decisive {
                if symptom.level > Level::Debug { 1.0 } else { 0.9 }
            } else {
                (4.0 * symptom.strength / loudest).min(1.0)
                    * (symptom.strength / CLEAR.min(felt))
                        .powf(if symptom.during.count > 2 { 0.5 } else { 1.0 })
                        .min(1.0)
            };
            if pattern.is_some() || symptom.level >= Level::Error {
                signs.errors.push((Shown { symptom, degree }, pattern));
                signs.add(pattern.map_or("crash", |pattern| pattern.id), symptom, degree);
            }
        }
        let own = |symptom: &&Symptom| measured.is_own(&symptom.service);
        let slow_routes: Vec<&Symptom> = measured
            .symptoms
            .iter()
            .filter(own)
            .filter(|symptom| {
                symptom.what == What::Slower && symptom.kind == Kind::Request && !symptom.subject.is_empty()
            })
            .collect();
        for symptom in &measured.symptoms {
            let name = match symptom.what {
                What::Slower | What::OwnTime | What::Gauge(Resource::Latency) => "slower",
                What::MoreQueries | What::Gauge(Resource::Queries) => "more_queries",
                What::MoreCalls | What::Gauge(Resource::Calls) => "more_calls",
                What::Busier
                    if symptom.kind == Kind::Call
                        || (!own(&symptom) && !super::traffic::has_surge(measured)) =>
                {
                    "more_calls"
                }
                What::Rejected if own(&symptom) => match symptom.status {
                    401 | 403 => "unauthorised",
                    404 | 405 | 410 => "not_found",
                    429 => "throttled",
                    _ => "invalid",
                },
                What::Bigger => "bigger",
                What::SlowStatement => "slow_statement",
                What::Chatter if symptom.during.count >= 30 => "more_logs",
                What::Gauge(Resource::Cpu) => "cpu",
                What::Gauge(Resource::Backlog) => "backlog",
                What::Gauge(Resource::Memory) => "memory",
                What::Gauge(Resource::Disk) => "disk",
                What::Gauge(Resource::Descriptors) => "descriptors",
                What::Gauge(Resource::Connections) => "connections",
                What::Gauge(Resource::CacheMisses) => "cache_misses",
                _ => continue,
            };
            // Errors that swamp a slight slowdown are what needs explaining.
            let weight = if name == "slower" { (5.0 * symptom.strength / felt).min(1.0) } else { 1.0 };
            signs.add(name, symptom, weight * (symptom.strength / CLEAR).clamp(0.5, 1.0));
        }
        let distinct: std::collections::BTreeSet<&str> =
            slow_routes.iter().map(|symptom| &*symptom.subject).collect();
        if distinct.len() >= 3 {
            signs.add("queueing", slow_routes[0], 1.0);
        }
        signs
    }

    fn add(&mut self, name: &'static str, symptom: &'a Symptom, degree: f64) {
        self.by_name.entry(name).or_default().push(Shown { symptom, degree });
    }

    /// The symptom that shows a sign best, among those that `wanted` accepts.
    pub fn get(&self, name: &str, wanted: impl Fn(&Symptom) -> bool) -> Option<Shown<'a>> {
        let shown = self.by_name.get(name)?.iter().filter(|shown| wanted(shown.symptom)).rev();
        shown.max_by(|one, other| one.degree.total_cmp(&other.degree)).copied()
    }
}
