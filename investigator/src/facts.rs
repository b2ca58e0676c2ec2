//! Puts measurements into words.

use coroner_tools::{
    git::{Basis, Deploy},
    measure::{Act, Comparison, Mention, Stats, Symptom, What},
    parse::Kind,
    redact::clip,
    summary::Percentiles,
};

use crate::{
    evidence::{Fact, Origin},
    say::{self, count, millis, number, percent, quote, several},
};

/// With fewer on either side, a metric that is averaged over minutes has not yet settled at its new level.
const ENOUGH_READINGS: u64 = 8;

/// The error as its program worded it.
pub fn wording(symptom: &Symptom) -> String {
    // A structured record has its message first, and then its error.
    let lines: Vec<&str> = symptom
        .detail
        .lines()
        .take(if symptom.trace.frames.is_empty() { 2 } else { 1 })
        .filter(|line| !line.is_empty())
        .take_while(|line| symptom.detail.starts_with(line) || !line.starts_with(' '))
        .collect();
    match symptom.trace.headline() {
        Some(headline) => headline.into(),
        None if lines.is_empty() || symptom.kind != Kind::Message => symptom.subject.clone(),
        None => lines.join(": "),
    }
}

/// The percentile that moved most.
fn slowdown(before: Percentiles, during: Percentiles) -> String {
    let growth = |before: f64, during: f64| during / before.max(0.5);
    let (name, from, to) = match growth(before.p95, during.p95) {
        tail if tail >= 1.5 && growth(before.p50, during.p50) < 3.0 * tail => ("p95", before.p95, during.p95),
        _ if growth(before.p50, during.p50) >= 1.3 => ("p50", before.p50, during.p50),
        _ => ("p99", before.p99, during.p99),
    };
    format!("{name} {} → {}", millis(from), millis(to))
}

fn percentiles(stats: &Stats) -> String {
    stats.latency_ms.map_or("no latencies".into(), |seen| {
        format!("p50 {}, p95 {}, p99 {}", millis(seen.p50), millis(seen.p95), millis(seen.p99))
    })
}

pub fn values(before: &Stats, during: &Stats) -> std::collections::BTreeMap<String, f64> {
    let of = |side: &'static str, stats: &Stats| {
        let latency = stats
            .latency_ms
            .into_iter()
            .flat_map(|seen| [("p50_ms", seen.p50), ("p95_ms", seen.p95), ("p99_ms", seen.p99)]);
        let all = [("count", stats.count as f64), ("failed", stats.failed as f64)]
            .into_iter()
            .chain(latency)
            .chain(stats.mean.map(|mean| ("mean", mean)));
        all.map(move |(name, value)| (format!("{side}_{name}"), (value * 1000.0).round() / 1000.0))
    };
    of("before", before).chain(of("during", during)).collect()
}

