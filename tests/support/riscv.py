"""Small RISC-V programs for RV32 and RV64, bare metal or user mode, and QEMU to run them.

A program defines `int main(void)` and may include "rt.h" from tests/programs/riscv. What main
returns is QEMU's exit status. There is no C library unless `picolibc` is set.
"""

from dataclasses import dataclass
from pathlib import Path

from support.tools import PROGRAMS, need, run

RUNTIME = PROGRAMS / "riscv"


@dataclass(frozen=True)
class Program:
    elf: Path
    xlen: int
    bare: bool

    def __fspath__(self):
        return str(self.elf)

    def __str__(self):
        return str(self.elf)


def build(out, *sources, xlen=32, bare=True, flags=("-O2",), extensions="imac", picolibc=False):
    """Compiles C and assembly files, given by path or by their name in tests/programs/riscv."""
    run(
        need("riscv64-unknown-elf-gcc"),
        f"-march=rv{xlen}{extensions}",
        "-misa-spec=2.2",  # it has the CSR instructions in I, and still finds libgcc
        f"-mabi={'ilp32' if xlen == 32 else 'lp64'}",
        "-mcmodel=medany",
        "-g",
        "-nostartfiles",
        *(["--specs=picolibc.specs"] if picolibc else ["-ffreestanding", "-nostdlib"]),
        *(["-DBARE"] if bare else []),
        f"-I{RUNTIME}",
        f"-T{RUNTIME / 'link.ld'}",
        f"-Wl,--defsym=BASE={0x80000000 if bare else 0x10000:#x},--no-warn-rwx-segments",
        *flags,
        RUNTIME / "start.S",
        *(RUNTIME / source for source in sources),
        "-lgcc",
        "-o",
        out,
    )
    return Program(Path(out), xlen, bare)


def qemu_command(program, *flags, harts=1):
    """The command line that runs the program. `flags` are QEMU's own."""
    if not program.bare:
        return [need(f"qemu-riscv{program.xlen}"), *flags, program.elf]
    machine = ["-M", "virt", "-bios", "none", "-smp", harts, "-display", "none"]
    console = ["-serial", "stdio", "-monitor", "none"]
    qemu = need(f"qemu-system-riscv{program.xlen}")
    return [qemu, *machine, *console, *flags, "-kernel", program.elf]


def qemu(program, *flags, harts=1, status=0):
    """Runs the program, and returns what it printed."""
    return run(*qemu_command(program, *flags, harts=harts), status=status).stdout


def qemu_log(program, log, *flags, items="exec,nochain,int", harts=1, status=0):
    """Runs the program with a line in `log` for each instruction, and returns what it printed."""
    return qemu(program, "-singlestep", "-d", items, "-D", log, *flags, harts=harts, status=status)


def symbols(program):
    """The address of each symbol, by nm."""
    lines = run(need("riscv64-unknown-elf-nm"), program).stdout.splitlines()
    return {row[2]: int(row[0], 16) for row in map(str.split, lines) if len(row) == 3}
