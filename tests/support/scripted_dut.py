"""Scripts for tests/internal/scripted_dut.c, which plays a core to live DiffTest."""

from support.difftest import encode
from support.tools import BUILD, run

BASE = 0x80000000


def call(name, *numbers):
    return [" ".join([name, *(f"{number:x}" for number in numbers)])]


def step(text, writes=None, to=0):
    """The DUT runs an instruction, which writes those registers and goes on, or `to` there."""
    lines = [line for each in (writes or {}).items() for line in call("write", *each)]
    return lines + call("step", encode(text), to)


def play(*script, pc=BASE, isa="-", reference="-", registers=32):
    lines = [f"open 20 {registers:x} {pc:x} {isa} {reference}"]
    lines += [line for part in script for line in part]
    done = run(BUILD / "tests/internal/scripted_dut", input="\n".join(lines) + "\n")
    return done.stdout.strip().partition(": ")[2] or done.stdout.strip()
