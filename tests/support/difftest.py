"""The example emulator with its guests and planted bugs; Spike; our model as a shared object."""

import ctypes
import functools
from pathlib import Path

from support import riscv
from support.tools import BUILD, PROGRAMS, llvm, need, package, run

EMULATOR = BUILD / "examples/emulator"
SOURCES = PROGRAMS / "difftest"
SHAPES = {"rv32": (32, 32), "rv32e": (32, 16), "rv64": (64, 32)}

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


def spike_log(program, log, isa, *flags):
    need("dtc")
    spike = package("pip", "spike") / "riscv/data/bin/spike"
    run(spike, f"--isa={isa}", "-m64", *flags, f"--log={log}", program)
    return log


class Reference:
    """difftest-NAME.so as NEMU calls it: by the five functions alone."""

    def __init__(self, name):
        self.xlen, self.count = SHAPES[name]
        self.library = ctypes.CDLL(BUILD / f"difftest-{name}.so")
        self.word = ctypes.c_uint32 if self.xlen == 32 else ctypes.c_uint64
        self.library.difftest_init(1234)

    def copy(self, address, buffer, size, to_ref):
        self.library.difftest_memcpy(self.word(address), buffer, ctypes.c_size_t(size), to_ref)

    def start(self, image, base=0x80000000):
        self.copy(base, image, len(image), True)
        self.library.difftest_regcpy((self.word * (self.count + 1))(*[0] * self.count, base), True)

    def step(self, count):
        """The registers afterwards, and then pc."""
        self.library.difftest_exec(ctypes.c_uint64(count))
        block = (self.word * 40)(*[7] * 40)
        self.library.difftest_regcpy(block, False)
        assert set(block[self.count + 1 :]) == {7}
        return block[: self.count + 1]


def image_of(program):
    """The path of the program as a flat image."""
    image = Path(program).with_suffix(".bin")
    run(need("riscv64-unknown-elf-objcopy"), "-O", "binary", program, image)
    return image


@functools.cache
def encode(text, xlen=32):
    """The bits of one instruction, by LLVM's assembler."""
    features = "+m,+a,+f,+d,+v,+zbb,+zfh" + (",+c" if text.startswith("c.") else "")
    features = "+zcmp" if text.startswith("cm.") else features
    command = [llvm("mc"), f"-triple=riscv{xlen}", f"-mattr={features}", "-show-encoding"]
    listing = run(*command, input=text).stdout.partition("encoding: [")[2].partition("]")[0]
    return int.from_bytes(bytes(int(each, 16) for each in listing.split(",")), "little")
