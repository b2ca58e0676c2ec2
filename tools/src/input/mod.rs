//! Finds log files, opens them, and cuts them into blocks of whole records.

mod attached;
mod blocks;
mod discover;
mod documents;
mod open;
mod overlap;
mod seek;
mod spool;
mod zones;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::prelude::*;

pub use attached::attached_text;
pub(crate) use blocks::{Blocks, LONGEST_LINE};
pub use discover::Unusable;
use open::Input;
pub(crate) use overlap::Overlap;
pub(crate) use seek::Range;
pub use spool::Spool;

use crate::{
    parse::{Format, Trial, UnitBasis},
    remote::Fetched,
    rules::FormatRule,
    services,
    time::{self, Clock, Micros, Window},
};

/// How much of a file's start decides its format. More is read where that holds no record.
const SAMPLES: [usize; 2] = [32 << 10, 2 << 20];

/// A file whose format is known.
pub struct LogFile {
    pub(crate) input: Input,
    pub format: Format,
    /// The name shared by the file's rotated set.
    pub stream: Arc<str>,
    /// The service of records that name none.
    pub service: Arc<str>,
    /// What was assumed in reading it, in sentences.
    pub notes: Vec<String>,
    /// The next file of the rotated set, which may repeat this one's end.
    pub(crate) successor: Option<usize>,
    zone_is_set: bool,
    sample: Vec<u8>,
    trial: Trial,
}

/// The logs that a user pointed at.
pub struct Logs {
    pub files: Vec<LogFile>,
    pub unusable: Vec<Unusable>,
    /// The stretch that no source was cut short in. Outside it, a cut would look like a change in traffic.
    pub whole: Window,
    /// The service under investigation, whose spelling wins over the logs'.
    pub(crate) service: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub rules: Vec<FormatRule>,
    pub service: Option<String>,
    /// A time near the incident, which supplies missing years. Without it, a file's own age does.
    pub near: Option<Micros>,
    /// Where any are given, no link is followed out of these folders.
    pub roots: Vec<PathBuf>,
}

impl Logs {
    /// Finds the files behind paths, folders, globs and `-`, and works out their formats.
    pub fn open(places: &[String], options: &Options) -> Self {
        Self::with_fetched(places, Vec::new(), options)
    }

    pub fn with_fetched(places: &[String], fetched: Vec<Fetched>, options: &Options) -> Self {
        let (mut inputs, mut unusable) = discover::discover(places, &options.roots);
        let mut whole = Window::ALL;
        for source in fetched {
            let (spooled, mut shortfalls) =
                (source.spools.into_iter().map(Input::spooled), source.shortfalls);
            inputs.extend(
                spooled.filter_map(|input| input.map_err(|error| shortfalls.push(error.to_string())).ok()),
            );
            unusable.extend(
                (!shortfalls.is_empty()).then(|| Unusable::Fetched(source.name, shortfalls.join("; "))),
            );
            whole = source.whole.map_or(whole, |held| whole.within(held));
        }
        let probed: Vec<_> =
            inputs.into_par_iter().map(|input| LogFile::probe(input, options, options.near)).collect();
        let mut files = Vec::new();
        probed.into_iter().for_each(|file| {
            file.map(|file| files.push(file)).unwrap_or_else(|problem| unusable.push(problem))
        });
        let ends = files.iter().filter(|file| file.input.is_truncated).filter_map(LogFile::last_time);
        let mut logs = Self {
            whole: Window { until: ends.fold(whole.until, Micros::min), ..whole },
            files,
            unusable,
            service: options.service.as_deref().map(|name| services::tidy(name).into()),
        };
        if options.near.is_none() {
            logs.borrow_years(options);
        }
        zones::align(&mut logs.files);
        overlap::link(&mut logs.files);
        logs.files.iter_mut().for_each(LogFile::disclose);
        logs
    }

    /// Why there are no files, a line for each of the first few places.
    pub fn explain_emptiness(&self) -> String {
        self.unusable.iter().take(5).map(ToString::to_string).collect::<Vec<_>>().join("\n")
    }

    /// The last time in the files whose end is cheap to read.
    pub fn end(&self) -> Option<Micros> {
        self.files.par_iter().filter_map(|file| file.input.is_seekable().then(|| file.last_time())?).max()
    }

    /// Files that state their year say better than a file's age which year the others mean.
    fn borrow_years(&mut self, options: &Options) {
        let vague = |file: &LogFile| {
            file.format.assumed.year || file.format.assumed.date || file.format.assumed.order.is_some()
        };
        let dated = self
            .files
            .iter()
            .filter(|file| !vague(file))
            .filter_map(|file| file.trial.times.last())
            .max()
            .copied();
        for file in self.files.iter_mut().filter(|file| dated.is_some() && vague(file)) {
            if let Ok(better) = LogFile::probe(file.input.clone(), options, dated) {
                *file = better;
            }
        }
    }
}

