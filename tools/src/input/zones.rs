//! Corrects the zone of files whose times state none, where other files prove it.

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::tz::{Offset, TimeZone};

use super::LogFile;
use crate::time::{HOUR, MINUTE, Micros, SECOND, Window, timestamp};

const STEP: Micros = 15 * MINUTE;
const TOLERANCE: Micros = MINUTE;

pub(super) fn align(files: &mut [LogFile]) {
    let (mut unsure, sure): (Vec<_>, Vec<_>) = files.iter_mut().partition(|file| file.format.assumed.zone);
    unsure.retain(|file| !file.zone_is_set);
    // The zones that the machines in these logs are known to be in.
    let mut stated: BTreeSet<Micros> =
        unsure.iter().chain(&sure).filter_map(|file| file.format.clock.stated_offset).chain([0]).collect();
    let ids: HashMap<&[u8], Micros> =
        sure.iter().flat_map(|file| &file.trial.ids).map(|(id, time)| (&id[..], *time)).collect();
    let mut busiest: Vec<_> = sure.iter().collect();
    busiest.sort_by_key(|file| std::cmp::Reverse(file.input.size));
    let spans =
        std::cell::LazyCell::new(|| busiest.iter().take(3).filter_map(|file| span(file)).collect::<Vec<_>>());
    // A busy file's proven zone is then known for the quiet ones.
    unsure.sort_by_key(|file| std::cmp::Reverse(file.trial.times.len()));
    for file in unsure {
        let current =
            i64::from(file.format.clock.zone.to_offset(timestamp(file.first_time())).seconds()) * SECOND;
        let siblings = sure
            .iter()
            .filter(|other| other.service == file.service && crate::services::is_proxy(&file.service));
        let sibling = siblings.filter_map(|other| other.format.clock.stated_offset).next();
        let proof = by_ids(file, &ids).map(|error| (error, "request ids in other logs show"));
        // A file's lines in UTC may be its runtime's, but any other offset is its machine's.
        let own = file.format.clock.stated_offset.filter(|offset| *offset != 0);
        let proof = proof.or_else(|| Some((own? - current, "its other lines state")));
        let proof = proof.or_else(|| Some((sibling? - current, "the same server's other log states")));
        let proof = proof.or_else(|| {
            Some((
                by_span(file, &spans)
                    .or_else(|| by_overlap(file, &spans, stated.iter().map(|offset| offset - current)))?,
                "the times of the other logs show",
            ))
        });
        let Some((error, why)) =
            proof.filter(|(error, _)| *error != 0 && (current + error).abs() <= 14 * HOUR)
        else {
            continue;
        };
        if let Ok(offset) = Offset::from_seconds(((current + error) / SECOND) as i32) {
            file.format.clock.zone = TimeZone::fixed(offset);
            stated.insert(current + error);
            file.trial.times.iter_mut().for_each(|time| *time -= error);
            file.notes.push(format!("times state no clear zone and were read as UTC{offset}, which {why}"));
        }
    }
}

fn span(file: &LogFile) -> Option<Window> {
    Some(Window::new(file.first_time(), file.last_time()?))
}

/// The nearest multiple of 15 minutes, if it is near.
fn whole_steps(difference: Micros) -> Option<Micros> {
    Some((difference + STEP / 2).div_euclid(STEP) * STEP)
        .filter(|rounded| (difference - rounded).abs() <= TOLERANCE)
}

/// How far ahead the file's times run, by requests that both sides logged.
fn by_ids(file: &LogFile, ids: &HashMap<&[u8], Micros>) -> Option<Micros> {
    let shared = file
        .trial
        .ids
        .iter()
        .filter(|(id, _)| id.len() >= 8)
        .filter_map(|(id, time)| Some(time - ids.get(&id[..])?));
    let mut differences: Vec<Micros> = shared.collect();
    differences.sort_unstable();
    whole_steps(*differences.get(differences.len() / 2).filter(|_| differences.len() >= 3)?)
}

/// How far ahead the file's times run, where it covers another file's stretch of time after exactly one shift.
fn by_span(file: &LogFile, others: &[Window]) -> Option<Micros> {
    let own = span(file).filter(|_| file.trial.times.len() >= 5)?;
    // A quiet log starts a little after a busy one, and ends a little before.
    let typical_gap = own.length() / file.trial.times.len() as i64;
    let fits = |other: &Window, error: Micros| {
        let (late, early) = (own.since - error - other.since, other.until - (own.until - error));
        late.min(early) >= -TOLERANCE && late.max(early) <= TOLERANCE + 4 * typical_gap
    };
    let mut fitting =
        (-104..=104).map(|steps| steps * STEP).filter(|error| others.iter().any(|other| fits(other, *error)));
    fitting.next().filter(|_| fitting.next().is_none())
}

/// The same for a quiet file that lies wholly outside the others' time, and inside it in exactly one known zone.
fn by_overlap(file: &LogFile, others: &[Window], errors: impl Iterator<Item = Micros>) -> Option<Micros> {
    let (own, busiest) = (span(file)?, others.first()?);
    let inside = |error: &Micros| {
        own.since - error >= busiest.since - TOLERANCE && own.until - error <= busiest.until + TOLERANCE
    };
    let is_apart = own.until < busiest.since || own.since > busiest.until;
    let mut fitting = errors.filter(inside).filter(|_| is_apart);
    fitting.next().filter(|_| fitting.next().is_none())
}
