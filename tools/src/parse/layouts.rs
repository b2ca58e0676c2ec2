//! Formats described by a regular expression whose groups are named like fields.

use std::sync::OnceLock;

use bstr::ByteSlice;
use regex::bytes::{CaptureLocations, Regex, RegexBuilder};

use super::{
    fields::Fields,
    keys::Keys,
    names::{Meaning, Role},
    value::leading_number,
};
use crate::rules::FormatRule;

struct Known {
    name: &'static str,
    /// Text in a record's first line that makes the pattern worth trying.
    hint: &'static str,
    /// Groups named `part…` are seconds that add up to the latency. One named `time_utc` is in UTC.
    pattern: &'static str,
}

const KNOWN: &[Known] = &[
    Known {
        name: "haproxy",
        hint: " HTTP/",
        pattern: r#"^(?:\S+: )?(?P<client>\S+):\d+ \[(?P<time>[^\]]+)\] \S+ \S+ (?:-?\d+/){4}\+?(?P<duration_ms>\d+) (?P<status>-?\d+) \+?(?P<bytes>\d+) .* "(?P<request>[^"]*)"#,
    },
    Known {
        name: "aws-load-balancer",
        hint: " HTTP/",
        pattern: r#"^(?:\w+ )?(?P<time>\S+Z) \S+ (?P<client>\S+):\d+ \S+ (?P<part1>\S+) (?P<part2>\S+) (?P<part3>\S+) (?P<status>\S+) \S+ \d+ (?P<bytes>\d+) "(?P<request>[^"]*)"#,
    },
    Known {
        name: "uwsgi",
        hint: " => generated ",
        pattern: r"^\[pid: [^\]]*\] (?P<client>\S+) \([^)]*\) \{[^}]*\} \[(?P<time>[^\]]+)\] (?P<request>\S+ \S+) => generated (?P<bytes>\d+) bytes in (?P<duration>\d+ \w+) [^(]*(?:\(\) )?\(\S+ (?P<status>\d+)\)",
    },
    Known {
        name: "squid",
        hint: " TCP_",
        pattern: r"^(?P<time>\d+\.\d+) +(?P<duration_ms>\d+) (?P<client>\S+) \w+/(?P<status>\d+) (?P<bytes>\d+) (?P<request>\S+ \S+)",
    },
    Known {
        name: "postgresql-csv",
        hint: ",\"",
        pattern: r#"^(?P<time>\d{4}-[^,]+),(?:(?:"[^"]*"|[^,"]*),){10}(?P<level>[A-Z]+)\d?,\w{5},"(?P<message>(?:[^"]|"")*)"#,
    },
    Known {
        name: "capistrano",
        hint: " release ",
        pattern: r"^(?P<message>(?:Branch \S+ \(at (?P<revision>\w+)\) deployed as|\S+ rolled back to) release (?P<time_utc>\d{14}))",
    },
    Known {
        name: "mysql-slow",
        hint: "# User@Host:",
        pattern: r"(?s)^# User@Host:.*?# Query_time: (?P<query_time>[\d.]+).*?SET timestamp=(?P<time>\d+)[^;]*;\s+(?P<statement>[^;]*)",
    },
];

impl Known {
    fn compiled(index: usize) -> &'static Regex {
        static COMPILED: [OnceLock<Regex>; KNOWN.len()] = [const { OnceLock::new() }; KNOWN.len()];
        COMPILED[index].get_or_init(|| {
            RegexBuilder::new(KNOWN[index].pattern).unicode(false).build().expect("a valid built-in layout")
        })
    }
}

#[derive(Clone)]
pub struct Layout {
    pub name: &'static str,
    hint: memchr::memmem::Finder<'static>,
    pattern: Regex,
    groups: CaptureLocations,
    meanings: Vec<(usize, Meaning)>,
    parts: Vec<usize>,
}

impl Layout {
    fn new(name: &'static str, hint: &'static str, pattern: Regex, keys: &Keys) -> Self {
        let named = || pattern.capture_names().enumerate().filter_map(|(group, name)| Some((group, name?)));
        Self {
            name,
            hint: memchr::memmem::Finder::new(hint),
            groups: pattern.capture_locations(),
            meanings: named().filter_map(|(group, name)| Some((group, keys.meaning(name)?))).collect(),
            parts: named().filter(|(_, name)| name.starts_with("part")).map(|(group, _)| group).collect(),
            pattern,
        }
    }

