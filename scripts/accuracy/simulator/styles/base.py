"""What every style's log writer shares: the files, the proxy's logs, and the frames of an error."""

import tomllib
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from string import Template

from .. import source
from ..clock import Clock
from ..model import Boot, Deploy, Request, Scenario

SQL = {
    "page": "SELECT w.id, w.state, p.name FROM widgets w LEFT JOIN patrons p ON p.id = w.patron_id"
    " ORDER BY w.created_at DESC LIMIT 25 OFFSET $1",
    "all": "SELECT w.id, w.state, p.name FROM widgets w LEFT JOIN patrons p ON p.id = w.patron_id"
    " ORDER BY w.created_at DESC OFFSET $1",
    "children": "SELECT widget_id, label FROM gizmos WHERE widget_id = ANY($1)",
    "parent": "SELECT id, name FROM patrons WHERE id = $1",
    "one": "SELECT * FROM widget_details WHERE id = $1",
    "search": "SELECT id, name FROM patrons WHERE moniker = $1",
    "folded": "SELECT id, name FROM patrons WHERE lower(moniker) = lower($1)",
    "insert": "INSERT INTO widgets (patron_id, labels) VALUES ($1, $2) RETURNING id",
    "export": "SELECT id, total FROM widgets WHERE created_at::date = $1",
}
# The marks that each error passes through, innermost first. A style may lack some of them.
CHAINS = {
    **dict.fromkeys(("column", "pool", "db_down", "db_timeout"), "q_{0} s_{0} h_{0}"),
    **dict.fromkeys(("timeout", "refused", "dns", "cert", "descriptors"), "http c_{0} su_{0} h_{0}"),
    **dict.fromkeys(("null_show", "null_create", "null_quote"), "null_{0} h_{0}"),
    "status": "status c_{0} su_{0} h_{0}",
    "library": "library h_export",
    "disk": "write h_export",
    "poison": "job worker",
    "standing": "standing",
}


@dataclass(frozen=True)
class Failure:
    type: str
    message: str
    inner: list[str]  # library frames; these three lists run from the innermost outwards
    project: list[source.Frame]
    outer: list[str]


class Style(ABC):
    instances = 1
    canary = False
    tags = False

    def __init__(
        self, scenario: Scenario, clock: Clock, states: dict[int, source.State], revisions: dict[int, str]
    ) -> None:
        self.scenario, self.clock, self.states, self.revisions = scenario, clock, states, revisions
        path = Path(__file__).with_name(f"{scenario.style}.toml")
        self._spec = tomllib.loads(path.read_text(encoding="utf-8"))
        self.sql: dict[str, str] = SQL | self._spec.get("sql", {})
        self.marks = {
            release: source.frames(scenario.style, state, self._spec["function"])
            for release, state in states.items()
        }
        self._entries: dict[str, list[tuple[float, str]]] = defaultdict(list)

    @abstractmethod
    def request(self, request: Request) -> None:
        """The application's own lines for one request."""

    @abstractmethod
    def background(self, at: float, level: str, text: str, error: str | None) -> None:
        """A line from the first instance, outside any request."""

    @abstractmethod
    def boot(self, boot: Boot) -> None:
        """The old process leaving and the new one starting."""

    @abstractmethod
    def deploy(self, deploy: Deploy) -> None:
        """What the deploy tool records."""

    def access(self, request: Request) -> None:
        """nginx, unless a style has something else in front."""
        end, seconds = request.end, request.ms / 1000
        line = f"{request.method} {request.path} HTTP/1.1"
        self.put(
            "nginx-access.log",
            end,
            f'{request.client} - - [{self.clock.local(end):%d/%b/%Y:%H:%M:%S %z}] "{line}" {request.status}'
            f' {request.size} "-" "{request.agent}" rt={seconds + 0.001:.3f} urt={seconds:.3f}',
        )
        if request.dropped:
            self.put(
                "nginx-error.log",
                end,
                f"{self.clock.local(end):%Y/%m/%d %H:%M:%S} [error] 29#29: *{int(request.at) + 100} connect()"
                " failed (111: Connection refused) while connecting to upstream,"
                f' client: {request.client}, server: svcname, request: "{line}"',
            )

    def request_id(self, request: Request) -> str:
        return request.id[:16]

    def release_at(self, at: float) -> int:
        return self.scenario.boot_of(0, at).release

    def failure(self, error: str, release: int, request: Request | None = None) -> Failure:
        kind, message, group = self._spec["errors"][error]
        state, marks = self.states[release], self.marks[release]
        calls = [call for call in request.calls if call.status != 200] if request else []
        millis = 150 if "timeout_shrunk" in state else 3000
        message = Template(message).safe_substitute(
            call=calls[0].path if calls else "",
            verb=calls[0].method if calls else "",
            Verb=calls[0].method.title() if calls else "",
            millis=millis,
            seconds=millis / 1000,
            pool=2 if "pool_shrunk" in state else 20,
        )
        chain = CHAINS[error].format(request.route if request else "").split()
        project = [marks[mark] for mark in chain if mark in marks]
        outer = self._spec["outer"] if request else []
        return Failure(kind, message, self._spec["frames"].get(group, []), project, outer)

    def put(self, file: str, at: float, text: str) -> None:
        self._entries[file].append((at, text))

    def files(self) -> dict[str, str]:
        return {
            file: "".join(f"{text}\n" for _, text in sorted(entries, key=lambda entry: entry[0]))
            for file, entries in self._entries.items()
        }
