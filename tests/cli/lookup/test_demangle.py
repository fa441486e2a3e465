"""D and Ada names, against c++filt; and C names that only look like theirs."""

import pytest

from support.elf import symbol
from support.limits import capped
from support.tools import frames, need, run, symbolize, symtrail

ADA = {
    "hello.adb": """
        with Ada.Text_IO; with Shapes;
        procedure Hello is begin Ada.Text_IO.Put_Line (Shapes.Area (3)'Image); end Hello;""",
    "shapes.ads": """
        package Shapes is
           function Area (Side : Integer) return Integer;
           function Four return Integer with Export, External_Name => "chosen__name";
        end Shapes;""",
    "shapes.adb": """
        package body Shapes is
           function Square (X : Integer) return Integer with Inline_Always;
           function Square (X : Integer) return Integer is (X * X);
           function Area (Side : Integer) return Integer is (Square (Side));
           function Four return Integer is (4);
        end Shapes;""",
}
LOOKALIKES = ["uv__io_poll", "_ada_hello", "shapes__helper", "_DYNAMIC_thing", "_D3not"]


def decoded(style, name):
    return run("c++filt", "-s", style, name).stdout.strip()


def named(path, name, *flags):
    return symbolize(path, [symbol(path, name).address], *flags)[0]


def c_functions(folder, names, *flags):
    lines = [f'void f{i}(void) __asm__("{n}"); void f{i}(void) {{}}' for i, n in enumerate(names)]
    (folder / "names.c").write_text("\n".join(lines))
    run("gcc", "-fPIC", "names.c", *flags, cwd=folder)


@pytest.fixture(scope="module")
def ada(tmp_path_factory):
    """A program of Ada and C. GNAT's own runtime in it has no DWARF."""
    folder = tmp_path_factory.mktemp("ada")
    for name, text in ADA.items():
        (folder / name).write_text(text)
    c_functions(folder, ["uv__io_poll", "shapes__helper"], "-g", "-c")
    flags = ["-q", "-g", "hello.adb", "-bargs", "-static", "-largs", "names.o"]
    run(need("gnatmake"), *flags, cwd=folder)
    run("strip", "-g", "hello", "-o", "symbols", cwd=folder)
    symtrail("index", "hello", "-o", "index", cwd=folder)
    return folder


@pytest.mark.parametrize("file", ["hello", "symbols", "index"])
def test_ada(ada, file):
    def symbol_of(name, *flags):
        return symbolize(ada / file, [symbol(ada / "hello", name).address], *flags)[0]["symbol"]

    for name in ("_ada_hello", "shapes__area", "ada__text_io__put_line__2"):
        assert symbol_of(name) == decoded("gnat", name) != name
        assert symbol_of(name, "--no-demangle") == name
    for name in ("chosen__name", "uv__io_poll"):
        assert symbol_of(name) == name


def test_dwarf_tells_the_language_of_each_function(ada):
    area = symbol(ada / "hello", "shapes__area")
    results = symbolize(ada / "hello", range(area.address, area.address + area.size))
    chains = {tuple(frame[0] for frame in frames(result)) for result in results}
    assert chains == {("shapes.area",), ("shapes.square", "shapes.area")}
    assert frames(named(ada / "hello", "shapes__helper"))[0][0] == "shapes__helper"


@pytest.mark.parametrize("flag", ["-g", "-g0"])
def test_c_names_stay(tmp_path, flag):
    (tmp_path / "data.c").write_text("int uv_E, shapesS, helloB;")
    c_functions(tmp_path, LOOKALIKES, flag, "data.c", "-shared", "-o", "lib.so")
    for name in LOOKALIKES:
        result = named(tmp_path / "lib.so", name)
        assert (result["symbol"], frames(result)[0][0]) == (name, name)


def test_d(tmp_path):
    total = "_D4shop4cart4Cart5totalMFiZi"
    names = [total, "_Dmain", "_D4shop__T5twiceTiZQjFNaNbNiNfiZi"]
    c_functions(tmp_path, [*names, f"{total}.cold"], "-g", "-shared", "-o", path := tmp_path / "so")
    for name in names:
        assert named(path, name)["symbol"] == decoded("dlang", name) != name
    assert named(path, f"{total}.cold")["symbol"] == f"{decoded('dlang', total)} [clone .cold]"

    address = hex(symbol(path, total).address)
    assert symtrail("addr2line", "-Cfe", path, address).stdout.startswith(total)  # as GNU's


def test_names_that_libiberty_cannot_take_stay_mangled(tmp_path):
    """Each associative array has the one before as its key and its value."""
    doubling = "_D1fFHiiHQeQg" + "HQgQi" * 60 + "Zv"
    attributes = "__".join(["aSO"] * 40)
    c_functions(tmp_path, [doubling, attributes], "-shared", "-o", path := tmp_path / "so")
    for name, style in ((doubling, "dlang"), (attributes, "gnat")):
        address = hex(symbol(path, name).address)
        done = capped("addr2line", f"--demangle={style}", "-fe", path, address, status=0)
        assert done.stdout.startswith(name)
