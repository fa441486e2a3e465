"""`async trace` on local processes. Poll counts come from the programs' own counters."""

import fcntl
import json
import os
import signal
import subprocess
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.live import Talker, without_capabilities
from support.rust import PROFILES, cargo_program, marked_lines, rustc_program
from support.tools import SYMTRAIL, TIMEOUT, need, run, symtrail
from support.tracing import Tracer, code_of, named, need_uprobes, own_counts, polls, trace, walk

any_profile = pytest.mark.parametrize("profile", PROFILES)


def traced(profile="debug"):
    need("rustc")
    return rustc_program("traced", profile)


def with_crates(name, profile):
    need("cargo")
    return cargo_program(name, profile)


@contextmanager
def running(*command):
    with Talker(*command) as target:
        assert target.child.stdout.readline() == "ready\n"
        yield target


@any_profile
def test_counts_equal_the_programs_own(profile):
    (snapshot,), said = trace(traced(profile), "jobs")
    assert snapshot["reason"] == "exit"
    own = own_counts(said)
    assert own["job"] == [16, 44]
    for name in ("job", "boxed") if profile == "release" else own:
        assert sorted(polls(snapshot, name)) == own[name]
    for name, counts in own.items():
        assert set(polls(snapshot, name)) <= {None, *counts}

    nodes = list(walk(snapshot["roots"]))
    assert len({node["cid"] for node in nodes}) == len(nodes)
    assert {node["state"] for node in nodes} == {"returned"}


def test_a_reused_address_gets_a_new_cid():
    (snapshot,), _ = trace(traced(), "jobs")
    rounds = named({"roots": named(snapshot, "job")[:1]}, "wide")
    assert len({node["address"] for node in rounds}) == 1
    assert len({node["cid"] for node in rounds}) == 3
    assert [node["polls"] for node in rounds] == [4, 5, 6]


@pytest.mark.parametrize("level", ["0", "1", "s", "3"])
def test_written_futures_are_told_apart_however_they_return(level):
    need("rustc")
    (snapshot,), _ = trace(rustc_program("traced", "debug", f"-Copt-level={level}"), "results")
    counts = [polls({"roots": [root]}, "Gives") for root in snapshot["roots"]]
    assert len(counts) == 24
    assert all(each in ([2, 3, 4], [], [None] * 3) for each in counts)
    assert counts.count([2, 3, 4]) >= (23 if level == "0" else 16)  # equal code is merged


@any_profile
def test_a_future_that_may_have_been_replaced_has_no_count(profile):
    (snapshot,), _ = trace(traced(profile), "races")
    assert polls(snapshot, "races") == [4]
    assert None in polls(snapshot, "Yield")
    assert set(polls(snapshot, "Yield")) <= {None, 2}


@any_profile
def test_recursion_keeps_each_level_apart(profile):
    (snapshot,), _ = trace(traced(profile), "descends", 60)
    assert polls(snapshot, "descend") == list(range(62, 1, -1))
    assert len(snapshot["roots"]) == 1


@pytest.mark.parametrize("profile", ["debug", "release", "abort"])
def test_counts_are_exact_on_four_tokio_workers(profile):
    (snapshot,), said = trace(with_crates("traced_tokio", profile))
    own = own_counts(said)
    assert len(own["worker"]) == 8
    assert sorted(polls(snapshot, "worker")) == own["worker"]
    assert sorted(polls(snapshot, "plain")) == [101, 103, 105, 107]
    assert sorted(polls(snapshot, "step")) in ([own["step"]] + [[]] * (profile != "debug"))
    assert polls(snapshot, "endless") == [8]


