"""Django under gunicorn behind nginx. The start-up line names the release; half have a deploy log too."""

from ..model import Boot, Deploy, Request
from .base import Failure, Style

LEVELS = {"info": "INFO", "warn": "WARNING", "error": "ERROR"}


class Django(Style):
    def _log(self, at: float, level: str, logger: str, text: str) -> None:
        self.put(
            "svcname.log", at, f"{self.clock.plain(at).replace('.', ',')} {LEVELS[level]} [{logger}] {text}"
        )

    def request(self, request: Request) -> None:
        path = request.path.partition("?")[0]
        for level, text in request.notes:
            self._log(request.end, level, "widgets.acme" if level == "warn" else "widgets", text)
        if request.error:
            trace = _traceback(self.failure(request.error, request.release, request))
            self._log(request.end, "error", "django.request", f"Internal Server Error: {path}\n{trace}")
        stats = f"duration={request.ms:.1f}ms request_id={self.request_id(request)}"
        if self.scenario.counts_queries:
            stats += f" queries={len(request.queries)} db_time={request.db_ms:.1f}ms"
        self._log(request.end, "info", "svcname.request", f"{request.method} {path} {request.status} {stats}")

    def background(self, at: float, level: str, text: str, error: str | None) -> None:
        trace = f"\n{_traceback(self.failure(error, self.release_at(at)))}" if error else ""
        self._log(at, level, "widgets.consumer", text + trace)

    def boot(self, boot: Boot) -> None:
        last_words = "[INFO] Handling signal: term"
        if boot.crashed:
            last_words = "[ERROR] Worker (pid:8) was sent SIGKILL! Perhaps out of memory?"
        for offset, text in ((0, last_words), (2, "[INFO] Booting worker with pid: 8")):
            at = boot.at + offset
            self.put("svcname.log", at, f"[{self.clock.local(at):%Y-%m-%d %H:%M:%S %z}] [1] {text}")
        self._log(boot.at + 3.5, "info", "svcname", f"starting release {self.revisions[boot.release][:10]}")

    def deploy(self, deploy: Deploy) -> None:
        if self.scenario.variant:
            verb = "rolled back svcname to" if deploy.rollback else "deployed svcname at"
            text = f"{verb} {self.revisions[deploy.release][:12]} (production)"
            self.put("deploy.log", deploy.at, f"{self.clock.iso(deploy.at, 'seconds')} {text}")


def _traceback(failure: Failure) -> str:
    def library(frame: str) -> str:
        path, line, function, code = frame.split("|")
        return (
            f'  File "/usr/local/lib/python3.12/site-packages/{path}", line {line}, in {function}\n    {code}'
        )

    project = [
        f'  File "/app/{f.path}", line {f.line}, in {f.function}\n    {f.code}' for f in failure.project
    ]
    frames = [*map(library, failure.inner), *project, *map(library, failure.outer)]
    ending = f"{failure.type}: {failure.message}"
    return "\n".join(["Traceback (most recent call last):", *reversed(frames), ending])
