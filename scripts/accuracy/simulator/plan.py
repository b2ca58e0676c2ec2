"""Decides a seed's timeline: the fault, its onset, the alert and the deploys around them."""

from random import Random

from .mechanisms import MECHANISMS
from .model import Boot, Deploy, Mechanism, Scenario, stream
from .styles import STYLES

HOUR = 3600.0
SPANS = {"minutes": (0.2 * HOUR, 0.6 * HOUR), "hours": (2 * HOUR, 8 * HOUR), "days": (26 * HOUR, 50 * HOUR)}
# A sparse case has a sample a minute, so it needs enough minutes and enough requests in each.
SPARSE_SPAN = (1.0 * HOUR, 2.5 * HOUR)


def plan(seed: int, style: str | None, mechanism_name: str | None) -> Scenario:
    picks = stream(seed, "picks")
    drawn_style, drawn_mechanism = picks.choice(sorted(STYLES)), picks.choice(sorted(MECHANISMS))
    style, mechanism = style or drawn_style, MECHANISMS[mechanism_name or drawn_mechanism]

    rng = stream(seed, "plan")
    sparse = rng.random() < 1 / 6
    span = rng.uniform(*(SPARSE_SPAN if sparse else SPANS[rng.choice(mechanism.scales)]))
    onset = float(int(span * rng.uniform(0.68, 0.8)))
    alert = onset + int(min(span * rng.uniform(0.08, 0.14), 3 * HOUR))
    end = alert + min(span * rng.uniform(0.05, 0.1), HOUR)
    deploys, culprit_release = _deploys(rng, mechanism, onset, alert, end)
    instances = STYLES[style].instances
    # A canary runs alone for a while; otherwise the instances follow one another closely.
    lag = (alert - onset) * 0.25 if STYLES[style].canary else 12.0
    boots = [
        Boot(deploy.at + (min(instance, 1) * lag if not deploy.rollback else 0) + 2 * instance, instance, n)
        for deploy in deploys
        for n in [deploy.release]
        for instance in range(instances)
    ]
    scenario = Scenario(
        seed=seed,
        style=style,
        mechanism=mechanism,
        sparse=sparse,
        requests=5000 if sparse else int(rng.uniform(2200, 3200) * mechanism.volume),
        instances=instances,
        start_hour=rng.uniform(0, 24),
        onset=onset,
        alert=alert,
        end=end,
        deploys=deploys,
        boots=sorted(boots, key=lambda boot: boot.at),
        culprit_release=culprit_release,
        counts_queries=rng.random() < 0.75,
        has_upstream_log=rng.random() < 0.7 or mechanism.name in ("timeout_shrunk", "upstream_slow"),
        has_metrics=rng.random() < 0.35 or sparse or mechanism.gauges is not None,
        variant=rng.random() < 0.5,
    )
    if mechanism.name == "unbounded_collection":
        _add_crashes(scenario)
    return scenario


def _deploys(
    rng: Random, mechanism: Mechanism, onset: float, alert: float, end: float
) -> tuple[list[Deploy], int | None]:
    deploys = [Deploy(-rng.uniform(20, 70) * HOUR, 0)]

    def ship(at: float) -> int:
        deploys.append(Deploy(float(int(at)), 1 + max(deploy.release for deploy in deploys)))
        return deploys[-1].release

    def roll_back(at: float) -> None:
        deploys.append(Deploy(float(int(at)), deploys[-2].release, rollback=True))

    if mechanism.slow:
        culprit_release = ship(onset * rng.uniform(0.2, 0.3))
        if rng.random() < 0.7:
            ship(onset * rng.uniform(0.42, 0.55))
        return deploys, culprit_release

    if rng.random() < 0.45:
        ship(onset * rng.uniform(0.15, 0.35))
        if rng.random() < 0.3:
            roll_back(onset * rng.uniform(0.45, 0.55))
    culprit, luck, delay = None, rng.random(), alert - onset
    if mechanism.messages:
        culprit = ship(onset)
        if luck < 0.15:
            ship(onset + delay * rng.uniform(0.6, 0.9))
    elif luck < 0.55:
        ship(onset - delay * rng.uniform(0.35, 1.2))
    elif luck < 0.7:
        ship(onset + delay * rng.uniform(0.3, 0.7))
    # People roll back whatever shipped last, whether or not it is at fault.
    if deploys[-1].at > 0.7 * onset and not mechanism.migration and rng.random() < 0.25:
        roll_back(alert + (end - alert) * 0.5)
    return deploys, culprit


def _add_crashes(scenario: Scenario) -> None:
    """Each instance runs out of memory the same time after its own start."""
    last = max(deploy.at for deploy in scenario.deploys)
    for instance in range(scenario.instances):
        boot = scenario.boot_of(instance, scenario.end)
        scenario.boots.append(Boot(boot.at + scenario.onset - last, instance, boot.release, crashed=True))
    scenario.boots.sort(key=lambda boot: boot.at)
