"""`trace cache`, `trace branch` and `trace mem`, against plain twins and known access patterns."""

import csv
import io
import json
from collections import Counter
from xml.etree import ElementTree

import pytest

from support import models, riscv
from support.models import NOP, Step, branch, load, store
from support.tools import PROGRAMS, symtrail

COUNTS = ["accesses", "misses", "writebacks", "prefetches", "useful_prefetches"]


def study(command, steps, *flags, **options):
    log = models.spike_log(steps)
    return symtrail("trace", command, "--xlen", 32, *flags, "-", input=log, **options)


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def table(command, steps, name, *flags):
    return records(study(command, steps, "--format", "json", "--table", name, *flags))


def check_cache(row, stream):
    twin = models.Cache(row, stream)
    assert [row[key] or 0 for key in COUNTS] == [twin.counts[key] for key in COUNTS], row
    return twin


@pytest.mark.threaded
@pytest.mark.parametrize(
    ("flag", "setting", "count"),
    [
        ("--icache", "64,384:1,2,full:16,32:lru,random:none,next", 48),
        ("--icache", "64,384:2,full:32:optimal", 4),
        ("--icache", "64:2,full:4,32:optimal:next", 4),
        ("--dcache", "768:1,3,full:16:lru,fifo,random,optimal:none,next,stride:back,through", 72),
        ("--l2", "512:2:8,64:lru,optimal", 4),
    ],
)
def test_caches_equal_their_twins(flag, setting, count):
    steps = models.random_program(1, 1000 if flag == "--icache" else 3000)
    fetches, data = models.references(steps)
    stream = {"--icache": fetches, "--dcache": data, "--l2": sorted(fetches + data)}[flag]
    rows = table("cache", steps, "caches", flag, setting)
    assert len(rows) == count
    for row in rows:
        check_cache(row, stream)


