"""Recording and reading RISC-V traces, against QEMU's own text log; and the embedded ring."""

import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench import harness
from bench.harness import BUILD, ROOT, SYMTRAIL, Command, Disagreement, figure, times

TITLE = "RISC-V traces"
PLACE = 70

EMULATOR = BUILD / "examples/emulator"
RUNTIME = ROOT / "tests/programs/riscv"
LENGTH = 100_000_000
PREFIX = 4_000_000  # QEMU's log of the whole would take minutes, and 7 GB
RING_TURNS = 21


@dataclass(frozen=True)
class Workload:
    elf: Path
    bare: bool
    count: int

    @property
    def trace(self) -> Path:
        return self.elf.with_suffix(".trace")

    @property
    def log(self) -> Path:
        return self.elf.with_suffix(".log")


def recording(elf: Path) -> Command:
    return [SYMTRAIL, "trace", "record", "-o", elf.with_suffix(".trace"), elf]


def build(folder: Path, rounds: int, bare: bool) -> Workload:
    """Compiles the workload, and records it once."""
    elf = folder / f"{'bare' if bare else 'user'}-{rounds}.elf"
    flags = "-march=rv32im -misa-spec=2.2 -mabi=ilp32 -g -O2 -fno-inline -ffreestanding -nostdlib"
    flags += f" -Wl,--no-warn-rwx-segments,--defsym=BASE={0x80000000 if bare else 0x10000}"
    flags += f" -DROUNDS={rounds} {'-DBARE' if bare else ''}"
    files = ["-T", RUNTIME / "link.ld", RUNTIME / "start.S", ROOT / "bench/guest/workload.c"]
    compiler = harness.tool("riscv64-unknown-elf-gcc")
    harness.output([compiler, *flags.split(), *map(str, files), "-lgcc", "-o", elf])

    said = subprocess.run(recording(elf), capture_output=True, text=True, check=True).stderr
    _, found, count = said.partition("exited with status 0; ")
    if not found:
        raise Disagreement(f"the workload failed: {said}")
    return Workload(elf, bare, int(count.split()[0].replace(",", "")))


