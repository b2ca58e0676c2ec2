//! Logs that a program prints: journald's, or those of a command that the operator names. No shell is involved.

use std::{path::PathBuf, process::Command};

use serde::Deserialize;

use super::{
    Fetch, Fetched, cut_short, disk,
    labels::{self, Within},
};
use crate::{
    input::Spool,
    process::{self, Exit},
    time::{SECOND, Window, timestamp},
};

/// How often a window that holds too much is narrowed, to a third each time.
const NARROWINGS: usize = 5;
const HOST_OPTIONS: [&str; 7] =
    ["-h", "-H", "--host", "--hostname", "--server", "--context", "--endpoint-url"];
/// The options of ssh that take a value.
const SSH_VALUED: &str = "BbcDEeFIiJLlmOoPpQRSWw";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Program {
    command: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Journald {
    /// The unit.
    journald: String,
    directory: Option<PathBuf>,
}

impl Journald {
    pub fn program(&self) -> Program {
        let usual =
            "journalctl --no-pager --all --output=json --since=@{{since_unix}} --until=@{{until_unix}}";
        let mut command: Vec<String> = usual.split(' ').map(String::from).collect();
        command.push(format!("--unit={}", self.journald));
        command.extend(self.directory.iter().map(|folder| format!("--directory={}", folder.display())));
        Program { command }
    }
}

impl Program {
    /// Refuses a label wherever it could choose the program or a host.
    pub fn checked(self) -> Result<Self, String> {
        let program = self.command.first().ok_or("`command` is empty; list the program and its arguments")?;
        let mut fixed = 1;
        if let Some(ssh) = self.command.iter().position(|word| word.rsplit('/').next() == Some("ssh")) {
            fixed = ssh + 1;
            while let Some(option) = self.command.get(fixed).filter(|word| word.starts_with('-')) {
                fixed += 1 + usize::from(
                    option.find(|letter| SSH_VALUED.contains(letter)) == Some(option.len() - 1),
                );
            }
            fixed += 1;
        }
        for (place, word) in self.command.iter().enumerate() {
            let Some((before, _)) = word.split_once("{{") else { continue };
            let option =
                before.split_once('=').map_or(&*self.command[place.saturating_sub(1)], |(option, _)| option);
            let in_authority = before.rsplit_once("://").is_some_and(|(_, rest)| !rest.contains('/'));
            let after_user = before
                .rsplit_once('@')
                .is_some_and(|(user, host)| !user.ends_with('=') && !host.contains(['/', ':']));
            if place < fixed || in_authority || after_user || HOST_OPTIONS.contains(&option) {
                return Err(format!(
                    "in the command {program}, a label may not choose the program or a host: {word}"
                ));
            }
        }
        Ok(self)
    }

    pub fn fetch(&self, fetch: &Fetch) -> Result<Fetched, String> {
        let (mut window, pivot) = (fetch.wanted.window, fetch.wanted.pivot);
        let mut narrowings =
            if self.command.iter().any(|word| word.contains("{{since")) { NARROWINGS } else { 0 };
        loop {
            let finished = process::run(
                self.command(fetch, window)?,
                fetch.deadline,
                fetch.budget,
                &fetch.wanted.cancel,
            )
            .map_err(|error| format!("{} cannot be run: {error}", self.command[0]))?;
            let reason = match finished.exit {
                Exit::TooMuchOutput if narrowings > 0 => {
                    window =
                        Window::new(pivot - (pivot - window.since) / 3, pivot + (window.until - pivot) / 3);
                    narrowings -= 1;
                    continue;
                }
                Exit::Code(0) => None,
                Exit::Code(code) => {
                    Some(format!("it exited with {code} ({})", process::tail(&finished.stderr, 200)))
                }
                Exit::OutOfTime => Some("it ran out of time (timeout_seconds)".into()),
                Exit::TooMuchOutput => Some(fetch.over_budget()),
            };
            let mut spool = Spool::of_file(format!("{}/log", fetch.name), finished.stdout).map_err(disk)?;
            spool.is_truncated = reason.is_some();
            let whole = Some(window).filter(|window| *window != fetch.wanted.window);
            let shortfalls = match (reason, whole) {
                (Some(reason), _) if spool.size() == 0 => return Err(reason),
                (Some(reason), _) => {
                    vec![format!("cut short, so nothing after its last line is judged: {reason}")]
                }
                // journalctl tells in this way of journals that it may not read.
                (None, None) if spool.size() == 0 && !process::tail(&finished.stderr, 200).is_empty() => {
                    return Err(format!("it printed nothing but: {}", process::tail(&finished.stderr, 300)));
                }
                (None, whole) => Vec::from_iter(whole.map(|whole| cut_short(&fetch.over_budget(), whole))),
            };
            return Ok(Fetched { spools: vec![spool], shortfalls, whole, ..Fetched::default() });
        }
    }

    fn command(&self, fetch: &Fetch, window: Window) -> Result<Command, String> {
        let fill = |word: &String| {
            let mut word = word.clone();
            for (name, time) in [("since", window.since), ("until", window.until + SECOND - 1)] {
                let seconds = time / SECOND;
                word = word.replace(&format!("{{{{{name}}}}}"), &timestamp(seconds * SECOND).to_string());
                word = word.replace(&format!("{{{{{name}_unix}}}}"), &seconds.to_string());
            }
            labels::fill(&word, &fetch.wanted.labels, Within::Word)
        };
        let mut command = Command::new(&self.command[0]);
        command.args(self.command[1..].iter().map(fill).collect::<Result<Vec<_>, _>>()?);
        Ok(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_never_chooses_a_host() {
        let is_allowed =
            |line: &str| Program { command: line.split(' ').map(String::from).collect() }.checked().is_ok();
        for line in [
            "ssh {{host}} cat log",
            "ssh -p 22 web-{{n}} cat log",
            "ssh -J {{hop}} web cat",
            "sudo ssh ops@{{host}} cat",
            "{{tool}} x",
            "curl https://{{a}}.example.com/x",
            "docker --host={{a}} logs x",
            "kubectl --context {{a}} logs",
        ] {
            assert!(!is_allowed(line), "{line}");
        }
        for line in [
            "ssh -p 22 -v web cat /var/log/{{service}}.log",
            "curl https://example.com/{{a}}",
            "journalctl --since=@{{since_unix}}",
        ] {
            assert!(is_allowed(line), "{line}");
        }
    }
}
