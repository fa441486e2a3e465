"""Entering a trace file in the middle gives what reading it from the start does."""

import json
import struct

import pytest

from support import riscv
from support.tools import symtrail

ENTRY_DISTANCE = 2 << 20


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """Its last code is first seen after the last entry point."""
    folder = tmp_path_factory.mktemp("entry")
    program = riscv.build(
        folder / "ledger", "ledger.c", flags=["-O0", "-DTURNS=420000"], bare=False
    )
    symtrail("trace", "record", "-o", folder / "trace", program)
    return folder / "trace"


@pytest.fixture(scope="module")
def count(trace):
    last = symtrail("trace", "show", "--last", 1, "--format", "json", trace).stdout
    assert json.loads(last)["index"] > 2.5 * ENTRY_DISTANCE
    return json.loads(last)["index"] + 1


def chunks(data):
    at = 16
    while at < len(data):
        size = 8 + struct.unpack_from("<I", data, at)[0]
        yield at, size
        at += size


def show(trace, first, **how):
    return symtrail("trace", "show", "--from", first, "--to", first + 60, trace, **how)


def test_it_equals_reading_a_pipe(trace, count):
    for first in [
        1,
        ENTRY_DISTANCE - 30,
        count // 2 - 40,
        2 * ENTRY_DISTANCE + 9000,
        count - 30,
        count,
    ]:
        piped = show("-", first, input=trace.read_bytes())
        entered = show(trace, first)
        assert entered.stdout == piped.stdout.decode()
        assert entered.stderr == piped.stderr.decode().replace("standard input", str(trace))
        assert entered.stdout.count("\n") >= min(60, count - first)


def damaged(trace, path, chunk):
    data = bytearray(trace.read_bytes())
    at, size = list(chunks(data))[chunk]
    data[at + size - 2] ^= 1
    path.write_bytes(data)
    return path, f"the chunk at byte {at} is damaged"


def test_instructions_before_the_entry_are_not_read(trace, count, tmp_path):
    path, words = damaged(trace, tmp_path / "damaged", 1)
    assert show(path, count - 30).stdout == show(trace, count - 30).stdout
    assert words in show(path, 5, status=1).stderr


def test_damaged_code_on_the_way_is_an_error(trace, count, tmp_path):
    path, words = damaged(trace, tmp_path / "damaged", 2)
    assert words in show(path, count - 30, status=1).stderr


def test_a_file_that_is_cut(trace, count, tmp_path):
    data = trace.read_bytes()
    at, size = list(chunks(data))[-2]
    (tmp_path / "cut").write_bytes(data[: at + size // 2])
    done = show(tmp_path / "cut", count - 30)
    piped = show("-", count - 30, input=data[: at + size // 2])
    assert done.stdout.startswith("The log is cut") and "the trace was not finished" in done.stderr
    assert done.stderr == piped.stderr.decode().replace("standard input", str(tmp_path / "cut"))
