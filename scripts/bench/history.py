"""A simulated repository of 50,000 commits whose last release ships 1,000, and the logs of its crash."""

import random
import subprocess
import time
from pathlib import Path

COMMITS = 50_000
SHIPPED = 1_000
MODULES = 1_000
FUNCTIONS = 20
DEPLOY = 1_780_920_000
CULPRIT = COMMITS - SHIPPED // 2


def source(module: int, versions: list[int]) -> str:
    return "".join(
        f"def step_{module}_{place}(order):\n    rows = load(order, {version})\n"
        f"    total = step_{(module * 7 + place) % MODULES}_{place}(rows)\n    return total\n\n\n"
        for place, version in enumerate(versions)
    )


def write(folder: Path) -> str:
    """Returns the commit at fault."""
    repo, rng = folder / "repo", random.Random(1)
    subprocess.run(["git", "init", "-q", "-b", "main", str(repo)], check=True)
    versions = [[0] * FUNCTIONS for _ in range(MODULES)]
    importer = subprocess.Popen(
        ["git", "-C", str(repo), "fast-import", "--quiet"], stdin=subprocess.PIPE, text=True
    )
    assert importer.stdin is not None
    for number in range(1, COMMITS + 1):
        edits = (
            [(0, 0)]
            if number == CULPRIT
            else [(rng.randrange(1, MODULES), rng.randrange(FUNCTIONS)) for _ in range(2)]
        )
        for module, place in edits:
            versions[module][place] = number
        when = DEPLOY - 60 * (COMMITS + 1 - number)
        importer.stdin.write(
            f"commit refs/heads/main\ncommitter Simulated <s@example.invalid> {when} +0000\ndata 4\nEdit\n"
        )
        for module in range(MODULES) if number == 1 else (module for module, _ in edits):
            text = source(module, versions[module])
            importer.stdin.write(
                f"M 644 inline shop/part{module // 40}/module{module}.py\ndata {len(text)}\n{text}\n"
            )
    importer.communicate()

    def revision(number: int) -> str:
        return subprocess.check_output(
            ["git", "-C", str(repo), "rev-parse", f"main~{COMMITS - number}"], text=True
        ).strip()

    def stamp(second: int) -> str:
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))

    trace = 'Traceback (most recent call last):\n  File "/srv/shop/part0/module0.py", line 2, in step_0_0\nIndexError: no row'
    with (folder / "shop.log").open("w") as log:
        log.write(
            f"{stamp(DEPLOY)} deployed shop from {revision(COMMITS - SHIPPED)} to {revision(COMMITS)}\n"
        )
        for second in range(DEPLOY - 600, DEPLOY + 600):
            log.write(f"{stamp(second)} INFO GET /orders/1 {200 if second < DEPLOY else 500} 9ms\n")
            log.write(f"{stamp(second)} ERROR failed\n{trace}\n" if second >= DEPLOY else "")
    return revision(CULPRIT)
