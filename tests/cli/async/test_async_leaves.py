"""What each leaf waits for, and how a real server reads. `ss` tells the truth about sockets."""

import re
import time

import pytest

from support.futures import SERVICE_BUILDS, all_nodes, core_of, hung, snapshot, snapshot_when
from support.rust import PROFILES, marked_lines, service_program
from support.tools import need, run, symtrail

pytestmark = pytest.mark.slow

LONG_NS = 10_000 * 10**9
HELD_BY_MAIN = [{"name": "stuck::leaves", "count": 1}]
LEAVES = {
    "reader": {"kind": "socket", "direction": "receive", "name": "TcpStream"},
    "writer": {"kind": "socket", "direction": "send", "name": "TcpStream"},
    "acceptor": {"kind": "socket", "direction": "accept", "name": "TcpListener"},
    "datagrams": {"kind": "socket", "direction": "receive", "name": "UdpSocket"},
    "watcher": {"kind": "channel", "name": "watch<u8>", "holders": HELD_BY_MAIN},
    "subscriber": {"name": "broadcast<u8>", "capacity": 4, "holders": HELD_BY_MAIN},
    "picky": {"name": "mpsc<u16>", "length": 0, "capacity": 3, "holders": HELD_BY_MAIN},
    "event_loop": {"name": "mpsc<u8>", "length": 0, "capacity": 7, "holders": HELD_BY_MAIN},
    "promised": {"kind": "oneshot", "name": "oneshot<u8>", "holders": HELD_BY_MAIN},
    "notified": {"kind": "notify", "name": "WAKE_UP"},
    "limited": {"kind": "semaphore", "name": "LIMIT", "wanted": 3, "free": 0, "waiters": 1},
    "sleeper": {"kind": "timer"},
    "parent": {"kind": "task", "name": "stuck::sleeper"},
    "employer": {"kind": "job", "name": "stuck::wait_for_key"},
    "leader": {"kind": "join_set", "length": 2, "holders": [{"name": "stuck::work", "count": 2}]},
}
FIRMWARE = {
    "display": {"kind": "lock", "name": "I2C", "certain": True},
    "sensor": {"kind": "lock", "name": "SPI", "certain": True},
    "sampler": {"name": "SAMPLES", "direction": "send", "length": 4, "capacity": 4},
    "shell": {"name": "COMMANDS", "direction": "receive", "length": 0, "capacity": 2},
    "alarm": {"kind": "timer", "tick": 5_000_000_000},
}


def running(name, *arguments, build, **options):
    need("cargo")
    return hung(service_program(name, *build), *arguments, **options)


def roots_by_name(tree):
    return {root["name"].partition("::")[2]: root for root in tree["roots"]}


def waits_in(*roots):
    return [node["waits_for"] for node in all_nodes(roots) if "waits_for" in node]


def check_leaves(tree, expected):
    """Each task has one leaf, which waits for one thing."""
    found = {}
    for name, facts in expected.items():
        root = roots_by_name(tree)[name]
        (leaf,) = (node for node in all_nodes([root]) if not node["children"])
        found[name] = leaf["waits_for"]
        assert found[name].items() >= (facts | {"status": "waiting"}).items(), name
        assert "or" not in found[name]
    return found


@pytest.mark.parametrize("build", SERVICE_BUILDS, ids="-".join)
def test_a_socket_that_is_awaited_in_both_directions(build):
    with running("stuck", "both_ways", build=build) as child:
        roots = roots_by_name(snapshot("--pid", child.pid))
        text = symtrail("async", "tree", "--pid", child.pid).stdout
    (wait,) = waits_in(roots["relay"])
    assert (wait["direction"], wait["or"]["direction"]) == ("send", "receive")
    assert (wait["fd"], wait["peer"]) == (wait["or"]["fd"], wait["or"]["peer"])
    assert f"waits to read or write TcpStream fd {wait['fd']}, peer {wait['peer']}" in text
    assert ", or to read" not in text

    halves = [(half["direction"], "or" in half) for half in waits_in(roots["duplex"])]
    assert halves == [("receive", False), ("send", False)]


def test_a_thread_with_a_sender_is_named_once():
    """Each of the frames that start a thread has a copy of its closure."""
    with running("stuck", "fed_by_thread", build=["debug"]) as child:
        (wait,) = waits_in(roots_by_name(snapshot("--pid", child.pid))["fed_by_thread"])
    (holder,) = wait["holders"]
    assert re.fullmatch(r"(stuck::\S+ on )?thread \d+ .*", holder["name"])
    assert holder["count"] == 1


def sockets_of(pid):
    """By descriptor: the local address, and the peer's if there is one."""
    lines = run(need("ss"), "-Hantup").stdout.splitlines()
    return {
        int(match[1]): (line.split()[4], None if "*" in line.split()[5] else line.split()[5])
        for line in lines
        if (match := re.search(rf"pid={pid},fd=(\d+)", line))
    }


