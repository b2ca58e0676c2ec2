//! The incident view, for the page and as one self-contained file with no script.

use askama::Template;
use coroner_investigator::{
    evidence::Evidence,
    report::{Block, Hypothesis, Report, Section},
    say,
};

use super::chart;

pub const STYLE: &str = include_str!("../../assets/page.css");

pub struct View<'a> {
    pub report: Option<&'a Report>,
    pub chart: Option<String>,
    /// Where sections can be edited: those that were, with their versions.
    edits: Option<Vec<(String, i64, String)>>,
}

impl<'a> View<'a> {
    pub fn new(
        report: Option<&'a Report>,
        edits: Option<Vec<(String, i64, String)>>,
    ) -> askama::Result<Self> {
        Ok(Self { report, chart: report.map(chart::svg).transpose()?.flatten(), edits })
    }

    /// The hunk that ties a suspect to the incident.
    pub fn diff_of(&self, hypothesis: &Hypothesis) -> Option<&'a Evidence> {
        hypothesis
            .evidence
            .iter()
            .filter_map(|id| self.report?.find(id))
            .find(|item| item.origin.is_commit() && !item.excerpt.is_empty())
    }

    /// What an edit of the section must send besides its text.
    pub fn edit_of(&self, section: &Section) -> Option<String> {
        let version = self
            .edits
            .as_ref()?
            .iter()
            .find(|(title, ..)| *title == section.title)
            .map_or(0, |(_, version, _)| *version);
        Some(serde_json::json!({"title": section.title, "version": version}).to_string())
    }
}

#[derive(Template)]
#[template(path = "file.html")]
struct File<'a> {
    title: String,
    view: View<'a>,
}

pub fn write(report: &Report) -> askama::Result<String> {
    File { title: report.headline(), view: View::new(Some(report), None)? }.render()
}
