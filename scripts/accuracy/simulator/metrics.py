"""Writes the service's metrics as CSV, measured from the same requests that the logs describe."""

from collections import defaultdict

from .model import Request, stream
from .styles.base import Style
from .traffic import daily_load

WHOLE_NUMBERS = ("open_fds", "db_pool_in_use", "queue_depth")


def write_metrics(out: Style, requests: list[Request]) -> None:
    scenario = out.scenario
    rng = stream(scenario.seed, "metrics")
    step = 60 if scenario.end < 8 * 3600 else 300
    buckets: dict[int, list[Request]] = defaultdict(list)
    for request in requests:
        buckets[int(request.at // step)].append(request)
    for index in range(int(scenario.end // step)):
        at, load = (index + 1.0) * step, daily_load(scenario, index * step)
        gauges = {
            "cpu_percent": 12 + 18 * load,
            "host_cpu_percent": 20 + 20 * load,
            "cpu_steal_percent": 0.4,
            "memory_mb": 410.0,
            "disk_used_percent": 58.0,
            "open_fds": 120 + rng.randrange(20),
            "db_pool_in_use": rng.randrange(1, 3),
            "queue_depth": rng.randrange(6),
        }
        if scenario.mechanism.gauges:
            gauges |= scenario.mechanism.gauges(scenario, at)
        row = _measured(buckets[index])
        for name, value in gauges.items():
            noise = rng.gauss(1, 0.05 if "cpu" in name else 0.004 if name == "memory_mb" else 0)
            value = min(100.0, value * noise) if name.endswith("percent") else value * noise
            row[name] = f"{value:.0f}" if name in WHOLE_NUMBERS else f"{value:.1f}"
        if index == 0:
            out.put("metrics.csv", 0, ",".join(["timestamp", "service", *row]))
        out.put("metrics.csv", at, ",".join([out.clock.zulu(at, "seconds"), "svcname", *row.values()]))


def _measured(requests: list[Request]) -> dict[str, str]:
    latencies = [request.ms for request in requests]
    calls = [call.ms for request in requests for call in request.calls]
    queries = [query.ms for request in requests for query in request.queries]
    return {
        "requests": str(len(requests)),
        "errors": str(sum(request.status >= 500 for request in requests)),
        "latency_p50_ms": _quantile(latencies, 0.5),
        "latency_p95_ms": _quantile(latencies, 0.95),
        "db_queries": str(len(queries)),
        "db_query_p95_ms": _quantile(queries, 0.95),
        "acme_calls": str(len(calls)),
        "acme_p95_ms": _quantile(calls, 0.95),
    }


def _quantile(values: list[float], share: float) -> str:
    return f"{sorted(values)[int(share * len(values))]:.1f}" if values else ""