impl LogFile {
    pub fn name(&self) -> &str {
        &self.input.name
    }

    /// Whether its name says that it records deploys or other changes.
    pub(crate) fn is_change_log(&self) -> bool {
        ["deploy", "release", "revision", "rollout", "change", "flag"]
            .iter()
            .any(|word| self.stream.split('-').any(|part| part.starts_with(word)))
    }

    fn probe(mut input: Input, options: &Options, near: Option<Micros>) -> Result<Self, Unusable> {
        let rule = FormatRule::covering(&options.rules, Path::new(&input.name));
        let zone = rule.zone.as_deref().and_then(time::parse_zone).unwrap_or_else(jiff::tz::TimeZone::system);
        let clock = Clock::new(zone, near.unwrap_or(input.modified));
        let failed = |name: &str, error: io::Error| Unusable::Unreadable(name.to_owned(), error.to_string());
        input.sniff().map_err(|error| failed(&input.name, error))?;
        if input.is_archive {
            return Err(Unusable::Archive(input.name));
        }
        let mut sample = Vec::new();
        for size in SAMPLES {
            sample = Blocks::sample(&input, size).map_err(|error| failed(&input.name, error))?;
            if is_binary(&sample) {
                return Err(Unusable::Binary(input.name));
            }
            let format = Format::detect(&sample, &rule, clock.clone());
            let (trial, _) = format.trial(&sample, 1);
            if trial.times.is_empty() {
                continue;
            }
            let stream = services::stream_of(Path::new(&input.name));
            let service = (rule.service.as_deref().map(services::tidy))
                .or_else(|| trial.only_service().map(services::tidy))
                .or_else(|| services::of_path(Path::new(&input.name), input.depth))
                .or_else(|| {
                    ["postgresql", "mysql", "haproxy"]
                        .into_iter()
                        .find(|name| format.name.starts_with(name))
                        .map(String::from)
                })
                .or_else(|| options.service.as_deref().map(services::tidy))
                .unwrap_or_default();
            let (stream, service, zone_is_set) = (stream.into(), service.into(), rule.zone.is_some());
            return Ok(Self {
                input,
                format,
                stream,
                service,
                notes: Vec::new(),
                successor: None,
                zone_is_set,
                sample,
                trial,
            });
        }
        Err(if sample.trim_ascii().is_empty() {
            Unusable::Empty(input.name)
        } else {
            Unusable::Timeless(input.name)
        })
    }

    fn first_time(&self) -> Micros {
        self.trial.times.iter().copied().min().unwrap_or_default()
    }

    fn last_time(&self) -> Option<Micros> {
        let (tail, is_whole) = self.input.tail().ok()??;
        self.format.trial(&tail, u64::from(is_whole)).0.times.into_iter().max()
    }

    fn disclose(&mut self) {
        let assumed = self.format.assumed;
        if assumed.zone && self.notes.is_empty() {
            let zone = &self.format.clock.zone;
            let offset = zone.to_offset(time::timestamp(self.first_time()));
            let name = zone.iana_name().map_or_else(|| format!("UTC{offset}"), String::from);
            let whose = if self.zone_is_set { "the configured zone" } else { "this machine's zone" };
            self.notes.push(format!("times state no clear zone and were read in {whose}, {name}"));
        }
        if assumed.date {
            self.notes.push("times state no date, so the day nearest the incident was used".into());
        }
        if let Some(order) = assumed.order {
            let order = order.describe();
            self.notes.push(format!("dates are ambiguous and were read {order}, which is nearest the incident; set `date_order` if not"));
        }
        if let Some((unit, UnitBasis::Size)) = self.format.unit_basis {
            self.notes.push(format!(
                "latencies state no unit and were taken for {} by their size; set `unit` if not",
                unit.name()
            ));
        }
        self.notes.append(&mut self.format.unheeded);
        // Thousands of files would otherwise keep their samples.
        self.sample = crate::bytes::split_line(&self.sample).0.to_vec();
        self.trial = Trial::default();
    }
}

fn is_binary(sample: &[u8]) -> bool {
    let controls = sample.iter().filter(|byte| matches!(byte, 0..=8 | 14..=26 | 28..=31)).count();
    controls * 50 > sample.len()
}

/// Groups the positions of items by a key.
fn groups<K: Ord>(files: &[LogFile], key: impl Fn(&LogFile) -> K) -> impl Iterator<Item = Vec<usize>> {
    let mut groups = BTreeMap::<K, Vec<usize>>::new();
    files.iter().enumerate().for_each(|(index, file)| groups.entry(key(file)).or_default().push(index));
    groups.into_values()
}
