"""embassy on a Cortex-M under QEMU, and a debug probe's GDB server in front of that.

It needs no pytest, so benchmarks use it too.
"""

import fcntl
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from . import kernel

ROOT = Path(__file__).resolve().parents[2]
PROJECT = ROOT / "tests/programs/embassy_cortex_m"
TARGET = "thumbv7m-none-eabi"
TOOLS = ["/usr/bin/rustc", "/usr/bin/cargo", "qemu-system-arm"]  # for need()


def _build(project: Path, *command: str | Path) -> Path:
    folder = ROOT / "build/firmware" / project.name
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        words = [*command, f"--target-dir={folder}"]
        done = subprocess.run(words, cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


@cache
def program(name: str) -> Path:
    folder = _build(PROJECT, ROOT / "scripts/riscv-cargo", TARGET, "build", "--release")
    return folder / TARGET / "release" / name


def source(name: str) -> Path:
    return PROJECT / f"src/bin/{name}.rs"


def marked_lines(name: str) -> dict[str, int]:
    """The line of each comment `// @MARK` in a program's source."""
    lines = enumerate(source(name).read_text().splitlines(), 1)
    return {mark: number for number, line in lines for mark in re.findall(r"// @(\w+)", line)}


def qemu_command(elf: Path) -> list[str]:
    """It has no stub yet, and its console is on standard output."""
    flags = "-M lm3s6965evb -display none -nic none -monitor none -serial stdio"
    return ["qemu-system-arm", *flags.split(), "-kernel", str(elf)]


def boot(elf: Path, halted: bool = True) -> AbstractContextManager[kernel.Machine]:
    return kernel.run_qemu([*qemu_command(elf), *(["-S"] if halted else [])])


class Visit(NamedTuple):
    """How a client has left the board."""

    state: str  # "running" or "halted"
    breakpoints: int
    bytes_read: int


class Probe:
    def __init__(self, process: "subprocess.Popen[str]", address: str) -> None:
        self.process = process
        self.address = address

    def visit(self) -> Visit:
        """Waits until the next client has left."""
        assert self.process.stdout
        state, breakpoints, bytes_read = self.process.stdout.readline().split()
        return Visit(state, int(breakpoints), int(bytes_read))


@cache
def server() -> Path:
    return _build(ROOT / "tests/programs/probe", "cargo", "build") / "debug/probe"


@contextmanager
def probe(machine: kernel.Machine, breakpoints: int = 6) -> Iterator[Probe]:
    """It halts the machine, and has that many hardware breakpoints."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(server()), machine.address, f"{folder}/probe", str(breakpoints)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout and process.stdout.readline() == "listening\n"
                yield Probe(process, f"{folder}/probe")
            finally:
                process.kill()
