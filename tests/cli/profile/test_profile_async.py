"""`profile --async`. The program measures its own waits, and prints them as it ends."""

import re
import time

import pytest

from support.live import Talker
from support.profiling import count, folded, need_backend, parse_folded
from support.rust import PROFILES, cargo_program, marked_lines
from support.tools import SYMTRAIL, need, symtrail

MARKS = marked_lines("timed")


def at(mark):
    return f"await at timed.rs:{MARKS[mark]}"


def timed(profile):
    need("cargo")
    need_backend("perf")
    return cargo_program("timed", profile)


def profile_requests(profile, seconds, *flags):
    with Talker(timed(profile), "requests") as server:
        assert server.child.stdout.readline() == "ready\n"
        stacks, said = folded("--async", "--pid", server.pid, "-d", seconds, *flags)
        server.child.stdin.close()
        database, cache = map(int, re.findall(r"\d+", server.child.stdout.readline()))
    return stacks, said, 100 * database / (database + cache)


@pytest.mark.parametrize("profile", PROFILES)
def test_processor_time_is_under_the_await_chain(profile):
    stacks, _, _ = profile_requests(profile, 1.5)
    chain = (
        f"timed;timed::request;await at timed.rs:{MARKS['cache'] + 1};timed::render;timed::checksum"
    )
    assert count(stacks, "^" + chain) == count(stacks, "timed::checksum") > 0
    assert count(stacks, r"\[suspended\]") == 0
    assert (
        count(stacks, r"timed::request.*;tokio::runtime::scheduler::multi_thread::worker::run") == 0
    )


@pytest.mark.slow
@pytest.mark.parametrize("profile", PROFILES)
def test_the_split_by_await_is_the_programs_own(profile):
    """A short profile may be off by chance, but a biased one would be off each time."""
    for seconds in (3, 10, 30):
        stacks, _, expected = profile_requests(profile, seconds, "--wall")
        database = count(stacks, f"^timed;timed::request;{at('database')};timed::query_database;")
        cache = count(stacks, f"^timed;timed::request;{at('cache')};timed::query_cache;")
        in_main = count(stacks, f"^timed;timed::play;.*;timed::requests;{at('input')};")
        if in_main and abs(100 * database / (database + cache) - expected) < 3:
            break
    else:
        pytest.fail(f"{database} and {cache} are not {expected:.1f}%")

    assert database + cache <= 40 * seconds * 1100  # the tasks' time, at 999 Hz
    assert count(stacks, r"\[executor\];\[blocked\]") == 0
    assert count(stacks, r"read_line.*\[blocked\]") > 0  # a blocking job keeps its thread's stack


def test_a_command_is_sampled_once_a_script_has_started_it(tmp_path):
    command = ["sh", "-c", 'sleep 0.1; exec "$0" requests', timed("debug")]
    flags = ["--async", "--wall", "--rotate=1", "-o", tmp_path / "part.folded"]
    with Talker(SYMTRAIL, "profile", *flags, "--", *command) as profiler:
        while not any("[suspended]" in it.read_text() for it in tmp_path.iterdir()):
            assert profiler.child.poll() is None
            time.sleep(0.05)
    stacks = parse_folded("".join(it.read_text() for it in tmp_path.iterdir()))
    assert count(stacks, r"timed::client;await at .*JoinHandle;\[suspended\]") > 0


def test_the_summary_of_the_readmes_example_names_its_lock():
    need("cargo")
    need_backend("perf")
    for seconds in (1, 4, 16):
        flags = ["--async", "--wall", "-d", seconds]
        text = symtrail("profile", *flags, "--", cargo_program("shop")).stdout
        if re.search(
            r"shop::reserve at shop.rs:\d+, awaiting tokio::sync::mutex::Mutex::lock", text
        ):
            return
    pytest.fail(text)


def test_a_program_without_futures_keeps_its_stacks():
    need_backend("perf")
    stacks, said = folded("--async", "--wall", "--", "sleep", "0.3")
    assert count(stacks, r"^sleep;.*nanosleep.*\[blocked\]") > 0
    assert count(stacks, "executor|suspended") == 0
    assert "suspended tasks of process" in said


def test_limited_debug_data_gives_no_false_executor():
    stacks, _, _ = profile_requests("limited", 1)
    assert count(stacks, "timed::checksum") > 0
    assert count(stacks, r"\[executor\].*checksum") == 0


@pytest.mark.parametrize("flag", ["--stream", "--no-symbolize"])
def test_flags_that_it_cannot_go_with(flag):
    assert "--async" in symtrail("profile", "--async", flag, "--", "true", status=2).stderr
