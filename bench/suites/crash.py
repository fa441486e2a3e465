"""A folder of crash files, against symbolizers that are handed the bare addresses."""

import json
import random
import re
import tempfile
from pathlib import Path

from bench.harness import (
    SYMTRAIL,
    Command,
    Disagreement,
    compare,
    corpus,
    figure,
    measure_once,
    output,
    table,
    times,
    tool,
)

TITLE = "Crash files"
PLACE = 60

LIBRARY = "libstdc++"
BASE = 0x7F0000000000
FILES = 1000
FRAMES = 500
THREAD_FRAMES = 50
SAMPLE = 40


def random_calls(library: Path, count: int) -> list[int]:
    """The last bytes of calls. A stack with other addresses would show the file to be wrong."""
    code = output([tool("objdump"), "-d", "--no-show-raw-insn", library])
    returns = re.findall(r"\t(?:call|bl)\s.*\n +([0-9a-f]+):", code)
    return [int(address, 16) - 1 for address in random.Random(1).choices(returns, k=count)]


def coretrace(calls: list[int]) -> str:
    """Each thread's first frame is the place itself, and the others are just after theirs."""
    lines = ["Signal 11 pid 100", f"{BASE:x}-{BASE + 2**24:x} /device/lib/{LIBRARY}"]
    for index, call in enumerate(calls):
        thread, number = divmod(index, THREAD_FRAMES)
        if number == 0:
            lines.append(f"PID {100 + thread} TGID 100 comm worker")
        lines.append(f"#{number} {BASE + call + (number > 0):016x}")
    return "\n".join(lines) + "\n"


def check(ours: Command, theirs: Command, listed: Path) -> None:
    """The same line at every level of every inline chain."""
    found = [
        [frame["line"] for frame in entry["frames"]] or [0]
        for line in output(ours).splitlines()
        for thread in json.loads(line)["threads"]
        for entry in thread["stack"]
    ]
    expected = [
        [int(number) for number in re.findall(r":(\d+):\d+$", block, re.M)]
        for block in output(theirs, listed).strip().split("\n\n")
    ]
    if found != expected:
        raise Disagreement("the frames' lines differ from llvm-symbolizer's")


def run() -> str:
    library = corpus(LIBRARY)
    calls = random_calls(library, FILES * FRAMES)
    llvm: Command = [tool("llvm-symbolizer-19"), "-e", library]

    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        listed = work / "addresses"
        listed.write_text("".join(f"{call:#x}\n" for call in calls))
        for part in range(10):
            (work / f"all/{part}").mkdir(parents=True)
        for number in range(FILES):
            path = work / f"all/0/coretrace.{number}"
            path.write_text(coretrace(calls[number * FRAMES : (number + 1) * FRAMES]))
            for part in range(1, 10):
                (work / f"all/{part}" / path.name).hardlink_to(path)

        def crash(*arguments: str | Path) -> Command:
            return [SYMTRAIL, "crash", "--symbol-path", library, *arguments]

        (work / "sample").write_text("".join(f"{call:#x}\n" for call in calls[: SAMPLE * FRAMES]))
        sample = [work / f"all/0/coretrace.{number}" for number in range(SAMPLE)]
        check(crash("--format", "json", *sample), llvm, work / "sample")

        costs = compare(
            {
                "`symtrail crash`": crash(work / "all/0"),
                "`symtrail crash --jobs 1`": crash("--jobs", "1", work / "all/0"),
                "`symtrail crash --format json`": crash("--format", "json", work / "all/0"),
                "llvm-symbolizer 19, one batch": llvm,
                "tenfold": crash(work / "all"),
            },
            listed,
        )

    tenfold = costs.pop("tenfold")
    ours = costs["`symtrail crash`"]
    rows = [
        [label, figure(cost.ms), times(cost.ms / ours.ms), figure(cost.peak_mib)]
        for label, cost in costs.items()
    ]
    addr2line: Command = [tool("addr2line"), "-Cifps", "-e", library, "-a"]
    each = [measure_once([*addr2line, hex(call)]) for call in calls[:SAMPLE]]
    total = sum(cost.ms for cost in each) / SAMPLE * len(calls)
    peak = max(cost.peak_mib for cost in each)
    rows.append(["addr2line, once per frame", figure(total), times(total / ours.ms), figure(peak)])
    return (
        f"{FILES:,} coretrace files of {FRAMES} frames, at random calls in `{LIBRARY}`. We read "
        "the files, find the library, and print the report with its groups; the peers get the bare "
        f"addresses. addr2line's time is scaled from {SAMPLE} frames.\n\n"
        f"{table(['Command', 'ms', 'Time, to ours', 'Peak MiB'], rows)}\n\n"
        f"Ten times the files take {times(tenfold.ms / ours.ms)} the time and "
        f"{times(tenfold.peak_mib / ours.peak_mib)} the memory."
    )
