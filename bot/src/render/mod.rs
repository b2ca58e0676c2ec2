//! Everything that reaches standard output or standard error.

pub mod chart;
pub mod html;
mod plot;
mod progress;
mod terminal;

use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use coroner_investigator::report::Report;
use coroner_tools::redact::redact;

pub use progress::{Progress, event_line};

use crate::cli::ReportFormat;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
const QUOTED: Style = AnsiColor::Cyan.on_default();

pub fn print_report(report: &Report, format: ReportFormat) -> anyhow::Result<()> {
    match format {
        ReportFormat::Text => {
            let columns =
                terminal_size::terminal_size_of(io::stdout()).map_or(100, |(width, _)| usize::from(width.0));
            print(&terminal::write(report, columns.clamp(40, 110), io::stdout().is_terminal()))
        }
        ReportFormat::Markdown => print(&report.postmortem),
        ReportFormat::Json => print_json(report),
        ReportFormat::Html => print(&html::write(report)?),
    }
}

pub fn print_json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    print(&(serde_json::to_string_pretty(document)? + "\n"))
}

/// Styles reach only a terminal that wants them. A reader that has had enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut out = anstream::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("the output cannot be written"),
    }
}

pub fn complain(severity: &str, message: &str) {
    let style = if severity == "error" { BAD } else { WARNING }.bold();
    remark(&format!("{style}{severity}:{style:#} {}", redact(message)));
}

/// A line on standard error, which may be closed.
pub fn remark(line: &str) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

/// Someone else's text, unable to move the cursor.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
