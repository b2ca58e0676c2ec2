"""Express with pino on two instances, inside Docker's or CRI's wrapper, with a JSON deploy log."""

import json

from ..model import Boot, Deploy, Request
from .base import Failure, Style

LEVELS = {"info": 30, "warn": 40, "error": 50}


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


class Express(Style):
    instances = 2

    def _log(self, at: float, instance: int, level: str, text: str, fields: dict[str, object]) -> None:
        millis = round(self.clock.utc(at).timestamp() * 1000)
        head = {"level": LEVELS[level], "time": millis, "pid": 1, "hostname": f"svcname-{instance}"}
        line = _compact({**head, "name": "svcname", **fields, "msg": text})
        stamp = self.clock.zulu(at, "microseconds").replace("Z", "000Z")
        if self.scenario.variant:
            wrapped = _compact({"log": line + "\n", "stream": "stdout", "time": stamp})
            self.put(f"svcname-{instance}-json.log", at, wrapped)
        else:
            self.put(f"svcname-{instance}.log", at, f"{stamp} stdout F {line}")

    def request(self, request: Request) -> None:
        for level, text in request.notes:
            self._log(request.end, request.instance, level, text, {"reqId": self.request_id(request)})
        fields: dict[str, object] = {
            "req": {
                "id": self.request_id(request),
                "method": request.method,
                "url": request.path,
                "headers": {"user-agent": request.agent},
                "remoteAddress": request.client,
            },
            "res": {"statusCode": request.status, "headers": {"content-length": str(request.size)}},
            "responseTime": round(request.ms),
        }
        if self.scenario.counts_queries:
            fields["db"] = {"queries": len(request.queries), "ms": round(request.db_ms, 1)}
        if request.error:
            fields["err"] = _error(self.failure(request.error, request.release, request))
        level, text = ("error", "request errored") if request.error else ("info", "request completed")
        self._log(request.end, request.instance, level, text, fields)

    def access(self, request: Request) -> None:
        """Nothing in front of it keeps a log."""

    def background(self, at: float, level: str, text: str, error: str | None) -> None:
        self._log(
            at, 0, level, text, {"err": _error(self.failure(error, self.release_at(at)))} if error else {}
        )

    def boot(self, boot: Boot) -> None:
        if not boot.crashed:
            self._log(boot.at, boot.instance, "info", "SIGTERM received, draining", {})
        self._log(boot.at + 1, boot.instance, "info", "server listening", {"port": 3000})

    def deploy(self, deploy: Deploy) -> None:
        entry = {
            "timestamp": self.clock.iso(deploy.at, "seconds"),
            "event": "rollback" if deploy.rollback else "deployment",
            "app": "svcname",
            "environment": "production",
            "sha": self.revisions[deploy.release],
            "status": "success",
        }
        self.put("deployments.jsonl", deploy.at, _compact(entry))


def _error(failure: Failure) -> dict[str, str]:
    project = [
        f"{'async ' if depth else ''}{frame.function} (/usr/src/app/{frame.path}:{frame.line}:11)"
        for depth, frame in enumerate(failure.project)
    ]
    frames = "".join(f"\n    at {frame}" for frame in (*failure.inner, *project, *failure.outer))
    stack = f"{failure.type}: {failure.message}{frames}"
    return {"type": failure.type, "message": failure.message, "stack": stack}
