"""Following the example kernel through its privilege switches, against single-stepping in GDB."""

import json
import re
import statistics
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from bench.harness import (
    ROOT,
    SYMTRAIL,
    Disagreement,
    environment,
    figure,
    output,
    table,
    times,
    tool,
)
from tests.support import kernel

TITLE = "Async across privilege levels"
PLACE = 86
ROUNDS = 3
STEPPED_SWITCHES = 40

TASKS = "kernel::process::run_process numbers::reader numbers::writer".split()


def processor_ms(machine: kernel.Machine) -> float:
    """What QEMU has used so far."""
    threads = Path(f"/proc/{machine.process.pid}/task").iterdir()
    return sum(int((it / "schedstat").read_text().split()[0]) for it in threads) / 1e6


def untraced(system: kernel.System) -> float:
    """QEMU's processor time for each switch, with no debugger."""
    with kernel.boot(system, halted=False) as machine:
        switches = machine.wait_until_idle()
        return float(processor_ms(machine) / switches)


def trace(system: kernel.System, flags: list[str]) -> tuple[float, float]:
    """Milliseconds for each switch: from our start to our end, and of QEMU's processor time."""
    with kernel.boot(system) as machine:
        command = [str(SYMTRAIL), "async", "trace", "--remote", machine.address, *system.exe_flags]
        command += ["--at=kernel::report_idle", "--snapshots=1", "--format=json", *flags]
        start = time.monotonic()
        roots = json.loads(output(command))["roots"]
        seconds = time.monotonic() - start
        switches = machine.wait_until_idle()
        qemu_ms = processor_ms(machine)
    if [root["polls"] for root in roots if root["name"] == TASKS[0]] != [machine.polls("task 1")]:
        raise Disagreement("our poll count differs from the kernel's")
    return seconds * 1000 / switches, qemu_ms / switches


def system_calls(program: Path) -> list[str]:
    code = output([tool("riscv64-unknown-elf-objdump"), "-d", program])
    return [f"0x{address}" for address in re.findall(r"^ *(\w+):.*\tecall$", code, re.M)]


def step(system: kernel.System) -> tuple[float, float]:
    """Milliseconds and steps for each switch, without GDB's start."""
    (program,) = system.programs
    borders = ["switch_to_user", *system_calls(program)]
    with kernel.boot(system) as machine:
        command = [tool("gdb-multiarch"), "-nx", "-batch", "-iex", "set osabi none"]
        command += [str(system.kernel), "-ex", f"add-symbol-file {program}"]
        command += ["-ex", f"target remote {machine.address}"]
        text = subprocess.run(
            [*command, "-x", str(ROOT / "bench/step_across.gdb")],
            env=environment({"BORDERS": " ".join(borders), "SWITCHES": str(STEPPED_SWITCHES)}),
            capture_output=True,
            text=True,
            check=True,
            timeout=kernel.TIMEOUT,
        ).stdout
    seconds, steps = map(float, re.findall(r"^result: (.*)", text, re.M)[0].split())
    return seconds * 1000 / STEPPED_SWITCHES, steps / STEPPED_SWITCHES


def compare(profile: str) -> tuple[list[str], list[str]]:
    """A row for each table."""
    example = kernel.example(64, profile)
    system = replace(example, programs=example.programs[:1])
    whitelist = ROOT / "build/riscv/tasks.txt"
    whitelist.write_text("".join(f"async {name}\n" for name in TASKS))
    rounds = [
        (
            *trace(system, [f"--whitelist={whitelist}"]),
            *trace(system, []),
            *step(system),
            untraced(system),
        )
        for _ in range(ROUNDS)
    ]
    tasks, qemu_tasks, futures, qemu_futures, stepped, steps, qemu_alone = (
        float(statistics.median(c)) for c in zip(*rounds, strict=True)
    )
    ours = [f"{ms:.2f} ({times(stepped / ms)})" for ms in (tasks, futures)]
    qemu = [f"{ms:.2f}" for ms in (qemu_alone, qemu_tasks, qemu_futures)]
    return [profile, figure(steps), figure(stepped), *ours], [profile, *qemu]


def run() -> str:
    header = ["Build", "GDB, steps", "GDB, ms", "Ours, tasks only, ms", "Ours, all futures, ms"]
    qemu_header = ["Build", "Untraced, ms", "Tasks only, ms", "All futures, ms"]
    costs, qemu = zip(*map(compare, ("release", "debug")), strict=True)
    return (
        "The cost of one privilege switch in the example kernel with one program, under QEMU with "
        "one hart and a Unix socket. GDB runs to the kernel's `switch_to_user` or the program's "
        "`ecall`, steps until `priv` changes, and counts nothing; its start-up is left out. We do "
        "not stop at a switch, so our time is that of a whole `async trace`, which counts polls at "
        "both levels, divided by the kernel's count of switches.\n\n"
        + table(header, costs)
        + "\n\nThe floor is QEMU's. We stop once for each probe that is hit, and pass it by "
        "emulating its instruction. But at every stop at a breakpoint, QEMU 7.2 discards all the "
        "code that it has translated, and on a page with a breakpoint it translates each "
        "instruction apart. A poll therefore costs the translation of all that runs until the "
        "next one, and a debug build runs much more. QEMU's own processor time for each switch, "
        "with its start:\n\n" + table(qemu_header, qemu)
    )
