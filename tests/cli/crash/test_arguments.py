"""The arguments, locals and tail calls of cores, against the programs' own values and GDB's."""

import functools

import pytest

from support.arguments import compare, gdb_arguments
from support.cores import (
    GDB_FLAGS,
    build,
    crashed_thread,
    gdb_commands,
    make_core,
    qemu_core,
    report,
)
from support.tools import PROGRAMS, need, run, symtrail

OPTIMIZED_OUT = "<optimized out>"


@pytest.fixture(scope="module")
def died(tmp_path_factory):
    """Gives a program and its core, each made once."""

    @functools.cache
    def built(source, compiler, *flags):
        folder = tmp_path_factory.mktemp("arguments")
        if compiler != "rustc":
            return build(folder, *flags, compiler=compiler, source=f"why/{source}")
        flags = ["-g", "--edition=2021", *flags, "--out-dir", folder]
        run(need("rustc"), *flags, PROGRAMS / "why" / source)
        return folder / "arguments"

    @functools.cache
    def with_core(source, compiler, *flags, mode="fault"):
        program = built(source, compiler, *flags)
        return program, make_core(program, mode)

    return with_core


def variables(core, key="arguments", field="value"):
    """For each function of the crashed thread, by its plain name, its variables."""
    found = {}
    for frame in crashed_thread(report(core, "--locals")[0])["stack"]:
        for level, function in enumerate(frame["frames"]):
            name = (function["function"] or "").split("(")[0].split("<")[0].split("::")[-1]
            own = {v["name"]: v[field] for v in frame.get(key, []) if v["frame"] == level}
            found.setdefault(name, own)
    return found


def functions(core):
    """The program's own, with a star after each that a tail call has taken off the stack."""
    stack = crashed_thread(report(core)[0])["stack"]
    own = (frame for frame in stack if (frame["frames"][-1]["file"] or "").endswith("arguments.c"))
    return [frame["frames"][-1]["function"] + "*" * frame.get("tail_call", 0) for frame in own]


BUILDS = [
    ("arguments.c", "gcc", "-O0"),
    ("arguments.c", "gcc", "-O2"),
    ("arguments.c", "gcc", "-O2", "-gdwarf-3"),
    ("arguments.c", "gcc", "-O2", "-flto"),
    ("arguments.c", "clang", "-O0"),
    ("arguments.c", "clang", "-O2"),
    ("arguments.cc", "g++", "-O0"),
    ("arguments.cc", "g++", "-O2"),
    ("arguments.cc", "clang++", "-O0", "-std=c++17"),
    ("arguments.rs", "rustc", "-Copt-level=0"),
    ("arguments.rs", "rustc", "-Copt-level=2"),
]


@pytest.mark.parametrize("way", BUILDS, ids=" ".join)
def test_arguments_are_gdbs(died, way):
    """Also those of the C library, whose debug file is installed."""
    need("gdb")
    program, core = died(*way)
    count, different = compare(report(core)[0], gdb_arguments(program, core))
    assert different == []
    assert count >= 10


C_VALUES = {
    "fault": {"ratio": "7.5", "share": "2.25", "slot": "0x0"},
    "inlined": {"first": "7", "second": "9"},
    "scalars": {
        "tiny": "-7",
        "huge": str(2**64 - 8),
        "flag": "true",
        "letter": "'h'",
        "colour": "GREEN",
        "precise": "3.5",
    },
    "aggregates": {
        "place": "point { x: 41, y: -41 }",
        "record": 'record { small: 5, negative: -3, colour: BLACK, name: "seven", '
        "grid: [[1, 2, 3], [4, 5, 6]], whole: 258, bytes: [2, 1, 0, 0, 0, 0, 0, 0] }",
    },
    "forgets": {"passed": "41"},
    "jumps": {"hop": "40"},
}


SPLIT = [
    ("arguments.c", "gcc", "-O2", "-gsplit-dwarf"),
    ("arguments.c", "clang", "-O0", "-gsplit-dwarf"),
]


@pytest.mark.parametrize("way", BUILDS[:6] + SPLIT, ids=" ".join)
def test_a_value_is_right_or_said_to_be_gone(died, way):
    found = variables(died(*way)[1])
    for function, arguments in C_VALUES.items():
        for name, value in arguments.items():
            ours = found[function][name]
            assert ours == value or ("-O2" in way and "<optimized out" in ours), (function, name)
    assert found["forgets"] == C_VALUES["forgets"] or "clang" in way


def test_pointers_and_types_of_c(died):
    _, core = died("arguments.c", "gcc", "-O0")
    found = variables(core)
    assert list(found["inlined"]) == ["first", "second"]
    assert found["scalars"]["text"].endswith(' "tab\\there"')
    assert found["aggregates"]["callback"].endswith(" <atoi>")
    types = variables(core, field="type")
    assert types["aggregates"] == {
        "place": "point",
        "record": "struct record",
        "callback": "int (*)(const char *)",
    }
    assert types["main"] == {"argc": "int", "argv": "char **"}


