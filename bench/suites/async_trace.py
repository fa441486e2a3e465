"""What a traced poll costs, beside a GDB Python breakpoint that reads the same pointer."""

import json
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from bench.harness import (
    SYMTRAIL,
    Command,
    Disagreement,
    environment,
    figure,
    output,
    rust_program,
    table,
    times,
    tool,
)

TITLE = "Tracing async polls"
PLACE = 75

FUNCTION = "traced::short"
OUR_POLLS = 100_000
GDB_POLLS = 3_000
ROUNDS = 3

# The least that GDB can do: it reads a register at the first instruction, and takes no times.
GDB_SCRIPT = """
import collections
polls = collections.Counter()

class Poll(gdb.Breakpoint):
    def stop(self):
        polls[int(gdb.newest_frame().read_register(REGISTER))] += 1
        return False

gdb.execute("starti")
REGISTER = "rdi" if "x86" in gdb.newest_frame().architecture().name() else "x0"
gdb.execute("set language c")
Poll("*'SYMBOL'")
gdb.execute("continue")
print("counted", *polls.values())
"""


def build(profile: str) -> Path:
    return rust_program(f"rustc_program('traced', '{profile}')")


def microseconds(prefix: Command, program: Path, polls: int) -> tuple[float, str]:
    """For each poll, by the program's own clock; and all that was printed."""
    said = output([*prefix, program, "times", str(polls)])
    return int(re.findall(r"nanoseconds (\d+)", said)[0]) / polls / 1000, said


def measure(name: str, profile: str, folder: Path) -> list[str]:
    program = build(profile)
    symbols = output([tool("nm"), program])
    (symbol,) = re.findall(r" t (\S*6traced5short\S*)", re.sub(r".*5short17h.*", "", symbols))
    (folder / "count.py").write_text(GDB_SCRIPT.replace("SYMBOL", symbol))
    (folder / "list").write_text(f"async {FUNCTION}\n")
    result = folder / "result.json"
    ours: Command = [SYMTRAIL, "async", "trace", "--whitelist", folder / "list", "-o", result, "--"]
    gdb: Command = [tool("gdb"), "-nx", "-batch", "-iex", "set auto-load off"]
    gdb = [*gdb, "-x", folder / "count.py", "--args"]

    our_costs, gdb_costs = [], []
    for _ in range(ROUNDS):
        alone = microseconds([], program, OUR_POLLS)[0]
        our_costs.append(microseconds(ours, program, OUR_POLLS)[0] - alone)
        cost, said = microseconds(gdb, program, GDB_POLLS)
        gdb_costs.append(cost - alone)
        counts = [root["polls"] for root in json.loads(result.read_text())["roots"]]
        if counts != [OUR_POLLS] or f"counted {GDB_POLLS}\n" not in said:
            raise Disagreement(f"the polls were miscounted: we have {counts}; GDB said {said}")
    our_cost, gdb_cost = median(our_costs), median(gdb_costs)
    return [name, figure(our_cost), figure(gdb_cost), times(gdb_cost / our_cost)]


def run() -> str:
    trial: Command = [SYMTRAIL, "async", "trace", build("debug"), "times", "1"]
    if subprocess.run(trial, env=environment(), capture_output=True).returncode != 0:
        return "Not measured: this suite needs the capabilities CAP_BPF and CAP_PERFMON."
    with tempfile.TemporaryDirectory() as name:
        builds = {"Debug": "debug", "Release with LTO": "release"}
        rows = [measure(title, profile, Path(name)) for title, profile in builds.items()]
    return (
        "The microseconds that tracing one async function adds to each of its polls, by the "
        "program's own clock. symtrail has two probes, and counts and times the poll. GDB has one "
        "Python breakpoint, which reads the state's address from its register and counts.\n\n"
        f"{table(['Build', 'symtrail', 'GDB', 'Cheaper by'], rows)}\n"
    )
