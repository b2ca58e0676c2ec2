//! Any bytes, as a log file: through format detection, every parser, the summaries and the measurements.

#![no_main]

use coroner_tools::{
    frames::Trace,
    input::{Logs, Options},
    measure::{Measurements, Question},
    scan::Scan,
    time::Window,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let options = Options { near: Some(1_772_618_400_000_000), ..Options::default() };
    let logs = Logs::open(&[file.path().display().to_string()], &options);
    let summary = logs.scan(&Scan { threads: Some(1), ..Scan::of(Window::ALL) });
    Measurements::of(&logs, &summary, &Question::default());
    Trace::parse(&String::from_utf8_lossy(bytes));
});
