//! Ties a commit to the words of an error: it wrote the message, changed a name in it, or bumped a library in it.

use foldhash::{HashMap, HashSet};

use super::{Finding, Scene, Site};
use crate::{
    code::{
        Leads, Tie,
        edit::{Edit, FileKind, Hunk, Line},
        likeness::is_logging,
        words,
    },
    parse::squash,
    redact::redact,
    summary::naming::ANY_WORD,
};

const BROKEN_INTERFACE: [&str; 16] = [
    "ImportError", "ModuleNotFound", "NoClassDefFound", "ClassNotFound", "NoSuchMethod", "AbstractMethod",
    "has no attribute", "unexpected keyword", "undefined method", "uninitialized constant",
    "is not a function", "is not a constructor", "Cannot find module", "not defined by", "deprecated",
    "wrong number of arg",
];
const UNKNOWN_NAME: [&str; 3] = ["KeyError", "NameError", "ReferenceError"];
/// A shorter phrase could be in any code.
const SHORTEST_PHRASE: usize = 12;

/// The identifiers in the errors and on their failing lines, and how telling each is.
pub fn identifiers(leads: &Leads, sites: &[Site]) -> HashMap<String, (String, f64, usize)> {
    let mut found = HashMap::<String, (String, f64, usize)>::default();
    let mut add = |name: &str, weight: f64, error: usize| {
        let key = squash(name);
        // `ValueError` is in all code, but `CouponAlreadyUsedError` is some program's own.
        let is_type_of_error =
            (name.ends_with("Error") || name.ends_with("Exception")) && words::split(name).len() < 4;
        if !words::is_common(&key)
            && !is_type_of_error
            && found.get(&key).is_none_or(|known| known.1 < weight)
        {
            found.insert(key, (name.to_owned(), weight, error));
        }
    };
    for (error, lead) in leads.errors.iter().enumerate() {
        for text in
            lead.trace.errors.iter().take(3).chain(lead.trace.errors.is_empty().then_some(&lead.template))
        {
            for (at, name) in words::identifiers(text) {
                let quoted = text[..at].chars().filter(|c| "'\"`".contains(*c)).count() % 2 == 1
                    && text[at + name.len()..].starts_with(['\'', '"', '`', '(', '.']);
                let named = ["column ", "key ", "field ", "undefined: "].iter().any(|word| {
                    text[..at].trim_end_matches(|c| words::is_identifier_char(c) || c == '.').ends_with(word)
                });
                // Of `com.example.Part.amount`, the packages are in every file.
                let is_package = text[at..]
                    .split(|c| !words::is_identifier_char(c) && c != '.')
                    .next()
                    .is_some_and(|rest| rest.trim_end_matches('.').matches('.').count() >= 2);
                let is_class = text[..at].ends_with('.') && name.starts_with(char::is_uppercase);
                if !is_package && (quoted || named || is_class || words::split(name).len() > 1) {
                    add(name, if quoted || named { 1.0 } else { 0.7 }, error);
                }
            }
        }
    }
    for site in sites.iter().filter(|site| site.depth < 3) {
        let line = site.line.as_ref().map_or(String::new(), |(_, text)| redact(text));
        words::identifiers(&line).for_each(|(_, name)| add(name, 0.5 * site.weight(), site.error));
        add(&site.function, 0.4 * site.weight(), site.error);
    }
    found
}