def test_locals_are_those_declared_so_far(died):
    _, core = died("arguments.c", "gcc", "-O0")
    assert variables(core, "locals")["scalars"] == {"counted": "-14", "kept": "18"}
    assert all("locals" not in frame for frame in crashed_thread(report(core)[0])["stack"])
    text = symtrail("crash", "--locals", core).stdout
    assert "\n        ratio = 7.5, share = 2.25, slot = 0x0\n" in text
    assert "\n        local counted = -14\n" in text


@pytest.mark.parametrize(
    "way", [BUILDS[6], BUILDS[8], (*BUILDS[8], "-stdlib=libc++")], ids=" ".join
)
def test_classes_of_cpp(died, way):
    _, core = died(*way)
    found = variables(core)
    pointee = {name: value.partition(": ")[2] for name, value in found["library"].items()}
    assert pointee["brief"] == '"brief"'
    assert found["library"]["lengthy"] == '"more than fits in the object itself"'
    assert found["library"]["view"] == '"than"'
    assert pointee["numbers"] == "[1, 2, 3]"
    assert pointee["owned"] == found["take"]["this"]
    assert found["take"]["size"] == "large"
    types = variables(core, field="type")["take"]
    assert (types["size"], types["slot"]) == ("shop::Size", "const shop::Shelf::Slot &")
    assert ": Shelf { id: 12, weight: 2.5 }" in symtrail("crash", core).stdout


@pytest.mark.parametrize("flags", [[], ["-Csplit-debuginfo=unpacked"]])
def test_values_of_rust(died, flags):
    _, core = died("arguments.rs", "rustc", "-Copt-level=0", *flags)
    assert variables(core)["aggregates"] == {
        "how": '"fault"',
        "place": "Point { x: 3, y: -4 }",
        "numbers": "[1, 2, 3]",
        "maybe": "Some(9)",
        "owned": '"mine"',
    }
    assert variables(core, field="type")["aggregates"]["maybe"] == "core::option::Option<i64>"


TO_FORGETS = ["fault", "scalars", "aggregates", "forgets"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_tail_call_gets_its_frame(died, compiler):
    _, core = died("arguments.c", compiler, "-O2")
    assert functions(core) == [*TO_FORGETS, "jumps*", "main"]
    assert symtrail("crash", core).stdout.count("[tail call]") == 1


def test_a_tail_call_that_may_not_have_run_gets_none(died):
    _, core = died("arguments.c", "gcc", "-O2", mode="either")
    assert functions(core) == [*TO_FORGETS, "jumps*", "main"]
    assert variables(core)["jumps"] == {"hop": OPTIMIZED_OUT}


def test_what_a_caller_passed_is_no_value_after_a_cycle_of_tail_calls(died):
    _, core = died("arguments.c", "gcc", "-O2", mode="ping")
    assert variables(core)["ping"]["count"] in (OPTIMIZED_OUT, "0")


def test_line_tables_alone_give_no_arguments(died):
    _, core = died("arguments.c", "gcc", "-O2", "-g1")
    assert "arguments" not in crashed_thread(report(core)[0])["stack"][0]


def test_an_argument_that_the_prologue_has_not_stored_has_no_value(died, tmp_path):
    program, _ = died("arguments.c", "gcc", "-O0")
    steps = gdb_commands("break *jumps", "run", f"gcore {tmp_path}/core", "kill")
    run(need("gdb"), *GDB_FLAGS, *steps, program)
    assert variables(tmp_path / "core")["jumps"] == {"hop": "<not yet stored>"}


@pytest.mark.slow
def test_values_and_tail_calls_on_aarch64(tmp_path):
    program = build(tmp_path, "-static", compiler="aarch64-linux-gnu-gcc", source="why/arguments.c")
    core = qemu_core(tmp_path, need("qemu-aarch64"), program)
    assert functions(core) == [*TO_FORGETS, "jumps*", "main"]
    found = variables(core)
    assert (found["forgets"], found["jumps"]) == (C_VALUES["forgets"], C_VALUES["jumps"])
    assert found["scalars"].items() >= {"tiny": "-7", "letter": "'h'", "colour": "GREEN"}.items()


def test_analyze_has_arguments_as_gdb_writes_them(died, tmp_path):
    program, core = died("arguments.c", "gcc", "-O2")
    flags = [f"--exe_file={program}", f"--core_file={core}", f"--output={tmp_path}"]
    symtrail("analyze", "-r=coredump", "--symbol=1", *flags)
    (result,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert " in fault (ratio=7.5, share=<optimized out>, slot=0x0) at " in result.read_text()
    assert " in jumps (hop=40) at " in result.read_text()
