"""Which crashes are the same one: a group is named by the functions that the source blames."""

import re

import pytest

from support import cores
from support.crash_logs import crashes
from support.rust import rustc_program
from support.tools import PROGRAMS, need, run, symtrail


@pytest.fixture(scope="module")
def fails(tmp_path_factory):
    program = tmp_path_factory.mktemp("fails") / "fails"
    run(need("g++"), "-g", "-O1", PROGRAMS / "fails.cc", "-lglog", "-o", program)
    return program


def group_of(program, *arguments):
    crash, _ = cores.report(cores.make_core(program, *arguments))
    return [name.split("(")[0] for name in crash["group"]]


@pytest.mark.parametrize("place", ["first", "second"])
@pytest.mark.parametrize("way", ["check", "fatal", "at", "throw", "handler", "fault"])
def test_a_group_begins_at_the_place_that_failed(fails, way, place):
    assert group_of(fails, way, place) == [place, "raise", "main"]


def test_one_recursion_is_one_group(fails):
    runs = [("overflow", shift) for shift in (0, 500, 1000, 1500)] + [("leaf", 0)]
    assert [group_of(fails, *each) for each in runs] == [["climb", "descend", "climb"]] * len(runs)


def test_two_faults_deep_in_a_recursion_are_two_groups(fails):
    assert group_of(fails, "deep", "first")[0] == "descend"
    assert group_of(fails, "deep", "second")[0] == "climb"


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["debug", "release"])
@pytest.mark.parametrize("way", ["index", "unwrap", "allocate", "recurse"])
def test_rust_panics(tmp_path, profile, way):
    program = tmp_path / "panics"
    program.symlink_to(rustc_program("panics", profile, "-Cpanic=abort"))
    assert group_of(program, way)[0] == f"panics::{way}"


def test_static_abort_is_passed_over(tmp_path):
    program = cores.build(tmp_path, "-static")
    (tmp_path / "shared").mkdir()
    twin = cores.build(tmp_path / "shared")
    for way in ("abort", "handler"):
        assert group_of(program, way) == group_of(twin, way)


def sanitizer_log(cause, names):
    frames = [f"    #{n} {0x1000 + n:#x} in {name} /src/a.c:1:1\n" for n, name in enumerate(names)]
    return f"==70==ERROR: AddressSanitizer: {cause} on address 0x8\n" + "".join(frames)


@pytest.mark.parametrize("name", ["raise", "abort", "panic", "raise(Event const&)", "dump_stack"])
@pytest.mark.parametrize("depth", [0, 1])
def test_a_programs_own_function_is_never_passed_over(name, depth):
    names = ["parse", "load"]
    names.insert(depth, name)
    (found,), _ = crashes(sanitizer_log("SEGV", [*names, "main"]))
    assert found["group"] == names


REPORTERS = {
    "abseil": ["absl::lts_20240116::log_internal::LogMessageFatal::~LogMessageFatal()"],
    "a copy of glog": ["tsl::Flush()", "tsl::internal::LogMessageFatal::~LogMessageFatal()"],
    "go": ["runtime.fatalpanic", "runtime.gopanic", "runtime.panicmem", "runtime.sigpanic"],
    "go, panicking again": ["runtime.gopanic", "testing.tRunner.func1", "runtime.gopanic"],
}


@pytest.mark.parametrize("which", REPORTERS)
def test_reporters_by_name(which):
    top = ["__GI_abort", *REPORTERS[which]]
    (found,), _ = crashes(sanitizer_log("ABRT", [*top, "load", "main"]))
    assert found["group"] == ["load", "main"]


def test_a_fault_in_a_panics_handler_is_the_handlers():
    names = ["runtime.gopanic", "runtime.sigpanic", "main.cleanup", "runtime.gopanic", "main.load"]
    (found,), _ = crashes(sanitizer_log("ABRT", names))
    assert found["group"] == ["main.cleanup", "main.load"]


