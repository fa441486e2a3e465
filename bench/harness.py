"""What every suite needs: the corpus, the peers, and a way to time whole processes."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
SYMTRAIL = BUILD / "symtrail"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "symtrail"
DEBIAN_NAMES = ("libstdc++", "python", "libc", "ceph", "vmlinux")
CORPUS_NAMES = (*DEBIAN_NAMES, "rust", "server", "fabric")

MEANS = ("Mean of Debian's", "Mean of all")

RELEASE = "ddc42d5"  # the commit of 0.1.0

MOST_RUNS = 21
SECONDS_PER_COMMAND = 2.0  # repeat a command until it has had this long; a slower one runs once

Command = Sequence[str | Path]


class Disagreement(Exception):
    """Our answers differ from a peer's, so the times mean nothing."""


@dataclass(frozen=True)
class Cost:
    ms: float
    cpu_ms: float
    peak_mib: float


@cache
def corpus(name: str) -> Path:
    """One of CORPUS_NAMES, downloaded on first use."""
    folder = CACHE / "corpus"
    if not (folder / name).exists():
        subprocess.run(["sh", ROOT / "bench/corpus.sh", folder], check=True)
    return folder / name


def addresses(name: str, count: int) -> Path:
    """A file of seeded addresses in a corpus file's functions."""
    path = CACHE / "addresses" / f"{name}.{count}"
    if not path.exists() or path.stat().st_mtime < corpus(name).stat().st_ctime:
        path.parent.mkdir(parents=True, exist_ok=True)
        script = ROOT / "bench/addresses.py"
        path.write_text(output([sys.executable, script, corpus(name), str(count)]))
    return path


@cache
def peer(name: str) -> Path:
    """One of the drivers in bench/peers, in a release build."""
    subprocess.run(
        ["cargo", "build", "--release", "--quiet", "--bin", name],
        cwd=ROOT / "bench/peers",
        env={**os.environ, "CARGO_TARGET_DIR": str(CACHE / "peers")},
        check=True,
    )
    return CACHE / "peers/release" / name


def crate_tool(name: str, version: str, *flags: str) -> Path:
    """A crate's program, in a release build."""
    root = CACHE / "peers" / f"{name}-{version}"
    if not (root / "bin" / name).exists():
        command = ["cargo", "install", "--quiet", "--locked", f"--root={root}", *flags]
        subprocess.run([*command, f"{name}@{version}"], check=True)
    return root / "bin" / name


@cache
def released() -> Path:
    """The program of the last release, built from this repository's history."""
    source = CACHE / "peers" / f"symtrail-{RELEASE}"
    program = source / "build/symtrail"
    if not program.exists():
        source.mkdir(parents=True, exist_ok=True)
        tree = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=tree, cwd=source, check=True)
        output(["cmake", "-S", source, "-B", program.parent, "-G", "Ninja"])
        output(["cmake", "--build", program.parent, "--target", "symtrail"])
    return program


def rust_program(call: str) -> Path:
    """A program of the tests, by a call of a function in tests/support/rust.py."""
    command = [sys.executable, "-c", f"from support.rust import *; print({call})"]
    return Path(subprocess.check_output(command, cwd=ROOT / "tests", text=True).strip())


def tool(name: str) -> str:
    path = shutil.which(name)
    if not path:
        sys.exit(f"{name} is not installed")
    return path


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """No symbol server and no cache on disk, unless `extra` gives one."""
    clean = {key: value for key, value in os.environ.items() if key != "DEBUGINFOD_URLS"}
    return {**clean, "XDG_CACHE_HOME": "/nonexistent", **(extra or {})}


def output(command: Command, stdin: Path | None = None) -> str:
    with open(stdin or os.devnull) as source:
        done = subprocess.run(
            command, stdin=source, stdout=subprocess.PIPE, env=environment(), check=True
        )
    return done.stdout.decode(errors="replace")


def measure_once(
    command: Command, stdin: Path | None = None, env: Mapping[str, str] | None = None
) -> Cost:
    """One fresh process, with its output discarded."""
    with tempfile.NamedTemporaryFile("r") as result, open(stdin or os.devnull) as source:
        subprocess.run(
            [BUILD / "bench/measure", result.name, *command],
            stdin=source,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment(env),
            check=True,
        )
        ms, cpu_ms, peak_kib = map(float, result.read().split())
    return Cost(ms, cpu_ms, peak_kib / 1024)


def compare(
    commands: Mapping[str, Command],
    stdin: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> dict[str, Cost]:
    """The median cost of each command. They take turns, so that noise falls on all alike."""
    runs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(MOST_RUNS):
        for name, command in commands.items():
            if sum(run.ms for run in runs[name]) < SECONDS_PER_COMMAND * 1000:
                runs[name].append(measure_once(command, stdin, env))
    return {
        name: Cost(
            statistics.median(run.ms for run in costs),
            statistics.median(run.cpu_ms for run in costs),
            statistics.median(run.peak_mib for run in costs),
        )
        for name, costs in runs.items()
    }


def figure(value: float) -> str:
    """Three significant digits or so, with separators."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def times(ratio: float) -> str:
    return f"{figure(ratio)}x"


def mean_cells(leads: Sequence[float]) -> list[str]:
    """For a figure of each corpus file, the cells under MEANS."""
    debian = statistics.geometric_mean(leads[: len(DEBIAN_NAMES)])
    return [times(debian), f"**{times(statistics.geometric_mean(leads))}**"]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Markdown, with all columns but the first flush right."""
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
