"""Simulated logs in each shape that the benchmark times. One route gets slow three quarters of the way in."""

import json
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

START = 1_780_920_000
SPAN_S = 2 * 3600
ONSET = START + SPAN_S * 3 // 4
ROUTES = ("/v1/carts/{}", "/v1/items/{}/stock", "/v1/search?q={}", "/login", "/v1/users/{}", "/ping")
WORDS = (
    "cart",
    "price",
    "cache",
    "saved",
    "user",
    "stock",
    "retry",
    "region",
    "token",
    "order",
    "sent",
    "row",
)


@dataclass(frozen=True)
class Request:
    second: int
    time: str
    id: str
    path: str
    status: int
    ms: float


Shape = Callable[[Request, random.Random], str]


def fields(request: Request) -> list[str]:
    return [
        f'"time":"{request.time}"',
        '"level":"info"',
        '"service":"shop"',
        f'"request_id":"{request.id}"',
        '"method":"GET"',
        f'"path":"{request.path}"',
        f'"status":{request.status}',
        f'"duration_ms":{request.ms}',
        '"msg":"request finished"',
    ]


def flat(request: Request, _: random.Random) -> str:
    return "{" + ",".join(fields(request)) + "}"


def shuffled(request: Request, rng: random.Random) -> str:
    return "{" + ",".join(rng.sample(fields(request), 9)) + "}"


def nested(request: Request, _: random.Random) -> str:
    http = {"request": {"id": request.id, "method": "GET"}, "response": {"status_code": request.status}}
    record = {"@timestamp": request.time, "log": {"level": "info"}, "service": {"name": "shop"}, "http": http}
    return json.dumps(record | {"url": {"path": request.path}, "event": {"duration": int(request.ms * 1e6)}})


def long_messages(request: Request, rng: random.Random) -> str:
    message = " ".join(rng.choices(WORDS, k=300))
    return flat(request, rng).replace("request finished", f'{message} \\"quoted\\"')


def docker(request: Request, rng: random.Random) -> str:
    record = {"log": flat(request, rng) + "\n", "stream": "stdout", "time": f"{request.time[:-1]}000000Z"}
    return json.dumps(record, separators=(",", ":"))


def logfmt(request: Request, _: random.Random) -> str:
    return (
        f"time={request.time} level=info service=shop request_id={request.id} method=GET "
        f'path="{request.path}" status={request.status} duration={request.ms}ms msg="request finished"'
    )


def nginx(request: Request, rng: random.Random) -> str:
    stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(request.second))
    return (
        f'192.0.2.{rng.randrange(250)} - - [{stamp}] "GET {request.path} HTTP/1.1" {request.status} '
        f'{rng.randrange(9000)} "-" "Mozilla/5.0 (X11; Linux x86_64)" {request.ms / 1000:.3f}'
    )


def text(request: Request, rng: random.Random) -> str:
    return (
        f"{request.time} INFO [worker-{rng.randrange(16)}] shop.web.Access - request_id={request.id} "
        f"GET {request.path} answered {request.status} in {request.ms} ms"
    )


def mixed(request: Request, rng: random.Random) -> str:
    line = rng.choice((flat, nested, logfmt, text))(request, rng)
    remark = {
        "time": request.time,
        "level": "info",
        "msg": f"{rng.choice(WORDS)} {rng.randrange(999)} was updated",
    }
    return f"{line}\n{json.dumps(remark)}" if rng.random() < 0.3 else line


def errors(request: Request, rng: random.Random) -> str:
    line = text(request, rng)
    if rng.random() < 0.7:
        return line
    kind = rng.randrange(20)
    frames = (
        f"\tat com.example.shop.Layer{depth}.step{kind}(Layer{depth}.java:{40 + kind})" for depth in range(14)
    )
    failure = f"java.lang.IllegalStateException: order {rng.randrange(10**6)} has no {WORDS[kind % 12]}"
    return "\n".join((line, f"{request.time} ERROR [worker-1] shop.web.Errors - unhandled", failure, *frames))


def distinct(request: Request, rng: random.Random) -> str:
    """Beside each request, one to a path never seen before and a message never seen before."""

    def word() -> str:
        return "".join(rng.choices("ghijklmnopqrstuvwxyz", k=7))

    probe = flat(request, rng).replace(request.path, f"/{word()}/{word()}")
    remark = {"time": request.time, "level": "info", "msg": f"{word()} {word()} {word()}"}
    return "\n".join((flat(request, rng), probe, json.dumps(remark)))


SHAPES: dict[str, Shape] = {
    shape.__name__: shape
    for shape in (flat, shuffled, nested, long_messages, docker, mixed, logfmt, nginx, text, errors, distinct)
}


def requests(per_second: int, rng: random.Random) -> Iterator[Request]:
    for second in range(START, START + SPAN_S):
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
        for place in range(per_second):
            route = rng.randrange(len(ROUTES))
            ms = (10 + 15 * route) * rng.lognormvariate(0, 0.3) * (6 if route == 0 and second >= ONSET else 1)
            yield Request(
                second=second,
                time=f"{stamp}.{place * 1000 // per_second:03}Z",
                id=f"{rng.getrandbits(64):016x}",
                path=ROUTES[route].format(rng.randrange(10**5)),
                status=500 if rng.random() < 0.002 else 200,
                ms=round(ms, 2),
            )


def write(path: Path, shape: Shape, megabytes: int) -> None:
    rng = random.Random(1)
    bytes_at_one_a_second = sum(len(shape(request, rng)) + 1 for request in requests(1, rng))
    with path.open("w") as log:
        per_second = max(1, round(megabytes * 1e6 / bytes_at_one_a_second))
        log.writelines(shape(request, rng) + "\n" for request in requests(per_second, rng))
