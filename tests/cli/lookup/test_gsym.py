"""GSYM files, as llvm-gsymutil writes and reads them."""

import re

import pytest

from support.chains import our_chains
from support.damage import damage_copies
from support.elf import bytes_of, functions, symbol
from support.tools import frames, llvm, run, symbolize, symtrail


def converted(path, folder):
    run(llvm("gsymutil"), "--quiet", "--convert", path, "-o", folder / "bin.gsym")
    return folder / "bin.gsym"


def gsymutil_chains(gsym, addresses):
    text = run(llvm("gsymutil"), gsym, *(f"--address={a:#x}" for a in addresses)).stdout
    chains = []
    for line in text.splitlines()[1:]:
        frame = re.fullmatch(
            r"(0x\w+:)? +(.+?)(?: \+ \d+)?(?: @ (.*):(\d+))?(?: \[inlined\])?", line
        )
        chains += [[]] if frame[1] else []
        chains[-1].append((frame[2], frame[3], int(frame[4] or 0)))
    return chains


@pytest.mark.parametrize(
    "case", ["hot-cold", "clang-dwarf5", "gcc-O0-nopie", "cxx", "rust-v0", "aarch64", "big-endian"]
)
def test_agrees_with_gsymutil(zoo, tmp_path, case):
    gsym = converted(zoo / case / "bin", tmp_path)
    assert gsym.read_bytes()[:4] == (b"GSYM" if case == "big-endian" else b"MYSG")
    addresses = bytes_of(functions(zoo / case / "bin"))
    addresses = addresses[:: 1 + len(addresses) // 3000]
    expected = gsymutil_chains(gsym, addresses)
    assert max(map(len, expected)) > 1 or case == "gcc-O0-nopie"
    assert our_chains(gsym, addresses) == expected


def test_build_id_symbol_and_reasons(zoo, tmp_path):
    path = zoo / "build-id/full"
    addresses = [symbol(path, "main").address + 4, symbol(path, "_start").address, 1 << 40]
    main, start, outside = symbolize(converted(path, tmp_path), addresses)
    assert (main["build_id"], main["symbol"], main["offset"]) == ("ab0123456789cdef", "main", 4)
    assert (frames(start), start["reason"]) == ([("_start", None, 0, 0)], "not_in_debug_data")
    assert (frames(outside), outside["reason"]) == ([], "outside_file")


def test_it_can_be_indexed(zoo, tmp_path):
    gsym = converted(zoo / "cxx/bin", tmp_path)
    symtrail("index", gsym, "-o", tmp_path / "index")
    addresses = bytes_of(functions(zoo / "cxx/bin"))
    assert our_chains(tmp_path / "index", addresses) == our_chains(gsym, addresses)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda b: b[:30], "the header is cut short"),
        (lambda b: b[:4] + b"\x07" + b[5:], "GSYM version 7"),
        (lambda b: b[:6] + b"\x03" + b[7:], "header is malformed"),
        (lambda b: b[:16] + b"\xff" * 4 + b[20:], "table of addresses and files is cut short"),
        (lambda b: b[:200], "truncated"),
    ],
)
def test_malformed_file_is_refused(zoo, tmp_path, change, cause):
    gsym = converted(zoo / "hot-cold/bin", tmp_path)
    gsym.write_bytes(change(gsym.read_bytes()))
    message = symtrail("symbolize", "-e", gsym, "0x1000", status=1).stderr
    assert re.match(f"symtrail: {gsym}: .*{cause}", message)


@pytest.mark.parametrize("case", ["hot-cold", "big-endian"])
def test_random_damage(zoo, tmp_path, case):
    path = zoo / case / "bin"
    opened, warnings = damage_copies(converted(path, tmp_path), bytes_of(functions(path))[::5])
    assert opened > 150
    assert warnings > 0
