"""What `async tree` says of locks. The programs' sources tell who holds each."""

import re

import pytest

from support.futures import all_nodes, core_of, hung, snapshot
from support.rust import cargo_program
from support.tools import need

pytestmark = pytest.mark.parametrize("profile", ["debug", "thin"])

CROSSED = "cross holds Mutex<u8> as `_held` and waits for Mutex<u8>"
DEADLOCKS = {
    "twice": ["twice holds Mutex<u8> as `_first` and waits for it again"],
    "mixed": [
        "reader holds Mutex<u8> as `_locked` and waits for RwLock<u16>",
        "writer holds RwLock<u16> as `_writing` and waits for Mutex<u8>",
    ],
    "reread": [
        "reread holds RwLock<u16> as `_outer` and waits for it again",
        "update is first in line to write",
    ],
    "upgrade": ["upgrade holds RwLock<u16> as `_reading` and waits for it again"],
    "shadow": [CROSSED, "shadow holds Mutex<u8> as `lock` and waits for Mutex<u8>"],
    "joined": [CROSSED] * 2,
    "all": [CROSSED] * 2,
    "futures": [CROSSED.replace("cross", "cross_futures")] * 2,
    "smol": [CROSSED.replace("cross", "cross_smol")] * 2,
}

# In each, a guard that was dropped or moved is still among the locals of the one who waits.
DOUBTS = {
    "dropped": "sleeper",
    "job": "thread",
    "temporary": "thread",
    "task": "heir",
    "channel": "healthy::{async_block",
    "boxed": "someone else",
    "queued": "shared data",
    "output": "shared data",
}

# Those who hold a lock, in programs that can go on.
HOLDERS = {
    "ticket": ["sleeper"],
    "timeout": ["cross", "cross"],
    "select": ["cross", "cross"],
    "impatient": ["reread"],
}


def trees_of(scene, profile, folder):
    need("cargo")
    with hung(cargo_program("tree_locks", profile), scene, folder=folder) as child:
        return snapshot("--pid", child.pid), snapshot("--core", core_of(child, folder))


def noted(tree, start):
    return [node for node in all_nodes(tree["roots"]) if node.get("note", "").startswith(start)]


@pytest.mark.parametrize("scene", DEADLOCKS)
def test_a_deadlock_is_found(scene, profile, tmp_path):
    for tree in trees_of(scene, profile, tmp_path):
        (finding,) = tree["findings"]
        steps = re.fullmatch(r"Deadlock: (.*)\.", finding.replace("tree_locks::", ""))[1]
        assert sorted(steps.split("; ")) == DEADLOCKS[scene]


def test_threads_that_only_have_or_want_the_lock_do_not_hide_a_deadlock(profile, tmp_path):
    for tree in trees_of("bystanders", profile, tmp_path):
        (finding,) = tree["findings"]
        assert finding.startswith("Deadlock: ")
        assert finding.replace("may hold", "holds").count(CROSSED) == 2


def test_a_cycle_that_an_unknown_future_may_end_is_not_called_a_deadlock(profile, tmp_path):
    for tree in trees_of("abortable", profile, tmp_path):
        (finding,) = tree["findings"]
        assert finding.startswith("Lock cycle: ")
        assert finding.count(CROSSED) == 2


@pytest.mark.parametrize("scene", DOUBTS)
def test_a_stale_guard_makes_no_holder(scene, profile, tmp_path):
    for tree in trees_of(scene, profile, tmp_path):
        (waiter,) = noted(tree, "waits for ")
        assert tree["findings"] == []
        assert noted(tree, "holds") == []
        assert re.search(f"which .*{DOUBTS[scene]}.* may hold$", waiter["note"])


@pytest.mark.parametrize("scene", HOLDERS)
def test_a_wait_that_can_end_is_no_deadlock(scene, profile, tmp_path):
    for tree in trees_of(scene, profile, tmp_path):
        holders = [node["name"].removeprefix("tree_locks::") for node in noted(tree, "holds")]
        assert tree["findings"] == []
        assert holders == HOLDERS[scene]


@pytest.mark.parametrize(
    ("scene", "start"),
    [
        ("granted", "Deadlock: tokio::sync::mutex::Mutex::lock has been granted Mutex<Data<8>>"),
        ("semaphore", "Pool exhausted: tree_locks::greedy may hold a permit"),
    ],
)
def test_permits_that_never_come_back(scene, start, profile, tmp_path):
    for tree in trees_of(scene, profile, tmp_path):
        (finding,) = tree["findings"]
        assert finding.startswith(start)
        assert len(noted(tree, "has been granted")) == (scene == "granted")
