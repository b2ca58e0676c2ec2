//! A report as wrapped text with terminal styles.

use std::fmt::Write;

use anstyle::Style;
use coroner_investigator::{
    evidence::Evidence,
    report::{Block, Claim, Outcome, Report, spans},
    say,
};
use textwrap::{Options, WordSplitter};

use super::{BAD, BOLD, DIM, GOOD, QUOTED, WARNING, one_line, plot::Plot};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const LABEL_WIDTH: usize = 12;

struct Page<'a> {
    report: &'a Report,
    columns: usize,
    text: String,
}

/// On a screen the postmortem scrolls the verdict away, so there it comes again at the end.
pub fn write(report: &Report, columns: usize, is_screen: bool) -> String {
    let mut page = Page { report, columns, text: String::new() };
    page.verdict();
    page.postmortem();
    if is_screen && !report.sections.is_empty() {
        page.line(format_args!("\n{DIM}{}{DIM:#}\n", "─".repeat(columns)));
        page.verdict();
    }
    page.text
}

impl Page<'_> {
    fn verdict(&mut self) {
        let report = self.report;
        let colour = match report.outcome {
            Outcome::CauseFound | Outcome::Blocked | Outcome::NotSatisfied => BAD,
            Outcome::Inconclusive | Outcome::Partial | Outcome::Unknown => WARNING,
            _ => GOOD,
        };
        self.line(format_args!("{0}{1}{0:#}", colour.bold(), one_line(&report.headline())));
        report
            .warnings()
            .iter()
            .for_each(|warning| self.wrap("", &format!("{WARNING}{}{WARNING:#}", prose(warning))));
        self.line("");
        for line in &report.verdict {
            self.wrap(&format!("{BOLD}{:<LABEL_WIDTH$}{BOLD:#}", line.label), &claim(&line.claim));
        }
        for link in &report.links {
            self.line(format_args!(
                "{BOLD}{:<LABEL_WIDTH$}{BOLD:#}{}: {}",
                "Link",
                one_line(&link.label),
                link.url
            ));
        }
        if let Some(plot) = Plot::of(report) {
            self.chart(&plot);
        }
    }

    fn chart(&mut self, plot: &Plot) {
        self.line(format_args!(
            "\n{:LABEL_WIDTH$}{QUOTED}{}{QUOTED:#} {DIM}{} to {} UTC{DIM:#}",
            "", plot.title, plot.since, plot.until
        ));
        for row in &plot.rows {
            let bar = |(column, height): (usize, &Option<f64>)| {
                let style = if plot.is_during(&column) { BAD } else { Style::new() };
                format!(
                    "{style}{}{style:#}",
                    height.map_or(' ', |height| BARS[(height * 7.0).round() as usize % BARS.len()])
                )
            };
            let bars: String = row.heights.iter().enumerate().map(bar).collect();
            self.line(format_args!(
                "{BOLD}{:<LABEL_WIDTH$}{BOLD:#}{bars} {DIM}peak {}{DIM:#}",
                row.label, row.peak
            ));
        }
        if let Some(onset) = plot.onset {
            self.line(format_args!("{}{DIM}↑ onset{DIM:#}", " ".repeat(LABEL_WIDTH + onset)));
        }
    }

    fn postmortem(&mut self) {
        let report = self.report;
        for section in &report.sections {
            self.heading(&section.title);
            section.blocks.iter().for_each(|block| self.block(block));
        }
        if !report.hypotheses.is_empty() {
            self.heading("Hypotheses");
        }
        for hypothesis in &report.hypotheses {
            let against = if hypothesis.against.is_empty() {
                String::new()
            } else {
                format!(" Against:{}", cites(&hypothesis.against))
            };
            let text = format!("{} For:{}{against}", prose(&hypothesis.summary), cites(&hypothesis.evidence));
            self.wrap(&format!("  {BOLD}{:>8}{BOLD:#} ", hypothesis.likelihood()), &text);
        }
        if !report.evidence.is_empty() {
            self.heading("Evidence");
        }
        for item in &report.evidence {
            let origin = one_line(&item.origin.describe()).replace('`', "");
            self.wrap(
                &format!("  {BOLD}{:<4}{BOLD:#}", item.id),
                &format!("{} {DIM}From {origin}.{DIM:#}", prose(&item.summary)),
            );
            // A fix's diff was shown just above.
            if report.has_new_excerpt(item)
                && !(report.fix.is_some() && item.origin.is_commit() && !report.sections.is_empty())
            {
                self.excerpt(item);
            }
        }
        self.line(format_args!("\n{DIM}{}{DIM:#}", one_line(&report.footer())));
    }

    fn block(&mut self, block: &Block) {
        match block {
            Block::Paragraph(text) => self.wrap("  ", &claim(text)),
            Block::List(items) => items.iter().for_each(|item| self.wrap("  - ", &claim(item))),
            Block::Timeline(entries) => entries
                .iter()
                .for_each(|(time, entry)| self.wrap(&format!("  {}  ", say::instant(*time)), &claim(entry))),
            Block::Excerpt(id) => self.report.find(id).into_iter().for_each(|item| self.excerpt(item)),
            Block::Written(text) => text.lines().for_each(|line| self.wrap("  ", &prose(line))),
            Block::Open(question) => {
                self.wrap("  ", &format!("{WARNING}Open:{WARNING:#} {}", prose(question)))
            }
        }
    }

    fn excerpt(&mut self, item: &Evidence) {
        for line in item.excerpt.lines() {
            let style = match line.chars().next().filter(|_| item.origin.is_commit()) {
                Some('+') => GOOD,
                Some('-') => BAD,
                _ => DIM,
            };
            self.line(format_args!(
                "      {DIM}│{DIM:#} {style}{}{style:#}",
                one_line(&line.replace('\t', "    "))
            ));
        }
    }

    fn heading(&mut self, title: &str) {
        self.line(format_args!("\n{BOLD}{title}{BOLD:#}"));
    }

    /// Hashes and paths are never broken, so that they can be copied.
    fn wrap(&mut self, lead: &str, text: &str) {
        let hanging = " ".repeat(textwrap::core::display_width(lead));
        let options = Options::new(self.columns).initial_indent(lead).subsequent_indent(&hanging);
        self.line(textwrap::fill(
            text,
            options.break_words(false).word_splitter(WordSplitter::NoHyphenation),
        ));
    }

    fn line(&mut self, line: impl std::fmt::Display) {
        let _ = writeln!(self.text, "{line}");
    }
}

fn claim(claim: &Claim) -> String {
    prose(&claim.text) + &cites(&claim.cites)
}

fn cites(ids: &[String]) -> String {
    format!("{DIM}{}{DIM:#}", coroner_investigator::report::citations(ids))
}

/// The backticks stay, since a pipe loses the colour.
fn prose(text: &str) -> String {
    spans(text)
        .map(|(part, quoted)| if quoted { format!("{QUOTED}`{part}`{QUOTED:#}") } else { part })
        .collect()
}
