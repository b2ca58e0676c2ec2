"""Writes a planned history as a real git repository, in one `git fast-import`."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import source
from .clock import Clock
from .history import Change
from .model import Scenario
from .names import Names


def git(repo: Path, *arguments: str, stdin: bytes = b"") -> str:
    # The user's settings, and a calling hook's GIT_DIR, must not reach a case.
    env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-C", str(repo), *arguments]
    return subprocess.run(command, input=stdin, env=env, check=True, capture_output=True).stdout.decode()


def version(seed: int, release: int) -> str:
    return f"{1 + seed % 4}.{3 + seed % 23 + release}.0"


@dataclass(frozen=True)
class Repository:
    path: Path
    hashes: dict[str, str]  # by the key of each change
    revisions: dict[int, str]  # the head of each release
    newest: dict[int, str]  # the newest commit of each release, merges aside

    def blame(self, release: int, path: str, line: int) -> str:
        lines = f"{line},{line}"
        return git(self.path, "blame", "--porcelain", "-L", lines, self.revisions[release], "--", path)[:40]


@dataclass(frozen=True)
class _Node:
    mark: int
    state: source.State
    tree: dict[str, str]


class _Import:
    def __init__(self, style: str, clock: Clock, names: Names) -> None:
        self.style, self.clock, self.names = style, clock, names
        self.script: list[str] = []
        self.marks = 0

    def data(self, text: str) -> str:
        text = self.names.fill(text)
        return f"data {len(text.encode())}\n{text}"

    def person(self, name: str, at: float) -> str:
        return f"{name} <{name.split()[0].lower()}@example.com> {self.clock.git(at)}"

    def commit(self, change: Change, message: str, parents: list[_Node]) -> _Node:
        self.marks += 1
        state = (parents[0].state if parents else {}) | change.switches
        before, after = parents[0].tree if parents else {}, source.tree(self.style, state)
        self.script += [
            "commit refs/heads/main",
            f"mark :{self.marks}",
            f"author {self.person(change.author, change.written_at if len(parents) < 2 else change.at)}",
            f"committer {self.person(change.author, change.at)}",
            self.data(message + "\n"),
            *(f"{word} :{parent.mark}" for word, parent in zip(("from", "merge"), parents, strict=False)),
        ]
        for path, text in after.items():
            if before.get(path) != text:
                self.script += [f"M 100644 inline {self.names.fill(path)}", self.data(text)]
        return _Node(self.marks, state, after)

    def tag(self, name: str, node: _Node, at: float) -> None:
        tagger = self.person("Release Bot", at)
        self.script += [
            f"tag {name}",
            f"from :{node.mark}",
            f"tagger {tagger}",
            self.data(f"Release {name}\n"),
        ]


def write(
    path: Path, scenario: Scenario, history: list[Change], clock: Clock, names: Names, tags: bool
) -> Repository:
    out = _Import(scenario.style, clock, names)
    main: list[_Node] = []
    own: dict[str, _Node] = {}
    heads: dict[int, _Node] = {}
    newest: dict[int, _Node] = {}
    for change in history:
        if change.branch_behind is None:
            own[change.key] = out.commit(change, change.message, main[-1:])
            main.append(own[change.key])
        else:
            fork = _fork(main, change)
            own[change.key] = out.commit(change, change.message, [fork])
            message = f"Merge pull request #{400 + len(main)}\n\n{change.message}"
            main.append(out.commit(change, message, [main[-1], own[change.key]]))
        if change.release is not None:
            heads[change.release], newest[change.release] = main[-1], own[change.key]
    if tags:
        for release, head in heads.items():
            out.tag(f"v{version(scenario.seed, release)}", head, scenario.shipped_at(release) - 15)
    out.script += [f"get-mark :{mark}" for mark in range(1, out.marks + 1)]

    path.mkdir()
    git(path, "init", "--quiet", "--template=", "--initial-branch=main")
    hashes = ["", *git(path, "fast-import", "--quiet", stdin="\n".join([*out.script, ""]).encode()).split()]
    git(path, "read-tree", "--reset", "-u", "main")
    return Repository(
        path,
        {key: hashes[node.mark] for key, node in own.items()},
        {release: hashes[node.mark] for release, node in heads.items()},
        {release: hashes[node.mark] for release, node in newest.items()},
    )


def _fork(main: list[_Node], change: Change) -> _Node:
    fork = main[max(0, len(main) - 1 - (change.branch_behind or 0))]
    # This decoy edits lines that faults edit too, and merging across it would put the fault in the merge.
    crosses = "d_local" in change.switches or ("d_local" in main[-1].state and "d_local" not in fork.state)
    return main[-1] if crosses else fork
