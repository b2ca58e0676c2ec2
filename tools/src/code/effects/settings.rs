//! Values that a commit changes, in configuration or in code, with their direction and units.

use super::Recogniser;
use crate::code::{
    Tie, Values,
    edit::{Edit, FileKind, Hunk, Line},
    outline::indent,
    ties::Finding,
    words::{self, mentions},
};
use crate::redact::redact;

/// A change by this factor has the effect in full.
const FULL_FACTOR: f64 = 4.0;
/// How much it says that a setting is new or gone, with no telling what its default is: a lead, and no more.
const UNCOMPARED: f64 = 0.4;
const SECONDS: [(&str, f64); 4] = [
    ("ms millis millisecond milliseconds msec", 0.001),
    ("s sec secs second seconds", 1.0),
    ("m mins minute minutes", 60.0),
    ("h hour hours", 3600.0),
];
const BYTES: [(&str, f64); 3] =
    [("k kb kib", 1024.0), ("mb mi mib", 1_048_576.0), ("gb gi gib", 1_073_741_824.0)];
const WORD_VALUES: [(&str, f64); 6] = [
    ("false off no none", 0.0),
    ("true on yes", 1.0),
    ("error", 1.0),
    ("warn warning", 4.0),
    ("info", 16.0),
    ("debug trace", 64.0),
];

pub struct Setting<'e> {
    pub edit: &'e Edit,
    hunk: &'e Hunk,
    line: &'e Line,
    /// The words of its own name, then those of the section or function around it.
    name: Vec<String>,
    around: Vec<String>,
    /// Nothing, where the setting is new or gone.
    values: Option<Values>,
}

struct Assignment {
    name: Vec<String>,
    number: f64,
    unit: Option<f64>,
    text: String,
}

fn lookup(table: &[(&str, f64)], word: &str) -> Option<f64> {
    table.iter().find(|(names, _)| names.split(' ').any(|name| name == word)).map(|(_, value)| *value)
}

fn assignment(text: &str) -> Option<Assignment> {
    let code = text.split(" #").next()?.split(" //").next()?;
    // The radix is no part of the value.
    let is_parsed = code.contains("arseInt(");
    let code = &if is_parsed { code.replace(", 10, 64)", ")").replace(", 10)", ")") } else { code.into() };
    let (mut name, mut number, mut unit) = (Vec::new(), None::<f64>, None);
    let tokens: Vec<&str> = code
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '_')
        .filter(|token| !token.is_empty())
        .collect();
    for token in &tokens {
        let digits = token.find(|c: char| !c.is_ascii_digit() && c != '.' && c != '_').unwrap_or(token.len());
        if let Ok(value) = token[..digits].replace('_', "").trim_end_matches('.').parse::<f64>() {
            // Several numbers are factors or divisors, as in `5 * 60`, or a default and its unit.
            let divides = code[..token.as_ptr() as usize - code.as_ptr() as usize].trim_end().ends_with('/')
                && value > 0.0;
            number =
                Some(number.map_or(value, |number| if divides { number / value } else { number * value }));
        }
        // In a size, `m` is no minute.
        let is_size =
            name.iter().any(|word: &String| ["size", "memory", "heap", "buffer"].contains(&&**word));
        let suffix = token[digits..].to_lowercase();
        let suffix = if is_size && suffix == "m" { "mb" } else { &suffix };
        if let Some(bytes) = lookup(&BYTES, suffix).filter(|_| digits > 0) {
            number = number.map(|number| number * bytes);
            continue;
        }
        for word in words::split(&token[digits..]) {
            match lookup(&SECONDS, &word).filter(|_| word.len() > 1 || digits > 0) {
                Some(seconds) => unit = Some(seconds),
                None => name.push(word),
            }
        }
    }
    // `seconds = env("LIMIT_MS") / 1000` is no longer in the unit that it was read in.
    if let Some((target, _)) =
        code.split_once('=').filter(|(_, value)| mentions(&value.replace(' ', ""), &["/1000", "*1000"]))
    {
        unit =
            words::split(target).iter().filter(|word| word.len() > 1).find_map(|word| lookup(&SECONDS, word));
    }
    let number = number.or_else(|| lookup(&WORD_VALUES, &name.pop()?))?;
    (!name.is_empty()).then(|| Assignment { name, number, unit, text: text.trim().to_owned() })
}

/// With the numbers of its file's constants in the place of their names: `SIZE = MEGABYTES * 1024`.
fn with_constants(line: &str, file: &str) -> String {
    let Some((target, value)) = line.split_once(" = ") else { return line.into() };
    let constants =
        words::identifiers(value).filter(|(_, name)| name.len() > 2 && !name.contains(char::is_lowercase));
    let number = |name: &str| {
        let value = file.split_once(&format!("{name} = "))?.1.lines().next()?.trim_end_matches(';');
        value.parse::<f64>().is_ok().then_some(value)
    };
    let known = constants.filter_map(|(_, name)| Some((name, number(name)?)));
    format!(
        "{target} = {}",
        known.fold(value.to_owned(), |value, (name, number)| value.replace(name, number))
    )
}

