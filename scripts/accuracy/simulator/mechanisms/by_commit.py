"""Faults that a commit brings. Each one's diff is the switch of the same name in every template."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from ..model import Event, Mechanism, Query, Request, Scenario
from .effects import POOL_WAIT_MS, Effect, around, fails, misses_cache, nothing, time_out, wait_for_pool

PAGE_ROWS = 25
BUSY = ("minutes",)  # contention and cache hits need more than a request a minute
LONG = ("hours", "days")


def _query_in_loop(request: Request, scenario: Scenario, rng: Random) -> None:
    request.queries[1:] = [Query("children", around(rng, 3.5)) for _ in range(PAGE_ROWS)]
    request.own_ms *= 1.8


def _parent_per_row(request: Request, scenario: Scenario, rng: Random) -> None:
    request.queries += [Query("parent", around(rng, 3.0)) for _ in range(PAGE_ROWS)]
    request.own_ms *= 1.8


def _scans(statement: str) -> Effect:
    def effect(request: Request, scenario: Scenario, rng: Random) -> None:
        request.queries = [Query(statement, around(rng, 350 + scenario.seed % 9 * 90, 0.15))]

    return effect


def _whole_table(request: Request, scenario: Scenario, rng: Random) -> None:
    request.queries = [Query("all", around(rng, 480, 0.15)), Query("children", around(rng, 130, 0.15))]
    request.own_ms += around(rng, 900)
    request.size *= 600


def _small_pool(request: Request, scenario: Scenario, rng: Random) -> None:
    if rng.random() < 0.6:
        wait_for_pool(request, rng.expovariate(1 / 2400))


def _short_timeout(request: Request, scenario: Scenario, rng: Random) -> None:
    time_out(request, 150)


def _one_by_one(request: Request, scenario: Scenario, rng: Random) -> None:
    for call in request.calls:
        call.parallel = False


def _queue_for_lock(request: Request, scenario: Scenario, rng: Random) -> None:
    request.wait_ms += sum(around(rng, 125) for _ in range(int(rng.expovariate(1 / 5))))


def _pool_drained(request: Request, scenario: Scenario, rng: Random) -> None:
    if scenario.pressure(request.at, request.instance) >= 1:
        wait_for_pool(request, POOL_WAIT_MS)


def _pool_in_use(scenario: Scenario, at: float) -> dict[str, float]:
    return {"db_pool_in_use": int(2 + 18 * scenario.pressure(at))}


def _collector_pauses(request: Request, scenario: Scenario, rng: Random) -> None:
    if scenario.pressure(request.at, request.instance) > 0.96:
        request.own_ms += rng.expovariate(1 / 700)


def _memory(scenario: Scenario, at: float) -> dict[str, float]:
    return {"memory_mb": 410 + 1630 * scenario.pressure(at)}


def _kills(scenario: Scenario) -> Iterator[Event]:
    process = {"spring": "java", "express": "node", "rails": "ruby", "django": "gunicorn"}
    for boot in scenario.boots:
        if boot.crashed:
            name = process.get(scenario.style, "svcname")
            text = f"Memory cgroup out of memory: Killed process {2100 + boot.instance} ({name})"
            yield Event(boot.at - 1, "kernel", f"kernel: {text} total-vm:3170304kB, anon-rss:2093056kB")


def _chatter(request: Request, scenario: Scenario, rng: Random) -> None:
    if request.route == "list":
        for _ in range(PAGE_ROWS):
            row = f"id={rng.randrange(1000, 90000)} state=open patron={rng.randrange(9000)} gizmos=3"
            request.notes.append(("info", f"serialised widget row {row}"))
    elif request.route == "export" and request.at >= scenario.onset:
        request.fail("disk")


def _disk(scenario: Scenario, at: float) -> dict[str, float]:
    filled = (at - scenario.planted_at()) / (scenario.onset - scenario.planted_at())
    return {"disk_used_percent": 58 + 42 * min(1.0, max(0.0, filled))}


def _commit(name: str, alert: str, route: str | None, effect: Effect, *messages: str) -> Mechanism:
    return Mechanism(name, "change", alert, effect, route, messages=(*messages, "Address review comments"))


ALL = (
    _commit(
        "io_in_loop", "latency", "list", _query_in_loop, "Simplify row building", "Keep gizmos with rows"
    ),
    _commit("join_removed", "latency", "list", _parent_per_row, "Slim down the listing", "Tidy the query"),
    replace(
        _commit(
            "index_dropped", "latency", "search", _scans("search"), "Schema housekeeping", "Speed up writes"
        ),
        migration=True,
    ),
    _commit(
        "index_defeated", "latency", "search", _scans("folded"), "Be kinder about capitals", "Fix lookup"
    ),
    _commit("limit_removed", "latency", "list", _whole_table, "Support the print view", "Fix missing rows"),
    replace(
        _commit("pool_shrunk", "latency", None, _small_pool, "Align settings with staging", "Right-size"),
        scales=BUSY,
    ),
    _commit("timeout_shrunk", "errors", None, _short_timeout, "Tune client settings", "Match the objective"),
    replace(
        _commit("ttl_shrunk", "latency", "quote", misses_cache(0.85), "Normalise units", "Fresher numbers"),
        scales=BUSY,
    ),
    # Its calls fail before the fault as well as after, so the traffic generator plays both sides.
    _commit("retries_raised", "latency", "create", nothing, "Be more resilient", "Tune client settings"),
    replace(
        _commit("cache_bypassed", "latency", "quote", misses_cache(1), "Fix stale figures", "Simplify rates"),
        scales=BUSY,
    ),
    _commit(
        "made_serial", "latency", "quote", _one_by_one, "Make this easier to debug", "Simplify control flow"
    ),
    replace(
        _commit(
            "lock_widened", "latency", "create", _queue_for_lock, "Keep confirmations in sequence", "Tidy"
        ),
        scales=BUSY,
    ),
    replace(
        _commit("release_removed", "errors", None, _pool_drained, "Flatten the export code", "Less nesting"),
        scales=LONG,
        slow=True,
        gauges=_pool_in_use,
    ),
    replace(
        _commit("unbounded_collection", "restarts", None, _collector_pauses, "Prepare for recently viewed"),
        scales=LONG,
        slow=True,
        gauges=_memory,
        events=_kills,
    ),
    replace(
        _commit("log_volume", "errors", None, _chatter, "Help support trace listings", "Add some context"),
        scales=LONG,
        slow=True,
        volume=0.7,
        gauges=_disk,
    ),
    _commit("guard_removed", "errors", "show", fails("null_show", 0.3), "Remove dead branch", "Fix lint"),
    _commit("guard_removed_elsewhere", "errors", "create", fails("null_create", 0.5), "Trust the schema"),
    replace(
        _commit("column_renamed", "errors", "export", fails("column", 1), "Use finance's terms", "Naming"),
        migration=True,
    ),
    _commit("field_renamed", "errors", "quote", fails("null_quote", 1), "Use finance's terms", "Naming"),
    _commit("dependency_bump", "errors", "export", fails("library", 1), "Monthly maintenance", "Update deps"),
)
