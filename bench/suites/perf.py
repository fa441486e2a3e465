"""perf report with source lines, which runs whichever addr2line is first on PATH."""

import os
import subprocess
import tempfile
from pathlib import Path

from bench.harness import BUILD, Disagreement, compare, corpus, figure, output, table, times, tool

TITLE = "perf report through the links"
PLACE = 45

OURS, GNU, NO_LINES = "symtrail's addr2line", "GNU addr2line", "no source lines"
LEAST_AGREEMENT = 0.9

# Builtin modules only, so that the corpus file needs no library of its own.
WORKLOAD = """
for round in range(5):
    table = {str(i): [i * 1.5, (i, round), b"x" * (i % 9)] for i in range(20000)}
    words = sorted(repr(value).upper().split(",") for value in table.values())
    exec(compile("def f(x): return [y * 2 for y in x if y]\\n" * 200, "f", "exec"))
"""

METHOD = """\
`perf record -e cpu-clock` samples a debug build of Python while it runs a short script. The table
has the time of `perf report --stdio --sort srcline` on its {samples:,} samples, with each
`addr2line` first on `PATH`, and for scale, that of `--sort sym`, which runs none. perf writes one
address and waits for the answer, so nothing is batched. The two reports give {agreement:.1%} of the
samples the same file and line.
"""


def samples_by_line(report: str) -> dict[str, int]:
    rows = (line.split() for line in report.splitlines() if not line.startswith("#"))
    return {row[2]: int(row[1]) for row in rows if len(row) > 2}


def run() -> str:
    perf, python = tool("perf"), corpus("python")
    with tempfile.TemporaryDirectory() as folder:
        data, program = Path(folder, "perf.data"), Path(folder, "python")
        program.write_bytes(python.read_bytes())
        program.chmod(0o700)
        record = [perf, "record", "-q", "--no-buildid-cache", "-e", "cpu-clock:u", "-o", str(data)]
        subprocess.run([*record, program, "-IS", "-c", WORKLOAD], check=True)

        def report(path: str, key: str) -> list[str]:
            flags = ["--stdio", "-n", "--dsos=python", "-i", str(data), f"--sort={key}"]
            return ["env", f"PATH={path}", f"HOME={folder}", "perf", "report", *flags]

        system = os.environ["PATH"]
        commands = {
            OURS: report(f"{BUILD / 'links'}:{system}", "srcline"),
            GNU: report(system, "srcline"),
            NO_LINES: report(system, "sym"),
        }
        ours, theirs = (samples_by_line(output(commands[name])) for name in (OURS, GNU))
        costs = compare(commands)

    samples = sum(theirs.values())
    agreement = sum(min(count, ours.get(line, 0)) for line, count in theirs.items()) / samples
    if agreement < LEAST_AGREEMENT:
        raise Disagreement(f"only {agreement:.1%} of the samples have the same line as with GNU's")
    rows = [[name, figure(cost.ms), times(costs[GNU].ms / cost.ms)] for name, cost in costs.items()]
    method = METHOD.format(samples=samples, agreement=agreement)
    return f"{method}\n{table(['perf report with', 'ms', 'Faster than GNU'], rows)}"
