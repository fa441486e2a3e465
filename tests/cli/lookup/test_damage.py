"""Damaged files: what is lost is only what is damaged, and nothing crashes or hangs."""

import re
import struct
import zlib

import pytest

from support.elf import bytes_of, functions, sections, symbol
from support.tools import BUILD, frames, hex_lines, run, symbolize, symtrail


def patched(path, copy, section, offset, data):
    content = bytearray(path.read_bytes())
    start = sections(path)[section].offset + offset
    content[start : start + len(data)] = data
    copy.write_bytes(content)
    return copy


def warnings_of(path, addresses):
    return symtrail("symbolize", "-e", path, input=hex_lines(addresses)).stderr.splitlines()


@pytest.mark.parametrize(
    ("section", "offset", "data", "cause"),
    [
        (".debug_info", 0, b"\xf0\xff\xff\x7f", "the unit is cut short"),
        (".debug_info", 4, b"\x09", "unknown DWARF version 9"),
        (".debug_info", 7, b"\x00", "addresses of 0 bytes"),
        (".debug_info", 8, b"\xff\xff\xff", "past the end of the section"),
        (".debug_info", 12, b"\x7f", "unknown abbreviation 127"),
        (".debug_line", 0, b"\xff\xff\xff\x7f", "the line table is cut short"),
        (".debug_line", 16, b"\x00", "line_range is 0"),
    ],
)
def test_broken_unit_loses_only_itself(zoo, tmp_path, section, offset, data, cause):
    """The first unit is main.c's, and the second util.c's."""
    path = zoo / "hot-cold/bin"
    broken = patched(path, tmp_path / "bin", section, offset, data)
    main, checksum = (bytes_of([symbol(path, name)]) for name in ("main", "checksum"))

    [warning] = warnings_of(broken, main + checksum)
    assert re.match(rf"symtrail: warning: {broken}: \.debug_\w+\+0x\w+: .*{cause}", warning)
    for result in symbolize(broken, main, warnings=True):
        assert (frames(result), result["reason"]) == ([("main", None, 0, 0)], "bad_debug_data")
    assert [*map(frames, symbolize(broken, checksum))] == [*map(frames, symbolize(path, checksum))]


def test_broken_unit_without_aranges_loses_only_itself(zoo, tmp_path):
    path = zoo / "no-aranges/bin"
    broken = patched(path, tmp_path / "bin", ".debug_info", 4, b"\x09")
    main, checksum = (bytes_of([symbol(path, name)]) for name in ("main", "checksum"))
    assert len(warnings_of(broken, main + checksum)) == 1
    assert {r["reason"] for r in symbolize(broken, main, warnings=True)} == {"bad_debug_data"}
    results = symbolize(broken, checksum, warnings=True)
    assert [*map(frames, results)] == [*map(frames, symbolize(path, checksum))]


def test_broken_aranges_lose_nothing(zoo, tmp_path):
    path = zoo / "hot-cold/bin"
    broken = patched(path, tmp_path / "bin", ".debug_aranges", 0, b"\xff\xff\xff\x7f")
    code = bytes_of(functions(path))
    assert ".debug_aranges+0" in warnings_of(broken, code)[0]
    assert [*map(frames, symbolize(broken, code, warnings=True))] == [
        *map(frames, symbolize(path, code))
    ]


@pytest.mark.parametrize(
    ("case", "offset", "data", "cause"),
    [
        ("zlib", 8, struct.pack("<Q", 1 << 50), "claim to expand"),
        ("zstd", 8, struct.pack("<Q", 1 << 50), "claim to expand"),
        ("zlib", 8, struct.pack("<Q", 1 << 20), "that it claims"),
        ("zlib", 0, b"\x09", "unknown compression method 9"),
        ("zlib", 200, b"\x00\x00\x00\x00", "compressed data|that it claims"),
        ("zstd", 24, b"\x00", "zstd data is damaged"),
    ],
)
def test_broken_compression_leaves_the_symbols(zoo, tmp_path, case, offset, data, cause):
    broken = patched(zoo / case / "bin", tmp_path / "bin", ".debug_info", offset, data)
    main = [symbol(broken, "main").address]
    assert re.search(rf"\.debug_info: .*({cause})", warnings_of(broken, main)[0])
    [result] = symbolize(broken, main, warnings=True)
    assert (frames(result), result["reason"]) == ([("main", None, 0, 0)], "bad_debug_data")


def test_compressed_strings_that_fail_their_checksum_give_no_names(zoo, tmp_path):
    path = zoo / "zlib/bin"
    section = sections(path)[".debug_str"]
    stream = path.read_bytes()[section.offset + 24 : section.offset + section.size]
    assert stream[-4:] == struct.pack(">I", zlib.adler32(zlib.decompress(stream)))
    broken = patched(
        path, tmp_path / "bin", ".debug_str", section.size - 1, bytes([stream[-1] ^ 1])
    )

    code = bytes_of([symbol(path, "checksum")])
    assert re.search(r"\.debug_str: .*checksum", "".join(warnings_of(broken, code)))
    results = symbolize(broken, code, warnings=True)
    assert "rotate" not in str(results)
    assert {result["reason"] for result in results if "None" in str(frames(result))} == {
        "bad_debug_data"
    }


CASES = """
    hot-cold gcc-dwarf2 clang-dwarf5 dwarf64 gcc-lto no-aranges zlib zstd relocatable cxx rust-v0
    riscv32-relax big-endian dynsym-only
""".split()


@pytest.mark.parametrize("case", CASES)
def test_random_damage(zoo, case):
    path = zoo / case / "bin"
    parts = [s for s in sections(path).values() if re.search("debug|sym|str", s.name)]
    size = path.stat().st_size
    spans = [(0, 64), (size - 1024, 1024), *((part.offset, part.size) for part in parts)]
    code = bytes_of(functions(path))[::5]
    done = run(
        BUILD / "tests/drivers/damage",
        path,
        300,
        *(number for span in spans for number in span),
        input=hex_lines(code),
    )
    opened, warned = map(int, done.stdout.split())
    assert opened > 150
    assert warned > 0 or case == "dynsym-only"
