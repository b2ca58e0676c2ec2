#!/usr/bin/env python3
"""Time each feature through each interface, on the demo's simulated incident at three sizes.

Prints a Markdown table of milliseconds, each the median of three. Fixes need bubblewrap.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import time
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import chat
from fake import answering
from service import ALERTS, KEY, Server, alert, serving

# How often each request is repeated, and how many more files the repository has.
SIZES = {"Small": (1, 0), "Usual": (12, 2_000), "Tenfold": (120, 20_000)}
SERVICE = "checkout-service"
QUESTIONS = ("why not HEAD", "logs coupon", "compare /api/orders/7")
ALERTED = 1_780_929_600
Features = dict[str, Callable[[], object]]


def write_incident(coroner: str, folder: Path, copies: int, files: int) -> None:
    env = os.environ | {"CORONER_DATA_DIR": str(folder / "demo")}
    subprocess.run([coroner, "demo"], env=env, capture_output=True, check=True)
    demo = next((folder / "demo" / "demo").iterdir())
    repo, logs = (Path(shutil.move(demo / name, folder / name)) for name in ("repo", "logs"))
    lines = (logs / f"{SERVICE}.log").read_text().splitlines(keepends=True)
    with (logs / f"{SERVICE}.log").open("w") as log:
        log.writelines(line * (copies if "duration" in line else 1) for line in lines)
    for number in range(files):
        path = repo / "more" / str(number % 100) / f"part{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"def step{number}(order):\n    return order.total + {number}\n" * 40)
    git = ["git", "-C", str(repo), "-c", "user.name=Simulated", "-c", "user.email=s@example.invalid"]
    for words in (["add", "."], ["commit", "--quiet", "--allow-empty", "--message=More"], ["gc", "--quiet"]):
        subprocess.run(git + words, check=True)


def terminal(coroner: str, server: Server, logs: Path) -> Features:
    env = os.environ | {"CORONER_DATA_DIR": str(server.database.parent)}
    env["CORONER_CONFIG"] = str(server.database.with_name("coroner.toml"))

    def command(*words: str, says: str) -> Callable[[], None]:
        def run() -> None:
            done = subprocess.run([coroner, *words], env=env, capture_output=True, text=True, check=False)
            if says not in done.stdout:
                raise RuntimeError(f"{words}: {done.stdout}{done.stderr}")

        return run

    def fix() -> None:
        command("fix", "last", says="fix satisfied")()
        command("fix", "cleanup", "last", says="Removed")()

    return {
        "investigate": command("investigate", f"{SERVICE} is slow", says="cause found"),
        "runs show, as HTML": command("runs", "show", "last", "--format=html", says="<svg"),
        **{f"ask {q}": command("ask", q, "--run=last", says="Answer") for q in QUESTIONS},
        "fix, and its cleanup": fix,
        "logs": command("logs", str(logs), says="events"),
        "doctor": command("doctor", "--service", SERVICE, says="ok"),
    }


def http(server: Server) -> Features:
    def finished(run: str, outcome: str) -> str:
        while (found := server.call(f"/api/runs/{run}"))["status"] in ("queued", "running"):
            time.sleep(0.005)
        if found["outcome"] != outcome:
            raise RuntimeError(found["summary"])
        return run

    names = iter(range(1000))

    def alerted() -> None:
        # Under another name each time, so that it joins no earlier incident.
        body = alert("Slow", ALERTED)
        body["alerts"][0]["labels"]["service"] = f"copy{next(names)}"
        finished(server.call(ALERTS, body)["runs"][0], "cause_found")

    run = finished(server.call("/api/runs", {"service": SERVICE})["id"], "cause_found")

    def follow(path: str, body: dict[str, str], outcome: str) -> Callable[[], str]:
        return lambda: finished(server.call(f"/api/runs/{run}/{path}", body)["id"], outcome)

    def page(path: str) -> Callable[[], bytes]:
        request = urllib.request.Request(
            f"http://{server.address}{path}", None, {"Authorization": f"Bearer {KEY}"}
        )
        return lambda: bytes(urllib.request.urlopen(request).read())

    return {
        "alert to report": alerted,
        "dig deeper": follow("again", {}, "cause_found"),
        **{f"ask {q}": follow("ask", {"question": q}, "answered") for q in QUESTIONS},
        "fix": follow("fix", {}, "satisfied"),
        "the incident's page": page(f"/runs/{run}"),
    }


def slack(server: Server) -> Features:
    def investigate() -> None:
        chat.verdict.clear()
        chat.command(server, f"investigate {SERVICE} is slow", "U1")
        if not chat.verdict.wait(30):
            raise RuntimeError("no verdict was posted")

    return {"command to verdict": investigate}


@contextmanager
def assistant(coroner: str, server: Server) -> Iterator[Features]:
    command = [coroner, "mcp", "--config", str(server.database.with_name("coroner.toml"))]
    env = os.environ | {"CORONER_DATA_DIR": str(server.database.parent)}
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:

        def send(method: str, params: dict[str, Any]) -> None:
            assert child.stdin and child.stdout
            message = {"jsonrpc": "2.0", "id": time.time_ns() % 10**12, "method": method, "params": params}
            print(json.dumps(message), file=child.stdin, flush=True)
            if (reply := json.loads(child.stdout.readline())).get("result", {"isError": True}).get("isError"):
                raise RuntimeError(reply)

        def tool(name: str, **arguments: str) -> Callable[[], None]:
            return lambda: send("tools/call", {"name": name, "arguments": arguments})

        client = {"name": "benchmark", "version": "1"}
        send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        yield {
            "investigate": tool("investigate", description="slow", service=SERVICE),
            "query_events": tool("query_events", run="last", contains="coupon"),
            "search_code": tool("search_code", run="last", text="load_order"),
        }


def milliseconds(feature: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        began = time.monotonic()
        feature()
        times.append(time.monotonic() - began)
    return 1000 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the inputs are kept")
    parser.add_argument("--coroner", default="target/release/coroner")
    given = parser.parse_args()
    rows: dict[str, list[str]] = defaultdict(list)
    for size, (copies, files) in SIZES.items():
        folder = given.folder.resolve() / f"incident-{size.lower()}"
        if not folder.exists():
            write_incident(given.coroner, folder, copies, files)
        logs = folder / "logs"
        rows["Logs | MB"].append(f"{sum(log.stat().st_size for log in logs.iterdir()) / 1e6:.0f}")
        inputs = f"logs = ['{logs}']\nrepo = '{folder}/repo'\nchecks = [{{ command = ['python3', '-m', 'unittest'] }}]\n"
        settings = f"[services.{SERVICE}]\n{inputs}[services.'*']\n{inputs}{chat.SETTINGS}"
        with (
            answering(chat.slack) as url,
            serving(given.coroner, logs, settings.replace("URL", url)) as server,
            assistant(given.coroner, server) as tools,
        ):
            interfaces = {"CLI": terminal(given.coroner, server, logs), "HTTP": http(server)}
            for interface, features in (interfaces | {"MCP": tools, "Slack": slack(server)}).items():
                for name, feature in features.items():
                    rows[f"{interface} | {name}"].append(f"{milliseconds(feature):,.0f}")
    print(f"| Interface | Feature | {' | '.join(SIZES)} |\n{'|---' * (2 + len(SIZES))}|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
