"""Addresses in the corpus files, from a fresh process and warm, beside four peers."""

from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from bench import agreement, chart, floors
from bench.harness import (
    BUILD,
    CORPUS_NAMES,
    MEANS,
    ROOT,
    SYMTRAIL,
    Command,
    Cost,
    Disagreement,
    addresses,
    compare,
    corpus,
    figure,
    mean_cells,
    output,
    peer,
    table,
    times,
    tool,
)

TITLE = "Lookups in a file"
PLACE = 0

COUNTS = (1, 1_000, 100_000)
PROFILED_FILES = 2  # for each count, those with the smallest lead
WARM_TURNS = 3  # other tenants of the last cache can double the time of one
OURS, ONE_JOB = "symtrail", "--jobs 1"
CRATES = {"gimli": "peer-gimli", "blazesym": "peer-blazesym"}
PEERS = (*CRATES, "llvm-symbolizer", "GNU addr2line")
KINDS = {
    "Equal to LLVM": agreement.SAME,
    "Outer symbol": agreement.OUTER_SYMBOL,
    "Outer label": agreement.OUTER_LABEL,
    "Other": agreement.DIFFERENT,
}
LEAST_CRATE_AGREEMENT = 0.99

METHOD = """\
`bench/corpus.sh` gets eight files. Five are debug builds from Debian 12: `libstdc++` (C++),
`python` (C), `libc` (C and assembly, zlib), `ceph` (C++, zlib, 146 MiB of `.debug_info`) and
`vmlinux` (C, 157 MiB). `rust` is the library in Sentry's `symbolic` wheel (LTO, 22 MiB), and
`server` a debug build of miniserve. `fabric` is React Native's renderer, as clang built it for
Android, and has no `.debug_aranges`. Means are geometric. Addresses are drawn evenly from
the bytes of their functions. Each tool reads them from a file and prints function, file, line and
inlines, demangled, with no cache on disk. The peers are the `addr2line` (gimli) and `blazesym`
crates, through the drivers in `bench/peers` (release builds with LTO, zlib-rs and buffered output),
llvm-symbolizer 19 and GNU addr2line. They use one thread each."""

FLOORS = """\
The next table has the lead if a lookup took only the time of its floor. For one address, that is a
process that only starts. For more, it is one that answers from an index, and so looks up, demangles
and prints, but parses nothing; or if that takes longer, one that only inflates `.debug_info`, which
one thread must do from end to end."""

SHARES = """\
This is where the processor time goes in the cells with the smallest lead. *Kernel* is mostly
copying from the page cache, and mapping and unmapping pages."""

Cells = dict[tuple[str, int], dict[str, Cost]]


def commands(path: Path) -> dict[str, Command]:
    return {
        OURS: [SYMTRAIL, "symbolize", "-e", path],
        ONE_JOB: [SYMTRAIL, "symbolize", "--jobs", "1", "-e", path],
        **{name: [peer(driver), "cold", path] for name, driver in CRATES.items()},
        "llvm-symbolizer": [tool("llvm-symbolizer-19"), "--no-debuginfod", "-e", path],
        "GNU addr2line": [tool("addr2line"), "-Cfi", "-e", path],
    }


def line_numbers(frames: list[agreement.Frame]) -> list[str]:
    return [frame.place.split(":")[-2] for frame in frames] or ["0"]


def check_answers(name: str) -> list[str]:
    """A row of the table of agreement. It raises Disagreement where we cannot explain one."""
    run_with, given = commands(corpus(name)), addresses(name, COUNTS[-1])
    ours = agreement.parse_ours(output([*run_with[OURS], "--no-demangle", "--format=json"], given))
    llvm = agreement.parse_llvm(output([*run_with["llvm-symbolizer"], "--no-demangle"], given))
    kinds, unexplained = agreement.compare_with_llvm(corpus(name), ours, llvm)
    if unexplained:
        raise Disagreement(f"{name}: {len(unexplained)} differ from LLVM, first {unexplained[0]}")

    row = [name, *(f"{kinds[kind]:,}" for kind in KINDS.values())]
    our_lines = [line_numbers(agreement.our_frames(result)) for result in ours]
    for crate in CRATES:
        theirs = map(line_numbers, agreement.parse_llvm(output(run_with[crate], given)))
        share = sum(a == b for a, b in zip(our_lines, theirs, strict=True)) / len(ours)
        if share < LEAST_CRATE_AGREEMENT:
            raise Disagreement(f"{name}: only {share:.2%} of the lines equal {crate}'s")
        row.append(f"{share:.2%}")
    return row


def lead(costs: dict[str, Cost], who: str) -> float:
    return min(costs[name].ms for name in PEERS) / costs[who].ms


def lead_table(cells: Cells) -> str:
    rows = []
    for count in COUNTS:
        for who in (OURS, ONE_JOB):
            leads = [lead(cells[name, count], who) for name in CORPUS_NAMES]
            label = f"{count:,}" + (f", `{who}`" if who == ONE_JOB else "")
            rows.append([label, *map(times, leads), *mean_cells(leads)])
    return table(["Addresses", *CORPUS_NAMES, *MEANS], rows)


def cost_table(cells: Cells) -> str:
    def show(cost: Cost) -> str:
        return f"{figure(cost.ms)} / {figure(cost.cpu_ms)} / {cost.peak_mib:,.0f}"

    rows = [
        [f"{name}, {count:,}", *map(show, costs.values())] for (name, count), costs in cells.items()
    ]
    return table(["File, addresses", OURS, f"`{ONE_JOB}`", *PEERS], rows)


