//! Effects that show only in how a function is built, found by comparing it before and after.

use serde::{Deserialize, Serialize};

use crate::code::{
    Tie,
    edit::{Edit, FileKind, Line, TOP_LEVEL, is_comment},
    index::{FunctionId, Index},
    likeness::is_logging,
    outline::{block_end, indent, is_constructor},
    ties::{Finding, Scene},
    words::{self, mentions},
};

const LOOP_STARTS: [&str; 5] = ["for ", "for(", "foreach", "while ", "while("];
const LOOP_CALLS: [&str; 13] = [
    ".each", ".map(", ".map ", ".foreach(", ".flatmap(", ".flat_map", ".sum {", ".select(", ".filter(",
    ".find_each", "array_map(", " map(", "(map(",
];
const SEARCHES: [&str; 7] =
    [".includes(", ".indexOf(", ".find(", ".some(", ".index(", "in_array(", ".include?("];
const LOCKS: [&str; 9] = [
    "synchronize", ".lock(", ".rlock(", "lock:", "lock (", "with_lock", "runexclusive", "mutex.acquire",
    "withlock",
];
const UNLOCKS: [&str; 3] = ["unlock(", "release(", "release;"];
const ACQUIRES: [&str; 18] = [
    ".borrow(", ".getresource()", "pool.get(", "getconn", ".acquire(", "pool.connect(", ".checkout",
    ".querycontext(", "db.query(ctx", "rows, err", ".conn(ctx", ".begin", "open(", "resp, err",
    "inputstream(", "getclient(", "openfile(", "os.create(",
];
const RELEASES: [&str; 9] = [
    "pool.put(", "close(", ".close", "release(", "putconn", "checkin", ".dispose(", ".rollback(",
    "release_conn",
];
const HANDS_ON: [&str; 6] = ["checkout", "acquire", "getconn", "get_conn", "borrow", "lease"];
const GUARDS: [&str; 8] =
    ["finally", "defer ", "ensure", "with ", "try (", "using ", "with_connection", ".use {"];
const GROWS: [&str; 12] = [
    ".append(", "= append(", ".push(", ".add(", ".put(", ".set(", " << ", "] = ", ".computeifabsent(",
    ".store(", ".putifabsent(", ".setdefault(",
];
const SHRINKS: [&str; 12] = [
    ".pop", ".shift", ".clear", "delete", ".remove", "evict", "maxlen", "maxsize", "lru", "del ", "expire",
    "ttl",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Structure {
    /// More database or network calls inside a loop, or in a function that is called from one.
    IoInLoop,
    /// More of them anywhere.
    IoAdded,
    /// More work while a lock is held.
    WorkUnderLock,
    /// More loops inside loops.
    LoopsNested,
    /// A line that names a broken route is gone.
    RouteRemoved,
    /// More logging inside a loop.
    LoggingInLoop,
    /// Something is acquired and, on some path, no longer released.
    ReleaseMissed,
    /// Items go into a collection that outlives the request, and nothing takes them out.
    UnboundedGrowth,
    /// A collection is now looked in by another key than it is filled by.
    KeysDiverge,
    /// A coroutine does more I/O that it does not await.
    BlockingInAsync,
    /// The first number of a dependency's version rises.
    MajorUpgrade,
    VariableRenamed,
}

/// A changed function, before and after.
struct Versions<'a> {
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    id: Option<FunctionId>,
}

