"""Making an index and looking addresses up in it, beside GSYM and Sentry's symcache."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench import agreement, harness
from bench.harness import BUILD, CORPUS_NAMES, MEANS, SYMTRAIL, Command, Disagreement, figure, times

TITLE = "Index"
PLACE = 30

COUNTS = (1, 1_000, 100_000)
LEAST_AGREEMENT = 0.9


@dataclass(frozen=True)
class Indexes:
    name: str
    ours: Path
    gsym: Path
    symcache: Path
    load_address: str

    def peers(self, mode: str) -> dict[str, Command]:
        return {
            "symcache": [harness.peer("peer-symcache"), mode, self.symcache, self.load_address],
            "GSYM": [harness.peer("peer-blazesym"), mode, self.gsym],
        }


def check(made: Indexes) -> None:
    given = harness.addresses(made.name, COUNTS[1])
    ours, expected = (
        harness.output([SYMTRAIL, "symbolize", "--format=json", "-e", path], given)
        for path in (made.ours, harness.corpus(made.name))
    )
    frames = [*map(agreement.our_frames, agreement.parse_ours(ours))]
    if frames != [*map(agreement.our_frames, agreement.parse_ours(expected))]:
        raise Disagreement(f"{made.name}: the index answers differently from the file")

    def line(chain: list[agreement.Frame]) -> str:
        return chain[0].place.split(":")[-2] if chain else "0"

    for peer, command in made.peers("cold").items():
        theirs = agreement.parse_llvm(harness.output(command, given))
        same = sum(line(a) == line(b) for a, b in zip(frames, theirs, strict=True))
        if same < LEAST_AGREEMENT * len(frames):
            raise Disagreement(f"{made.name}: only {same} lines equal {peer}'s")


def make(name: str, folder: Path) -> tuple[Indexes, list[str]]:
    path = harness.corpus(name)
    files = [folder / f"{name}.{ending}" for ending in ("stidx", "gsym", "symcache")]
    threads = f"--num-threads={len(os.sched_getaffinity(0))}"
    gsymutil = harness.tool("llvm-gsymutil-19")
    commands: dict[str, Command] = {
        "ours": [SYMTRAIL, "index", path, "-o", files[0]],
        "gsym": [gsymutil, "--quiet", "--convert", path, "-o", files[1], threads],
        "symcache": [harness.peer("peer-symcache"), "make", path, files[2]],
    }
    ours, *theirs = (cost.ms for cost in harness.compare(commands).values())
    made = Indexes(name, files[0], files[1], files[2], harness.output(commands["symcache"]).strip())
    check(made)

    sizes = " / ".join(figure(file.stat().st_size / 1e6) for file in files)
    return made, [name, *map(figure, [ours, *theirs]), times(min(theirs) / ours), sizes]


def cold_leads(made: Indexes, count: int) -> dict[str, float]:
    ours: Command = [SYMTRAIL, "symbolize", "-e", made.ours]
    commands = {"ours": ours, **made.peers("cold")}
    costs = harness.compare(commands, harness.addresses(made.name, count))
    return {peer: costs[peer].ms / costs["ours"].ms for peer in made.peers("cold")}


def warm_leads(made: Indexes) -> dict[str, float]:
    given = harness.addresses(made.name, COUNTS[-1])
    ours = float(harness.output([BUILD / "bench/warm", made.ours, "warm-raw", "1"], given))
    peers = made.peers("warm-raw")
    return {peer: float(harness.output(command, given)) / ours for peer, command in peers.items()}


def lookup_rows(label: str, leads: list[dict[str, float]]) -> list[list[str]]:
    by_peer = {peer: [each[peer] for each in leads] for peer in leads[0]}
    return [
        [f"{label}, {peer}", *map(times, row), *harness.mean_cells(row)]
        for peer, row in by_peer.items()
    ]


def run() -> str:
    with tempfile.TemporaryDirectory() as folder:
        made = [make(name, Path(folder)) for name in CORPUS_NAMES]
        rows = []
        for count in COUNTS:
            rows += lookup_rows(f"{count:,}", [cold_leads(each, count) for each, _ in made])
        rows += lookup_rows("Warm", [warm_leads(each) for each, _ in made])

    header = ["File", "symtrail, ms", "gsymutil, ms", "symcache, ms", "Faster by", "MB of each"]
    return "\n\n".join(
        [
            "`symtrail index` and `llvm-gsymutil --convert` on all cores, and the `symbolic` "
            "crates' symcache on one. An index also holds columns, discriminators, aliases, data "
            "symbols and checksums, which the others do not.",
            harness.table(header, [row for _, row in made]),
            "Our lead in lookups from these files, with blazesym reading GSYM. The first rows are "
            "of a fresh process, with inlines and demangling; the warm ones have mangled names. We "
            "verify each part that we read, and the peers none.",
            harness.table(["Addresses, peer", *CORPUS_NAMES, *MEANS], rows),
        ]
    )
