#!/usr/bin/env python3
"""Measure how often Coroner names the known cause of each case under the given folders.

A case is a folder with case.json, logs/ and truth.json. Its repository, if it has one, is repo/,
repo.bundle, or the path that case.json gives as "repo". The exit code is 1 when a bound is missed or a
run fails.
"""

import argparse
import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from trial import Trial, run_trial

BAND_EDGES = (0.0, 0.3, 0.5, 0.7, 0.8, 0.9, 1.0)


def count(trials: list[Trial], test: Callable[[Trial], bool]) -> int:
    return sum(map(test, trials))


def share(part: int, whole: int) -> str:
    return f"{part}/{whole} ({part / whole:.0%})" if whole else "0/0"


def print_table(header: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print()
    for row in (header, *rows):
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_totals(trials: list[Trial]) -> None:
    total, quiet = len(trials), [trial for trial in trials if trial.quiet]
    rows = [
        ["first", share(count(trials, lambda t: t.first), total)],
        ["top three", share(count(trials, lambda t: t.top_three), total)],
        ["sure and right", share(count(trials, lambda t: t.sure_right), total)],
        ["sure and wrong", share(count(trials, lambda t: t.sure_wrong), total)],
        ["false alarms on quiet cases", share(count(quiet, lambda t: t.false_alarm), len(quiet))],
        ["failed runs", str(count(trials, lambda t: t.failure is not None))],
    ]
    # The rivals can only name commits, so they and Coroner are compared where a commit is the answer.
    rivalled = [trial for trial in trials if trial.truth.get("baselines") and trial.truth.get("commit")]
    if rivalled:
        rows.append(
            ["first, where a commit is at fault", share(count(rivalled, lambda t: t.first), len(rivalled))]
        )
        for key, label in (("newest_commit", "newest commit"), ("top_frame", "blame of the top frame")):
            right = sum(t.truth["baselines"].get(key) == t.truth["commit"] for t in rivalled)
            rows.append([f"  baseline: {label}", share(right, len(rivalled))])
    simulated = count(trials, lambda t: bool(t.truth.get("simulated")))
    title = f"{total} simulated cases" if simulated == total else f"{total} cases"
    print_table([title + (f", {simulated} simulated" if 0 < simulated < total else ""), ""], rows)


def print_groups(trials: list[Trial], key: str) -> None:
    groups: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        if key in trial.truth:
            groups[str(trial.truth[key])].append(trial)
    rows = [
        [name, *(str(sum(column)) for column in zip(*map(_tallies, group), strict=True))]
        for name, group in sorted(groups.items())
    ]
    if rows:
        print_table([key, "cases", "first", "top three", "sure right", "sure wrong"], rows)


def _tallies(trial: Trial) -> tuple[bool, ...]:
    return True, trial.first, trial.top_three, trial.sure_right, trial.sure_wrong


def print_calibration(trials: list[Trial]) -> None:
    # Without a culprit to find, no first hypothesis is right or wrong in the usual sense.
    judged = [t for t in trials if t.hypotheses and t.outcome != "no_incident" and not t.culprit_dropped]
    rows = []
    for low, high in pairwise(BAND_EDGES):
        band = [t for t in judged if low <= t.confidence < high or t.confidence == high == 1]
        if band:
            stated = sum(trial.confidence for trial in band) / len(band)
            rows.append(
                [
                    f"{low:.0%} to {high:.0%}",
                    f"{stated:.0%}",
                    share(count(band, lambda t: t.first), len(band)),
                ]
            )
    if rows:
        print_table(["confidence", "mean", "first is right"], rows)


def missed_bounds(trials: list[Trial], args: argparse.Namespace) -> list[str]:
    def rate(among: list[Trial], test: Callable[[Trial], bool]) -> float:
        return count(among, test) / len(among) if among else 0.0

    quiet = [trial for trial in trials if trial.quiet]
    held = {
        "--min-top1": rate(trials, lambda t: t.first) >= args.min_top1,
        "--min-top3": rate(trials, lambda t: t.top_three) >= args.min_top3,
        "--max-sure-wrong": rate(trials, lambda t: t.sure_wrong) <= args.max_sure_wrong,
        "--max-false-alarms": rate(quiet, lambda t: t.false_alarm) <= args.max_false_alarms,
        "every run finishes": all(trial.failure is None for trial in trials),
    }
    return [bound for bound, holds in held.items() if not holds]


def find_cases(folder: Path) -> list[Path]:
    if (folder / "truth.json").is_file():
        return [folder]
    # By length first, so that seed 9 comes before seed 10.
    return sorted((path.parent for path in folder.glob("*/truth.json")), key=lambda p: (len(p.name), p.name))


def fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"expected a share from 0 to 1, not {text}")
    return float(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="a case, or a folder of them")
    parser.add_argument("--coroner", default="target/release/coroner", metavar="PATH")
    parser.add_argument(
        "--verbose", action="store_true", help="list every case, and the hypotheses of misses"
    )
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="cases to run at once")
    for name, default in (("min-top1", 0), ("min-top3", 0), ("max-sure-wrong", 1), ("max-false-alarms", 1)):
        parser.add_argument(f"--{name}", type=fraction, default=default, metavar="SHARE")
    args = parser.parse_args()
    coroner = shutil.which(args.coroner)
    if coroner is None:
        parser.error(f"cannot run {args.coroner}; build it, or give --coroner")
    cases = []
    for folder in args.folders:
        cases += find_cases(folder) or parser.error(f"no cases in {folder}")

    with ThreadPoolExecutor(max(1, args.jobs)) as pool:
        trials = list(pool.map(run_trial, [os.path.abspath(coroner)] * len(cases), cases))
    for trial in trials:
        if args.verbose or not trial.first:
            print(trial.describe(with_hypotheses=args.verbose and not trial.first))
    for key in ("mechanism", "style", "half"):
        print_groups(trials, key)
    print_calibration(trials)
    print_totals(trials)
    missed = missed_bounds(trials, args)
    if missed:
        print(f"\nmissed: {', '.join(missed)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
