//! `coroner logs`: what each file holds, as Coroner reads it.

use std::fmt::Write;

use coroner_investigator::{report::VERSION, say};
use coroner_tools::{
    input::{LogFile, Logs, Options},
    measure::Profile,
    redact::clip,
    summary::Percentiles,
    time::timestamp,
};
use serde_json::{Value, json};

use crate::{
    cli::ListFormat,
    failure::{Exit, Failure},
    render::{self, BOLD, DIM, WARNING, one_line},
    settings::Settings,
};

pub fn show(places: &[String], format: ListFormat, settings: &Settings) -> Result<Exit, Failure> {
    let logs = Logs::open(places, &Options { rules: settings.formats.clone(), ..Options::default() });
    if logs.files.is_empty() {
        return Err(Failure::new(logs.explain_emptiness()));
    }
    let files = logs.files.iter().enumerate().map(|(index, file)| (file, Profile::of(&logs, index, None)));
    match format {
        ListFormat::Json => {
            let skipped = logs
                .unusable
                .iter()
                .map(|problem| json!({"path": problem.name(), "reason": problem.to_string()}));
            let files: Vec<Value> = files.map(|(file, profile)| as_json(file, &profile)).collect();
            render::print_json(
                &json!({"version": VERSION, "files": files, "skipped": skipped.collect::<Vec<_>>()}),
            )?;
        }
        ListFormat::Text => {
            let skipped = logs
                .unusable
                .iter()
                .map(|problem| format!("{WARNING}Skipped:{WARNING:#} {}\n", one_line(&problem.to_string())));
            render::print(
                &files
                    .map(|(file, profile)| as_text(file, &profile))
                    .chain(skipped)
                    .collect::<Vec<_>>()
                    .join("\n"),
            )?;
        }
    }
    Ok(Exit::Success)
}

fn as_json(file: &LogFile, profile: &Profile) -> Value {
    let source = &profile.source;
    let routes = profile.routes.iter().map(|(route, stats)| json!({"route": route, "count": stats.count, "failed": stats.failed, "latency_ms": stats.latency_ms}));
    let templates = profile
        .templates
        .iter()
        .map(|(text, level, count)| json!({"template": text, "level": level, "count": count}));
    json!({
        "path": source.name,
        "format": source.format,
        "service": file.service,
        "fields": file.format.fields,
        "latency_unit": file.format.unit_basis.map(|(unit, _)| unit.name()),
        "events": source.events,
        "unparsed": source.unparsed,
        "complete": source.is_complete(),
        "first": source.covered.map(|covered| timestamp(covered.since)),
        "last": source.covered.map(|covered| timestamp(covered.until - 1)),
        "latency_ms": profile.latency_ms,
        "routes": routes.collect::<Vec<_>>(),
        "templates": templates.collect::<Vec<_>>(),
        "metrics": profile.metrics,
        "unparsed_samples": source.unparsed_samples.iter().map(|(line, text)| json!({"line": line, "text": text})).collect::<Vec<_>>(),
        "notes": source.shortfalls.iter().chain(&source.notes).collect::<Vec<_>>(),
    })
}

fn as_text(file: &LogFile, profile: &Profile) -> String {
    let source = &profile.source;
    let mut text = format!("{BOLD}{}{BOLD:#}\n", one_line(&source.name));
    let mut rows = |label: &str, values: Vec<String>| {
        for (index, value) in values.iter().filter(|value| !value.is_empty()).enumerate() {
            let _ = writeln!(
                text,
                "  {DIM}{:<9}{DIM:#} {}",
                if index == 0 { label } else { "" },
                one_line(value)
            );
        }
    };
    rows("format", vec![source.format.clone()]);
    rows("service", vec![file.service.to_string()]);
    let fields = file
        .format
        .fields
        .iter()
        .map(|(role, name)| format!("{}={name}", json!(role).as_str().unwrap_or_default()));
    rows("fields", vec![fields.collect::<Vec<_>>().join(" ")]);
    rows(
        "unit",
        file.format
            .unit_basis
            .iter()
            .map(|(unit, basis)| format!("{}, {}", unit.name(), basis.describe()))
            .collect(),
    );
    rows(
        "events",
        vec![format!(
            "{}, and {}",
            say::count(source.events),
            say::several(source.unparsed, "unparsed line")
        )],
    );
    rows(
        "span",
        source
            .covered
            .iter()
            .map(|covered| format!("{} to {}", say::instant(covered.since), say::instant(covered.until - 1)))
            .collect(),
    );
    rows(
        "latency",
        profile
            .latency_ms
            .iter()
            .map(|seen| format!("{}, max {}", percentiles(seen), say::millis(seen.max)))
            .collect(),
    );
    let routes = profile.routes.iter().map(|(route, stats)| {
        let latency = stats.latency_ms.map_or(String::new(), |seen| format!("{}, ", percentiles(&seen)));
        format!(
            "{:>9}  {}: {latency}{} failed",
            say::count(stats.count),
            clip(route, 80),
            say::percent(stats.failure_share())
        )
    });
    rows("routes", routes.collect());
    let templates = profile.templates.iter().map(|(template, level, count)| {
        format!(
            "{:>9}  {:<5} {}",
            say::count(*count),
            json!(level).as_str().unwrap_or_default(),
            clip(template, 120)
        )
    });
    rows("templates", templates.collect());
    rows("metrics", vec![clip(&profile.metrics.join(", "), 400)]);
    rows(
        "unparsed",
        source
            .unparsed_samples
            .iter()
            .map(|(line, sample)| format!("line {line}: {}", clip(sample, 120)))
            .collect(),
    );
    rows("notes", [&source.shortfalls[..], &source.notes].concat());
    text
}

fn percentiles(seen: &Percentiles) -> String {
    format!("p50 {}, p95 {}, p99 {}", say::millis(seen.p50), say::millis(seen.p95), say::millis(seen.p99))
}
