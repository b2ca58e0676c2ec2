//! Gives a detected change its figures and its sample line.

use super::{
    calls::Calls,
    series::{Activity, Series, Stats},
    shift::{Point, Shift},
    symptom::{Quote, Symptom, What},
    watch::Watch,
};
use crate::{
    frames::Trace,
    input::Logs,
    parse::Kind,
    redact::redact,
    summary::{Cell, Sample, Summary},
    time::Window,
};

pub struct Describer<'a> {
    pub logs: &'a Logs,
    pub summary: &'a Summary,
    pub activity: &'a Activity,
    pub calls: &'a Calls<'a>,
}

impl Describer<'_> {
    pub fn total(&self, series: &[&Series], window: Window) -> Cell {
        series.iter().flat_map(|series| series.within(window)).fold(Cell::default(), |mut total, cell| {
            total.merge(cell);
            total
        })
    }

    pub fn stats(&self, series: &[&Series], window: Window) -> Stats {
        Stats::of(&self.total(series, window), self.activity.seconds(window))
    }

    pub fn shift(&self, watch: &Watch, shift: &Shift, baseline_since: i64) -> Symptom {
        let during = Window::new(shift.start, shift.end.unwrap_or(Window::ALL.until));
        let mut symptom =
            self.over(watch.symptom.clone(), &watch.series, Window::new(baseline_since, shift.start), during);
        (symptom.end, symptom.strength) = (shift.end, shift.strength);
        let is_time = matches!(symptom.what, What::OwnTime | What::Transit);
        if watch.series.is_empty() || matches!(symptom.what, What::Bigger | What::Gauge(_)) {
            let fill = |stats: &mut Stats, point: Point| {
                (stats.count, stats.mean) = (
                    point.weight as u64,
                    Some(if is_time { point.mean().exp() / 1000.0 } else { point.mean() }),
                );
            };
            fill(&mut symptom.before, shift.before);
            fill(&mut symptom.during, shift.during);
        }
        symptom
    }

    pub fn over(&self, mut symptom: Symptom, series: &[&Series], before: Window, during: Window) -> Symptom {
        let total = self.total(series, during);
        symptom.start = during.since;
        (symptom.before, symptom.during) =
            (self.stats(series, before), Stats::of(&total, self.activity.seconds(during)));
        if symptom.what == What::Busier && total.client.lead * 4 > total.count {
            symptom.other = self.summary.clients.get(&total.client.leader).cloned().unwrap_or_default();
            symptom.during.mean = Some(total.client.lead.into());
        }
        let kept = series
            .iter()
            .filter_map(|series| series.sample_in(during, symptom.what))
            .max_by_key(|sample| sample.latency);
        if let Some(sample) = kept {
            (symptom.quote, symptom.status) = (Quote::of(sample, self.logs), sample.status);
        } else if let Some(series) = series.first() {
            symptom.quote = Quote::place(series.first().file, 0, self.logs);
        }
        if let [series] = series
            && matches!(symptom.kind, Kind::Message | Kind::Statement)
        {
            self.add_text(&mut symptom, series, kept.unwrap_or(series.first()), during);
        }
        symptom
    }

    fn add_text(&self, symptom: &mut Symptom, series: &Series, sample: &Sample, during: Window) {
        symptom.detail = redact(&sample.detail());
        symptom.trace = Trace::parse(&symptom.detail);
        symptom.routes = self.calls.routes_of(&symptom.service, &symptom.subject, during);
        if symptom.before.count == 0 {
            symptom.start = series.first().time;
        }
        let latest = series.rows.iter().map(|row| &row.notable).max_by_key(|sample| sample.time);
        symptom.recurring = latest.filter(|latest| latest.time > sample.time).and_then(|latest| {
            let is_worker =
                self.summary.requests.rows.iter().all(|row| row.key.service != series.key.service);
            shared_id(&redact(&sample.raw()), &redact(&latest.raw()))
                .or_else(|| shared_input(&symptom.detail, &redact(&latest.detail())).filter(|_| is_worker))
        });
    }
}

/// The id of a message or job that two lines both name.
fn shared_id(one: &str, other: &str) -> Option<String> {
    const NOUNS: [&str; 8] = ["message", "msg", "offset", "job", "task", "event", "delivery", "record"];
    let ids = |line: &str| {
        let line = line.lines().next().unwrap_or_default();
        let tokens: Vec<&str> = line
            .split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
            .filter(|token| !token.is_empty() && *token != "id")
            .collect();
        let is_noun = |word: &str| {
            crate::code::words::split(word).iter().any(|word| NOUNS.contains(&&**word)) || word == "jid"
        };
        let named = tokens.windows(2).filter(|pair| {
            is_noun(pair[0]) && pair[1].len() >= 3 && pair[1].contains(|c: char| c.is_ascii_digit())
        });
        named.map(|pair| format!("{} {}", pair[0], pair[1])).collect::<Vec<_>>()
    };
    let theirs = ids(other);
    ids(one).into_iter().find(|id| theirs.contains(id))
}

/// A quoted piece of input that two errors both choke on.
fn shared_input(one: &str, other: &str) -> Option<String> {
    let line = one.lines().next().filter(|line| Some(*line) == other.lines().next())?;
    let is_input = |word: &&str| word.contains(['"', '\'']) && word.contains(char::is_numeric);
    line.split(' ').find(is_input).map(String::from)
}
