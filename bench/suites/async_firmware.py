"""What a snapshot of embassy on a Cortex-M asks of a debug probe."""

import json

from bench.harness import SYMTRAIL, Disagreement, output, table, tool
from tests.support import firmware

TITLE = "Async on a microcontroller"
PLACE = 87
TASKS = 6


def run() -> str:
    program = firmware.program("stuck")
    sizes = output([tool("llvm-size"), program]).splitlines()[1].split()
    flash, data, bss = map(int, sizes[:3])
    with firmware.boot(program, halted=False) as machine:
        machine.wait_for("blink")
        with firmware.probe(machine) as probe:
            flags = ["--remote", probe.address, "--exe", str(program), "--format=json"]
            roots = json.loads(output([str(SYMTRAIL), "async", "tree", *flags]))["roots"]
            bytes_read = probe.visit().bytes_read
    if len(roots) != TASKS:
        raise Disagreement("the snapshot does not have the firmware's tasks")

    header = ["Tasks", "Flash, bytes", "Statics, bytes", "Read by a snapshot, bytes"]
    return (
        "One `async tree` of embassy on QEMU's Cortex-M3, behind a GDB server that counts the "
        "bytes that it is asked for. They include the samples of flash that identify the build.\n\n"
        + table(header, [[f"{it:,}" for it in (TASKS, flash, data + bss, bytes_read)]])
    )