pub fn find<'e>(edit: &'e Edit, changes: &[(&'e Hunk, &'e Line)], scene: &Scene) -> Vec<Finding<'e>> {
    let mut found = removals(edit, changes, scene);
    if edit.kind == FileKind::Manifest {
        found.extend(libraries(edit, changes, scene));
        return found;
    }
    let mut uses = HashMap::<String, [Option<(&Hunk, &Line)>; 2]>::default();
    for (hunk, line) in changes.iter().filter(|_| !scene.identifiers.is_empty()) {
        for key in words::identifiers(&line.text)
            .map(|(_, name)| squash(name))
            .filter(|key| scene.identifiers.contains_key(key))
        {
            uses.entry(key).or_default()[usize::from(line.sign == '+')].get_or_insert((hunk, line));
        }
    }
    for (key, [removed, added]) in uses {
        let ((name, weight, error), (hunk, line)) =
            (&scene.identifiers[&key], removed.or(added).expect("one side uses it"));
        // A name that appears or vanishes says more than one that a rewritten line keeps.
        let degree = weight
            * line.gravity()
            * match (removed, added) {
                // A field or variable that is declared anew.
                (Some(_), Some(_))
                    if line
                        .text
                        .trim_start()
                        .strip_prefix(&**name)
                        .is_some_and(|rest| rest.trim_start().starts_with([':', '='])) =>
                {
                    1.2
                }
                (Some(_), Some(_)) => 0.6,
                (Some(_), None) if *weight >= 1.0 && !edit.new.contains(&**name) => 1.3,
                _ => 1.0,
            }
            // Where the error is that a name is missing, whoever added or dropped that name is the first to ask.
            * if *weight >= 1.0
                && removed.is_some() != added.is_some()
                && [&BROKEN_INTERFACE[..], &UNKNOWN_NAME].iter().any(|said| words::mentions(&scene.leads.errors[*error].text, said))
            {
                1.25
            } else {
                1.0
            };
        found.push(Finding {
            degree,
            subject: name.clone(),
            error: Some(*error),
            ..Finding::new(Tie::Identifier, edit, hunk, line)
        });
    }
    // A file is named after what it defines, and changing that says more than using it.
    let file = edit.path.rsplit('/').next().unwrap_or_default();
    let stem = squash(file.split('.').next().unwrap_or_default());
    let gravest = changes.iter().rev().max_by(|one, other| one.1.gravity().total_cmp(&other.1.gravity()));
    if let Some(((_, weight, error), (hunk, line))) = scene.identifiers.get(&stem).zip(gravest) {
        found.push(Finding {
            degree: 0.9 * weight * line.gravity(),
            subject: file.into(),
            error: Some(*error),
            ..Finding::new(Tie::Identifier, edit, hunk, line)
        });
    }
    found.sort_by(|one, other| one.subject.cmp(&other.subject));
    let errors = scene.leads.errors.iter().enumerate().map(|(error, lead)| {
        (Some(error), lead.trace.headline().map_or(lead.template.clone(), crate::summary::naming::template))
    });
    for (error, template) in
        errors.chain(scene.leads.messages.iter().map(|template| (None, template.clone())))
    {
        let phrases = template
            .split(ANY_WORD)
            .flat_map(|part| part.split([':', '\'', '"', '=', '(', ')', '[', ']']))
            .map(str::trim)
            .filter(|phrase| phrase.len() >= SHORTEST_PHRASE && phrase.contains([' ', '_']));
        let written = phrases.clone().filter(|phrase| !edit.old.contains(phrase)).find_map(|phrase| {
            Some((phrase, changes.iter().find(|(_, line)| line.sign == '+' && says(&line.text, phrase))?))
        });
        // An error with a trace was worded in one of its files, or else by the runtime.
        let mut sites = scene.sites.iter().filter(|site| Some(site.error) == error).peekable();
        if sites.peek().is_none() {
            let reported = phrases.take(3).find_map(|phrase| leading_up_to(phrase, edit, changes));
            found.extend(reported.map(|finding| Finding { error, ..finding }));
        }
        let raised_here =
            sites.peek().is_none() || sites.any(|site| site.path == scene.deployed_path(&edit.path));
        let degree = if raised_here { 1.0 } else { 0.35 };
        found.extend(written.map(|(phrase, (hunk, line))| Finding {
            degree,
            subject: phrase.into(),
            error,
            ..Finding::new(Tie::Message, edit, hunk, line)
        }));
    }
    for (error, lead) in scene.leads.errors.iter().enumerate() {
        let brought =
            literals(&lead.text).filter(|literal| !edit.old.contains(literal)).find_map(|literal| {
                let holds = |line: &Line| {
                    line.sign == '+' && !line.slight && pieces(&line.text).any(|piece| piece == literal)
                };
                Some((literal, changes.iter().find(|(_, line)| holds(line))?))
            });
        found.extend(brought.map(|(literal, (hunk, line))| Finding {
            subject: literal.into(),
            error: Some(error),
            ..Finding::new(Tie::Literal, edit, hunk, line)
        }));
    }
    found
}

/// A single word is as likely a field's name, unless it is all that the line logs.
fn says(line: &str, phrase: &str) -> bool {
    let is_logged = || {
        is_logging(line) && ['"', '\''].iter().any(|quote| line.contains(&format!("({quote}{phrase}{quote}")))
    };
    line.contains(phrase) && (phrase.contains(' ') || is_logged())
}

/// A change above the line that logs the phrase, in the same function.
fn leading_up_to<'e>(phrase: &str, edit: &'e Edit, changes: &[(&'e Hunk, &'e Line)]) -> Option<Finding<'e>> {
    let logs_it = |text: &str| text.lines().position(|line| says(line, phrase));
    let places = [logs_it(&edit.old)?, logs_it(&edit.new)?];
    let function = &edit.outlines()[1].enclosing(places[1])?.name;
    let (hunk, line) = changes.iter().find(|(_, line)| {
        !line.slight
            && line.number < places[usize::from(line.sign == '+')]
            && edit.function_of(line) == Some(function)
    })?;
    Some(Finding { subject: function.clone(), ..Finding::new(Tie::Reporter, edit, hunk, line) })
}

