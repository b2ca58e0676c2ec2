#!/usr/bin/env python3
"""Time each feature through each interface, on the demo's simulated incident at three sizes.

Prints a Markdown table of milliseconds, each the median of three. Needs bubblewrap and Chromium.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import callers
from callers import SERVICE
from fake import answering
from platforms import Discord, Slack
from service import serving

# How often each request is repeated, and how many more files the repository has.
SIZES = {"small": (1, 0), "usual": (12, 2_000), "tenfold": (120, 20_000)}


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
    # Packing in the background would collide with the packing below.
    git += ["-c", "gc.auto=0", "-c", "maintenance.auto=false"]
    for words in (
        ["add", "."],
        ["commit", "--quiet", "--allow-empty", "--message=More"],
        ["gc", "--quiet"],
        ["clone", "--quiet", "--bare", ".", str(folder / "served.git")],
        ["remote", "add", "origin", str(folder / "served.git")],
    ):
        subprocess.run(git + words, check=True)


def github(path: str, _: dict[str, str], body: bytes) -> str:
    is_list = not body and path.count("/") > 3
    return "[]" if is_list else json.dumps({"html_url": "https://example.invalid/1"})


def measure(coroner: str, folder: Path) -> Iterator[tuple[str, str, float]]:
    """Gives the feature, the interface and the seconds."""
    with ExitStack() as stack:
        enter = stack.enter_context
        forge, slack, discord = enter(answering(github)), enter(Slack().running()), enter(Discord().running())
        inputs = f"""logs = ['{folder}/logs']
            repo = '{folder}/repo'
            checks = [{{ command = ['python3', '-m', 'unittest'] }}]
            forge = {{ github = 'shop/checkout', api_url = '{forge}' }}
            """
        settings = f"[services.{SERVICE}]\n{inputs}[services.'*']\n{inputs}{slack.settings}{discord.settings}"
        server = enter(serving(coroner, folder / "logs", settings))
        interfaces = {
            "CLI": callers.terminal(coroner, server, folder),
            "HTTP": callers.http(server),
            "Slack": callers.chat(slack, server),
            "Discord": callers.chat(discord, server),
            "Page": enter(callers.browser(server)),
            "MCP": enter(callers.assistant(coroner, server)),
        }
        for interface, features in list(interfaces.items()) * 3:
            for name, feature in features.items():
                # What the last one still has to post is not this one's time.
                time.sleep(0.3)
                began = time.monotonic()
                feature()
                yield name, interface, time.monotonic() - began
            if "Fix" in features:
                callers.typed(coroner, server, "fix", "cleanup", "last", says="Removed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the inputs are kept")
    parser.add_argument("--coroner", default="target/release/coroner")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    given = parser.parse_args()
    times: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for size in given.sizes:
        folder = given.folder.resolve() / f"incident-{size}"
        if not folder.exists():
            write_incident(given.coroner, folder, *SIZES[size])
        print(
            f"{size}: {sum(log.stat().st_size for log in (folder / 'logs').iterdir()) / 1e6:.0f} MB of logs"
        )
        for name, interface, seconds in measure(given.coroner, folder):
            times[name, interface, size].append(seconds)
    names, interfaces = (list(dict.fromkeys(key[part] for key in times)) for part in (0, 1))
    print(f"| Feature | {' | '.join(interfaces)} |\n{'|---' * (1 + len(interfaces))}|")
    for name in names:
        cells = ([times[name, interface, size] for size in given.sizes] for interface in interfaces)
        medians = (" / ".join(f"{1000 * statistics.median(t):,.0f}" for t in cell if t) for cell in cells)
        print(f"| {name} | {' | '.join(medians)} |")


if __name__ == "__main__":
    main()
