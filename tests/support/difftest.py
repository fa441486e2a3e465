"""The example emulator, and guests with known bugs and labels for it."""

from support import riscv
from support.tools import BUILD, PROGRAMS, run

EMULATOR = BUILD / "examples/emulator"
SOURCES = PROGRAMS / "difftest"

# For each planted bug: what differs at its label, and the wrong and the right value by the ISA.
BUGS = {
    "sub": ("a0", 0xFFFFFFF8, 8),
    "sltiu": ("a0", 0, 1),
    "sll": ("a0", 0, 10),
    "sra": ("a0", 0x7FFFFFFE, 0xFFFFFFFE),
    "lb": ("a0", 0x85, 0xFFFFFF85),
    "lhu": ("a0", 0xFFFF8512, 0x8512),
    "sh": ("store size", 4, 2),
    "store-offset": ("store address", 0xFFF, -1),  # from `data`
    "bge": ("pc", 4, 8),  # from the label
    "bltu": ("pc", 4, 8),
    "jalr-bit": ("pc", 9, 8),
    "jalr-link": ("pc", 4, 8),
    "mulh": ("a0", 4, 0xFFFFFFFF),
    "div-zero": ("a0", 0, 0xFFFFFFFF),
    "rem-overflow": ("a0", 0x80000000, 0),
    "zero": ("zero", 10, 0),
}


def guest(folder, source, *flags):
    return riscv.build(
        folder / "guest.elf", SOURCES / source, extensions="im", flags=["-O2", *flags]
    )


def emulate(program, *flags, status=0):
    return run(EMULATOR, *flags, program, status=status)


def label_of(bug):
    return "bug_" + bug.replace("-", "_")


def line_of(bug):
    lines = (SOURCES / "probes.S").read_text().splitlines()
    return 1 + [line.partition(":")[0] for line in lines].index(label_of(bug))
