"""Makes the requests of a healthy service, then lets the scenario's fault act on them."""

import math
from random import Random

from .mechanisms.effects import around, rates_call, retry
from .model import Call, Query, Request, Scenario, stream
from .source import State

ROUTES = {
    "list": ("GET", "/apiroot/widgets"),
    "show": ("GET", "/apiroot/widgets/{id}"),
    "quote": ("GET", "/apiroot/widgets/{id}/appraise"),
    "create": ("POST", "/apiroot/widgets/lodge"),
    "search": ("GET", "/apiroot/patrons/search"),
    "export": ("GET", "/apiroot/reports/export"),
}
SHARES = (24, 24, 17, 14, 14, 7)
STATEMENTS = {
    "list": (("page", 6.0), ("children", 3.0)),
    "show": (("one", 2.5),),
    "quote": (("one", 2.5),),
    "create": (("insert", 7.0),),
    "search": (("search", 2.0),),
    "export": (("export", 140.0),),
}
AGENTS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/129.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_6 like Mac OS X) Safari/604.1",
    "okhttp/4.12.0",
)
RATES_TTL = 300.0
SURGE_FACTOR = 5


def daily_load(scenario: Scenario, at: float) -> float:
    """From 0.3 in the small hours to 1 in mid-afternoon."""
    return 0.65 + 0.35 * math.cos((scenario.start_hour + at / 3600 - 15) * math.pi / 12)


def requests(scenario: Scenario, states: dict[int, State]) -> list[Request]:
    rng = stream(scenario.seed, "traffic")
    mechanism = scenario.mechanism
    standing_share = rng.choice((0.005, 0.02, 0.05))
    pace = rng.uniform(0.7, 1.6)
    cached_until: dict[int, float] = {}
    made = []
    for at, surging in _arrivals(scenario, rng):
        request = _healthy(scenario, rng, at, surging, pace)
        made.append(request)
        boot = scenario.boot_of(request.instance, at)
        if at - boot.at < 4 and (scenario.instances == 1 or boot.crashed):
            request.dropped, request.status, request.size = True, 502, 157
            request.own_ms, request.queries, request.calls = 1.0, [], []
            continue
        if at - boot.at < 15:
            request.own_ms *= rng.uniform(2, 8)  # cold caches
        if request.route == "quote" and not boot.at + RATES_TTL < cached_until.get(request.instance, 0) > at:
            request.calls.append(rates_call(rng))
            cached_until[request.instance] = at + RATES_TTL
        if _standing_trouble(scenario, request, rng, standing_share):
            continue
        if scenario.is_faulty(request) and mechanism.route in (None, request.route):
            mechanism.effect(request, scenario, rng)
        if request.route == "export" and not request.error and "d_log" in states[request.release]:
            request.notes.append(("info", f"export finished with {rng.randrange(40, 900)} rows"))
    return made


def _arrivals(scenario: Scenario, rng: Random) -> list[tuple[float, bool]]:
    times: list[tuple[float, bool]] = []
    while len(times) < scenario.requests:
        at = rng.uniform(0, scenario.end)
        if rng.random() < daily_load(scenario, at):
            times.append((at, False))
    if scenario.mechanism.name == "surge":
        extra = SURGE_FACTOR * sum(at >= scenario.onset for at, _ in times)
        times += [(rng.uniform(scenario.onset, scenario.end), True) for _ in range(extra)]
    return sorted(times)


def _healthy(scenario: Scenario, rng: Random, at: float, surging: bool, pace: float) -> Request:
    route = "list" if surging else rng.choices(list(ROUTES), SHARES)[0]
    method, pattern = ROUTES[route]
    number, instance = rng.randrange(1000, 90000), rng.randrange(scenario.instances)
    query_string = {
        "list": f"?page={1 + number % (400 if surging else 4)}",
        "search": f"?moniker=u{number}",
        "export": f"?day=2024-11-{1 + number % 28:02}",
    }.get(route, "")
    request = Request(
        at=at,
        id=f"{rng.getrandbits(128):032x}",
        route=route,
        method=method,
        path=pattern.format(id=number) + query_string,
        client=f"192.0.2.{scenario.seed % 200 + 9}" if surging else f"198.51.100.{rng.randrange(2, 250)}",
        agent="python-requests/2.31.0" if surging else rng.choice(AGENTS),
        instance=instance,
        release=scenario.boot_of(instance, at).release,
        own_ms=around(rng, 9 * pace * (0.8 + 0.3 * daily_load(scenario, at))),
        size=int(around(rng, {"list": 5200, "export": 21000}.get(route, 420), 0.15)),
        status=201 if route == "create" else 200,
        queries=[Query(name, around(rng, ms * pace)) for name, ms in STATEMENTS[route]],
    )
    if route == "quote":
        kinds = ("tax", "fees", "discount", "surcharge")
        request.calls = [Call("GET", f"/v1/{kind}/{number}", around(rng, 95), True) for kind in kinds]
    elif route == "create":
        request.calls = [Call("POST", f"/v1/confirmations/{number}", around(rng, 125))]
    return request


def _standing_trouble(scenario: Scenario, request: Request, rng: Random, share: float) -> bool:
    """What was always wrong. True when that ends the request before any fault can reach it."""
    luck = rng.random()
    if request.route == "list" and luck < share:
        request.path = "/apiroot/widgets?page=undefined"
        request.error, request.status, request.size, request.queries = "standing", 500, 58, []
        return True
    if request.route == "show" and luck < 0.03:
        request.status, request.size = 404, 31
        return True
    if request.route == "create" and scenario.mechanism.name == "retries_raised":
        # More retries only hurt where some calls always fail, so here some always have.
        if luck < 0.25:
            retry(request, rng, 9 if scenario.is_faulty(request) else 2)
            return True
    elif request.route == "create" and luck < 0.015:
        request.calls.insert(0, Call("POST", request.calls[0].path, around(rng, 20), status=503))
        request.notes.append(("warn", "acme returned 503, attempt 1"))
        request.wait_ms += 200
    if luck > 0.994:
        request.own_ms += rng.uniform(200, 1200)
    return False