/// `own` is the investigated service, whose name goes without saying.
pub fn symptom(symptom: &Symptom, own: impl Fn(&str) -> bool) -> Fact {
    let Symptom { before, during, other, .. } = symptom;
    let service = say::service(&symptom.service);
    let place = if own(&symptom.service) { String::new() } else { format!(" in {service}") };
    let subject = match (symptom.kind, symptom.subject.is_empty()) {
        (Kind::Call, _) => format!(
            "calls to {}{place}",
            if other.is_empty() { quote(&symptom.subject) } else { other.clone() }
        ),
        (_, true) if place.is_empty() => "requests as a whole".into(),
        (_, true) => format!("requests to {service}"),
        _ => format!("{}{place}", quote(&symptom.subject)),
    };
    let traffic =
        if symptom.subject.is_empty() { format!("traffic{place}") } else { format!("traffic on {subject}") };
    let means = format!("{} → {}", number(before.mean.unwrap_or(0.0)), number(during.mean.unwrap_or(0.0)));
    let times = format!("{} → {}", millis(before.mean.unwrap_or(0.0)), millis(during.mean.unwrap_or(0.0)));
    let rates = format!("{} → {} a minute", number(before.per_minute()), number(during.per_minute()));
    let share = |part: fn(&Stats) -> u64| {
        let usual = if before.count == 0 {
            String::new()
        } else {
            format!(", up from {}", percent(part(before) as f64 / before.count as f64))
        };
        format!(
            "{} of {} ({}{usual})",
            count(part(during)),
            count(during.count),
            percent(part(during) as f64 / during.count.max(1) as f64)
        )
    };
    let message = format!("{}{place}", quote(&wording(symptom)));
    let brief = match symptom.what {
        What::Slower | What::SlowStatement => match before
            .latency_ms
            .zip(during.latency_ms)
            .filter(|(from, to)| symptom.what == What::Slower || to.p50 > 1.5 * from.p50)
        {
            Some((from, to)) => format!("{subject} got slower: {}", slowdown(from, to)),
            None => format!(
                "{subject} was logged as slow {}, against {} before",
                several(during.count, "time"),
                count(before.count)
            ),
        },
        What::Failing => format!("{subject} failed: {}", share(|stats| stats.failed)),
        What::Rejected if symptom.status == 0 => {
            format!("{subject} answered 4xx: {}", share(|stats| stats.rejected))
        }
        What::Rejected => format!(
            "{subject} answered 4xx, most recently {}: {}",
            symptom.status,
            share(|stats| stats.rejected)
        ),
        What::MoreQueries => format!("{subject} went from {} queries a request", means.replace('→', "to")),
        What::MoreCalls => {
            let target = symptom.routes.first().map_or(String::new(), |route| format!(" ({})", quote(route)));
            format!(
                "{subject} went from {} calls a request to {}{target}",
                means.replace('→', "to"),
                say::service(other)
            )
        }
        What::Bigger => format!("responses of {subject} grew: {means} bytes"),
        What::Busier if other.is_empty() => format!("{traffic} rose: {rates}"),
        What::Busier => format!(
            "{traffic} rose: {rates}, at least {} of {} requests from {other}",
            number(during.mean.unwrap_or(0.0)),
            count(during.count)
        ),
        What::Complaint | What::Chatter if before.seconds == 0.0 => {
            format!("{message} was logged {}", several(during.count, "time"))
        }
        What::Complaint | What::Chatter if before.count == 0 => {
            format!("{message} is new: {}", several(during.count, "time"))
        }
        What::Complaint | What::Chatter => format!("{message} surged: {rates}"),
        What::Novelty => format!("{message} was first logged at {}", say::clock(symptom.start)),
        What::Gauge(_) => {
            let moved = format!("{subject} {}: {means}", if symptom.gradual { "drifted" } else { "moved" });
            match before.count.min(during.count) {
                few @ ..ENOUGH_READINGS => format!("{moved}, roughly, from only {}", several(few, "reading")),
                _ => moved,
            }
        }
        What::OwnTime => format!("the time spent inside {subject} itself rose: {times}"),
        What::Transit => format!("the time lost between {service} and {other} rose: {times}"),
        What::Errs => {
            let [usual, now] = [before, during].map(|stats| percent(stats.mean.unwrap_or(0.0)));
            format!("{subject} logs the error {} in {now} of requests, up from {usual}", quote(other))
        }
        What::Skips => {
            let [usual, now] = [before, during].map(|stats| percent(1.0 - stats.mean.unwrap_or(0.0)));
            format!("{subject} leads on to {} in {now} of requests, down from {usual}", quote(other))
        }
    };
    let mut more = format!(
        "from {}; {} before, {} during",
        say::instant(symptom.start),
        several(before.count, "record"),
        count(during.count)
    );
    if matches!(symptom.what, What::Slower | What::SlowStatement) {
        more += &format!("; before: {}; during: {}", percentiles(before), percentiles(during));
    }
    let mut fact = Fact { values: values(before, during), ..Fact::logged(brief, &symptom.quote).with(more) };
    if !symptom.trace.frames.is_empty() {
        let frames = symptom.trace.frames.iter().filter(|frame| !frame.is_library()).take(5).map(|frame| {
            format!("\n  at {}:{} {}", frame.file, frame.line, frame.function).trim_end().to_owned()
        });
        fact.excerpt = clip(&wording(symptom), 300) + &frames.collect::<String>();
    }
    fact
}

