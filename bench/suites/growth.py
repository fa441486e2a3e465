"""Every command and output format, on an input and on one about ten times as large."""

import json
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import harness
from bench.harness import SYMTRAIL, Command, corpus, figure, times
from bench.suites import async_tree, core, logs, profile, profile_costs, trace

TITLE = "Ten times the input"
PLACE = 90
ROUNDS = 3


@dataclass(frozen=True)
class Job:
    """The commands for one size of input, by the names of their rows."""

    size: int
    commands: dict[str, Command]
    stdin: Path | None = None


JobMaker = Callable[[Path, int], AbstractContextManager[Job]]  # from a folder and a scale


def commands(ways: list[str], *rest: str | Path) -> dict[str, Command]:
    return {f"`{way}`": [SYMTRAIL, *way.split(), *rest] for way in ways}


@contextmanager
def lookups(_: Path, scale: int) -> Iterator[Job]:
    ways = ["symbolize", "symbolize --format json", "addr2line -afiC", "llvm-addr2line -afiC"]
    ways += ["llvm-symbolizer", "llvm-symbolizer --output-style=JSON", "llvm-symbolizer --verbose"]
    count = 100_000 * scale
    yield Job(count, commands(ways, "-e", corpus("vmlinux")), harness.addresses("vmlinux", count))


@contextmanager
def crash_logs(folder: Path, scale: int) -> Iterator[Job]:
    stacks, program = logs.stacks_of("python", 2000 * scale), corpus("python")
    texts = ["".join(f"{program}[{call.returns_to:#x}]\n" for call in calls) for _, calls in stacks]
    text = "".join(f"Backtrace:\n{each}" for each in texts)
    (folder / "log").write_text(text)
    (folder / "bare").write_text(logs.log_of(stacks))
    records = (json.dumps({"log": line, "stream": "stderr"}) for line in text.splitlines(True))
    (folder / "docker").write_text("\n".join(records))
    (folder / "files").mkdir()
    for number, each in enumerate(texts):
        (folder / f"files/{number}").write_text(each)
    with tarfile.open(folder / "packed", "w:gz", compresslevel=1) as archive:
        archive.add(folder / "files", "files")

    ways = ["crash", "crash --format json", "crash --format html"]
    found = commands(ways, "-e", program, folder / "log")
    for name, kind in [
        ("bare", "bare addresses"),
        ("docker", "in Docker's JSON"),
        ("files", "a file each"),
        ("packed", "those in a tar.gz"),
    ]:
        found[f"`crash`, {kind}"] = [SYMTRAIL, "crash", "-e", program, folder / name]
    yield Job(len(stacks), found)


@contextmanager
def cores(folder: Path, scale: int) -> Iterator[Job]:
    ways = ["crash", "crash --locals", "crash --format json", "crash --format html"]
    yield Job(100 * scale, commands(ways, core.make_core(core.build(folder), 100 * scale)))


@contextmanager
def profiles(folder: Path, scale: int) -> Iterator[Job]:
    (folder / "a.cc").write_text(profile_costs.SOURCE)
    stored, pprof = folder / "a.json", folder / "a.pb.gz"
    clang: Command = [harness.tool("clang++"), "-O2", "-c", folder / "a.cc", "-o", folder / "a.o"]
    record: Command = [SYMTRAIL, "profile", f"-F{999 * scale}", "-o", stored, "-o", pprof, "--"]
    harness.measure_once([*record, *clang])

    formats = ["text", "folded", "json", "pprof", "svg", "html", "firefox"]
    found = commands([f"profile --format {name}" for name in formats], "--input", stored)
    found |= commands(["profile --diff"], stored, "--input", stored)
    found["`profile`, from pprof"] = [SYMTRAIL, "profile", "--input", pprof]
    yield Job(json.loads(stored.read_text().partition("\n")[0])["total"], found)


@contextmanager
def traces(folder: Path, scale: int) -> Iterator[Job]:
    workload = trace.build_at_least(folder, 1_000_000 * scale, bare=False)
    ways = ["show", "show --format json", "calls", "calls --format json", "calls --values"]
    ways += ["profile", "profile --lines", "profile --format svg", "mem", "mem --summary"]
    ways += ["cache", "branch", "coverage", "writer --register a0", "diff"]
    ways += [f"export --format {name}" for name in ("perfetto", "champsim", "dinero")]
    yield Job(workload.count, commands([f"trace {way}" for way in ways], workload.trace))


@contextmanager
def tasks(_: Path, scale: int) -> Iterator[Job]:
    ways = ["--each --unfold", "--locals", "--filter sleep", "--format html"]
    with async_tree.running(async_tree.SLEEPERS, str(5000 * scale)) as pid:
        yield Job(5000 * scale, commands([f"async tree {way}" for way in ways], "--pid", pid))


def least_cost(command: Command, stdin: Path | None) -> harness.Cost:
    costs = [harness.measure_once(command, stdin)]
    while len(costs) < ROUNDS and costs[0].ms < 500:
        costs.append(harness.measure_once(command, stdin))
    return min(costs, key=lambda cost: cost.ms)


def rows(unit: str, make_job: JobMaker) -> list[list[str]]:
    sizes, costs = [], []
    for scale in 1, 10:
        with tempfile.TemporaryDirectory() as folder, make_job(Path(folder), scale) as job:
            sizes.append(job.size)
            costs.append({name: least_cost(each, job.stdin) for name, each in job.commands.items()})

    small, large = costs
    return [
        [
            name,
            f"{sizes[1]:,} {unit}",
            figure(cost.ms),
            figure(cost.peak_mib),
            times(cost.ms / small[name].ms * 10 * sizes[0] / sizes[1]),
        ]
        for name, cost in large.items()
    ]


def run() -> str:
    jobs: dict[str, JobMaker] = {"addresses": lookups, "crashes": crash_logs, "threads": cores}
    with tempfile.TemporaryDirectory() as folder:
        jobs |= {"samples": profiles} if profile.is_permitted(Path(folder)) else {}
    jobs |= {"instructions": traces, "tasks": tasks}
    header = ["Command", "Larger input", "ms", "Peak MiB", "Time, to the smaller's"]
    return (
        "Each command runs on two inputs, of which one is ten times the other. Where it is only "
        "about that, the last column is scaled. The lookups are in `vmlinux`, the crashes are of "
        "`python`, the threads are in a core, and the samples are of `clang++`.\n\n"
        + harness.table(header, [row for unit, job in jobs.items() for row in rows(unit, job)])
    )
