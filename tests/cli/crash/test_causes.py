"""Why a process died, and what its threads wait for: real programs that die in known ways."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.cores import (
    GDB_FLAGS,
    allow_cores,
    build,
    crashed_thread,
    gdb_commands,
    gdb_core,
    make_core,
    report,
)
from support.live import await_states
from support.tools import PROGRAMS, need, run, symtrail

NULL = "null pointer: address 0x18 is not mapped"
UNCANONICAL = "non-canonical pointer: address 0xdeadbeefdeadbeef cannot be mapped"

# A star stands for any text. None marks a death in which there is no more to say.
CAUSES = {
    "assert": 'dies: *causes.cc:*: int main(int, char**): Assertion `how != "assert"\' failed.',
    "free": "free(): double free detected in tcache 2",
    "abort": None,
    "throw": "uncaught exception std::runtime_error: bad key: colour",
    "throw-own": "uncaught exception Own: my own text",
    "throw-derived": "uncaught exception Derived: far out",
    "throw-retold": "uncaught exception Retold",
    "throw-stream": "uncaught exception std::__ios_failure: basic_ios::clear: iostream error",
    "throw-int": "uncaught exception int: 42",
    "throw-text": "uncaught exception char const*: plain text",
    "throw-noexcept": "uncaught exception std::runtime_error: broken promise",
    "throw-again": "uncaught exception std::logic_error: kept for later",
    "throw-nested": "uncaught exception std::runtime_error: the second",
    "throw-thread": "uncaught exception std::runtime_error: in a thread",
    "throw-nothing": None,
    "null": NULL,
    "wild": "wild pointer: address 0x123456789000 is not mapped",
    "uncanonical": UNCANONICAL,
    "constant": "write to read-only memory at 0x*",
    "protected": "access to protected memory at 0x10000000",
    "call-null": "jump through a null pointer: address 0x0 is not mapped",
    "call-data": "jump to memory that is not executable at 0x*",
    "divide": "integer division by zero, or its overflow",
    "overflow": "stack overflow at 0x*",
    "raise": None,
    "timer": "sent by a timer",
    "handled": f"in the handler of SIGSEGV ({NULL})",
    "handled-info": f"in the handler of SIGSEGV ({NULL})",
    "handled-masked": f"in the handler of SIGSEGV ({NULL})",
    "handled-uncanonical": f"in the handler of SIGSEGV ({UNCANONICAL})",
    "handled-again": NULL,
    "handled-at-once": NULL,
    "handled-other": "in the handler of SIGTERM",
    "handled-unknown": None,
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("causes"), compiler="g++", source="why/causes.cc")


def assert_cause(crash, expected):
    if expected is None:
        assert "cause" not in crash
    else:
        assert re.fullmatch(re.escape(expected).replace(r"\*", ".*"), crash.get("cause", ""))


@pytest.mark.parametrize("how", CAUSES)
def test_the_cause(program, how):
    assert_cause(report(make_core(program, how))[0], CAUSES[how])


def test_what_came_before_the_cause_is_a_finding(program):
    crash, _ = report(make_core(program, "throw-fault"))
    assert crash["cause"] == NULL
    assert crash["findings"] == [
        "It was dying already: uncaught exception std::runtime_error: not the end"
    ]


@pytest.fixture(scope="module")
def stripped(program, tmp_path_factory):
    """With a C library whose debug file cannot be found."""
    folder = tmp_path_factory.mktemp("stripped")
    (libc,) = re.findall(r"(/\S+/libc.so.6)", run("ldd", program).stdout)
    (build_id,) = re.findall(r"Build ID: (\w+)", run("readelf", "-n", libc).stdout)
    known = bytes.fromhex(build_id)
    (folder / "libc.so.6").write_bytes(Path(libc).read_bytes().replace(known, known[::-1]))
    run("strip", program, "-o", folder / program.name)
    return folder / program.name


@pytest.mark.parametrize(
    "how", ["assert", "throw", "throw-noexcept", "handled", "deadlock", "rwlock"]
)
def test_no_debug_data_is_needed(stripped, how, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stripped.parent))
    core = make_core(stripped, how)
    monkeypatch.delenv("LD_LIBRARY_PATH")
    crash, _ = report(core)
    assert not any("arguments" in frame for frame in crashed_thread(crash)["stack"])
    if how in CAUSES:
        assert_cause(crash, CAUSES[how])
    else:
        assert crash["findings"][0].startswith("Deadlock:")


@pytest.mark.parametrize(("compiler", "flag"), [("clang++", "-stdlib=libc++"), ("g++", "-static")])
def test_exceptions_of_other_runtimes(tmp_path, compiler, flag):
    program = build(tmp_path, flag, "-g0", "-O1", compiler=compiler, source="why/causes.cc")
    for how in ("throw-derived", "throw-again", "throw-nested", "throw-thread", "throw-nothing"):
        assert_cause(report(make_core(program, how))[0], CAUSES[how])


@pytest.mark.parametrize("how", ["throw", "constant", "protected", "uncanonical"])
def test_the_cause_in_a_core_from_gdb(program, how):
    assert_cause(report(gdb_core(program, how))[0], CAUSES[how])


def test_a_recursion_is_folded_in_json(program):
    stack = crashed_thread(report(make_core(program, "overflow"))[0])["stack"]
    (place,) = (place for place, frame in enumerate(stack) if "repeats" in frame)
    assert len(stack) < 10
    assert stack[place]["repeats"] > 10000
    assert {"name": "argc", "type": "int", "value": "2", "frame": 0} in stack[place + 1][
        "arguments"
    ]


RUST_CAUSES = {
    "literal": "panicked at *arguments.rs:14:22: no such luck",
    "formatted": "panicked at *arguments.rs:15:24: code 404 is\nnot known",
    "unwrap": "panicked at *arguments.rs:16:*: called `Option::unwrap()` on a `None` value",
    "abort": None,
    "memory": "a memory allocation has failed",
    "overflow": "in the handler of SIGSEGV (stack overflow at 0x*)",
    "fault": "null pointer: address 0x8 is not mapped",
}


@pytest.fixture(scope="module")
def rust_program(tmp_path_factory):
    """As Cargo's release profile makes it: with symbols, and without debug data."""
    folder = tmp_path_factory.mktemp("rust")
    flags = ["-O", "--edition=2021", "-Cpanic=abort", "-Cstrip=debuginfo", "--out-dir", folder]
    run(need("rustc"), *flags, PROGRAMS / "why/arguments.rs")
    return folder / "arguments"