/// An error that is no more common during the incident than before it.
pub fn unchanged(found: &Symptom) -> Fact {
    let brief = match found.what {
        What::Failing => format!(
            "{} fails in {} of requests now, and did in {} before",
            quote(&found.subject),
            percent(found.during.failure_share()),
            percent(found.before.failure_share())
        ),
        _ => format!(
            "{} is logged {} times a minute now, and was {} before",
            quote(&wording(found)),
            number(found.during.per_minute()),
            number(found.before.per_minute())
        ),
    };
    Fact { brief, ..symptom(found, |_| true) }
}

pub fn comparison(compared: &Comparison, subject: &str) -> Fact {
    let Comparison { before, during, .. } = compared;
    let latency = before
        .latency_ms
        .zip(during.latency_ms)
        .map_or(String::new(), |(from, to)| format!("p95 {} → {}, ", millis(from.p95), millis(to.p95)));
    let brief = format!(
        "{subject}: {latency}failures {} → {}",
        percent(before.failure_share()),
        percent(during.failure_share())
    );
    let more = format!(
        "{} before, {} after; {} → {} a minute",
        several(before.count, "request"),
        count(during.count),
        number(before.per_minute()),
        number(during.per_minute())
    );
    Fact { values: values(before, during), ..Fact::logged(brief, &compared.source).with(more) }
}

pub fn release(deploy: &Deploy) -> String {
    match &*deploy.name {
        "" => "an unnamed release".into(),
        hash if deploy.revision.as_ref().is_some_and(|revision| revision.starts_with(hash)) => {
            format!("release {hash}")
        }
        name => name.into(),
    }
}

/// The deploy, and how it is known. `relation` places it against the onset.
pub fn deploy(deploy: &Deploy, relation: &str) -> Fact {
    let (verb, basis) = match deploy.basis {
        Basis::DeployLog => ("was deployed", "by the deploy log"),
        Basis::StartUpLine => ("started", "by its start-up line"),
        Basis::VersionField => ("began serving", "by the version in its logs"),
        Basis::Tag if deploy.quote.is_some() => ("started", "by its tag and the restart that followed"),
        Basis::Tag => ("was tagged", "no log shows the deploy, so its tag's date stands in"),
        Basis::AlreadyRunning => (
            "was already running, and dates from",
            "by the version in its logs; the deploy is older than they are",
        ),
        Basis::CommitDates => {
            ("is taken to be live from", "judged by commit dates alone, which may not be what was shipped")
        }
    };
    let verb = if deploy.from_shutdown { "began to replace the old process" } else { verb };
    let at = if verb.ends_with("from") { "" } else { " at" };
    let brief = format!(
        "{} of {} {verb}{at} {}{relation}",
        release(deploy),
        say::service(&deploy.service),
        say::clock(deploy.started)
    );
    let previous = deploy.previous_name.as_ref().map_or(String::new(), |name| {
        format!("; it {} {name}", if deploy.rollback { "rolled back" } else { "replaced" })
    });
    let range = Origin::Range {
        from: deploy.previous.clone().unwrap_or_default(),
        to: deploy.revision.clone().unwrap_or_default(),
    };
    let fact = deploy.quote.as_ref().map_or(Fact::new(&brief, range), |quote| Fact::logged(&brief, quote));
    fact.with(format!("{}, {basis}{previous}", say::instant(deploy.started)))
}

pub fn mention(mention: &Mention, relation: &str) -> Fact {
    let what = match mention.act {
        Act::Flag => format!("flag {} was changed", quote(&mention.text)),
        Act::Upgrade => format!("the package upgrade of {} was made", quote(&mention.text)),
        _ => format!("{} logged {}", say::service(&mention.service), quote(&mention.text)),
    };
    Fact::logged(format!("{what} at {}{relation}", say::clock(mention.time)), &mention.quote)
        .with(say::instant(mention.time))
}

/// How a time lies against the onset, to follow it in a sentence.
pub fn relation(time: i64, onset: i64) -> String {
    match onset - time {
        gap if gap.abs() < 2 * coroner_tools::time::SECOND => ", the moment of the onset".into(),
        gap => format!(", {} {} the onset", say::duration(gap), if gap > 0 { "before" } else { "after" }),
    }
}
