"""profile --wall. The expected times are the kernel's own accounts, so load changes nothing."""

import json
import os
import re
from collections import Counter
from itertools import repeat
from pathlib import Path

import pytest

from support.profiling import (
    CAP_PERFMON,
    CAP_SYS_ADMIN,
    WITHOUT_CAPABILITIES,
    build,
    count,
    folded,
    need_backend,
    need_capabilities,
    paranoia,
    started,
    wait_until,
)
from support.tools import SYMTRAIL, TIMEOUT, run, symtrail


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    return build(tmp_path_factory, "waiting", "waiting.c", "-pthread", "-fno-omit-frame-pointer")


@pytest.fixture(params=["bpf", "perf", "unprivileged"])
def way(request):
    """What runs the profiler and its subject, and the flag of the back end."""
    backend = "bpf" if request.param == "bpf" else "perf"
    need_backend(backend)
    need_capabilities(CAP_SYS_ADMIN if request.param == "unprivileged" else CAP_PERFMON)
    if request.param == "unprivileged" and paranoia() != 2:
        pytest.skip("needs kernel.perf_event_paranoid at its default of 2")
    return WITHOUT_CAPABILITIES * (request.param == "unprivileged"), f"--backend={backend}"


def read_profile(text):
    """The head, and each stack and wakeup with the names of its frames, outermost first."""
    head, *objects = map(json.loads, text.splitlines())
    names = {each["id"]: each["symbol"] for each in objects if each["type"] == "location"}
    for each in objects:
        for stack in (each, each.get("waiter", {}), each.get("waker", {})):
            stack["names"] = [names[at] for at in reversed(stack.get("locations", []))]
    return head, *([o for o in objects if o["type"] == kind] for kind in ("stack", "wakeup"))


def accounts(messages):
    lines = re.findall(r"^account (\d+) (\S+) (\S+) (\S+)$", messages, re.M)
    assert len(lines) == 2
    return [(int(tid), *map(float, times)) for tid, *times in lines]


def ms_by_state(head, stacks, tid, wall_ms):
    """Up to its account. On a busy machine, a thread then waits long for a processor to exit on."""
    period_ms = head["period_ns"] / 1e6
    own = [stack for stack in stacks if stack["tid"] == tid]
    end_ms = min(min(stack["times_us"]) for stack in own) / 1000 + wall_ms
    times = Counter()
    for stack in own:
        for time_us, periods in zip(
            stack["times_us"], stack.get("counts", repeat(1)), strict=False
        ):
            times[stack["state"]] += max(min(periods * period_ms, end_ms - time_us / 1000), 0)
    return times


def test_each_threads_split_is_within_three_points(waiting, way):
    under, backend = way
    done = run(*under, SYMTRAIL, "profile", "--wall", backend, "--format=json", waiting, "split")
    head, stacks, _ = read_profile(done.stdout)
    for tid, wall, running, runnable in accounts(done.stderr):
        times = ms_by_state(head, stacks, tid, wall)
        assert times["running"] / times.total() == pytest.approx(running / wall, abs=0.03)
        if "bpf" in backend and runnable >= 0:
            assert times["runnable"] / times.total() == pytest.approx(runnable / wall, abs=0.03)

    resting = [s for s in stacks if s["state"] == "blocked" and "rest" in s["names"]]
    assert resting
    assert all(s["names"][1:4] == ["start_thread", "work_and_rest", "rest"] for s in resting)


@pytest.mark.parametrize("backend", ["bpf", "perf"])
def test_waits_far_shorter_than_a_period_add_up(waiting, backend):
    need_backend(backend)
    flags = ["--wall", "--backend", backend, "--unwind=fp", "-F", 4999, "--format=json"]
    done = symtrail("profile", *flags, waiting, "bounce", 40000 if backend == "bpf" else 3000)
    head, stacks, _ = read_profile(done.stdout)
    for tid, wall, running, _ in accounts(done.stderr):
        times = ms_by_state(head, stacks, tid, wall)
        waited = times["blocked"] + times["runnable"]
        assert waited == pytest.approx(wall - running, rel=0.25, abs=10)


def has_only_sleepers(pid):
    states = [path.read_text().split()[2] for path in Path(f"/proc/{pid}/task").glob("*/stat")]
    return set(states) == {"S"}


def test_threads_that_sleep_through_the_run(waiting, way):
    under, backend = way
    with started(*under, waiting, "sleepers", 3) as subject:
        subject.stdout.readline()
        wait_until(lambda: has_only_sleepers(subject.pid))
        flags = ["--wall", backend, "--format=json", "-d", 0.2, "--pid", subject.pid]
        head, stacks, _ = read_profile(run(*under, SYMTRAIL, "profile", *flags).stdout)

    assert len({stack["tid"] for stack in stacks}) == len(stacks) == 4
    for stack in stacks:
        assert stack["state"] == "blocked"
        assert stack["count"] == pytest.approx(head["duration_ns"] / head["period_ns"], abs=2)
        if can_trace_others(under):
            assert "sleep_forever" in stack["names"]
            assert re.search("_start|clone", stack["names"][0])


def can_trace_others(under):
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    return not under or not scope.exists() or int(scope.read_text()) == 0


def test_who_woke_a_thread_that_waited_for_a_lock(waiting):
    need_backend("bpf")
    done = symtrail("profile", "--wall", "--format=json", waiting, "lock")
    _, stacks, wakeups = read_profile(done.stdout)

    def has(stack, part):
        return any(part in (name or "") for name in stack["names"])

    of_lock = [each for each in wakeups if has(each["waiter"], "mutex_lock")]
    blocked = [each for each in stacks if each["state"] == "blocked" and has(each, "mutex_lock")]
    assert sum(w["waiter"]["count"] for w in of_lock) == sum(s["count"] for s in blocked) > 0
    for wakeup in of_lock:
        assert has(wakeup["waker"], "mutex_unlock")
        assert wakeup["waker"]["tid"] != wakeup["waiter"]["tid"]


def test_a_timer_is_not_taken_for_the_thread_that_it_interrupts(waiting):
    need_backend("bpf")
    script = f"{waiting} split & {waiting} bounce 60000; wait"
    together = ["taskset", "-c", min(os.sched_getaffinity(0))]
    done = symtrail("profile", "--wall", "--format=json", *together, "sh", "-c", script)
    _, stacks, wakeups = read_profile(done.stdout)
    assert any("rest" in stack["names"] for stack in stacks)
    assert not any("rest" in wakeup["waiter"]["names"] for wakeup in wakeups)


def test_without_the_flag_no_wait_is_counted(waiting):
    stacks, _ = folded(waiting, "lock")
    assert count(stacks, r"\[blocked\]|\[runnable\]") == 0


@pytest.mark.parametrize("backend", ["bpf", "perf"])
def test_the_stream_has_a_wait_before_it_ends(waiting, backend):
    need_backend(backend)
    flags = ["--wall", "--backend", backend, "--stream", "--format=json", "-d", TIMEOUT / 2]
    with started(SYMTRAIL, "profile", *flags, waiting, "sleepers", 0) as profiler:
        samples = map(json.loads, profiler.stdout)
        asleep = (s for s in samples if "sleep_forever" in [at["symbol"] for at in s["user"]])
        blocked = (sample for sample in asleep if sample["state"] == "blocked")
        first, second = next(blocked), next(blocked)
        profiler.terminate()
        profiler.communicate()
    assert second["time_ns"] - first["time_ns"] == pytest.approx(
        first["count"] * 1e9 / 999, abs=3e6
    )
