"""A snapshot of many tokio tasks, against a GDB Python walk of the same tasks."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bench.harness import (
    ROOT,
    SYMTRAIL,
    Command,
    Disagreement,
    compare,
    figure,
    output,
    released,
    rust_program,
    table,
    times,
    tool,
)

TITLE = "Async snapshots"
PLACE = 74
FEW, MANY = 10_000, 100_000
SLEEPERS = "cargo_program('tree_many', 'release')"
SUBJECTS = {
    "axum, debug": ("service_program('web', 'debug')", "wrappers"),
    "axum, release": ("service_program('web', 'release')", "wrappers"),
    f"{FEW:,} tasks": (SLEEPERS, str(FEW)),
    f"{MANY:,} tasks": (SLEEPERS, str(MANY)),
}


@contextmanager
def running(build: str, argument: str) -> Iterator[str]:
    """The id of a process, once it is ready."""
    with subprocess.Popen([rust_program(build), argument], stdout=subprocess.PIPE) as child:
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


def against_release(subject: str) -> list[str]:
    cells = []
    with running(*SUBJECTS[subject]) as pid:
        for form in ("text", "json"):
            words = ["async", "tree", "--pid", pid, "--format", form]
            costs = compare({"now": [SYMTRAIL, *words], "then": [released(), *words]})
            cells.append(f"{figure(costs['now'].ms)} ({costs['now'].ms / costs['then'].ms:.0%})")
    return [subject, *cells]


def run() -> str:
    rows = []
    text_ms = {}
    for count in (FEW, MANY):
        with running(SLEEPERS, str(count)) as pid:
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
        f"{FEW:,}.\n\n"
        + table(["Tool", "Tasks", "ms", "Peak MiB", "Time over ours"], rows)
        + "\n\nMilliseconds, and their share of those of 0.1.0, which finds the tasks but neither "
        "their waits nor their causes. The axum server has about 25 tasks.\n\n"
        + table(["Process", "Text", "JSON"], map(against_release, SUBJECTS))
    )
