"""Where the time of a lookup goes, and what no design could save."""

import re
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.harness import BUILD, SYMTRAIL, Command, output

CHDR_SIZE = 24
PROFILED_MS = 400

# A sample belongs to the first phase that matches its stack.
PHASES = {
    "kernel": r"_\[k\]",
    "inflating": r"isal|decode_huffman|adler32",
    "line tables": r"st_line_",
    "symbols": r"st_module_symbols|load_symbols",
    "tables": r"st_builder_|st_sparse_|st_cu_map_",
    "DIEs": r"st_dwarf_",
    "names": r"st_resolve_",
    "lookups": r"st_lookup_block",
    "output": r"format_share",
    "planning": r"st_plans_|st_take_",
    "other": r"",
}


def floors(path: Path, index: Path, count: int) -> dict[str, Command]:
    """Processes that each do only a part of the work for so many addresses."""
    if count == 1:
        return {"start": [SYMTRAIL, "--version"]}
    parts: dict[str, Command] = {"index": [SYMTRAIL, "symbolize", "-e", index]}
    pattern = r"\.debug_info +\w+ +\w+ (\w+) \w+ \w+ +C "
    if found := re.search(pattern, output(["readelf", "-SW", path])):
        parts["inflate"] = [BUILD / "bench/inflate", path, str(int(found[1], 16) + CHDR_SIZE)]
    return parts


def profile(command: Command, stdin: Path, cpu_ms: float) -> str:
    """The largest shares of the command's processor time, by `symtrail profile`."""
    loop = f'for _ in $(seq {1 + int(PROFILED_MS / cpu_ms)}); do "$@" <"$0" >/dev/null; done'
    with TemporaryDirectory() as folder:
        stacks = Path(folder, "stacks.folded")
        output(
            [SYMTRAIL, "profile", "-F9999", "-o", stacks, "--", "sh", "-c", loop, stdin, *command]
        )
        lines = [line for line in stacks.read_text().splitlines() if line.startswith("symtrail;")]

    samples: Counter[str] = Counter()
    for line in lines:
        phase = next(name for name, pattern in PHASES.items() if re.search(pattern, line))
        samples[phase] += int(line.rpartition(" ")[2])
    return ", ".join(f"{name} {n / samples.total():.0%}" for name, n in samples.most_common(4))
