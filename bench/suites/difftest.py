"""Our RISC-V model as a reference, against Spike."""

import json
import statistics
import tempfile
from pathlib import Path

from bench import harness
from bench.harness import BUILD, ROOT, SYMTRAIL, Command, Disagreement, figure, times
from bench.suites.trace import build_at_least

TITLE = "DiffTest"
PLACE = 71

STEPS = 20_000_000
LOGGED = 2_000_000
TURNS = 5


def spike_folder() -> Path:
    wheel = harness.output([ROOT / "scripts/install-packages", "--pip", "spike"]).strip()
    return Path(wheel) / "riscv/data"


def spike_reference(folder: Path, spike: Path) -> Path:
    library = folder / "spike.so"
    flags = "-std=c++20 -O2 -shared -fPIC -D_GLIBCXX_USE_CXX11_ABI=0".split()
    flags += [f"-I{spike}/include", f"-L{spike}/lib", f"-Wl,-rpath,{spike}/lib"]
    source = ROOT / "bench/spike/reference.cc"
    harness.output([harness.tool("g++"), *flags, source, "-lriscv", "-o", library])
    return library


def step_row(elf: Path, spike: Path) -> list[str]:
    image = elf.with_suffix(".bin")
    harness.output([harness.tool("riscv64-unknown-elf-objcopy"), "-Obinary", elf, image])
    references = [spike_reference(elf.parent, spike), BUILD / "difftest-rv32.so"]
    turns = [
        [harness.output([BUILD / "bench/lockstep", each, image, str(STEPS)]) for each in references]
        for _ in range(TURNS)
    ]
    if len({said.split()[1] for turn in turns for said in turn}) != 1:
        raise Disagreement("Spike's registers differ from the model's")

    theirs, ours = (
        statistics.median(float(said.split()[0]) for said in column)
        for column in zip(*turns, strict=True)
    )
    return [
        "A lockstep step and a register read",
        figure(theirs),
        figure(ours),
        times(theirs / ours),
    ]


def log_row(elf: Path, spike: Path) -> list[str]:
    log = elf.with_suffix(".log")
    flags = ["--isa=rv32im", "-m128", "--log-commits", f"--instructions={LOGGED}", f"--log={log}"]
    writing: Command = [spike / "bin/spike", *flags, elf]
    checking: Command = [SYMTRAIL, "trace", "diff", "--elf", elf, log]
    harness.measure_once(writing)
    result = json.loads(harness.output([*checking, "--format", "json"]))
    if result["compared"] != LOGGED or "registers" not in result["fields"]:
        raise Disagreement(f"the check of Spike's log gave {result}")

    costs = harness.compare({"theirs": writing, "ours": checking})
    theirs, ours = (costs[name].ms * 1e6 / LOGGED for name in ("theirs", "ours"))
    return [
        "Spike writes a commit log; we check it",
        figure(theirs),
        figure(ours),
        times(theirs / ours),
    ]


def run() -> str:
    spike = spike_folder()
    with tempfile.TemporaryDirectory() as name:
        elf = build_at_least(Path(name), STEPS, bare=True).elf
        rows = [step_row(elf, spike), log_row(elf, spike)]
    return "\n\n".join(
        [
            f"The workload above, on a bare RV32IM machine: {STEPS:,} steps through NEMU's "
            f"interface, and a log of {LOGGED:,} instructions. Spike is the build in PyPI's "
            "`spike` wheel. Both references give the same registers.",
            harness.table(["ns an instruction", "Spike", "symtrail", "Faster by"], rows),
        ]
    )
