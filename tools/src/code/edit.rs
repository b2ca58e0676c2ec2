//! One commit's change to one file.

use std::cell::OnceCell;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{likeness, outline::Outline, words};
use crate::redact::excerpt;

const MOST_SHOWN_LINES: usize = 24;

/// The name of the code that is in no function.
pub const TOP_LEVEL: &str = "";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    Code,
    Config,
    Migration,
    /// A list of dependencies.
    Manifest,
    /// Tests, documents, CI, and settings for other environments.
    Inert,
}

/// Whatever is not known to be harmless counts as code, so that a language never seen is not cleared.
const HARMLESS: &str = "md mdx markdown rst adoc asciidoc txt rdoc pod man tex pdf png jpg jpeg gif svg ico webp woff woff2 ttf \
    css scss sass less po pot mo sum snap t feature stderr stdout out golden";
const CONFIG: &str = "toml yaml yml json ini cfg conf properties env xml tf hcl service config";
const MANIFESTS: &str = "package.json package-lock.json yarn.lock pnpm-lock.yaml go.mod gemfile gemfile.lock pom.xml build.gradle \
    build.gradle.kts cargo.toml cargo.lock pyproject.toml poetry.lock uv.lock pipfile pipfile.lock composer.json composer.lock";
const INERT: &str = "t test tests spec specs testdata fixtures mocks e2e doc docs documentation example examples ci github circleci \
    gitlab locales benchmarks javatests releasenotes changelog";