@pytest.mark.threaded
def test_second_level_sees_what_each_pair_of_first_levels_passes_on():
    steps = models.random_program(2, 3000)
    flags = ["--icache", "128,256:2:16:lru:next", "--dcache", "256:2:32:fifo:stride:back,through"]
    rows = table("cache", steps, "caches", *flags, "--l2", "1k:4:16,64:lru,optimal:none")
    fetches, data = models.references(steps)
    icaches = [check_cache(row, fetches) for row in rows[:2]]
    dcaches = [check_cache(row, data) for row in rows[2:4]]
    streams = [sorted(i.passed + d.passed, key=lambda x: x[0]) for d in dcaches for i in icaches]
    assert len(rows) == 4 + 4 * 4
    assert rows[-1]["under"] == "256:2:16:lru:next + 256:2:32:fifo:stride:through"
    for number, row in enumerate(rows[4:]):
        check_cache(row, streams[number // 4])

    blamed = table("cache", steps, "misses", *flags, "--top", 0)
    for name, twin in (("icache", icaches[0]), ("dcache", dcaches[0])):
        found = {int(row["pc"], 16): row["misses"] for row in blamed if row["cache"] == name}
        assert found == twin.misses_by_pc


def test_beladys_anomaly():
    """The textbook's reference string: FIFO does worse with four lines than with three."""
    steps = [load(0x1000 + 4 * i, 64 * page) for i, page in enumerate(b"123412512345")]
    rows = table("cache", steps, "caches", "--dcache", "192,256:full:64:fifo,lru,optimal")
    assert [row["misses"] for row in rows] == [9, 10, 10, 8, 7, 6]


def test_state_lasts_through_a_long_trace():
    loop = [load(0x1000, 0x2000), Step(0x1004, NOP), branch(0x1008, 0x1000, True)] * 100_000
    rows = table("cache", loop, "caches")
    assert [(row["accesses"], row["misses"]) for row in rows] == [
        (300_000, 1),
        (100_000, 1),
        (2, 2),
    ]
    rows = table("branch", loop, "predictors", "--predictor", "btb")
    assert (rows[0]["guesses"], rows[0]["misses"]) == (99_999, 1)


@pytest.mark.threaded
@pytest.mark.parametrize("seed", range(2))
def test_predictors_equal_their_twins(seed):
    steps = models.random_program(seed, 8000)
    settings = "static:backward,taken,not-taken bimodal:1,16,4k local:4,256:1,6 gshare:16,1k:0,3,12"
    settings += " tage:4,64:1,3,8 btb:2,32:1,4 ras:1,3,64"
    flags = [f"--predictor={setting}" for setting in settings.split()]
    rows = table("branch", steps, "predictors", *flags)
    assert len(rows) == 29
    for row in rows:
        verdicts = models.verdicts(steps, row["predictor"])
        assert (row["guesses"], row["misses"]) == (len(verdicts), verdicts.count(False)), row


def one_branch(outcomes, is_backward=True):
    pc, target = 0x1010, 0x1000 if is_backward else 0x1020
    steps = []
    for outcome in outcomes:
        steps.append(branch(pc, target, outcome == "T"))
        steps.append(Step(target if outcome == "T" else pc + 4, models.JR_A5))
    return steps


def test_a_loop_of_three_is_learned_by_history_and_not_by_bimodal():
    rows = table("branch", one_branch("TTN" * 1000), "predictors")
    misses = {row["predictor"].split(":")[0]: row["misses"] for row in rows}
    assert misses["static"] == misses["bimodal"] == 1000
    assert max(misses["local"], misses["gshare"], misses["tage"]) < 10


@pytest.mark.parametrize(
    ("outcomes", "is_backward", "pattern"),
    [
        ("TTTT", True, "always"),
        ("NNNN", False, "never"),
        ("NTNTNT", False, "alternating"),
        ("TN" + "TTN" * 5 + "T", True, "loop of 3"),
        ("T" * 99 + "N", True, "loop of 100"),
        (("N" * 99 + "T") * 3, False, "loop of 100"),
        ("TTNTNTTTTTNTTN", True, "loop of 2 to 6"),
        ("TTNNN" * 4 + "TT", False, "repeats TTNNN"),
        ("TNNTTTNTNNNT", False, "irregular"),
        ("NNNTNNN", False, "irregular"),
    ],
)
def test_patterns(outcomes, is_backward, pattern):
    rows = table("branch", one_branch(outcomes, is_backward), "branches")
    [row] = [row for row in rows if row["pc"] == "0x1010"]
    assert (row["count"], row["pattern"]) == (len(outcomes), pattern)


def test_reuse_distances_equal_a_stack():
    steps = models.random_program(3, 6000)
    stack, classes, uses = [], Counter(), Counter()
    for _, _, address, size, _ in models.references(steps)[1]:
        for line in range(address // 8, (address + size - 1) // 8 + 1):
            uses[line * 8] += 1
            if line in stack:
                classes[2 ** stack.index(line).bit_length() - 1] += 1
                stack.remove(line)
            stack.insert(0, line)

    rows = table("mem", steps, "reuse", "--line-size", 8)
    assert {row["to"]: row["count"] for row in rows if row["count"]} == classes
    rows = table("mem", steps, "lines", "--line-size", 8, "--top", 0)
    assert {int(row["address"], 16): row["loads"] + row["stores"] for row in rows} == uses


@pytest.fixture
def named(tmp_path):
    """Flags that give names, one of them hostile, and a trace that uses them."""
    symbols = tmp_path / "app.syms"
    symbols.write_text(
        '00001000 00000008 T fill\n00001008 00000008 T =sum,"<b>\n00002000 00000010 D table\n'
    )
    steps = [store(0x1000, 0x2004), load(0x1004, 0x1FFF, 2), load(0x1008, 0x2010, 1)]
    return steps, "--symbols", symbols


def test_list(named):
    assert study("mem", *named).stdout == (
        "0  store 4  0x00002004 table+0x4 = 0x7  by 0x1000 in fill\n"
        "1  load  2  0x00001fff  by 0x1004 in fill\n"
        '2  load  1  0x00002010  by 0x1008 in =sum,"<b>\n'
    )
    rows = list(csv.DictReader(io.StringIO(study("mem", *named, "--format", "csv").stdout)))
    assert (rows[0]["symbol"], rows[0]["offset"]) == ("table", "4")
    assert rows[2]["function"] == "'=sum,\"<b>"
    assert list(rows[0]) == list(records(study("mem", *named, "--format", "json"))[0])


@pytest.mark.parametrize(
    ("flags", "indexes"),
    [
        ("--symbol table", [0, 1]),
        ("--symbol table --only loads", [1]),
        ("--symbol fill --range 2005+12", [0]),
        ("--range 0x2008-0x2010 --range 1FFF", [1, 2]),
        ("--only devices", []),
    ],
)
def test_filters(named, flags, indexes):
    rows = records(study("mem", *named, "--format", "json", *flags.split()))
    assert [row["index"] for row in rows] == indexes


@pytest.mark.parametrize("command", ["cache", "branch", "mem"])
def test_csv_has_the_figures_of_json_and_the_plot_is_a_picture(command):
    steps = models.random_program(4, 500)
    flags = ["--summary"] if command == "mem" else []
    rows = list(csv.DictReader(io.StringIO(study(command, steps, "--format=csv", *flags).stdout)))
    expected = records(study(command, steps, "--format=json", *flags))
    expected = [row for row in expected if row["table"] == expected[0]["table"]]
    assert rows == [
        {key: "" if value is None else str(value) for key, value in row.items() if key != "table"}
        for row in expected
    ]
    picture = ElementTree.fromstring(study(command, steps, "--format=svg").stdout)
    assert len(picture.findall(".//{*}circle")) >= len(rows) - 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("cache --dcache 32k:8:48", "the line size must be a power of two"),
        ("cache --dcache 100", "multiple of the ways"),
        ("cache --l2 1m:8:64:plru", "must be lru, fifo, random or optimal, not 'plru'"),
        ("cache --icache 1k:1:64:lru:stride", "no stride"),
        ("cache --dcache 4..1024m:1..1m:4..64k", "more than 4096 settings"),
        ("branch --predictor perceptron", "a predictor is"),
        ("branch --predictor ras:4:4", "one field too many"),
        ("mem --range 20-10", "a range is"),
        ("mem --table sets", "--table takes totals"),
    ],
)
def test_wrong_settings(arguments, cause):
    command, *flags = arguments.split()
    assert cause in study(command, [], *flags, status=2).stderr


def test_a_log_without_accesses_says_so():
    log = "0x80000000: 00 00 04 13 li\ts0, 0\n"
    assert "has no memory accesses" in symtrail("trace", "mem", "-", input=log, status=1).stderr
    assert "icache" in symtrail("trace", "cache", "-", input=log).stdout


@pytest.mark.slow
@pytest.mark.parametrize("xlen", [32, 64])
def test_a_real_program_is_blamed_by_line(tmp_path, xlen):
    source = PROGRAMS / "riscv/matrix.c"
    lines = dict(map(reversed, enumerate(source.read_text().splitlines(), 1)))
    marked = {text.split("// ")[1]: number for text, number in lines.items() if "// " in text}
    program = riscv.build(tmp_path / "matrix", source, xlen=xlen, flags=["-O1"])
    trace = tmp_path / "matrix.trace"
    symtrail("trace", "record", "-o", trace, program)

    def by_line(command, name, *flags):
        flags = ["--elf", program, "--format=json", "--table", name, *flags]
        return {row["line"]: row for row in records(symtrail("trace", command, *flags, trace))}

    misses = by_line("cache", "misses", "--dcache", "4k:4:64")
    assert misses[marked["by columns"]]["misses"] == 128 * 128
    assert misses[marked["by rows"]]["misses"] == 128 * 128 // 16
    strides = by_line("mem", "strides", "--symbol", "matrix")
    assert [strides[marked[way]]["stride"] for way in ("by rows", "by columns")] == [4, 512]
    assert by_line("branch", "branches")[marked["three"]]["pattern"] == "loop of 3"
