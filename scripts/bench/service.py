#!/usr/bin/env python3
"""Time `coroner serve` on SQLite with simulated logs and alerts. Needs `wrk` on PATH, and Linux."""

import argparse
import http.client
import json
import os
import re
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapes
from run import iso

KEY = "benchmark"
ALERTS = "/api/alerts/alertmanager"
# Every post is a new alert, as from another pod in a storm, so that each one writes a row.
WRK_SCRIPT = """
local count = 0
request = function()
  count = count + 1
  local body = string.gsub('BODY', 'POD', count)
  return wrk.format('POST', nil, {Authorization = 'Bearer KEY'}, body)
end
"""


def alert(name: str, second: int) -> dict[str, Any]:
    labels = {"alertname": name, "service": "shop", "pod": "shop-POD", "severity": "page"}
    one = {"status": "firing", "labels": labels, "annotations": {"summary": "p95 is high"}}
    return {"version": "4", "alerts": [one | {"startsAt": iso(second)}]}


@dataclass(frozen=True)
class Server:
    address: str
    pid: int
    database: Path

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        with closing(http.client.HTTPConnection(self.address)) as connection:
            method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path, text, {"Authorization": f"Bearer {KEY}"})
            response = connection.getresponse()
            if response.status >= 300:
                raise RuntimeError(f"{path} answered {response.status}")
            return json.loads(response.read() or "null")

    def await_report(self, run: str) -> None:
        while (found := self.call(f"/api/runs/{run}"))["status"] in ("queued", "running"):
            time.sleep(0.01)
        if not (found["report"] or {}).get("onset"):
            raise RuntimeError(f"no onset was found: {found['summary']}")

    def mebibytes(self) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


@contextmanager
def serving(coroner: str, log: Path, settings: str = "") -> Iterator[Server]:
    with tempfile.TemporaryDirectory(dir=log.parent) as name:
        folder = Path(name)
        (folder / "coroner.toml").write_text(f"[services.shop]\nlogs = [{json.dumps(str(log))}]\n{settings}")
        command = [coroner, "serve", "--listen", "127.0.0.1:0", "--config", str(folder / "coroner.toml")]
        env = os.environ | {"CORONER_DATA_DIR": name, "CORONER_API_KEY": KEY}
        with (folder / "said").open("w") as said, subprocess.Popen(command, env=env, stderr=said) as child:
            try:
                while not (found := re.search(r'"address":"(.*?)"', (folder / "said").read_text())):
                    if child.poll() is not None:
                        raise RuntimeError((folder / "said").read_text())
                    time.sleep(0.01)
                yield Server(found[1], child.pid, folder / "coroner.db")
            finally:
                child.kill()


def alert_to_report(server: Server) -> None:
    began = time.monotonic()
    server.await_report(server.call(ALERTS, alert("Slow", shapes.ONSET + 300))["runs"][0])
    print(f"Alert to finished report, on a fresh server: {time.monotonic() - began:.2f} s")


@contextmanager
def busy(server: Server) -> Iterator[list[str]]:
    """Two users keep investigations running. Gives those that have finished."""
    done = threading.Event()
    finished: list[str] = []

    def investigate(user: str) -> None:
        while not done.is_set():
            server.await_report(server.call("/api/runs", {"description": "slow", "user": user})["id"])
            finished.append(user)

    users = [threading.Thread(target=investigate, args=(user,)) for user in ("ann", "bob")]
    for user in users:
        user.start()
    try:
        yield finished
    finally:
        done.set()
        for user in users:
            user.join()


def flood(server: Server) -> None:
    script = server.database.with_name("alerts.lua")
    script.write_text(
        WRK_SCRIPT.replace("KEY", KEY).replace("BODY", json.dumps(alert("Storm", shapes.ONSET)))
    )
    command = ["wrk", "-t1", "-c32", "-d10s", "--latency", f"-s{script}", f"http://{server.address}{ALERTS}"]
    with busy(server) as finished:
        said = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    if "Non-2xx" in said or "Socket errors" in said:
        raise RuntimeError(said)
    rate, tail = (said.split(label)[-1].split()[0] for label in ("Requests/sec:", "  99%"))
    print(f"Alerts accepted: {float(rate):.0f} a second, p99 {tail}, beside {len(finished)} investigations")


def fill(server: Server, count: int) -> None:
    """Copies one run's list row, under older ids."""
    with closing(sqlite3.connect(server.database)) as database, database:
        columns = "incident, created, updated, description, service, status, outcome, summary, lane"
        database.execute(
            f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
            INSERT INTO runs (id, {columns}) SELECT printf('00%034d', i), {columns} FROM n, runs""",
            (count - 1,),
        )


def listing(few: Server, many: Server) -> None:
    for server, count in ((few, 1_000), (many, 100_000)):
        server.await_report(server.call("/api/runs", {"description": "slow"})["id"])
        fill(server, count)
    for query in ("", "status=failed", "service=shop", f"before={500:036}"):
        times: dict[Server, list[float]] = {few: [], many: []}
        for server in (few, many) * 300:
            began = time.monotonic()
            server.call(f"/api/runs?{query}")
            times[server].append(time.monotonic() - began)
        ratio = statistics.median(times[many]) / statistics.median(times[few])
        print(f"Listing ?{query.split('=')[0]} with 100,000 runs against 1,000: {ratio:.2f}")


def arguments(description: str | None) -> tuple[str, Path]:
    """The binary, and a log of 50 MB."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="for the log and the databases: on a real disk")
    parser.add_argument("--coroner", default="target/release/coroner")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    log = given.folder.resolve() / "flat-50.log"
    if not log.exists():
        shapes.write(log, shapes.SHAPES["flat"], 50)
    return given.coroner, log


def main() -> None:
    coroner, log = arguments(__doc__)
    with serving(coroner, log) as server:
        time.sleep(2)
        print(f"Idle after starting: {server.mebibytes():.0f} MiB")
        alert_to_report(server)
        flood(server)
        time.sleep(15)
        print(f"Idle after all that: {server.mebibytes():.0f} MiB")
    with serving(coroner, log) as few, serving(coroner, log) as many:
        listing(few, many)


if __name__ == "__main__":
    main()