    /// The built-in layout that one of the `records` follows.
    pub(super) fn detect<'a>(records: impl Iterator<Item = &'a [u8]>, keys: &Keys) -> Option<Self> {
        for record in records {
            let (line, _) = crate::bytes::split_line(record);
            if super::access::recognise(line).is_some() || line.starts_with(b"{") {
                continue;
            }
            let fits = |index: &usize| {
                line.contains_str(KNOWN[*index].hint) && Known::compiled(*index).is_match(record)
            };
            if let Some(index) = (0..KNOWN.len()).find(fits) {
                // In CSV, a record's later lines hold the hint too.
                let Known { name, hint, .. } = KNOWN[index];
                return Some(Self::new(
                    name,
                    if name.ends_with("csv") { "" } else { hint },
                    Known::compiled(index).clone(),
                    keys,
                ));
            }
        }
        None
    }

    pub(crate) fn from_rule(rule: &FormatRule) -> Result<Option<Self>, String> {
        let (name, pattern) = match (&rule.regex, &rule.log_format) {
            (Some(regex), _) => ("regex", regex.clone()),
            (None, Some(format)) => ("log_format", from_log_format(format)),
            (None, None) => return Ok(None),
        };
        let pattern = Regex::new(&pattern).map_err(|error| format!("{name} cannot be used: {error}"))?;
        let layout = Self::new(name, "", pattern, &Keys::new(rule.fields.clone()));
        if !layout.meanings.iter().any(|(_, meaning)| meaning.role == Role::Time) {
            return Err(format!("{name} captures no time; add a group named `time`, or $time_local"));
        }
        Ok(Some(layout))
    }

    pub(super) fn roles(&self) -> impl Iterator<Item = (&str, Meaning)> {
        self.meanings
            .iter()
            .filter_map(|(group, meaning)| Some((self.pattern.capture_names().nth(*group)??, *meaning)))
    }

    #[inline]
    pub(super) fn may_start(&self, line: &[u8]) -> bool {
        if self.hint.needle().is_empty() {
            self.pattern.is_match(line)
        } else {
            self.hint.find(line).is_some()
        }
    }

    /// Fills the fields. Returns nothing if the record does not fit, else the sum of its parts in microseconds.
    pub(super) fn parse<'a>(&mut self, record: &'a [u8], fields: &mut Fields<'a>) -> Option<Option<u64>> {
        self.pattern.captures_read(&mut self.groups, record)?;
        let value = |group: usize| self.groups.get(group).map(|(start, end)| &record[start..end]);
        for (group, meaning) in &self.meanings {
            fields.offer(*meaning, value(*group).unwrap_or_default());
        }
        let seconds = self.parts.iter().filter_map(|group| Some(leading_number(value(*group)?)?.0));
        Some(seconds.reduce(|sum, part| sum + part).map(|seconds| (seconds * 1e6).round() as u64))
    }
}

/// Each `$variable` takes everything up to the character that follows it in the format.
fn from_log_format(format: &str) -> String {
    let mut pieces = format.split('$');
    let mut pattern = format!("^{}", regex::escape(pieces.next().unwrap_or_default()));
    for piece in pieces {
        let piece = piece.strip_prefix('{').map_or(piece.to_owned(), |braced| braced.replacen('}', "", 1));
        let (name, literal) = piece
            .split_at(piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len()));
        let value = match (name, literal.chars().next()) {
            ("time_local", _) => r"\S+ \S+".to_owned(),
            (_, Some(' ') | None) => r"\S*(?:, \S+)*".to_owned(),
            (_, Some(stop)) => format!("[^{}]*", regex::escape(&stop.to_string())),
        };
        let group =
            if pattern.contains(&format!("<{name}>")) { "?:".to_owned() } else { format!("?P<{name}>") };
        pattern += &format!("({group}{value}){}", regex::escape(literal));
    }
    pattern
}
