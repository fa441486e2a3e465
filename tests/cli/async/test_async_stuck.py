"""Why a program is stuck. The source of each scene tells the cause, or that there is none."""

import os
import re

import pytest

from support.cores import GDB_FLAGS
from support.futures import SERVICE_BUILDS, all_nodes, core_of, hung, snapshot, snapshot_when
from support.rust import PROFILES, cargo_program, marked_lines, service_program
from support.tools import need, run

pytestmark = pytest.mark.slow

THREAD = r"thread \d+(?: \(.*?\))?"
MARKS = marked_lines("stuck")
FULL = r"holds the receiver of mpsc<u8> as `inbox` and waits to send to mpsc<u8>, which is full"
ASKS = "and waits to receive from oneshot<u16>"
BLOCKED = rf"across an await, and cannot be polled while {{}} blocks {THREAD} on it"

# The title of the one finding, and patterns that it must have.
CAUSES = {
    "futurelock": [
        "Deadlock",
        "touch has been granted Mutex<u32> but is not polled",
        "since futurelock keeps it and waits for the same lock. This is a futurelock",
    ],
    "slot_lock": ["Likely deadlock", "submit has been granted a slot of mpsc<i8>", "futurelock"],
    "buffered_permits": [
        "Deadlock",
        "query may hold a permit of Semaphore as `_permit` but is not polled",
        "query has been granted a permit of Semaphore but is not polled",
        "buffered_permits keeps it and waits for another",
    ],
    "channel_cycle": ["Deadlock", rf"left {FULL} \(4 of 4\)", rf"right {FULL} \(2 of 2\)"],
    "abortable_cycle": ["Wait cycle", f"left {FULL}", f"right {FULL}", "It lasts until a future"],
    "futures_cycle": ["Deadlock", "pump .* the sender of mpsc<u8> as `peer` and waits to receive"],
    "actors": ["Deadlock", f"actor holds the sender of oneshot<u16> as `inbox` {ASKS}"],
    "undropped": [
        "Deadlock",
        "undropped holds the sender of mpsc<u32> as `sender` and waits for the task consumer",
        "consumer waits to receive from mpsc<u32>",
    ],
    "join_set": [
        "Deadlock",
        "supervise holds Mutex<u32> as `_all` and waits for a JoinSet",
        "each of 3 × touch waits for Mutex<u32>",
    ],
    "guard_in_vec": [
        "Deadlock",
        "lock_all holds Mutex<u64> as `held`",
        "commit holds Mutex<u64> as `_txn`",
    ],
    "pool_exhausted": [
        "Pool exhausted",
        "each of 2 × request holds a permit of Semaphore as `_transaction` and waits for another",
    ],
    "std_mutex": ["Deadlock", "refresh holds Mutex<u32> as `entry` " + BLOCKED.format("lookup")],
    "std_rwlock": ["Deadlock", "scan holds RwLock as `_rows` " + BLOCKED.format("std_rwlock.*")],
    "local_tasks": ["Deadlock", "flush holds STATS as `_stats` " + BLOCKED.format("record")],
    "other_thread": [
        "Lock held across an await",
        f"flush is suspended and holds STATS as `_stats`, while record blocks {THREAD} on it",
    ],
    "lost_waker": ["Lost waker", "^visitor waits on Gate"],
    "buffered_zero": ["Never woken", "batch waits on a BufferUnordered with a limit of 0"],
    "stalled_driver": [
        "Blocked worker",
        rf"hog blocks {THREAD} in std::thread::.*sleep at stuck.rs:{MARKS['hog']}\.",
        r"Woken, and not polled: victim\.",
        "No thread watches the timers and sockets of heartbeat",
    ],
    "starved": ["Blocked worker", "hog blocks", r"Woken, and not polled: victim\.$"],
    "shutdown_blocking": [
        "Shutdown",
        f"which waits for the blocking job wait_for_key on {THREAD}",
        rf"recv at stuck.rs:{MARKS['job']}\.",
    ],
    "inner_shutdown": ["Shutdown", "which waits for the blocking job wait_for_key on [^,]*$"],
}

# Each differs from a scene above in the one thing that lets it go on.
HEALTHY = [
    "handed_over",
    "refilled",
    "token_bucket",
    "channel_timeout",
    "helped",
    "delegated",
    "pool_busy",
    "kept_waker",
    "buffered_one",
    "block_in_place",
]


def stuck(scene, build, folder=None):
    need("cargo")
    return hung(service_program("stuck", *build), scene, folder=folder)


@pytest.mark.parametrize("build", SERVICE_BUILDS, ids="-".join)
@pytest.mark.parametrize("scene", CAUSES)
def test_the_cause_is_named(scene, build, tmp_path):
    with stuck(scene, build, tmp_path) as child:
        trees = snapshot("--pid", child.pid), snapshot("--core", core_of(child, tmp_path))
    for tree in trees:
        (finding,) = tree["findings"]
        title, _, text = finding.replace("stuck::", "").partition(": ")
        assert title == CAUSES[scene][0], finding
        assert [part for part in CAUSES[scene][1:] if not re.search(part, text)] == [], finding


@pytest.mark.parametrize("build", SERVICE_BUILDS, ids="-".join)
@pytest.mark.parametrize("scene", HEALTHY)
def test_a_program_that_can_go_on_gets_no_finding(scene, build, tmp_path):
    with stuck(scene, build, tmp_path) as child:
        trees = snapshot("--pid", child.pid), snapshot("--core", core_of(child, tmp_path))
    assert [tree["findings"] for tree in trees] == [[], []]


