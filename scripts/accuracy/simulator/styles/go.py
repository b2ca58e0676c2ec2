"""Go with zap's JSON or logfmt on three instances. Only a version field shows its canary deploys."""

import json
import re
from dataclasses import replace
from pathlib import PurePosixPath

from ..model import Boot, Deploy, Request
from ..source import Frame
from .base import Failure, Style


class Go(Style):
    instances = 3
    canary = True

    def _log(self, at: float, who: Boot | Request, level: str, text: str, fields: dict[str, object]) -> None:
        version = self.revisions[who.release][:8]
        rest = {
            "msg": text,
            "service": "svcname",
            "pod": f"svcname-{who.instance}",
            "version": version,
            **fields,
        }
        if self.scenario.variant:
            entry = {"level": level, "ts": round(self.clock.utc(at).timestamp(), 6), **rest}
            self.put("svcname.log", at, json.dumps(entry, separators=(",", ":")))
        else:
            pairs = " ".join(f"{key}={_logfmt(value)}" for key, value in rest.items())
            self.put("svcname.log", at, f"ts={self.clock.iso(at)} level={level} {pairs}")

    def failure(self, error: str, release: int, request: Request | None = None) -> Failure:
        failure = super().failure(error, release, request)
        # Only a panic has a stack; a returned error is just its text.
        return failure if failure.type == "panic" else replace(failure, project=[], outer=[])

    def request(self, request: Request) -> None:
        fields: dict[str, object] = {"request_id": self.request_id(request)}
        for level, text in request.notes:
            self._log(request.end, request, level, text, fields)
        if request.error:
            failure = self.failure(request.error, request.release, request)
            detail = {"error": failure.message} | ({"stacktrace": _stack(failure)} if failure.project else {})
            text = "panic recovered" if failure.project else "request failed"
            self._log(request.end, request, "error", text, {**fields, **detail})
        fields |= {"method": request.method, "path": request.path.partition("?")[0], "status": request.status}
        # zap writes a duration as seconds, and logfmt as Go prints it.
        duration = round(request.ms / 1000, 6) if self.scenario.variant else _duration(request.ms)
        fields |= {"duration": duration, "bytes": request.size, "remote_ip": request.client}
        if self.scenario.counts_queries:
            fields |= {"db_queries": len(request.queries), "upstream_calls": len(request.calls)}
        self._log(request.end, request, "info", "http request", fields)

    def access(self, request: Request) -> None:
        """Nothing in front of it keeps a log."""

    def background(self, at: float, level: str, text: str, error: str | None) -> None:
        boot = self.scenario.boot_of(0, at)
        self._log(
            at, boot, level, text, {"error": self.failure(error, boot.release).message} if error else {}
        )

    def boot(self, boot: Boot) -> None:
        self._log(boot.at, boot, "info", "server started", {"addr": ":8080"})

    def deploy(self, deploy: Deploy) -> None:
        """The version field says it all."""


def _logfmt(value: object) -> str:
    return json.dumps(value) if re.search(r'[\s"=]', str(value)) else str(value)


def _duration(ms: float) -> str:
    return f"{ms:.3f}ms" if ms < 1000 else f"{ms / 1000:.6f}s"


def _stack(failure: Failure) -> str:
    def project(frame: Frame) -> str:
        receiver, _, name = frame.function.rpartition(".")
        function = f"({receiver}).{name}" if receiver else name
        package = f"example.com/svcname/{PurePosixPath(frame.path).parent}"
        return f"{package}.{function}|/build/{frame.path}:{frame.line}"

    frames = ["runtime.gopanic|/usr/local/go/src/runtime/panic.go:770", *failure.inner]
    frames += [*map(project, failure.project), *failure.outer]
    return "\n".join(frame.replace("|", "\n\t") for frame in frames)
