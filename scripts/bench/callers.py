"""Each feature as a person calls it through each interface. A call returns when its result is there to be read."""

import itertools
import json
import os
import re
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from platforms import Platform
from playwright.sync_api import sync_playwright
from service import ALERTS, KEY, Server, alert

SERVICE = "checkout-service"
ALERTED = 1_780_929_600
QUESTIONS = ("why not HEAD", "logs coupon", "compare /api/orders/7")
# In the order that they are called.
Features = dict[str, Callable[[], object]]


def environment(server: Server) -> dict[str, str]:
    folder = server.database.parent
    return os.environ | {"CORONER_DATA_DIR": str(folder), "CORONER_CONFIG": str(folder / "coroner.toml")}


def typed(coroner: str, server: Server, *words: str, says: str) -> None:
    command, env = [coroner, *words], environment(server)
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if says not in done.stdout:
        raise RuntimeError(f"{words}: {done.stdout}{done.stderr}")


def terminal(coroner: str, server: Server, folder: Path) -> Features:
    def command(*words: str, says: str) -> Callable[[], None]:
        return partial(typed, coroner, server, *words, says=says)

    def init() -> None:
        typed(coroner, server, "init", str(folder), says="Wrote")
        (folder / "coroner.toml").unlink()

    return {
        "Investigate": command("investigate", f"{SERVICE} is slow", says="cause found"),
        "Show a report": command("runs", "show", "last", "--format=html", says="<svg"),
        **{f"`{q}`": command("ask", q, "--run=last", says="Answer") for q in QUESTIONS},
        "Confirm the cause": command("runs", "confirm", "last", says="cause confirmed"),
        "File issues": command("runs", "issues", "last", says="issues filed"),
        "Fix": command("fix", "last", says="fix satisfied"),
        "Pull request": command("fix", "pr", "last", says="pull request opened"),
        "`logs`": command("logs", str(folder / "logs"), says="events"),
        "`doctor`": command("doctor", "--service", SERVICE, says="ok"),
        "`init`": init,
    }


def http(server: Server) -> Features:
    latest, names = dict[str, str](), itertools.count()

    def finished(run: str, outcome: str) -> None:
        fetch(f"/api/runs/{run}/events")
        if (found := server.call(f"/api/runs/{run}"))["outcome"] != outcome:
            raise RuntimeError(found["summary"])
        latest[outcome] = run

    def fetch(path: str) -> None:
        headers = {"Authorization": f"Bearer {KEY}"}
        with urllib.request.urlopen(
            urllib.request.Request(f"http://{server.address}{path}", None, headers)
        ) as reply:
            reply.read()

    def alerted() -> None:
        # Under another name each time, so that it joins no earlier incident.
        body = alert("Slow", ALERTED)
        body["alerts"][0]["labels"]["service"] = f"copy{next(names)}"
        finished(server.call(ALERTS, body)["runs"][0], "cause_found")

    def follow(path: str, outcome: str, after: str = "cause_found", **body: str) -> Callable[[], None]:
        return lambda: finished(server.call(f"/api/runs/{latest[after]}/{path}", body)["id"], outcome)

    return {
        "Alert to report": alerted,
        "Investigate": lambda: finished(server.call("/api/runs", {"service": SERVICE})["id"], "cause_found"),
        "Show a report": lambda: fetch(f"/api/runs/{latest['cause_found']}"),
        **{f"`{q}`": follow("ask", "answered", question=q) for q in QUESTIONS},
        "Dig deeper": follow("again", "cause_found"),
        "Confirm the cause": lambda: server.call(
            f"/api/runs/{latest['cause_found']}/verdict", {"right": True}
        ),
        "File issues": follow("issues", "delivered"),
        "Fix": follow("fix", "satisfied"),
        "Pull request": follow("pull-request", "delivered", after="satisfied"),
    }


def chat(platform: Platform, server: Server) -> Features:
    shown = dict[str, str]()

    def until(text: str, do: Callable[[], None]) -> Callable[[], None]:
        def run() -> None:
            platform.posted.queue.clear()
            do()
            shown[text] = platform.shows(text)

        return run

    def mention(text: str, says: str) -> Callable[[], None]:
        return until(says, lambda: platform.mention(server, text))

    def approve() -> None:
        platform.click(server, re.findall(r"propose:[\w-]+", shown["fix satisfied"])[0])

    return {
        "Investigate": until(
            "got slower", lambda: platform.command(server, f"investigate {SERVICE} is slow")
        ),
        "Show a report": mention("postmortem", "times in UTC"),
        **{f"`{q}`": mention(q, "Asked") for q in QUESTIONS},
        "Dig deeper": mention("dig deeper", "the verdict stands"),
        "Confirm the cause": mention("right", "A person confirmed"),
        "File issues": mention("issues", "issues filed"),
        "Fix": mention("fix", "fix satisfied"),
        "Pull request": until("pull request opened", approve),
    }


@contextmanager
def browser(server: Server) -> Iterator[Features]:
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = chromium.new_page(extra_http_headers={"Authorization": f"Bearer {KEY}"})

        def shows(selector: str, text: str) -> None:
            # A locator would look less and less often.
            deadline = time.monotonic() + 30
            look = "([selector, text]) => document.querySelector(selector)?.textContent.includes(text)"
            while not page.evaluate(look, [selector, text]):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{selector} never showed {text}")
                time.sleep(0.01)

        def visit(run: str) -> None:
            page.goto(f"http://{server.address}/runs/{run}")
            # It stays confirmed through later runs.
            shows("h1", ": cause ")

        def press(label: str, says: str) -> None:
            with page.expect_navigation():
                page.get_by_role("button", name=label).dispatch_event("click")
            shows("h1", says)

        def ask(question: str) -> None:
            page.get_by_label("A follow-up").fill(question)
            page.keyboard.press("Enter")
            shows(".answer a", question)
            shows(".answer:first-child p:not([class])", " ")

        def confirm() -> None:
            page.get_by_role("button", name="Right cause").dispatch_event("click")
            shows("body", "A person confirmed")

        def latest() -> str:
            return str(server.call(f"/api/runs?work=investigation&service={SERVICE}")["runs"][0]["id"])

        def from_the_report(label: str, says: str) -> None:
            visit(latest())
            press(label, says)

        yield {
            "Investigate": lambda: visit(server.call("/api/runs", {"service": SERVICE})["id"]),
            "Show a report": lambda: visit(latest()),
            **{f"`{q}`": partial(ask, q) for q in QUESTIONS},
            "Dig deeper": partial(press, "Dig deeper", "cause found"),
            "Confirm the cause": confirm,
            "File issues": partial(press, "File the action items", "issues filed"),
            "Fix": partial(from_the_report, "Prepare a fix", "fix satisfied"),
            "Pull request": partial(press, "Approve a draft pull request", "pull request opened"),
        }


@contextmanager
def assistant(coroner: str, server: Server) -> Iterator[Features]:
    with subprocess.Popen(
        [coroner, "mcp"], env=environment(server), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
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
            "Investigate": tool("investigate", description="slow", service=SERVICE),
            "Show a report": tool("read_incident", run="last"),
            "`logs coupon`": tool("query_events", run="last", contains="coupon"),
            "Search the code": tool("search_code", run="last", text="load_order"),
        }
