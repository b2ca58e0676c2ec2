#!/usr/bin/env python3
"""Coroner's own CPU time on simulated lines from stand-ins for each paged source, against the same lines in a file."""

import argparse
import json
import multiprocessing
import random
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from multiprocessing.queues import Queue
from pathlib import Path
from threading import Event

import shapes
from fake import answering
from run import cost, iso, median

SOURCES = {
    "Loki": "{ loki = 'URL', query = '{app=\"shop\"}' }",
    "Loki, 20 pods": "{ loki = 'URL', query = '{pod=~\"shop-.+\"}' }",
    "Elasticsearch": "{ elasticsearch = 'URL', index = 'logs', time_field = 'time' }",
    "Elasticsearch, raw lines": (
        "{ elasticsearch = 'URL', index = 'logs', time_field = 'time', "
        "line_field = 'message', stream_field = 'log.file.path' }"
    ),
    "Kubernetes": "{ kubernetes = 'URL', namespace = 'shop', selector = 'app=shop' }",
}


def nanos(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1000) * 10**6


def shipped(line: str) -> str:
    return f'{{"log":{{"file":{{"path":"/var/log/shop.log"}}}},"message":{json.dumps(line)}}}'


@dataclass
class Store:
    lines: list[str]

    @cached_property
    def times(self) -> list[int]:
        return [nanos(line.split('"', 4)[3]) for line in self.lines]

    def places(self, since: int, until: int, is_forward: bool) -> range:
        found = range(bisect_left(self.times, since), bisect_left(self.times, until))
        return found if is_forward else found[::-1]

    def loki(self, query: dict[str, str]) -> str:
        page = self.places(int(query["start"]), int(query["end"]), query["direction"] == "forward")
        pods = 20 if "pod" in query["query"] else 1
        values: list[list[list[str]]] = [[] for _ in range(pods)]
        for place in page[: int(query["limit"])]:
            values[place % pods].append([str(self.times[place]), self.lines[place]])
        streams = [
            {"stream": {"app": "shop", "pod": f"shop-{pod}"}, "values": own} for pod, own in enumerate(values)
        ]
        return json.dumps({"data": {"resultType": "streams", "result": streams}}, separators=(",", ":"))

    def elasticsearch(self, body: bytes) -> str:
        search = json.loads(body)
        bounds = search["query"]["bool"]["filter"][0]["range"]["time"]
        page = self.places(
            nanos(bounds["gte"]), nanos(bounds["lt"]), search["sort"][0]["time"]["order"] == "asc"
        )
        start = page.index(search["search_after"][-1]) + 1 if "search_after" in search else 0
        is_whole = search["_source"] is True
        document, offset = (str, "") if is_whole else (shipped, "123456789,")
        hits = (
            f'{{"_source":{document(self.lines[n])},"sort":[{self.times[n]},{offset}{n}]}}'
            for n in page[start:][: search["size"]]
        )
        return f'{{"timed_out":false,"_shards":{{"failed":0}},"hits":{{"hits":[{",".join(hits)}]}}}}'

    def answer(self, path: str, query: dict[str, str], body: bytes) -> str:
        match path.rsplit("/")[-1]:
            case "query_range":
                return self.loki(query)
            case "_search":
                return self.elasticsearch(body)
            case "pods":
                status = {
                    "containerStatuses": [
                        {"name": "shop", "state": {"running": {"startedAt": iso(shapes.START)}}}
                    ]
                }
                return json.dumps({"items": [{"metadata": {"name": "shop-1"}, "status": status}]})
            case "log":
                lines = self.lines[bisect_left(self.times, nanos(query["sinceTime"])) :]
                return "".join(f"{line[9:32]}000000Z {line}\n" for line in lines)
        return '{"id": "point", "items": []}'


def serve(log: Path, urls: "Queue[str]") -> None:
    with answering(Store(log.read_text().splitlines()).answer) as url:
        urls.put(url)
        Event().wait()


def compare(coroner: str, folder: Path, count: int) -> None:
    log, rng = folder / f"lines-{count}.log", random.Random(1)
    with log.open("w") as file:
        file.writelines(
            shapes.flat(request, rng) + "\n" for request in shapes.requests(count // shapes.SPAN_S + 1, rng)
        )
    # In a process of its own, since a child's peak memory starts from its parent's.
    urls: Queue[str] = multiprocessing.Queue()
    server = multiprocessing.Process(target=serve, args=(log, urls), daemon=True)
    server.start()
    url, settings = urls.get(), folder / "sources.toml"
    window = [
        "--since",
        iso(shapes.START),
        "--until",
        iso(shapes.START + shapes.SPAN_S),
        "--at",
        iso(shapes.ONSET + 300),
    ]
    command = [
        coroner,
        "--config",
        str(settings),
        "investigate",
        "slow",
        "--format",
        "json",
        *window,
        "--service",
    ]
    for name, source in SOURCES.items():
        logs = {"file": json.dumps(str(log)), "remote": source.replace("URL", url)}
        settings.write_text("".join(f"[services.{key}]\nlogs = [{place}]\n" for key, place in logs.items()))
        pairs = [(cost([*command, "remote"]), cost([*command, "file"])) for _ in range(7)]
        remote, file_cost = (median(list(side)) for side in zip(*pairs, strict=True))
        read = [
            sum(source["events"] for source in json.loads(side.output)["sources"])
            for side in (remote, file_cost)
        ]
        if read[0] != read[1]:
            raise RuntimeError(f"{name} gave {read[0]} records of {read[1]}")
        print(f"| {name} | {read[0]:,} | {remote.cpu / file_cost.cpu:.1f} | {remote.mebibytes:.0f} |")
    server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--coroner", default="target/release/coroner")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    print("| Source | Lines | CPU, against a file | Peak MiB |\n|---|---|---|---|")
    for count in (100_000, 1_000_000):
        compare(given.coroner, given.folder.resolve(), count)


if __name__ == "__main__":
    main()
