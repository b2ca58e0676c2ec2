#!/usr/bin/env python3
"""Write incident cases from real regressions in the histories of public projects.

Each row of regressions.tsv is a fix whose message names the commit it repairs and quotes a stack
trace. The traces and the histories are real. The surrounding log lines and the deploys are
simulated. A trace is read from the fix's message at run time, without the prose or any commit
hash, so no text of those projects is kept here.

The rows are model-labelled from what each fix says. A fix qualified if it blames one commit, and
its trace comes from the running program and has a frame in the project. A project gives at most
six. The other columns were set by rule:

- deployed: a first-parent revision with the culprit and without the fix. The search starts a
  seeded 3 to 30 commits after the culprit landed, or just before the fix if that came sooner. It
  takes the earliest revision whose source best fits the trace, within a range of 1,000 commits.
  Where none fits, it takes the starting one, and the trace's line numbers are off.
- previous: the first-parent revision a seeded 3 to 30 commits before the culprit landed.
- half: alternates in order of fix hash within each language. Never tune on "held-out".

The rows marked "more" were added later, for tuning. Their traces may come from a test, a project
may give any number, and their deployed revision is the earliest from that start at which the
innermost frame's file is as the fix found it.

A case's repository also holds the later history, and so the fix, which gives the answer away. A
score is only fair if nothing after the deployed revision is read.
"""

import argparse
import csv
import json
import random
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

TABLE = Path(__file__).with_suffix(".tsv")

FRAMES = {
    "python": re.compile(r'File "(?P<path>[^"]+)", line (?P<line>\d+)'),
    "go": re.compile(r"^\s*(?P<path>\S+\.go):(?P<line>\d+)(?: \+0x\w+)?$"),
    "java": re.compile(
        r"^\s*at (?:\S+/)?(?P<package>[\w.]+)\.[\w$]+\.\S+\((?P<path>\w+\.java):(?P<line>\d+)"
    ),
    "ruby": re.compile(r"(?P<path>\S+):(?P<line>\d+):in [`']"),
    "rust": re.compile(r"(?:^\s*at |panicked at (?:'.*', )?)(?P<path>\S+\.rs):(?P<line>\d+)"),
}
THIRD_PARTY = re.compile(r"/vendor/|@v\d|/gems/|^runtime/|/rustc/|/\.cargo/|/python[\d.]+/(?!site-packages)")
JAVA_HEADING = re.compile(r'(Caused by: |Exception in thread "[^"]*" )?([a-z]\w*\.)+\w*(Exception|Error)')
ROUTES = ("/api/items", "/api/status", "/api/search", "/api/session")


class CaseError(Exception):
    """A row cannot be made into a case."""


@dataclass(frozen=True)
class Regression:
    """A row of the table."""

    repository: str
    language: str
    fix: str
    culprit: str
    previous: str
    deployed: str
    half: str

    @property
    def service(self) -> str:
        return self.repository.split("/")[1].lower()

    @property
    def id(self) -> str:
        return f"{self.service}-{self.fix[:8]}"


@dataclass(frozen=True)
class Repository:
    directory: Path

    def run(self, *args: str) -> subprocess.CompletedProcess[str]:
        command = ["git", "-C", str(self.directory), *args]
        return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)

    def git(self, *args: str) -> str:
        done = self.run(*args)
        if done.returncode:
            raise CaseError(f"git {' '.join(args)}: {done.stderr.strip()}")
        return done.stdout

    def has_commit(self, name: str) -> bool:
        return self.run("cat-file", "-e", f"{name}^{{commit}}").returncode == 0

    def files(self, revision: str) -> list[str]:
        return self.git("ls-tree", "-r", "-z", "--name-only", revision).split("\0")[:-1]


def open_repository(name: str, clones: Path) -> Repository:
    directory = clones / name.replace("/", "+")
    if not directory.exists():
        clones.mkdir(parents=True, exist_ok=True)
        Repository(clones).git("clone", "--quiet", "--bare", f"https://github.com/{name}", directory.name)
    return Repository(directory.resolve())


def look_back(lines: list[str], frame: int, pattern: str | re.Pattern[str], reach: int) -> list[int]:
    """The lines that match among the few before a frame, and the frame's own, in order."""
    return [n for n in range(max(frame - reach, 0), frame + 1) if re.search(pattern, lines[n])]


def python_trace(lines: list[str], first: int, last: int) -> list[str]:
    end = next(n for n in range(last + 1, len(lines)) if not lines[n].startswith(" "))
    error = [lines[end]]
    if ": " in lines[end]:
        for wrapped in lines[end + 1 :]:
            if wrapped in ("", "```", "..."):
                break
            error.append(wrapped)
    return ["Traceback (most recent call last):", *lines[first:end], " ".join(error)]


