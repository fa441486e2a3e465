"""`trace profile`, against counts made from QEMU's own log and from the programs' diaries."""

import gzip
import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from support import riscv
from support.calls import NOP, Story, build, diaries, json_lines, random_story
from support.tools import symtrail


def rows_of(*arguments):
    return {row["function"]: row for row in json_lines("profile", *arguments)}


def folded(*arguments):
    lines = symtrail("trace", "profile", "--format", "folded", *arguments).stdout.splitlines()
    return {line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines}


@pytest.fixture
def story(tmp_path):
    """main calls f, which calls g, which calls f, which ends in a tail call of h."""
    story = Story(tmp_path, "main f g h").jal("f").run(NOP).jal("g").jal("f+16").jal("h", 0)
    return story.run(NOP).ret("g+4").ret("f+8").ret("main+4")


def test_recursion_counts_once(story):
    rows = rows_of(*story.arguments())
    counts = {name: (row["calls"], row["self"], row["total"]) for name, row in rows.items()}
    assert counts == {"main": (0, 2, 10), "f": (2, 4, 8), "g": (1, 2, 5), "h": (1, 2, 2)}
    callers = [(each["function"], each["calls"], each["total"]) for each in rows["f"]["callers"]]
    assert callers == [("main", 1, 8), ("g", 1, 0)]
    assert rows["h"]["callers"][0]["function"] == "f"


def test_a_flame_graph_of_one_instruction_speaks_of_no_kernel(tmp_path):
    story = Story(tmp_path, "main").run(NOP)
    arguments = [*story.arguments(), "--to", 0]
    picture = symtrail("trace", "profile", "--format", "svg", *arguments).stdout
    parts = {each.get("id"): each for each in ElementTree.fromstring(picture).iter()}
    assert "".join(parts["legend"].itertext()).split() == ["called", "inlined"]
    assert parts["totals"].text == "1 instruction"
    assert "1 instruction in 1 function\n" in symtrail("trace", "profile", *arguments).stdout


def test_text(story):
    assert symtrail("trace", "profile", "--top", "2", *story.arguments()).stdout == (
        "10 instructions in 4 functions\n\n"
        " Self         Total         Calls  Function  Callers\n"
        "    4  40.0%      8  80.0%      2  f         main (1), g (1)\n"
        "    2  20.0%     10 100.0%      0  main\n"
        "and 2 more; --top 0 shows all\n"
    )


def test_stacks(story, tmp_path):
    expected = {"main": 2, "main;f": 3, "main;f;g": 2, "main;f;g;f": 1, "main;f;g;h": 2}
    assert folded(*story.arguments()) == expected
    assert folded(*story.arguments(named=False))["0x80000000;0x80000100"] == 3

    for name in ("out.svg", "out.pb.gz"):
        symtrail("trace", "profile", "-o", tmp_path / name, *story.arguments())
    assert "10 instructions" in "".join(
        ElementTree.parse(tmp_path / "out.svg").getroot().itertext()
    )
    assert b"instructions" in gzip.decompress((tmp_path / "out.pb.gz").read_bytes())


def test_stacks_past_the_depth_limit_lose_no_instruction(tmp_path):
    story = Story(tmp_path, "main")
    for _ in range(300):
        story.jal("main")
    stacks = folded(*story.arguments())
    assert sum(stacks.values()) == 301 and max(key.count("main") for key in stacks) == 256


@pytest.mark.parametrize("seed", range(6))
def test_any_log_at_all_adds_up(tmp_path, seed):
    story = random_story(tmp_path, seed)
    arguments = story.arguments(named=seed > 1)
    rows = json_lines("profile", *arguments, warnings=True)
    assert sum(row["self"] for row in rows) == len(story.lines) + 1
    assert all(row["self"] <= row["total"] <= len(story.lines) + 1 for row in rows)
    assert sum(folded(*arguments).values()) == len(story.lines) + 1


@pytest.mark.slow
@pytest.mark.parametrize("xlen", [32, 64])
def test_a_real_program(tmp_path, xlen):
    program = build(tmp_path, "calls_plain.c", "O2", xlen=xlen, bare=False)
    calls = Counter(name for name, _ in diaries(riscv.qemu_log(program, tmp_path / "log"))["A"])
    instructions = Counter(re.findall(r"(?m)^Trace .*\] (\w*)$", (tmp_path / "log").read_text()))

    rows = rows_of("--elf", program, tmp_path / "log")
    assert {name: rows[name]["calls"] for name in calls} == calls
    assert all(rows[name]["self"] == instructions[name] for name in [*calls, "main"])
    assert rows["fib"]["total"] == rows["fib"]["self"]
    assert rows["_start"]["total"] == instructions.total()
    assert rows["fib"]["file"].endswith("work.c")
