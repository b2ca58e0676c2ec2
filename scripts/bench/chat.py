#!/usr/bin/env python3
"""Time how soon Slack commands are acknowledged while investigations run. Slack and the log are simulated."""

import statistics
import time

from platforms import Slack
from service import arguments, busy, serving


def main() -> None:
    coroner, log = arguments(__doc__)
    with Slack().running() as slack, serving(coroner, log, slack.settings) as server, busy(server):
        took = []
        for place in range(300):
            began = time.monotonic()
            slack.command(server, "investigate shop is slow", f"U{place % 4}")
            took.append(time.monotonic() - began)
            time.sleep(0.1)
    cuts = statistics.quantiles(took, n=100)
    print(f"Acknowledgement: p50 {cuts[49] * 1000:.0f} ms, p99 {cuts[98] * 1000:.0f} ms")


if __name__ == "__main__":
    main()
