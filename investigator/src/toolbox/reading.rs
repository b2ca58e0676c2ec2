//! What people have written down: runbooks, earlier incidents and the web. Each is a lead, and proves nothing.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use coroner_tools::{
    documents,
    redact::excerpt,
    remote::http::{Access, Client},
    time::timestamp,
};
use serde_json::json;

use super::{Arguments, Outcome, Toolbox};
use crate::{
    equipment::{Equipment, Precedent},
    evidence::{Fact, Origin},
    say::{self, quote},
};

/// The share of their symptoms that two incidents must have in common.
const ALIKE: f64 = 0.5;

pub fn runbooks(equipment: &Equipment, query: &str, most: usize) -> Vec<Fact> {
    let fact = |found: documents::Passage| {
        let brief = format!(
            "the runbook {} has a passage on this, under {}",
            quote(&found.name),
            quote(&found.heading)
        );
        Fact {
            excerpt: found.text,
            ..Fact::new(brief, Origin::Document { name: found.name, line: found.line })
        }
    };
    documents::search(&equipment.research.runbooks, query, most).into_iter().map(fact).collect()
}

/// With symptoms, only the incidents that share them, most alike first.
pub fn precedents(equipment: &Equipment, service: &str, symptoms: &[String], most: usize) -> Outcome {
    let ours: BTreeSet<&String> = symptoms.iter().collect();
    let likeness = |earlier: &Precedent| {
        let theirs: BTreeSet<&String> = earlier.symptoms.iter().collect();
        if ours.is_empty() {
            1.0
        } else {
            ours.intersection(&theirs).count() as f64 / ours.union(&theirs).count() as f64
        }
    };
    let mut all =
        equipment.memory.as_ref().map(|memory| memory.precedents(service)).transpose()?.unwrap_or_default();
    all.retain(|earlier| likeness(earlier) >= ALIKE);
    all.sort_by(|one, other| likeness(other).total_cmp(&likeness(one)));
    let fact = |earlier: Precedent| {
        let day = timestamp(earlier.time).strftime("%-d %B %Y");
        let opening = if symptoms.is_empty() {
            format!("there was an incident on {day}")
        } else {
            format!("it looks like {day}")
        };
        let remedy = earlier.remedy.map_or(String::new(), |remedy| format!(", fixed by {}", quote(&remedy)));
        let brief = format!(
            "{opening}, where the confirmed cause was {}{remedy}",
            quote(earlier.cause.trim_end_matches('.'))
        );
        Fact {
            excerpt: earlier.symptoms.join("\n"),
            ..Fact::new(brief, Origin::Precedent { run: earlier.run })
        }
    };
    Ok(all.into_iter().take(most).map(fact).collect())
}

pub(super) fn search_runbooks(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    Ok(runbooks(&tools.workspace.equipment, arguments.text("query")?, 3))
}

pub(super) fn past_incidents(tools: &Toolbox, _: &Arguments) -> Outcome {
    precedents(&tools.workspace.equipment, tools.request.service.as_deref().unwrap_or_default(), &[], 5)
}

pub(super) fn web_search(tools: &Toolbox, arguments: &Arguments) -> Outcome {
    let research = &tools.workspace.equipment.research;
    let access = Access { token: research.tavily_key.clone(), ..Access::default() };
    let client = Client::new(
        research.tavily_url.as_deref().unwrap_or("https://api.tavily.com"),
        &access,
        Instant::now() + Duration::from_secs(20),
    )?;
    let reply = client.json(
        client
            .post(&["search"])
            .json(&json!({"query": excerpt(arguments.text("query")?, 390), "max_results": 3})),
    )?;
    let page = |page: &serde_json::Value| {
        let site = excerpt(page["url"].as_str()?.split('/').nth(2)?, 80);
        let brief = format!("a web page, {}, says this", say::quote(&excerpt(page["title"].as_str()?, 100)));
        Some(Fact {
            excerpt: excerpt(page["content"].as_str()?, 1200),
            ..Fact::new(brief, Origin::Web { site })
        })
    };
    Ok(reply["results"].as_array().into_iter().flatten().take(3).filter_map(page).collect())
}
