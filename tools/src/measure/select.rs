//! Sorts every watched quantity into symptoms of the incident, background, and restart blips.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::{
    Act, Measurements, Question,
    describe::Describer,
    gauges,
    onset::{self, CLEAR, Clarity, FAINT, Incident},
    series::Series,
    shift::Shift,
    silence,
    symptom::{Quote, Symptom, What},
    watch::Watch,
};
use crate::{
    parse::{Kind, Level},
    services,
    time::{MINUTE, Micros, SECOND, Window},
};

/// An alert is about trouble that ended at most this long before it, or starts at most this long after.
const ALERT_LAG: Micros = 30 * MINUTE;
const ALERT_LEAD: Micros = 10 * MINUTE;
const QUEUEING: Micros = 5 * MINUTE;
const MOST_OF_A_KIND: usize = 30;
/// With no change to be seen, failing this often is an outage older than the logs.
const STANDING_SHARE: f64 = 0.2;

pub struct Selector<'a> {
    describer: &'a Describer<'a>,
    watches: &'a [Watch<'a>],
    requests: &'a [Series<'a>],
    messages: &'a [Series<'a>],
    metrics: &'a [Series<'a>],
    question: &'a Question,
}

impl<'a> Selector<'a> {
    pub fn new(
        describer: &'a Describer,
        watches: &'a [Watch],
        [requests, messages, metrics]: [&'a [Series<'a>]; 3],
        question: &'a Question,
    ) -> Self {
        Self { describer, watches, requests, messages, metrics, question }
    }

    pub fn fill(&self, found: &mut Measurements) {
        let covered = found.covered.unwrap_or(Window::ALL);
        let restarted =
            |act| matches!(act, Act::Started | Act::Deployed | Act::DeployStarted | Act::NowRunning);
        let restarts: Vec<Micros> = found
            .mentions
            .iter()
            .filter(|mention| restarted(mention.act) && !services::is_datastore(&mention.service))
            .map(|mention| mention.time)
            .collect();
        let near_alert = Window::new(found.at - ALERT_LAG, found.at + ALERT_LEAD);
        let mut shifts = Vec::new();
        for near in [near_alert, Window::ALL].into_iter().take(if self.question.at_is_firm { 1 } else { 2 }) {
            shifts = self.shifts(near);
            let blips = shifts.iter_mut().zip(self.watches).filter_map(|(shift, watch)| {
                Some((watch, shift.take_if(|shift| onset::is_blip(shift.start, shift.end, &restarts))?))
            });
            let mut blips: Vec<_> = blips.filter(|(watch, _)| watch.symptom.what == What::Failing).collect();
            blips.sort_by(|one, other| other.1.during.sum.total_cmp(&one.1.during.sum));
            found.blips = blips
                .iter()
                .take(1)
                .map(|(watch, shift)| self.describer.shift(watch, shift, covered.since))
                .collect();
            found.incident = self.incident(&shifts, found);
            if found.incident.is_some() {
                break;
            }
        }
        if found.incident.is_none() {
            found.incident =
                self.crash(found, near_alert, covered, &restarts).or_else(|| self.standing(found, covered));
        }
        match found.incident {
            Some(incident) if incident.clarity == Clarity::Standing => {
                found.symptoms = self.unchanged_errors(found, covered.since, covered, true)
            }
            Some(incident) => self.gather(found, incident, &shifts, &restarts),
            None => found.stopped = silence::of(self.describer, self.messages, covered, near_alert),
        }
        if found.incident.is_none_or(|incident| incident.clarity != Clarity::Standing) {
            let unchanged = self.unchanged_errors(found, covered.since, found.split(), false);
            found.background.extend(unchanged.into_iter().take(5));
        }
    }

    fn shifts(&self, near: Window) -> Vec<Option<Shift>> {
        let traffic_grew = |shift: &Shift| {
            let whole = self.describer.activity.whole();
            let rate = |window: Window| {
                let counts = self
                    .requests
                    .iter()
                    .flat_map(|series| series.within(window))
                    .map(|cell| f64::from(cell.count));
                counts.sum::<f64>() / self.describer.activity.seconds(window).max(1.0)
            };
            (rate(Window::new(shift.start, shift.end.unwrap_or(whole.until)))
                / rate(Window::new(whole.since, shift.start)).max(1e-9))
            .clamp(1.0, 1e3)
        };
        // A message that only keeps pace with traffic has not changed.
        let keeps_pace = |watch: &Watch, shift: &Shift| {
            let counted = matches!(watch.symptom.what, What::Complaint | What::Chatter);
            counted
                && shift.before.sum > 0.0
                && shift.during.mean() < 2.5 * shift.before.mean() * traffic_grew(shift)
        };
        self.watches
            .par_iter()
            .map(|watch| {
                watch.track.find(near).filter(|shift| shift.strength >= FAINT && !keeps_pace(watch, shift))
            })
            .collect()
    }

    /// The service asked about sets the onset where it changed at all; else the services that it calls.
    fn incident(&self, shifts: &[Option<Shift>], found: &mut Measurements) -> Option<Incident> {
        let end = found.covered?.until;
        let among = |wanted: &dyn Fn(&str) -> bool| {
            let changes =
                self.watches.iter().zip(shifts).filter_map(|(watch, shift)| Some((watch, (*shift)?)));
            onset::choose(
                &changes.filter(|(watch, _)| wanted(&watch.symptom.service)).collect::<Vec<_>>(),
                self.question,
                end,
            )
        };
        let below = found.below(&found.service);
        let tied = |service: &str| {
            found.is_own(service)
                || below.contains(service)
                || services::is_datastore(service)
                || self.question.anywhere
                || !found.service_seen
        };
        let own = among(&|service| found.is_own(service))
            .filter(|incident| incident.clarity == Clarity::Clear && below.len() < 3);
        let incident = own.or_else(|| among(&tied));
        if incident.is_none() {
            found.elsewhere = found
                .services
                .iter()
                .filter(|name| !tied(name) && among(&|service| service == *name).is_some())
                .cloned()
                .collect();
        }
        incident
    }

    /// One fatal error near the alert is an incident, though too rare for any statistic.
    fn crash(
        &self,
        found: &Measurements,
        near: Window,
        covered: Window,
        restarts: &[Micros],
    ) -> Option<Incident> {
        let rare = |series: &&Series| {
            (series.key.level >= Level::Error || died(series))
                && series.first().time > covered.since
                && near.holds(series.first().time)
                // A proxy raises the alarm over each backend that is restarted.
                && !(services::is_proxy(&series.key.service)
                    && onset::is_blip(series.first().time, Some(series.last_time()), restarts))
        };
        // Some frameworks call any unhandled exception fatal, and go on serving.
        let requests = self.requests.iter().filter(|series| found.is_own(&series.key.service));
        let first_request = requests.clone().map(|series| series.first().time).min();
        let last_request = requests.map(Series::last_time).max();
        let fell_silent = |time: Micros| {
            last_request
                .is_none_or(|last| last < time + SECOND && time + 10 * SECOND < found.at.max(covered.until))
        };
        let restarted =
            |time: Micros| restarts.iter().any(|restart| (time..time + 20 * SECOND).contains(restart));
        let fatal = |series: &&Series| match (series.first(), series.key.level == Level::Fatal) {
            (first, is_fatal) if crate::frames::has_frames(first.detail().as_bytes()) => {
                fell_silent(first.time) || (is_fatal && restarted(first.time))
            }
            // Some programs call their warnings at start-up critical.
            (first, true)
                if series.count() == 1
                    && first_request
                        .is_some_and(|served| (served - MINUTE..served).contains(&first.time)) =>
            {
                false
            }
            (_, is_fatal) => is_fatal || died(series),
        };
        let onset =
            self.messages.iter().filter(rare).filter(fatal).map(|series| series.first().time).min()?;
        Some(Incident {
            normal_until: onset,
            onset,
            begun_by: onset,
            until: covered.until.max(onset + 1),
            recovered: false,
            clarity: if last_request.is_some() && fell_silent(onset) {
                Clarity::Clear
            } else {
                Clarity::Faint
            },
        })
    }

    fn standing(&self, found: &Measurements, covered: Window) -> Option<Incident> {
        let share = |series: &mut dyn Iterator<Item = &Series>, failed: fn(&Series) -> u64| {
            let (bad, all) =
                series.fold((0, 0), |(bad, all), series| (bad + failed(series), all + series.count()));
            (all > 0).then(|| bad as f64 / all as f64)
        };
        let failures = |series: &Series| series.cells.iter().map(|cell| u64::from(cell.failed)).sum();
        let errors = |series: &Series| series.count() * u64::from(series.key.level >= Level::Error);
        let own = |series: &&Series| found.is_own(&series.key.service) || !found.service_seen;
        let overall = share(&mut self.requests.iter().filter(own), failures)
            .or_else(|| share(&mut self.messages.iter().filter(own), errors));
        let named = |series: &&Series| {
            self.question.names(&series.key.text)
                && series.count() >= 5
                && failures(series) as f64 >= STANDING_SHARE * series.count() as f64
        };
        let broken = overall.is_some_and(|share| share >= STANDING_SHARE)
            || self.requests.iter().filter(own).any(|series| named(&series));
        broken.then_some(Incident {
            normal_until: covered.since,
            onset: covered.since,
            begun_by: covered.since,
            until: covered.until,
            recovered: false,
            clarity: Clarity::Standing,
        })
    }

    /// Failing routes and errors of the service that are no symptom of a change, commonest first.
    fn unchanged_errors(
        &self,
        found: &Measurements,
        since: Micros,
        during: Window,
        standing: bool,
    ) -> Vec<Symptom> {
        let listed = |series: &Series| {
            found.symptoms.iter().chain(&found.background).any(|symptom| symptom.subject == series.key.text)
        };
        let failed = |series: &Series| series.cells.iter().map(|cell| u64::from(cell.failed)).sum::<u64>();
        let routes = self
            .requests
            .iter()
            .filter(|series| series.key.kind == Kind::Request)
            .map(|series| (failed(series), What::Failing, series));
        let errors = self
            .messages
            .iter()
            .filter(|series| series.key.level >= Level::Error && !services::is_proxy(&series.key.service));
        let mut all: Vec<_> =
            routes.chain(errors.map(|series| (series.count(), What::Complaint, series))).collect();
        all.retain(|(count, _, series)| {
            *count >= if standing { 1 } else { 3 }
                && (found.is_own(&series.key.service) || !found.service_seen)
                && !listed(series)
        });
        all.sort_by_key(|(count, ..)| std::cmp::Reverse(*count));
        let mut subjects = BTreeSet::new();
        let distinct = all.into_iter().filter(|(_, _, series)| subjects.insert(&series.key.text)).take(8);
        let describe = |(count, what, series): (u64, What, &Series)| {
            let symptom = Symptom {
                level: series.key.level,
                strength: count as f64,
                ..Symptom::new(what, series.key.kind, &series.key.service, &series.key.text)
            };
            self.describer.over(symptom, &[series], Window::new(since, during.since), during)
        };
        let steady = |symptom: &Symptom| {
            if symptom.what == What::Failing {
                symptom.before.failed.min(symptom.during.failed) > 0
            } else {
                symptom.before.count.min(symptom.during.count) > 0
            }
        };
        distinct.map(describe).filter(|symptom| standing || steady(symptom)).collect()
    }

    fn gather(
        &self,
        found: &mut Measurements,
        incident: Incident,
        shifts: &[Option<Shift>],
        restarts: &[Micros],
    ) {
        let since = found.covered.map_or(0, |covered| covered.since) - found.resolution;
        let (margin, window) = (
            incident.margin(),
            Window::new(incident.onset - incident.onset.rem_euclid(found.resolution), incident.until),
        );
        let mut chosen: Vec<(&Watch, Shift, Micros)> = Vec::new();
        let mut earlier: Vec<(&Watch, Shift)> = Vec::new();
        for (watch, own) in self.watches.iter().zip(shifts) {
            // A queue takes a while to fill, so a sharp surge over a known rate may come well before its harm.
            let is_surge = |own: &Shift| {
                watch.symptom.what == What::Busier
                    && own.before.sum >= 30.0
                    && own.during.mean() >= 3.0 * own.before.mean()
                    && own.end.is_none()
            };
            let earliest = incident.onset - (2 * margin).max(own.filter(is_surge).map_or(0, |_| QUEUEING));
            let old = own.filter(|own| {
                own.start < earliest
                    && own.strength >= CLEAR
                    && own.end.is_none_or(|end| end > incident.onset)
            });
            let baseline = old.map_or(since, |old| old.start);
            let timely = own.filter(|own| {
                old.is_none() && own.start >= earliest && own.start < incident.until && own.strength >= CLEAR
            });
            let new_error = |shift: &Shift| watch.symptom.level >= Level::Error && shift.before.sum == 0.0;
            let at_onset = || {
                watch.track.at(baseline, window).filter(|shift| {
                    (shift.strength >= FAINT
                        && (own.is_some() || shift.before.sum == 0.0 || watch.symptom.kind != Kind::Message))
                        || new_error(shift)
                })
            };
            match (timely.or_else(at_onset), old) {
                // Figures for all requests must agree with the impact, which counts from the onset.
                (Some(shift), _)
                    if watch.symptom.subject.is_empty() && (shift.start - incident.onset).abs() <= margin =>
                {
                    chosen.push((watch, Shift { start: incident.onset, ..shift }, baseline));
                }
                (Some(shift), _) => chosen.push((watch, shift, baseline)),
                (None, Some(old)) if watch.symptom.what != What::Busier => earlier.push((watch, old)),
                _ => {}
            }
        }
        chosen.sort_by(|one, other| other.1.strength.total_cmp(&one.1.strength));
        let (mut seen, mut counts) = (BTreeSet::new(), BTreeMap::<(What, Kind), usize>::new());
        chosen.retain(|(Watch { symptom, .. }, ..)| {
            let count = counts.entry((symptom.what, symptom.kind)).or_default();
            let fresh = seen.insert((symptom.what, &symptom.service, &symptom.subject, &symptom.other));
            *count += usize::from(fresh);
            fresh && *count <= MOST_OF_A_KIND
        });
        let last_seen = |watch: &Watch| watch.series.iter().map(|series| series.last_time()).max();
        let is_blip = |(watch, ..): &&(&Watch, Shift, Micros)| {
            watch.symptom.kind == Kind::Message
                && services::is_proxy(&watch.symptom.service)
                && onset::is_blip(watch.series[0].first().time, last_seen(watch), restarts)
        };
        found.symptoms = chosen
            .par_iter()
            .filter(|chosen| !is_blip(chosen))
            .map(|(watch, shift, baseline)| self.describer.shift(watch, shift, *baseline))
            .filter(|symptom| !symptom.is_no_slower())
            .collect();
        earlier.sort_by(|one, other| other.1.strength.total_cmp(&one.1.strength));
        found.background =
            earlier.iter().take(12).map(|(watch, shift)| self.describer.shift(watch, shift, since)).collect();

        let strained = self.metrics.iter().filter_map(|series| {
            Some(Symptom {
                quote: Quote::place(series.first().file, 0, self.describer.logs),
                ..gauges::strain(series, window)?
            })
        });
        found.symptoms.extend(strained.take(2 * MOST_OF_A_KIND));
        found.symptoms.sort_by(|one, other| other.strength.total_cmp(&one.strength));
        found.traced_ms = self.describer.calls.time_spent_ms(window);
        let around = Window::new(incident.normal_until - margin, incident.onset + margin);
        let novel = self.messages.iter().filter(|series| {
            series.key.kind == Kind::Message
                && around.holds(series.first().time)
                && series.first().time > since + margin
        });
        let novel: Vec<_> = novel
            .filter(|series| !found.symptoms.iter().any(|symptom| symptom.subject == series.key.text))
            .take(MOST_OF_A_KIND)
            .collect();
        found.symptoms.extend(novel.into_iter().map(|series| {
            let symptom = Symptom {
                level: series.key.level,
                ..Symptom::new(What::Novelty, Kind::Message, &series.key.service, &series.key.text)
            };
            self.describer.over(
                symptom,
                &[series],
                Window::new(since, since),
                Window::new(series.first().time, Window::ALL.until),
            )
        }));
    }
}

/// Whether a supervisor warns that a process ended, and not because it was asked to.
fn died(series: &Series) -> bool {
    const ENDED: [&str; 4] = ["exited (", "exited with", "exited unexpectedly", "process exited"];
    const AS_ASKED: [&str; 7] = ["status 0", "status=0", "code 0", " 143", "=143", "-15", "term"];
    let says = |text: &str, phrases: &[&str]| crate::code::words::mentions(&text.to_lowercase(), phrases);
    series.key.level >= Level::Warn
        && says(&series.key.text, &ENDED)
        && series.first().raw().split_once("exited").is_some_and(|(_, how)| !says(how, &AS_ASKED))
}
