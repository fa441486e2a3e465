"""Breakpad symbol files, written here from what llvm-symbolizer says of real programs."""

import itertools
import json

import pytest

from support.chains import llvm_chains, our_chains
from support.damage import damage_copies
from support.elf import functions
from support.tools import frames, symbolize, symtrail

MODULE = "MODULE Linux x86_64 33221100554477668899AABBCCDDEEFF0 libsample.so\n"
SAMPLE = f"""{MODULE}INFO CODE_ID 00112233445566778899AABBCCDDEEFF01020304
INFO GENERATOR mozilla/dump_syms 2.3.4
FILE 0 /src/my app/main.cc
FILE 7 /src/größe.h
INLINE_ORIGIN 3 ns::twice(int, char const*)
FUNC m 1000 30 0 outer(int, int)
INLINE 0 12 0 3 1008 8 1020 4
1000 8 10 0
1008 8 5 7
1018 8 13 0
1020 4 6 7
PUBLIC 1040 0 helper
PUBLIC m 1060 0 folded one
FUNC 1080 10 0 no_lines
STACK CFI INIT 1000 30 .cfa: $rsp 8 + .ra: .cfa -8 + ^
"""
OUTER, TWICE, MAIN = "outer(int, int)", "ns::twice(int, char const*)", "/src/my app/main.cc"
EXPECTED = {
    0xFFF: [],
    0x1000: [(OUTER, MAIN, 10)],
    0x100F: [(TWICE, "/src/größe.h", 5), (OUTER, MAIN, 12)],
    0x1010: [(OUTER, None, 0)],
    0x1018: [(OUTER, MAIN, 13)],
    0x1023: [(TWICE, "/src/größe.h", 6), (OUTER, MAIN, 12)],
    0x1024: [(OUTER, None, 0)],
    0x1030: [],
    0x105F: [("helper", None, 0)],
    0x1060: [("folded one", None, 0)],
    0x108F: [("no_lines", None, 0)],
    0x1090: [],
}


def runs(keys, start):
    """(key, address, size) for each run of equal keys other than None."""
    address = start
    for key, group in itertools.groupby(keys):
        size = len(list(group))
        if key is not None:
            yield key, address, size
        address += size


def inline_records(chains, start, number, merge):
    """Mozilla's writer merges equal calls under different parents; Google's keeps a tree."""
    calls = {}
    for depth in range(max(map(len, chains)) - 1):
        paths = [
            tuple((c[-i - 2][0], *c[-i - 1][1:]) for i in range(depth + 1))
            if len(c) > depth + 1
            else None
            for c in chains
        ]
        keys = [path and ((depth, path[-1:]) if merge else (depth, path)) for path in paths]
        for key, address, size in runs(keys, start):
            calls.setdefault(key, []).append(f"{address:x} {size:x}")
    for (depth, path), ranges in sorted(calls.items(), key=lambda call: str(call[0][1])):
        name, file, line = path[-1]
        origin = number("INLINE_ORIGIN", name)
        yield f"INLINE {depth} {line} {number('FILE', file)} {origin} {' '.join(ranges)}"


def write_symbols(path, sym, merge=False):
    """Returns the chain of each address that the file describes."""
    numbers, records, expected = {}, [], {}

    def number(kind, name):
        return numbers.setdefault((kind, name), len(numbers))

    spans = sorted({(f.address, f.size) for f in functions(path) if f.size < 2000})[:200]
    addresses = [start + i for start, size in spans for i in range(size)]
    known = dict(zip(addresses, llvm_chains(path, addresses), strict=True))
    for start, size in spans:
        chains = [known[start + i] for i in range(size)]
        if all(name and file for chain in chains for name, file, _ in chain):
            records.append(f"FUNC {start:x} {size:x} 0 {chains[0][-1][0]}")
            records += inline_records(chains, start, number, merge)
            for (file, line), address, length in runs([c[0][1:] for c in chains], start):
                records.append(f"{address:x} {length:x} {line} {number('FILE', file)}")
            expected |= dict(enumerate(chains, start))

    names = [f"{kind} {value} {name}" for (kind, name), value in numbers.items()]
    sym.write_text(MODULE + "\n".join(names + records) + "\n")
    return expected


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("case", ["hot-cold", "cxx", "rust-v0"])
def test_real_programs(zoo, tmp_path, case, merge):
    expected = write_symbols(zoo / case / "bin", tmp_path / "bin.sym", merge)
    assert max(map(len, expected.values())) > 2
    assert our_chains(tmp_path / "bin.sym", expected) == [*expected.values()]


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", " \t\n\n  ").rstrip().encode(),
        lambda text: f"Symbols of release 12\n\n$ dump_syms libsample.so\n{text}".encode(),
        lambda text: text.replace("1008 8 5 7\n", "").replace("6 7", "6 7\n1008\t8\t5\t7").encode(),
    ],
)
def test_sample_as_people_save_it(tmp_path, save):
    (sym := tmp_path / "sample.sym").write_bytes(save(SAMPLE))
    assert our_chains(sym, EXPECTED) == [*EXPECTED.values()]
    [result] = symbolize(sym, [0x1009])
    assert result["build_id"] == "00112233445566778899aabbccddeeff01020304"
    assert (result["symbol"], result["offset"]) == (OUTER, 9)


