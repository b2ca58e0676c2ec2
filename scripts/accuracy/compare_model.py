#!/usr/bin/env python3
"""Run each case without a model and with the one that a settings file names. Fails if a right verdict turns wrong."""

import argparse
import sys
import time
from pathlib import Path

from score import find_cases
from trial import Trial, run_trial


def verdict(trial: Trial) -> str:
    return trial.failure or f"{'right' if trial.first else 'wrong'}, {trial.outcome}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", type=Path, help="a coroner.toml with a [model] table")
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="a case, or a folder of them")
    parser.add_argument("--coroner", type=Path, default="target/release/coroner", metavar="PATH")
    args = parser.parse_args()
    coroner, has_failed = str(args.coroner.resolve()), False
    for case in (case for folder in args.folders for case in find_cases(folder)):
        alone, began = run_trial(coroner, case), time.monotonic()
        helped = run_trial(coroner, case, args.settings.resolve())
        is_worse = (alone.first and not helped.first) or helped.sure_wrong > alone.sure_wrong
        # A model that never answered proves nothing.
        has_failed |= is_worse or not (helped.model or {}).get("tokens")
        print(f"{case.name}: {verdict(alone)} → {verdict(helped)}{' WORSE' * is_worse}", flush=True)
        print(f"    {time.monotonic() - began:.0f} s; {helped.model}", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
