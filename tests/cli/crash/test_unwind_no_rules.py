"""Stacks through code that has no unwind rules: musl's, and generated code."""

import platform

import pytest

from support import elf
from support.cores import addresses, build, crashed_thread, make_core, own_functions, report
from support.profiling import folded, need_backend, percent
from support.tools import run

SOURCE = "no_rules.c"
TO_MAIN = ["run", "main"]
CHAINS = {
    "strlen": ["measures", *TO_MAIN],
    "assert": ["asserts", *TO_MAIN],
    "printf": ["formats", *TO_MAIN],
    "qsort": ["compare", "sorts", *TO_MAIN],
    "handler": ["asserts", "handler", "measures", *TO_MAIN],
    "thread": ["measures", "thread_main"],
}
only_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is x86-64's")


@pytest.fixture(scope="module", params=["-static", "-pie"])
def with_musl(request, tmp_path_factory):
    return build(tmp_path_factory.mktemp("musl"), request.param, compiler="musl-gcc", source=SOURCE)


@pytest.fixture(scope="module", params=["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def generator(request, tmp_path_factory):
    return build(tmp_path_factory.mktemp("generator"), request.param, source=SOURCE)


@pytest.mark.parametrize("mode", CHAINS)
def test_musl_stacks_are_whole(with_musl, mode):
    crash, _ = report(make_core(with_musl, mode))
    assert own_functions(crashed_thread(crash), SOURCE) == CHAINS[mode]
    assert [thread.get("note") for thread in crash["threads"]] == [None] * len(crash["threads"])


@pytest.mark.parametrize("mode", CHAINS)
def test_symbols_are_not_needed(with_musl, tmp_path, mode):
    run("strip", with_musl, "-o", tmp_path / "stripped")
    core = make_core(with_musl, mode)
    full, stripped = (report(core, "--exe", exe)[0] for exe in (with_musl, tmp_path / "stripped"))
    for theirs, ours in zip(full["threads"], stripped["threads"], strict=True):
        assert (addresses(ours), ours.get("note")) == (addresses(theirs), None)


def test_profile_of_musl(with_musl):
    need_backend("perf")
    stacks, _ = folded("--", with_musl, "qsort", "busy")
    assert percent(stacks, r"^dies;(?!\[incomplete\]).*;main;run;sorts") > 90


@only_x86
@pytest.mark.parametrize("mode", ["leaf", "pushes", "frame"])
def test_generated_code_has_its_caller(generator, mode):
    thread = crashed_thread(report(make_core(generator, mode))[0])
    assert own_functions(thread, SOURCE) == ["calls_generated", *TO_MAIN]
    assert "note" not in thread


@only_x86
@pytest.mark.parametrize("mode", ["leaf", "pushes", "frame"])
def test_profile_of_generated_code(generator, mode):
    need_backend("perf")
    stacks, _ = folded("--", generator, mode, "busy")
    assert percent(stacks, r";main;run;calls_generated;\[generated\]") > 50
    assert percent(stacks, r";(main|run);\[generated\]") == 0


@only_x86
def test_frame_pointer_stands_in_where_the_code_does_not_tell(generator):
    thread = crashed_thread(report(make_core(generator, "opaque"))[0])
    assert own_functions(thread, SOURCE) == ["calls_generated", *TO_MAIN]
    assert "frame pointers were followed" in thread["note"]


@only_x86
def test_nothing_is_invented_after_a_call_that_never_returns(tmp_path):
    """`stuck` has no symbol, and aligns its stack by a register. Another function follows it."""
    (tmp_path / "a.s").write_text(
        """.globl main; .type main,@function
        main: push %rbx; xor %ebp,%ebp; mov $32,%eax; call .Lstuck; pop %rbx; ret; .size main,.-main
        .Lstuck: lea .Lreturn(%rip),%rcx; neg %rax; and %rax,%rsp; push %rcx; push %rcx; call dies
        xor %eax,%eax; ret
        .globl dies; .type dies,@function; dies: movl $0,0; ret; .size dies,.-dies
        call dies; .Lreturn: ret; .section .note.GNU-stack"""
    )
    run("gcc", "a.s", cwd=tmp_path)
    thread = crashed_thread(report(make_core(tmp_path / "a.out"))[0])
    start = elf.symbol(tmp_path / "a.out", "dies").address
    assert [address - addresses(thread)[0] + start for address in addresses(thread)] == [
        start,
        start - 3,
    ]
    assert f"the code at {addresses(thread)[-1]:#x} has no unwind rules" in thread["note"]
