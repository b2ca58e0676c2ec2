"""Spring Boot with logback and Tomcat's access log. Start-up lines name an annotated tag."""

from ..model import Boot, Deploy, Request
from ..repository import version
from ..source import Frame
from .base import Failure, Style


class Spring(Style):
    tags = True

    def _log(self, at: float, level: str, thread: str, logger: str, text: str) -> None:
        if self.scenario.variant:  # Spring Boot's own pattern, rather than logback's
            head = f"{self.clock.iso(at)} {level.upper():>5} 1 --- [{thread[-15:]:>15}] {logger:<40} :"
        else:
            head = f"{self.clock.plain(at)} [{thread}] {level.upper():<5} {logger} -"
        self.put("svcname.log", at, f"{head} {text}")

    def request(self, request: Request) -> None:
        thread = f"http-nio-8080-exec-{1 + int(request.id[:2], 16) % 10}"
        for level, text in request.notes:
            logger = "ReportService" if request.route == "export" else "WidgetService"
            logger = "client.AcmeClient" if level == "warn" else f"service.{logger}"
            self._log(request.end, level, thread, f"c.e.svcname.{logger}", text)
        if request.error:
            trace = _trace(self.failure(request.error, request.release, request))
            text = "Servlet.service() for servlet [dispatcherServlet] threw exception with root cause"
            self._log(
                request.end, "error", thread, "o.a.c.c.C.[.[.[/].[dispatcherServlet]", f"{text}\n\n{trace}"
            )
        if self.scenario.counts_queries or self.scenario.sparse:
            path = request.path.partition("?")[0]
            text = f"{request.method} {path} -> {request.status} in {request.ms:.0f} ms"
            text += f" [statements={len(request.queries)}, requestId={self.request_id(request)}]"
            self._log(request.end, "info", thread, "c.e.platform.RequestLogFilter", text)

    def access(self, request: Request) -> None:
        if self.scenario.variant:
            super().access(request)
        elif not request.dropped:
            stamp = f"{self.clock.local(request.at):%d/%b/%Y:%H:%M:%S %z}"
            line = (
                f'"{request.method} {request.path} HTTP/1.1" {request.status} {request.size} {request.ms:.0f}'
            )
            self.put("localhost_access_log.txt", request.end, f"{request.client} - - [{stamp}] {line}")

    def background(self, at: float, level: str, text: str, error: str | None) -> None:
        trace = f"\n\n{_trace(self.failure(error, self.release_at(at)))}" if error else ""
        self._log(at, level, "consumer-0-C-1", "c.e.svcname.events.WidgetEventListener", text + trace)

    def boot(self, boot: Boot) -> None:
        if not boot.crashed:
            text = "Commencing graceful shutdown. Waiting for active requests to complete"
            self._log(boot.at, "info", "ShutdownHook", "o.s.b.w.e.tomcat.GracefulShutdown", text)
        name = "SvcnameApplication"
        starting = (
            f"Starting {name} v{version(self.scenario.seed, boot.release)} using Java 21.0.4 with PID 1"
        )
        self._log(boot.at + 0.8, "info", "main", f"c.e.svcname.{name}", starting)
        self._log(boot.at + 3.9, "info", "main", f"c.e.svcname.{name}", f"Started {name} in 3.1 seconds")

    def deploy(self, deploy: Deploy) -> None:
        """Only the tag and the start-up line record it."""


def _trace(failure: Failure) -> str:
    def project(frame: Frame) -> str:
        name = frame.path.removeprefix("src/main/java/").removesuffix(".java").replace("/", ".")
        return f"{name}.{frame.function}({name.rpartition('.')[2]}.java:{frame.line}) ~[!/:na]"

    frames = (*failure.inner, *map(project, failure.project), *failure.outer)
    return f"{failure.type}: {failure.message}" + "".join(f"\n\tat {frame}" for frame in frames)
