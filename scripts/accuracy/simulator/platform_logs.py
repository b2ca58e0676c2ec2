"""Logs of what surrounds the application: the database, the upstream, the host and the flag service."""

import json

from .model import Event, Request, Scenario, stream
from .styles.base import Style

SLOW_STATEMENT_MS = 250
OTHER_FLAGS = ("new_footer", "dark_mode", "welcome_mail", "survey_banner")


def routine_events(scenario: Scenario) -> list[Event]:
    """Background noise, so that the mere presence of a file or a flag flip gives nothing away."""
    rng = stream(scenario.seed, "routine")
    count = 2 if scenario.sparse else max(3, min(150, int(scenario.end / 300)))
    events = []
    for n in range(count):
        at = (n + 0.4) * scenario.end / count
        text = f"checkpoint complete: wrote {rng.randrange(40, 900)} buffers"
        events.append(Event(at, "postgres", f"[27] LOG:  {text}"))
    if rng.random() < 0.4:
        events.append(Event(rng.uniform(0, scenario.end), "kernel", "systemd[1]: Finished Rotate log files."))
    if rng.random() < 0.35 or scenario.mechanism.name == "flag_flip":
        flags = rng.sample(OTHER_FLAGS, rng.randint(1, 2))
        events += [Event(rng.uniform(0, scenario.alert), "flags", flag) for flag in flags]
    if not scenario.sparse:
        stalls = scenario.onset if scenario.mechanism.name == "poison_message" else scenario.end
        for _ in range(150):
            at, text = rng.uniform(0, scenario.end), f"processed message m-{rng.randrange(10000, 48000)}"
            if at < stalls:
                events.append(Event(at, "app", f"{text} from widget-events"))
    return events


def write_event(out: Style, event: Event) -> None:
    at, clock = event.at, out.clock
    if event.channel in ("app", "job"):
        out.background(at, event.level, event.text, "poison" if event.channel == "job" else None)
    elif event.channel == "postgres":
        _postgres(out, at, event.text)
    elif event.channel == "kernel":
        out.put("syslog", at, f"{clock.iso(at, 'microseconds')} app-1 {event.text}")
    elif event.channel == "flags":
        entry = {"time": clock.zulu(at), "msg": "flag updated", "flag": event.text, "old": False, "new": True}
        out.put("flags.log", at, json.dumps(entry | {"project": "svcname", "actor": "dana"}))
    elif out.scenario.has_upstream_log:
        _upstream(out, at, {"level": event.level, "msg": event.text})


def write_database(out: Style, request: Request) -> None:
    who = f"[{4100 + int(request.id[:2], 16) % 20}] svcname@svcname"
    problem = {
        "column": 'column "total" does not exist at character 12',
        "db_timeout": "canceling statement due to statement timeout",
    }.get(request.error or "")
    if problem:
        _postgres(out, request.end, f"{who} ERROR:  {problem}")
        _postgres(out, request.end, f"{who} STATEMENT:  {out.sql[request.queries[0].statement]}")
        return
    for query in request.queries:
        if query.ms >= SLOW_STATEMENT_MS:
            text = f"duration: {query.ms:.3f} ms  execute <unnamed>: {out.sql[query.statement]}"
            _postgres(out, request.at + (request.wait_ms + query.ms) / 1000, f"{who} LOG:  {text}")


def write_upstream(out: Style, request: Request) -> None:
    begin = request.at + (request.db_ms + request.own_ms / 2) / 1000
    free = begin
    for call in request.calls:
        end = (begin if call.parallel else free) + call.ms / 1000
        free = max(free, end)
        if call.status is not None:
            level = "warn" if call.status >= 499 else "info"
            fields = {"level": level, "msg": "handled", "method": call.method, "path": call.path}
            timing = {"status": call.status, "duration_ms": round(call.ms * 0.98, 1)}
            _upstream(out, end, {**fields, **timing, "request_id": out.request_id(request)})


def _postgres(out: Style, at: float, text: str) -> None:
    out.put("postgresql.log", at, f"{out.clock.plain(at)} {out.clock.local(at).tzname()} {text}")


def _upstream(out: Style, at: float, fields: dict[str, object]) -> None:
    out.put("acme.log", at, json.dumps({"time": out.clock.zulu(at), "service": "acme", **fields}))
