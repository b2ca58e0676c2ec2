//! What container runtimes and syslog put in front of each line of a program's output.

use bstr::ByteSlice;

use super::{shape::is_word_byte, value::Level};
use crate::{
    bytes::{at, find_byte, run_end},
    time::{Clock, Micros},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapper {
    Cri,
    Compose,
    KubectlPrefix,
    /// `docker logs -t` and `kubectl logs --timestamps`.
    Timestamps,
    Syslog,
}

/// One line of a program's output, and what its wrapper said about it.
#[derive(Clone, Copy, Default)]
pub struct Wrapped<'a> {
    pub payload: &'a [u8],
    pub time: Option<Micros>,
    /// Whether the wrapper's time states a zone, and so outranks a time in the payload.
    pub zoned: bool,
    pub level: Option<Level>,
    pub service: &'a [u8],
    pub instance: &'a [u8],
    pub stderr: bool,
    /// The runtime split a long line, and more of it follows.
    pub partial: bool,
}

impl Wrapper {
    pub const ALL: [Self; 5] =
        [Self::Cri, Self::Compose, Self::KubectlPrefix, Self::Timestamps, Self::Syslog];

    pub fn name(self) -> &'static str {
        ["cri", "docker-compose", "kubectl", "container", "syslog"][self as usize]
    }

    pub fn unwrap<'a>(self, line: &'a [u8], clock: &mut Clock) -> Option<Wrapped<'a>> {
        match self {
            Self::Cri => {
                let stamp = clock.iso(line, 0)?;
                let rest = line[stamp.end..].strip_prefix(b" std")?;
                let flagged =
                    matches!(rest.get(..4)?, b"out " | b"err ") && matches!(at(rest, 4), b'F' | b'P');
                flagged.then(|| Wrapped {
                    payload: rest.get(6..).unwrap_or_default(),
                    time: Some(stamp.time),
                    zoned: true,
                    stderr: rest[0] == b'e',
                    partial: rest[4] == b'P',
                    ..Wrapped::default()
                })
            }
            Self::Compose => {
                let name = run_end(line, 0, is_word_byte);
                let bar = run_end(line, name, |byte| byte == b' ');
                let named =
                    line.first().is_some_and(u8::is_ascii_lowercase) && Level::named(&line[..name]).is_none();
                (named && bar > name && at(line, bar) == b'|')
                    .then(|| named_output(&line[..name], line.get(bar + 2..).unwrap_or_default(), clock))
            }
            Self::KubectlPrefix => {
                let (name, rest) = line.strip_prefix(b"[pod/")?.split_once_str("]")?;
                let pod = &name[..find_byte(name, 0, b'/')];
                Some(named_output(pod, rest.get(1..).unwrap_or_default(), clock))
            }
            Self::Timestamps => timestamped(line, clock),
            Self::Syslog => syslog(line, clock),
        }
    }
}

fn named_output<'a>(instance: &'a [u8], payload: &'a [u8], clock: &mut Clock) -> Wrapped<'a> {
    Wrapped { instance, ..timestamped(payload, clock).unwrap_or(Wrapped { payload, ..Wrapped::default() }) }
}

/// Runtimes write nine decimals, which programs rarely do.
fn timestamped<'a>(line: &'a [u8], clock: &mut Clock) -> Option<Wrapped<'a>> {
    let nanos =
        at(line, 19) == b'.' && at(line, 28).is_ascii_digit() && matches!(at(line, 29), b'Z' | b'+' | b'-');
    let stamp = nanos.then(|| clock.iso(line, 0))??;
    let payload = line.get(stamp.end + 1..).unwrap_or_default();
    matches!(at(line, stamp.end), b' ' | 0).then_some(Wrapped {
        payload,
        time: Some(stamp.time),
        zoned: true,
        ..Wrapped::default()
    })
}

/// `<priority>time host program[pid]: text`, or RFC 5424's `<priority>1 time host program pid id data text`.
fn syslog<'a>(line: &'a [u8], clock: &mut Clock) -> Option<Wrapped<'a>> {
    let (priority, line) =
        line.strip_prefix(b"<").and_then(|rest| rest.split_once_str(">")).unwrap_or((b"", line));
    let level =
        super::value::whole_number(priority).and_then(|number| Level::of_field(&[b'0' + (number % 8) as u8]));
    let modern = line.strip_prefix(b"1 ").filter(|_| !priority.is_empty());
    let line = modern.unwrap_or(line);
    let stamp = clock.find(line, 0)?;
    let mut words = line[stamp.end..].strip_prefix(b" ")?.splitn(3, |byte| *byte == b' ');
    let (host, tag, mut payload) = (words.next()?, words.next()?, words.next().unwrap_or_default());
    let program = &tag[..run_end(tag, 0, |byte| is_word_byte(byte) || byte == b'/')];
    if modern.is_some() {
        payload = payload.splitn(3, |byte| *byte == b' ').nth(2).unwrap_or_default();
        payload = payload.strip_prefix(b"- ").unwrap_or(payload);
    }
    let tagged = modern.is_some()
        || tag.ends_with(b"]:")
        || (tag.len() == program.len() + 1
            && tag.ends_with(b":")
            && !stamp.zoned
            && line[0].is_ascii_alphabetic())
        || tag == b"kernel:";
    let plausible = tagged
        && !program.is_empty()
        && host.iter().all(|byte| is_word_byte(*byte))
        && Level::named(host).is_none();
    plausible.then_some(Wrapped {
        payload,
        time: Some(stamp.time),
        zoned: stamp.zoned,
        level,
        service: program,
        ..Wrapped::default()
    })
}
