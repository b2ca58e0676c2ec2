//! The chart as SVG, for a page, and the same drawing as PNG, for chat.

use anyhow::Context;
use askama::Template;
use coroner_investigator::{report::Report, say};
use coroner_tools::redact::clip;
use resvg::{tiny_skia, usvg};

use super::plot::Plot;

/// About a phone's width, so that its text is readable there.
const WIDTH: f64 = 440.0;
const MARGIN: f64 = 8.0;
const TOP: f64 = 22.0;
const ROW: f64 = 80.0;
const BAR: f64 = 50.0;
const LETTER: f64 = 7.4;
const PIXELS: f32 = 2.5;

#[derive(Template)]
#[template(path = "chart.svg", escape = "html")]
struct Drawing {
    plot: Plot,
    title: String,
    marks: Vec<Mark>,
    step: f64,
    height: f64,
    is_simulated: bool,
}

/// A deploy or the onset.
struct Mark {
    class: &'static str,
    colour: &'static str,
    x: f64,
    label: String,
    label_x: f64,
    label_y: f64,
}

pub fn svg(report: &Report) -> askama::Result<Option<String>> {
    let Some((plot, chart)) = Plot::of(report).zip(report.chart.as_ref()) else { return Ok(None) };
    let onset = report.onset.map(|onset| (onset.as_microsecond(), "onset", "during", "#d0392b"));
    let deploys =
        chart.deploys.iter().take(3).map(|(time, name)| (*time, name.as_str(), "deploy", "#4553c7"));
    let floor = TOP + plot.rows.len() as f64 * ROW;
    // A line each, so that no two labels can overlap.
    let mark = |(line, (time, name, class, colour)): (usize, (i64, &str, _, _))| {
        let x = MARGIN
            + (WIDTH - 2.0 * MARGIN)
                * ((time - chart.window.since) as f64 / chart.window.length().max(1) as f64).clamp(0.0, 1.0);
        let text = format!("{} {}", clip(name, 22), say::clock(time));
        let length = (text.chars().count() + 2) as f64 * LETTER;
        let (label, label_x) = if x + length < WIDTH {
            (format!("▲ {text}"), x - 6.0)
        } else {
            (format!("{text} ▲"), x + 4.0 - length)
        };
        Mark { class, colour, x, label, label_x, label_y: floor + 18.0 + 16.0 * line as f64 }
    };
    let marks: Vec<Mark> = onset.into_iter().chain(deploys).enumerate().map(mark).collect();
    let (step, height) =
        ((WIDTH - 2.0 * MARGIN) / chart.p95_ms.len() as f64, floor + 26.0 + 16.0 * marks.len() as f64);
    Drawing { title: clip(&plot.title, 52), plot, marks, step, height, is_simulated: report.simulated }
        .render()
        .map(Some)
}

pub fn png(report: &Report) -> anyhow::Result<Option<Vec<u8>>> {
    let Some(svg) = svg(report)? else { return Ok(None) };
    // A container has no fonts.
    let (mut fonts, options) = (
        usvg::fontdb::Database::new(),
        usvg::Options { font_family: "DejaVu Sans".into(), ..usvg::Options::default() },
    );
    fonts.load_font_data(dejavu::sans::regular().into());
    let font = usvg::FontdbResolver::new(|| fonts);
    let tree =
        usvg::Tree::from_str(&svg, &options, &usvg::Resolvers { font: &font, ..usvg::Resolvers::default() })?;
    let size = tree.size().to_int_size().scale_by(PIXELS).context("the chart has no size")?;
    let mut pixels = tiny_skia::Pixmap::new(size.width(), size.height()).context("the chart has no size")?;
    pixels.fill(tiny_skia::Color::WHITE);
    resvg::render(&tree, tiny_skia::Transform::from_scale(PIXELS, PIXELS), &mut pixels.as_mut());
    Ok(Some(pixels.encode_png()?))
}
