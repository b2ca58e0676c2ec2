#!/usr/bin/env python3
"""Time whole investigations of simulated logs, as ratios within one run, and print Markdown tables.

Every timed investigation starts from an empty data folder, and must find the planted onset or commit.
The DuckDB rows need `duckdb` on PATH. The inputs are written once, and kept in the folder.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import history
import shapes

PERCENTILES = "count(*), approx_quantile(took, [0.5, 0.95, 0.99]), count_if(status >= 500)"
DUCKDB = {
    "flat": f"""select date_trunc('minute', time), regexp_replace(split_part(path, '?', 1), '/[0-9]+', '/id'),
        {PERCENTILES.replace("took", "duration_ms")} from read_ndjson('LOG',
        columns = {{time: 'timestamp', path: 'text', status: 'int', duration_ms: 'double'}}) group by all""",
    "nginx": f"""select date_trunc('minute', strptime(time, '[%d/%b/%Y:%H:%M:%S')),
        regexp_replace(split_part(split_part(request, ' ', 2), '?', 1), '/[0-9]+', '/id'), {PERCENTILES}
        from read_csv('LOG', delim = ' ', auto_detect = false, columns = {{client: 'text', ident: 'text',
        login: 'text', time: 'text', zone: 'text', request: 'text', status: 'int', bytes: 'int',
        referrer: 'text', agent: 'text', took: 'double'}}) group by all""",
}


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    mebibytes: float
    output: bytes = b""


def cost(command: list[str], keep_output: bool = True) -> Cost:
    with tempfile.TemporaryDirectory() as data:
        began = time.monotonic()
        sink = subprocess.PIPE if keep_output else subprocess.DEVNULL
        child = subprocess.Popen(command, stdout=sink, env=os.environ | {"CORONER_DATA_DIR": data})
        output = child.stdout.read() if child.stdout else b""
        usage = os.wait4(child.pid, 0)[2]
        return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def median(costs: list[Cost]) -> Cost:
    wall, cpu = statistics.median(c.wall for c in costs), statistics.median(c.cpu for c in costs)
    return Cost(wall, cpu, max(c.mebibytes for c in costs), costs[0].output)


def iso(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat()


@dataclass(frozen=True)
class Bench:
    coroner: str
    folder: Path
    megabytes: int
    runs: int

    def log(self, shape: str) -> Path:
        path = self.folder / f"{shape}-{self.megabytes}.log"
        if not path.exists():
            shapes.write(path.with_suffix(".part"), shapes.SHAPES[shape], self.megabytes)
            path.with_suffix(".part").rename(path)
        return path

    def investigation(self, *arguments: str | Path) -> list[str]:
        return [self.coroner, "investigate", "it is slow", "--format", "json", "--logs", *map(str, arguments)]

    def race(self, ours: list[str], theirs: list[str]) -> tuple[Cost, Cost]:
        """The two take turns, so that both meet the same machine."""
        pairs = [(cost(ours), cost(theirs, keep_output=False)) for _ in range(self.runs)]
        report: dict[str, Any] = json.loads(pairs[0][0].output)
        if abs(datetime.fromisoformat(report["onset"]).timestamp() - shapes.ONSET) > 60:
            sys.exit(f"{ours} found the wrong onset: {report['onset']}")
        return median([pair[0] for pair in pairs]), median([pair[1] for pair in pairs])

    def duckdb(self) -> None:
        print("| Log | Times as fast as DuckDB, wall | CPU |\n|---|---|---|")
        for shape, query in DUCKDB.items():
            theirs = ["duckdb", "-c", query.replace("LOG", str(self.log(shape)))]
            ours, other = self.race(self.investigation(self.log(shape)), theirs)
            print(f"| {shape} | {other.wall / ours.wall:.1f} | {other.cpu / ours.cpu:.1f} |")

    def shapes(self) -> None:
        print("| Shape | CPU a byte, against flat | MB a second | Peak MiB |\n|---|---|---|---|")
        flat = self.log("flat")
        for shape in shapes.SHAPES:
            size = self.log(shape).stat().st_size
            ours, base = self.race(self.investigation(self.log(shape)), self.investigation(flat))
            ratio = (ours.cpu / size) / (base.cpu / flat.stat().st_size)
            print(f"| {shape} | {ratio:.1f} | {size / 1e6 / ours.wall:.0f} | {ours.mebibytes:.0f} |")

    def gzip(self) -> None:
        packed = self.log("flat").with_suffix(".log.gz")
        if not packed.exists():
            subprocess.run(["gzip", "--keep", str(self.log("flat"))], check=True)
        print("| Decompressor alone | Coroner's wall time, against it |\n|---|---|")
        for program in filter(shutil.which, ("gzip", "libdeflate-gzip", "igzip")):
            ours, other = self.race(self.investigation(packed), [program, "-dc", str(packed)])
            print(f"| {program} | {ours.wall / other.wall:.2f} |")

    def seek(self) -> None:
        window = ("--since", iso(shapes.ONSET - 300), "--until", iso(shapes.ONSET + 300))
        ours, whole = self.race(
            self.investigation(self.log("flat"), *window), self.investigation(self.log("flat"))
        )
        print(
            f"Ten minutes of the two hours take {ours.wall / whole.wall:.2f} of the whole file's wall time."
        )

    def tenfold(self) -> None:
        large = self.folder / f"tenfold-{self.megabytes}.log"
        if not large.exists():
            with self.log("flat").open("rb") as small, large.open("wb") as out:
                while lines := small.readlines(1 << 16):
                    out.writelines(lines * 10)
        ours, base = self.race(self.investigation(large), self.investigation(self.log("flat")))
        print(
            f"Ten times the log takes {ours.wall / base.wall:.1f} times as long, and {ours.mebibytes:.0f} MiB."
        )

    def history(self) -> None:
        folder = self.folder / "history"
        if not (folder / "culprit").exists():
            folder.mkdir(exist_ok=True)
            (folder / "culprit").write_text(history.write(folder))
        command = self.investigation(folder / "shop.log", "--repo", folder / "repo")
        ours = median([cost(command) for _ in range(self.runs)])
        if json.loads(ours.output)["hypotheses"][0]["commit"] != (folder / "culprit").read_text():
            sys.exit("the planted commit was not ranked first")
        print(
            f"Ranking {history.SHIPPED} of {history.COMMITS} commits takes {ours.wall:.2f} s, {ours.mebibytes:.0f} MiB."
        )

    def demo(self) -> None:
        ours = median([cost([self.coroner, "demo", "--format", "json"]) for _ in range(self.runs)])
        print(f"The demo, which also writes its logs, takes {ours.wall * 1000:.0f} ms.")


def main() -> None:
    parts = ("duckdb", "shapes", "gzip", "seek", "tenfold", "history", "demo")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the inputs are kept: about 20 times --megabytes")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--coroner", default="target/release/coroner")
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.coroner, arguments.folder, arguments.megabytes, arguments.runs)
    for part in arguments.only:
        getattr(bench, part)()
        print(flush=True)


if __name__ == "__main__":
    main()