@pytest.mark.parametrize("how", RUST_CAUSES)
def test_the_cause_in_rust(rust_program, how):
    assert_cause(report(make_core(rust_program, how))[0], RUST_CAUSES[how])


def test_rust_out_of_memory_is_grouped_by_who_asked(rust_program):
    assert report(make_core(rust_program, "memory"))[0]["group"][0] == "arguments::big"


GO_CAUSES = {
    "text": "panic: no such luck: text",
    "error": "panic: an error's text",
    "index": "panic: runtime error: index out of range [2] with length 0",
    "nil": "panic: runtime error: invalid memory address or nil pointer dereference",
    "other": "panic",
    "asleep": "fatal error: all goroutines are asleep - deadlock!",
}


@pytest.fixture(scope="module")
def go_program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    run(need("go"), "build", "-ldflags=-s -w", PROGRAMS / "why/panics.go", cwd=folder, timeout=600)
    return folder / "panics"


@pytest.mark.parametrize("how", GO_CAUSES)
def test_the_cause_in_go(go_program, how, monkeypatch):
    monkeypatch.setenv("GOTRACEBACK", "crash")
    assert_cause(report(make_core(go_program, how))[0], GO_CAUSES[how])


@contextmanager
def hanging(program, how, *wrapper):
    """The process, and the ids of its threads, once they are all blocked."""
    command = [*wrapper, program, how, "hang"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=allow_cores) as process:
        try:
            yield process, [int(word) for word in process.stdout.readline().split()]
        finally:
            process.kill()


def live_report(program, how, *flags):
    with hanging(program, how) as (process, tids):
        crash = json.loads(symtrail("stack", "--format", "json", *flags, process.pid).stdout)
    return crash, {thread["tid"]: thread for thread in crash["threads"]}, tids


def waits(thread):
    found = thread.get("waits_for", {})
    return found.get("kind"), found.get("name"), found.get("owner")


def test_a_deadlock_in_a_live_process(program):
    crash, threads, (first, second) = live_report(program, "deadlock")
    assert waits(threads[first]) == ("mutex", "bank+0x8", second)
    assert waits(threads[second]) == ("mutex", "accounts", first)
    (finding,) = crash["findings"]
    assert finding.startswith(f"Deadlock: thread {first} waits for mutex bank+0x8 at 0x")
    assert finding.endswith(f", which thread {first} holds.")


