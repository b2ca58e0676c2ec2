//! Work that stops leaves no error and no slow request, only a message that is no longer logged.

use super::{
    describe::Describer,
    series::Series,
    symptom::{Symptom, What},
};
use crate::{
    parse::{Kind, Level},
    services,
    time::Window,
};

const FEWEST: u64 = 50;

/// The commonest message that was logged steadily, and ended within `near` while other logs went on.
pub(super) fn of(
    describer: &Describer,
    messages: &[Series],
    covered: Window,
    near: Window,
) -> Option<Symptom> {
    let has_stopped = |series: &&Series| {
        let (first, last) = (series.first().time, series.last_time());
        let longest_gap = series.cells.windows(2).map(|pair| pair[1].start - pair[0].start).max();
        series.key.kind == Kind::Message
            && series.key.level <= Level::Info
            && !services::is_datastore(&series.key.service)
            && series.count() >= FEWEST
            && near.holds(last)
            && 2 * (last - first) > last - covered.since
            && longest_gap.is_some_and(|gap| covered.until - last > 6 * gap)
    };
    let series = messages.iter().filter(has_stopped).max_by_key(|series| series.count())?;
    let symptom = Symptom::new(What::Chatter, Kind::Message, &series.key.service, &series.key.text);
    let steady = Window::new(covered.since, series.last_time() + 1);
    let found = describer.over(symptom, &[series], Window::new(covered.since, covered.since), steady);
    Some(Symptom { end: Some(series.last_time()), ..found })
}
