"""Making an index, against llvm-gsymutil; and lookups from it, against peers that read DWARF."""

import os
import tempfile
from pathlib import Path

from bench import harness
from bench.harness import SYMTRAIL, Disagreement, figure, times

TITLE = "Index"
PLACE = 30

LOOKUPS = 1000
PEERS = ("peer-gimli", "peer-blazesym")


def check(name: str, index: Path) -> None:
    addresses = harness.addresses(name, LOOKUPS)
    ours, expected = (
        harness.output([SYMTRAIL, "addr2line", "-afiCe", path], addresses)
        for path in (index, harness.corpus(name))
    )
    if ours != expected:
        raise Disagreement(f"{name}: the index answers differently from the file")


def making(name: str, index: Path) -> list[str]:
    path, gsym = harness.corpus(name), index.with_suffix(".gsym")
    convert = [harness.tool("llvm-gsymutil-19"), "--quiet", "--convert", str(path), "-o", str(gsym)]
    costs = harness.compare(
        {
            "ours": [SYMTRAIL, "index", path, "-o", index],
            "gsym": [*convert, f"--num-threads={len(os.sched_getaffinity(0))}"],
        }
    )
    check(name, index)
    ours, theirs = costs["ours"].ms, costs["gsym"].ms
    our_size, their_size = (each.stat().st_size / 1e6 for each in (index, gsym))
    sizes = [f"{our_size:.2f}", f"{their_size:.2f}", times(our_size / their_size)]
    return [name, figure(ours), figure(theirs), times(theirs / ours), *sizes]


def looking_up(name: str, index: Path) -> list[str]:
    commands: dict[str, harness.Command] = {"ours": [SYMTRAIL, "addr2line", "-afiCe", index]}
    commands |= {peer: [harness.peer(peer), "cold", harness.corpus(name)] for peer in PEERS}
    costs = harness.compare(commands, harness.addresses(name, LOOKUPS))
    ratio = min(costs[peer].ms for peer in PEERS) / costs["ours"].ms
    return [name, *(figure(cost.ms) for cost in costs.values()), times(ratio)]


def run() -> str:
    with tempfile.TemporaryDirectory() as folder:
        made = [making(name, Path(folder, name)) for name in harness.CORPUS_NAMES]
        found = [looking_up(name, Path(folder, name)) for name in ("ceph", "vmlinux")]

    sizes = ["Index, MB", "GSYM, MB", "Size ratio"]
    return "\n\n".join(
        [
            "`symtrail index` and `llvm-gsymutil --convert`, each on all cores. An index also "
            "holds columns, discriminators, aliases and data symbols, which GSYM does not.",
            harness.table(["File", "symtrail, ms", "gsymutil, ms", "Faster by", *sizes], made),
            f"{LOOKUPS:,} addresses in a fresh process, with inlines and demangling: symtrail "
            "from the index, and the peers from DWARF.",
            harness.table(
                ["File", "symtrail, ms", "gimli, ms", "blazesym, ms", "Faster by"], found
            ),
        ]
    )
