"""Resolves a stream from `symtrail normalize` on Ray, and writes JSON lines in the same order.

    python resolve_on_ray.py --symbol-path DIR < normalized.txt > named.jsonl

Each build id belongs to one actor, so only one machine ever reads that program's debug data.
"""

import argparse
import json
import sys
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import ray

import symtrail

CHUNK = 50_000  # lines
MOST_CHUNKS_UNDER_WAY = 4


def as_json(result: symtrail.Result) -> str:
    frames = [
        {"function": frame.function, "file": frame.file, "line": frame.line}
        for frame in result.frames
    ]
    return json.dumps({"address": hex(result.address), "frames": frames, "reason": result.reason})


class Shard:
    def __init__(self, symbol_paths: list[str]) -> None:
        self.symbolizer = symtrail.Symbolizer(symbol_paths=symbol_paths, jobs=1)

    def resolve(self, lines: list[str]) -> list[str]:
        return [as_json(result) for result in self.symbolizer.resolve(lines)]


def resolve(lines: Iterable[str], shards: list[Any]) -> Iterator[str]:
    def finish(owners: list[int], answers: list[Any]) -> Iterator[str]:
        parts = [iter(part) for part in ray.get(answers)]
        return (next(parts[owner]) for owner in owners)

    records = (line for line in lines if line.strip() and not line.lstrip().startswith("#"))
    under_way: deque[tuple[list[int], list[Any]]] = deque()
    while chunk := list(islice(records, CHUNK)):
        owners = [zlib.crc32(line.split(maxsplit=1)[0].encode()) % len(shards) for line in chunk]
        parts: list[list[str]] = [[] for _ in shards]
        for owner, line in zip(owners, chunk, strict=True):
            parts[owner].append(line)
        answers = [shard.resolve.remote(part) for shard, part in zip(shards, parts, strict=True)]
        under_way.append((owners, answers))
        if len(under_way) == MOST_CHUNKS_UNDER_WAY:
            yield from finish(*under_way.popleft())
    while under_way:
        yield from finish(*under_way.popleft())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--symbol-path", action="append", default=[], help="on the workers")
    parser.add_argument("--shards", type=int, default=2)
    arguments = parser.parse_args()

    ray.init(ignore_reinit_error=True)  # the cluster of RAY_ADDRESS, or else a local one
    shards = [ray.remote(Shard).remote(arguments.symbol_path) for _ in range(arguments.shards)]
    for line in resolve(sys.stdin, shards):
        print(line)


if __name__ == "__main__":
    main()
