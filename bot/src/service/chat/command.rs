//! What a person can ask for, by a command, a mention or a button.

use coroner_investigator::{request::FollowUp, run::Decision};

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Help,
    Services,
    Status,
    History,
    Investigate(String),
    /// These two may name a run.
    Cancel(Option<String>),
    Postmortem(Option<String>),
    Show(String),
    Note(String),
    Since(String),
    Deeper,
    Right(String),
    /// Without the real cause, it is asked for.
    Wrong(Option<String>),
    Decide(Decision),
    Retry(String),
    Fix,
    PullRequest,
    Issues,
    /// A follow-up that is measured, or free text.
    Ask(String),
}

pub const HELP: [(&str, &str); 4] = [
    ("Start", "`/coroner investigate checkout is slow since 14:30`"),
    ("Anywhere", "`status`, `history`, `services`, `cancel`, `postmortem`, `help`"),
    (
        "In a thread, mention me",
        "`why not <commit>`, `show E4`, `compare <route>`, `since <time>`, `note <text>`, `dig deeper`, or attach a log file",
    ),
    (
        "Responders, in a thread",
        "`logs <text>`, `right`, `wrong <real cause>`, `retry <hint>`, `fix`, `issues`",
    ),
];

impl Command {
    /// Only the first word chooses, and only where the rest fits it: "cancel the deploy?" cancels nothing.
    pub fn read(text: &str) -> Self {
        let text = text.trim().replace(['“', '”'], "\"").replace(['‘', '’'], "'").replace('\u{a0}', " ");
        let (word, rest) =
            text.split_once(char::is_whitespace).map_or((&*text, ""), |(word, rest)| (word, rest.trim()));
        let is_run =
            rest.len() >= 4 && rest.chars().all(|letter| letter.is_ascii_hexdigit() || letter == '-');
        let evidence = rest.trim_matches(['[', ']', '`']).to_uppercase();
        match (word.trim_end_matches(':').to_lowercase().as_str(), rest) {
            ("" | "help" | "?", _) => Self::Help,
            ("services", "") => Self::Services,
            ("status", "") => Self::Status,
            ("history", "") => Self::History,
            ("investigate", _) => Self::Investigate(rest.into()),
            ("cancel", _) if rest.is_empty() || is_run => Self::Cancel(is_run.then(|| rest.into())),
            ("postmortem", _) if rest.is_empty() || is_run => Self::Postmortem(is_run.then(|| rest.into())),
            ("show", _) if evidence.strip_prefix('E').is_some_and(|number| number.parse::<u32>().is_ok()) => {
                Self::Show(evidence)
            }
            ("note", _) if !rest.is_empty() => Self::Note(rest.into()),
            ("since", _) if !rest.is_empty() && !rest.ends_with('?') => Self::Since(rest.into()),
            ("dig", "deeper") => Self::Deeper,
            ("right", "") => Self::Right(String::new()),
            ("right", _) if word.ends_with(':') => Self::Right(rest.into()),
            ("wrong", _) if !rest.ends_with('?') => Self::Wrong(Some(rest.into())),
            ("retry", _) if !rest.ends_with('?') => Self::Retry(rest.into()),
            ("fix", "") => Self::Fix,
            ("issues", "") => Self::Issues,
            ("ask", _) if !rest.is_empty() => Self::Ask(rest.into()),
            _ => Self::Ask(text),
        }
    }

    /// A button's id is a word and a run. Nothing in it is trusted: each click is authorised afresh.
    pub fn of_button(id: &str, typed: Option<String>) -> Option<(Self, &str)> {
        let (word, run) = id.split_once(':')?;
        let command = match word {
            "cancel" => Self::Cancel(None),
            "right" => Self::Right(String::new()),
            "wrong" => Self::Wrong(typed),
            "deeper" => Self::Deeper,
            "accept" => Self::Decide(Decision::Accept),
            "abort" => Self::Decide(Decision::Abort),
            "retry" => Self::Retry(String::new()),
            "fix" => Self::Fix,
            "propose" => Self::PullRequest,
            _ => return None,
        };
        Some((command, run))
    }

    pub fn needs_a_responder(&self) -> bool {
        match self {
            Self::Ask(text) => matches!(FollowUp::read(text), Some(FollowUp::Logs(_))),
            other => matches!(
                other,
                Self::Right(_)
                    | Self::Wrong(_)
                    | Self::Decide(_)
                    | Self::Retry(_)
                    | Self::Fix
                    | Self::PullRequest
                    | Self::Issues
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn talk_is_not_taken_for_a_command() {
        for text in [
            "cancel the deploy?", "status of redis", "show me the errors", "right now it is slow",
            "fix it how", "ERROR x\ncancel",
        ] {
            assert_eq!(Command::read(text), Command::Ask(text.into()));
        }
        assert_eq!(Command::read("Show [e4]"), Command::Show("E4".into()));
        assert_eq!(Command::read("note: “rolled\u{a0}back”"), Command::Note("\"rolled back\"".into()));
    }
}
