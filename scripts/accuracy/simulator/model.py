"""The records that the parts of the simulator share. Times are seconds from the start of the logs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from random import Random


def stream(seed: int, purpose: str) -> Random:
    """One generator a purpose, so that a transformation of one part cannot disturb the others."""
    return Random(f"{seed}/{purpose}")


@dataclass
class Query:
    statement: str  # a key of the style's SQL
    ms: float


@dataclass
class Call:
    method: str
    path: str
    ms: float
    parallel: bool = False
    status: int | None = 200  # None when it never reached the upstream


@dataclass
class Request:
    at: float
    id: str
    route: str
    method: str
    path: str
    client: str
    agent: str
    instance: int
    release: int
    own_ms: float
    size: int
    status: int = 200
    wait_ms: float = 0.0
    queries: list[Query] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)  # level and text
    error: str | None = None  # a key of the style's errors
    new_error: bool = False  # caused by the fault, rather than standing
    dropped: bool = False  # the proxy found nothing listening

    @property
    def db_ms(self) -> float:
        return sum(query.ms for query in self.queries)

    @property
    def ms(self) -> float:
        together = max((call.ms for call in self.calls if call.parallel), default=0.0)
        in_turn = sum(call.ms for call in self.calls if not call.parallel)
        return self.own_ms + self.wait_ms + self.db_ms + together + in_turn

    @property
    def end(self) -> float:
        return self.at + self.ms / 1000

    def fail(self, error: str) -> None:
        self.error, self.new_error, self.status, self.size = error, True, 500, 58


@dataclass(frozen=True)
class Event:
    """Something logged outside a request."""

    at: float
    channel: str  # app, job, postgres, kernel, flags or upstream
    text: str
    level: str = "info"


@dataclass(frozen=True)
class Deploy:
    at: float
    release: int
    rollback: bool = False


@dataclass(frozen=True)
class Boot:
    at: float
    instance: int
    release: int
    crashed: bool = False


@dataclass(frozen=True)
class Mechanism:
    """A way to fail. Where it is a commit, `name` is also the switch in the source templates."""

    name: str
    cause: str
    alert: str  # latency, errors or another key of the alert texts
    effect: Callable[[Request, "Scenario", Random], None]
    route: str | None = None  # the only route it touches, if so
    service: str = "svcname"
    messages: tuple[str, ...] = ()  # what its commit may say; none means that no commit is at fault
    scales: tuple[str, ...] = ("minutes", "minutes", "hours", "hours", "days")
    slow: bool = False  # builds up for hours before it shows
    migration: bool = False  # reaches every instance at once, and outlives a rollback
    volume: float = 1.0  # scales the traffic, for faults that multiply log lines
    events: Callable[["Scenario"], Iterable[Event]] | None = None
    gauges: Callable[["Scenario", float], dict[str, float]] | None = None


@dataclass
class Scenario:
    seed: int
    style: str
    mechanism: Mechanism
    sparse: bool
    requests: int
    instances: int
    start_hour: float  # local time of day at zero, which places the daily cycle
    onset: float
    alert: float
    end: float
    deploys: list[Deploy]  # the first is older than the logs
    boots: list[Boot]
    culprit_release: int | None
    counts_queries: bool
    has_upstream_log: bool
    has_metrics: bool
    variant: bool  # picks between a style's two formats

    def boot_of(self, instance: int, at: float) -> Boot:
        return [boot for boot in self.boots if boot.instance == instance and boot.at <= at][-1]

    def shipped_at(self, release: int) -> float:
        return next(deploy.at for deploy in self.deploys if deploy.release == release)

    def planted_at(self) -> float:
        return self.onset if self.culprit_release is None else self.shipped_at(self.culprit_release)

    def is_faulty(self, request: Request) -> bool:
        if self.culprit_release is None or self.mechanism.migration:
            return request.at >= self.onset
        return request.release >= self.culprit_release

    def pressure(self, at: float, instance: int = 0) -> float:
        """How far a leak has got: 0 at a restart, 1 when it has taken everything."""
        if at < self.planted_at():
            return 0.0
        fill = self.onset - max(deploy.at for deploy in self.deploys if deploy.at < self.onset)
        return min(1.0, (at - self.boot_of(instance, at).at) / fill)
