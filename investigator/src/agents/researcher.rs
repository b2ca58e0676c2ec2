//! Looks up what is known about trouble of the kind that the alert describes, while the coder measures.

use coroner_tools::code::words;
use serde::{Deserialize, Serialize};

use crate::{catalogue, request::Request, say};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Research {
    /// The patterns that the alert brings to mind, likeliest first.
    pub patterns: Vec<String>,
    /// The one that the alert all but names.
    pub named: Option<String>,
}

pub fn research(request: &Request) -> Research {
    let mut said: Vec<String> = words::split(&request.description);
    said.extend(request.claims.about_latency.then(|| "slow".into()));
    said.extend(request.claims.about_errors.then(|| "errors".into()));
    let fit = |pattern: &catalogue::Pattern| {
        let shared = pattern
            .alert
            .iter()
            .filter(|word| said.iter().any(|own| words::singular(own) == words::singular(word)))
            .count();
        shared + 2 * usize::from(words::mentions(&request.description.to_lowercase(), &pattern.logs))
    };
    let mut fitting: Vec<_> = catalogue::all().iter().filter(|pattern| fit(pattern) > 0).collect();
    fitting.sort_by_key(|pattern| std::cmp::Reverse(fit(pattern)));
    let named = catalogue::shown_by(&request.description, |_| true).map(|pattern| pattern.id.to_owned());
    Research { patterns: fitting.iter().map(|pattern| pattern.id.to_owned()).collect(), named }
}

impl Research {
    pub fn note(&self) -> String {
        format!(
            "{} of {} fit the alert",
            self.patterns.len(),
            say::several(catalogue::all().len() as u64, "failure pattern")
        )
    }
}
