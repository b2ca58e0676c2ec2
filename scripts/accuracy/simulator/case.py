"""Makes one case folder: case.json, logs/, repo/ and truth.json."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import history, platform_logs, repository, traffic
from .clock import Clock
from .metrics import write_metrics
from .model import Request, Scenario, stream
from .names import Names
from .plan import plan
from .styles import STYLES
from .styles.base import Style

ALERTS = {
    "latency": ("p95 latency of svcname is above its objective", "Users say svcname is slow", "HighLatency"),
    "errors": ("5xx rate of svcname is above its threshold", "Some users get error pages", "HighErrorRate"),
    "restarts": ("svcname restarted unexpectedly", "svcname was briefly unavailable"),
    "backlog": ("The widget-events queue is growing", "Widget updates are not being applied"),
}
SPARSE_NOTABLE, SPARSE_ORDINARY = 12, 10


@dataclass(frozen=True)
class Options:
    style: str | None = None
    mechanism: str | None = None
    rename: bool = False
    shift_clock: bool = False
    shift_zone: bool = False
    reword: bool = False
    pad: bool = False
    drop_culprit: bool = False


def write_case(folder: Path, seed: int, options: Options) -> None:
    scenario = plan(seed, options.style, options.mechanism)
    names = Names(seed, options.rename)
    clock = Clock(scenario, options.shift_clock, options.shift_zone)
    changes = history.changes(scenario)
    # What ran is settled before the history is transformed, so the logs cannot depend on that.
    states = {deploy.release: history.state_at(changes, deploy.release) for deploy in scenario.deploys}
    if options.pad:
        changes = history.padded(changes, seed)
    if options.reword:
        changes = history.reworded(changes, seed)
    if options.drop_culprit:
        changes = history.without_culprit(changes)

    (folder / "logs").mkdir(parents=True)
    style = STYLES[scenario.style]
    repo = repository.write(folder / "repo", scenario, changes, clock, names, style.tags)
    out = style(scenario, clock, states, repo.revisions)
    requests = traffic.requests(scenario, states)
    _write_logs(out, requests)
    for name, text in out.files().items():
        (folder / "logs" / names.fill(name)).write_text(names.fill(text), encoding="utf-8")

    facts = {
        "id": f"simulated-{seed}",
        "description": names.fill(_description(scenario)),
        "service": names.fill("svcname"),
        "alert_time": clock.zulu(scenario.alert, "seconds"),
    }
    for name, content in (("case.json", facts), ("truth.json", _truth(out, repo, requests, names))):
        (folder / name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def _description(scenario: Scenario) -> str:
    texts = ALERTS.get(scenario.mechanism.alert, ALERTS["latency"] + ALERTS["errors"])
    return stream(scenario.seed, "alert").choice(texts)


def _write_logs(out: Style, requests: list[Request]) -> None:
    scenario = out.scenario
    for boot in scenario.boots:
        if 0 <= boot.at <= scenario.end:
            out.boot(boot)
    if scenario.sparse:
        out.put("deploys.csv", float("-inf"), "time,service,revision,action")
    for deploy in scenario.deploys:
        if scenario.sparse:
            action = "rollback" if deploy.rollback else "deploy"
            row = f"{out.clock.zulu(deploy.at, 'seconds')},svcname,{out.revisions[deploy.release]},{action}"
            out.put("deploys.csv", deploy.at, row)
        else:
            out.deploy(deploy)
    for request in _sampled(scenario, requests) if scenario.sparse else requests:
        if not request.dropped:
            out.request(request)
        platform_logs.write_database(out, request)
        if not scenario.sparse:
            out.access(request)
            if scenario.has_upstream_log:
                platform_logs.write_upstream(out, request)
    events = platform_logs.routine_events(scenario)
    if scenario.mechanism.events:
        events += scenario.mechanism.events(scenario)
    for event in events:
        platform_logs.write_event(out, event)
    if scenario.has_metrics:
        write_metrics(out, requests)


def _sampled(scenario: Scenario, requests: list[Request]) -> list[Request]:
    """What a sampling logger keeps: some failed or slow requests and a few others, blind to the onset."""
    rng = stream(scenario.seed, "sample")
    early = requests[: len(requests) // 8]
    usual = {route: median(r.ms for r in early if r.route == route) for route in traffic.ROUTES}
    notable = [r for r in requests if r.error or r.ms > 2 * usual[r.route]]
    kept = rng.sample(notable, min(len(notable), SPARSE_NOTABLE)) + rng.sample(requests, SPARSE_ORDINARY)
    for request in kept:
        request.notes = request.notes[-3:]
    return list({request.id: request for request in kept}.values())


def _truth(
    out: Style, repo: repository.Repository, requests: list[Request], names: Names
) -> dict[str, object]:
    scenario, mechanism = out.scenario, out.scenario.mechanism
    quiet = mechanism.cause == "none"
    dropped = bool(mechanism.messages) and "culprit" not in repo.hashes
    latest = [deploy for deploy in scenario.deploys if deploy.at <= scenario.alert][-1]
    top_frame = None
    failed = next((request for request in requests if request.new_error), None)
    # Without the culprit, the trace's line numbers are those of a revision that the repository lacks.
    if failed and failed.error and not dropped:
        for frame in out.failure(failed.error, failed.release, failed).project[:1]:
            top_frame = repo.blame(failed.release, names.fill(frame.path), frame.line)
    return {
        "cause": mechanism.cause,
        "commit": repo.hashes.get("culprit"),
        "service": None if quiet else names.fill(mechanism.service),
        "mechanism": mechanism.name,
        "onset": None if quiet else out.clock.zulu(scenario.onset, "seconds"),
        "style": scenario.style,
        "sparse": scenario.sparse,
        "simulated": True,
        "culprit_dropped": dropped,
        "baselines": {"newest_commit": repo.newest[latest.release], "top_frame": top_frame},
        "deploys": [
            {"time": out.clock.zulu(deploy.at, "seconds"), "revision": repo.revisions[deploy.release]}
            for deploy in scenario.deploys
        ],
        "commit_keys": {commit: key for key, commit in repo.hashes.items()},
    }