def go_trace(lines: list[str], first: int, last: int) -> list[str]:
    headings = look_back(lines, first, r"^\s*(panic: |runtime error: |goroutine \d+ )", reach=7)
    trace: list[str] = []
    for line in lines[min(headings, default=first - 1) : last + 1]:
        text = line.strip()
        if trace and trace[-1].endswith(","):  # arguments wrapped to fit the message
            trace[-1] += f" {text}"
        elif FRAMES["go"].search(text) or (trace and text.startswith("panic: ")):
            trace.append(f"\t{text}")
        else:
            trace.append(text)
    return trace


def java_trace(lines: list[str], first: int, last: int) -> list[str]:
    start = look_back(lines, first - 1, JAVA_HEADING, reach=2)[-1]
    while last + 1 < len(lines) and re.match(r"\s*(at \S+\(|\.\.\. \d+ )", lines[last + 1]):
        last += 1
    trace = [line.strip() for line in lines[start : last + 1] if line]
    trace[0] = trace[0][next(JAVA_HEADING.finditer(trace[0])).start() :]
    return [f"\t{line}" if line.startswith(("at ", "... ")) else line for line in trace]


def ruby_trace(lines: list[str], first: int, last: int) -> list[str]:
    frames = [line.strip() for line in lines[first : last + 1] if FRAMES["ruby"].search(line)]
    if re.search(r"in [`'][^']*': ", frames[0]):  # the interpreter's form: the first frame has the error
        return [frames[0], *(f"\t{frame}" for frame in frames[1:])]
    heading = lines[look_back(lines, first - 1, "Error", reach=2)[-1]]
    return [re.sub(r"^.*?(?=\[?\w*Error)", "", heading, count=1), *frames]


def rust_trace(lines: list[str], first: int, last: int) -> list[str]:
    start = look_back(lines, first, r"panicked at|panic\{", reach=5)[0]
    return [re.sub(r"^.*(?=thread '.*' panicked)", "", lines[start]), *lines[start + 1 : last + 1]]


TRACES: dict[str, Callable[[list[str], int, int], list[str]]] = {
    "python": python_trace,
    "go": go_trace,
    "java": java_trace,
    "ruby": ruby_trace,
    "rust": rust_trace,
}


def quoted_trace(repository: Repository, fix: str, language: str) -> list[str]:
    """The first stack trace in a fix's message, laid out as the program printed it."""
    message = repository.git("log", "-1", "--format=%B", fix)
    lines = [line.removeprefix("> ").rstrip() for line in message.splitlines()]
    frames = [n for n, line in enumerate(lines) if FRAMES[language].search(line)]
    if not frames:
        raise CaseError("the fix quotes no trace")
    first = frames[0]
    fence = next((n for n in range(first, len(lines)) if lines[n].startswith("```")), len(lines))
    trace = TRACES[language](lines, first, max(n for n in frames if n < fence))

    def unless_commit(match: re.Match[str]) -> str:
        name = match["hash"]
        is_commit = len(name) == 40 or match[0].startswith(" (") or repository.has_commit(name)
        return "" if is_commit else match[0]

    hashes = re.compile(r"(?: \(|/)?\b(?P<hash>[0-9a-f]{7,40})\b\)?")
    return [hashes.sub(unless_commit, line) for line in trace]


def project_path(frame: re.Match[str], language: str, files: list[str]) -> str | None:
    """The file of the repository that a frame is in, if any."""
    path = "/" + frame["path"].replace("\\", "/").lstrip("/")
    if language == "java":
        path = "/" + frame["package"].replace(".", "/") + path
    elif THIRD_PARTY.search(frame["path"]):
        return None
    name = path.rsplit("/", 1)[1]
    namesakes = [file for file in files if file == name or file.endswith(f"/{name}")]
    if under_prefix := [file for file in namesakes if path.endswith(f"/{file}")]:
        return max(under_prefix, key=len)
    if under_source_root := [file for file in namesakes if file.endswith(path)]:
        return min(under_source_root, key=len)
    is_installed_script = language == "python" and not name.endswith(".py") and len(namesakes) == 1
    return namesakes[0] if is_installed_script else None


def innermost_first(trace: list[str], language: str) -> list[str]:
    """The trace's lines from where the fault arose, outwards."""
    if language == "python":
        return trace[::-1]
    # Skip exceptions that wrap the root cause, and the handlers that a panic ran.
    marks = ("Caused by: ", "panic(")
    starts = [n for n, line in enumerate(trace) if line.startswith(marks) or "::panic_fmt" in line]
    start = max(starts, default=0)
    return trace[start:] + trace[:start]


