//! What whole requests show: who calls whom and how often, where the time goes, and which steps are skipped.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    shift::{Point, Test, Track},
    symptom::{Quote, Symptom, What},
    watch::Watch,
};
use crate::{
    input::Logs,
    parse::Kind,
    services,
    summary::{Journeys, Step},
    time::{Micros, Window},
};

const MORE: Test = Test::Mean { factor: 1.8, amount: 0.5 };
const SKIPS: Test = Test::Share { factor: 1.4, amount: 0.35 };
const ERRS: Test = Test::Share { factor: 4.0, amount: 0.25 };
/// A step is followed by at most this many others that are watched.
const MOST_FOLLOWERS: usize = 8;

/// A service and a route, operation or template in it.
type Name<'a> = (&'a str, &'a str);

fn name(step: &Step) -> Name<'_> {
    (&step.key.service, &step.key.text)
}

/// A message's opening stands for its logging statement, whose later words vary with what it prints.
fn statement(step: &Step) -> Name<'_> {
    let (service, text) = name(step);
    let end = text.match_indices([' ', ':', '=']).nth(3).filter(|_| step.key.kind == Kind::Message);
    (service, end.map_or(text, |(end, _)| &text[..end]))
}

fn is_error(step: &Step) -> bool {
    step.key.kind == Kind::Message && step.failed
}

/// A span, and so many of its microseconds.
type Timing<'a> = (&'a Step, f64);

/// One occurrence of a step, and the steps that it led to.
struct Visit<'a> {
    step: &'a Step,
    led_to: Vec<&'a Step>,
}

#[derive(Default)]
pub struct Calls<'a> {
    pub edges: BTreeSet<(&'a str, &'a str)>,
    /// Without spans: how often the first service's request seemed to have made the second's.
    votes: BTreeMap<(&'a str, &'a str), usize>,
    visits: BTreeMap<(Kind, Name<'a>), Vec<Visit<'a>>>,
    times: BTreeMap<(What, Name<'a>, &'a str), Vec<Timing<'a>>>,
    /// When each whole trace began, and how long it took.
    roots: Vec<(Micros, u32)>,
    /// For each message or statement, the times and routes of the requests that logged it.
    logged_by: BTreeMap<Name<'a>, Vec<(Micros, &'a str)>>,
}

impl<'a> Calls<'a> {
    pub fn of(journeys: &'a Journeys) -> Self {
        let mut calls = Self::default();
        if journeys.any_joined() {
            for steps in journeys.iter() {
                calls.follow_request(steps);
                calls.follow_spans(steps);
                calls.follow_messages(steps);
            }
        }
        // A callee outlasts a caller that gave up on it, so the commoner direction is the true one.
        let against = |(from, to): &(&str, &str)| calls.votes.get(&(*to, *from)).copied().unwrap_or(0);
        let elected: Vec<_> = calls
            .votes
            .iter()
            .filter(|(edge, votes)| **votes > against(edge))
            .map(|(edge, _)| *edge)
            .collect();
        calls.edges.extend(elected);
        calls
    }

    fn visit(&mut self, step: &'a Step, led_to: Vec<&'a Step>) {
        self.visits.entry((step.key.kind, statement(step))).or_default().push(Visit { step, led_to });
    }

    /// Without spans, the request that took longest is taken to have made the others, directly or through one of them.
    fn follow_request(&mut self, steps: &'a [Step]) {
        let requests = steps.iter().filter(|step| step.key.kind == Kind::Request);
        let fronted = |step: &Step| {
            requests
                .clone()
                .take(4)
                .any(|other| other.key.text == step.key.text && other.key.service != step.key.service)
        };
        let Some(outer) = requests
            .clone()
            .filter(|step| !(services::is_proxy(&step.key.service) && fronted(step)))
            .max_by_key(|step| (step.latency, step.time))
        else {
            return;
        };
        let is_call = |step: &&Step| match step.key.kind {
            Kind::Request => step.key.service != outer.key.service && !services::is_proxy(&step.key.service),
            kind => matches!(kind, Kind::Call | Kind::Statement),
        };
        let called: Vec<&Step> = steps.iter().filter(is_call).collect();
        for step in called.iter().filter(|step| step.key.kind != Kind::Statement && !callee(step).is_empty())
        {
            let callers = called.iter().take(MOST_FOLLOWERS).filter(|other| encloses(other, step));
            let caller = callers.min_by_key(|other| other.latency).unwrap_or(&outer);
            let from = if step.key.kind == Kind::Call { step } else { caller };
            let from = if services::is_proxy(&from.key.service) { outer } else { from };
            *self.votes.entry((&from.key.service, callee(step))).or_default() += 1;
        }
        for step in steps.iter().filter(|step| matches!(step.key.kind, Kind::Message | Kind::Statement)) {
            self.logged_by.entry(name(step)).or_default().push((step.time, &outer.key.text));
        }
        self.visit(outer, called);
    }

