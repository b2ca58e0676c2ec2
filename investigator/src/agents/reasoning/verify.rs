//! Measures whether a model's blame holds. It must name a mark: text that singles out the records that went wrong.

use coroner_tools::{
    code::{is_logging, words},
    measure::Stats,
    query::Query,
    services,
};

use crate::{
    case::{Case, Finding},
    evidence::{Fact, Origin},
    report::Cause,
    say::{quote, short},
    toolbox::{Toolbox, describe_query},
};

const SHORTEST_MARK: usize = 5;
/// Reading every diff of a larger release to rule the others out would take too long.
const MOST_SUSPECTS: usize = 300;

pub fn commit(tools: &Toolbox, case: &Case, name: &str, mark: &str) -> Result<Finding, String> {
    let shipped = case
        .history
        .deploys
        .iter()
        .filter_map(|(_, shipment)| shipment.as_ref())
        .flat_map(|shipment| &shipment.suspects);
    let live: Vec<&String> =
        shipped.filter(|suspect| suspect.alibi.is_none()).map(|suspect| &suspect.commit).collect();
    let blamed = live
        .iter()
        .find(|commit| name.len() >= 7 && commit.starts_with(name))
        .filter(|_| live.len() <= MOST_SUSPECTS);
    let blamed = *blamed.ok_or("the commit that it blames is not among those that could have caused this")?;
    let in_logs = troubled(tools, case, mark)?;
    // A commit that only writes the mark to the log did not cause what it marks.
    let is_marked = |line: &str| {
        line.starts_with(['+', '-'])
            && line.to_lowercase().contains(&mark.to_lowercase())
            && !is_logging(&line[1..])
    };
    let repo = tools.repo(blamed)?;
    let patch = repo.patch(None, blamed, None)?;
    let lines: Vec<&str> = patch.lines().collect();
    let place = lines
        .iter()
        .position(|line| is_marked(line))
        .ok_or_else(|| format!("{} changed no code with the mark in it", short(blamed)))?;
    let has_it = |other: &&&String| {
        **other != blamed && repo.patch(None, other, None).is_ok_and(|patch| patch.lines().any(is_marked))
    };
    if let Some(other) = live.iter().find(has_it) {
        return Err(format!("{} changed code with the mark too, so it singles out neither", short(other)));
    }
    let path =
        lines[..place].iter().rev().find_map(|line| line.strip_prefix("=== ")).unwrap_or_default().to_owned();
    let hunk = lines[..place].iter().rposition(|line| line.starts_with("@@")).unwrap_or(0);
    let start: u32 = lines[hunk]
        .split(['+', ','])
        .nth(2)
        .and_then(|number| number.split(' ').next()?.parse().ok())
        .unwrap_or(1);
    let line = start + lines[hunk + 1..place].iter().filter(|line| !line.starts_with('-')).count() as u32;
    let does = format!("changed code with {} in it, which marks the records that went wrong", quote(mark));
    let in_code = Fact {
        excerpt: lines[(hunk + 1).max(place.saturating_sub(6))..lines.len().min(place + 7)].join("\n"),
        ..Fact::new(
            format!("{} {does}", short(blamed)),
            Origin::Commit { commit: blamed.clone(), path: path.clone(), line },
        )
    };
    let in_code =
        in_code.with(format!("in {}; its subject is {}", quote(&path), quote(&repo.identify(blamed)?.1)));
    Ok(Finding { cause: Cause::Change, culprit: blamed.clone(), does, facts: vec![in_code, in_logs] })
}

pub fn dependency(tools: &Toolbox, case: &Case, name: &str, mark: &str) -> Result<Finding, String> {
    let name = services::tidy(name);
    if name.len() < 2
        || case.measured.is_own(&name)
        || !words::split(mark).contains(&name.to_lowercase()) && !mark.contains(&name)
    {
        return Err("the mark does not name the dependency that it blames".into());
    }
    let facts = vec![troubled(tools, case, mark)?];
    Ok(Finding {
        cause: Cause::Dependency,
        culprit: name,
        does: "is named in the records that went wrong".into(),
        facts,
    })
}

/// The evidence that records with the mark fail or are slow now, as they were not before and as the others are not.
fn troubled(tools: &Toolbox, case: &Case, mark: &str) -> Result<Fact, String> {
    if mark.len() < SHORTEST_MARK || words::is_common(&mark.to_lowercase()) {
        return Err("it gave no mark that is long and rare enough to check".into());
    }
    let query = Query { contains: Some(mark.into()), ..Query::default() };
    let (answer, split) = tools.ask(&query, None)?;
    let problems = |query: &Query| {
        tools.ask(&Query { problems_only: Some(true), ..query.clone() }, None).map(|(answer, _)| answer.whole)
    };
    let ([_, marked], [earlier, failing], [_, all_failing]) =
        (answer.whole, problems(&query)?, problems(&Query::default())?);
    let fails = 2 * failing.count >= marked.count
        && failing.per_minute() >= 5.0 * earlier.per_minute()
        && 3 * failing.count >= all_failing.count;
    let median = |stats: &Stats| stats.latency_ms.map(|seen| seen.p50);
    let whole = case.measured.overview.whole.as_ref();
    let usual = median(&answer.whole[0]).or(whole.and_then(|whole| median(&whole.before)));
    let is_slow = median(&marked).zip(usual).is_some_and(|(now, usual)| now >= 3.0 * usual);
    // What every request carries tells none apart.
    let is_everywhere = whole.is_some_and(|whole| marked.count * 10 >= whole.during.count * 9);
    if marked.count < 3 || !(fails || is_slow) || is_everywhere {
        return Err(format!("{} does not single out the records that went wrong", quote(mark)));
    }
    let origin = Origin::Query {
        tool: "query_events".into(),
        arguments: serde_json::json!({"contains": mark}).to_string(),
    };
    Ok(describe_query(&query, &answer, split, origin))
}
