"""`trace export`, read back by the rules of each format."""

import struct
from collections import defaultdict

import pytest

from support.calls import ECALL, MRET, NOP, Story, random_story
from support.tools import symtrail

SPIKE_LOG = """\
core   0: 3 0x80000000 (0x00052283) x5  0x0000002a mem 0x80001000
core   0: 3 0x80000004 (0x00550023) mem 0x80001004 0x2a
core   0: 3 0x80000008 (0x00b50463)
core   0: 3 0x8000000c (0x00000463)
core   0: 3 0x80000014 (0x008000ef) x1  0x80000018
core   0: 3 0x8000001c (0x9782) x1  0x8000001e
core   0: 3 0x80000040 (0x8082)
core   0: 3 0x8000001e (0x8782)
core   0: 3 0x80000050 (0x0080006f)
core   0: 3 0x80000058 (0x00b122af) x5  0x00000001 mem 0x80001008 mem 0x80001008 0x00000002
"""


def export(format, *arguments, input=b""):
    return symtrail("trace", "export", "--format", format, *arguments, input=input).stdout


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def fields(data):
    at = 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        if key & 7 == 2:
            value, at = data[at : at + value], at + value
        yield key >> 3, value


def slices(trace):
    """(start, end, depth, name) by track. The field numbers are those of perfetto_trace.proto."""
    tracks, names, open_slices, done = {}, {}, defaultdict(list), defaultdict(list)
    for packet in (dict(fields(body)) for _, body in fields(trace)):
        assert packet[10] == 1
        if 60 in packet:
            track = dict(fields(packet[60]))
            tracks[track[1]] = track[2].decode()
        for name in (dict(fields(body)) for _, body in fields(packet.get(12, b""))):
            names[name[1]] = name[2]
        if event := dict(fields(packet.get(11, b""))):
            stack = open_slices[event[11]]
            if event[9] == 1:
                stack.append((packet[8], (event.get(23) or names[event[10]]).decode()))
            else:
                start, name = stack.pop()
                assert start <= packet[8]
                done[tracks[event[11]]].append((start, packet[8], len(stack), name))
    assert not any(open_slices.values())
    return {track: sorted(each) for track, each in done.items()}


def test_perfetto(tmp_path):
    story = Story(tmp_path, "main f g vector thread").jal("f").jal("g", 0).run(ECALL, "vector")
    story.run(MRET, "thread").run(NOP)
    assert slices(export("perfetto", *story.arguments())) == {
        "hart 0": [(0, 4, 0, "context 0"), (4, 6, 0, "context 1")],
        "context 0": [(0, 6, 0, "main"), (1, 2, 1, "f"), (2, 6, 1, "g"), (3, 4, 2, "vector")],
        "context 1": [(4, 6, 0, "thread")],
    }


@pytest.mark.parametrize("seed", range(3))
def test_perfetto_slices_nest_for_any_log(tmp_path, seed):
    story = random_story(tmp_path, seed)
    on_hart = slices(export("perfetto", *story.arguments()))["hart 0"]
    assert sum(end - start for start, end, *_ in on_hart) == len(story.lines) + 1


def branch_type(written, read):
    """How ChampSim tells a branch from its stack pointer (6), flags (25) and pc (26)."""
    has_other = bool(set(read) - {0, 6, 25, 26})
    if 26 not in written:
        return None
    if 6 in written and 6 in read:
        return "return" if 26 not in read else "indirect call" if has_other else "call"
    if 26 in read and (has_other or 25 in read):
        return "conditional"
    return "indirect" if has_other else "jump"


def test_champsim():
    records = list(
        struct.iter_unpack("<Q2B2s4s6Q", export("champsim", "-", input=SPIKE_LOG.encode()))
    )
    assert [hex(record[0]) for record in records] == [
        line.split()[3] for line in SPIKE_LOG.splitlines()
    ]
    assert [(branch_type(*record[3:5]), *record[1:3]) for record in records] == [
        (None, 0, 0), (None, 0, 0), ("conditional", 1, 0), ("conditional", 1, 1), ("call", 1, 1),
        ("indirect call", 1, 1), ("return", 1, 1), ("indirect", 1, 1), ("jump", 1, 1), (None, 0, 0),
    ]  # fmt: skip
    assert records[0][5:] == (0, 0, 0x80001000, 0, 0, 0)
    assert records[1][5:] == (0x80001004, 0, 0, 0, 0, 0)
    assert records[-1][5:] == (0x80001008, 0, 0x80001008, 0, 0, 0)
    assert records[0][3][0] in records[1][4]  # the store reads what the load wrote


def test_dinero():
    lines = export("dinero", "-", input=SPIKE_LOG.encode()).decode().splitlines()
    assert lines[:4] == ["i 80000000 4", "r 80001000 4", "i 80000004 4", "w 80001004 1"]
    assert lines[-3:] == ["i 80000058 4", "r 80001008 4", "w 80001008 4"]
    assert lines[7] == "i 8000001c 2" and len(lines) == 14


@pytest.mark.parametrize("name", ["out.din", "out.champsimtrace"])
def test_models_take_one_hart(tmp_path, name):
    log = SPIKE_LOG + SPIKE_LOG.replace("core   0", "core   1")
    done = symtrail("trace", "export", "-o", tmp_path / name, "-", input=log, status=1)
    assert "choose with --hart" in done.stderr and not (tmp_path / name).exists()
    symtrail("trace", "export", "--hart", "1", "-o", tmp_path / name, "-", input=log)
    assert (tmp_path / name).stat().st_size == (640 if "champ" in name else 14 * 13)


def test_a_log_without_addresses_says_so(tmp_path):
    log = Story(tmp_path, "main").run(NOP).arguments(named=False)
    assert "no data addresses" in symtrail("trace", "export", "--format", "dinero", *log).stderr