def test_one_call_under_two_parents(tmp_path):
    names = "FILE 0 a.c\nINLINE_ORIGIN 0 a\nINLINE_ORIGIN 1 b\nINLINE_ORIGIN 2 both\n"
    calls = "INLINE 0 1 0 0 10 8\nINLINE 0 2 0 1 18 8\nINLINE 1 3 0 2 14 8\n"
    (sym := tmp_path / "a.sym").write_text(f"{MODULE}{names}FUNC 10 10 0 f\n{calls}10 10 4 0\n")
    assert [[f[0] for f in frames(r)] for r in symbolize(sym, [0x13, 0x17, 0x18, 0x1C])] == [
        ["a", "f"],
        ["both", "a", "f"],
        ["both", "b", "f"],
        ["b", "f"],
    ]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ("FUNC 10 zz 0 f", "line 2: a malformed FUNC record"),
        ("10 4 1 0", "line 2: a line record that follows no FUNC"),
        ("FUNC 10 4 0 f\n10 4 1", "line 3: a malformed line record"),
        ("FUNC 10 4 0 f\nINLINE 0 1 0 0 10", "line 3: a malformed INLINE record"),
        ("FUNC 10 4 0 f\nINLINE 1024 1 0 0 10 4", "line 3: inlined calls nest more than 1024 deep"),
        (MODULE, "line 2: a second MODULE"),
    ],
)
def test_malformed_record_is_named(tmp_path, records, cause):
    (sym := tmp_path / "bad.sym").write_text(MODULE + records)
    assert f"{sym}: {cause}" in symtrail("symbolize", "-e", sym, "10", status=1).stderr


def test_random_damage(zoo, tmp_path):
    expected = write_symbols(zoo / "hot-cold/bin", tmp_path / "bin.sym")
    opened, _ = damage_copies(tmp_path / "bin.sym", [*expected][::3], rounds=600)
    assert 0 < opened < 600


WIDE = """MODULE Linux x86_64 33221100554477668899AABBCCDDEEFF0 {name}
INFO CODE_ID 0011223344556677
FUNC 1100 10 0 near_the_start
FUNC 401100 10 0 four_mib_on
"""


@pytest.mark.parametrize(
    ("name", "offset", "elf_address", "function"),
    [
        ("app", 0x1100, 0x1100, "near_the_start"),
        ("app", 0x400100, 0x401100, "four_mib_on"),  # position-independent, as lld lays it out
        ("app", 0x1100, 0x401100, None),  # linked at 0x400000, or somewhere below
        ("libapp.so.1", 0x1100, 0x401100, "four_mib_on"),
    ],
)
@pytest.mark.parametrize("is_indexed", [False, True])
def test_elf_addresses_of_a_program_at_a_fixed_address_are_not_taken_for_its_own(
    tmp_path, name, offset, elf_address, function, is_indexed
):
    (sym := tmp_path / "app.sym").write_text(WIDE.format(name=name))
    if is_indexed:
        symtrail("index", sym)
        sym.unlink()
    line = f"0011223344556677 {offset:#x} version=1 address=0x1 elf_address={elf_address:#x}\n"
    flags = ["--normalized", "--format=json", "--symbol-path", tmp_path]
    result = json.loads(symtrail("symbolize", *flags, input=line).stdout)
    assert result["symbol"] == function
    assert function or result["reason"] == "module_not_found"


def test_a_build_id_alone_does_not_tell_where_a_program_was_linked(tmp_path):
    (sym := tmp_path / "app.sym").write_text(WIDE.format(name="app"))
    flags = ["--build-id=0011223344556677", "--symbol-path", tmp_path, "0x1100", "0x401100"]
    assert symtrail("llvm-symbolizer", *flags).stdout.split()[::2] == ["near_the_start", "??"]
    assert symbolize(sym, [0x401100])[0]["symbol"] == "four_mib_on"