@any_profile
def test_embassy_gives_main_run_and_timer(profile):
    need_uprobes()
    flags = ["--crate=traced-tick,embassy-time", "--format=json"]
    with subprocess.Popen(
        [SYMTRAIL, "async", "trace", *flags, with_crates("traced_tick", profile)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as tracer:
        try:
            (count,) = own_counts(tracer.stderr.readline())["run"]
            for task in Path(f"/proc/{tracer.pid}/task").iterdir():
                for child in (task / "children").read_text().split():
                    while "S" not in Path(f"/proc/{child}/stat").read_text().split()[2]:
                        os.sched_yield()
            tracer.send_signal(signal.SIGINT)
            snapshot = json.loads(tracer.stdout.readline())
            assert tracer.wait(TIMEOUT) == 0
        finally:
            os.killpg(tracer.pid, signal.SIGKILL)

    (main,) = [root for root in snapshot["roots"] if root["name"] == "traced_tick::main"]
    (inner,) = main["children"][:1]
    timer = inner["children"][0]
    lines = marked_lines("traced_tick")
    assert (main["line"], main["polls"]) == (lines["run"], count)
    assert (inner["name"], inner["line"]) == ("traced_tick::run", lines["forever"])
    assert timer["name"] == "embassy_time::timer::Timer"
    if profile == "debug":
        assert inner["polls"] == count and timer["cid"] > inner["cid"] > main["cid"]
    else:
        assert inner["polls"] in (None, count)


def test_a_root_leaves_out_what_runs_elsewhere():
    (snapshot,), said = trace("--root=job", traced(), "jobs")
    assert [root["name"] for root in snapshot["roots"]] == ["traced::job"] * 2
    assert sorted(polls(snapshot, "leaf")) == own_counts(said)["leaf"][:-1]
    assert sorted(polls(snapshot, "boxed")) == own_counts(said)["boxed"]


def test_helpers_hang_on_call_edges():
    (snapshot,), _ = trace("--helpers=traced", traced(), "jobs")
    for leaf in named(snapshot, "leaf"):
        (helper,) = [child for child in leaf["children"] if child["kind"] == "sync"]
        assert (helper["name"], helper["edge"], helper["calls"]) == ("traced::checksum", "call", 1)
    assert named(snapshot, "poll_once") == []


def test_only_the_whitelist_is_probed(tmp_path):
    (tmp_path / "list").write_text("async traced::served\n")
    with running(traced(), "serves") as target:
        before = code_of(target.pid)
        with Tracer("--pid", target.pid, "--whitelist", tmp_path / "list") as tracer:
            changed = sum(a != b for a, b in zip(before, code_of(target.pid), strict=True))
            assert 1 <= changed <= 4  # its entry, its returns and its drop glue
            assert polls(tracer.last(), "Yield") == [None]


def test_finished_instances_are_summed_up():
    (snapshot,), _ = trace(traced("release"), "many", 5000)
    shorts = named(snapshot, "short")
    assert len(shorts) < 50
    assert sum(node.get("instances", 1) for node in shorts) == 5000
    assert sum(node["polls"] for node in shorts) == sum(polls(snapshot, "Yield")) == 15000


def test_a_blocking_poll_is_flagged_and_blamed_on_the_innermost():
    (snapshot,), _ = trace("--blocking=0.29", traced(), "blocks")
    (sleeper,) = named(snapshot, "sleeper")
    assert sleeper["blocking_polls"] >= 1
    assert sleeper["poll_ns"] >= sleeper["longest_poll_ns"] >= 300_000_000
    assert any(line.startswith("traced::sleeper blocked") for line in snapshot["findings"])

    (snapshot,), _ = trace("--blocking=100", traced(), "blocks")
    assert snapshot["findings"] == []


@any_profile
@pytest.mark.parametrize("links", ["multi", "single"])
def test_panics_signals_forks_and_the_exit_status_are_unchanged(profile, links, tmp_path):
    env = os.environ | {"RUST_BACKTRACE": "0", "SYMTRAIL_UPROBE_LINKS": links}
    names = ("doomed", "cancelled", "eventful")
    (tmp_path / "list").write_text("".join(f"async traced::{name}\n" for name in names))
    flags = ["--whitelist", tmp_path / "list"] if links == "single" else []
    alone = run(traced(profile), "rough", status=42, env=env)
    need_uprobes()
    done = symtrail("async", "trace", "-o", tmp_path / "out.json", *flags, *alone.args, env=env)
    assert done.stdout == alone.stdout
    assert "caught true\nchild 7 signals 10\n" in done.stdout
    assert "exited with status 42" in done.stderr

    snapshot = json.loads((tmp_path / "out.json").read_text())
    found = [(node["state"], node["polls"]) for name in names for node in named(snapshot, name)]
    assert found == [
        ("panicked", 3),
        ("dropped", 4),
        ("returned", *own_counts(done.stdout)["eventful"]),
    ]


@any_profile
def test_snapshots_at_a_function(profile):
    snapshots, _ = trace("--at=milestone", traced(profile), "marches")
    assert [each["reason"] for each in snapshots] == ["milestone"] * 3 + ["exit"]
    assert [polls(each, "marching") for each in snapshots] == [[11], [21], [31], [31]]
    assert len({named(each, "marching")[0]["cid"] for each in snapshots}) == 1
    for snapshot in snapshots[:3]:
        (node,) = named(snapshot, "marching")
        assert (node["state"], node["line"]) == ("running", marked_lines("traced")["milestone"])
        assert node["children"][0]["name"] == "traced::milestone"


@any_profile
def test_attaching_counts_from_then_on_under_one_cid(profile):
    with running(traced(profile), "serves") as target:
        target.ask(5)
        with Tracer("--pid", target.pid) as tracer:
            (first,) = named(tracer.first, "served")
            assert (first["polls"], first["line"]) == (0, marked_lines("traced")["served"])
            assert target.ask(100) == "105"
            while polls(tracer.next(), "served") != [100]:
                pass
            target.ask(23)
            snapshot = tracer.last()
        (last,) = named(snapshot, "served")
        assert (snapshot["reason"], last["cid"], last["polls"]) == ("interrupt", first["cid"], 123)
        assert target.ask(1) == "129"


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL", "-d0.1", "--snapshots=2"])
@pytest.mark.parametrize("flags", [[], ["--at=short"]])
def test_the_target_runs_on_unharmed(ending, flags):
    with running(traced(), "churns") as target:
        before = code_of(target.pid)
        is_flag = ending.startswith("-")
        with Tracer("--pid", target.pid, *flags, *[ending] * is_flag) as tracer:
            if not is_flag:
                assert code_of(target.pid) != before
                tracer.child.send_signal(signal.Signals[ending])
            tracer.expected_status = -signal.SIGKILL if ending == "SIGKILL" else 0
            tracer.child.stdout.read()
        assert code_of(target.pid) == before
        target.child.stdin.close()
        assert target.child.stdout.read() == "unharmed\n"


def test_a_command_outlives_a_killed_tracer():
    need_uprobes()
    with running(SYMTRAIL, "async", "trace", traced(), "serves") as both:
        assert both.ask(10) == "10"
        both.expected_status = -signal.SIGKILL
        both.child.kill()
        os.waitid(os.P_PID, both.pid, os.WEXITED | os.WNOWAIT)
        assert both.ask(10) == "20"


def test_ctrl_c_reaches_the_command_after_its_snapshot(tmp_path):
    need_uprobes()
    ours, theirs = os.openpty()
    modes = termios.tcgetattr(theirs)
    modes[3] &= ~termios.ECHO
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    with (
        open(ours, "r+b", buffering=0) as terminal,
        subprocess.Popen(
            [SYMTRAIL, "async", "trace", "-o", tmp_path / "out.json", traced(), "serves"],
            stdin=theirs,
            stdout=theirs,
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=lambda: (
                signal.signal(signal.SIGINT, signal.SIG_DFL),
                fcntl.ioctl(0, termios.TIOCSCTTY),
            ),
        ) as tracer,
    ):
        os.close(theirs)
        terminal.write(b"7\n")
        assert [terminal.readline().strip() for _ in range(2)] == [b"ready", b"7"]
        terminal.write(b"\x03")
        assert b"ended by signal 2" in tracer.communicate(timeout=TIMEOUT)[1]
    snapshot = json.loads((tmp_path / "out.json").read_text())
    (served,) = named(snapshot, "served")
    assert (snapshot["reason"], served["state"], served["polls"]) == ("interrupt", "suspended", 8)


def test_lost_events_are_told_and_spoil_the_counts(tmp_path):
    need_uprobes()
    flags = ["--buffer=1", "-o", tmp_path / "out.json"]
    with running(SYMTRAIL, "async", "trace", *flags, traced("release"), "serves") as both:
        both.child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, both.pid, os.WSTOPPED)
        assert both.ask(8000) == "8000"
        both.child.send_signal(signal.SIGCONT)
        assert both.end() == 0
        assert "events were lost" in both.errors()
    snapshot = json.loads((tmp_path / "out.json").read_text())
    assert polls(snapshot, "served") == [None]
    assert "events were lost" in snapshot["findings"][-1]


def test_exe_names_the_program_behind_a_script():
    command = ["sh", "-c", f"exec {traced()} jobs"]
    (snapshot,), _ = trace("--exe", traced(), "--exe", traced(), *command)
    assert polls(snapshot, "job") == [16, 44]
    assert "name that with --exe" in symtrail("async", "trace", *command, status=1).stderr


def test_without_the_privilege_it_says_what_is_needed_and_runs_nothing():
    need_uprobes()
    done = run(*without_capabilities(), SYMTRAIL, "async", "trace", traced(), "jobs", status=1)
    assert "CAP_BPF and CAP_PERFMON" in done.stderr and done.stdout == ""


@pytest.mark.parametrize(
    ("profile", "flag", "message"),
    [
        ("debug", "--root=nowhere", "no function is named 'nowhere'"),
        ("debug", "--at=nowhere", "no function is named 'nowhere'"),
        ("debug", "--crate=nowhere", "nothing is on the whitelist"),
        ("release", "--root=leaf", "no place to count the root leaf"),
        ("release", "--at=leaf", "leaf is only inlined"),
    ],
)
def test_what_cannot_be_traced_is_refused_before_the_command_runs(profile, flag, message):
    done = symtrail("async", "trace", flag, traced(profile), "jobs", status=1)
    assert message in done.stderr and done.stdout == ""