@pytest.mark.parametrize("build", SERVICE_BUILDS, ids="-".join)
def test_tokio(build, tmp_path):
    program = service_program("stuck", *build)
    started = time.monotonic_ns()
    with hung(program, "leaves", folder=tmp_path) as child:
        tree, sockets = snapshot("--pid", child.pid), sockets_of(child.pid)
        core = snapshot("--core", core_of(child, tmp_path))
    elapsed = time.monotonic_ns() - started
    live, dead = check_leaves(tree, LEAVES), check_leaves(core, LEAVES)
    assert tree["findings"] == core["findings"] == []

    for name in ("reader", "writer", "acceptor", "datagrams"):
        assert (live[name]["local"], live[name].get("peer")) == sockets[live[name]["fd"]]
        assert (dead[name]["fd"], dead[name].get("local")) == (live[name]["fd"], None)
    assert live["writer"]["unsent"] > 0
    assert LONG_NS - elapsed < live["sleeper"]["left_ns"] < LONG_NS
    assert LONG_NS - elapsed < dead["sleeper"]["most_left_ns"] < LONG_NS + elapsed

    for found, waits in ((tree, live), (core, dead)):
        assert waits["parent"]["id"] == roots_by_name(found)["sleeper"]["task"]["id"]
        job = {"id": waits["employer"]["id"], "state": "blocking"}
        (stack,) = (root for root in found["roots"] if root.get("task") == job)
        assert stack["place"] == waits["employer"]["place"]
        assert marked_lines("stuck")["job"] in [node["line"] for node in all_nodes([stack])]


@pytest.mark.parametrize("profile", PROFILES)
def test_embassy(profile, tmp_path):
    with running("firmware", build=[profile], folder=tmp_path) as child:
        trees = snapshot("--pid", child.pid), snapshot("--core", core_of(child, tmp_path))
    for tree in trees:
        check_leaves(tree, FIRMWARE)
        main = waits_in(roots_by_name(tree)["main"])
        assert sorted(wait.get("name", wait["kind"]) for wait in main) == [
            "BUTTON",
            "timer",
            "timer",
        ]
        (finding,) = tree["findings"]
        assert finding.startswith("Deadlock: ")
        assert "firmware::sensor holds I2C as `_i2c` and waits for SPI" in finding


@pytest.mark.parametrize("profile", PROFILES)
def test_an_axum_server_fits_on_a_screen(profile, tmp_path):
    with running("web", "wrappers", build=[profile], folder=tmp_path) as child:
        tree, sockets = snapshot("--pid", child.pid), sockets_of(child.pid)
        source = roots_by_name(tree)["serve"]["file"].removesuffix("/src/bin/web.rs")
        text = symtrail("async", "tree", "--pid", child.pid, cwd=source).stdout
        unfolded = symtrail("async", "tree", "--pid", child.pid, "--unfold").stdout
        core = snapshot("--core", core_of(child, tmp_path))
    assert len(text.splitlines()) <= 60
    assert max(map(len, text.splitlines())) <= 120
    assert "tower" not in text
    assert "tower" in unfolded

    # Each handler of HTTP/1 is right under its connection, which names a peer of its own.
    found = re.findall(r"fd (\d+), peer (\S+)\]\n└─ async web::(?:hold|slow) ", text)
    assert len({peer for _, peer in found}) == 4
    assert all(sockets[int(fd)][1] == peer for fd, peer in found)

    for each in (tree, core):
        leaves = [node for node in all_nodes(each["roots"]) if not node["children"]]
        polled = [leaf for leaf in leaves if leaf["state"] != "unresumed"]
        assert sum("waits_for" in leaf for leaf in polled) >= 0.9 * len(leaves)
        locks = [wait for wait in waits_in(*each["roots"]) if wait["kind"] == "lock"]
        holders = [{"name": "web::hold", "count": 1}]
        assert [(lock["waiters"], lock["holders"]) for lock in locks] == [(2, holders)] * 2
        assert each["findings"] == []


@pytest.mark.parametrize("profile", PROFILES)
def test_unread_responses_hold_an_http2_window(profile, tmp_path):
    with running("web", "window", build=[profile], folder=tmp_path) as child:
        trees = snapshot("--pid", child.pid), snapshot("--core", core_of(child, tmp_path))
    for tree in trees:
        (wait,) = waits_in(roots_by_name(tree)["main::{async_block#0}"])
        assert (wait["kind"], wait["stream"], wait["window"]) == ("http2", 9, 0)
        (finding,) = tree["findings"]
        assert finding.startswith(
            "Likely deadlock: web::download holds unread HTTP/2 data as `unread`"
        )


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("name", "profile", "count"),
    [("redis", "debug", 100), ("web", "debug", 50), ("web", "release", 50)],
)
def test_a_server_under_load_gets_no_finding(name, profile, count):
    states = set()
    with running(name, "load", build=[profile], rests=False) as child:
        snapshot_when(child.pid, lambda tree: len(tree["roots"]) > 10)
        for _ in range(count):
            tree = snapshot("--pid", child.pid)
            assert tree["findings"] == []
            states |= {root["task"]["state"] for root in tree["roots"] if "task" in root}
    assert states >= {"idle", "woken", "running"}