def build_at_least(folder: Path, count: int, bare: bool) -> Workload:
    workload = build(folder, rounds := 2, bare)
    while workload.count < count:
        workload = build(folder, rounds := rounds * count // workload.count + 1, bare)
    return workload


def logging(workload: Workload) -> Command:
    flags = ["-singlestep", "-d", "exec,nochain", "-D", str(workload.log)]
    if not workload.bare:
        return [harness.tool("qemu-riscv32"), *flags, workload.elf]
    machine = ["-M", "virt", "-bios", "none", "-display", "none", "-kernel", str(workload.elf)]
    return [harness.tool("qemu-system-riscv32"), *flags, *machine]


def reading(command: str, workload: Workload, log: Path) -> Command:
    return [SYMTRAIL, "trace", command, "--elf", workload.elf, log]


def check(prefix: Workload) -> None:
    with open(prefix.log, "rb") as log:
        logged = sum(line.startswith(b"Trace") - line.startswith(b"Stopped") for line in log)
    if logged != prefix.count:
        raise Disagreement(f"QEMU logs {logged} instructions, and we record {prefix.count}")
    trees = {harness.output(reading("calls", prefix, log)) for log in (prefix.log, prefix.trace)}
    if len(trees) != 1:
        raise Disagreement("the calls in QEMU's log differ from those in our recording")


def against_qemu(whole: Workload, prefix: Workload) -> list[str]:
    writing = harness.measure_once(logging(prefix))
    check(prefix)
    costs = harness.compare(
        {
            "record": recording(whole.elf),
            "calls": reading("calls", whole, whole.trace),
            "profile": reading("profile", whole, whole.trace),
            "text": reading("profile", prefix, prefix.log),
        }
    )
    our_rate, their_rate = whole.count / costs["record"].ms / 1e3, prefix.count / writing.ms / 1e3
    our_size = whole.trace.stat().st_size / whole.count
    their_size = prefix.log.stat().st_size / prefix.count
    return [
        f"{their_rate:.2f}",
        figure(our_rate),
        times(our_rate / their_rate),
        times(writing.cpu_ms / prefix.count / (costs["record"].cpu_ms / whole.count)),
        figure(their_size),
        f"{our_size:.3f}",
        times(their_size / our_size),
        times(costs["record"].ms / costs["calls"].ms),
        times(costs["record"].ms / costs["profile"].ms),
        times(writing.ms / costs["text"].ms),
    ]


MEASURES = (
    "QEMU's log, million instructions/s",
    "`trace record`, million instructions/s",
    "Faster by",
    "Less processor time by",
    "QEMU's log, bytes an instruction",
    "Our file, bytes an instruction",
    "Smaller by",
    "`trace calls`: faster than recording by",
    "`trace profile`: faster than recording by",
    "`trace profile` on QEMU's log: faster than QEMU wrote it by",
)


def ring_table(workload: Workload) -> str:
    """The effect is near the noise, so the two take more turns than `compare` would give them."""
    commands: list[Command] = [[EMULATOR, "--ring", "0", workload.elf], [EMULATOR, workload.elf]]
    turns = [[harness.measure_once(each).ms for each in commands] for _ in range(RING_TURNS)]
    off, on = (statistics.median(column) for column in zip(*turns, strict=True))
    slowdown = statistics.median(second / first - 1 for first, second in turns)
    header = ["Emulator", "Tracing off, ms", "Ring and call stack, ms", "Slower by"]
    return harness.table(header, [["RV32IM", figure(off), figure(on), f"{slowdown:.1%}"]])


def memory_table(prefix: Workload, whole: Workload) -> str:
    def peaks(workload: Workload) -> dict[str, float]:
        copy = workload.elf.with_suffix(".copy")
        commands: dict[str, Command] = {
            "`trace record`, or its QEMU": recording(workload.elf),
            "`trace calls`": reading("calls", workload, workload.trace),
            "`trace profile`": reading("profile", workload, workload.trace),
            "The emulator with the ring": [EMULATOR, workload.elf],
            "The emulator, recording": [EMULATOR, "--record", copy, workload.elf],
        }
        return {name: harness.measure_once(each).peak_mib for name, each in commands.items()}

    short, long = peaks(prefix), peaks(whole)
    lengths = [f"{each.count / 1e6:.0f} million instructions" for each in (prefix, whole)]
    rows = [[name, figure(short[name]), figure(long[name])] for name in short]
    return harness.table(["Peak memory, MiB", *lengths], rows)


def run() -> str:
    with tempfile.TemporaryDirectory() as name:
        columns = []
        for bare in (False, True):
            whole, prefix = (build_at_least(Path(name), count, bare) for count in (LENGTH, PREFIX))
            columns.append(against_qemu(whole, prefix))
            prefix.log.unlink()
        ring, memory = ring_table(whole), memory_table(prefix, whole)

    rows = zip(MEASURES, *columns, strict=True)
    return "\n\n".join(
        [
            f"`bench/guest/workload.c` for RV32IM, {whole.count:,} instructions: hashing, sorting, "
            "compression, trees, matrices, an interpreter and software floating point, on data "
            "that never repeats. It is built with `-O2 -fno-inline`, so that it makes calls as "
            "often as a program of many files. The peer is QEMU's `-singlestep -d exec,nochain` "
            f"log, whose rate and size are taken once, on the first {prefix.count:,} instructions. "
            "Our file also holds each instruction's bits and memory accesses, which the log lacks.",
            harness.table(["Measure", "Linux program", "Bare machine"], rows),
            f"`examples/emulator` on the same workload, the median of {RING_TURNS} turns.",
            ring,
            memory,
        ]
    )