def top_frame_blame(repository: Repository, row: Regression, trace: list[str]) -> str | None:
    files = repository.files(row.deployed)
    for line in innermost_first(trace, row.language):
        frame = FRAMES[row.language].search(line)
        if frame and (path := project_path(frame, row.language, files)):
            span = f"-L{frame['line']},+1"
            blame = repository.run("blame", "--porcelain", span, row.deployed, "--", path)
            return None if blame.returncode else blame.stdout.split()[0]
    return None


def stamp(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def application_log(row: Regression, trace: list[str], deploy: datetime) -> tuple[str, datetime]:
    """Steady requests around a deploy, of which some fail after it; and the first failure's time."""
    rng = random.Random(row.fix)
    broken = deploy + timedelta(seconds=rng.uniform(20, 90))
    time, failures, lines = deploy - timedelta(minutes=30), [], []
    while time < deploy + timedelta(minutes=15):
        time += timedelta(seconds=rng.expovariate(0.5))
        if time >= broken and rng.random() < 0.15:
            failures.append(time)
            lines += [f"{stamp(time)} ERROR [{row.service}] Unhandled error", *trace]
        else:
            request = f"GET {rng.choice(ROUTES)} status=200 duration_ms={rng.lognormvariate(3, 0.4):.1f}"
            lines.append(f"{stamp(time)} INFO [{row.service}] {request}")
    return "\n".join(lines) + "\n", failures[0]


def deploy_log(row: Regression, deploy: datetime) -> str:
    lines = []
    for finished, revision in ((deploy - timedelta(hours=3), row.previous), (deploy, row.deployed)):
        for time, event in ((finished - timedelta(seconds=10), "started"), (finished, "finished")):
            fields = {"time": stamp(time), "event": f"deploy {event}", "app": row.service}
            lines.append(json.dumps(fields | {"revision": revision}))
    return "\n".join(lines) + "\n"


def write_case(row: Regression, repository: Repository, folder: Path) -> None:
    shipped = f"{row.previous}..{row.deployed}"
    dates = dict(line.split() for line in repository.git("log", "--format=%H %ct", shipped).splitlines())
    if row.culprit not in dates or row.fix in dates:
        raise CaseError("the deployed range must hold the culprit and not the fix")
    deploy = datetime.fromtimestamp(max(map(int, dates.values())), UTC) + timedelta(hours=4)
    trace = quoted_trace(repository, row.fix, row.language)
    log, onset = application_log(row, trace, deploy)
    case = {
        "id": row.id,
        "description": "Errors are up",
        "service": row.service,
        "alert_time": stamp(deploy + timedelta(minutes=10)),
        "repo": str(repository.directory),
    }
    truth = {
        "cause": "change",
        "commit": row.culprit,
        "service": row.service,
        "mechanism": "real-regression",
        "style": row.language,
        "onset": stamp(onset),
        "baselines": {
            "newest_commit": repository.git("rev-list", "-1", "--no-merges", shipped).strip(),
            "top_frame": top_frame_blame(repository, row, trace),
        },
    }
    if folder.exists():
        shutil.rmtree(folder)
    (folder / "logs").mkdir(parents=True)
    (folder / "logs" / f"{row.service}.log").write_text(log, encoding="utf-8")
    (folder / "logs" / "deploy.log").write_text(deploy_log(row, deploy), encoding="utf-8")
    (folder / "case.json").write_text(json.dumps(case, indent=2) + "\n", encoding="utf-8")
    (folder / "truth.json").write_text(json.dumps(truth, indent=2) + "\n", encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path, metavar="OUT", help="receives one folder a case")
    parser.add_argument("--half", choices=("tune", "held-out", "more"), help="default: all")
    parser.add_argument(
        "--clones",
        type=Path,
        metavar="DIR",
        default=Path.home() / ".cache" / "coroner" / "clones",
        help="git directories named OWNER+NAME; missing ones are cloned from GitHub\n(default: %(default)s)",
    )
    args = parser.parse_args()
    with TABLE.open(encoding="utf-8", newline="") as table:
        rows = [Regression(**fields) for fields in csv.DictReader(table, delimiter="\t")]
    rows = [row for row in rows if args.half in (None, row.half)]

    written = 0
    for row in rows:
        try:
            write_case(row, open_repository(row.repository, args.clones), args.out / row.id)
            written += 1
        except CaseError as error:
            print(f"{row.id}: {error}", file=sys.stderr)
    print(f"wrote {written} of {len(rows)} cases to {args.out}")
    return 0 if written == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
