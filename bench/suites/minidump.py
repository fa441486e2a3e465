"""A folder of minidumps, against minidump-stackwalk."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from bench.harness import (
    ROOT,
    SYMTRAIL,
    Command,
    Disagreement,
    compare,
    crate_tool,
    figure,
    output,
    table,
    times,
)
from tests.support.rust import breakpad_library

TITLE = "Minidumps"
PLACE = 63
DUMPS = 200
DEATHS = [["fault"], ["abort"], ["null"], ["threads", "6"]]

Frames = list[tuple[int, list[tuple[str, int]]]]


def make_dumps(program: Path, folder: Path) -> list[Path]:
    folder.mkdir()
    environment = {**os.environ, "LD_PRELOAD": str(breakpad_library())}
    for number in range(DUMPS):
        command = ["prlimit", "--core=0", str(program), *DEATHS[number % len(DEATHS)]]
        subprocess.run(command, cwd=folder, env=environment, check=False)
    return sorted(folder.glob("*.dmp"))


def make_symbols(program: Path, folder: Path) -> None:
    """For the program and its libraries."""
    dump_syms = crate_tool("dump_syms", "2.3.9", "--no-default-features", "--features=cli")
    libraries = [word for word in output(["ldd", program]).split() if word.startswith("/")]
    for path in (str(program), *libraries):
        output([dump_syms, "--inlines", "--store", folder, path])


def our_frames(thread: dict[str, Any]) -> Frames:
    return [
        (
            int(frame["address"], 16) - (place > 0),
            [(level["function"], level["line"]) for level in frame["frames"] if level["line"]],
        )
        for place, frame in enumerate(thread["stack"])
    ]


def their_frames(thread: dict[str, Any]) -> Frames:
    """Without what it finds by scanning the stack past a thread's outermost frame."""
    frames = list(thread["frames"])
    while frames[-1]["trust"] == "scan":
        frames.pop()
    return [
        (
            int(frame["offset"], 16),
            [(f["function"], f["line"]) for f in [*(frame["inlines"] or []), frame] if f["line"]],
        )
        for frame in frames
    ]


def check(ours: Command, stackwalk: Path, symbols: Path) -> int:
    """Compares each frame's address, functions and lines, and counts the frames."""
    count = 0
    crashes = [json.loads(line) for line in output(ours).splitlines()]
    for crash in crashes:
        report = json.loads(output([stackwalk, "--json", crash["input"], symbols]))
        theirs = {thread["thread_id"]: their_frames(thread) for thread in report["threads"]}
        if {thread["tid"]: our_frames(thread) for thread in crash["threads"]} != theirs:
            raise Disagreement(f"our frames differ from minidump-stackwalk's in {crash['input']}")
        count += sum(map(len, theirs.values()))
    if len(crashes) != DUMPS:
        raise Disagreement(f"{len(crashes)} of {DUMPS} dumps were read")
    return count


def run() -> str:
    stackwalk = crate_tool("minidump-stackwalk", "0.27.0")
    jobs = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program, symbols, dumps = folder / "dies", folder / "symbols", folder / "dumps"
        output(["cc", "-g", "-O2", "-w", "-pthread", ROOT / "tests/programs/dies.c", "-o", program])
        (folder / "list").write_text("".join(f"{path}\n" for path in make_dumps(program, dumps)))
        make_symbols(program, symbols)
        unstripped = shutil.copy(program, folder / "dies.debug")
        output(["strip", program])

        ours: Command = [SYMTRAIL, "crash", "--format", "json", dumps]
        each: Command = ["xargs", "-a", folder / "list", f"-P{jobs}", "-n1"]
        commands: dict[str, Command] = {
            "symtrail crash, symbol files": [*ours, "--symbol-path", symbols],
            "symtrail crash, ELF files, with arguments": [*ours, "--exe", unstripped],
            "minidump-stackwalk": [*each, stackwalk, "--json", "--symbols-path", symbols],
        }
        frames = check(commands["symtrail crash, symbol files"], stackwalk, symbols)
        costs = compare(commands)

    least = costs["symtrail crash, symbol files"].ms
    rows = [
        [name, figure(cost.ms), figure(cost.cpu_ms), times(cost.ms / least)]
        for name, cost in costs.items()
    ]
    return (
        f"{DUMPS} minidumps that Breakpad wrote, with {frames:,} frames, to JSON. The symbol files "
        "are from `dump_syms`, for the program and the C library. minidump-stackwalk takes one "
        f"dump at a time, so {jobs} run side by side. Our addresses, functions and lines must "
        "equal its, but for frames that it finds by scanning past a thread's outermost one.\n\n"
        + table(["Tool", "ms", "Processor ms", "Time over ours"], rows)
    )