impl Structure {
    pub(super) fn find<'e>(self, edit: &'e Edit, scene: &Scene) -> Vec<Finding<'e>> {
        let (index, path) = (scene.index, scene.deployed_path(&edit.path));
        match self {
            Self::RouteRemoved => return removed_route(edit, scene).into_iter().collect(),
            Self::MajorUpgrade => return super::upgrades::major(edit).into_iter().collect(),
            Self::VariableRenamed => return super::environment::renamed(edit).into_iter().collect(),
            _ => {}
        }
        // PHP runs a script's top level for each request.
        let place = |line: &Line| edit.function_of(line).or(edit.path.ends_with(".php").then_some(TOP_LEVEL));
        let mut names: Vec<&str> = edit
            .changes()
            .filter(|_| edit.kind == FileKind::Code)
            .filter_map(|(_, line)| place(line))
            .collect();
        names.sort_unstable();
        names.dedup();
        let mut found = Vec::new();
        for name in names.iter().copied().take(20) {
            let function =
                Versions { old: edit.body(0, name), new: edit.body(1, name), id: index.find(path, name) };
            let does_io = |line: &str| index.does_io(line, index.file(path), function.id);
            let io_lines = |lines: &[&str]| lines.iter().filter(|line| does_io(line)).count();
            let more_io = || io_lines(&function.new) > io_lines(&function.old);
            let shown = match self {
                Self::IoInLoop => {
                    io_lines(&looped(&function.new)) > io_lines(&looped(&function.old))
                        || (more_io() && function.id.is_some_and(|id| is_called_in_loop(index, id, 2)))
                }
                Self::IoAdded => !function.old.is_empty() && more_io(),
                Self::WorkUnderLock => {
                    let (old, new) = (locked(&function.old, &edit.old), locked(&function.new, &edit.new));
                    let calls = |lines: &[&str]| {
                        lines.iter().filter(|line| line.contains('(') && !is_logging(line)).count()
                    };
                    io_lines(&new) > io_lines(&old)
                        || (!old.is_empty() && calls(&new) > calls(&old))
                        || (new.len() > old.len() + 1 && !function.old.is_empty())
                }
                Self::LoggingInLoop => {
                    let logging =
                        |lines: &[&str]| looped(lines).into_iter().filter(|line| is_logging(line)).count();
                    logging(&function.new) > logging(&function.old)
                }
                Self::LoopsNested => {
                    let searches = |line: &&str| {
                        mentions(line, &LOOP_CALLS)
                            || mentions(line, &SEARCHES)
                            || LOOP_STARTS.iter().any(|start| line.trim_start().starts_with(start))
                    };
                    let inner = |lines: &[&str]| {
                        looped(lines)
                            .into_iter()
                            .filter(|line| !line.starts_with('.'))
                            .filter(searches)
                            .count()
                    };
                    !function.old.is_empty() && inner(&function.new) > inner(&function.old)
                }
                Self::BlockingInAsync => {
                    io_lines(&unawaited(&function.new)) > io_lines(&unawaited(&function.old))
                }
                Self::RouteRemoved | Self::MajorUpgrade | Self::VariableRenamed => false,
                // A pool's own functions hand a connection on.
                Self::ReleaseMissed => {
                    !(mentions(&name.to_lowercase(), &HANDS_ON) && function.old.is_empty())
                        && leaks(&function)
                }
                Self::KeysDiverge => {
                    let diverge = |old: &[&str], new: &[&str]| {
                        keys_agree(old) == Some(true) && keys_agree(new) == Some(false)
                    };
                    let [old, new] = [&edit.old, &edit.new].map(|text| text.lines().collect::<Vec<_>>());
                    diverge(&function.old, &function.new) || (names.len() == 1 && diverge(&old, &new))
                }
                Self::UnboundedGrowth => grows_for_ever(&function, edit),
            };
            let mut own: Vec<_> =
                edit.changes().filter(|(_, line)| shown && place(line) == Some(name)).collect();
            own.sort_by_cached_key(|(_, line)| !self.is_at(line, &does_io));
            found.extend(own.first().map(|(hunk, line)| Finding::new(Tie::Effect, edit, hunk, line)));
        }
        found
    }

    /// Whether the line is the one to show.
    fn is_at(self, line: &Line, does_io: &impl Fn(&str) -> bool) -> bool {
        let lower = line.text.to_lowercase();
        match self {
            Self::ReleaseMissed => {
                mentions(&lower, if line.sign == '+' { &ACQUIRES[..] } else { &RELEASES[..] })
            }
            Self::UnboundedGrowth => line.sign == '+' && mentions(&lower, &GROWS),
            Self::LoopsNested
            | Self::RouteRemoved
            | Self::KeysDiverge
            | Self::MajorUpgrade
            | Self::VariableRenamed => line.sign == '+',
            Self::LoggingInLoop => line.sign == '+' && is_logging(&line.text),
            Self::WorkUnderLock => line.sign == '+' && mentions(&lower, &LOCKS),
            Self::IoInLoop | Self::IoAdded | Self::BlockingInAsync => line.sign == '+' && does_io(&line.text),
        }
    }
}

