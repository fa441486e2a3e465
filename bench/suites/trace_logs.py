"""Reading text logs whose lines hold values."""

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import harness
from bench.harness import SYMTRAIL, Command, Disagreement, figure, times
from bench.suites.difftest import spike_folder
from bench.suites.trace import build_at_least

TITLE = "Simulators' logs"
PLACE = 71

LINES = 2_000_000

# The pc, the bits, and the words after them in Spike's commit log.
Commit = tuple[str, str, list[str]]


def commits(log: Path) -> Iterator[Commit]:
    with log.open() as lines:
        for line in lines:
            _, _, _, pc, bits, *effects = line.split()
            yield pc[2:], bits[3:-1], effects


def ibex(log: Path) -> Iterator[str]:
    yield "Time\tCycle\tPC\tInsn\tDecoded instruction\tRegister and memory contents\n"
    for cycle, (pc, bits, effects) in enumerate(commits(log)):
        text = ""
        if effects and effects[0][0] == "x":
            text, effects = f" {effects[0]}={effects[1]}", effects[2:]
        if effects and effects[0] == "mem":
            text += f" PA:{effects[1]}"
            text += f" store:0x{int(effects[2], 16):08x}" if effects[2:] else ""
        yield f"{cycle * 10:15}\t{cycle:10}\t{pc}\t{bits}\tinstr\tx1,x2,x3\t{text}\n"


def riscv_dv(log: Path) -> Iterator[str]:
    yield "pc,instr,gpr,csr,binary,mode,instr_str,operand,pad\n"
    for pc, bits, effects in commits(log):
        write = f"{effects[0]}:{effects[1][2:]}" if effects and effects[0][0] == "x" else ""
        yield f'{pc},,{write},,{bits},3,"instr   ra, sp, gp",,\n'


def rewrite(log: Path, writer: Callable[[Path], Iterator[str]]) -> Path:
    path = log.with_name(writer.__name__)
    with path.open("w") as file:
        file.writelines(writer(log))
    return path


def write_logs(elf: Path) -> dict[str, Path]:
    log = elf.with_suffix(".log")
    flags = ["--isa=rv32im", "-m128", "--log-commits", f"--instructions={LINES}", f"--log={log}"]
    harness.measure_once([spike_folder() / "bin/spike", *flags, elf])
    return {"Spike's commits": log, "Ibex": rewrite(log, ibex), "CSV": rewrite(log, riscv_dv)}


def row(name: str, log: Path, elf: Path, first: Path) -> list[str]:
    commands: dict[str, Command] = {
        "profile": [SYMTRAIL, "trace", "profile", "--elf", elf, log],
        "diff": [SYMTRAIL, "trace", "diff", "--elf", elf, log, first],
        "floor": [harness.tool("wc"), "-l", log],
    }
    if json.loads(harness.output([*commands["diff"], "--format=json"]))["compared"] < LINES * 0.99:
        raise Disagreement(f"the log as {name} differs from Spike's")
    costs = harness.compare(commands)
    rates = [LINES / costs["profile"].ms / 1000, 2 * LINES / costs["diff"].ms / 1000]
    return [name, *map(figure, rates), times(costs["profile"].ms / costs["floor"].ms)]


def run() -> str:
    with tempfile.TemporaryDirectory() as folder:
        elf = build_at_least(Path(folder), LINES, bare=True).elf
        logs = write_logs(elf)
        rows = [row(name, log, elf, logs["Spike's commits"]) for name, log in logs.items()]
    header = ["Million lines/s", "`trace profile`", "`trace diff`", "`profile`, to `wc -l`"]
    return "\n\n".join(
        [
            f"Spike's log of the workload's first {LINES:,} instructions, and the same run "
            "rewritten in the other layouts. `diff` compares each with Spike's, value by value.",
            harness.table(header, rows),
        ]
    )
