//! From a summary to what changed, when, and where.

mod calls;
mod describe;
mod fronts;
mod gauges;
mod mentions;
mod onset;
mod overview;
mod profile;
mod select;
mod series;
mod shift;
mod silence;
mod sources;
mod symptom;
mod watch;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use calls::Calls;
use describe::Describer;
pub use gauges::Resource;
pub(crate) use mentions::is_hash;
pub use mentions::{Act, Mention};
pub use onset::{CLEAR, Clarity, FAINT, Incident};
pub use overview::{Chart, Comparison, Overview};
pub use profile::Profile;
use select::Selector;
pub use series::Stats;
use series::{Activity, Series};
pub use sources::Source;
pub use symptom::{Quote, Symptom, What};

use crate::{
    code::words,
    input::Logs,
    parse::Kind,
    services,
    summary::Summary,
    time::{Micros, Window},
};

/// What the alert asks about. All of it steers the search; none of it is evidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub service: Option<String>,
    /// When the alert fired. Without it, the end of the logs.
    pub at: Option<Micros>,
    /// The time is the alert's own, so a change long before or after it is another incident.
    pub at_is_firm: bool,
    pub latency: bool,
    pub errors: bool,
    pub words: Vec<String>,
    /// Look at services that nothing ties to the one asked about, too.
    pub anywhere: bool,
}