fn removed_route<'e>(edit: &'e Edit, scene: &Scene) -> Option<Finding<'e>> {
    let mut segments = scene
        .leads
        .broken_routes
        .iter()
        .flat_map(|route| route.split('/').skip(1))
        .filter(|segment| segment.len() > 1 && !segment.starts_with('{'));
    segments.find_map(|segment| {
        let names = |text: &str| text.split(['"', '\'', '`', '/', ':', ',', ' ']).any(|word| word == segment);
        let count = |text: &str| text.lines().filter(|line| names(line)).count();
        let (hunk, line) = edit.changes().find(|(_, line)| line.sign == '-' && names(&line.text))?;
        (count(&edit.new) < count(&edit.old)).then(|| Finding::new(Tie::Effect, edit, hunk, line))
    })
}

/// The code that runs once for each item of a loop.
fn looped<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let mut inside = Vec::new();
    for (index, line) in lines.iter().enumerate().filter(|(_, line)| !is_comment(line)) {
        let lower = line.to_ascii_lowercase();
        let starts = LOOP_STARTS.iter().any(|start| lower.trim_start().starts_with(start));
        if mentions(&lower, &["attempt", "retr", "tries", "rows.next()"]) {
            continue;
        }
        let call = LOOP_CALLS.iter().filter_map(|call| lower.find(call)).min();
        if starts || call.is_some() {
            inside.extend(&lines[index + 1..block_end(lines, index)]);
            // A short loop has its body on the same line.
            let body = lower
                .find(") ")
                .or(lower.find(": "))
                .filter(|_| starts && !lower.trim_end().ends_with(['{', ':']));
            inside.extend(call.or(body).map(|at| &line[at..]));
        }
        // A comprehension puts its body before the `for`, on the same line or those above.
        if let Some(at) =
            lower.find(" for ").filter(|at| lower[*at..].contains(" in ") && !lower.ends_with([':', '{']))
        {
            inside.push(&line[last_unclosed(&line[..at]).unwrap_or(0)..at]);
            inside.extend(
                lines[..index].iter().rev().take_while(|above| starts && indent(above) >= indent(line)),
            );
        }
    }
    inside
}

fn last_unclosed(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.bytes().rposition(|byte| {
        depth += i32::from(b")]}".contains(&byte)) - i32::from(b"([{".contains(&byte));
        depth < 0
    })
}

/// The lines of a Python coroutine that run without yielding to its event loop.
fn unawaited<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let body = lines.iter().skip_while(|line| !line.trim_start().starts_with("async def ")).skip(1);
    // Where anything is awaited, a line may only be a part of that, so just the usual blocking client counts.
    let yields =
        body.clone().any(|line| mentions(line, &["await ", "async ", "asyncio.", "add_task(", "yield "]));
    body.filter(|line| !yields || line.contains("= requests.")).copied().collect()
}

fn is_called_in_loop(index: &Index, id: FunctionId, levels: usize) -> bool {
    let name = index.name(id);
    let calls = |caller: &FunctionId| {
        *caller != id
            && index.body(*caller).iter().any(|line| line.contains(name))
            && index.callees(*caller).contains(&id)
    };
    index.functions().filter(calls).take(20).any(|caller| {
        let body: Vec<&str> = index.body(caller).iter().map(String::as_str).collect();
        looped(&body).iter().any(|line| index.referred(line, Some(caller.0)).contains(&id))
            || (levels > 1 && is_called_in_loop(index, caller, levels - 1))
    })
}

/// The code that runs while a lock is held: an indented block, or everything up to the unlock.
fn locked<'a>(lines: &[&'a str], file: &str) -> Vec<&'a str> {
    let lower: Vec<String> = lines.iter().map(|line| line.to_lowercase()).collect();
    let declared = file.lines().filter_map(|line| {
        line.split_once('=').filter(|(_, value)| mentions(value, &["Lock(", "Mutex", "Semaphore"]))
    });
    let names = declared.filter_map(|(target, _)| Some(words::identifiers(target).last()?.1.to_lowercase()));
    let takings: Vec<String> = names
        .flat_map(|name| [format!("{name}:"), format!("{name}.acquire"), format!("{name}.wait")])
        .collect();
    let takes = |line: &String| (mentions(line, &LOCKS) || mentions(line, &takings)) && !is_comment(line);
    let Some(start) = lower.iter().position(takes) else { return Vec::new() };
    let unlock = || {
        (start + 1..lines.len())
            .find(|index| mentions(&lower[*index], &UNLOCKS) && !lower[*index].contains("defer"))
    };
    let end = Some(block_end(lines, start))
        .filter(|end| *end > start + 2 || lower[start].ends_with(':'))
        .or_else(unlock)
        .unwrap_or(lines.len());
    lines[start + 1..end]
        .iter()
        .copied()
        .filter(|line| line.contains(char::is_alphabetic) && !is_comment(line))
        .collect()
}

