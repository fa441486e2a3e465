"""Our trace file, as its specification has it, and when it is cut, damaged or too new."""

import gzip
import json
import random

import pytest

from support import trace_file as spec
from support.tools import SYMTRAIL, need, run, symtrail

LOAD, STORE, NOP = 0x00052283, 0x00553023, 0x00000013


@pytest.fixture(scope="module")
def sample():
    """The parts of a file, and its instructions, of which each chunk has 450."""
    generator, writer = random.Random(1), spec.Writer()
    parts, held = [spec.header()], []
    for number in range(3):
        for turn in range(150):
            block = generator.choice([0, 0, 0, 1, 1, 2, 3, 4, 5, 6])
            pc, frame = 0x1000 + 64 * block, generator.choice([0x7000, 2**64 - 64])
            first = [frame, 0x2000 + 4 * turn, generator.getrandbits(64)][block % 3]
            accesses = [(0, 4, first), (2, 256 + 8, (first + 16 * block) % 2**64)]
            accesses = accesses[: 1 if generator.random() < 0.05 else 2]
            writer.run(pc, (LOAD, NOP, STORE), accesses)
            for index, bits in enumerate((LOAD, NOP, STORE)):
                own = [(kind, address) for at, kind, address in accesses if at == index]
                mem = [("store" if kind & 256 else "load", at, kind & 255) for kind, at in own]
                held.append((pc + 4 * index, bits, mem))
        parts.append(writer.end_chunk(is_last=number == 2))
    return parts, held


def show(tmp_path, data, status=0):
    (tmp_path / "log").write_bytes(data)
    done = symtrail("trace", "show", "--format", "json", "log", cwd=tmp_path, status=status)
    rows = []
    for row in map(json.loads, done.stdout.splitlines()):
        mem = [(each["op"], int(each["address"], 16), each["size"]) for each in row["mem"]]
        rows.append((int(row["pc"], 16), int(row["bits"], 16), mem))
    return rows, done.stderr


@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
def test_reads_what_the_specification_says(sample, tmp_path, wrap):
    parts, held = sample
    assert show(tmp_path, wrap(b"".join(parts))) == (held, "")


def test_skips_streams_and_notes_of_the_future(sample, tmp_path):
    parts, held = sample
    future = spec.chunk({spec.NOTES: spec.note(99, 1, b"text"), 200: b"bytes"})
    assert show(tmp_path, b"".join([*parts[:2], future, *parts[2:]])) == (held, "")


@pytest.mark.parametrize("zeros", [0, 9000])
@pytest.mark.parametrize("kept", [0, 3, 8, 100, -20])
def test_a_cut_file_gives_its_whole_chunks(sample, tmp_path, kept, zeros):
    parts, held = sample
    rows, message = show(tmp_path, b"".join(parts[:3]) + parts[3][:kept] + bytes(zeros))
    assert rows == held[:900]
    assert "log: the trace was not finished" in message
    assert "the first 900 are whole" in message


def test_damage_is_placed(sample, tmp_path):
    parts, _ = sample
    data, offset = bytearray(b"".join(parts)), len(parts[0] + parts[1])
    data[offset + 50] ^= 1
    _, message = show(tmp_path, data, status=1)
    assert f"log: the chunk at byte {offset} is damaged: its checksum is wrong" in message


def test_a_second_trace_after_the_end_is_told_of(sample, tmp_path):
    parts, held = sample
    whole = b"".join(parts)
    rows, message = show(tmp_path, whole + whole)
    assert rows == held
    assert f"from byte {len(whole)}, is left out" in message


ONE_BLOCK = {
    spec.NOTES: spec.note(0, 1),
    spec.CODE: spec.numbers(0, 1) + NOP.to_bytes(4, "little"),
    spec.TURNS: spec.numbers(0, 1, 0),
    spec.PATH: b"\4",
    spec.SURPRISES: b"\0",
}


@pytest.mark.parametrize(
    ("stream", "content", "cause"),
    [
        (spec.NOTES, spec.numbers(2, 0, 50), "notes"),
        (spec.CODE, spec.numbers(0, 5000), "code"),
        (spec.CODE, spec.numbers(0, 1, 3), "code"),
        (spec.TURNS, spec.numbers(1024, 1, 0), "turns"),
        (spec.TURNS, spec.numbers(0, 2, 0), "turns"),
        (spec.PATH, b"\0", "path"),
        (spec.PATH, b"\5", "path"),
        (spec.SURPRISES, b"\1", "path"),
        (spec.ACCESS_SHAPES, spec.numbers(0, 1, 1, 4), "access shapes"),
        (spec.ACCESS_SHAPES, spec.numbers(0, 2**40), "access shapes"),
        (spec.ACCESS_SHAPES, spec.numbers(0, 1, 0, 4), "addresses"),
    ],
)
def test_nonsense_with_a_right_checksum(tmp_path, stream, content, cause):
    _, message = show(
        tmp_path, spec.header() + spec.chunk({**ONE_BLOCK, stream: content}), status=1
    )
    assert f"the chunk at byte 16 is damaged: its {cause} " in message


def many_shapes():
    """Each of 300 blocks runs once, with the most accesses that a run may have."""
    return {
        spec.NOTES: spec.note(0, 1),
        spec.CODE: ONE_BLOCK[spec.CODE] * 300,
        spec.TURNS: spec.numbers(0, 300, 0),
        spec.PATH: b"\4" * 300,
        spec.SURPRISES: spec.numbers(*range(300)),
        spec.ACCESS_SHAPES: (spec.numbers(0, 65536) + b"\0\4" * 65536) * 300,
        spec.ADDRESSES: bytes(65536 * 300),
    }


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("streams", "cause"),
    [
        (lambda: dict.fromkeys([spec.PATH, spec.SURPRISES], bytes(33 << 20)), "size when unpacked"),
        (lambda: {spec.CODE: ONE_BLOCK[spec.CODE] * (10 << 20)}, "code and shapes"),
        (many_shapes, "code and shapes"),
    ],
    ids=["streams", "code", "shapes"],
)
def test_a_bomb_is_refused_in_little_memory(tmp_path, streams, cause):
    bomb = spec.chunk(streams(), lambda data: run(need("zstd"), "-c", input=data).stdout)
    (tmp_path / "log").write_bytes(spec.header() + bomb)
    command = [SYMTRAIL, "trace", "mem", "--jobs=1", "--only=stores", tmp_path / "log"]
    message = run(need("prlimit"), f"--as={768 << 20}", *command, status=1).stderr
    assert f"the chunk at byte 16 is damaged: its {cause} " in message
    assert "past the limit" in message


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (spec.header(version=3), "version 3 of the trace format, and this symtrail reads up to"),
        (spec.header()[:12], "ends within its header"),
        (spec.header(xlen=16), "header is damaged"),
    ],
)
def test_wrong_headers(tmp_path, data, cause):
    assert cause in show(tmp_path, data, status=1)[1]