impl Question {
    /// Whether the alert uses a word of the route.
    pub fn names(&self, route: &str) -> bool {
        let own = self.service.as_deref().map(words::split).unwrap_or_default();
        let telling = |word: &String| {
            word.len() > 3 && !["post", "patch", "delete"].contains(&&**word) && !own.contains(word)
        };
        words::split(route)
            .into_iter()
            .filter(telling)
            .any(|word| self.words.iter().any(|said| words::singular(said) == words::singular(&word)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurements {
    /// The service asked about or, failing that, the busiest.
    pub service: String,
    /// Whether any record is that service's or its proxy's.
    pub service_seen: bool,
    /// The alert's time, or the end of the logs.
    pub at: Micros,
    /// The stretch that the counted records cover, and that the logs cover in all.
    pub covered: Option<Window>,
    pub extent: Option<Window>,
    /// The stretch in which requests were logged, where many were.
    pub active: Option<Window>,
    /// The length of a bucket: times are no more exact than this.
    pub resolution: Micros,
    pub sources: Vec<Source>,
    pub economies: Vec<String>,
    pub incident: Option<Incident>,
    /// Strongest first.
    pub symptoms: Vec<Symptom>,
    /// Errors that are as common before the onset as after it, and changes that came long before it.
    pub background: Vec<Symptom>,
    /// Brief trouble around a restart.
    pub blips: Vec<Symptom>,
    /// Where nothing else changed, a steady message that ended.
    #[serde(default)]
    pub stopped: Option<Symptom>,
    /// Services that changed and that nothing ties to the one asked about.
    pub elsewhere: Vec<String>,
    /// Caller and callee.
    pub edges: Vec<(String, String)>,
    pub services: Vec<String>,
    /// Those of them that stand in front of the one asked about or, where none has its name, make it up.
    #[serde(default)]
    pub fronts: Vec<String>,
    /// The time that all traced requests took during the incident.
    pub traced_ms: f64,
    pub overview: Overview,
    pub mentions: Vec<Mention>,
    /// A remote source could be asked for older logs.
    #[serde(default)]
    pub has_older: bool,
}

impl Measurements {
    pub fn of(logs: &Logs, summary: &Summary, question: &Question) -> Self {
        let (sources, economies, extent) =
            (Source::all(logs, summary), sources::economies(summary), summary.extent());
        let Some(covered) = summary.covered() else { return Self { sources, extent, ..Self::default() } };
        let [requests, messages, metrics] =
            [&summary.requests, &summary.messages, &summary.metrics].map(Series::all);
        let mut weights = BTreeMap::<&str, u64>::new();
        for series in requests.iter().chain(&messages).chain(&metrics) {
            *weights.entry(&series.key.service).or_default() +=
                series.count() * if series.key.kind == Kind::Request { 10 } else { 1 };
        }
        let ordinary = |service: &str| {
            !services::is_proxy(service) && !services::is_datastore(service) && !services::is_host(service)
        };
        let busiest = weights
            .iter()
            .max_by_key(|(service, weight)| (ordinary(service), **weight))
            .map(|(service, _)| (*service).to_owned());
        let asked = question.service.as_deref().map(services::tidy);
        let named = || {
            weights
                .keys()
                .find(|service| ordinary(service) && question.words.contains(&services::stem(service)))
                .map(|name| (*name).to_owned())
        };
        // Logs of one application under another name are still the logs that were asked about.
        let sole = weights.keys().filter(|service| ordinary(service) && **service != "cron").count() == 1;
        let service = asked
            .filter(|asked| weights.contains_key(&**asked) || !sole)
            .or_else(named)
            .or(busiest)
            .unwrap_or_default();

        // A deploy log may go by the service's name where nothing else does.
        let mut parts = weights.clone();
        parts.retain(|name, _| services::is_part_of(name, &service));
        let is_made_up = 100 * weights.get(&*service).unwrap_or(&0) < parts.values().sum();
        let mut parts: Vec<String> = parts.into_keys().filter(|_| is_made_up).map(String::from).collect();
        if parts.is_empty() && ordinary(&service) {
            parts.extend(fronts::stand_in(&service, &requests, &messages));
        }

        let (activity, calls) = (Activity::of(summary, covered), Calls::of(&summary.journeys));
        let mut measurements = Self {
            service_seen: !parts.is_empty()
                || weights.keys().any(|name| *name == service || services::is_proxy(name)),
            fronts: [fronts::of(&service, &requests), parts].concat(),
            service,
            at: question.at.unwrap_or(covered.until),
            covered: Some(covered),
            active: Some(activity.whole()),
            extent,
            resolution: summary.requests.width.max(summary.messages.width),
            sources,
            economies,
            edges: calls.edges.iter().map(|(from, to)| ((*from).into(), (*to).into())).collect(),
            services: weights.keys().map(|name| (*name).to_owned()).collect(),
            mentions: mentions::all(summary, logs),
            ..Self::default()
        };
        let called =
            requests.iter().filter(|series| series.key.kind == Kind::Call && !series.key.detail.is_empty());
        measurements.edges.extend(
            called
                .map(|series| (series.key.service.to_string(), series.key.detail.clone()))
                .collect::<BTreeSet<_>>(),
        );

        let callees: Vec<String> =
            measurements.below(&measurements.service).into_iter().map(String::from).collect();
        measurements.fronts.retain(|front| !callees.contains(front));

        let mut watches = watch::requests(&requests, &activity);
        watches.extend(watch::messages(&messages, &activity));
        watches.extend(gauges::watches(&metrics));
        watches.extend(calls.watches(logs));
        let describer = Describer { logs, summary, activity: &activity, calls: &calls };
        Selector::new(&describer, &watches, [&requests, &messages, &metrics], question)
            .fill(&mut measurements);

        let split = measurements.split();
        let (before, during) = (Window::new(covered.since, split.since), split);
        measurements.overview = Overview::of(
            &describer,
            &requests,
            &measurements.symptoms,
            |name| measurements.is_own(name),
            before,
            during,
        );
        measurements
    }

    /// The incident or, without one, the time around the alert.
    pub fn split(&self) -> Window {
        let covered = self.active.unwrap_or(Window::ALL);
        let lead = ((self.at.min(covered.until) - covered.since) / 3).clamp(0, 15 * crate::time::MINUTE);
        self.incident.map_or(Window::new(self.at.min(covered.until) - lead, covered.until), |incident| {
            incident.window()
        })
    }

    /// Whether it is the service asked about, a proxy in front of it, or the machine under it.
    pub fn is_own(&self, service: &str) -> bool {
        service == self.service
            || service.is_empty()
            || services::is_proxy(service)
            || self.fronts.iter().any(|front| front == service)
            || services::is_host(service)
    }

    /// Every service that `service` calls, directly or not.
    pub fn below(&self, service: &str) -> BTreeSet<&str> {
        let (mut found, mut next) = (BTreeSet::new(), vec![service]);
        while let Some(caller) = next.pop() {
            let callees =
                self.edges.iter().filter(|(from, to)| from == caller && to != service).map(|(_, to)| &**to);
            next.extend(callees.filter(|callee| found.insert(*callee)).collect::<Vec<_>>());
        }
        found
    }
}