    fn follow_spans(&mut self, steps: &'a [Step]) {
        let Some(root) =
            steps.iter().filter(|step| step.key.kind == Kind::Span).max_by_key(|span| span.latency)
        else {
            return;
        };
        self.roots.push((root.time, root.latency));
        let mut inside = BTreeMap::<u32, Vec<&Step>>::new();
        for step in steps {
            inside
                .entry(if step.key.kind == Kind::Span { step.parent } else { step.span })
                .or_default()
                .push(step);
        }
        for span in steps.iter().filter(|step| step.key.kind == Kind::Span) {
            let led_to = inside.remove(&span.span).unwrap_or_default();
            let children: Vec<&Step> =
                led_to.iter().copied().filter(|step| step.key.kind == Kind::Span).collect();
            self.edges.extend(
                children
                    .iter()
                    .map(|child| (&*span.key.service, &*child.key.service))
                    .filter(|(from, to)| from != to),
            );
            let (what, name, other, micros) = match children[..] {
                [child] if child.key.service != span.key.service => (
                    What::Transit,
                    (&*span.key.service, ""),
                    &*child.key.service,
                    i64::from(span.latency) - i64::from(child.latency),
                ),
                _ => (What::OwnTime, name(span), "", i64::from(span.latency) - busy(&children)),
            };
            self.times.entry((what, name, other)).or_default().push((span, micros.max(500) as f64));
            self.visit(span, led_to);
        }
    }

    fn follow_messages(&mut self, steps: &'a [Step]) {
        let mut messages: Vec<&Step> = steps.iter().filter(|step| step.key.kind == Kind::Message).collect();
        messages.sort_by_key(|step| (&step.key.service, step.span));
        for run in messages.chunk_by(|one, next| one.key.service == next.key.service && one.span == next.span)
        {
            for (index, step) in run.iter().enumerate() {
                self.visit(step, run.get(index + 1).copied().into_iter().collect());
            }
        }
    }

    pub fn time_spent_ms(&self, window: Window) -> f64 {
        self.roots
            .iter()
            .filter(|(time, _)| window.holds(*time))
            .map(|(_, latency)| f64::from(*latency) / 1000.0)
            .sum()
    }

    /// The routes that logged a message in the stretch, commonest first.
    pub fn routes_of(&self, service: &str, template: &str, window: Window) -> Vec<String> {
        let mut counts = BTreeMap::<&str, usize>::new();
        let logged = self.logged_by.get(&(service, template)).into_iter().flatten();
        logged
            .filter(|(time, _)| window.holds(*time))
            .for_each(|(_, route)| *counts.entry(route).or_default() += 1);
        let mut routes: Vec<_> = counts.into_iter().collect();
        routes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        routes.into_iter().take(8).map(|(route, _)| route.to_owned()).collect()
    }

