"""Call trees of real programs under QEMU, against the trees that the programs themselves print."""

import re
from collections import Counter

import pytest

from support import riscv
from support.calls import LEVELS, Replay, brief, build, diaries, json_lines
from support.tools import need, run, symtrail

pytestmark = pytest.mark.slow

BUILDS = [(xlen, level) for xlen in (32, 64) for level in LEVELS]
STEADY = ("-icount", "shift=1,sleep=off")  # time follows instructions, so each run is the same


def record(program, log, *flags):
    return symtrail("trace", "record", "-o", log, *flags, program).stdout


def without_traps(log):
    """A copy of the log that does not tell of its traps."""
    copy = log.with_suffix(".bare")
    copy.write_text(re.sub(r"(?m)^riscv_cpu_do_interrupt.*\n", "", log.read_text()))
    return copy


def assert_known(events, printed):
    replay = Replay(events)
    known = diaries(printed)
    assert replay.diaries.pop("T", None) == known.pop("T", None)
    assert sorted(replay.diaries.values()) == sorted(known.values())

    ends = [(e["event"], e["depth"]) for e in events if e["function"] == "main" and e["depth"] == 1]
    assert (ends[0], ends[-1]) == (("call", 1), ("return", 1))
    assert not any(e["function"].startswith("__riscv_") for e in events)
    return replay


@pytest.mark.parametrize("bare", [False, True], ids=["user", "bare"])
@pytest.mark.parametrize(("xlen", "level"), BUILDS)
def test_one_thread(tmp_path, xlen, level, bare):
    program = build(tmp_path, "calls_plain.c", level, xlen=xlen, bare=bare)
    printed = riscv.qemu_log(program, tmp_path / "log")
    events = json_lines("calls", "--elf", program, tmp_path / "log")
    assert_known(events, printed)

    kinds = Counter(event["event"] for event in events)
    assert kinds["trap"] == kinds["resume"] == 0
    assert level == "O0" or kinds["tail"] > 10
    assert ("__riscv_save_0" in riscv.symbols(program)) == (level == "save-restore")
    assert not any("guessed" in event for event in events)


@pytest.mark.parametrize(("xlen", "level"), BUILDS)
def test_two_harts(tmp_path, xlen, level):
    program = build(tmp_path, "calls_plain.c", level, "HARTS=2", xlen=xlen)
    printed = riscv.qemu_log(program, tmp_path / "log", harts=2)
    events = json_lines("calls", "--elf", program, tmp_path / "log")
    assert len(assert_known(events, printed).diaries) == 2
    assert {event["hart"] for event in events} == {0, 1}

    printed = record(program, tmp_path / "log", "--harts", "2")
    assert len(assert_known(json_lines("calls", tmp_path / "log"), printed).diaries) == 2


@pytest.mark.parametrize(("xlen", "level"), BUILDS)
def test_interrupts_whether_the_log_tells_of_them_or_not(tmp_path, xlen, level):
    program = build(tmp_path, "calls_threads.c", level, "ALONE", xlen=xlen)
    log = tmp_path / "log"
    printed = re.sub(r"(?m)^[BC]", "A", riscv.qemu_log(program, log, *STEADY))
    traps = log.read_text().count("riscv_cpu_do_interrupt")
    assert traps > 15

    for each in (log, without_traps(log)):
        events = json_lines("calls", "--elf", program, each)
        assert len(assert_known(events, printed).stacks) == 1
        assert sum(event["event"] == "trap" for event in events) == traps


@pytest.mark.parametrize("kind", ["COOPERATIVE", "PREEMPTIVE"])
@pytest.mark.parametrize(("xlen", "level"), BUILDS)
def test_threads_in_the_same_code_by_recorded_addresses(tmp_path, xlen, level, kind):
    program = build(tmp_path, "calls_threads.c", level, kind, xlen=xlen)
    printed = record(program, tmp_path / "log", *(f"-Q{word}" for word in STEADY))
    events = json_lines("calls", "--elf", program, tmp_path / "log")
    assert len(assert_known(events, printed).stacks) == 4
    assert sum("switched" in event for event in events) > 50
    assert not any("guessed" in event for event in events)


@pytest.mark.parametrize(("xlen", "kind"), [(32, "PREEMPTIVE"), (64, "COOPERATIVE")])
def test_threads_in_the_same_code_by_registers(tmp_path, xlen, kind):
    program = build(tmp_path, "calls_threads.c", "save-restore", kind, xlen=xlen)
    printed = riscv.qemu_log(program, tmp_path / "log", *STEADY, items="exec,nochain,int,cpu")
    events = json_lines("calls", "--elf", program, tmp_path / "log")
    assert len(assert_known(events, printed).stacks) == 4
    assert not any("guessed" in event for event in events)


@pytest.mark.parametrize("linking", ["-static", "-pie"])
def test_a_linux_program(tmp_path, monkeypatch, linking):
    monkeypatch.setenv("QEMU_LD_PREFIX", "/usr/riscv64-linux-gnu")
    source = riscv.RUNTIME / "calls_linux.cc"
    run(need("riscv64-linux-gnu-g++"), "-O2", linking, source, "-o", tmp_path / "app")
    record(tmp_path / "app", tmp_path / "log")

    done = symtrail("trace", "profile", "--format", "folded", tmp_path / "log")
    own = {"main", "catcher", "thrower", "on_signal", "in_thread", "coroutine", "mark", "compare"}
    stacks = [line.rpartition(" ")[0].split(";") for line in done.stdout.splitlines()]
    assert {" ".join(name for name in stack if name in own) for stack in stacks} == {
        "", "main", "main mark", "main catcher", "main catcher mark", "main compare",
        *("main catcher" + " thrower" * depth for depth in (1, 2, 3, 4)),
        "main on_signal", "main on_signal mark", "in_thread", "in_thread mark",
        "coroutine", "coroutine mark",
    }  # fmt: skip


@pytest.mark.parametrize("kind", ["COOPERATIVE", "PREEMPTIVE"])
@pytest.mark.parametrize(("xlen", "level"), BUILDS)
def test_threads_in_the_same_code_by_pcs_alone(tmp_path, xlen, level, kind):
    program = build(tmp_path, "calls_threads.c", level, kind, xlen=xlen)
    printed = riscv.qemu_log(program, tmp_path / "log", *STEADY)
    events = json_lines("calls", "--elf", program, without_traps(tmp_path / "log"))
    if kind == "COOPERATIVE":
        assert_known(events, printed)

    # A thread that is preempted where another waits may be taken for it, until a return tells.
    called = Counter(e["function"] for e in events if e["event"] in ("call", "tail"))
    known = Counter(name for diary in diaries(printed).values() for name, _ in diary)
    assert all(called[name] == known[name] for name in known if name != "give_way")
    assert {event["context"] for event in events} == {0, 1, 2, 3}
    assert brief(events[-2:]) == "return main 1, call rt_exit 1"
