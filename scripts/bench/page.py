#!/usr/bin/env python3
"""Time the page in headless Chromium, from navigating to its load event. Needs `playwright`. The runs are simulated."""

import json
import shutil
import sqlite3
import statistics
from contextlib import closing

from playwright.sync_api import Page, sync_playwright
from service import KEY, Server, arguments, fill, serving

EVENTS = 5000
CALL = {"provider": "simulated", "model": "m", "started": 0, "finished": 1}
LOADED = "performance.getEntriesByType('navigation').map(entry => [entry.responseEnd, entry.loadEventEnd])[0]"


def lengthen(server: Server, run: str) -> None:
    """Puts model calls in front of the run's last event, since they are what makes a long run long."""
    call = json.dumps({"type": "called", "step": {"round": 1, "task": "review"}, "call": CALL})
    with closing(sqlite3.connect(server.database)) as database, database:
        last, time, version = database.execute("SELECT max(seq), time, schema_version FROM events").fetchone()
        database.execute("UPDATE events SET seq = ? WHERE seq = ?", (EVENTS, last))
        rows = ((run, seq, time, version, call) for seq in range(last, EVENTS))
        database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows)


def load(page: Page, url: str, shows: str) -> str:
    times = []
    for _ in range(9):
        page.goto(url)
        page.get_by_text(shows).first.wait_for()
        times.append(page.evaluate(LOADED))
    answered, loaded = (statistics.median(column) for column in zip(*times, strict=True))
    return f"{loaded:.0f} ms, of which {answered:.0f} ms until the server's answer"


def main() -> None:
    with serving(*arguments(__doc__)) as server, sync_playwright() as playwright:
        run = server.call("/api/runs", {"description": "slow"})["id"]
        server.await_report(run)
        lengthen(server, run)
        fill(server, 100_000)
        browser, url = (
            playwright.chromium.launch(executable_path=shutil.which("chromium")),
            f"http://{server.address}",
        )
        page = browser.new_page(extra_http_headers={"Authorization": f"Bearer {KEY}"})
        print("The list of 100,000 runs:", load(page, url, "Older"))
        print("A search of them that finds nothing:", load(page, f"{url}/?search=absent", "Nothing matches"))
        print("The operator's view:", load(page, f"{url}/operate", "Audit log"))
        print(f"An incident with {EVENTS:,} events:", load(page, f"{url}/runs/{run}", f"of {EVENTS}"))


if __name__ == "__main__":
    main()