/// A file, host or key that an error says is missing, and that the commit stopped naming.
fn removals<'e>(edit: &'e Edit, changes: &[(&'e Hunk, &'e Line)], scene: &Scene) -> Vec<Finding<'e>> {
    const MISSING: [&str; 5] = ["no such", "not found", "notfound", "does not exist", "cannot find"];
    let names = |text: &str, name: &str| pieces(text).any(|piece| piece.split('/').any(|part| part == name));
    let errors = scene.leads.errors.iter().enumerate();
    let missing = errors.filter(|(_, lead)| words::mentions(&lead.text.to_lowercase(), &MISSING));
    let removal = |(error, lead): (usize, &crate::code::ErrorLead)| {
        let ends = literals(&lead.text).filter_map(|literal| literals(literal.rsplit('/').next()?).next());
        ends.filter(|name| !changes.iter().any(|(_, line)| line.sign == '+' && names(&line.text, name)))
            .find_map(|name| {
                let (hunk, line) = changes
                    .iter()
                    .find(|(_, line)| line.sign == '-' && !line.slight && names(&line.text, name))?;
                Some(Finding {
                    subject: name.into(),
                    error: Some(error),
                    ..Finding::new(Tie::Removed, edit, hunk, line)
                })
            })
    };
    missing.filter_map(removal).collect()
}

fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !words::is_identifier_char(c) && !"-./".contains(c))
        .map(|piece| piece.trim_matches(['.', '/']))
}

/// The host names, ports, paths and hyphenated names in an error. A dotted name with a capital is a class's.
fn literals(error: &str) -> impl Iterator<Item = &str> {
    let is_literal = |piece: &&str| {
        piece.len() >= 7 && piece.contains(['-', '.', '/']) && !piece.contains(char::is_uppercase)
    };
    let is_port = |piece: &&str| {
        (4..=5).contains(&piece.len())
            && piece.parse::<u16>().is_ok()
            && [":", "port=", "port "].iter().any(|lead| error.contains(&format!("{lead}{piece}")))
    };
    pieces(error).filter(move |piece| is_literal(piece) || is_port(piece)).take(12)
}

/// A changed dependency whose code is among the frames that failed, or whose name is in the error.
fn libraries<'e>(edit: &'e Edit, changes: &[(&'e Hunk, &'e Line)], scene: &Scene) -> Vec<Finding<'e>> {
    const GENERIC: &str = "com org net github golang version artifact group apache google dependency implementation gem core api lib client java python node usr app src";
    let mut found = Vec::new();
    for (error, lead) in scene.leads.errors.iter().enumerate() {
        let own = |file: &str| {
            scene.sites.iter().any(|site| site.path.rsplit('/').next() == file.rsplit('/').next())
        };
        let inner = lead
            .trace
            .frames
            .iter()
            .take_while(|frame| !own(&frame.file))
            .take(8)
            .map(|frame| frame.file.rsplit_once('/').map_or("", |(folders, _)| folders));
        let named: HashSet<String> = inner
            .chain(lead.trace.errors.iter().map(|error| error.split(' ').next().unwrap_or_default()))
            .chain(literals(&lead.text))
            .flat_map(words::split)
            .collect();
        // A library also raises errors for its caller's mistakes. A name that is gone is its own doing.
        let degree = if words::mentions(&lead.text, &BROKEN_INTERFACE) { 1.0 } else { 0.65 };
        let bump = changes.iter().filter(|(_, line)| line.sign == '+').find_map(|(hunk, line)| {
            // Maven puts the name on the line above the version.
            let above = edit.new.lines().nth(line.number.saturating_sub(1)).filter(|_| {
                line.text.trim().starts_with("<version")
                    || line.text.trim().starts_with("\"version")
                    || line.text.starts_with("version")
            });
            let telling = |word: &String| {
                word.len() > 1
                    && word.starts_with(char::is_alphabetic)
                    && !word.contains(char::is_numeric)
                    && !GENERIC.split(' ').any(|generic| generic == word)
                    && !words::is_common(&format!("{word} "))
                    && named.contains(word)
                    && !crate::services::same(word, &scene.leads.service)
            };
            Some((words::split(above.unwrap_or(&line.text)).into_iter().find(telling)?, hunk, line))
        });
        found.extend(bump.map(|(subject, hunk, line)| Finding {
            subject,
            // Declaring a library is less likely to change it than replacing its version.
            degree: if hunk.lines.iter().any(|line| line.sign == '-') { degree } else { 0.6 * degree },
            error: Some(error),
            ..Finding::new(Tie::Library, edit, hunk, line)
        }));
    }
    found
}
