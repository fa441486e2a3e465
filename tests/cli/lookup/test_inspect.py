import json
import os

import pytest

from support.debug_data import build_id, by_build_id, put
from support.elf import functions, symbol
from support.tools import llvm, need, run, symtrail


def inspect(*arguments):
    done = symtrail("inspect", "--format", "json", *arguments)
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_file_with_its_own_dwarf_needs_no_search(zoo):
    path = zoo / "hot-cold/bin"
    described = {f.address for f in functions(path) if f.name != "_start"}
    assert inspect(path, "--symbol-path", zoo) == [
        {
            "module": str(path),
            "format": "ELF",
            "machine": "x86-64",
            "build_id": build_id(path),
            "debug_link": None,
            "symbols": "full",
            "debug_file": str(path),
            "supplement": None,
            "package": None,
            "functions": {"complete": len(described), "not_in_debug_data": 1},
            "searched": [],
            "advice": [],
        }
    ]


def test_each_place_is_listed_with_its_result(zoo, tmp_path):
    path = zoo / "build-id/bin"
    roots = [tmp_path, tmp_path / "wrong", zoo / "build-id/debug"]
    places = [str(by_build_id(root, path)) for root in roots]
    put(zoo / "hot-cold/bin", by_build_id(roots[1], path))
    flags = ["--debug-dir", ",".join(map(str, roots))]
    [report] = inspect(path, *flags)
    searched = [(row["place"], row["result"]) for row in report["searched"]]
    assert searched == list(zip(places, ["absent", "refused", "found"], strict=True))
    assert report["debug_file"] == places[2]
    text = symtrail("inspect", path, *flags).stdout
    assert f"  refused  {places[1]}: its build id differs" in text
    assert f"debug data   {places[2]}\n" in text


@pytest.mark.parametrize(
    ("case", "symbols", "advice"),
    [
        ("build-id", "none", "Rebuild it with -g"),
        ("dynsym-only", "exports", "DEBUGINFOD_URLS"),
        ("minidebuginfo", "mini", "--symbol-path"),
        ("debuglink", "none", "Put this build's bin.debug beside it"),
        ("debuglink", "none", "-Wl,--build-id"),
        ("dwz-alt", "full", "the debug package that has common.debug"),
        ("split-dwp", "full", "without -gsplit-dwarf"),
    ],
)
def test_advice_for_a_file_on_its_own(zoo, tmp_path, case, symbols, advice):
    path = put(zoo / case / "bin", tmp_path / "bin")
    [report] = inspect(path)
    assert report["symbols"] == symbols
    assert advice in " ".join(report["advice"])
    assert advice in symtrail("inspect", path).stdout


def test_installed_file_gets_its_package_named(zoo, tmp_path):
    path = put(zoo / "build-id/bin", tmp_path / "usr/bin/tool")
    lists = tmp_path / "var/lib/dpkg/info"
    lists.mkdir(parents=True)
    (lists / "other.list").write_text("/usr/bin/tool2\n/usr/share/doc/bin/tool\n")
    assert "NAME-debuginfo" in inspect(path, "--sysroot", tmp_path)[0]["advice"][0]
    for listed in ("/usr/bin/tool", "/bin/tool"):
        (lists / "tools1.2:amd64.list").write_text(f"/.\n{listed}\n")
        assert "tools1.2-dbgsym" in inspect(path, "--sysroot", tmp_path)[0]["advice"][0]


def test_names_get_the_addresses_that_readelf_shows(zoo):
    for case in ("hot-cold", "relocatable"):
        path = zoo / case / "bin"
        expected = symbol(path, "checksum")
        found, missing = inspect(path, "checksum", "nothing")
        assert (found["address"], found["size"]) == (hex(expected.address), expected.size)
        assert (found["kind"], found["section"]) == ("code", ".text")
        assert found["file"].endswith("util.c")
        assert missing == {"name": "nothing", "address": None, "reason": "no_symbol"}


def test_demangled_names_and_stubs(zoo):
    path = zoo / "cxx/bin"
    measure = next(f for f in functions(path) if "measure" in f.name)
    text = symtrail("inspect", path, "(anonymous namespace)::measure", "__cxa_finalize@plt").stdout
    assert f"measure: {measure.address:#x}, {measure.size} bytes of code in .text, at /" in text
    assert "bytes of code in .plt" in text


@pytest.mark.parametrize("kind", ["index", "GSYM"])
def test_symbol_files_are_described_and_found_by_build_id(zoo, tmp_path, kind):
    program, path = zoo / "hot-cold/bin", tmp_path / "symbols"
    if kind == "index":
        symtrail("index", program, "-o", path)
    else:
        run(llvm("gsymutil"), "--convert", program, "-o", path)
    [report] = inspect(path)
    assert (report["format"], report["build_id"]) == (kind, build_id(program))
    assert (report["debug_file"], report["advice"]) == (str(path), [])
    assert report["functions"]["complete"] > 5

    address = hex(symbol(program, "main").address)
    assert inspect(path, "main")[0]["address"] == address
    request = f"BUILDID:{build_id(program)} {address}\n"
    assert "main.c" in symtrail("llvm-symbolizer", "--symbol-path", tmp_path, input=request).stdout


@pytest.mark.slow
def test_stripped_go_program(tmp_path):
    (tmp_path / "app.go").write_text("package main\nfunc main() { println(1) }\n")
    run(need("go"), "build", "-ldflags=-s -w", "app.go", cwd=tmp_path)
    [report] = inspect(tmp_path / "app")
    assert (report["symbols"], report["advice"]) == ("go", [])


def test_hostile_name_stays_text(zoo, tmp_path):
    path = put(zoo / "build-id/bin", tmp_path / os.fsdecode(b'a"\x1b[2J\xff'))
    assert "\x1b" not in symtrail("inspect", path).stdout
    assert inspect(path)[0]["module"].endswith('a"\x1b[2J\\xff')


def test_failures(tmp_path):
    assert "name a file" in symtrail("inspect", status=2).stderr
    assert "No such file" in symtrail("inspect", tmp_path / "none", status=1).stderr
