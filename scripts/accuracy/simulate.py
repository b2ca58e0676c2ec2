#!/usr/bin/env python3
"""Write simulated incidents with known causes to OUT/<seed>/. The same seed always gives the same case."""

import argparse
import json
import shutil
import sys
from pathlib import Path

from simulator.case import Options, write_case
from simulator.mechanisms import MECHANISMS
from simulator.styles import STYLES

TRANSFORMATIONS = {
    "rename": "other service and route names",
    "shift-clock": "the same incident some weeks later",
    "shift-zone": "the same instants in another time zone",
    "reword": "other commit messages",
    "pad": "twenty more unrelated commits",
    "drop-culprit": "the same logs, but the commit at fault is missing from the history",
}


def seed_range(text: str) -> range:
    first, _, last = text.partition("..")
    if not first.isdecimal() or not (last or first).isdecimal() or int(first) > int(last or first):
        raise argparse.ArgumentTypeError(f"expected a seed or a range such as 1..100, not {text!r}")
    return range(int(first), int(last or first) + 1)


def is_simulated_case(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / "truth.json").read_text(encoding="utf-8")).get("simulated"))
    except (OSError, ValueError):
        return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--seeds", type=seed_range, required=True, metavar="A..B", help="both ends included")
    parser.add_argument("--style", choices=sorted(STYLES))
    fault = parser.add_mutually_exclusive_group()
    fault.add_argument("--mechanism", choices=sorted(MECHANISMS), metavar="M", help="one of %(choices)s")
    fault.add_argument("--quiet-only", action="store_true", help="only alerts with nothing wrong")
    group = parser.add_argument_group("transformations, which leave the rest of a seed alone")
    for name, meaning in TRANSFORMATIONS.items():
        group.add_argument(f"--{name}", action="store_true", help=meaning)
    args = parser.parse_args()

    chosen = {name.replace("-", "_"): getattr(args, name.replace("-", "_")) for name in TRANSFORMATIONS}
    options = Options(args.style, "false_alarm" if args.quiet_only else args.mechanism, **chosen)
    for seed in args.seeds:
        folder = args.out / str(seed)
        if is_simulated_case(folder):
            shutil.rmtree(folder)
        elif folder.exists():
            parser.error(f"{folder} is in the way, and is not a simulated case")
        write_case(folder, seed, options)
    print(f"{len(args.seeds)} simulated cases in {args.out}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