def memory_table(cells: Cells) -> str:
    def share(costs: dict[str, Cost]) -> str:
        return f"{costs[OURS].peak_mib / min(costs[name].peak_mib for name in PEERS):.0%}"

    rows = [[f"{n:,}", *(share(cells[name, n]) for name in CORPUS_NAMES)] for n in COUNTS]
    return table(["Addresses", *CORPUS_NAMES], rows)


def leads_at_floor(cells: Cells, name: str) -> list[float]:
    with TemporaryDirectory() as folder:
        index = Path(folder, "index")
        output([SYMTRAIL, "index", corpus(name), "-o", index])
        leads = []
        for count in COUNTS:
            parts = floors.floors(corpus(name), index, count)
            again = compare({OURS: commands(corpus(name))[OURS], **parts}, addresses(name, count))
            gain = again[OURS].ms / max(again[part].ms for part in parts)
            leads.append(lead(cells[name, count], OURS) * gain)
    return leads


def floor_table(cells: Cells) -> str:
    by_count = zip(*(leads_at_floor(cells, name) for name in CORPUS_NAMES), strict=True)
    rows = [
        [f"{count:,}", *map(times, leads), *mean_cells(leads)]
        for count, leads in zip(COUNTS, by_count, strict=True)
    ]
    return table(["Addresses", *CORPUS_NAMES, *MEANS], rows)


def share_table(cells: Cells) -> str:
    rows = []
    for count in COUNTS:
        leads = {name: lead(cells[name, count], OURS) for name in CORPUS_NAMES}
        for name in sorted(leads, key=leads.__getitem__)[:PROFILED_FILES]:
            ours, given = commands(corpus(name))[OURS], addresses(name, count)
            shares = floors.profile(ours, given, cells[name, count][OURS].cpu_ms)
            rows.append([f"{name}, {count:,}", times(leads[name]), shares])
    return table(["File, addresses", "Lead", "Largest shares"], rows)


def warm_ns(name: str, mode: str, threads: int) -> float:
    command: Command = [BUILD / "bench/warm", corpus(name), mode, str(threads)]
    return float(output(command, addresses(name, COUNTS[-1])))


def scaling_table() -> str:
    def growth(name: str) -> float:
        ours = {OURS: commands(corpus(name))[OURS]}
        few, many = (compare(ours, addresses(name, n))[OURS].ms for n in (100_000, 1_000_000))
        return many / few

    def speed_up(name: str) -> float:
        turns = [(warm_ns(name, "warm", 1), warm_ns(name, "warm", 2)) for _ in range(WARM_TURNS)]
        return min(one for one, _ in turns) / min(two for _, two in turns)

    ratios = {
        "Time for 1,000,000 addresses, to 100,000": [*map(growth, CORPUS_NAMES)],
        "Warm lookups a second from two threads, to one": [*map(speed_up, CORPUS_NAMES)],
    }
    rows = [
        [label, *(f"{ratio:.2f}x" for ratio in (*row, geometric_mean(row)))]
        for label, row in ratios.items()
    ]
    return table(["Ratio", *CORPUS_NAMES, "Geometric mean"], rows)


def warm_table(mode: str) -> str:
    rows, leads = [], []
    for name in CORPUS_NAMES:
        path, given = corpus(name), addresses(name, COUNTS[-1])
        turns = [
            [
                warm_ns(name, mode, 1),
                *(float(output([peer(driver), mode, path], given)) for driver in CRATES.values()),
            ]
            for _ in range(WARM_TURNS)
        ]
        ours, *theirs = (min(turn[i] for turn in turns) for i in range(1 + len(CRATES)))
        leads.append(min(theirs) / ours)
        rows.append([name, *map(figure, [ours, *theirs]), times(leads[-1])])
    rows += [[name, "", "", "", cell] for name, cell in zip(MEANS, mean_cells(leads), strict=True)]
    return table(["File", OURS, *CRATES, "Lead"], rows)


def draw(cells: Cells) -> None:
    series = (OURS, *PEERS)
    groups = {
        name: {who: cells[name, COUNTS[-1]][who].ms for who in series} for name in CORPUS_NAMES
    }
    title = f"{COUNTS[-1]:,} addresses from a fresh process; each file has its own scale"
    (ROOT / "docs/lookup.svg").write_text(chart.bars(title, series, groups))


def run() -> str:
    answers = table(
        ["File", *KINDS, *(f"Lines as {c}" for c in CRATES)],
        [check_answers(name) for name in CORPUS_NAMES],
    )
    cells = {
        (name, count): compare(commands(corpus(name)), addresses(name, count))
        for name in CORPUS_NAMES
        for count in COUNTS
    }
    draw(cells)

    return "\n\n".join(
        [
            METHOD,
            "![Time for 100,000 addresses](lookup.svg)",
            "### Lead over the fastest peer in each cell",
            lead_table(cells),
            FLOORS,
            floor_table(cells),
            SHARES,
            share_table(cells),
            "### Peak memory, as a share of the leanest peer's",
            memory_table(cells),
            "### Milliseconds / CPU milliseconds / peak MiB",
            cost_table(cells),
            "### Warm lookups",
            "Nanoseconds an address through each library on one thread: the best pass over 100,000 "
            "addresses that were all seen before, visiting every frame. With demangled names, "
            "which the crates do not keep:",
            warm_table("warm"),
            "With mangled names:",
            warm_table("warm-raw"),
            "### Scaling",
            scaling_table(),
            "### Agreement",
            "Of 100,000 addresses, every frame's name, file, line and column is compared with "
            "llvm-symbolizer's. Two kinds differ in the outermost name alone. *Outer symbol* is "
            "[a choice](symbolize/README.md#names): LLVM puts the symbol there, and we put the "
            "function there and the symbol beside it. *Outer label* is LLVM's fault: it puts a "
            "label inside the function there. `tests/cli/lookup/test_zoo.py` shows both.",
            answers,
        ]
    )
