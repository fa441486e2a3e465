"""Replaying the events of `trace calls`, and programs whose call trees are known."""

import json
from collections import defaultdict

from support import riscv
from support.tools import symtrail

LEVELS = {"O0": ["-O0"], "O2": ["-O2"], "save-restore": ["-Os", "-msave-restore"]}
NOTED = {"leaf", "divide", "fib", "even", "odd", "forward", "choose", "fall", "guard", "work"}
NOTED |= {"handle_trap", "give_way"}


def json_lines(command, *arguments, warnings=False, **options):
    done = symtrail("trace", command, "--format", "json", *arguments, **options)
    assert warnings or done.stderr == ""
    return [json.loads(line) for line in done.stdout.splitlines()]


def build(folder, source, level, *defines, xlen=32, bare=True):
    extra = ["switch.S"] if source == "calls_threads.c" else []
    flags = [*LEVELS[level], *(f"-D{define}" for define in defines)]
    return riscv.build(
        folder / "app", source, "work.c", *extra, xlen=xlen, bare=bare, flags=flags, picolibc=True
    )


def diaries(printed):
    """What a program of tests/programs/riscv/diary.h printed: (function, depth) by diary."""
    entries = defaultdict(list)
    for line in printed.splitlines():
        entries[line[0]].append((line[2:], ord(line[1]) - ord("0")))
    return dict(entries)


class Replay:
    """Checks that events nest, and rebuilds the diaries: one for each context, and "T" for traps.

    A frame is a list of the functions that tail calls have put in it, after "trap" if it is one.
    """

    def __init__(self, events):
        self.stacks = defaultdict(lambda: [["?"]])
        self.diaries = defaultdict(list)
        self.running = {}
        for event in events:
            self.take(event)

    def take(self, event):
        kind, name, stack = event["event"], event["function"], self.stacks[event["context"]]
        old = self.stacks[self.running.get(event["hart"], event["context"])]
        assert stack is old or event["switched"], event
        self.running[event["hart"]] = event["context"]

        if kind == "resume" and old and old[-1][0] == "trap":
            old.pop()
        if kind in ("call", "trap"):
            stack.append([name] if kind == "call" else ["trap", name])
        elif kind == "tail":
            stack[-1].append(name)
        assert event["depth"] == len(stack) - 1, (event, stack)
        assert stack[-1][-1] in (name, "?"), (event, stack)

        if kind == "return":
            stack.pop()
        elif kind in ("call", "tail") and name in NOTED:
            chain = [name for frame in stack for name in frame][::-1]
            is_trap = "trap" in chain
            depth = sum(name in NOTED for name in chain[1 : chain.index("trap") if is_trap else None])
            if name != "give_way" or depth > 0:
                self.diaries["T" if is_trap else event["context"]].append((name, depth))