def test_a_deadlock_in_a_container_has_the_ids_that_we_see(program, tmp_path):
    """Its mutexes have the ids of its own pid namespace."""
    container = [need("unshare"), "-Urpf", "--mount-proc", "--kill-child"]
    if run(*container, "true", status=None).returncode != 0:
        pytest.skip("the kernel allows no namespaces")
    with hanging(program, "deadlock", *container) as (process, inner_tids):
        pid = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()
        _, one, other = json.loads(symtrail("stack", "--format", "json", pid).stdout)["threads"]
        gcore = gdb_commands(f"gcore {tmp_path}/core")
        run(need("gdb"), *GDB_FLAGS, "-iex", "set sysroot /", *gcore, program, pid)
    assert inner_tids == [2, 3]
    assert (waits(one)[2], waits(other)[2]) == (other["tid"], one["tid"])

    crash, _ = report(tmp_path / "core")
    owners = {thread["tid"]: waits(thread)[2] for thread in crash["threads"]}
    assert (owners[one["tid"]], owners[other["tid"]]) == (other["tid"], one["tid"])
    assert [finding.split()[0] for finding in crash["findings"]] == ["Deadlock:"]


def test_a_deadlock_in_a_core(program):
    core = make_core(program, "deadlock")
    crash, _ = report(core)
    main, one, other = crash["threads"]
    assert (waits(main)[0], waits(one)[2], waits(other)[2]) == (None, other["tid"], one["tid"])
    text = symtrail("crash", core).stdout
    assert text.splitlines()[1] == crash["findings"][0]
    assert text.count("\n    (waits for mutex ") == 2


def test_a_deadlock_through_a_rwlock(program):
    crash, threads, (writer, reader) = live_report(program, "rwlock")
    assert waits(threads[reader]) == ("rwlock", "table", writer)
    assert crash["findings"][0].startswith("Deadlock:")


def test_a_wait_that_will_give_up_is_no_deadlock(program):
    crash, threads, (first, second) = live_report(program, "timed")
    assert waits(threads[second]) == ("mutex", "accounts", first)
    assert "findings" not in crash


def test_a_chain_of_waits_is_no_deadlock(program):
    crash, threads, (locker, joiner) = live_report(program, "join")
    assert waits(threads[locker]) == ("mutex", "accounts", crash["pid"])
    assert waits(threads[joiner]) == ("thread", None, locker)
    assert "findings" not in crash


def test_a_futex_that_holds_a_threads_id_is_no_join(program):
    _, threads, (sleeper,) = live_report(program, "shared")
    assert "waits_for" not in threads[sleeper]


@pytest.mark.parametrize("how", ["robust", "inheriting"])
def test_other_kinds_of_mutex(program, how):
    crash, threads, (locker,) = live_report(program, how)
    assert waits(threads[locker]) == ("mutex", "accounts", crash["pid"])


def test_a_mutex_of_rust_has_no_known_owner(rust_program):
    with hanging(rust_program, "mutex") as (process, _):
        await_states(process.pid, "S")
        (thread,) = json.loads(symtrail("stack", "--format", "json", process.pid).stdout)["threads"]
    assert waits(thread) == ("mutex", "arguments::LOCK", None)


def test_a_mutex_whose_owner_has_ended(program):
    (finding,) = live_report(program, "orphan")[0]["findings"]
    assert "waits for mutex accounts" in finding
    assert "That is no thread of this process" in finding


def argument(thread, name):
    values = (v for frame in thread["stack"] for v in frame.get("arguments", []))
    return next(v["value"] for v in values if v["name"] == name)


def test_the_heap_of_a_live_process_is_read_only_while_it_stands_still(program):
    crash, threads, tids = live_report(program, "idle")
    assert sorted(argument(threads[tid], "number") for tid in tids) == ["0", "1", "2", "3"]
    assert re.fullmatch("0x[0-9a-f]+", argument(threads[tids[0]], "name"))
    assert not any("waits_for" in thread for thread in crash["threads"])

    _, threads, tids = live_report(program, "idle", "--locals")
    assert argument(threads[tids[0]], "name").endswith(' "worker"')


def test_equal_threads_are_folded_in_text(program):
    core = make_core(program, "idle")
    text = symtrail("crash", core).stdout
    (title,) = re.findall(r"^Threads (.*), 4 with this stack:$", text, re.M)
    tids = [thread["tid"] for thread in report(core)[0]["threads"][1:]]
    assert title == ", ".join(map(str, tids))
    assert text.count(" in idles(") == 1
    assert "number = <varies>" in text
    assert symtrail("crash", "--locals", core).stdout.count(" in idles(") == 4