impl FileKind {
    pub fn of(path: &str) -> Self {
        let listed =
            |list: &str, word: &str| list.contains(word) && list.split(' ').any(|entry| entry == word);
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        let (lower, parts) = (name.to_lowercase(), words::split(stem));
        // Below `src/main`, folders are packages, such as com/example.
        let folders = folders.split("src/main/").next().unwrap_or(folders).to_lowercase();
        let in_folder =
            |names: &str| folders.split('/').any(|folder| listed(names, folder.trim_matches(['.', '_'])));
        let is_test = parts.first().is_some_and(|word| word == "test" || word == "conftest")
            || parts.last().is_some_and(|word| listed("test tests spec", word));
        let elsewhere =
            parts.iter().any(|word| listed("development dev local staging example sample test ci", word));
        match () {
            () if in_folder(INERT) || is_test || (name.starts_with('.') && !name.starts_with(".env")) => {
                Self::Inert
            }
            () if listed(MANIFESTS, &lower)
                || (lower.starts_with("requirements") && !elsewhere)
                || extension == "csproj" =>
            {
                Self::Manifest
            }
            () if path.to_lowercase().contains("migrat")
                && (extension == "sql" || name.trim_start_matches('V').starts_with(char::is_numeric)) =>
            {
                Self::Migration
            }
            () if listed("schema.rb schema.sql structure.sql schema.prisma", &lower)
                || (extension == "sql" && name.trim_start_matches('V').starts_with(char::is_numeric))
                || in_folder("alembic flyway liquibase") =>
            {
                Self::Migration
            }
            () if elsewhere && (listed(CONFIG, extension) || in_folder("environments settings config")) => {
                Self::Inert
            }
            () if listed(CONFIG, extension)
                || listed("dockerfile procfile", &lower)
                || name.starts_with(".env") =>
            {
                Self::Config
            }
            () if extension == "lock" => Self::Manifest,
            // README, LICENSE and their likes.
            () if listed(HARMLESS, extension)
                || (extension.is_empty() && !name.contains(char::is_lowercase)) =>
            {
                Self::Inert
            }
            () => Self::Code,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Line {
    /// `+`, `-` or a space.
    pub sign: char,
    /// From 0, in the new file, or in the old one for a removed line.
    pub number: usize,
    pub text: String,
    /// Added or removed, and neither blank, a comment, nor merely reformatted.
    pub matters: bool,
    /// It only logs, rewords an error or adds type hints, and so breaks little but itself.
    pub slight: bool,
    /// The commit took the same line out of another file.
    pub moved: bool,
}

impl Line {
    /// How much of a tie's weight a change to this line deserves.
    pub fn gravity(&self) -> f64 {
        match (self.slight, self.moved) {
            (true, _) => 0.3,
            (_, true) => 0.65,
            _ => 1.0,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Hunk {
    pub start: u32,
    pub lines: Vec<Line>,
}

/// A hunk, ready to be shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    pub path: String,
    pub line: u32,
    pub text: String,
}

pub struct Edit {
    pub path: String,
    pub kind: FileKind,
    pub hunks: Vec<Hunk>,
    pub old: String,
    pub new: String,
    outlines: OnceCell<[Outline; 2]>,
}

/// A line without the spacing and punctuation that formatters change.
pub fn essence(line: &str) -> String {
    line.chars()
        .filter(|c| !c.is_whitespace() && !matches!(c, ',' | ';'))
        .map(|c| if c == '\'' { '"' } else { c })
        .collect()
}

pub fn is_comment(line: &str) -> bool {
    let line = line.trim_start();
    ["//", "# ", "/*", "* ", "*/", "-- ", "\"\"\"", "<!--"].iter().any(|mark| line.starts_with(mark))
        || line == "#"
        || line == "*"
}

impl Edit {
    pub fn new(path: String, kind: FileKind, old: String, new: String, mut hunks: Vec<Hunk>) -> Self {
        let edit = Self { path, kind, hunks: Vec::new(), old, new, outlines: OnceCell::new() };
        for hunk in hunks
            .iter_mut()
            .filter(|hunk| !likeness::is_reformatted(hunk, &edit.path) && !edit.only_renames(hunk))
        {
            let side =
                |sign: char| hunk.lines.iter().filter(move |line| line.sign == sign).map(|line| &line.text);
            let is_decorated = hunk.lines.iter().any(|line| line.text.trim_start().starts_with('@'));
            let is_cosmetic = side('-').count() == side('+').count()
                && side('-').zip(side('+')).all(|(old, new)| likeness::is_cosmetic(old, new, is_decorated));
            for line in &mut hunk.lines {
                line.slight = is_cosmetic || likeness::is_logging(&line.text);
                line.matters =
                    line.sign != ' ' && !is_comment(&line.text) && line.text.contains(char::is_alphanumeric);
            }
        }
        Self { hunks, ..edit }
    }

    /// Notes which of a commit's added lines only came from another of its files.
    pub fn mark_moves(edits: &mut [Self]) {
        const SHORTEST: usize = 16;
        let mut origins = HashMap::<String, usize>::default();
        for (place, edit) in edits.iter().enumerate().filter(|_| edits.len() > 1) {
            let removed =
                edit.changes().filter(|(_, line)| line.sign == '-' && line.text.trim().len() >= SHORTEST);
            origins.extend(removed.map(|(_, line)| (line.text.trim().into(), place)));
        }
        for (place, edit) in edits.iter_mut().enumerate() {
            for line in edit.hunks.iter_mut().flat_map(|hunk| &mut hunk.lines).filter(|line| line.sign == '+')
            {
                line.moved = origins.get(line.text.trim()).is_some_and(|origin| *origin != place);
            }
        }
    }

    fn only_renames(&self, hunk: &Hunk) -> bool {
        let first = |sign: char| hunk.lines.iter().find(|line| line.sign == sign);
        // The cheap test comes first, since the other needs the file's outline.
        let renamed = first('-')
            .zip(first('+'))
            .filter(|(old, new)| likeness::renamed_variable(&old.text, &new.text).is_some());
        let function = renamed.and_then(|(_, new)| self.function_of(new));
        function.is_some_and(|name| likeness::only_renames(hunk, &self.body(0, name), &self.body(1, name)))
    }

    /// A function's lines before the change (side 0) or after it (side 1).
    pub fn body(&self, side: usize, function: &str) -> Vec<&str> {
        if function == TOP_LEVEL {
            let lines = [&self.old, &self.new][side].lines().enumerate();
            return lines
                .filter(|(number, _)| self.outlines()[side].enclosing(*number).is_none())
                .map(|(_, line)| line)
                .collect();
        }
        let lines = self.outlines()[side].named(function).map_or(0..0, |function| function.lines.clone());
        [&self.old, &self.new][side].lines().skip(lines.start).take(lines.len()).collect()
    }

    /// The lines that matter, each with its hunk.
    pub fn changes(&self) -> impl Iterator<Item = (&Hunk, &Line)> {
        self.hunks
            .iter()
            .flat_map(|hunk| hunk.lines.iter().filter(|line| line.matters).map(move |line| (hunk, line)))
    }

    /// The same, without lines that only moved within the file.
    pub fn net_changes(&self) -> Vec<(&Hunk, &Line)> {
        let mut balance = HashMap::<String, i32>::default();
        self.changes().for_each(|(_, line)| {
            *balance.entry(essence(&line.text)).or_default() += if line.sign == '+' { 1 } else { -1 }
        });
        self.changes()
            .filter(|(_, line)| {
                balance[&essence(&line.text)].signum() == if line.sign == '+' { 1 } else { -1 }
            })
            .collect()
    }

    /// The functions before and after.
    pub fn outlines(&self) -> &[Outline; 2] {
        self.outlines.get_or_init(|| {
            [&self.old, &self.new].map(|text| {
                if self.kind == FileKind::Config { Outline::default() } else { Outline::of(text) }
            })
        })
    }

    /// The function that a changed line is in.
    pub fn function_of(&self, line: &Line) -> Option<&str> {
        self.outlines()[usize::from(line.sign != '-')].enclosing(line.number).map(|function| &*function.name)
    }

    /// The hunk, cut down to the lines around `focus`.
    pub fn excerpt(&self, hunk: &Hunk, focus: &Line) -> Excerpt {
        let place = hunk.lines.iter().position(|line| std::ptr::eq(line, focus)).unwrap_or(0);
        let first =
            place.saturating_sub(MOST_SHOWN_LINES / 2).min(hunk.lines.len().saturating_sub(MOST_SHOWN_LINES));
        let shown: Vec<String> = hunk.lines[first..]
            .iter()
            .take(MOST_SHOWN_LINES)
            .map(|line| format!("{}{}", line.sign, line.text))
            .collect();
        let line = hunk.start + hunk.lines[..place].iter().filter(|line| line.sign != '-').count() as u32;
        Excerpt { path: self.path.clone(), line, text: shown.join("\n") }
    }
}

impl Excerpt {
    pub(super) fn redact(&mut self) {
        self.text = excerpt(&self.text, 2400);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_known_to_be_harmless_is_cleared() {
        for path in ["lib/Shop/Format.pm", "src/Main.hs", "bin/serve", "views/cart.html"] {
            assert_eq!(FileKind::of(path), FileKind::Code, "{path}");
        }
        for path in ["README", "NEWS.md", "t/format.t", "static/logo.png"] {
            assert_eq!(FileKind::of(path), FileKind::Inert, "{path}");
        }
    }
}
