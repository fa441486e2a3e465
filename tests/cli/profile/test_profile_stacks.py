"""Stacks are whole and right, however deep they are and wherever they lie."""

import os
import re
import shutil

import pytest

from support.profiling import CUT, build, count, folded, need_backend, percent
from support.tools import PROGRAMS, ROOT, need, run

FLAGS = ["-pthread", "-fomit-frame-pointer", "-fno-stack-clash-protection"]
FIRST = "^odd;_start;.*;main"
THREAD = "^odd;[^;]*clone[^;]*;start_thread"


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    return build(tmp_path_factory, "odd", "odd_stacks.c", *FLAGS)


def by_bpf(*arguments):
    need_backend("bpf")
    return folded("--backend=bpf", *arguments)


@pytest.mark.parametrize(
    "arguments, whole",
    [
        ("large 40", FIRST + ";large_frame;burn"),
        ("untouched 40", THREAD + ";untouched_frame;burn"),
        ("deep 40 300", FIRST + ";start_descent(;descend){300};burn"),
        ("deep-thread 40 300", THREAD + ";start_descent(;descend){300};burn"),
        ("handler 40", FIRST + ";raise_signal;.*;on_signal;burn"),
        ("handler-thread 40", THREAD + ";raise_signal;.*;on_signal;burn"),
    ],
)
def test_a_stack_is_whole(odd, arguments, whole):
    stacks, messages = by_bpf(odd, *arguments.split())
    assert count(stacks, whole) == count(stacks, ";burn") > 0
    assert messages == ""


def test_perf_gets_past_an_untouched_page(odd):
    stacks, _ = folded("--backend=perf", odd, "untouched", 500)
    assert count(stacks, THREAD + ";untouched_frame;burn") > 0
    assert count(stacks, "^odd;untouched_frame") == 0


def test_a_very_deep_stack_is_sampled_less_often_for_the_same_share(odd):
    stacks, _ = by_bpf("sh", "-c", f"{odd} deep-thread 300 1900; {odd} deep 300 1")
    assert count(stacks, CUT + ".*burn") == 0
    assert percent(stacks, "start_descent(;descend){1900};burn") == pytest.approx(50, abs=5)


def test_a_stack_past_the_largest_copy_is_marked(odd):
    stacks, messages = by_bpf(odd, "deep-thread", 400, 20000)
    assert count(stacks, CUT + "(descend;)+burn") == count(stacks, "descend;burn") > 0
    assert re.search(r"deeper than the copy of \d MiB; pass --unwind dwarf", messages)


def test_the_copy_of_a_coroutines_stack_grows(odd):
    stacks, _ = by_bpf(odd, "coroutine", 500, 300)
    whole = count(stacks, ";start_descent(;descend){300};burn")
    assert whole > 0
    assert whole + count(stacks, CUT + "descend;.*burn") == count(stacks, ";burn")


def assert_each_leaf_has_its_callers(stacks):
    for side, stretched in ("left", "detour;stretch"), ("right", "stretch"):
        callers = rf"{FIRST};alternate;({side}|from_one_call;{stretched})(;shared)+;spin_{side}"
        assert count(stacks, callers) == count(stacks, f"spin_{side}") > 0


@pytest.mark.parametrize("backend", ["bpf", "perf"])
@pytest.mark.parametrize("mode", ["alternate", "stretch"])
def test_no_stack_takes_the_callers_of_the_last_one(odd, backend, mode):
    need_backend(backend)
    stacks, _ = folded("--backend", backend, "-F", 4999, odd, mode, 100)
    assert_each_leaf_has_its_callers(stacks)


def test_what_has_not_changed_is_not_sent(odd):
    _, messages = by_bpf("--costs", "-F", 4999, odd, "deep", 200, 300)
    assert int(re.search(r"each took (\d+) bytes from the kernel", messages)[1]) < 1000


@pytest.mark.threaded
def test_several_readers_give_the_same_stacks(odd):
    """The profiler stands still, so that both processors have many samples waiting."""
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    script = f"""taskset -c {first} {odd} alternate 400 & taskset -c {last} {odd} stretch 400 &
        sleep 0.1; kill -STOP $PPID; wait; kill -CONT $PPID"""
    stacks, _ = by_bpf("-F", 4999, "sh", "-c", script)
    assert_each_leaf_has_its_callers(stacks)
    assert percent(stacks, ";stretch") == pytest.approx(50, abs=5)


def test_a_stripped_file_is_split_into_its_functions(odd, tmp_path):
    stripped = shutil.copy(odd, tmp_path)
    run("strip", "--remove-section=.note.gnu.build-id", stripped)
    starts = {line.split()[-1]: line.split()[0] for line in run("nm", odd).stdout.splitlines()}
    names = [f"[odd+{int(starts[name], 16):#x}]" for name in ("large_frame", "burn", "spin")]
    stacks, _ = folded(stripped, "large", 40)
    assert percent(stacks, re.escape(";".join(names))) > 50


def share_of_whole_stacks(*command):
    stacks, _ = by_bpf(*command)
    assert stacks.total() > 100
    return 100 - percent(stacks, CUT)


def test_static_musl(tmp_path):
    program = tmp_path / "musl"
    run(need("musl-gcc"), "-static", "-O2", "-pthread", PROGRAMS / "profiled.c", "-o", program)
    assert share_of_whole_stacks("-F", 4999, program, "family", 40, program) >= 99


@pytest.mark.slow
def test_go(tmp_path, monkeypatch):
    settings = {"GOCACHE": str(ROOT / "build/go-cache"), "CGO_ENABLED": "0", "GOENV": "off"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    run(need("go"), "build", "-o", tmp_path / "growing", PROGRAMS / "growing.go")
    stacks, _ = by_bpf("-F", 4999, tmp_path / "growing")
    assert percent(stacks, CUT) < 1
    grown = r";runtime.goexit;main.main.func1(;main.descend)+;runtime.morestack;runtime.newstack"
    assert count(stacks, grown) > 0.9 * count(stacks, "runtime.newstack;runtime.copystack") > 0


@pytest.mark.slow
def test_clang(tmp_path):
    (tmp_path / "a.cc").write_text('#include <regex>\nstd::regex pattern("a+");\n')
    command = [need("clang++"), "-O2", "-c", tmp_path / "a.cc", "-o", tmp_path / "a.o"]
    assert share_of_whole_stacks(*command) >= 99
