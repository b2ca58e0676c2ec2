//! Tools that ask the logs, and the service's database, new questions.

use std::time::Duration;

use coroner_tools::{
    measure::Stats,
    query::{Answer, GroupBy, Query},
    sandbox::{Job, Sandbox},
    scan::Scan,
    time::{HOUR, Micros, Window},
};
use serde::Deserialize;

use super::{Arguments, Outcome, Toolbox};
use crate::{
    evidence::{Fact, Origin},
    facts,
    say::{self, count, millis, quote, several},
};

const MOST_GROUPS: usize = 12;
const MOST_EXPORTED: usize = 64 << 20;

impl Toolbox<'_> {
    /// What the incident's measurements covered and its onset or, with no incident, the last hours of the logs.
    fn stretch(&self) -> (std::sync::Arc<coroner_tools::input::Logs>, Scan, Micros) {
        let measured = self.case.map(|case| &case.measured);
        let covered = measured.and_then(|measured| measured.covered);
        let logs = self.workspace.logs(self.request, covered, self.cancel);
        let end = || logs.end().unwrap_or(coroner_tools::time::now()) + 1;
        let window = covered.unwrap_or_else(|| Window::new(end() - 6 * HOUR, end())).within(logs.whole);
        let split = measured.map_or(window.until - HOUR / 4, |measured| measured.split().since);
        (logs, Scan { cancel: self.cancel.clone(), ..Scan::of(window) }, split)
    }

    /// With the time that it is split at.
    pub fn ask(&self, query: &Query, split: Option<Micros>) -> Result<(Answer, Micros), String> {
        let (logs, scan, onset) = self.stretch();
        if logs.files.is_empty() {
            return Err(logs.explain_emptiness());
        }
        Ok((logs.query(query, &scan, split.unwrap_or(onset)), split.unwrap_or(onset)))
    }
}

pub(super) fn list(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    let logs = tools.stretch().0;
    let files = logs
        .files
        .iter()
        .map(|file| format!("{}: {}, of {}", file.name(), file.format.name, say::service(&file.service)));
    let excerpt = files.chain(logs.unusable.iter().map(ToString::to_string)).collect::<Vec<_>>().join("\n");
    Ok(vec![Fact {
        excerpt,
        ..Fact::new(format!("there are {}", several(logs.files.len() as u64, "log")), arguments.origin())
    }])
}

fn figures([before, after]: &[Stats; 2]) -> String {
    let mut text =
        format!("{} → {} a minute", say::number(before.per_minute()), say::number(after.per_minute()));
    if before.failed + after.failed > 0 {
        text += &format!(
            ", failed {} → {}",
            say::percent(before.failure_share()),
            say::percent(after.failure_share())
        );
    }
    let shown = |stats: &Stats, pick: fn(coroner_tools::summary::Percentiles) -> f64| {
        stats.latency_ms.map_or("none".into(), |seen| millis(pick(seen)))
    };
    if before.latency_ms.or(after.latency_ms).is_some() {
        text += &format!(", p50 {} → {}", shown(before, |seen| seen.p50), shown(after, |seen| seen.p50));
        text += &format!(", p95 {} → {}", shown(before, |seen| seen.p95), shown(after, |seen| seen.p95));
    }
    text
}

pub(super) fn query(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    let query = Query::deserialize(arguments.values).map_err(|error| error.to_string())?;
    let at = arguments
        .optional("at")
        .map(|at| at.parse::<jiff::Timestamp>().map_err(|error| error.to_string()))
        .transpose()?;
    let (answer, split) = tools.ask(&query, at.map(|at| at.as_microsecond()))?;
    let route = |(name, stats): &(String, [Stats; 2])| {
        Fact::new(format!("{}: {}", quote(name), figures(stats)), arguments.origin())
    };
    // A sum would count each request once for a proxy and once for its application.
    let mut facts =
        match query.group_by == Some(GroupBy::Route) && query.route.is_some() && answer.groups.len() > 1 {
            true => answer.groups.iter().take(6).map(route).collect(),
            false => vec![describe(&query, &answer, split, arguments.origin())],
        };
    let gaps = tools
        .stretch()
        .0
        .unusable
        .iter()
        .take(1)
        .map(|problem| format!("not all could be searched: {problem}"))
        .collect::<Vec<_>>();
    facts.extend(gaps.into_iter().map(|gap| Fact::new(gap, Origin::Inputs)));
    Ok(facts)
}

