"""Every thread's stack from a core, against GDB and eu-stack."""

import json
import re
import resource
import subprocess
import tempfile
from pathlib import Path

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
from tests.support import arguments

TITLE = "Cores"
PLACE = 62
THREADS = 200


def allow_cores() -> None:
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (most, most))


def build(folder: Path) -> Path:
    program = folder / "dies"
    output(["cc", "-g", "-O2", "-w", "-pthread", ROOT / "tests/programs/dies.c", "-o", program])
    return program


def make_core(program: Path, threads: int) -> Path:
    """The kernel's core if it lands in the working folder, else GDB's."""
    command: Command = [program, "threads", str(threads - 2)]
    subprocess.run(command, cwd=program.parent, preexec_fn=allow_cores, check=False)
    if not list(program.parent.glob("core*")):
        save = f"gcore {program.parent}/core"
        output([tool("gdb"), "-nx", "-batch", "-ex", "run", "-ex", save, "--args", *command])
    return next(program.parent.glob("core*"))


def check(ours: Command, elfutils: Command) -> int:
    """Compares each frame's address and line with eu-stack's, and counts the frames."""
    stacks = {
        thread["tid"]: [
            (int(frame["address"], 16), level["line"])
            for frame in thread["stack"]
            if not frame.get("tail_call")
            for level in frame["frames"]
        ]
        for thread in json.loads(output([*ours, "--format", "json"]))["threads"]
    }
    parts = re.split(r"^TID (\d+):\n", output(elfutils), flags=re.M)
    pattern = r"^#\d+ +(0x\w+).*(?:\n +\S*?:(\d+))?"
    theirs = {
        int(tid): [(int(pc, 16), int(line or 0)) for pc, line in re.findall(pattern, text, re.M)]
        for tid, text in zip(parts[1::2], parts[2::2], strict=True)
    }
    if len(stacks) != THREADS or stacks != theirs:
        raise Disagreement("our frames differ from eu-stack's")
    return sum(map(len, stacks.values()))


def check_arguments(ours: Command, program: Path, core: Path) -> int:
    """Compares each argument with GDB's, and counts those."""
    count, different = arguments.compare(
        json.loads(output(ours)), arguments.gdb_arguments(program, core)
    )
    if different:
        raise Disagreement(f"our arguments differ from GDB's: {different[0]}")
    return int(count)


def run() -> str:
    with tempfile.TemporaryDirectory() as folder:
        program = build(Path(folder))
        core = make_core(program, THREADS)
        steps = ["set backtrace past-main", "thread apply all bt"]
        flags = [word for step in steps for word in ("-ex", step)]
        commands: dict[str, Command] = {
            "symtrail crash": [SYMTRAIL, "crash", core],
            "symtrail crash --format json": [SYMTRAIL, "crash", "--format", "json", core],
            "eu-stack -i -s": [tool("eu-stack"), "-i", "-s", "-e", program, "--core", core],
            "gdb": [tool("gdb"), "-nx", "-batch", *flags, program, core],
        }
        frames = check(commands["symtrail crash"], commands["eu-stack -i -s"])
        values = check_arguments(commands["symtrail crash --format json"], program, core)
        costs = compare(commands)

    ours = costs["symtrail crash"].ms
    rows = [
        [name, figure(cost.ms), figure(cost.peak_mib), times(cost.ms / ours)]
        for name, cost in costs.items()
    ]
    return (
        f"A core of {THREADS} threads and {frames:,} frames, from an `-O2` program and the C "
        "library with its debug file. Each tool prints function, file, line and inlines; all but "
        "eu-stack also print arguments and tail calls, GDB by `thread apply all bt`. Our text "
        "folds equal threads, and our JSON has each. Our addresses and lines must equal "
        f"eu-stack's, and our arguments the {values:,} for which GDB has a value.\n\n"
        + table(["Tool", "ms", "Peak MiB", "Time over ours"], rows)
    )
