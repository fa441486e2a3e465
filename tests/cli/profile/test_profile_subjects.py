"""Several processes, their descendants, one thread, a cgroup; and nothing beside them."""

import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.profiling import (
    CAP_SYS_ADMIN,
    build,
    need_backend,
    need_capabilities,
    started,
    wait_until,
)
from support.tools import SYMTRAIL, TIMEOUT, run, symtrail


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    return build(tmp_path_factory, "waiting", "waiting.c", "-pthread")


@pytest.fixture(params=["bpf", "perf"])
def backend(request):
    need_backend(request.param)
    return f"--backend={request.param}"


@contextmanager
def burners(*command):
    """Starts a command with two busy threads somewhere below it, and gives their ids too."""
    with started(*command, start_new_session=True) as process:
        try:
            yield process, {int(process.stdout.readline()) for _ in range(2)}
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def burning_threads(expected, *flags):
    """The threads that are seen to burn by the time that each expected one is, twenty times."""
    seen = []
    flags = ["--stream", "--format=json", "-d", TIMEOUT / 2, *flags]
    with started(SYMTRAIL, "profile", *flags) as profiler:
        for sample in map(json.loads, profiler.stdout):
            seen += [sample["tid"]] * ("burn_forever" in [at["symbol"] for at in sample["user"]])
            if all(seen.count(tid) >= 20 for tid in expected):
                break
        profiler.terminate()
        profiler.communicate()
    return set(seen)


def test_several_pids_and_their_descendants(waiting, backend):
    nested = ["sh", "-c", f"sh -c '{waiting} burners; true'; true"]
    with (
        burners(waiting, "burners") as (one, its),
        burners(*nested) as (parent, theirs),
        burners(waiting, "burners"),
    ):
        both = its | theirs
        assert burning_threads(both, backend, "--pid", f"{one.pid},{parent.pid}") == both
        assert burning_threads(both, backend, "-p", one.pid, "-p", parent.pid) == both


def test_it_ends_with_the_last_of_the_pids(waiting):
    with burners(waiting, "burners") as (one, _), burners(waiting, "burners") as (other, tids):
        flags = ["--stream", "--format=json", "--pid", f"{one.pid},{other.pid}"]
        with started(SYMTRAIL, "profile", *flags) as profiler:
            profiler.stdout.readline()
            one.kill()
            later = [json.loads(profiler.stdout.readline())["tid"] for _ in range(300)]
            other.kill()
            profiler.communicate(timeout=TIMEOUT)
        assert profiler.returncode == 0
        assert tids & set(later)


@pytest.mark.parametrize("flags", [[], ["--wall"]])
def test_one_thread(waiting, backend, flags):
    with burners(waiting, "burners") as (_, tids):
        assert burning_threads({min(tids)}, backend, *flags, "--tid", min(tids)) == {min(tids)}


@pytest.fixture
def cgroup():
    """A new one with a child, and the path that /proc has for it."""
    need_capabilities(CAP_SYS_ADMIN)
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    roots = [Path(each[1]) for each in mounts if each[2] == "cgroup2" and "rw" in each[3]]
    if not roots:
        pytest.skip("needs cgroup v2, and the right to make one")
    own = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
    name = Path(own) / f"symtrail-test-{os.getpid()}"
    folder = roots[0] / name
    (folder / "child").mkdir(parents=True)
    yield folder, f"/{name}"
    wait_until(lambda: "populated 0" in (folder / "cgroup.events").read_text())
    (folder / "child").rmdir()
    folder.rmdir()


def test_a_cgroup_with_those_below_it(waiting, backend, cgroup):
    folder, name = cgroup
    inside = ["sh", "-c", f"echo $$ >{folder}/child/cgroup.procs; exec {waiting} burners"]
    with burners(*inside) as (_, tids), burners(waiting, "burners"):
        assert burning_threads(tids, backend, "--cgroup", folder) == tids
        assert burning_threads(tids, backend, "--wall", "--cgroup", name) == tids


def test_a_folder_that_is_no_cgroup(tmp_path):
    assert "no such cgroup" in symtrail("profile", "--cgroup", tmp_path, status=1).stderr


def test_bpf_needs_no_descriptor_for_a_thread(waiting):
    need_backend("bpf")
    limit = 100 + 4 * os.cpu_count()
    with started(waiting, "sleepers", 2 * limit) as subject:
        flags = ["--backend=bpf", "--wall", "--threads", "--format=folded", "-d", 0.1]
        command = [SYMTRAIL, "profile", *flags, "--pid", subject.stdout.readline().strip()]
        done = run("prlimit", f"--nofile={limit}:{limit}", *command)
    assert len({line.split(";")[1] for line in done.stdout.splitlines()}) == 2 * limit + 1
