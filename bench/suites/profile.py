"""What sampling costs its subject, how soon the names come, and how memory grows; beside perf."""

import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median, quantiles

from bench.harness import (
    BUILD,
    SYMTRAIL,
    Command,
    Disagreement,
    corpus,
    environment,
    figure,
    measure_once,
    output,
    table,
    times,
    tool,
)

TITLE = "Profiling"
PLACE = 50

STEADY = BUILD / "bench/steady"
FREQUENCIES = (99, 999)
ROUNDS = 5
SLICES = 4
LEAST_OVERLAP = 0.6
NOT_PERMITTED = "Not measured: this suite needs the capabilities CAP_BPF and CAP_PERFMON."

# Two seconds of varied work. It leaves the time of its end, which is the end of sampling.
SCRIPT = """
import ast, inspect, json, os, re, sys, time
source = inspect.getsource(ast)
while time.process_time() < 2:
    tree = ast.parse(source)
    compile(tree, "ast", "exec")
    json.loads(json.dumps(sorted(re.findall(r"\\w+", ast.dump(tree)))))
with open(sys.argv[1], "w") as end:
    end.write(str(time.monotonic()))
os._exit(0)
"""


def ours(result: Path, frequency: int, *flags: str) -> Command:
    return [SYMTRAIL, "profile", "--format=folded", "-o", result, f"-F{frequency}", *flags, "--"]


def perf(result: Path, frequency: int, *flags: str) -> Command:
    quickly = ["-q", "--no-buildid-cache", "--no-bpf-event"]
    return [tool("perf"), "record", *quickly, "-o", result, f"-F{frequency}", *flags, "--"]


def is_permitted(folder: Path) -> bool:
    trial = [*ours(folder / "folded", 99, "--backend=bpf"), "true"]
    return subprocess.run(trial, env=environment(), capture_output=True).returncode == 0


def slowdown(folder: Path) -> str:
    result = folder / "result"
    profilers = {
        "symtrail": (ours, ["--backend=bpf"]),
        "symtrail `--no-symbolize`": (ours, ["--backend=bpf", "--no-symbolize"]),
        "symtrail `--unwind fp`": (ours, ["--backend=bpf", "--unwind=fp"]),
        "symtrail `--backend perf`": (ours, ["--backend=perf"]),
        "`perf record -g`": (perf, ["-g"]),
    }

    prefixes: dict[tuple[str, int], Command] = {("alone", 0): []}
    for name, (command, flags) in profilers.items():
        prefixes |= {(name, each): command(result, each, *flags) for each in FREQUENCIES}
    slices: dict[tuple[str, int], list[float]] = {key: [] for key in prefixes}
    for _ in range(ROUNDS):
        for key, prefix in prefixes.items():
            slices[key] += map(float, output([*prefix, STEADY, str(SLICES)]).split())

    ms = {key: quantiles(values)[0] for key, values in slices.items()}
    rows = [
        [name, *(f"{ms[name, each] / ms['alone', 0] - 1:.1%}" for each in FREQUENCIES)]
        for name in profilers
    ]
    return table(["Slowdown", *(f"{each} Hz" for each in FREQUENCIES)], rows)


def ms_after_subject(prefix: Command, folder: Path) -> float:
    output([*prefix, corpus("python"), "-c", SCRIPT, folder / "end"])
    return 1000 * (time.monotonic() - float((folder / "end").read_text()))


def check_agreement(folded: str, script: str) -> None:
    """These are two runs of 2,000 samples, so the functions' shares can only be much alike."""
    our_counts: Counter[str] = Counter()
    for line in folded.splitlines():
        stack, count = line.rsplit(" ", 1)
        whole = [name for name in stack.split(";") if not name.endswith("_[i]")]
        our_counts[whole[-1].removesuffix("_[k]")] += int(count)
    their_counts: Counter[str] = Counter()
    for sample in script.split("\n\n"):
        frames = [line for line in sample.splitlines()[1:] if not line.endswith("(inlined)")]
        their_counts.update(line.split()[1].split("+")[0] for line in frames[:1])
    overlap = sum(
        min(count / our_counts.total(), their_counts[name] / their_counts.total())
        for name, count in our_counts.items()
    )
    if overlap < LEAST_OVERLAP:
        raise Disagreement(f"only {overlap:.0%} of the time is in the same functions as for perf")


def wait_for_names(folder: Path) -> str:
    result, data = folder / "folded", folder / "perf.data"
    rows = []
    for name, our_flag, perf_flag in (
        ("Unwound", "--unwind=auto", "--call-graph=dwarf,32768"),
        ("Frame pointers", "--unwind=fp", "-g"),
    ):
        bare_ms = ms_after_subject(ours(result, 999, our_flag, "--no-symbolize"), folder)
        our_ms = median(ms_after_subject(ours(result, 999, our_flag), folder) for _ in range(3))
        ms_after_subject(perf(data, 999, perf_flag), folder)
        start = time.monotonic()
        script = output([tool("perf"), "script", "--inline", "-i", data])
        perf_ms = 1000 * (time.monotonic() - start)
        check_agreement(result.read_text(), script)
        rows.append([name, *map(figure, (bare_ms, our_ms, perf_ms)), times(perf_ms / our_ms)])
    header = ["Stacks", "`--no-symbolize` ms", "symtrail ms", "`perf script --inline` ms", "Faster"]
    return table(header, rows)


def memory(folder: Path) -> str:
    rows = []
    for seconds in (1, 6):
        flags = [f"-d{seconds}", "--unwind=fp"]
        cost = measure_once([*ours(folder / "folded", 9999, *flags), STEADY, "1000000"])
        lines = (folder / "folded").read_text().splitlines()
        samples = sum(int(line.rsplit(" ", 1)[1]) for line in lines)
        rows.append([f"{seconds} s", figure(samples), figure(cost.peak_mib)])
    return table(["At 9,999 Hz", "Samples", "Peak MiB"], rows)


def run() -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not is_permitted(folder):
            return NOT_PERMITTED
        return (
            "How much longer `bench/steady.c` takes for the same work while it is sampled, twenty "
            "calls deep. The profilers take turns. Each figure compares the lower quartile of "
            f"{ROUNDS * SLICES} slices of work with that of runs alone.\n\n"
            f"{slowdown(folder)}\n\n"
            "The wait after two seconds of the debug build of Python at 999 Hz. Ours runs from the "
            "subject's exit to symtrail's, with folded stacks and inlines written. For perf it is "
            "`perf script` alone, without the end of `perf record` or a script to fold stacks. "
            "This build keeps no frame pointers, so by those both tools get one user frame.\n\n"
            f"{wait_for_names(folder)}\n\n"
            "Memory, where nearly all samples have the same stack.\n\n"
            f"{memory(folder)}\n"
        )