@pytest.mark.parametrize("profile", PROFILES)
def test_a_forgotten_permit_is_not_held(profile):
    """In release, LTO leaves no trace of `forget`."""
    need("cargo")
    with hung(cargo_program("tree_bucket", profile)) as child:
        tree = snapshot("--pid", child.pid)
    (wait,) = (
        node["waits_for"]
        for node in all_nodes(tree["roots"])
        if node.get("waits_for", {}).get("kind") == "semaphore"
    )
    assert (tree["findings"], wait["free"], wait.get("certain", False)) == ([], 0, False)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(("name", "titles"), [("limiter", ["Pool exhausted"]), ("bucket", [])])
def test_permits_count_as_held_only_if_none_can_have_been_forgotten(name, titles, profile):
    need("cargo")
    with hung(service_program(name, profile)) as child:
        findings = snapshot("--pid", child.pid)["findings"]
    assert [finding.partition(":")[0] for finding in findings] == titles


def states(tree):
    return {root["name"]: root["task"]["state"] for root in tree["roots"] if "task" in root}


@pytest.mark.parametrize("build", SERVICE_BUILDS, ids="-".join)
def test_tasks_have_their_states(build):
    with stuck("stalled_driver", build) as child:
        tree = snapshot_when(child.pid, lambda tree: "overdue by" in tree["findings"][0])
    assert states(tree) == {
        "stuck::hog": "running",
        "stuck::victim": "woken",
        "stuck::heartbeat": "idle",
    }
    with stuck("abort", build) as child:
        tree = snapshot("--pid", child.pid)
    assert states(tree) == {"stuck::abort": "running", "stuck::work": "cancelled"}


def test_a_worker_in_an_unknown_call_is_only_likely_blocked(tmp_path):
    with stuck("slow_call", ["debug"], tmp_path) as child:
        (finding,) = snapshot_when(child.pid, lambda tree: tree["findings"])["findings"]
        assert snapshot("--core", core_of(child, tmp_path))["findings"] == []  # it has no clock
    assert re.fullmatch(
        rf"Likely blocked worker: slow_call is running on {THREAD} in .*UdpSocket>?::recv at .*\. "
        r"The timer of heartbeat is overdue by .* s\.",
        finding.replace("stuck::", ""),
    )


def test_a_thread_that_has_not_run_yet_has_a_whole_stack(tmp_path):
    """The breakpoint holds a new thread where `clone3` returns."""
    need("cargo")
    commands = ["catch syscall clone3", "run", "break *$pc if $_thread > 1", "delete 1"]
    commands += ["continue", f"gcore {tmp_path}/core"]
    flags = [f"--eval-command={command}" for command in commands]
    program = service_program("stuck", "debug")
    done = run(need("gdb"), *GDB_FLAGS, "--readnever", *flags, "--args", program, "starved")
    assert "hit Breakpoint 2" in done.stdout
    findings = snapshot("--core", tmp_path / "core")["findings"]  # the scene may have begun
    assert [each for each in findings if not each.startswith("Blocked worker")] == []


def test_only_the_task_without_a_waker_is_marked():
    with stuck("lost_waker", ["debug"]) as child:
        roots = snapshot("--pid", child.pid, "--locals")["roots"]
    visitors = [root for root in roots if root["name"] == "stuck::visitor"]
    marked = {root["locals"][0]["value"]: "note" in root["children"][0] for root in visitors}
    assert marked == {"true": False, "false": True}


@pytest.mark.parametrize("filling", [b"\xff", b"\x5a"])
@pytest.mark.parametrize(
    ("scene", "kind", "of_resource"),
    [
        ("guard_in_vec", "lock", False),
        ("guard_in_vec", "lock", True),
        ("futurelock", "lock", False),
        ("channel_cycle", "channel", True),
        ("actors", "oneshot", True),
        ("undropped", "task", False),
    ],
)
def test_torn_state_gives_a_marked_node_and_no_finding(scene, kind, of_resource, filling):
    sizes = {"lock": 48, "channel": 512, "oneshot": 48, "task": 8}
    with stuck(scene, ["debug"]) as child:
        nodes = all_nodes(snapshot("--pid", child.pid)["roots"])
        waiters = [node for node in nodes if node.get("waits_for", {}).get("kind") == kind]
        memory = os.open(f"/proc/{child.pid}/mem", os.O_WRONLY)
        for node in waiters:
            address = (node["waits_for"] if of_resource else node)["address"]
            os.pwrite(memory, filling * sizes[kind], int(address, 16))
        os.close(memory)
        tree = snapshot("--pid", child.pid)
    marked = [node for node in all_nodes(tree["roots"]) if node["state"] == "corrupt"]
    assert tree["findings"] == []
    assert marked
    assert all("note" in node and "waits_for" not in node for node in marked)


def test_a_freed_channel_gives_a_marked_node_and_no_finding():
    with stuck("freed", ["debug"]) as child:
        tree = snapshot("--pid", child.pid)
    (marked,) = (node for node in all_nodes(tree["roots"]) if node["state"] == "corrupt")
    assert (marked["note"], tree["findings"]) == ("its memory has been freed", [])
