"""Plans the commits of each release: the culprit, the decoys around it, and what never shipped."""

from dataclasses import dataclass, replace
from itertools import product
from random import Random

from .mechanisms import MECHANISMS
from .model import Scenario, stream
from .source import State

TOPICS = (
    "archived draft pending expired flagged disputed refunded recurring overdue imported merged pinned "
    "suspended approved rejected scheduled sampled legacy escalated gifted bundled returned deferred "
    "audited frozen starred shared trial renewed voided"
)
PAD_TOPICS = "seasonal regional wholesale loyalty referral partner pilot clearance promoted featured"
# Harmless changes that can be made once for each topic, most of them in the files that faults touch.
SLOTS = {
    "query": "Count {} widgets",
    "service": "Add a check for {} widgets",
    "config": "Add a retention setting for {} widgets",
    "helper": "Show {} labels in the back office",
    "test": "Test the listing of {} widgets",
    "doc": "Document {} widgets",
    "migration": "Record when widgets become {}",
}
# Harmless changes that look like faults: a shorter time-out, a smaller pool, an edit to the failing line.
DECOYS = {
    "d_local": "Use a clearer variable name",
    "d_comment": "Explain the sort order",
    "d_timeout": "Lower the time-out from 30 to 10 seconds",
    "d_runtime": "Bump a runtime dependency",
    "d_tooling": "Update test dependencies",
    "d_log": "Log finished exports",
    "d_ci": "Fail hung builds sooner",
    "d_staging": "Shrink the connection pool and log more",
}
SCARY = (
    "HOTFIX: risky change to widget queries",
    "Rewrite connection handling",
    "Try to fix slow widget pages",
    "WIP: do not deploy on Friday",
    "Fix crash when the patron is missing",
    "Change cache and time-out behaviour",
    "Quick hack for the memory problem",
)
BLAND = ("Tidy up", "Address review comments", "Small fixes", "Clean-up", "Follow-up", "Polish", "Simplify")
AUTHORS = ("Ana Reyes", "Bo Lindqvist", "Chidi Okafor", "Dana Weiss", "Emi Sato", "Farid Karim")
DAY = 86400.0


@dataclass(frozen=True)
class Change:
    key: str  # the same under every transformation, unlike the hash
    release: int | None  # None when it never shipped
    switches: State
    message: str
    author: str
    at: float
    written_at: float
    branch_behind: int | None = None  # merged from a branch that forked this many commits back


def changes(scenario: Scenario) -> list[Change]:
    rng = stream(scenario.seed, "history")
    supply = _harmless(rng)
    found = [Change("root", 0, {}, "Import the service", AUTHORS[0], -200 * DAY, -200 * DAY)]
    merge_share = rng.choice((0.0, 0.2, 0.5))

    def add(release: int | None, batch: list[tuple[str, list[str], str]], start: float, end: float) -> None:
        times = sorted(rng.uniform(start, end) for _ in batch)
        for (key, switches, message), at in zip(batch, times, strict=True):
            behind = rng.randrange(3) if rng.random() < merge_share else None
            numbered = dict.fromkeys(switches, len(found) + 1)
            written_at = at - rng.choice((0, 1, 1)) * rng.uniform(0, 2 * DAY)
            found.append(Change(key, release, numbered, message, rng.choice(AUTHORS), at, written_at, behind))

    def innocents(count: int) -> list[tuple[str, list[str], str]]:
        taken = [supply.pop() for _ in range(count)]
        return [(switch, [switch], _decoy_message(rng, message)) for switch, message in taken]

    cut = -60 * DAY
    for release in sorted({deploy.release for deploy in scenario.deploys}):
        batch = innocents(rng.randint(5, 25) if release else rng.randint(5, 10))
        if release == scenario.culprit_release:
            place, mechanism = rng.randrange(len(batch)), scenario.mechanism
            # Half the culprits carry an unrelated change too, and some are described by that alone.
            _, carried, its_message = batch[place]
            carried = carried if rng.random() < 0.5 else []
            message = its_message if carried and rng.random() < 0.5 else rng.choice(mechanism.messages)
            batch[place] = ("culprit", [mechanism.name, *carried], message)
        previous, cut = cut, scenario.shipped_at(release) - 20
        add(release, batch, previous + 1, cut - 5)

    unshipped = innocents(rng.randrange(4))
    if rng.random() < 0.6:
        # A real fault with the same symptom, which only its never having shipped rules out.
        alike = [
            other
            for other in MECHANISMS.values()
            if other.messages and other is not scenario.mechanism and other.alert == scenario.mechanism.alert
        ]
        if alike:
            trap = rng.choice(alike)
            unshipped.append(("unshipped", [trap.name], rng.choice(trap.messages)))
    add(None, unshipped, cut + 25, max(cut + 30, scenario.alert))
    return found


def _harmless(rng: Random) -> list[tuple[str, str]]:
    """Harmless switches with honest messages, to be taken from the end."""
    supply = [
        (f"{slot}:{topic}", SLOTS[slot].format(topic)) for slot, topic in product(SLOTS, TOPICS.split())
    ]
    rng.shuffle(supply)
    for decoy in DECOYS.items():
        supply.insert(len(supply) - rng.randrange(5, 35), decoy)
    return supply


def _decoy_message(rng: Random, honest: str) -> str:
    return rng.choices((honest, rng.choice(SCARY), rng.choice(BLAND)), (7, 2, 1))[0]


def state_at(history: list[Change], release: int) -> State:
    shipped = (change for change in history if change.release is not None and change.release <= release)
    return {switch: number for change in shipped for switch, number in change.switches.items()}


def reworded(history: list[Change], seed: int) -> list[Change]:
    rng = stream(seed, "reword")
    return [replace(c, message=f"OPS-{rng.randrange(100, 999)} {rng.choice(SCARY + BLAND)}") for c in history]


def padded(history: list[Change], seed: int) -> list[Change]:
    """Adds commits that only add files, so that no line number in the logs moves."""
    rng = stream(seed, "pad")
    result = list(history)
    for slot, topic in product(("helper", "note"), PAD_TOPICS.split()):
        place, switch = rng.randrange(1, len(result)), f"{slot}:{topic}"
        message = f"Describe {topic} entries"
        result.insert(
            place,
            replace(result[place], key=switch, switches={switch: 0}, message=message, branch_behind=None),
        )
    return result


def without_culprit(history: list[Change]) -> list[Change]:
    return [change for change in history if change.key != "culprit"]
