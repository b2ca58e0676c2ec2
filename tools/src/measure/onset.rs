//! Chooses the incident among all the changes found, and says when it began.

use serde::{Deserialize, Serialize};

use super::{
    Question,
    series::Series,
    shift::Shift,
    symptom::{Symptom, What},
    watch::Watch,
};
use crate::{
    parse::{Kind, Level},
    time::{MINUTE, Micros, SECOND, Window},
};

/// A strength beyond chance, even among thousands of watched quantities.
pub const CLEAR: f64 = 12.0;
pub const FAINT: f64 = 5.0;
/// Trouble that starts this near a restart and is over this soon is the restart itself.
const BLIP: Micros = MINUTE;
/// Slowness that is over sooner than this may be one pause of a runtime or a disk.
const HICCUP: Micros = 30 * SECOND;
const FELT_MS: f64 = 300.0;
const FEWEST_SLOW: f64 = 6.0;
const TROUBLE: [&str; 14] = [
    "timeout", "timed out", "fail", "refused", "exhaust", "slow", "retry", "waiting", "unavailable",
    "cannot", "could not", "unable", "error", "dropp",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clarity {
    Clear,
    /// Too few records to rule out chance.
    Faint,
    /// Already broken where the logs begin, so there is no baseline.
    Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    /// The last time that looked normal.
    pub normal_until: Micros,
    /// The first time that did not.
    pub onset: Micros,
    /// The time by which it had surely begun.
    pub begun_by: Micros,
    /// When it was over, or else the end of the logs.
    pub until: Micros,
    pub recovered: bool,
    pub clarity: Clarity,
}

impl Incident {
    pub fn window(&self) -> Window {
        Window::new(self.onset, self.until)
    }

    /// How far from the onset another change may lie and still count as simultaneous.
    pub fn margin(&self) -> Micros {
        (self.onset - self.normal_until + (self.until - self.onset) / 10).clamp(20 * SECOND, 10 * MINUTE)
    }
}

pub fn is_blip(start: Micros, end: Option<Micros>, restarts: &[Micros]) -> bool {
    let brief = end.is_some_and(|end| end - start <= BLIP);
    brief
        && restarts
            .iter()
            .any(|restart| (start - restart).abs() <= BLIP && end.is_some_and(|end| end - restart <= BLIP))
}

/// How much a change counts towards being the incident that was asked about, and how clear it is.
fn vote(
    symptom: &Symptom,
    shift: &Shift,
    question: &Question,
    end_of_logs: Micros,
) -> Option<(f64, Clarity)> {
    let vague = !question.errors && !question.latency;
    let about_errors = question.errors || !question.latency;
    let sounds_bad = || {
        symptom.level >= Level::Error
            || TROUBLE.iter().any(|word| symptom.subject.to_lowercase().contains(word))
    };
    let (weight, asked) = match symptom.what {
        // A handful of slow requests is a hiccup. The sum counts them, or else is of logarithms and larger.
        What::Slower | What::SlowStatement | What::OwnTime | What::Transit
            if shift.during.weight.min(shift.during.sum) >= FEWEST_SLOW =>
        {
            (
                ((shift.end.unwrap_or(end_of_logs) - shift.start) as f64 / HICCUP as f64).min(1.0),
                question.latency,
            )
        }
        What::Failing if shift.during.sum >= 4.0 => (1.0, question.errors),
        What::Complaint if sounds_bad() => {
            (if symptom.level >= Level::Error { 0.8 } else { 0.4 }, question.errors)
        }
        What::Rejected | What::MoreQueries | What::MoreCalls if shift.during.weight >= FEWEST_SLOW => {
            (0.6, false)
        }
        What::Gauge(_) if shift.during.weight >= 2.0 => (0.7, false),
        What::Skips if shift.during.mean() >= 0.9 && shift.before.mean() <= 0.4 && shift.end.is_none() => {
            (1.0, vague)
        }
        What::Errs if shift.end.is_none() => (1.0, about_errors),
        _ => return None,
    };
    let is_new_error = (symptom.what == What::Failing
        || (symptom.what == What::Complaint && symptom.level >= Level::Error))
        && shift.before.sum == 0.0
        && shift.during.sum >= 3.0;
    let clarity = match shift.strength {
        strength
            if strength >= CLEAR
                && (symptom.kind != Kind::Message
                    || (symptom.level >= Level::Error && shift.during.sum >= 5.0)
                    || strength >= 2.0 * CLEAR) =>
        {
            Clarity::Clear
        }
        strength
            if strength >= FAINT
                && ((is_new_error && about_errors)
                    || (matches!(symptom.what, What::Skips | What::Errs) && vague)) =>
        {
            Clarity::Faint
        }
        _ => return None,
    };
    // An alert is likelier to be about what still goes on.
    let is_over =
        shift.end.zip(question.at).is_some_and(|(end, at)| at - end > (end - shift.start).max(30 * SECOND));
    let named = question.names(&symptom.subject) && symptom.kind == Kind::Request;
    Some((
        weight
            * shift.strength.sqrt()
            * if is_over { 0.5 } else { 1.0 }
            * if asked { 1.5 } else { 1.0 }
            * if named { 2.0 } else { 1.0 },
        clarity,
    ))
}

/// A route that goes from 5 ms to 30 is a sure change, and still seldom what woke someone.
fn how_felt(watch: &Watch, during: Window) -> f64 {
    let p95 = |series: &&Series| Some(series.total(during).spread.percentiles()?.p95);
    match (watch.symptom.what, watch.symptom.kind) {
        (What::Slower, Kind::Request) => {
            (watch.series.iter().filter_map(p95).fold(0.0, f64::max) / FELT_MS).clamp(0.25, 1.0)
        }
        _ => 1.0,
    }
}

/// The moment at which most changed at once.
pub fn choose(found: &[(&Watch, Shift)], question: &Question, end_of_logs: Micros) -> Option<Incident> {
    let mut votes: Vec<(&Shift, f64, Clarity)> = found
        .iter()
        .filter_map(|(watch, shift)| {
            let (weight, clarity) = vote(&watch.symptom, shift, question, end_of_logs)?;
            Some((
                shift,
                weight * how_felt(watch, Window::new(shift.start, shift.end.unwrap_or(end_of_logs))),
                clarity,
            ))
        })
        .collect();
    votes.sort_by(|one, other| other.1.total_cmp(&one.1));
    votes.truncate(300);
    let together = |one: &Shift, other: &Shift| {
        let slack = ((one.end.unwrap_or(end_of_logs) - one.start) / 20).clamp(5 * SECOND, 5 * MINUTE);
        one.normal_until - slack <= other.start && other.normal_until - slack <= one.start
    };
    // The strongest vote counts whole and the rest less and less, so that many echoes do not outvote a source.
    let support = |shift: &Shift| {
        (1..)
            .zip(votes.iter().filter(|vote| together(shift, vote.0)))
            .map(|(place, vote)| vote.1 / f64::from(place))
            .sum::<f64>()
    };
    let supported = votes.iter().map(|vote| (support(vote.0), vote.0)).rev();
    let centre = supported.max_by(|one, other| one.0.total_cmp(&other.0))?.1;
    let members: Vec<_> = votes.iter().filter(|vote| together(centre, vote.0)).collect();
    let lead = members[0].0;
    let strong = || members.iter().filter(|vote| vote.1 >= members[0].1 / 2.5).map(|vote| vote.0);
    let onset = strong()
        .map(|shift| shift.start)
        .filter(|start| *start > lead.normal_until)
        .min()
        .unwrap_or(lead.start);
    let end =
        strong().map(|shift| shift.end).collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max());
    let clarity =
        if members.iter().any(|vote| vote.2 == Clarity::Clear) { Clarity::Clear } else { Clarity::Faint };
    Some(Incident {
        normal_until: lead.normal_until.min(onset),
        onset,
        begun_by: strong().map(|shift| shift.begun_by).min().unwrap_or(onset).max(onset),
        until: end.unwrap_or(end_of_logs),
        recovered: end.is_some(),
        clarity,
    })
}
