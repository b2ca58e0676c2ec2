#!/usr/bin/env python3
"""Time Slack commands, by signed HTTP, against a stand-in that answers at once. The log is simulated."""

import hashlib
import hmac
import json
import statistics
import threading
import time
import urllib.request
import uuid
from urllib.parse import unquote_plus, urlencode

from fake import answering
from service import Server, arguments, busy, serving

SETTINGS = """[slack]
workspaces = ["T1"]
channels = ["C1"]
bot_token = "token"
signing_secret = "secret"
api_url = "URL"
"""
verdict = threading.Event()


def slack(path: str, _: dict[str, str], body: bytes) -> str:
    if (
        path.startswith("/chat.")
        and "got slower" in (form := unquote_plus(body.decode()))
        and "thread_ts" not in form
    ):
        verdict.set()
    # With no address to upload to, files are left out.
    return json.dumps({"ok": True, "ts": f"{time.time():.6f}"})


def command(server: Server, text: str, user: str) -> float:
    """Gives the seconds until it is acknowledged."""
    form = {"command": "/coroner", "text": text, "team_id": "T1", "channel_id": "C1", "user_id": user}
    body, now = urlencode(form | {"trigger_id": uuid.uuid4()}).encode(), str(int(time.time()))
    signature = hmac.new(b"secret", f"v0:{now}:".encode() + body, hashlib.sha256).hexdigest()
    headers = {"x-slack-request-timestamp": now, "x-slack-signature": f"v0={signature}"}
    began = time.monotonic()
    with urllib.request.urlopen(
        urllib.request.Request(f"http://{server.address}/api/slack", body, headers)
    ) as reply:
        if b"Investigating" not in (said := reply.read()):
            raise RuntimeError(said)
    return time.monotonic() - began


def main() -> None:
    coroner, log = arguments(__doc__)
    with answering(slack) as url, serving(coroner, log, SETTINGS.replace("URL", url)) as server:
        took = []
        for _ in range(5):
            verdict.clear()
            began = time.monotonic()
            command(server, "investigate shop is slow", "U1")
            if not verdict.wait(30):
                raise RuntimeError("no verdict was posted")
            took.append(time.monotonic() - began)
            time.sleep(1)
        print(
            f"Command to verdict in the channel: median {statistics.median(took):.2f} s, worst {max(took):.2f} s"
        )
        with busy(server):
            took = []
            for place in range(300):
                took.append(command(server, "investigate shop is slow", f"U{place % 4}"))
                time.sleep(0.1)
        cuts = statistics.quantiles(took, n=100)
        print(
            f"Acknowledgement while investigations run: p50 {cuts[49] * 1000:.0f} ms, p99 {cuts[98] * 1000:.0f} ms"
        )


if __name__ == "__main__":
    main()
