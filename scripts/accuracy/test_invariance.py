#!/usr/bin/env python3
"""Coroner's verdict must not depend on names, clocks, commit messages or unrelated commits.

The binary is $CORONER, by default target/debug/coroner. The tests of the simulator itself need none.
"""

import json
import os
import re
import shutil
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from typing import Any

from simulator import source
from simulator.case import Options, write_case
from simulator.history import DECOYS, SLOTS
from simulator.mechanisms import MECHANISMS
from simulator.repository import git
from simulator.styles import STYLES
from trial import Trial, run_trial

CORONER = os.environ.get("CORONER") or str(Path(__file__).resolve().parents[2] / "target/debug/coroner")
# One of each style: three faults by commit, one without, and a quiet case.
SEEDS = {
    1: Options("django", "guard_removed"),
    2: Options("rails", "io_in_loop"),
    3: Options("spring", "index_dropped"),
    4: Options("express", "upstream_down"),
    5: Options("go", "false_alarm"),
}
HARMLESS = ("rename", "shift_clock", "shift_zone", "reword", "pad")


def transformed(options: Options, transformation: str) -> Options:
    switch: dict[str, Any] = {transformation: True}
    return replace(options, **switch)


def truth_of(case: Path) -> Any:
    return json.loads((case / "truth.json").read_text(encoding="utf-8"))


def logs_of(case: Path) -> dict[str, str]:
    return {path.name: path.read_text(encoding="utf-8") for path in (case / "logs").iterdir()}


class CaseTest(unittest.TestCase):
    def make(self, seed: int, options: Options) -> Path:
        case = Path(self.enterContext(tempfile.TemporaryDirectory())) / "case"
        write_case(case, seed, options)
        return case


class VerdictTest(CaseTest):
    def investigate(self, seed: int, options: Options) -> Trial:
        trial = run_trial(self.coroner, self.make(seed, options))
        self.assertIsNone(trial.failure)
        return trial

    def verdict(self, seed: int, options: Options) -> tuple[str, str | None, str | None]:
        trial = self.investigate(seed, options)
        first = trial.hypotheses[0] if trial.hypotheses and trial.outcome != "no_incident" else {}
        commit = first.get("commit")
        return trial.outcome, first.get("cause"), commit and trial.truth["commit_keys"].get(commit, "a merge")

    def setUp(self) -> None:
        # A missing binary fails rather than skips, or a wrong path in CI would pass for ever.
        found = shutil.which(CORONER) or self.fail(f"cannot run {CORONER}; build it, or set CORONER")
        self.coroner = os.path.abspath(found)

    def test_harmless_transformations_leave_the_verdict_alone(self) -> None:
        for seed, options in SEEDS.items():
            expected = self.verdict(seed, options)
            for transformation in HARMLESS:
                with self.subTest(seed=seed, options=options, transformation=transformation):
                    self.assertEqual(self.verdict(seed, transformed(options, transformation)), expected)

    def test_no_commit_is_accused_when_the_culprit_is_missing(self) -> None:
        by_commit = {seed: o for seed, o in SEEDS.items() if MECHANISMS[o.mechanism or ""].messages}
        by_commit |= {6: Options("go", "guard_removed_elsewhere"), 7: Options("express", "timeout_shrunk")}
        for seed, options in by_commit.items():
            with self.subTest(seed=seed, options=options):
                trial = self.investigate(seed, transformed(options, "drop_culprit"))
                self.assertFalse(trial.accuses_a_commit, trial.describe(with_hypotheses=True))


class SimulatorTest(CaseTest):
    def test_a_seed_always_gives_the_same_case(self) -> None:
        for seed in (11, 12):
            one, other = self.make(seed, Options()), self.make(seed, Options())
            self.assertEqual(truth_of(one), truth_of(other))
            self.assertTrue(logs_of(one) == logs_of(other))

    def test_transforming_the_history_changes_only_hashes_in_the_logs(self) -> None:
        def without_hashes(case: Path) -> str:
            text = "".join(text for _, text in sorted(logs_of(case).items()))
            for deploy in truth_of(case)["deploys"]:
                text = re.sub(deploy["revision"][:8] + "[0-9a-f]*", "HASH", text)
            return text

        expected = without_hashes(self.make(1, SEEDS[1]))
        for transformation in ("reword", "pad", "drop_culprit"):
            with self.subTest(transformation):
                self.assertTrue(
                    without_hashes(self.make(1, transformed(SEEDS[1], transformation))) == expected
                )

    def test_every_change_has_a_diff_in_every_style(self) -> None:
        faults = [name for name, mechanism in MECHANISMS.items() if mechanism.messages]
        for style in STYLES:
            for switch in (*faults, *DECOYS, *(f"{slot}:draft" for slot in SLOTS)):
                with self.subTest(style=style, switch=switch):
                    changed = source.tree(style, {switch: 2})
                    self.assertNotEqual(changed, source.tree(style, {}))
                    self.assertNotRegex("\n".join(changed.values()), r"(?m)^%|<<\w+~|@@")

    def test_traces_point_at_the_failing_line_of_the_deployed_source(self) -> None:
        # The failing line reads the name of something absent, in a function called depict... or a synonym.
        function = r"(?i:describe|present|summarize|render)\w+"
        frame_patterns = {
            "django": rf'/app/(\S+)", line (\d+), in {function}',
            "express": rf"at {function} \(/usr/src/app/(\S+?):(\d+):",
            "go": rf"\.{function}\\n\\t/build/(\S+?):(\d+)",
            "rails": rf"(app/services/\S+):(\d+):in `{function}",
            "spring": rf"\.{function}\((\w+\.java):(\d+)\)",
        }
        self.assertEqual(set(frame_patterns), set(STYLES))
        for seed, (style, pattern) in enumerate(frame_patterns.items(), 20):
            with self.subTest(style):
                case = self.make(seed, Options(style, "guard_removed"))
                truth = truth_of(case)
                revision = next(d["revision"] for d in truth["deploys"] if d["time"] == truth["onset"])
                text = "".join(logs_of(case).values()).replace("\\\\", "\\")
                file, line = re.findall(pattern, text)[0]
                paths = git(case / "repo", "ls-tree", "-r", "--name-only", revision).split()
                path = next(path for path in paths if path.endswith(file))
                lines = git(case / "repo", "show", f"{revision}:{path}").splitlines()
                self.assertRegex(lines[int(line) - 1], r"\.[Nn]ame\b")


if __name__ == "__main__":
    unittest.main()
