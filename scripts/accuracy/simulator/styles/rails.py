"""Rails with tagged logging behind nginx, deployed by Capistrano into dated release folders."""

from uuid import UUID

from ..model import Boot, Deploy, Request
from .base import Style

ACTIONS = {
    "list": "WidgetsController#index",
    "show": "WidgetsController#show",
    "quote": "WidgetsController#appraise",
    "create": "WidgetsController#lodge",
    "search": "PatronsController#search",
    "export": "ReportsController#export",
}
REASONS = {200: "OK", 201: "Created", 404: "Not Found", 500: "Internal Server Error"}
GEMS = "/var/www/svcname/shared/bundle/ruby/3.3.0/gems"


class Rails(Style):
    def _log(self, at: float, level: str, text: str) -> None:
        stamp, name = self.clock.iso(at, "microseconds")[:26], level.upper()
        self.put("production.log", at, f"{name[0]}, [{stamp} #2417] {name:>5} -- : {text}")

    def _folder(self, release: int) -> str:
        return f"{self.clock.utc(self.scenario.shipped_at(release)):%Y%m%d%H%M%S}"

    def _backtrace(self, tag: str, error: str, release: int, request: Request | None) -> str:
        failure = self.failure(error, release, request)
        if self.scenario.variant:  # the backtrace cleaner is on
            frames = [f"{f.path}:{f.line}:in `{f.function}'" for f in failure.project]
        else:
            root = f"/var/www/svcname/releases/{self._folder(release)}"
            frames = [f"{GEMS}/{frame}" for frame in failure.inner]
            frames += [f"{root}/{f.path}:{f.line}:in `{f.function}'" for f in failure.project]
            frames += [f"{GEMS}/{frame}" for frame in failure.outer]
        return "".join(f"\n{tag} {line}" for line in (f"{failure.type} ({failure.message}):", "", *frames))

    def request_id(self, request: Request) -> str:
        return str(UUID(request.id, version=4))

    def request(self, request: Request) -> None:
        tag, began = f"[{self.request_id(request)}]", f"{self.clock.local(request.at):%Y-%m-%d %H:%M:%S %z}"
        started = f'Started {request.method} "{request.path}" for {request.client} at {began}'
        self._log(request.at, "info", f"{tag} {started}")
        self._log(request.at + 0.0005, "info", f"{tag} Processing by {ACTIONS[request.route]} as JSON")
        for level, text in request.notes:
            self._log(request.end, level, f"{tag} {text}")
        count = len(request.queries)
        counted = f" ({count} quer{'y' if count == 1 else 'ies'}, 0 cached)"
        database = f"ActiveRecord: {request.db_ms:.1f}ms{counted if self.scenario.counts_queries else ''}"
        outcome = f"{request.status} {REASONS[request.status]} in {request.ms:.0f}ms"
        self._log(request.end, "info", f"{tag} Completed {outcome} (Views: 0.3ms | {database} | GC: 0.0ms)")
        if request.error:
            self._log(
                request.end, "fatal", tag + self._backtrace(tag, request.error, request.release, request)
            )

    def background(self, at: float, level: str, text: str, error: str | None) -> None:
        tag = "[ActiveJob] [WidgetEventJob]"
        trace = self._backtrace(tag, error, self.release_at(at), None) if error else ""
        self._log(at, level, f"{tag} {text}{trace}")

    def boot(self, boot: Boot) -> None:
        self._log(boot.at + 3.5, "info", "Puma starting in single mode, listening on http://0.0.0.0:3000")

    def deploy(self, deploy: Deploy) -> None:
        folder = self._folder(deploy.release)
        text = f"Branch main (at {self.revisions[deploy.release]}) deployed as release {folder} by deploy"
        # Capistrano records no time for a rollback.
        self.put(
            "revisions.log", deploy.at, f"deploy rolled back to release {folder}" if deploy.rollback else text
        )