fn leaks(function: &Versions) -> bool {
    let lower = |lines: &[&str]| -> Vec<String> {
        lines.iter().filter(|line| !is_comment(line)).map(|line| line.to_lowercase()).collect()
    };
    let (old, new) = (lower(&function.old), lower(&function.new));
    let count = |lines: &[String], marks: &[&str]| lines.iter().filter(|line| mentions(line, marks)).count();
    let exposed = |lines: &[String]| {
        let Some(acquired) = lines.iter().position(|line| mentions(line, &ACQUIRES)) else { return false };
        let released =
            lines.iter().rposition(|line| mentions(line, &RELEASES)).filter(|released| *released > acquired);
        let guarded = lines[acquired..].iter().any(|line| {
            GUARDS.iter().any(|guard| line.trim_start_matches([' ', '\t', '}']).starts_with(guard))
        });
        let leaves_early =
            |released: usize| count(&lines[acquired..released], &["return", "raise ", "throw "]) > 0;
        !guarded && released.is_none_or(leaves_early)
    };
    let frees = |lines: &[String]| count(lines, &RELEASES) + count(lines, &GUARDS[..3]);
    let release_dropped = !new.is_empty()
        && count(&old, &RELEASES) > 0
        && frees(&new) < frees(&old)
        && count(&new, &ACQUIRES) >= count(&old, &ACQUIRES)
        && count(&new, &GUARDS[3..]) <= count(&old, &GUARDS[3..]);
    release_dropped || (exposed(&new) && !exposed(&old))
}

/// Whether code that reads and fills one collection does both by the same key.
fn keys_agree(lines: &[&str]) -> Option<bool> {
    let uses = |calls: &[&str]| -> Vec<(String, String)> {
        let of_line = |line: &&str| {
            let lower = line.to_ascii_lowercase();
            let (before, after) = calls.iter().find_map(|call| lower.split_once(call))?;
            let key = after.trim_start_matches("ctx, ").split([',', ')']).next()?;
            Some((words::identifiers(before).last()?.1.to_owned(), key.to_owned()))
        };
        lines.iter().filter_map(of_line).collect()
    };
    let (reads, writes) =
        (uses(&[".get(", ".load(", ".read("]), uses(&[".set(", ".put(", ".store(", ".write(", ".setex("]));
    let mut filled =
        writes.iter().filter(|(collection, _)| reads.iter().any(|(read, _)| read == collection)).peekable();
    filled.peek().is_some().then(|| filled.any(|write| reads.contains(write)))
}

fn grows_for_ever(function: &Versions, edit: &Edit) -> bool {
    let outline = &edit.outlines()[1];
    let is_lasting = |name: &str| {
        let declares = |(number, line): (usize, &str)| {
            outline.enclosing(number).is_none_or(|function| is_constructor(&function.name))
                && words::identifiers(line).any(|(_, word)| word == name)
        };
        edit.new
            .lines()
            .enumerate()
            .filter(|(_, line)| !is_comment(line) && !line.contains("import "))
            .any(declares)
    };
    let is_bounded = |name: &str| {
        edit.new.lines().any(|line| line.contains(name) && mentions(&line.to_lowercase(), &SHRINKS))
    };
    let before: Vec<&str> = function.old.iter().filter_map(|line| grown(line)).collect();
    function
        .new
        .iter()
        .filter_map(|line| grown(line))
        .any(|name| !before.contains(&name) && is_lasting(name) && !is_bounded(name))
}

/// The collection that the line adds to.
fn grown(line: &str) -> Option<&str> {
    let lower = line.to_ascii_lowercase();
    let at = GROWS.iter().filter_map(|mark| lower.find(mark)).min()?;
    words::identifiers(line[..at].split('[').next()?).last().map(|(_, name)| name)
}
