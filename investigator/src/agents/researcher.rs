//! Looks up what is known about trouble of the kind that the alert describes, while the coder measures.

use coroner_tools::{
    code::words,
    measure::{Measurements, What},
};
use serde::{Deserialize, Serialize};

use crate::{
    catalogue, equipment::Equipment, evidence::Fact, facts, request::Request, say, toolbox::reading,
};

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

/// What was written down about symptoms like the measured ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recalled {
    pub precedents: Vec<Fact>,
    pub runbooks: Vec<Fact>,
}

/// The strongest symptoms, in words that are the same when the trouble comes again.
pub fn signature(measured: &Measurements) -> Vec<String> {
    let telling = measured.symptoms.iter().filter(|symptom| {
        !matches!(symptom.what, What::Chatter | What::Novelty) && !symptom.subject.is_empty()
    });
    telling.take(6).map(|symptom| format!("{:?}: {}", symptom.what, symptom.subject)).collect()
}

pub fn recall(equipment: &Equipment, request: &Request, measured: &Measurements) -> Recalled {
    let symptoms = signature(measured);
    if symptoms.is_empty() {
        return Recalled::default();
    }
    let seen: Vec<String> =
        measured.symptoms.iter().take(3).map(|symptom| facts::symptom(symptom, |_| true).brief).collect();
    let service = request.service.as_ref().unwrap_or(&measured.service);
    Recalled {
        // The answer does not wait for a store that cannot be read.
        precedents: reading::precedents(equipment, service, &symptoms, 2).unwrap_or_default(),
        runbooks: reading::runbooks(
            equipment,
            &format!("{service} {} {}", request.description, seen.join(" ")),
            2,
        ),
    }
}

impl Recalled {
    pub fn note(&self) -> String {
        format!(
            "{} and {}",
            say::several(self.runbooks.len() as u64, "runbook passage"),
            say::several(self.precedents.len() as u64, "precedent")
        )
    }
}