pub fn describe(query: &Query, answer: &Answer, split: Micros, origin: Origin) -> Fact {
    let [before, after] = &answer.whole;
    let conditions = [("with", &query.contains), ("on", &query.route), ("in", &query.file)];
    let what: String = conditions
        .iter()
        .filter_map(|(word, value)| Some(format!(" {word} {}", quote(value.as_ref()?))))
        .collect();
    let noun = if query.problems_only == Some(true) { "failure or warning record" } else { "record" };
    let brief = match before.count + after.count {
        0 => format!("no {noun}{what} was found"),
        _ => format!(
            "{}{what} from {} on, and {} before: {}",
            several(after.count, noun),
            say::clock(split),
            count(before.count),
            figures(&answer.whole)
        ),
    };
    let most = if query.group_by == Some(GroupBy::Minute) { 90 } else { MOST_GROUPS };
    let first = if most > MOST_GROUPS {
        answer.groups.iter().filter(|(_, [_, after])| after.count == 0).count().saturating_sub(most / 2)
    } else {
        0
    };
    let groups = answer.groups.iter().filter(|_| query.group_by.is_some()).skip(first).take(most);
    let groups = groups.map(|(name, stats)| {
        format!("{name}: {} and {} records; {}", count(stats[0].count), count(stats[1].count), figures(stats))
    });
    let samples = answer
        .samples
        .iter()
        .filter(|_| query.group_by.is_none())
        .map(|sample| sample.text.trim_end().to_owned());
    Fact {
        excerpt: groups.chain(samples).collect::<Vec<_>>().join("\n"),
        values: facts::values(before, after),
        ..Fact::new(brief, origin)
    }
}

/// The script sees redacted copies, since it could spell a secret in a way that redaction would not know.
pub(super) fn script(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    let (sandbox, (logs, scan, _)) = (Sandbox::find().ok_or("there is no sandbox")?, tools.stretch());
    let disk = |error: std::io::Error| format!("the temporary folder cannot be written to: {error}");
    let (inputs, scratch) = (tempfile::tempdir().map_err(disk)?, tempfile::tempdir().map_err(disk)?);
    let is_whole = logs.export(&scan, inputs.path(), MOST_EXPORTED).map_err(disk)?;
    let command = ["sh".into(), "-c".into(), arguments.text("script")?.into()];
    let readable = vec![(inputs.path().into(), "/logs".into())];
    let job = Job {
        command: &command,
        writable: scratch.path(),
        readable,
        timeout: Duration::from_secs(20),
        memory_mib: 512,
    };
    let ran = sandbox.run(&job, tools.cancel)?;
    let seen = if is_whole { "" } else { ", having seen only the start of the logs" };
    let origin = Origin::Script { text: coroner_tools::redact::excerpt(&command[2], 600) };
    Ok(vec![Fact {
        excerpt: ran.output.clone(),
        ..Fact::new(format!("a script that the model wrote {}{seen}", ran.ending()), origin)
    }])
}

pub(super) fn sql(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    let rows = tools
        .workspace
        .equipment
        .database
        .as_ref()
        .ok_or("there is no database")?
        .select(arguments.text("sql")?)?;
    Ok(vec![Fact {
        excerpt: rows.join("\n"),
        ..Fact::new(format!("the database gave {}", several(rows.len() as u64, "row")), arguments.origin())
    }])
}
