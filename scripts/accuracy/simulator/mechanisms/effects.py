"""Effects on a request that several mechanisms share."""

from collections.abc import Callable
from random import Random

from ..model import Call, Request, Scenario

Effect = Callable[[Request, Scenario, Random], None]
POOL_WAIT_MS = 5000.0


def around(rng: Random, median: float, spread: float = 0.3) -> float:
    return median * rng.lognormvariate(0, spread)


def rates_call(rng: Random) -> Call:
    return Call("GET", "/v1/rates", around(rng, 105))


def nothing(request: Request, scenario: Scenario, rng: Random) -> None:
    """For faults that no request feels."""


def fails(error: str, share: float) -> Effect:
    def effect(request: Request, scenario: Scenario, rng: Random) -> None:
        if rng.random() < share:
            request.fail(error)
            if request.route == "create":
                request.queries, request.calls = [], []

    return effect


def misses_cache(share: float) -> Effect:
    def effect(request: Request, scenario: Scenario, rng: Random) -> None:
        if rng.random() < share and request.calls[-1].path != "/v1/rates":
            request.calls.append(rates_call(rng))

    return effect


def wait_for_pool(request: Request, wait_ms: float) -> None:
    request.wait_ms += min(wait_ms, POOL_WAIT_MS)
    if wait_ms >= POOL_WAIT_MS:
        request.queries, request.calls = [], []
        request.fail("pool")


def time_out(request: Request, limit_ms: float) -> None:
    for call in request.calls:
        if call.ms > limit_ms:
            call.ms, call.status = limit_ms, 499
            request.fail("timeout")


def retry(request: Request, rng: Random, attempts: int) -> None:
    """A call that is refused however often it is tried."""
    path = request.calls[0].path
    request.calls = [Call("POST", path, around(rng, 20), status=503) for _ in range(attempts)]
    for attempt in range(1, attempts + 1):
        request.notes.append(("warn", f"acme returned 503, attempt {attempt}"))
        request.wait_ms += 200 * attempt
    request.fail("status")
    request.new_error = False
