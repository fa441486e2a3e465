"""A running process and the running kernel, cold and warm, beside blazesym."""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.harness import (
    BUILD,
    SYMTRAIL,
    Command,
    Disagreement,
    addresses,
    compare,
    corpus,
    figure,
    output,
    peer,
    table,
    times,
)

TITLE = "A running process and the kernel"
PLACE = 30

COUNTS = (1, 1_000, 100_000)
BATCHES = (1024, 32)
LEAST_AGREEMENT = 0.99

METHOD = """\
The process has the corpus's `python` and `libstdc++` mapped as the loader would map them, and its
addresses are drawn evenly from their functions; both tools give lines and inlines. The kernel is
the running one, through `/proc/kallsyms`, with addresses drawn from its functions. The peer is the
`blazesym` crate with its fastest options (`bench/peers`): it caches the mappings once and never
checks them again, while each of our batches checks those that it touches."""

# Maps each file's segments as its program headers say, prints the shifts, and waits.
HOLDER = """
import ctypes, os, struct, sys
mmap = ctypes.CDLL(None).mmap
mmap.restype, mmap.argtypes = ctypes.c_size_t, [ctypes.c_size_t] * 6
for path in sys.argv[1:]:
    fd = os.open(path, os.O_RDONLY)
    head = os.read(fd, 4096)
    (at,), (count,) = struct.unpack_from("Q", head, 32), struct.unpack_from("H", head, 56)
    shift = mmap(0, 1 << 30, 0, 0x22, -1, 0)
    for i in range(count):
        kind, flags, offset, address, _, size = struct.unpack_from("IIQQQQ", head, at + 56 * i)
        if kind == 1:
            pad = offset % 4096
            mmap(shift + address - pad, size + pad, 1 | 4 * (flags & 1), 0x12, fd, offset - pad)
    print(shift, flush=True)
sys.stdin.read()
"""
MAPPED = ("python", "libstdc++")


def kernel_addresses() -> list[int]:
    rows = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    marks = {row[2]: int(row[0], 16) for row in rows if row[2] in ("_stext", "_etext")}
    starts = sorted({int(row[0], 16) for row in rows if row[1] in "tT"})
    starts = [start for start in starts if marks["_stext"] <= start <= marks["_etext"]]
    rng = random.Random(1)
    places = (rng.randrange(len(starts) - 1) for _ in range(COUNTS[-1] if len(starts) > 1 else 0))
    return [rng.randrange(starts[i], starts[i + 1]) for i in places]


def check_answers(name: str, ours: Command, theirs: Command, given: Path) -> None:
    """Aliases make names differ, so it compares the offset in the symbol, or else the line."""
    results = map(json.loads, output([*ours, "--format=json"], given).splitlines())
    answers = [line.split() for line in output(theirs, given).splitlines()]
    same = sum(
        int(line) == result["frames"][0]["line"] if int(line) else int(offset) == result["offset"]
        for result, (offset, line, *_) in zip(results, answers, strict=True)
        if result["frames"]
    )
    if same < LEAST_AGREEMENT * len(answers):
        raise Disagreement(f"{name}: only {same} of {len(answers)} answers equal blazesym's")


def measure(name: str, target: str, chosen: Sequence[int]) -> list[list[str]]:
    driver = peer("peer-blazesym-live")
    flags = ["--kernel"] if target == "kernel" else ["--pid", target]
    commands: dict[str, Command] = {
        "ours": [SYMTRAIL, "symbolize", *flags],
        "theirs": [driver, "cold", target, str(BATCHES[0])],
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        given = Path(folder) / "addresses"
        for count in COUNTS:
            given.write_text("".join(f"{address:#x}\n" for address in chosen[:count]))
            ours, theirs = (cost.ms for cost in compare(commands, given).values())
            rows.append((f"{name}, cold, {count:,}: ms in all", ours, theirs))
        check_answers(name, commands["ours"], commands["theirs"], given)
        for batch in BATCHES:
            ours = float(output([BUILD / "bench/warm_live", target, str(batch)], given))
            theirs = float(output([driver, "warm", target, str(batch)], given))
            rows.append((f"{name}, warm, batches of {batch:,}: ns each", ours, theirs))
    return [[label, figure(a), figure(b), times(b / a)] for label, a, b in rows]


def measure_process() -> list[list[str]]:
    command = [sys.executable, "-c", HOLDER, *(os.fspath(corpus(name)) for name in MAPPED)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        chosen = []
        for name in MAPPED:
            shift = int(holder.stdout.readline())
            words = addresses(name, COUNTS[-1]).read_text().split()
            chosen += [shift + int(word, 16) for word in words[: COUNTS[-1] // len(MAPPED)]]
        random.Random(1).shuffle(chosen)
        return measure("Process", str(holder.pid), chosen)


def run() -> str:
    rows = measure_process()
    in_kernel = kernel_addresses()
    rows += measure("Kernel", "kernel", in_kernel) if in_kernel else []
    note = "The kernel was not measured: it hides its addresses."
    if in_kernel:
        place = sum(address < in_kernel[0] for address in in_kernel) / len(in_kernel)
        note = (
            "The command reads kallsyms only as far as its highest address, so the time for one "
            f"follows that one's place: here it is {place:.0%} of the way through the functions."
        )
    return f"{METHOD}\n\n{table(['Case', 'symtrail', 'blazesym', 'Lead'], rows)}\n\n{note}"
