//! The questions about a run that are answered by measuring alone.

#[derive(Clone, Debug, PartialEq)]
pub enum FollowUp {
    WhyNot(String),
    Logs(String),
    Compare(String),
}

impl FollowUp {
    pub fn read(question: &str) -> Option<Self> {
        let after = |words: &str| {
            let (start, rest) = question.trim().split_at_checked(words.len())?;
            let rest = rest.strip_prefix(char::is_whitespace)?.trim().trim_matches(['"', '`']);
            (start.eq_ignore_ascii_case(words) && !rest.is_empty()).then_some(rest)
        };
        let commit = after("why not")
            .map(|rest| rest.trim_start_matches("commit ").trim_end_matches('?').trim_matches('`'));
        // "Why not roll back?" is free text.
        let commit = commit.filter(|name| !name.contains(' ')).map(|name| Self::WhyNot(name.into()));
        commit.or(after("logs").map(|text| Self::Logs(text.into()))).or(after("compare").map(|route| {
            let (method, path) = route.split_at(route.find('/').unwrap_or(route.len()));
            Self::Compare(if path.is_empty() {
                route.into()
            } else {
                method.to_uppercase() + &coroner_tools::summary::naming::route(path.as_bytes())
            })
        }))
    }
}
