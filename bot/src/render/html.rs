//! A report as one self-contained page with no script.

use askama::Template;
use coroner_investigator::{
    report::{Block, Report, spans},
    say,
};

use super::chart::Plot;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    plot: Option<Plot>,
}

pub fn write(report: &Report) -> askama::Result<String> {
    Page { report, plot: Plot::of(report) }.render()
}
