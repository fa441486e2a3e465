"""Entering a long trace file in the middle, and asking a trace for values."""

import json
import tempfile
from pathlib import Path

from bench import harness
from bench.harness import SYMTRAIL, Command, Disagreement, figure, times
from bench.suites.trace import Workload, build_at_least

TITLE = "Asking a trace"
PLACE = 72

LENGTH = 400_000_000
REPLAYED = 20_000_000
SHOWN = 20
PLACES = 8  # spread over more than the distance of two entry points
SPACING = 300_000


def trace(command: str, workload: Workload, *flags: object) -> Command:
    return [SYMTRAIL, "trace", command, *map(str, flags), workload.trace]


def entry_table(workload: Workload) -> str:
    def starting(back: int, *flags: str) -> Command:
        first = workload.count - back - SHOWN
        return trace("show", workload, "--from", first, "--to", first + SHOWN - 1, *flags)

    entered = harness.output(starting(0, "--format=json"))
    whole = harness.output(trace("show", workload, "--last", SHOWN, "--format=json"))
    steps = [
        [
            [json.loads(line).get(key) for key in ("index", "pc", "mem")]
            for line in text.splitlines()
        ]
        for text in (entered, whole)
    ]
    if steps[0] != steps[1] or len(steps[0]) != SHOWN:
        raise Disagreement("entering the file gives other instructions than reading it whole")

    # With a hart that it lacks, `show` decodes all as it would for --from, and prints nothing.
    reading = harness.measure_once(trace("show", workload, "--hart", 1)).ms
    costs = harness.compare({str(at): starting(at * SPACING) for at in range(PLACES)})
    slowest = max(cost.ms for cost in costs.values())
    header = ["Instructions", "Reading all, ms", "`show --from` near the end, ms", "Faster by"]
    row = [f"{workload.count:,}", figure(reading), figure(slowest), times(reading / slowest)]
    return harness.table(header, [row])


def replay_table(workload: Workload) -> str:
    def in_gdb(*commands: str) -> Command:
        target = f"target remote | {SYMTRAIL} trace replay --gdb - {workload.trace}"
        words = [word for each in (target, *commands) for word in ("-ex", each)]
        return [harness.tool("gdb-multiarch"), "-nx", "-batch", *words, workload.elf]

    commands: dict[str, Command] = {
        "GDB: `continue` to the end": in_gdb("continue"),
        "GDB: that, and `reverse-continue` to the start": in_gdb("continue", "reverse-continue"),
        "`trace writer`": trace("writer", workload, "--register", "a0"),
        "`trace calls --values`": trace("calls", workload, "--values"),
        "`trace coverage`": trace("coverage", workload),
    }
    costs = {name: harness.measure_once(command) for name, command in commands.items()}
    rows = [[name, figure(workload.count / cost.ms / 1e3)] for name, cost in costs.items()]
    return harness.table(["Command", "Million instructions/s"], rows)


def run() -> str:
    with tempfile.TemporaryDirectory() as name:
        entry = entry_table(build_at_least(Path(name), LENGTH, bare=False))
        short = build_at_least(Path(name), REPLAYED, bare=False)
        replay = replay_table(short)

    return "\n\n".join(
        [
            f"A recording of `bench/guest/workload.c`. `show --from` prints {SHOWN} instructions; "
            f"its time is that of the slowest of {PLACES} places.",
            entry,
            f"The same workload with {short.count:,} instructions, and no values.",
            replay,
        ]
    )
