"""Logs: load addresses from bare stacks, lines that pass through, and the size of the page."""

import json
import pickle
import random
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from bench.harness import (
    CACHE,
    SYMTRAIL,
    Command,
    Disagreement,
    compare,
    corpus,
    figure,
    table,
    tool,
)
from bench.stacks import Call, CallGraph, call_graph

TITLE = "Logs"
PLACE = 61

# The corpus files that have code, with where they may be loaded and in what steps.
LOADED = {
    "libstdc++": (0x7F0000000000, 1 << 12),
    "fabric": (0x7F0000000000, 1 << 12),
    "rust": (0x550000000000, 1 << 12),
    "python": (0, 0),
    "vmlinux": (0, 1 << 21),
}
STACKS = 2000  # of each file
DEPTHS = range(5, 13)
LINES = 1_000_000
CRASHES = 100_000

Stack = tuple[int, list[Call]]  # with its load bias
Place = tuple[str | None, int | None]  # a symbol, and an offset in it


def graph_of(name: str) -> CallGraph:
    path = CACHE / "call-graphs" / name
    if not path.exists() or path.stat().st_mtime < corpus(name).stat().st_ctime:
        objdump = [tool("objdump"), str(corpus(name))]
        relocations = subprocess.run([*objdump, "-R"], capture_output=True, text=True).stdout
        command = [*objdump, "-d", "-j", ".text", "--no-show-raw-insn"]
        code = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(vars(call_graph((relocations + code).splitlines()))))
    return CallGraph(**pickle.loads(path.read_bytes()))


def stacks_of(name: str, count: int) -> list[Stack]:
    graph, generator = graph_of(name), random.Random(name)
    lowest, step = LOADED[name]
    return [
        (lowest + step * generator.randrange(256), graph.stack(generator.choice(DEPTHS), generator))
        for _ in range(count)
    ]


def log_of(stacks: list[Stack]) -> str:
    """In a layout that symtrail does not know."""
    return "".join(
        "it went wrong\n" + "".join(f"  via {bias + call.returns_to:#x}\n" for call in calls)
        for bias, calls in stacks
    )


def json_lines(command: Command, text: str = "") -> list[Any]:
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def place_of(entry: dict[str, Any]) -> Place:
    return entry["symbol"], entry["offset"]


def placed(name: str, log: Path) -> dict[int, list[Place]]:
    """The frames of each stack that is found, by its line."""
    found = json_lines([SYMTRAIL, "crash", "--format=json", "-e", corpus(name), log])
    return {
        crash["line"]: [place_of(entry) for entry in crash["threads"][0]["stack"]]
        for crash in found
        if crash["threads"]
    }


def true_places(name: str, stacks: list[Stack]) -> dict[int, list[Place]]:
    """The same, from the ELF addresses that the stacks were made of."""
    listed = "".join(f"{call.returns_to - 1:#x}\n" for _, calls in stacks for call in calls)
    entries = iter(json_lines([SYMTRAIL, "symbolize", "--format=json", "-e", corpus(name)], listed))
    expected, line = {}, 2
    for _, calls in stacks:
        expected[line] = [place_of(next(entries)) for _ in calls]
        line += len(calls) + 1
    return expected


def load_addresses(work: Path) -> str:
    counts = {}
    for name in LOADED:
        stacks, log = stacks_of(name, STACKS), work / name
        log.write_text(log_of(stacks))
        found, expected = placed(name, log), true_places(name, stacks)
        wrong = sum(places != expected.get(line) for line, places in found.items())
        in_others = sum(len(placed(other, log)) for other in LOADED if other != name)
        if wrong or in_others:
            raise Disagreement(f"{wrong + in_others} stacks of {name} got a wrong load address")
        counts[f"`{name}`"] = [len(stacks), len(found), wrong, in_others]

    counts["All"] = [sum(column) for column in zip(*counts.values(), strict=True)]
    header = ["File", "Stacks", "Found", "Wrong", "Found in the four other files"]
    return table(header, [[name, *(f"{n:,}" for n in row)] for name, row in counts.items()])


def plain_lines(work: Path) -> str:
    generator = random.Random(1)
    log = work / "plain"
    log.write_text(
        "".join(
            f"2027-01-02T06:{n // 60 % 60:02}:{n % 60:02}Z web app[70]: GET /orders/{n} status=200 "
            + (f"buffer={generator.getrandbits(43) << 4:#x}\n" if n % 10 == 0 else "cache=hit\n")
            for n in range(LINES)
        )
    )
    costs = compare(
        {
            "`symtrail crash`": [SYMTRAIL, "crash"],
            "`symtrail crash -e libstdc++`": [SYMTRAIL, "crash", "-e", corpus("libstdc++")],
            "`sed -n p`": [tool("sed"), "-n", "p"],
        },
        log,
    )
    rows = [[label, figure(cost.ms)] for label, cost in costs.items()]
    return table(["Command", "ms"], rows)


def page_size(work: Path) -> float:
    generator, stacks = random.Random(1), stacks_of("libstdc++", STACKS)
    log, page = work / "many.log", work / "page.html"
    loads = (0x7F0000000000 + (generator.getrandbits(28) << 12) for _ in range(CRASHES))
    log.write_text(log_of([(bias, generator.choice(stacks)[1]) for bias in loads]))
    command: Command = [SYMTRAIL, "crash", "-e", corpus("libstdc++"), log, "-o", page]
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    return page.stat().st_size / 1e6


def run() -> str:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        return (
            f"Stacks of {DEPTHS[0]} to {DEPTHS[-1]} bare addresses, in a layout that symtrail does "
            "not know. Each is a seeded walk up the call graph in objdump's disassembly, with tail "
            "calls and calls through pointers, at a seeded load address.\n\n"
            f"{load_addresses(work)}\n\n"
            f"{LINES:,} ordinary lines through the filter; one in ten has an address.\n\n"
            f"{plain_lines(work)}\n\n"
            f"The page of {CRASHES:,} crashes, drawn from {STACKS:,} of those stacks at new load "
            f"addresses, takes {figure(page_size(work))} MB."
        )