def backtrace_log(names):
    places = {name: 0x401000 + 0x100 * n for n, name in enumerate(sorted(set(names)))}
    return "".join(f"/absent/app({name}+0x5)[{places[name]:#x}]\n" for name in names)


@pytest.mark.parametrize(
    ("library", "is_libc"),
    [("libc.so.6", True), ("libuClibc-1.0.45.so", True), ("libc-client.so.2007e", False)],
)
def test_only_a_c_library_is_passed_over(library, is_libc):
    top = f"/absent/{library}(fetch+0x5)[0x7f0000001005]\n"
    (found,), _ = crashes(top + backtrace_log(["load", "main"]))
    assert found["group"] == ["fetch", "load", "main"][is_libc:]


def test_a_cut_recursion_without_a_cause():
    handler = backtrace_log(["__restore_rt"])
    cycle = ["parse", "term", "value"] * 6
    logs = [handler + backtrace_log(cycle[turn:]) for turn in range(3)]
    found, _ = crashes("".join(logs))
    assert [each["group"] for each in found] == [["parse", "term", "value"]] * 3


def test_an_interpreters_frames_are_no_recursion():
    (found,), _ = crashes(backtrace_log(["extension", *["eval", "call"] * 60]))
    assert found["group"] == ["extension", "eval", "call"]


def test_a_group_has_all_its_members_causes(tmp_path):
    causes = ["heap-buffer-overflow", "SEGV", "SEGV", "use-after-poison", "BUS", "SEGV"]
    log = tmp_path / "log"
    log.write_text("".join(sanitizer_log(cause, ["parse", "main"]) for cause in causes))
    assert re.findall(r"^6 crashes: (.*)", symtrail("crash", log).stdout, re.M) == [
        "SIGSEGV (3); heap-buffer-overflow (1); use-after-poison (1); other causes (1)"
    ]
    assert [(each["signal"], each.get("cause")) for each in crashes(log.read_text())[0]][:2] == [
        (None, "heap-buffer-overflow"),
        (11, None),
    ]


STACK = ["fail_loudly", "log::write(int)", "parse", "memcpy", "load", "serve", "main"]
RULES = {
    "": ["fail_loudly", "log::write(int)", "parse"],
    "skip function fail_*": ["log::write(int)", "parse", "load"],
    "skip function log::write\nskip function fail": ["fail_loudly", "parse", "load"],
    "report function log::*": ["parse", "load", "serve"],
    "report function log::*\nkeep function memcpy": ["parse", "memcpy", "load"],
    "keep function load\nskip file a.c": ["load"],
    "skip module *": ["fail_loudly", "log::write(int)", "parse"],
    "\ufeff# mine\r\n\r\nDEPTH 1\r\n": ["fail_loudly"],
    "merge function absent\nmerge function ser*": ["ser*"],
    "merge cause *-after-*": ["*-after-*"],
}


@pytest.mark.parametrize("rules", RULES)
def test_rules_of_the_user(tmp_path, rules):
    (tmp_path / "rules").write_text(rules)
    (found,), _ = crashes(
        sanitizer_log("use-after-free", STACK), "--group-rules", tmp_path / "rules"
    )
    assert found["group"] == RULES[rules]


def test_merged_crashes_are_one_group(tmp_path):
    (tmp_path / "rules").write_text("merge function serve\n")
    (tmp_path / "log").write_text("".join(sanitizer_log("SEGV", STACK[n:]) for n in (0, 2, 6)))
    shown = symtrail("crash", "--group-rules=rules", "log", cwd=tmp_path).stdout
    assert "3 crashes in 2 groups" in shown and "2 crashes: SIGSEGV\n    serve\n" in shown


@pytest.mark.parametrize(
    "rule", ["drop function f", "skip f", "skip cause x", "skip file", "depth 0"]
)
def test_a_bad_rule_is_named(tmp_path, rule):
    (tmp_path / "rules").write_text(f"# mine\n{rule}\n")
    done = symtrail("crash", "--group-rules=rules", "-", cwd=tmp_path, status=1)
    assert "rules: line 2: " in done.stderr
