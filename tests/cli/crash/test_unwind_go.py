"""Go's stacks in cores, live processes and profiles, against its own traceback."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import cores
from support.profiling import count, folded, need_backend, percent
from support.tools import PROGRAMS, ROOT, need, run, symtrail

CRASH = {**os.environ, "GOTRACEBACK": "crash"}
CGO = {"CGO_ENABLED": "1"}
ARM64 = {**CGO, "GOARCH": "arm64", "CC": "aarch64-linux-gnu-gcc"}
BUILDS = [
    pytest.param(("-s -w", {}), id="pure"),
    pytest.param(("-s -w", CGO), id="stripped", marks=pytest.mark.slow),
    pytest.param(("", CGO), id="full", marks=pytest.mark.slow),
]
ALL_BUILDS = [*BUILDS, pytest.param(("-s -w", ARM64), id="arm64", marks=pytest.mark.slow)]
TO_ROOT = "main.main runtime.main runtime.goexit"


@pytest.fixture(scope="module")
def program(request, tmp_path_factory):
    link, variables = request.param
    settings = {"GOCACHE": str(ROOT / "build/go-cache"), "CGO_ENABLED": "0", "GOENV": "off"}
    path = tmp_path_factory.mktemp("go") / variables.get("GOARCH", "native")
    command = [need("go"), "build", "-buildvcs=false", f"-ldflags={link}", "-o", path]
    run(*command, cwd=PROGRAMS / "go_stacks", env={**os.environ, **settings, **variables})
    return path


def crash_of(program, mode, under=()):
    """Our threads, and Go's traceback."""
    if not cores.kernel_writes_cores():
        pytest.skip("cores do not land in the working folder")
    folder = Path(tempfile.mkdtemp(dir=program.parent))
    prepare, flags = cores.allow_cores, ["--exe", program]
    if program.name == "arm64":
        under, prepare = (
            [need("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu"],
            cores.only_guest_cores,
        )
        flags += ["--sysroot", "/usr/aarch64-linux-gnu"]
    log = run(*under, program, mode, cwd=folder, env=CRASH, preexec_fn=prepare, status=None).stderr
    threads = cores.report(max(folder.iterdir()), *flags)[0]["threads"]
    for core in folder.iterdir():
        core.unlink()
    return threads, log


def levels(thread):
    return [level for frame in thread["stack"] for level in frame["frames"]]


def names(thread):
    return " ".join(level["function"] or "?" for level in levels(thread))


def thread_with(threads, name):
    (thread,) = (thread for thread in threads if name in names(thread).split())
    return thread


def assert_as_go_has_it(thread, log):
    """The functions and lines of package main, in the first goroutine that has any."""
    frame = r"^(main\.\S+)\(.*\)\n\t\S+:(\d+)"
    goroutine = next(part for part in log.split("\ngoroutine ") if re.search(frame, part, re.M))
    theirs = [(name, int(line)) for name, line in re.findall(frame, goroutine, re.M)]
    ours = [(level["function"] or "", level["line"]) for level in levels(thread)]
    assert [level for level in ours if level[0].startswith("main.")] == theirs


@pytest.mark.parametrize("program", ALL_BUILDS, indirect=True)
@pytest.mark.parametrize(
    "mode, passes",
    [
        ("first", "runtime.sigpanic main.faultsFirst"),
        ("later", "runtime.sigpanic main.faultsLater"),
        ("frame", "runtime.sigpanic main.faultsInFrame"),
        ("overflow", "runtime.newstack runtime.morestack main.recurse"),
        ("exhaust", "runtime.systemstack runtime.fatalthrow"),
    ],
)
def test_core_has_gos_own_frames(program, mode, passes):
    if mode == "exhaust" and program.name == "arm64":
        pytest.skip("QEMU ignores the limit on memory")
    threads, log = crash_of(program, mode)
    thread = thread_with(threads, "main.main")
    assert_as_go_has_it(thread, log)
    assert passes in names(thread) and names(thread).endswith(TO_ROOT)
    assert [thread.get("note") for thread in threads] == [None] * len(threads)


@pytest.mark.parametrize("program", ALL_BUILDS[1:], indirect=True)
def test_calls_into_c_and_back(program):
    thread = thread_with(crash_of(program, "nested")[0], "main.main")
    passed = [name for name in names(thread).split() if name in ("main.callback", "crosscall2")]
    assert passed == ["main.callback", "crosscall2"] * 20
    assert names(thread).endswith(TO_ROOT) and "note" not in thread


@pytest.mark.parametrize("program", ALL_BUILDS[1:], indirect=True)
def test_panic_in_a_callback_says_that_c_frames_are_missing(program):
    threads, log = crash_of(program, "callback")
    thread = thread_with(threads, "main.main")
    assert_as_go_has_it(thread, log)
    assert "the C frames that called" in thread["note"] and "then" not in thread["note"]


@pytest.mark.parametrize("program", ALL_BUILDS[1:], indirect=True)
def test_callback_on_a_thread_of_c(program):
    thread = thread_with(crash_of(program, "thread")[0], "main.faultsLater")
    assert "runtime.cgocallback crosscall2" in names(thread) and "note" not in thread


@pytest.mark.slow
@pytest.mark.parametrize("program", BUILDS[2:], indirect=True)
def test_preempted_function_is_at_its_next_instruction(program):
    """GDB sends the fatal signal, as a preempted goroutine is on its thread for only a moment."""
    steps = ["handle all nostop noprint pass", "tbreak runtime.asyncPreempt2", "run"]
    flags = cores.gdb_commands(*steps, "signal SIGABRT")
    threads, log = crash_of(program, "spin", [need("gdb"), *cores.GDB_FLAGS, *flags, "--args"])
    thread = thread_with(threads, "main.main")
    assert_as_go_has_it(thread, log)
    assert names(thread).endswith(f"runtime.asyncPreempt main.spins {TO_ROOT}")


@pytest.mark.parametrize("program", BUILDS[1:], indirect=True)
def test_live_stack_crosses_from_c(program):
    with subprocess.Popen([program, "wait"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            done = symtrail("stack", "--format", "json", str(process.pid))
        finally:
            process.kill()
    thread = thread_with(json.loads(done.stdout)["threads"], "main.main")
    assert names(thread).count("crosscall2") == 2 and "note" not in thread


def share_from_root(program, mode, callee):
    need_backend("perf")
    stacks, _ = folded("--", program, mode)
    return percent(stacks, rf"^native;runtime\.goexit[^;]*;runtime\.main;main\.main;.*\.{callee}")


@pytest.mark.parametrize("program", BUILDS, indirect=True)
def test_profile_crosses_from_the_system_stack(program):
    assert share_from_root(program, "walk", "systemstack") > 50
    assert share_from_root(program, "clock", "(now|nanotime|walltime)") > 50


@pytest.mark.parametrize("program", BUILDS[1:], indirect=True)
def test_profile_crosses_from_c(program):
    assert share_from_root(program, "burn", "asmcgocall") > 50


@pytest.mark.parametrize("program", BUILDS, indirect=True)
def test_profile_invents_no_caller_for_a_growing_stack(program):
    need_backend("perf")
    stacks, _ = folded("-F", "4999", "--", program, "grow")
    growing = r"runtime\.morestack[^;]*;runtime\.newstack"
    with_root = count(stacks, rf"^native;(\[incomplete\]|runtime\.goexit[^;]*);(.*;)?{growing}")
    preempted = count(stacks, rf"^native;{growing};runtime\.(gopreempt_m|preemptPark)")  # no caller
    assert with_root + preempted == count(stacks, r";runtime\.newstack") > 0
    assert count(stacks, rf"runtime\.(mcall|mstart).*;{growing}") == 0
    assert count(stacks, r"\[incomplete\].*;runtime\.(mcall|mstart)") == 0
