"""A snapshot of many tokio tasks, against a GDB Python walk of the same tasks."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.harness import (
    ROOT,
    SYMTRAIL,
    Command,
    Disagreement,
    compare,
    figure,
    output,
    table,
    times,
    tool,
)

TITLE = "Async snapshots"
PLACE = 74
FEW, MANY = 10_000, 100_000


def program() -> Path:
    build = "from support.rust import *; print(cargo_program('tree_many', 'release'))"
    script = f"import sys; sys.path.insert(0, sys.argv[1]); {build}"
    return Path(output([sys.executable, "-c", script, ROOT / "tests"]).strip())


@contextmanager
def sleeping_tasks(count: int) -> Iterator[str]:
    """The id of a process that has so many."""
    with subprocess.Popen([program(), str(count)], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout
            child.stdout.readline()
            yield str(child.pid)
        finally:
            child.kill()


def chain(node: dict[str, Any]) -> list[str]:
    return [node["type"], *(name for child in node["children"] for name in chain(child))]


def our_tasks(command: Command) -> list[str]:
    roots = json.loads(output(command))["roots"]
    return sorted(" ".join(["task", root["address"], *chain(root)]) for root in roots)


def run() -> str:
    rows = []
    text_ms = {}
    for count in (FEW, MANY):
        with sleeping_tasks(count) as pid:
            text: Command = [SYMTRAIL, "async", "tree", "--pid", pid]
            as_json: Command = [*text, "--format", "json"]
            script = ROOT / "bench/peers/gdb_async_tree.py"
            quiet = ["-iex", "set auto-load off", "-iex", "set debug-file-directory /none"]
            gdb: Command = [tool("gdb"), "-nx", "-batch", *quiet, "-p", pid, "-x", script]
            commands = {"symtrail, text": text, "symtrail, JSON": as_json}

            theirs = sorted(line for line in output(gdb).splitlines() if line.startswith("task "))
            if len(theirs) != count or our_tasks(as_json) != theirs:
                raise Disagreement("our tasks differ from GDB's")
            costs = compare(commands | {"GDB Python": gdb})

        text_ms[count] = costs["symtrail, text"].ms
        for name, cost in costs.items():
            ratio = times(cost.ms / text_ms[count])
            rows.append([name, f"{count:,}", figure(cost.ms), figure(cost.peak_mib), ratio])
    return (
        "`async tree --pid` on a release build with LTO, whose tokio tasks are each four futures "
        "deep, from start to exit. The GDB script, `bench/peers/gdb_async_tree.py`, follows "
        "tokio's own lists and prints no lines of source. Both must find the same addresses and "
        f"types. {MANY:,} tasks take us {figure(text_ms[MANY] / text_ms[FEW])} times as long as "
        f"{FEW:,}.\n\n" + table(["Tool", "Tasks", "ms", "Peak MiB", "Time over ours"], rows)
    )