/// The words of the section or the parent keys that a line stands under.
fn around(edit: &Edit, line: &Line) -> Vec<String> {
    let above: Vec<&str> = edit.new.lines().take(line.number).collect();
    let (mut depth, mut found) = (indent(&line.text), Vec::new());
    for parent in above.iter().rev().filter(|parent| !parent.trim().is_empty()).take(200) {
        let is_section = parent.starts_with('[') && edit.kind == FileKind::Config;
        if is_section || indent(parent) < depth {
            found.extend(words::split(&redact(parent)));
            depth = indent(parent);
        }
        if is_section {
            break;
        }
    }
    found.extend(words::split(edit.path.rsplit('/').next().unwrap_or_default()));
    found
}

pub fn changed(edit: &Edit) -> Vec<Setting<'_>> {
    let mut settings = Vec::new();
    for hunk in edit.hunks.iter().filter(|hunk| hunk.lines.len() < 200) {
        let side = |sign: char| -> Vec<(&Line, Assignment)> {
            let lines = hunk.lines.iter().filter(|line| line.sign == sign && line.matters);
            // `getenv("POOL", 10)` is one assignment, `f(min=1, max=10)` two.
            let parts = |line: &Line| {
                if line.text.split(", ").skip(1).any(|part| part.contains(['=', ':'])) {
                    line.text.split(", ").filter_map(assignment).collect()
                } else {
                    let text = with_constants(&line.text, if sign == '-' { &edit.old } else { &edit.new });
                    Vec::from_iter(
                        assignment(&text).map(|found| Assignment { text: line.text.trim().into(), ..found }),
                    )
                }
            };
            lines.flat_map(|line| parts(line).into_iter().map(move |found| (line, found))).collect()
        };
        let (mut before, mut after) = (side('-'), side('+'));
        // Those that kept their name are paired first.
        after.sort_by_key(|(_, new)| before.iter().all(|(_, old)| old.name != new.name));
        for (line, new) in after {
            // A value that is now read from the environment has more words about it.
            let is_now_read = |old: &Assignment| {
                mentions(&new.text.to_lowercase(), &["env", "getproperty"])
                    && old.name.iter().all(|word| new.name.contains(word))
            };
            let same = before.iter().position(|(_, old)| old.name == new.name);
            let Some(place) = same.or_else(|| before.iter().position(|(_, old)| is_now_read(old))) else {
                settings.extend(unpaired(edit, hunk, line, new));
                continue;
            };
            let (_, old) = before.remove(place);
            // Where only one side names a unit, the other's number is in seconds unless it is large.
            let scale = |own: &Assignment, other: &Assignment| {
                own.unit.unwrap_or(if other.unit.is_some() && own.number >= 500.0 { 0.001 } else { 1.0 })
            };
            let values = Values {
                before: old.number * scale(&old, &new),
                after: new.number * scale(&new, &old),
                before_text: redact(&old.text),
                after_text: redact(&new.text),
            };
            settings.push(Setting {
                edit,
                hunk,
                line,
                around: around(edit, line),
                name: new.name,
                values: Some(values),
            });
        }
        settings.extend(before.into_iter().filter_map(|(line, old)| unpaired(edit, hunk, line, old)));
    }
    settings
}

/// A setting that only one side of a lasting file has.
fn unpaired<'e>(edit: &'e Edit, hunk: &'e Hunk, line: &'e Line, found: Assignment) -> Option<Setting<'e>> {
    let other = if line.sign == '+' { &edit.old } else { &edit.new };
    let key = words::identifiers(found.text.split(['=', ':']).next()?).last()?.1;
    let is_setting = edit.kind == FileKind::Config || edit.function_of(line).is_none();
    (is_setting && !line.moved && !other.is_empty() && !other.contains(key)).then(|| Setting {
        edit,
        hunk,
        line,
        around: around(edit, line),
        name: found.name,
        values: None,
    })
}

impl<'e> Setting<'e> {
    pub fn shows(&self, recogniser: &Recogniser) -> Option<Finding<'e>> {
        let (phrases, degree) = match self.values {
            Some(Values { before, after, .. }) => {
                let factor =
                    Some(before.max(after) / before.min(after).max(1e-9)).filter(|factor| *factor >= 1.35)?;
                let phrases = if after < before { &recogniser.lowers } else { &recogniser.raises };
                (phrases, (factor.ln() / FULL_FACTOR.ln()).min(1.0))
            }
            None if self.line.sign == '+' => (&recogniser.lowers, recogniser.if_new.then_some(UNCOMPARED)?),
            None => (&recogniser.lowers, recogniser.if_gone.then_some(UNCOMPARED)?),
        };
        let has = |words: &[String], wanted: &str| words.iter().any(|word| word.starts_with(wanted));
        // A phrase's last word must be in the name itself; the others may come from around it.
        let names = |phrase: &String| {
            phrase
                .rsplit(' ')
                .enumerate()
                .all(|(place, word)| has(&self.name, word) || (place > 0 && has(&self.around, word)))
        };
        if !phrases.iter().any(names) || recogniser.except.iter().any(|word| has(&self.name, word)) {
            return None;
        }
        let words =
            words::split(&redact(&self.line.text)).into_iter().chain(self.around.iter().cloned()).collect();
        Some(Finding {
            degree,
            values: self.values.clone(),
            words,
            ..Finding::new(Tie::Effect, self.edit, self.hunk, self.line)
        })
    }
}