    pub fn watches(&self, logs: &Logs) -> Vec<Watch<'static>> {
        let watch = |what, step: &Step, other: &str, test, mut points: Vec<Point>| {
            points.sort_by_key(|point| point.time);
            let quote = Quote::place(step.file as usize, step.line.into(), logs);
            let symptom = Symptom {
                other: other.into(),
                quote,
                ..Symptom::new(what, step.key.kind, &step.key.service, &step.key.text)
            };
            Watch { symptom, track: Track::new(test, points), series: Vec::new() }
        };
        let mut watches = Vec::new();
        for ((what, _, other), times) in self.times.iter().filter(|(_, times)| times.len() >= 6) {
            let latest = times.iter().map(|(step, _)| *step).max_by_key(|step| step.time).expect("not empty");
            watches.push(watch(
                *what,
                latest,
                other,
                Test::Latency,
                times.iter().map(|(step, micros)| Point::sample(step.time, micros.ln())).collect(),
            ));
        }
        for ((kind, _), visits) in self.visits.iter().filter(|(_, visits)| visits.len() >= 6) {
            let latest =
                visits.iter().map(|visit| visit.step).max_by_key(|step| step.time).expect("not empty");
            let counts = |wanted: &dyn Fn(&Step) -> bool| -> Vec<Point> {
                visits
                    .iter()
                    .map(|visit| {
                        Point::sample(
                            visit.step.time,
                            visit.led_to.iter().filter(|step| wanted(step)).count() as f64,
                        )
                    })
                    .collect()
            };
            let followers = commonest_followers(visits);
            if *kind == Kind::Request && followers.iter().any(|step| step.key.kind == Kind::Statement) {
                watches.push(watch(
                    What::MoreQueries,
                    latest,
                    "",
                    MORE,
                    counts(&|step| step.key.kind == Kind::Statement),
                ));
            }
            for follower in followers {
                let points = counts(&|step| {
                    statement(step) == statement(follower) && is_error(step) == is_error(follower)
                });
                let repeats = points.iter().any(|point| point.sum > 1.0);
                if is_error(follower) && *kind == Kind::Span {
                    let erred =
                        points.iter().map(|point| Point::share(point.time, 1.0, f64::from(point.sum > 0.0)));
                    watches.push(watch(What::Errs, latest, &follower.key.text, ERRS, erred.collect()));
                } else if *kind != Kind::Request
                    && statement(follower) != statement(latest)
                    && !is_error(follower)
                    && !follower.key.text.to_lowercase().contains("error")
                {
                    let missed =
                        points.iter().map(|point| Point::share(point.time, 1.0, f64::from(point.sum == 0.0)));
                    watches.push(watch(What::Skips, latest, &follower.key.text, SKIPS, missed.collect()));
                }
                if matches!(follower.key.kind, Kind::Request | Kind::Call)
                    || (follower.key.kind == Kind::Span && repeats)
                {
                    watches.push(watch(What::MoreCalls, latest, callee(follower), MORE, points));
                    watches.last_mut().expect("just pushed").symptom.routes = vec![follower.key.text.clone()];
                }
            }
        }
        watches
    }
}

/// Whether another service's request was under way for all of this one. Each is logged as it ends.
fn encloses(outer: &Step, inner: &Step) -> bool {
    let start = |step: &Step| step.time - i64::from(step.latency);
    outer.key.kind == Kind::Request
        && outer.key.service != inner.key.service
        && start(outer) < start(inner)
        && inner.time < outer.time
}

fn callee(step: &Step) -> &str {
    if step.key.kind == Kind::Call { &step.key.detail } else { &step.key.service }
}

fn commonest_followers<'a>(visits: &[Visit<'a>]) -> Vec<&'a Step> {
    let mut counts = BTreeMap::<(Name, bool), (usize, &Step)>::new();
    visits
        .iter()
        .flat_map(|visit| &visit.led_to)
        .for_each(|step| counts.entry((statement(step), is_error(step))).or_insert((0, step)).0 += 1);
    let mut followers: Vec<_> = counts.into_values().filter(|(count, _)| *count >= 4).collect();
    followers.sort_by_key(|(count, step)| std::cmp::Reverse((is_error(step), *count)));
    followers.into_iter().take(MOST_FOLLOWERS).map(|(_, step)| step).collect()
}

/// How long at least one of the spans, which are in order of their start, was running.
fn busy(spans: &[&Step]) -> Micros {
    let add = |(total, reached): (Micros, Micros), span: &&Step| {
        let end = span.time + i64::from(span.latency);
        (total + (end - span.time.max(reached)).max(0), reached.max(end))
    };
    spans.iter().fold((0, Micros::MIN), add).0
}
