//! Logs in, counts out, through the crate's public interface.

mod formats;
mod limits;
mod properties;
mod telemetry;
mod times;
mod traces;

use coroner_tools::{
    input::{Logs, Options},
    measure::Profile,
    rules::FormatRule,
    time::{Micros, timestamp},
};
use tempfile::TempDir;

/// 2026-03-04T10:00:00Z
const TEN_O_CLOCK: Micros = 1_772_618_400_000_000;

/// The named parts of a samples file.
fn samples(text: &str) -> impl Iterator<Item = (&str, String)> {
    text.split("\n== ")
        .skip(1)
        .map(|part| part.split_once('\n').unwrap())
        .map(|(name, sample)| (name, format!("{}\n", sample.trim_end())))
}

fn in_utc() -> FormatRule {
    FormatRule { zone: Some("UTC".into()), ..FormatRule::default() }
}

fn open(files: &[(&str, &[u8])], rule: FormatRule) -> (TempDir, Logs) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, content)| std::fs::write(folder.path().join(name), content).unwrap());
    let options = Options { rules: vec![rule], near: Some(TEN_O_CLOCK), ..Options::default() };
    let logs = Logs::open(&[folder.path().display().to_string()], &options);
    (folder, logs)
}

#[track_caller]
fn profile_under(rule: FormatRule, content: impl AsRef<[u8]>) -> Profile {
    let (_folder, logs) = open(&[("app.log", content.as_ref())], rule);
    assert!(!logs.files.is_empty(), "{}", logs.explain_emptiness());
    Profile::of(&logs, 0, None)
}

#[track_caller]
fn profile(content: impl AsRef<[u8]>) -> Profile {
    profile_under(in_utc(), content)
}

fn first_and_last(profile: &Profile) -> [String; 2] {
    let covered = profile.source.covered.unwrap();
    [covered.since, covered.until - 1].map(|time| timestamp(time).to_string())
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packer, text).unwrap();
    packer.finish().unwrap()
}

/// One logfmt request, so many milliseconds after ten o'clock.
fn request(millis: i64, path: &str, took_ms: f64) -> String {
    format!(
        "ts={} method=GET path={path} status=200 took={took_ms}ms\n",
        timestamp(TEN_O_CLOCK + millis * 1000)
    )
}
