"""A large batch through the Python package."""

import shutil
import sys
import tempfile
from pathlib import Path

from bench import harness
from bench.harness import BUILD, ROOT, figure, times

TITLE = "Python"
PLACE = 31

COUNT = 1_000_000
FILES = ("python", "vmlinux")

# Prints the milliseconds of the call alone.
CLIENT = """
import array, sys, time
sys.path.insert(0, sys.argv[1])
import symtrail
addresses = array.array("Q", (int(line, 16) for line in sys.stdin))
look_up = getattr(symtrail.Symbolizer().open_file(sys.argv[2]), sys.argv[3])
start = time.perf_counter()
results = look_up(addresses)
print((time.perf_counter() - start) * 1000)
"""


def cost(folder: str, name: str, method: str) -> tuple[float, float]:
    command: harness.Command = [sys.executable, "-c", CLIENT, folder, harness.corpus(name), method]
    given = harness.addresses(name, COUNT)
    ms = sorted(float(harness.output(command, given)) for _ in range(3))[1]
    return ms, harness.measure_once(command, given).peak_mib


def run() -> str:
    harness.output([harness.tool("cmake"), "--build", BUILD, "--target", "symtrail_python"])
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "python/symtrail", Path(folder, "symtrail"))
        shutil.copy(BUILD / "_native.abi3.so", Path(folder, "symtrail"))
        for name in FILES:
            objects, columns = (cost(folder, name, each) for each in ("lookup", "lookup_columns"))
            cells = [f"{figure(ms)} / {mib:,.0f}" for ms, mib in (objects, columns)]
            gains = " / ".join(times(a / b) for a, b in zip(objects, columns, strict=True))
            rows.append([name, *cells, gains])

    return "\n\n".join(
        [
            f"One cold call for {COUNT:,} addresses: its milliseconds, and the process's peak MiB.",
            harness.table(["File", "`lookup`", "`lookup_columns`", "Gain"], rows),
        ]
    )
