"""Stripped Go programs, against their own runtime and their twins' DWARF."""

import os

import pytest

from support.chains import llvm_chains, our_chains
from support.damage import damage_copies
from support.elf import bytes_of, functions, sections, symbol
from support.tools import PROGRAMS, ROOT, need, run, symbolize, symtrail


def built(folder, *flags, link="", **variables):
    """The program with its DWARF, and stripped."""
    settings = {"GOCACHE": str(ROOT / "build/go-cache"), "CGO_ENABLED": "0", "GOENV": "off"}
    command = [need("go"), "build", *flags]
    source = PROGRAMS / "go_app/main.go"
    environment = {**os.environ, **settings, **variables}
    for name, strip in (("full", "-compressdwarf=false"), ("stripped", "-s -w")):
        run(*command, f"-ldflags={link} {strip}", "-o", folder / name, source, env=environment)
    assert ".symtab" not in sections(folder / "stripped")
    return folder / "full", folder / "stripped"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return built(tmp_path_factory.mktemp("go"))


def stripped_chains(full, stripped, addresses):
    """Where data precedes the code, the twins' code lies at different addresses."""
    shift = sections(stripped)[".text"].address - sections(full)[".text"].address
    return our_chains(stripped, [address + shift for address in addresses])


def check_against_dwarf(full, stripped):
    addresses = bytes_of(f for f in functions(full) if f.name in ("main.outer", "strconv.ParseInt"))
    chains = stripped_chains(full, stripped, addresses)
    pairs = zip(chains, llvm_chains(full, addresses), strict=True)
    pairs = [(ours, theirs) for ours, theirs in pairs if theirs[0][2]]  # not the padding
    assert [f[0] for f in max(pairs, key=lambda p: p[1][0][0] == "main.leaf")[1]] == [
        "main.leaf",
        "main.middle",
        "main.outer",
    ]
    assert [pair for pair in pairs if pair[0] != pair[1]] == []


def check_against_runtime(full, stripped):
    go_functions = [f for f in functions(full) if f.name.startswith(("runtime.", "fmt.", "main."))]
    addresses = [a for f in go_functions for a in range(f.address, f.address + f.size, 37)]
    base = symbol(full, "main.outer").address
    lines = run(stripped, input="".join(f"{a - base}\n" for a in addresses)).stdout.splitlines()
    expected = [(name, file, int(line)) for name, file, line in (x.split("\t") for x in lines)]
    assert len(expected) > 5000

    # The runtime shortens the names of generic functions.
    chains = stripped_chains(full, stripped, addresses)
    for chain, (name, *position) in zip(chains, expected, strict=True):
        assert chain[0][0].split("[")[0] == name.split("[")[0]
        assert [*chain[0][1:]] == position or position[1] <= 0


def test_agrees_with_dwarf_and_runtime(program):
    check_against_dwarf(*program)
    check_against_runtime(*program)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", ["", "-linkmode=external", "-linkmode=external -extldflags=-fuse-ld=lld"]
)
def test_position_independent(tmp_path, flags):
    need("ld.lld")
    full, stripped = built(tmp_path, "-buildmode=pie", link=flags, CGO_ENABLED="1")
    check_against_dwarf(full, stripped)
    check_against_runtime(full, stripped)


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["386", "s390x"])
def test_other_machines(tmp_path, machine):
    check_against_dwarf(*built(tmp_path, GOARCH=machine))


def test_symbol_offset_and_index(program, tmp_path):
    full, stripped = program
    addresses = bytes_of([symbol(full, "main.outer")])
    result = symbolize(stripped, addresses)[5]
    assert (result["symbol"], result["offset"], result.get("reason")) == ("main.outer", 5, None)
    symtrail("index", stripped, "-o", tmp_path / "index")
    assert our_chains(tmp_path / "index", addresses) == our_chains(stripped, addresses)


def table_of(path):
    return sections(path)[".gopclntab"]


@pytest.mark.parametrize(("magic", "cause"), [(0xFB, "older than 1.16"), (0xF2, "too new")])
def test_unknown_layout_gives_no_names(program, tmp_path, magic, cause):
    full, stripped = program
    content = bytearray(stripped.read_bytes())
    content[table_of(stripped).offset] = magic
    (tmp_path / "other").write_bytes(content)
    done = symtrail("symbolize", "-e", tmp_path / "other", hex(symbol(full, "main.outer").address))
    assert cause in done.stderr
    assert "main." not in done.stdout


def test_random_damage(program):
    full, stripped = program
    table = table_of(stripped)
    spans = [(table.offset, 72), *[(table.offset, table.size)] * 3]
    addresses = [f.address + f.size // 2 for f in functions(full)][::8]
    opened, warnings = damage_copies(stripped, addresses, spans, rounds=100)
    assert opened == 100
    assert warnings > 0
