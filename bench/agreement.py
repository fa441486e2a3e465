"""Comparing our frames with another symbolizer's."""

import json
import subprocess
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

SAME = "same"

# LLVM names the outermost frame after the symbol, such as `checksum.cold` or any one alias. We give
# the function's own name there, and the symbol beside it.
OUTER_SYMBOL = "outer name is a symbol"

# LLVM names the outermost frame after a label of size 0 inside the function.
OUTER_LABEL = "outer name is a label"

DIFFERENT = "different"


class Frame(NamedTuple):
    function: str
    place: str  # file:line:column


def our_frames(result: dict[str, Any]) -> list[Frame]:
    frames = [
        Frame(f["function"] or "??", f"{f['file'] or '??'}:{f['line']}:{f['column']}")
        for f in result["frames"]
    ]
    return frames or [Frame("??", "??:0:0")]


def parse_ours(output: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in output.splitlines()]


def parse_llvm(output: str) -> list[list[Frame]]:
    """Answers in llvm-symbolizer's layout: two lines a frame, and an empty one after each."""
    answers: list[list[Frame]] = [[]]
    lines = iter(output.splitlines())
    for line in lines:
        if line:
            answers[-1].append(Frame(line, next(lines)))
        else:
            answers.append([])
    return answers[:-1]


def symbol_spans(path: Path) -> dict[str, set[tuple[int, int]]]:
    """The start and size of each symbol, by name."""
    table = subprocess.run(
        ["readelf", "-sW", path], capture_output=True, text=True, errors="replace", check=True
    ).stdout
    spans = defaultdict(set)
    for row in (line.split() for line in table.splitlines()):
        if len(row) > 7 and row[0][:-1].isdigit():
            spans[row[-1]].add((int(row[1], 16), int(row[2], 0)))
    return spans


def kind_of_difference(
    result: dict[str, Any], theirs: Sequence[Frame], spans: dict[str, set[tuple[int, int]]]
) -> str:
    """How a result with mangled names relates to llvm-symbolizer's."""
    ours = our_frames(result)
    if ours == list(theirs):
        return SAME
    if not result["symbol"] or ours[:-1] != list(theirs[:-1]) or ours[-1].place != theirs[-1].place:
        return DIFFERENT

    address = int(result["address"], 16)
    our_start = address - result["offset"]
    named = spans.get(theirs[-1].function, set())
    if any(start == our_start for start, _ in named):
        return OUTER_SYMBOL
    if any(our_start < start <= address and size == 0 for start, size in named):
        return OUTER_LABEL
    return DIFFERENT


def compare_with_llvm(
    path: Path, results: Sequence[dict[str, Any]], answers: Sequence[Sequence[Frame]]
) -> tuple[Counter[str], list[str]]:
    """The count of each kind, and a line for each unexplained difference."""
    spans = symbol_spans(path)
    kinds: Counter[str] = Counter()
    unexplained = []
    for result, theirs in zip(results, answers, strict=True):
        kind = kind_of_difference(result, theirs, spans)
        kinds[kind] += 1
        if kind == DIFFERENT:
            unexplained.append(f"{result['address']}: {our_frames(result)} != {theirs}")
    return kinds, unexplained
