"""From a perf.data to folded stacks with inlines, beside perf script."""

import subprocess
import tempfile
from pathlib import Path

from bench.harness import (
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

TITLE = "Reading perf.data"
PLACE = 52

ROUNDS = 5
WAYS = ("--call-graph=dwarf", "--call-graph=dwarf --no-buildid-cache", "-g")
SCRIPT = """
import ast, inspect, json, re, time
source = inspect.getsource(ast)
while time.process_time() < 3:
    tree = ast.parse(source)
    compile(tree, "ast", "exec")
    json.loads(json.dumps(sorted(re.findall(r"\\w+", ast.dump(tree)))))
"""


def row(name: str, data: Path, cache: Command) -> list[str]:
    ours: Command = [*cache, SYMTRAIL, "profile", "--format=folded", "--input", data]
    theirs: Command = [*cache, tool("perf"), "script", "--inline", "-i", data]
    samples = sum(int(line.rsplit(" ", 1)[1]) for line in output(ours).splitlines())
    listed = len(output([tool("perf"), "script", "-G", "-F", "tid", "-i", data]).split())
    if samples != listed:
        raise Disagreement(f"we read {samples} samples, and perf {listed}")

    cost = sorted((measure_once(ours) for _ in range(ROUNDS)), key=lambda each: each.ms)[
        ROUNDS // 2
    ]
    peer = measure_once(theirs)
    return [name, figure(samples), figure(cost.ms), figure(peer.ms), times(peer.ms / cost.ms)]


def run() -> str:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "perf.data"
        for number, flags in enumerate(WAYS):
            cache: Command = [tool("env"), f"HOME={folder}/{number}"]
            Path(folder, str(number)).mkdir()
            record: Command = [*cache, tool("perf"), "record", "-q", "-F999", *flags.split()]
            command: Command = [*record, "-o", data, corpus("python"), "-c", SCRIPT]
            if subprocess.run(command, env=environment(), capture_output=True).returncode != 0:
                return "Not measured: `perf record` is not permitted here."
            rows.append(row(f"`{flags}`", data, cache))
    return (
        "Three seconds of the debug build of Python, recorded by perf at 999 Hz. We write folded "
        "stacks with inlines. perf's time is that of `perf script --inline` alone, with no script "
        "to fold its output. This build keeps no frame pointers, so with `-g` both tools get one "
        "user frame, and perf looks up no inlines. Unless it is told not to, `perf record` saves "
        "the kernel's symbols; without that copy, most of our time goes to `/proc/kallsyms`.\n\n"
        + table(["Recorded with", "Samples", "symtrail, ms", "perf script, ms", "Faster by"], rows)
    )
