"""symtrail stack, on processes that the tests start."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from support.cores import TO_MAIN, build, build_i386, own_functions
from support.live import await_states, status
from support.tools import PROGRAMS, SYMTRAIL, TIMEOUT, need, run, symtrail

WORKERS = [["meets", *["recurses"] * depth, "worker"] for depth in (1, 2, 3)]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("stack"))


@contextmanager
def running(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            await_states(process.pid, "SDZ")
            yield process
        finally:
            process.kill()


def threads_of(process):
    snapshot = json.loads(symtrail("stack", "--format", "json", process.pid).stdout)
    assert (snapshot["input"], snapshot["format"]) == (str(process.pid), "process")
    assert status(process.pid, "TracerPid") == {"0"}
    return snapshot["threads"]


@pytest.mark.threaded
def test_all_threads_are_shown_and_let_go(program):
    with running(program, "wait") as process:
        threads = threads_of(process)
        await_states(process.pid, "S")
        text = symtrail("stack", process.pid).stdout
        tids = sorted(map(int, os.listdir(f"/proc/{process.pid}/task")))

    assert sorted(thread["tid"] for thread in threads) == tids
    assert [thread["name"] for thread in threads] == ["dies", "worker", "worker", "worker"]
    assert list(map(own_functions, threads)) == [["waits", *TO_MAIN], *WORKERS]
    assert not any(thread["crashed"] or thread.get("note") for thread in threads)
    assert "waits" in text and "worker" in text


@pytest.mark.parametrize(
    ("arguments", "chain"),
    [
        (["wait-deep", "20000"], ["waits", *["recurses"] * 20001, "main"]),
        (["wait-altstack"], ["waits", "handler", "fault", *TO_MAIN]),
    ],
)
def test_stack_that_leads_out_of_the_first_copy(program, arguments, chain):
    with running(program, *arguments) as process:
        (thread,) = threads_of(process)
    assert (own_functions(thread), thread.get("note")) == (chain, None)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_32_bit_process(tmp_path, flags):
    program = build_i386(tmp_path, *flags)
    with running(program, "wait") as process:
        threads = threads_of(process)
    with running(program, "wait-altstack") as process:
        threads += threads_of(process)
    chains = [["waits", *TO_MAIN], *WORKERS, ["waits", "handler", "fault", *TO_MAIN]]
    assert list(map(own_functions, threads)) == chains
    assert not any(thread.get("note") for thread in threads)


def test_stopped_process_stays_stopped(program):
    with running(program, "wait") as process:
        process.send_signal(signal.SIGSTOP)
        await_states(process.pid, "T")
        assert own_functions(threads_of(process)[0]) == ["waits", *TO_MAIN]
        await_states(process.pid, "T")
        process.send_signal(signal.SIGCONT)
        await_states(process.pid, "S")


def test_no_signal_is_lost(program):
    """Real-time signals queue, so each one that is sent must be counted."""
    with running(program, "count") as process:
        sent = 0
        for _ in range(8):
            command = [SYMTRAIL, "stack", "--no-demangle", str(process.pid)]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as tracer:
                enough = sent + 2000  # the kernel drops what overflows its queue
                while tracer.poll() is None and sent < enough:
                    process.send_signal(signal.SIGRTMIN)
                    sent += 1
                    time.sleep(0 if sent % 64 else 0.001)
            assert tracer.returncode == 0
            await_states(process.pid, "S")
        process.send_signal(signal.SIGRTMIN + 1)
        assert int(process.stdout.readline()) == sent


def test_thread_that_cannot_stop_is_shown_and_let_go(program):
    with running(program, "block") as process:
        await_states(process.pid, "D")
        (thread,) = threads_of(process)
        assert "vfork" in thread["stack"][0]["symbol"]
        assert "blocked in the kernel" in thread["note"]
        process.stdin.close()
        assert process.wait(TIMEOUT) == 0


def test_process_whose_main_thread_has_ended(program):
    with running(program, "wait-leaderless") as process:
        assert list(map(own_functions, threads_of(process))) == WORKERS


@pytest.mark.unsanitized  # a sanitizer's runtime must be the first library
def test_exec_while_the_threads_are_seized_holds_nobody_up(tmp_path):
    source = PROGRAMS / "exec_when_seized.c"
    run(need("gcc"), "-pthread", source, "-o", tmp_path / "program")
    run(need("gcc"), "-DSHIM", "-shared", "-fPIC", source, "-o", tmp_path / "shim.so", "-ldl")
    with running(tmp_path / "program") as process:
        shimmed = {**os.environ, "LD_PRELOAD": str(tmp_path / "shim.so")}
        done = symtrail("stack", process.pid, env=shimmed, status=1)
        assert "it has ended, or run another program" in done.stderr
        assert process.stdout.readline() == "execed\n"


def test_process_that_is_gone(program):
    with subprocess.Popen([program, "nothing"]) as process:
        await_states(process.pid, "Z")
        assert str(process.pid) in symtrail("stack", process.pid, status=1).stderr
    assert f"{process.pid} has exited" in symtrail("stack", process.pid, status=1).stderr


@pytest.mark.parametrize("arguments", [[], ["1x"], ["0"], ["5", "6"], ["--format", "xml", "5"]])
def test_wrong_usage(arguments):
    assert "--help" in symtrail("stack", *arguments, status=2).stderr
