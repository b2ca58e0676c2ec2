"""Faults for which no commit is to blame, and alerts with no fault behind them."""

from collections.abc import Iterator
from random import Random

from ..model import Event, Mechanism, Request, Scenario
from .effects import Effect, around, fails, misses_cache, nothing, time_out, wait_for_pool

BUSY = ("minutes",)
SHORT = ("minutes", "hours")


def _flip(scenario: Scenario) -> Iterator[Event]:
    yield Event(scenario.onset, "flags", "live_rates")


def _slow_upstream(request: Request, scenario: Scenario, rng: Random) -> None:
    for call in request.calls:
        call.ms = around(rng, 900 + scenario.seed % 7 * 200, 0.4)
    time_out(request, 3000)


def _unreachable(error: str, ms: float) -> Effect:
    def effect(request: Request, scenario: Scenario, rng: Random) -> None:
        for call in request.calls:
            call.ms, call.status = around(rng, ms), None
            request.fail(error)

    return effect


def _upstream_exit(scenario: Scenario) -> Iterator[Event]:
    if scenario.variant:  # otherwise its log just stops
        yield Event(scenario.onset, "upstream", "received SIGTERM, shutting down", "warn")


def _blocked(request: Request, scenario: Scenario, rng: Random) -> None:
    if request.route != "search":  # the only route that leaves the locked table alone
        request.queries[0].ms = min(5000.0, 1000 + rng.expovariate(1 / 4000))
        if request.queries[0].ms == 5000:
            request.queries, request.calls = request.queries[:1], []
            request.fail("db_timeout")


def _lock_holder(scenario: Scenario) -> Iterator[Event]:
    yield Event(scenario.onset, "postgres", "[7781] dba@svcname LOG:  statement: VACUUM FULL widgets")
    step = (scenario.end - scenario.onset) / (4 if scenario.sparse else 30)
    for n in range(4 if scenario.sparse else 30):
        at, pid = scenario.onset + 2 + n * step, 4100 + n % 20
        wait = f"process {pid} still waiting for AccessShareLock on relation 16402 of database 16384"
        yield Event(at, "postgres", f"[{pid}] svcname@svcname LOG:  {wait} after 1000.{100 + n} ms")
        yield Event(at, "postgres", f"[{pid}] svcname@svcname DETAIL:  Process holding the lock: 7781.")


def _database_away(request: Request, scenario: Scenario, rng: Random) -> None:
    if request.at < scenario.alert:
        request.queries, request.calls = [], []
        request.fail("db_down")


def _database_restart(scenario: Scenario) -> Iterator[Event]:
    for at, text in (
        (scenario.onset, "LOG:  received fast shutdown request"),
        (scenario.onset + 0.1, "LOG:  aborting any active transactions"),
        (scenario.onset + 1.5, "LOG:  database system is shut down"),
        (scenario.alert - 2, "LOG:  starting PostgreSQL 16.4 on x86_64-pc-linux-gnu"),
        (scenario.alert, "LOG:  database system is ready to accept connections"),
    ):
        yield Event(at, "postgres", f"[1] {text}")


def _ramp(scenario: Scenario, at: float, share: float) -> float:
    """From 0 to 1 over the last `share` of the time before the onset."""
    return min(1.0, max(0.0, 1 + (at - scenario.onset) / (share * scenario.onset)))


def _disk(scenario: Scenario, at: float) -> dict[str, float]:
    return {"disk_used_percent": 58 + 42 * _ramp(scenario, at, 0.1 if scenario.variant else 3)}


def _backup(scenario: Scenario) -> Iterator[Event]:
    if scenario.variant:  # otherwise the disk has been filling since before the logs
        text = "CRON[8812]: (root) CMD (tar cf /var/lib/backup/full.tar /srv/media)"
        yield Event(scenario.onset * 0.9, "kernel", text)


def _out_of_descriptors(request: Request, scenario: Scenario, rng: Random) -> None:
    if rng.random() < 0.7:
        _unreachable("descriptors", 0.3)(request, scenario, rng)


def _descriptors(scenario: Scenario, at: float) -> dict[str, float]:
    return {"open_fds": int(130 + 894 * _ramp(scenario, at, 0.03))}


def _starved(request: Request, scenario: Scenario, rng: Random) -> None:
    request.own_ms *= around(rng, 14, 0.5)


def _steal(scenario: Scenario, at: float) -> dict[str, float]:
    return {"cpu_steal_percent": 62, "host_cpu_percent": 97} if at >= scenario.onset else {}


def _overloaded(request: Request, scenario: Scenario, rng: Random) -> None:
    request.own_ms *= around(rng, 5)
    wait_for_pool(request, rng.expovariate(1 / 900))


def _busy(scenario: Scenario, at: float) -> dict[str, float]:
    return {"cpu_percent": 93, "host_cpu_percent": 71, "db_pool_in_use": 20} if at >= scenario.onset else {}


def _redeliveries(scenario: Scenario) -> Iterator[Event]:
    count = 8 if scenario.sparse else 120
    for n in range(count):
        at = scenario.onset + n * (scenario.end - scenario.onset) / count
        text = f"failed to process message m-{scenario.seed + 48113} from widget-events, delivery {n + 1}"
        yield Event(at, "job", text, "error")


def _backlog(scenario: Scenario, at: float) -> dict[str, float]:
    return {"queue_depth": int(3 + 0.8 * (at - scenario.onset))} if at >= scenario.onset else {}


ALL = (
    Mechanism("flag_flip", "change", "latency", misses_cache(1), "quote", scales=BUSY, events=_flip),
    Mechanism("upstream_slow", "dependency", "latency", _slow_upstream, service="acme"),
    Mechanism(
        "upstream_down",
        "dependency",
        "errors",
        _unreachable("refused", 2),
        None,
        "acme",
        events=_upstream_exit,
    ),
    Mechanism("dns_failure", "dependency", "errors", _unreachable("dns", 12), service="acme"),
    Mechanism("certificate_expired", "dependency", "errors", _unreachable("cert", 9), service="acme"),
    Mechanism(
        "database_locked",
        "dependency",
        "latency",
        _blocked,
        None,
        "postgresql",
        scales=BUSY,
        events=_lock_holder,
    ),
    Mechanism(
        "database_restarted",
        "dependency",
        "errors",
        _database_away,
        service="postgresql",
        scales=BUSY,
        events=_database_restart,
    ),
    Mechanism("disk_full", "resource", "errors", fails("disk", 1), "export", events=_backup, gauges=_disk),
    Mechanism("descriptors", "resource", "errors", _out_of_descriptors, scales=SHORT, gauges=_descriptors),
    Mechanism("noisy_neighbour", "resource", "latency", _starved, gauges=_steal),
    Mechanism("surge", "traffic", "latency", _overloaded, scales=BUSY, volume=0.7, gauges=_busy),
    Mechanism("poison_message", "service_fault", "backlog", nothing, events=_redeliveries, gauges=_backlog),
    Mechanism("false_alarm", "none", "either", nothing),
)
