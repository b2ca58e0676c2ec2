//! Finds the passages of Markdown files that a query's rarer words stand in.

use std::{collections::BTreeSet, path::PathBuf};

use crate::{code::words, redact::excerpt, secret::read_text};

const MOST_FILES: usize = 5000;
/// One shared word is chance.
const FEWEST_WORDS: usize = 2;

pub struct Passage {
    /// The file, from its folder on.
    pub name: String,
    pub line: u32,
    pub heading: String,
    pub text: String,
}

fn stems(text: &str) -> BTreeSet<String> {
    const PLAIN: &str = "what when where which how why should would that then than been have were into about since after there their they will your our";
    let telling = |word: &String| {
        !words::is_common(word)
            && !word.starts_with(char::is_numeric)
            && !PLAIN.split(' ').any(|plain| plain == word)
    };
    words::split(text).into_iter().filter(telling).map(|word| words::singular(&word).into()).collect()
}

/// Best first. Links are not followed, so nothing outside the folders is read.
pub fn search(folders: &[PathBuf], query: &str, most: usize) -> Vec<Passage> {
    let (wanted, mut found, mut total) = (stems(query), Vec::new(), 0.0_f64);
    let files = folders.iter().flat_map(|folder| {
        walkdir::WalkDir::new(folder)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .map(move |entry| (folder, entry))
    });
    let is_markdown = |path: &std::path::Path| {
        path.extension()
            .is_some_and(|ending| ["md", "markdown"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
    };
    for (folder, entry) in
        files.filter(|(_, entry)| entry.file_type().is_file() && is_markdown(entry.path())).take(MOST_FILES)
    {
        let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).display().to_string();
        for passage in passages(
            &name,
            &read_text(entry.path()).unwrap_or_default().replace("\r\n", "\n").replace('\r', "\n"),
        ) {
            let shared: Vec<String> =
                stems(&format!("{name} {}", passage.text)).intersection(&wanted).cloned().collect();
            total += 1.0;
            found.extend((!shared.is_empty()).then_some((shared, passage)));
        }
    }
    let users: Vec<usize> =
        wanted.iter().map(|word| found.iter().filter(|(shared, _)| shared.contains(word)).count()).collect();
    let score = |shared: &[String]| -> f64 {
        wanted
            .iter()
            .zip(&users)
            .filter(|(word, _)| shared.contains(word))
            .map(|(_, users)| (1.0 + total / *users as f64).ln())
            .sum()
    };
    found.retain(|(shared, _)| shared.len() >= FEWEST_WORDS.min(wanted.len()));
    found.sort_by_cached_key(|(shared, _)| std::cmp::Reverse((score(shared) * 1000.0) as u64));
    found
        .into_iter()
        .take(most)
        .map(|(_, passage)| Passage {
            text: excerpt(passage.text.trim(), 900),
            heading: excerpt(&passage.heading, 100),
            ..passage
        })
        .collect()
}

/// From each heading to the next. A `#` inside a code fence is a comment.
fn passages(name: &str, text: &str) -> Vec<Passage> {
    let (mut all, mut is_fenced) = (Vec::<Passage>::new(), false);
    for (line, text) in (1..).zip(text.lines()) {
        is_fenced ^= text.trim_start().starts_with("```");
        if all.is_empty() || (text.starts_with('#') && !is_fenced) {
            all.push(Passage {
                name: name.into(),
                line,
                heading: text.trim_matches(['#', ' ']).into(),
                text: String::new(),
            });
        }
        all.last_mut().expect("one was just begun").text.extend([text, "\n"]);
    }
    all.retain(|passage| passage.text.trim().contains('\n') || !passage.text.starts_with('#'));
    all
}
